/* SPDX-License-Identifier: MIT */
#include "core/gate.h"

#include "core/frame.h"

static int64_t queued_in(uint64_t load)
{
	return (int64_t)(load % LOAD_BUSY);
}

/* A surplus worker is about to retire, and so does not count. */
static int64_t workers_to_count_on(struct chime_pool *pool)
{
	return time_min(atomic_load(&pool->crew.workers), atomic_load(&pool->crew.max));
}

static int64_t free_of(int64_t workers, uint64_t load)
{
	return time_max(workers - (int64_t)(load / LOAD_BUSY), 0);
}

/* How many of the queued tasks have no worker for them; or, below zero, the reverse. */
static int64_t waiting(int64_t workers, uint64_t load)
{
	return queued_in(load) - free_of(workers, load);
}

uint32_t gate_free_workers(struct chime_pool *pool)
{
	return (uint32_t)free_of(workers_to_count_on(pool), atomic_load(&pool->gate.load));
}

bool gate_is_overfull(struct chime_pool *pool)
{
	return pool->is_bounded &&
	       waiting(workers_to_count_on(pool), atomic_load(&pool->gate.load)) >
		       pool->config.queue_capacity;
}

static bool take_place(struct chime_pool *pool, int64_t workers, int64_t capacity)
{
	uint64_t load = atomic_load(&pool->gate.load);

	while (waiting(workers, load) < capacity)
		if (atomic_compare_exchange_weak(&pool->gate.load, &load, load + LOAD_QUEUED))
			return true;
	return false;
}

/*
 * Starts workers up to @limit until there is a place; another thread may get to each one first.
 * Both questions go by one reading of their number, or a worker that retired in between would be
 * neither free nor replaceable.
 */
static bool take_place_or_grow(struct chime_pool *pool, int64_t capacity, _Atomic uint32_t *limit,
			       struct admission *admission)
{
	for (;;) {
		int64_t workers = workers_to_count_on(pool);
		int started;

		racy_point();
		if (take_place(pool, workers, capacity))
			return true;
		if (workers >= atomic_load(limit))
			return false;
		started = crew_start(&pool->crew, limit, false);
		admission->has_no_worker = started < 0 && !crew_size(&pool->crew);
		if (started < 0)
			return take_place(pool, crew_size(&pool->crew), capacity);
		if (started) {
			admission->started_worker = true;
			event_signal(&pool->gate.room);
		}
	}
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

static bool is_done_waiting(void *arg)
{
	struct blocked *blocked = arg;

	return pool_mode(blocked->pool) & MODE_SHUT ||
	       gate_try_queue(blocked->pool, blocked->admission) ||
	       blocked->admission->has_no_worker;
}

/* A blocked caller is not yet a task, and so does not count toward .max_tasks meanwhile. */
static bool block(struct chime_pool *pool, struct admission *admission)
{
	struct blocked blocked = { pool, admission };

	gate_release_task(pool);
	/* Either could be waiting for itself. */
	if (!frame_is_worker_of(pool) && !frame_holds_a_place(pool))
		event_wait(&pool->gate.room, is_done_waiting, &blocked,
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
