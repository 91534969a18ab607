/* SPDX-License-Identifier: MIT */
/* A member's way between its turn and a runner. These take the lock themselves. */
#ifndef CHIME_GROUPS_START_H
#define CHIME_GROUPS_START_H

#include "core/run.h"
#include "groups/turn.h"

#pragma GCC visibility push(hidden)

/* Follows the release of the lock. Unless it @wakes, the caller is about to look for work. */
void turn_hand_off_slowly(struct chime_pool *pool, const struct handoff *handoff, bool wakes);

static inline void turn_hand_off(struct chime_pool *pool, const struct handoff *handoff, bool wakes)
{
	if (handoff->member)
		turn_hand_off_slowly(pool, handoff, wakes);
}

/* For a claim that left the member waiting. Fails if it may not start; else updates the claim. */
bool turn_start(struct chime_pool *pool, struct claim *claim);

/*
 * For a queued member, in place of task_claim_in_batch() and task_steal(). Also fail for a holder.
 */
bool turn_claim_in_batch(struct chime_pool *pool, struct slot *member, uint64_t *seen);
bool turn_steal(struct slot *member, struct snapshot *seen);

/* In place of task_rearm() and run_announce(). Passes the turn on. */
bool turn_rearm(struct run *run, struct snapshot seen, int64_t deadline, int64_t due);

/* The member that is first in the line that this one waits in; or else this one. */
struct slot *turn_first_waiter(struct chime_pool *pool, struct slot *member, chime_id id);

#pragma GCC visibility pop

#endif /* CHIME_GROUPS_START_H */
