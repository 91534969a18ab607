/* SPDX-License-Identifier: MIT */
/*
 * The end of a member, and of a group. A member's .done comes first. Then, in one hold of the lock,
 * it passes its turn on, leaves the group and ends. Whoever leaves a closed group empty ends that.
 */
#ifndef CHIME_GROUPS_END_H
#define CHIME_GROUPS_END_H

#include "groups/group.h"
#include "tasks/end.h"

#pragma GCC visibility push(hidden)

/* end_task() for a member. Returns false if its .done has been left to the holder's thread. */
bool member_end(struct chime_pool *pool, struct held_task *task, struct ending ending);

/* For the thread that has just made this member the holder. */
void member_end_deferred(struct chime_pool *pool, struct slot *member);

/* chime_try_cancel() for a task under a limit. */
int member_try_cancel(struct chime_pool *pool, struct slot *member, chime_id id);

/* Releases the @lock, and ends the group if it is closed and empty. */
void group_unlock_and_end(struct chime_pool *pool, struct slot *group, struct node *lock);

/* Does nothing unless the slot has a group with that @id. */
void group_close(struct chime_pool *pool, struct slot *group, chime_id id);

/* For a pool that is stopping: if the slot has a group, takes its timeout out of the heap. */
void group_disarm(struct chime_pool *pool, struct slot *slot);

/*
 * Cancelling a group. It is marked, so that no member joins or starts, and then swept: each member
 * is cancelled in turn, with no lock held. A member that sees the timeout pass only marks it, and
 * leaves the sweep to the timer.
 */

/* chime_cancel(), for any task or group. */
int cancel_task_or_group(struct chime_pool *pool, struct slot *slot, chime_id id);

/* For whoever has claimed the group's timeout. */
void group_expire(struct chime_pool *pool, struct slot *group, chime_id id);

/* The rest are for a member that is in this thread's hands. */
bool member_is_cancelled(struct slot *member);

/* Also reads the clock, if there is a timeout. If not, lowers *@timeout to the earliest. */
bool member_should_stop(struct chime_pool *pool, struct slot *member, int64_t *timeout);

/* How a group ends, from how its members did. Under its lock. */

/*
 * Kept members, which stay on a list of their kept group's from their end until they are asked for.
 */

/*
 * The first of them; -ENOENT if none is left; or zero, and then the group's channel gets the news.
 */
chime_id group_take_ended(struct chime_pool *pool, struct slot *group, chime_id id);

/* Comes before the state word loses TASK_KEEP. Fails if the group has been released already. */
bool group_release(struct chime_pool *pool, struct slot *group, chime_id id);

/* In place of task_release(). */
bool member_release(struct chime_pool *pool, struct slot *member, chime_id id, uint64_t *state);

#pragma GCC visibility pop

#endif /* CHIME_GROUPS_END_H */
