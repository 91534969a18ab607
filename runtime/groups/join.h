/* SPDX-License-Identifier: MIT */
/* A group's way in, and a member's. A member is on its group's list before anyone can see it. */
#ifndef CHIME_GROUPS_JOIN_H
#define CHIME_GROUPS_JOIN_H

#include "core/submit.h"

#pragma GCC visibility push(hidden)

/* In place of submit_plain(). Each returns an id or a negative errno. */
chime_id member_submit(struct chime_pool *pool, struct submission *submission,
		       const struct chime_task *task);
chime_id group_submit(struct chime_pool *pool, struct submission *submission,
		      const struct chime_group *group);

/* Compiles the same steps for the usual member alone: one that runs once, in its owner's @shard. */
chime_id member_submit_simple(struct chime_pool *pool, struct shard *shard, struct slot *group,
			      const struct chime_task *given);

/* ---- For submit_limited() ---- */

/*
 * For a task that is filled and counted in. One that @runs_here must have its turn: else -EAGAIN.
 */
int member_join(struct chime_pool *pool, struct submission *submission,
		const struct chime_task *task, bool runs_here);

/* For one that is refused after all. */
void member_unjoin(struct chime_pool *pool, const struct submission *submission);

/*
 * For a member or a watched task that has become pending, or waits and has yet to ask for its turn.
 */
void member_committed(struct chime_pool *pool, struct slot *slot, chime_id id);

#pragma GCC visibility pop

#endif /* CHIME_GROUPS_JOIN_H */
