/* SPDX-License-Identifier: MIT */
/*
 * Cancelling a group. It is marked, so that no member joins or starts, and then swept: each member
 * is cancelled in turn, with no lock held. A member that sees the timeout pass only marks it, and
 * leaves the sweep to the timer.
 */
#ifndef CHIME_GROUPS_CANCEL_H
#define CHIME_GROUPS_CANCEL_H

#include "groups/lock.h"

#pragma GCC visibility push(hidden)

/* chime_cancel(), for any task or group. */
int cancel_task_or_group(struct chime_pool *pool, struct slot *slot, chime_id id);

/* For whoever has claimed the group's timeout. */
void group_expire(struct chime_pool *pool, struct slot *group, chime_id id);

/* For whoever has set GROUP_SWEEPING. Several threads may share a sweep. */
void group_sweep(struct chime_pool *pool, struct slot *group, chime_id id);

/* The rest are for a member that is in this thread's hands. */
bool member_is_cancelled(struct slot *member);

/* Also reads the clock, if there is a timeout. If not, lowers *@timeout to the earliest. */
bool member_should_stop(struct chime_pool *pool, struct slot *member, int64_t *timeout);

#pragma GCC visibility pop

#endif /* CHIME_GROUPS_CANCEL_H */
