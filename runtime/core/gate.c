/* SPDX-License-Identifier: MIT */
#include "core/gate.h"

#include "core/frame.h"

static int64_t queued_in(uint64_t load)
{
	return (int64_t)(load % LOAD_BUSY);
}

/* A surplus worker is about to retire, and so is not free. */
static int64_t free_workers(struct chime_pool *pool, uint64_t load)
{
	int64_t workers = time_min(atomic_load(&pool->crew.workers), atomic_load(&pool->crew.max));

	return time_max(workers - (int64_t)(load / LOAD_BUSY), 0);
}

/* How many of the queued tasks have no worker for them; or, below zero, the reverse. */
static int64_t waiting(struct chime_pool *pool, uint64_t load)
{
	return queued_in(load) - free_workers(pool, load);
}

uint32_t gate_free_workers(struct chime_pool *pool)
{
	return (uint32_t)free_workers(pool, atomic_load(&pool->gate.load));
}

bool gate_is_overfull(struct chime_pool *pool)
{
	return pool->is_bounded &&
	       waiting(pool, atomic_load(&pool->gate.load)) > pool->config.queue_capacity;
}

static bool take_place(struct chime_pool *pool, int64_t capacity)
{
	uint64_t load = atomic_load(&pool->gate.load);

	while (waiting(pool, load) < capacity)
		if (atomic_compare_exchange_weak(&pool->gate.load, &load, load + LOAD_QUEUED))
			return true;
	return false;
}

/* Starts workers up to @limit until there is a place. Another thread may get to each one first. */
static bool take_place_or_grow(struct chime_pool *pool, int64_t capacity, _Atomic uint32_t *limit,
			       struct admission *admission)
{
	while (!take_place(pool, capacity)) {
		if (!crew_is_below(&pool->crew, limit) ||
		    crew_start(&pool->crew, limit, false) <= 0)
			return take_place(pool, capacity);
		admission->started_worker = true;
		event_signal(&pool->gate.room);
	}
	return true;
}

bool gate_try_queue(struct chime_pool *pool, struct admission *admission)
{
	struct crew *crew = &pool->crew;
	_Atomic uint32_t *before_queueing =
		pool->config.flags & CHIME_QUEUE_FIRST ? &crew->floor : &crew->max;

	if (!take_place_or_grow(pool, 0, before_queueing, admission) &&
	    !take_place_or_grow(pool, pool->config.queue_capacity, &crew->max, admission))
		return false;
	admission->verdict = VERDICT_QUEUE;
	return true;
}

static bool take_task(struct chime_pool *pool)
{
	int64_t tasks;

	if (!pool->limits_tasks)
		return true;
	tasks = atomic_load(&pool->gate.tasks);
	while (tasks < pool->config.max_tasks)
		if (atomic_compare_exchange_weak(&pool->gate.tasks, &tasks, tasks + 1))
			return true;
	return false;
}

struct blocked {
	struct chime_pool *pool;
	struct admission *admission;
};

static bool has_place_or_is_shut(void *arg)
{
	struct blocked *blocked = arg;

	return pool_mode(blocked->pool) & MODE_SHUT ||
	       gate_try_queue(blocked->pool, blocked->admission);
}

/* A blocked caller is not yet a task, and so does not count toward .max_tasks meanwhile. */
static bool block(struct chime_pool *pool, struct admission *admission)
{
	struct blocked blocked = { pool, admission };

	gate_release_task(pool);
	/* Either could be waiting for itself. */
	if (!frame_is_worker_of(pool) && !frame_holds_a_place(pool))
		event_wait(&pool->gate.room, has_place_or_is_shut, &blocked,
			   limit_after(pool->config.block_timeout));
	if (admission->verdict != VERDICT_QUEUE)
		return false;
	if (take_task(pool))
		return true;
	gate_change_load(pool, -LOAD_QUEUED);
	return false;
}

static bool admit_to_full_queue(struct chime_pool *pool, struct admission *admission)
{
	switch (pool->config.on_full) {
	case CHIME_FULL_BLOCK:
		return block(pool, admission);
	case CHIME_FULL_RUN_HERE:
		admission->verdict = VERDICT_RUN_HERE;
		return true;
	case CHIME_FULL_DROP_NEW:
		admission->verdict = VERDICT_DROP;
		return true;
	case CHIME_FULL_DROP_OLDEST:
		admission->verdict = VERDICT_EVICT;
		return true;
	default:
		gate_release_task(pool);
		return false;
	}
}

static bool admit(struct chime_pool *pool, bool queued, struct admission *admission)
{
	if (!take_task(pool))
		return false;
	if (!queued || !pool->is_bounded) {
		admission->verdict = queued ? VERDICT_QUEUE : VERDICT_TIMER;
		return true;
	}
	return gate_try_queue(pool, admission) || admit_to_full_queue(pool, admission);
}

int gate_admit(struct chime_pool *pool, bool queued, struct admission *admission)
{
	*admission = (struct admission){ .verdict = VERDICT_TIMER };
	if (admit(pool, queued, admission))
		return 0;
	return pool_mode(pool) & MODE_SHUT ? -ESHUTDOWN : -EAGAIN;
}

void gate_undo(struct chime_pool *pool, const struct admission *admission)
{
	if (admission->verdict == VERDICT_QUEUE)
		gate_change_load(pool, -LOAD_QUEUED);
	gate_release_task(pool);
}
