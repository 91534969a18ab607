/* SPDX-License-Identifier: MIT */
/* The waits that could never end, because of the callbacks that this thread is in. */
#ifndef CHIME_GROUPS_DEADLOCK_H
#define CHIME_GROUPS_DEADLOCK_H

#include "core/callback.h"
#include "core/pool.h"

#pragma GCC visibility push(hidden)

/*
 * A member whose .done has been left to this thread, which has other ends to see to first. Those
 * can call back: a .done_on pool that has stopped leaves the call to the thread that hands it over.
 */
struct owed_done {
	const struct owed_done *outer;
	struct callback callback; /* in no thread's chain; its .slot is NULL if nothing is owed */
};

extern THREAD_LOCAL const struct owed_done *owed_done_innermost;

static inline void owed_done_push(struct owed_done *owed, struct chime_pool *pool,
				  struct slot *member)
{
	*owed = (struct owed_done){ owed_done_innermost, { .pool = pool, .slot = member } };
	if (member)
		owed->callback.id = slot_id(member, task_state(member));
	owed_done_innermost = owed;
}

static inline void owed_done_pop(const struct owed_done *owed)
{
	owed_done_innermost = owed->outer;
}

/* For a task or group that was in the @slot a moment ago. */
bool wait_would_deadlock(struct chime_pool *pool, struct slot *slot, chime_id id);

/* Whether this thread is in a callback of one of that group's members, or of their members. */
bool is_in_member_of(struct chime_pool *pool, struct slot *group, chime_id id);

#pragma GCC visibility pop

#endif /* CHIME_GROUPS_DEADLOCK_H */
