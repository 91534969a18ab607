/* SPDX-License-Identifier: MIT */
/* chime_group_open(), chime_group_close() and chime_group_next(). */
#include "groups/group.h"
#include "api/api.h"
#include "groups/end.h"
#include "groups/wait.h"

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

static chime_id open_group(struct chime_pool *pool, const struct chime_group *group)
{
	struct submission submission = { .fresh.deadline = CHIME_FOREVER };
	chime_id id = check(pool, group);

	if (!id && group->group)
		id = find_open_group(pool, group->group, &submission.group);
	if (id)
		return id;
	submission.shard = store_home(&pool->store, 0);
	if (!submission.shard)
		return -ENOMEM;
	submission.as_owner = shard_is_mine(submission.shard);
	if (group->timeout)
		submission.fresh.deadline = pool_deadline(pool, group->timeout, false);
	id = group->done_on ? done_on_reserve(group->done_on, &submission.completion) : 0;
	if (!id)
		id = group_submit(pool, &submission, group);
	if (id < 0 && submission.completion)
		done_on_release(submission.completion);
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
	if (wait_would_deadlock(pool, next.slot, group))
		return -EDEADLK;
	if (help_is_allowed(pool, timeout))
		err = help_until(pool, next.slot, group, has_answer, &next);
	else if (!channel_wait(pool_task_channel(pool, group), has_answer, &next,
			       limit_after(timeout)))
		err = -ETIMEDOUT;
	return err ? err : next.member;
}
