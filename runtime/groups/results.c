/* SPDX-License-Identifier: MIT */
#include "groups/results.h"

#include "groups/list.h"

static void unlist(struct chime_pool *pool, struct slot *group, struct slot *member)
{
	list_remove(pool, &as_group(group)->ended, member);
	set_group_of(member, NULL);
}

static chime_id take_first(struct chime_pool *pool, struct slot *group)
{
	struct slot *member = slot_at(pool, as_group(group)->ended);
	chime_id id = slot_id(member, task_state(member));

	as_group(group)->kept--;
	unlist(pool, group, member);
	return id;
}

chime_id group_take_ended(struct chime_pool *pool, struct slot *group, chime_id id)
{
	struct node *lock = group_lock(group, id);
	chime_id member = 0;

	if (!lock)
		return -ENOENT;
	if (!(group_flags(group) & GROUP_KEEPS) || !as_group(group)->kept)
		member = -ENOENT;
	else if (as_group(group)->ended)
		member = take_first(pool, group);
	else
		task_mark_held(group, TASK_WAITED);
	group_unlock(lock);
	return member;
}

bool group_release(struct chime_pool *pool, struct slot *group, chime_id id)
{
	struct node *lock = group_lock(group, id);
	bool keeps;

	if (!lock)
		return false;
	keeps = group_flags(group) & GROUP_KEEPS;
	while (as_group(group)->ended)
		take_first(pool, group);
	group_change_flags(group, 0, GROUP_KEEPS);
	group_unlock(lock);
	return keeps;
}

bool member_release(struct chime_pool *pool, struct slot *member, chime_id id, uint64_t *state)
{
	struct node *lock = member_lock(member, id);
	uint64_t group_state;
	struct slot *group;
	bool is_kept;

	if (!lock)
		return task_release(member, id, state);
	group = group_of(member);
	group_state = task_state(group);
	is_kept = task_state(member) & TASK_KEEP;
	as_group(group)->kept -= is_kept;
	/* Last, as the slot may be free afterwards. */
	if (stage_of(task_state(member)) == STAGE_ENDED)
		unlist(pool, group, member);
	racy_point();
	is_kept = task_release(member, id, state);
	group_unlock(lock);
	if (group_state & TASK_WAITED)
		channel_signal(pool_task_channel(pool, slot_id(group, group_state)));
	return is_kept;
}
