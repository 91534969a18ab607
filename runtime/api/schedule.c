/* SPDX-License-Identifier: MIT */
/* chime_schedule() and its short forms. */
#include "api/api.h"
#include "groups/group.h"
#include "tasks/submit.h"

#define TASK_FLAGS (2 * CHIME_SUSPENDED - 1)

static bool flags_make_sense(const struct chime_task *task)
{
	uint32_t pacing = task->flags & (CHIME_FIXED_DELAY | CHIME_SKIP_MISSED);

	if (task->flags & ~(uint32_t)TASK_FLAGS)
		return false;
	if (task->flags & CHIME_SUSPENDED && (task->period || task->flags & CHIME_REUSABLE))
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

static OUT_OF_LINE chime_id refuse(struct chime_pool *pool, chime_id err)
{
	struct shard *shard = store_own_shard(&pool->store, 0);

	if (err != -EAGAIN && err != -ESHUTDOWN && err != -ENOMEM)
		return err;
	if (shard)
		stats_add(&shard->owner_stats, STAT_REJECTED, 1);
	else
		atomic_fetch_add(&pool->rejected, 1);
	return err;
}

/* For any task and any pool. By value, so that the callers' tasks can stay out of memory. */
static OUT_OF_LINE chime_id schedule(struct chime_pool *pool, struct chime_task task)
{
	chime_id id = task.run ? pool_check(pool) : -EINVAL;
	struct slot *group = NULL;
	uint64_t state;

	if (!id && task.done_on)
		id = pool_check(task.done_on);
	if (unlikely(id))
		return id;
	if (unlikely(pool_mode(pool) & MODE_SHUT))
		id = -ESHUTDOWN;
	else if (task.group)
		id = find_group(pool, task.group, &group, &state);
	if (likely(!id))
		id = submit(pool, &task, group, NULL);
	return likely(id > 0) ? id : refuse(pool, id);
}

/* ---- A plain task runs once, and has priority zero, no slack or jitter, and no .done_on ---- */

#define PLAIN_FLAGS (CHIME_TIMER | CHIME_ABSOLUTE)

static OUT_OF_LINE chime_id schedule_plain_slowly(struct chime_pool *pool, int64_t delay,
						  chime_fn run, void *arg, chime_done_fn done,
						  uint32_t flags)
{
	return schedule(pool, (struct chime_task){ run, arg, done, delay, .flags = flags });
}

/*
 * Compiles the pipeline for the usual case alone: a plain task, its thread's own shard, and room in
 * the pool. Returns zero, having done nothing, if this is some other case.
 */
ALWAYS_INLINE chime_id try_plain(struct chime_pool *pool, const struct chime_task *task,
				 bool is_queued)
{
	struct submission submission;
	struct slot *group = NULL;
	struct shard *shard;
	uint64_t state;
	chime_id id;

	if (unlikely(!task->run ||
		     (task->group ? find_group(pool, task->group, &group, &state)
				  : pool_check(pool)) ||
		     pool->config.decorate || pool_mode(pool) & MODE_SHUT ||
		     !(shard = store_own_shard(&pool->store, 0)) ||
		     !admission_try(pool, is_queued)))
		return 0;
	submission = submission_of(pool, shard, true, task, is_queued);
	submission.admitted.group = group;
	id = submit_admitted(pool, &submission, task, false);
	return likely(id > 0) ? id : refuse(pool, id);
}

ALWAYS_INLINE chime_id schedule_plain(struct chime_pool *pool, int64_t delay, chime_fn run,
				      void *arg, chime_done_fn done, uint32_t flags)
{
	const struct chime_task task = { run, arg, done, delay, .flags = flags };
	chime_id id = try_plain(pool, &task, !task_is_timer(&task));

	return likely(id) ? id : schedule_plain_slowly(pool, delay, run, arg, done, flags);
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

static OUT_OF_LINE chime_id schedule_with_group_or_name(struct chime_pool *pool,
							const struct chime_task *given, size_t size)
{
	const struct chime_task task = { given->run,
					 given->arg,
					 given->done,
					 given->delay,
					 .flags = given->flags & PLAIN_FLAGS,
					 .group = sized_field(given, size, group),
					 .rank = sized_field(given, size, rank),
					 .name = sized_field(given, size, name) };
	chime_id id =
		task_is_timer(&task) ? try_plain(pool, &task, false) : try_plain(pool, &task, true);

	return likely(id) ? id : schedule_checked(pool, given, size);
}

static bool is_plain(const struct chime_task *task, size_t size)
{
	return size_is_plain(size, sizeof(*task)) && size > offsetof(struct chime_task, flags) &&
	       !(task->period | task->slack | task->jitter | task->priority |
		 (task->flags & ~(uint32_t)PLAIN_FLAGS)) &&
	       !sized_field(task, size, done_on);
}

chime_id chime_schedule_sized(struct chime_pool *pool, const struct chime_task *task, size_t size)
{
	if (unlikely(!task || !is_plain(task, size)))
		return schedule_checked(pool, task, size);
	if (sized_field(task, size, group) || sized_field(task, size, name))
		return schedule_with_group_or_name(pool, task, size);
	return schedule_plain(pool, task->delay, task->run, task->arg, task->done,
			      task->flags & PLAIN_FLAGS);
}

chime_id chime_submit(struct chime_pool *pool, chime_fn run, void *arg)
{
	return schedule_plain(pool, 0, run, arg, NULL, 0);
}

chime_id chime_after(struct chime_pool *pool, int64_t delay, chime_fn run, void *arg)
{
	return schedule_plain(pool, delay, run, arg, NULL, CHIME_TIMER);
}

chime_id chime_at(struct chime_pool *pool, int64_t deadline, chime_fn run, void *arg)
{
	return schedule_plain(pool, deadline, run, arg, NULL, CHIME_ABSOLUTE);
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
