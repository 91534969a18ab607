/* SPDX-License-Identifier: MIT */
#include "groups/ops.h"

#include "groups/cancel.h"
#include "groups/end.h"
#include "groups/help.h"
#include "groups/join.h"
#include "groups/start.h"

const struct group_ops group_ops = {
	.must_wait = turn_must_wait,
	.join = member_join,
	.unjoin = member_unjoin,
	.committed = member_committed,
	.is_cancelled = member_is_cancelled,
	.start = turn_start,
	.claim_in_batch = turn_claim_in_batch,
	.rearm = turn_rearm,
	.notify = help_notify,
	.end = member_end,
	.expire = group_expire,
	.close = group_close,
};
