/* SPDX-License-Identifier: MIT */
/* chime_group_open(), chime_group_close() and chime_group_next(). */
#include "groups/group.h"
#include "api/api.h"
#include "groups/group.h"
#include "tasks/submit.h"

#define GROUP_FLAGS (CHIME_KEEP | CHIME_FAIL_FAST | CHIME_FIRST_WINS)

static int check(struct chime_pool *pool, const struct chime_group *group)
{
	int err = group->max_running < 0 || group->flags & ~(uint32_t)GROUP_FLAGS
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
	struct slot *outer = NULL;
	int err = check(pool, group);
	uint64_t state;

	if (!err && group->group)
		err = find_group(pool, group->group, &outer, &state);
	return err ? err : submit(pool, &timeout, outer, group);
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

struct next {
	struct chime_pool *pool;
	struct slot *slot;
	chime_id group;
	chime_id member; /* or -ENOENT; zero until there is an answer */
};

static bool has_answer(void *arg)
{
	struct next *next = arg;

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
