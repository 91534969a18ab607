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
				     const struct chime_task *task, bool may_be_spare)
{
	int err = enter_take_slot(entrant, may_be_spare);
	uint64_t state;
	chime_id id;

	if (likely(!err))
		err = enter_count(pool, entrant, false);
	if (unlikely(err))
		return refuse(pool, entrant->shard, err);
	state = enter_accept(pool, entrant, task);
	id = id_from(state, slot_number(entrant->slot));
	enter_publish(pool, entrant, state);
	doom_check_if_shut(pool, entrant->slot, id);
	return id;
}

static OUT_OF_LINE chime_id schedule(struct chime_pool *pool, struct chime_task task)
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
	if (likely(pool->is_plain))
		return enter_plainly(pool, &entrant, &task, !entrant.is_queued);
	id = admit_task(pool, entrant, &task);
	return id > 0 ? id : refuse(pool, entrant.shard, id);
}

static OUT_OF_LINE chime_id schedule_short(struct chime_pool *pool, int64_t delay, chime_fn run,
					   void *arg, uint32_t flags)
{
	return schedule(pool, (struct chime_task){
				      .run = run, .arg = arg, .delay = delay, .flags = flags });
}

/*
 * The short forms compile the same steps for the usual case alone: a plain pool that is simply
 * running, and a thread with a shard of its own. This is that shard, or NULL in any other case.
 */
ALWAYS_INLINE struct shard *usual_shard(struct chime_pool *pool, chime_fn run)
{
	if (unlikely(!run || pool_check(pool) || !pool->is_plain ||
		     pool_mode(pool) & (MODE_SHUT | MODE_MANUAL)))
		return NULL;
	return store_own_shard(&pool->store);
}

ALWAYS_INLINE chime_id arm_as_owner(struct chime_pool *pool, struct shard *shard, int64_t deadline,
				    chime_fn run, void *arg, bool on_spare)
{
	struct entrant entrant = { .shard = shard, .as_owner = true, .deadline = deadline };
	struct chime_task task = { .run = run, .arg = arg, .delay = CHIME_FOREVER };

	return enter_plainly(pool, &entrant, &task, on_spare);
}

static OUT_OF_LINE chime_id arm_fresh(struct chime_pool *pool, struct shard *shard,
				      int64_t deadline, chime_fn run, void *arg)
{
	if (enter_wants_tripped(shard))
		return schedule_short(pool, deadline, run, arg, CHIME_ABSOLUTE);
	return arm_as_owner(pool, shard, deadline, run, arg, false);
}

/* For a deadline that is not "now". */
ALWAYS_INLINE chime_id arm(struct chime_pool *pool, struct shard *shard, int64_t deadline,
			   chime_fn run, void *arg)
{
	if (!shard->spare_count)
		return arm_fresh(pool, shard, deadline, run, arg);
	return arm_as_owner(pool, shard, deadline, run, arg, true);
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
	struct entrant entrant = { .shard = usual_shard(pool, run),
				   .as_owner = true,
				   .is_queued = true };
	struct chime_task task = { .run = run, .arg = arg };

	if (unlikely(!entrant.shard))
		return schedule_short(pool, 0, run, arg, 0);
	return enter_plainly(pool, &entrant, &task, false);
}

chime_id chime_after(struct chime_pool *pool, int64_t delay, chime_fn run, void *arg)
{
	struct shard *shard = usual_shard(pool, run);

	if (unlikely(!shard || delay <= 0))
		return schedule_short(pool, delay, run, arg, CHIME_TIMER);
	return arm(pool, shard, time_add(clock_read(pool->clock), delay), run, arg);
}

chime_id chime_at(struct chime_pool *pool, int64_t deadline, chime_fn run, void *arg)
{
	struct shard *shard = usual_shard(pool, run);

	if (unlikely(!shard || deadline <= 0))
		return schedule_short(pool, deadline, run, arg, CHIME_ABSOLUTE);
	return arm(pool, shard, deadline, run, arg);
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
