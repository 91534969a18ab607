/* SPDX-License-Identifier: MIT */
#include "groups/deadlock.h"

#include "core/stop_hook.h"
#include "groups/turn.h"

THREAD_LOCAL const struct owed_done *owed_done_innermost;

static bool is_inside(struct slot *member, struct slot *slot, chime_id id)
{
	for (struct slot *group = group_of(member); group; group = group_of(group))
		if (group == slot)
			return state_holds(task_state(group), id);
	return false;
}

static bool is_for_member(struct chime_pool *pool, const struct callback *callback)
{
	return callback->pool == pool && callback->slot && task_state(callback->slot) & TASK_MEMBER;
}

bool is_in_member_of(struct chime_pool *pool, struct slot *group, chime_id id)
{
	for (struct callback *callback = callback_innermost; callback; callback = callback->outer)
		if (is_for_member(pool, callback) && is_inside(callback->slot, group, id))
			return true;
	return false;
}

static bool needs_turn_of(struct chime_pool *pool, const struct callback *callback,
			  struct slot *slot, chime_id id)
{
	struct node *lock = task_state(slot) & TASK_MEMBER ? member_lock(slot, id) : NULL;
	struct slot *serial;
	bool needs;

	if (!lock)
		return false;
	serial = stage_of(task_state(slot)) == STAGE_ENDED ? NULL : turn_serial_group(slot);
	needs = serial && turn_is_held_by(pool, serial, callback);
	group_unlock(lock);
	return needs;
}

/* Whether that task or group cannot end before @innermost and those outside it have returned. */
static bool is_held_up_by(struct chime_pool *pool, const struct callback *innermost,
			  struct slot *slot, chime_id id)
{
	bool is_serial = false;

	for (const struct callback *callback = innermost; callback; callback = callback->outer) {
		if (callback->pool == pool && callback->id == id)
			return true;
		if (!is_for_member(pool, callback))
			continue;
		if (is_inside(callback->slot, slot, id))
			return true;
		is_serial |= group_flags(group_of(callback->slot)) & GROUP_SERIAL;
	}
	return is_serial && needs_turn_of(pool, innermost, slot, id);
}

bool wait_would_deadlock(struct chime_pool *pool, struct slot *slot, chime_id id)
{
	for (const struct stop_visit *visit = stop_visit_innermost; visit; visit = visit->outer)
		if (is_held_up_by(pool, visit->run, slot, id))
			return true;
	for (const struct owed_done *owed = owed_done_innermost; owed; owed = owed->outer)
		if (owed->callback.slot && is_held_up_by(pool, &owed->callback, slot, id))
			return true;
	return is_held_up_by(pool, callback_innermost, slot, id);
}
