/* SPDX-License-Identifier: MIT */
#include "groups/lock.h"

/* About as long as it is held, unless its holder has lost its CPU. */
#define SPINS 64

bool group_lock_slowly(struct node *lock)
{
	uint32_t seen, held = GROUP_LOCK_HELD;

	for (int spins = 0; (seen = atomic_load(&lock->lock)) != GROUP_LOCK_DEAD; spins++) {
		if (seen == GROUP_LOCK_FREE) {
			if (atomic_compare_exchange_strong(&lock->lock, &seen, held))
				return true;
		} else if (spins < SPINS) {
			cpu_relax();
		} else if (atomic_compare_exchange_strong(&lock->lock, &seen,
							  GROUP_LOCK_CONTENDED)) {
			racy_point();
			futex_wait(&lock->lock, GROUP_LOCK_CONTENDED, CHIME_FOREVER);
			held = GROUP_LOCK_CONTENDED;
		}
	}
	/* We may have had the only wake-up. */
	if (held == GROUP_LOCK_CONTENDED)
		futex_wake(&lock->lock, INT_MAX);
	return false;
}

struct node *member_lock(struct slot *member, chime_id id)
{
	struct slot *group = group_of(member);
	struct node *lock;

	racy_point();
	lock = group ? group_lock_any(group) : NULL;
	if (!lock || likely(group_of(member) == group && state_holds(task_state(member), id)))
		return lock;
	group_unlock(lock);
	return NULL;
}
