/* SPDX-License-Identifier: MIT */
/* chime_schedule() and its short forms. */
#include "api/sized.h"
#include "core/admit.h"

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
	atomic_fetch_add(shard ? &shard->tally.rejected : &pool->rejected, 1);
	return err;
}

ALWAYS_INLINE chime_id enter_plainly(struct chime_pool *pool, struct entrant *entrant,
				     const struct chime_task *task)
{
	int err = enter_take_slot(entrant, !entrant->is_queued);
	uint64_t state;
	chime_id id;

	if (likely(!err))
		err = enter_count(pool, entrant, false);
	if (unlikely(err))
		return err;
	state = enter_accept(pool, entrant, task);
	id = id_from(state, slot_number(entrant->slot));
	enter_publish(pool, entrant, state);
	doom_check_if_shut(pool, entrant->slot, id);
	return id;
}

ALWAYS_INLINE chime_id schedule(struct chime_pool *pool, struct chime_task task)
{
	struct entrant entrant = { .is_queued = !task_is_timer(&task) };
	chime_id id = task.run ? pool_check(pool) : -EINVAL;

	if (unlikely(id))
		return id;
	if (unlikely(pool_mode(pool) & MODE_SHUT))
		return refuse(pool, NULL, -ESHUTDOWN);
	entrant.shard = store_home(&pool->store, task.priority);
	if (unlikely(!entrant.shard))
		return refuse(pool, NULL, -ENOMEM);
	entrant.as_owner = entrant.shard->owner == thread_number_if_any;
	if (!entrant.is_queued)
		entrant.deadline = pool_deadline(pool, task.delay, task.flags & CHIME_ABSOLUTE);
	if (likely(pool->is_plain)) {
		id = enter_plainly(pool, &entrant, &task);
	} else {
		/* A copy, so that the compiler can keep the original out of memory. */
		struct chime_task copy = task;

		id = admit_task(pool, entrant, &copy);
	}
	return likely(id > 0) ? id : refuse(pool, entrant.shard, id);
}

chime_id chime_schedule_sized(struct chime_pool *pool, const struct chime_task *task, size_t size)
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

chime_id chime_submit(struct chime_pool *pool, chime_fn run, void *arg)
{
	return schedule(pool, (struct chime_task){ .run = run, .arg = arg });
}

chime_id chime_after(struct chime_pool *pool, int64_t delay, chime_fn run, void *arg)
{
	return schedule(pool,
			(struct chime_task){
				.run = run, .arg = arg, .delay = delay, .flags = CHIME_TIMER });
}

chime_id chime_at(struct chime_pool *pool, int64_t deadline, chime_fn run, void *arg)
{
	struct chime_task task = {
		.run = run, .arg = arg, .delay = deadline, .flags = CHIME_ABSOLUTE
	};

	return schedule(pool, task);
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
