/* SPDX-License-Identifier: MIT */
/* The calls that are for groups alone. */
#include "groups/group.h"
#include "api/api.h"
#include "tasks/submit.h"

#define GROUP_FLAGS (CHIME_KEEP | CHIME_FAIL_FAST | CHIME_FIRST_WINS)

static bool limits_make_sense(const struct chime_group *group)
{
	return group->max_active >= CHIME_ZERO && group->max_waiting >= CHIME_ZERO &&
	       group->interval >= 0 && group->burst >= 0 && !group->reserved &&
	       (group->interval || !group->burst) &&
	       (group->max_active || group->interval || !group->max_waiting);
}

static int check(struct chime_pool *pool, const struct chime_group *group)
{
	int err = group->max_running < 0 || !limits_make_sense(group) ||
				  group->flags & ~(uint32_t)GROUP_FLAGS
			  ? -EINVAL
			  : pool_check(pool);

	if (!err && group->done_on)
		err = pool_check(group->done_on);
	return !err && pool_mode(pool) & MODE_SHUT ? -ESHUTDOWN : err;
}

/* To the core, a group is a timer that is due at its timeout, and that no task holds off. */
static chime_id open_group(struct chime_pool *pool, const struct chime_group *group)
{
	const struct chime_task timeout = {
		.arg = group->arg,
		.done = group->done,
		.delay = group->timeout ? group->timeout : CHIME_FOREVER,
		.priority = CHIME_PRIORITY_MAX,
		.flags = (group->flags & CHIME_KEEP) | (group->timeout ? 0 : CHIME_ABSOLUTE),
		.group = group->group,
		.done_on = group->done_on,
		.name = group->name,
	};
	struct opening opening = { .group = group };
	struct slot *outer = NULL;
	chime_id id;
	int err = check(pool, group);
	uint64_t state;

	if (!err && group->group)
		err = find_group(pool, group->group, &outer, &state);
	if (!err && (group->max_active || group->interval || (outer && group_has_gate(outer))))
		err = gate_make(pool, group, &opening.gate);
	if (err)
		return err;
	id = submit(pool, &timeout, outer, &opening);
	if (id < 0 && opening.gate)
		gate_free(pool, opening.gate);
	return id;
}

chime_id chime_group_open_sized(struct chime_pool *pool, const struct chime_group *group,
				size_t size)
{
	struct chime_group resized = { 0 };
	int err;

	if (likely(group && size == sizeof(*group)))
		return open_group(pool, group);
	err = group ? sized_read(&resized, sizeof(resized), group, size) : 0;
	return err ? err : open_group(pool, &resized);
}

int chime_group_close(struct chime_pool *pool, chime_id group)
{
	struct slot *slot;
	uint64_t state;
	int err = find_group(pool, group, &slot, &state);

	if (!err)
		group_close(pool, slot, group);
	return err;
}

static int drop_if_paused(struct slot *slot, void *pool)
{
	uint64_t state = task_state(slot);

	if (stage_of(state) == STAGE_WAITING)
		shutdown_apply(pool, slot, slot_id(slot, state));
	return pool_is_inherited(pool);
}

int chime_group_set_limits_sized(struct chime_pool *pool, chime_id group,
				 const struct chime_group *limits, size_t size)
{
	struct chime_group resized;
	int err = limits ? sized_read(&resized, sizeof(resized), limits, size) : -EINVAL;
	struct slot *slot;
	uint64_t state;

	if (!err)
		err = limits_make_sense(&resized) ? find_group(pool, group, &slot, &state)
						  : -EINVAL;
	if (!err)
		err = gate_set_limits(pool, slot, group, &resized);
	/* Pairs with shut_down(), by the group's lock: it sees the pause, or we the mode. */
	if (!err && resized.max_active == CHIME_ZERO &&
	    (pool_mode(pool) & (MODE_SHUT | MODE_STOP)) == MODE_SHUT)
		index_for_each(&pool->store.index, drop_if_paused, pool);
	return err;
}

struct next {
	struct chime_pool *pool;
	struct slot *slot;
	chime_id group;
	chime_id member; /* or -ENOENT; zero until there is an answer */
};

/* A waiter may ask again after a yes, and must not lose the member that it has taken. */
static bool has_answer(void *arg)
{
	struct next *next = arg;

	if (!next->member)
		next->member = group_take_ended(next->pool, next->slot, next->group);
	return next->member;
}

chime_id chime_group_next(struct chime_pool *pool, chime_id group, int64_t timeout)
{
	struct next next = { .pool = pool, .group = group };
	uint64_t state;
	int err = find_group(pool, group, &next.slot, &state);

	if (err || !(state & TASK_KEEP))
		return err ? err : -EINVAL;
	if (has_answer(&next))
		return next.member;
	err = wait_for(&(struct wait){ { pool, "chime_group_next", group },
				       next.slot,
				       has_answer,
				       &next,
				       .wants_first = true },
		       timeout);
	return err ? err : next.member;
}
