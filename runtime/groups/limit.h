/* SPDX-License-Identifier: MIT */
/*
 * .max_running. A member has the turn from when it may go to a runner until its run is over, and
 * its .done too if that follows. One that cannot have it waits, in STAGE_WAITING, and is made
 * pending by whoever passes it on. tests/model/turn.pml is the model.
 *
 * A .done can come with no turn, from a cancel. So the outermost serial group also has a holder:
 * the one member whose callbacks may be called. While there is one, nobody else starts, and other
 * threads leave their members' .done calls to its thread.
 */
#ifndef CHIME_GROUPS_LIMIT_H
#define CHIME_GROUPS_LIMIT_H

#include "groups/group.h"
#include "tasks/run.h"
#include "workers/callback.h"

#pragma GCC visibility push(hidden)

/* What is left to do after the lock is released. No change to the turns lets two members go. */
struct handoff {
	struct slot *member; /* that has the turn, and needs news of that to go out; or NULL */
	struct shard *shard;
	uint64_t state;
	int64_t due;
	bool is_resumed;       /* it has been made pending, and is in no queue or bound yet */
	struct slot *deferred; /* the new holder, which this thread must end; or NULL */
};

/* Whether a member that joined now would have to wait for its turn. */
bool turn_must_wait(struct slot *group, chime_id id);

/* All of these need the lock. */

/* A timer that is due and has not started is in no heap, so chime_wait_idle() goes by a count. */
static inline void member_set_overdue(struct slot *member, bool is_overdue)
{
	struct node *node = node_of(member);

	if (is_overdue == !(node->marks & MARK_OVERDUE)) {
		node->marks ^= MARK_OVERDUE;
		atomic_fetch_add(&shard_of(member)->counts.overdue, is_overdue ? 1 : UINT64_MAX);
	}
}

/* For a member that has not asked yet. Returns whether it has its turn; if not, it waits. */
bool turn_ask(struct chime_pool *pool, struct slot *member, struct node *lock);

/* Takes the turn, and becomes the holder, only if that needs no waiting. */
bool turn_take_at_once(struct chime_pool *pool, struct slot *member, struct node *lock);

/* For one that has its turn. Makes it pending, if it is waiting. */
void turn_resume(struct slot *member, struct handoff *handoff);

/* For a task: gives up its turn, or its place among the waiters. */
void turn_give_up(struct chime_pool *pool, struct slot *member, struct handoff *handoff);

/* The same for any member of a limited group, which also stops being the holder. */
void turn_leave(struct chime_pool *pool, struct slot *member, uint64_t state,
		struct handoff *handoff);

/* The outermost serial group that @member is in, or NULL. */
struct slot *turn_serial_group(struct slot *member);

/* Whether @callback, or one outside it, is for that group's holder. */
bool turn_is_held_by(struct chime_pool *pool, struct slot *serial, const struct callback *callback);

static inline bool turn_is_held_here(struct chime_pool *pool, struct slot *serial)
{
	return turn_is_held_by(pool, serial, callback_innermost);
}

/* Makes @member the holder, if there is none. Returns whether this thread may call its .done. */
bool turn_try_hold(struct chime_pool *pool, struct slot *serial, struct slot *member);

/* After that has failed. */
void turn_defer(struct chime_pool *pool, struct slot *serial, struct slot *member);

/* A member's way between its turn and a runner. These take the lock themselves. */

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

/* The members that wait for one group's turn, by rank and then in order. Under its lock. */

#pragma GCC visibility pop

#endif /* CHIME_GROUPS_LIMIT_H */
