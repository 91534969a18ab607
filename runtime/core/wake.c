/* SPDX-License-Identifier: MIT */
#include "core/wake.h"

#include "core/admission.h"

/* Nobody waits for the manual clock: chime_advance() wakes a worker when it has moved. */
bool wake_is_unwatched(struct chime_pool *pool, int64_t deadline)
{
	if (pool->is_manual)
		return time_has_come(deadline, pool_now(pool));
	return pool_wake_time(pool, deadline) < idle_next_wake(&pool->idle);
}

static void grow(struct chime_pool *pool, bool queued, bool timers)
{
	struct worker_set *set = &pool->workers;
	_Atomic uint32_t *limit = &set->max;

	/* Pairs with runner_become_busy(): a free worker has yet to take its last look. */
	if (!worker_set_is_below(set, limit) || worker_slots_count_free(&pool->idle.slots, 1))
		return;
	if (!timers || !scan_has_pending(&pool->store, KIND_TIMER)) {
		if (!queued)
			return;
		if (pool->config.flags & CHIME_QUEUE_FIRST && !admission_is_overfull(pool))
			limit = &set->floor;
	}
	/* If it fails, the workers that exist carry on. */
	if (worker_set_is_below(set, limit) && worker_set_start(set, limit, true) > 0)
		eventcount_signal(&pool->admission.room);
}

static void find_a_thread(struct chime_pool *pool, bool queued, int64_t deadline)
{
	bool timers = deadline != CHIME_FOREVER && wake_is_unwatched(pool, deadline);

	racy_point();
	if ((queued || timers) && !idle_is_searching(&pool->idle) &&
	    !idle_unpark_one(&pool->idle, !queued))
		grow(pool, queued, timers);
}

bool wake_is_due(struct chime_pool *pool, bool queued, int64_t deadline)
{
	int64_t time = pool_wake_time(pool, deadline);

	return queued || (time != CHIME_FOREVER && time <= pool_now(pool));
}

static void signal_poll_fd(struct chime_pool *pool, bool queued, int64_t deadline)
{
	struct poll_fd *poll_fd = atomic_load(&pool->poll_fd);
	int64_t time = queued ? TIME_NONE : pool_wake_time(pool, deadline);

	if (likely(!poll_fd) || time >= atomic_load(&poll_fd->until))
		return;
	if (wake_is_due(pool, queued, deadline))
		poll_fd_signal(poll_fd);
	else if (!pool->is_manual)
		poll_fd_set_by(poll_fd, time);
}

void wake_for_work(struct chime_pool *pool, bool queued, int64_t deadline)
{
	find_a_thread(pool, queued, deadline);
	signal_poll_fd(pool, queued, deadline);
}

void wake_for_all_work(struct chime_pool *pool)
{
	struct next_event next = scan_next_event(&pool->store, SCAN_UNMISSED);

	if (!(pool_mode(pool) & MODE_STOP))
		wake_for_work(pool, next.queued, next.wake_at);
}

void wake_a_successor(struct chime_pool *pool)
{
	struct next_event next;

	if (idle_is_searching(&pool->idle) ||
	    (!idle_has_sleepers(&pool->idle) &&
	     !worker_set_is_below(&pool->workers, &pool->workers.max)))
		return;
	next = scan_next_event(&pool->store, SCAN_UNMISSED);
	if (!(pool_mode(pool) & MODE_STOP))
		find_a_thread(pool, next.queued, next.first);
}

void wake_refresh_poll_fd(struct chime_pool *pool, int64_t due_by)
{
	struct poll_fd *poll_fd = atomic_load(&pool->poll_fd);
	struct next_event next;
	uint32_t mode;

	if (!poll_fd)
		return;
	poll_fd_clear(poll_fd);
	next = scan_next_event(&pool->store, SCAN_UNMISSED);
	mode = pool_mode(pool);
	if (mode & MODE_STOP)
		next = NO_NEXT_EVENT;
	if (mode & MODE_TERMINATED || time_has_come(next.first, due_by) ||
	    wake_is_due(pool, next.queued, next.wake_at))
		poll_fd_signal(poll_fd);
	else
		poll_fd_reset(poll_fd,
			      pool->is_manual ? CHIME_FOREVER : pool_wake_time(pool, next.wake_at));
}

void wake_everyone(struct chime_pool *pool)
{
	idle_unpark_all(&pool->idle);
	eventcount_signal(&pool->admission.room);
	eventcount_signal(&pool->manual.progress);
}
