/* SPDX-License-Identifier: MIT */
/*
 * A worker that waits for a task or a group runs that work itself. It sets TASK_WATCHED on what it
 * has looked at and could not run. Whoever makes such a task runnable, or due sooner, or adds a
 * member to such a group, calls help_notify().
 */
#ifndef CHIME_GROUPS_HELP_H
#define CHIME_GROUPS_HELP_H

#include "groups/list.h"
#include "groups/lock.h"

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

#pragma GCC visibility pop

#endif /* CHIME_GROUPS_HELP_H */
