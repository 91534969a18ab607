/* SPDX-License-Identifier: MIT */
/*
 * A group's lock. It is held for a few steps, never in a callback, and never with a second one.
 * All that is inside a group with a limit shares that group's lock, so that a member takes and
 * passes on all its turns at once.
 *
 * A lock is dead, and cannot be taken, unless its group is alive or kept. A group ends only under
 * its lock. So a stale id can safely try for one, and is then checked against the state word.
 */
#ifndef CHIME_GROUPS_LOCK_H
#define CHIME_GROUPS_LOCK_H

#include "groups/node.h"

#pragma GCC visibility push(hidden)

enum {
	GROUP_LOCK_DEAD,
	GROUP_LOCK_FREE,
	GROUP_LOCK_HELD,
	GROUP_LOCK_CONTENDED,
};

/* Fails if it is dead. */
bool group_lock_slowly(struct node *lock);

static inline struct node *lock_of(struct slot *group)
{
	struct slot *outer;

	while (group_flags(group) & GROUP_SHARES_LOCK && (outer = group_of(group)))
		group = outer;
	return node_of(group);
}

/* The lock dies here if its group has ended and is not kept. Waking reads nothing at the word. */
static inline void group_unlock(struct node *lock)
{
	bool dies = (atomic_load(&lock->flags) & (GROUP_ENDED | GROUP_KEEPS)) == GROUP_ENDED;

	sanitizer_release(lock);
	racy_point();
	if (atomic_exchange(&lock->lock, dies ? GROUP_LOCK_DEAD : GROUP_LOCK_FREE) ==
	    GROUP_LOCK_CONTENDED)
		futex_wake(&lock->lock, 1);
	racy_point();
}

/* Locks whatever group is in the slot. NULL if there is none; never for one that has a member. */
static inline struct node *group_lock_any(struct slot *group)
{
	for (;;) {
		struct node *lock = lock_of(group);
		uint32_t seen = atomic_load(&lock->lock);
		bool has_it;

		racy_point();
		has_it = (seen == GROUP_LOCK_FREE &&
			  atomic_compare_exchange_strong(&lock->lock, &seen, GROUP_LOCK_HELD)) ||
			 group_lock_slowly(lock);
		if (has_it)
			sanitizer_acquire(lock);
		if (likely(lock_of(group) == lock))
			return has_it ? lock : NULL;
		if (has_it)
			group_unlock(lock);
	}
}

/* For a caller that has seen @id with TASK_GROUP. NULL if it has ended since, unless it is kept. */
static inline struct node *group_lock(struct slot *group, chime_id id)
{
	struct node *lock = group_lock_any(group);

	if (!lock || likely(state_holds(task_state(group), id)))
		return lock;
	group_unlock(lock);
	return NULL;
}

/* Likewise with TASK_MEMBER: locks the group that it is in. NULL if it is on no list by now. */
struct node *member_lock(struct slot *member, chime_id id);

#pragma GCC visibility pop

#endif /* CHIME_GROUPS_LOCK_H */
