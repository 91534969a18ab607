/* SPDX-License-Identifier: MIT */
#include "groups/deadlock.h"

#include "core/callback.h"
#include "groups/turn.h"

static bool is_inside(struct slot *member, struct slot *slot, chime_id id)
{
	for (struct slot *group = group_of(member); group; group = group_of(group))
		if (group == slot)
			return state_holds(task_state(group), id);
	return false;
}

static bool needs_our_turn(struct chime_pool *pool, struct slot *slot, chime_id id)
{
	struct node *lock = task_state(slot) & TASK_MEMBER ? member_lock(slot, id) : NULL;
	struct slot *serial;
	bool needs;

	if (!lock)
		return false;
	serial = stage_of(task_state(slot)) == STAGE_ENDED ? NULL : turn_serial_group(slot);
	needs = serial && turn_is_held_here(pool, serial);
	group_unlock(lock);
	return needs;
}

bool wait_would_deadlock(struct chime_pool *pool, struct slot *slot, chime_id id)
{
	bool is_serial = false;

	for (struct callback *callback = callback_innermost; callback; callback = callback->outer) {
		if (callback->pool != pool || !callback->slot)
			continue;
		if (callback->id == id)
			return true;
		if (!(task_state(callback->slot) & TASK_MEMBER))
			continue;
		if (is_inside(callback->slot, slot, id))
			return true;
		is_serial |= group_flags(group_of(callback->slot)) & GROUP_SERIAL;
	}
	return is_serial && needs_our_turn(pool, slot, id);
}
