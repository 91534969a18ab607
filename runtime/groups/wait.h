/* SPDX-License-Identifier: MIT */
/*
 * A worker that waits for a task or a group runs that work itself. It sets TASK_WATCHED on what it
 * has looked at and could not run. Whoever makes such a task runnable, or due sooner, or adds a
 * member to such a group, calls help_notify().
 */
#ifndef CHIME_GROUPS_WAIT_H
#define CHIME_GROUPS_WAIT_H

#include "groups/group.h"
#include "workers/callback.h"
#include "workers/pool.h"

#pragma GCC visibility push(hidden)

bool help_is_allowed(struct chime_pool *pool, int64_t timeout);

/*
 * Returns zero once @is_over, which is asked after each signal on the task's channel; or -ECHILD.
 */
int help_until(struct chime_pool *pool, struct slot *slot, chime_id id, bool (*is_over)(void *arg),
	       void *arg);

/* With no lock held. The @id may be stale. */
void help_notify(struct chime_pool *pool, struct slot *slot, chime_id id);

static inline bool help_has_seen(struct slot *group, struct slot *member)
{
	return !(group_flags(group) & GROUP_PARITY) == !(node_of(member)->marks & MARK_PARITY);
}

/* With the lock. Puts a member on the group's list, where helpers have yet to look. */
ALWAYS_INLINE void help_list_new(struct chime_pool *pool, struct slot *group, struct slot *member)
{
	slot_ref *first = &as_group(group)->members;

	if (help_has_seen(group, member))
		node_of(member)->marks ^= MARK_PARITY;
	if (unlikely(task_state(group) & TASK_WATCHED) && *first &&
	    help_has_seen(group, list_last(pool, *first)))
		list_prepend(pool, first, member);
	else
		list_append(pool, first, member);
}

/* The waits that could never end, because of the callbacks that this thread is in. */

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

#endif /* CHIME_GROUPS_WAIT_H */
