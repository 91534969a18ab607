/* SPDX-License-Identifier: MIT */
/* chime_schedule() and its short forms. */
#include "api/api.h"
#include "groups/group.h"
#include "tasks/submit.h"

#define TASK_FLAGS (2 * CHIME_KEEP - 1)

static bool flags_make_sense(const struct chime_task *task)
{
	uint32_t pacing = task->flags & (CHIME_FIXED_DELAY | CHIME_SKIP_MISSED);

	if (task->flags & ~(uint32_t)TASK_FLAGS)
		return false;
	/* A fixed delay misses no periods. */
	if (task->period)
		return !(task->flags & CHIME_REUSABLE) &&
		       pacing != (CHIME_FIXED_DELAY | CHIME_SKIP_MISSED);
	return !pacing && (task->flags & CHIME_REUSABLE || !(task->flags & CHIME_IGNORE_FAILURE));
}

static bool is_valid(const struct chime_task *task)
{
	return task->period >= 0 && task->slack >= 0 && task->jitter >= 0 &&
	       task->priority >= CHIME_PRIORITY_MIN && task->priority <= CHIME_PRIORITY_MAX &&
	       flags_make_sense(task);
}

static OUT_OF_LINE chime_id refuse(struct chime_pool *pool, struct shard *shard, chime_id err)
{
	if (err != -EAGAIN && err != -ESHUTDOWN && err != -ENOMEM)
		return err;
	if (shard)
		stats_add(&shard->shared_stats, STAT_REJECTED, 1);
	else
		atomic_fetch_add(&pool->rejected, 1);
	return err;
}

static chime_id submit(struct chime_pool *pool, struct submission *submission,
		       const struct chime_task *task)
{
	if (unlikely(!pool->is_plain))
		return submit_limited(pool, *submission, task);
	return task->group ? member_submit(pool, submission, task)
			   : submit_plain(pool, submission, task);
}

/* For any task and any pool. By value, so that the callers' tasks can stay out of memory. */
static OUT_OF_LINE chime_id schedule(struct chime_pool *pool, struct chime_task task)
{
	chime_id id = task.run ? pool_check(pool) : -EINVAL;
	struct submission submission;
	struct slot *group = NULL;
	struct shard *shard;

	if (!id && task.done_on)
		id = pool_check(task.done_on);
	if (unlikely(id))
		return id;
	if (unlikely(pool_mode(pool) & MODE_SHUT))
		return refuse(pool, NULL, -ESHUTDOWN);
	if (task.group && (id = find_open_group(pool, task.group, &group)))
		return id;
	shard = store_home(&pool->store, task.priority);
	if (unlikely(!shard))
		return refuse(pool, NULL, -ENOMEM);
	submission = submission_of(pool, shard, shard_is_mine(shard), &task);
	submission.group = group;
	id = task.done_on ? done_on_reserve(task.done_on, &submission.completion) : 0;
	if (likely(!id))
		id = submit(pool, &submission, &task);
	if (likely(id > 0))
		return id;
	if (submission.completion)
		done_on_release(submission.completion);
	return refuse(pool, shard, id);
}

static OUT_OF_LINE chime_id schedule_simple_slowly(struct chime_pool *pool, int64_t delay,
						   chime_fn run, void *arg, chime_done_fn done,
						   uint32_t flags)
{
	return schedule(pool, (struct chime_task){ run, arg, done, delay, .flags = flags });
}

/* This thread's own shard of priority zero, if the pool is plain and open. Else NULL. */
ALWAYS_INLINE struct shard *usual_shard(struct chime_pool *pool)
{
	if (unlikely(pool_check(pool) || !pool->is_plain || pool_mode(pool) & MODE_SHUT))
		return NULL;
	return store_own_shard(&pool->store, 0);
}

/* Compiles the same steps for the usual case alone: that shard, and a task that runs once. */
ALWAYS_INLINE chime_id schedule_simple(struct chime_pool *pool, int64_t delay, chime_fn run,
				       void *arg, chime_done_fn done, uint32_t flags)
{
	struct chime_task task = { run, arg, done, delay, .flags = flags };
	struct submission submission;
	struct shard *shard;
	chime_id id;

	if (unlikely(!run || !(shard = usual_shard(pool))))
		return schedule_simple_slowly(pool, delay, run, arg, done, flags);
	submission = submission_of(pool, shard, true, &task);
	id = submit_plain(pool, &submission, &task);
	return likely(id > 0) ? id : refuse(pool, shard, id);
}

/* Programs that were built for 0.1.0 end before .group, and get the short way too. */
static bool is_simple(const struct chime_task *task, size_t size)
{
	if (size == sizeof(*task) ? task->done_on != NULL
				  : size != offsetof(struct chime_task, group))
		return false;
	return !(task->period | task->slack | task->jitter | task->priority |
		 (task->flags & ~(uint32_t)(CHIME_TIMER | CHIME_ABSOLUTE)));
}

static OUT_OF_LINE chime_id schedule_checked(struct chime_pool *pool, const struct chime_task *task,
					     size_t size)
{
	struct chime_task resized;

	if (!task)
		return -EINVAL;
	if (unlikely(size != sizeof(*task))) {
		int err = sized_read(&resized, sizeof(resized), task, size);

		if (err)
			return err;
		task = &resized;
	}
	return is_valid(task) ? schedule(pool, *task) : -EINVAL;
}

static OUT_OF_LINE chime_id schedule_simple_member(struct chime_pool *pool,
						   const struct chime_task *task)
{
	struct shard *shard = task->run ? usual_shard(pool) : NULL;
	struct slot *group;
	chime_id id;

	if (unlikely(!shard))
		return schedule(pool, *task);
	id = find_open_group(pool, task->group, &group);
	if (likely(!id))
		id = member_submit_simple(pool, shard, group, task);
	return likely(id > 0) ? id : refuse(pool, shard, id);
}

chime_id chime_schedule_sized(struct chime_pool *pool, const struct chime_task *task, size_t size)
{
	if (unlikely(!task || !is_simple(task, size)))
		return schedule_checked(pool, task, size);
	if (size == sizeof(*task) && task->group)
		return schedule_simple_member(pool, task);
	return schedule_simple(pool, task->delay, task->run, task->arg, task->done,
			       task->flags & (CHIME_TIMER | CHIME_ABSOLUTE));
}

chime_id chime_submit(struct chime_pool *pool, chime_fn run, void *arg)
{
	return schedule_simple(pool, 0, run, arg, NULL, 0);
}

chime_id chime_after(struct chime_pool *pool, int64_t delay, chime_fn run, void *arg)
{
	return schedule_simple(pool, delay, run, arg, NULL, CHIME_TIMER);
}

chime_id chime_at(struct chime_pool *pool, int64_t deadline, chime_fn run, void *arg)
{
	return schedule_simple(pool, deadline, run, arg, NULL, CHIME_ABSOLUTE);
}

chime_id chime_every(struct chime_pool *pool, int64_t period, chime_fn run, void *arg)
{
	struct chime_task task = {
		.run = run,
		.arg = arg,
		.delay = period,
		.period = period,
		.flags = CHIME_SKIP_MISSED | CHIME_IGNORE_FAILURE,
	};

	return chime_schedule(pool, &task);
}
