/* SPDX-License-Identifier: MIT */
/*
 * The end of a member, and of a group. A member's .done comes first. Then, in one hold of the lock,
 * it passes its turn on, leaves the group and ends. Whoever leaves a closed group empty ends that.
 */
#ifndef CHIME_GROUPS_END_H
#define CHIME_GROUPS_END_H

#include "core/end.h"
#include "groups/lock.h"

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

#pragma GCC visibility pop

#endif /* CHIME_GROUPS_END_H */
