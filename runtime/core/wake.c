/* SPDX-License-Identifier: MIT */
#include "core/wake.h"

#include "core/admission.h"
#include "core/callback.h"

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

	/* With no worker there is no task, whatever the hints say: see submit_count_in(). */
	if (!atomic_load(&set->count))
		return;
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
	if (!worker_set_is_below(set, limit) || worker_set_start(set, limit, true) <= 0)
		return;
	if (!queued)
		atomic_store_explicit(&pool->keeps_spare, true, memory_order_relaxed);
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

static void signal_poll_fd(struct chime_pool *pool, struct poll_fd *poll_fd, bool queued,
			   int64_t deadline)
{
	int64_t time = pool_wake_time(pool, deadline);

	if (poll_fd_is_signalled(poll_fd) || (!queued && poll_fd_fires_by(poll_fd, time)))
		return;
	if (wake_is_due(pool, queued, deadline))
		poll_fd_signal(poll_fd);
	else if (!pool->is_manual)
		poll_fd_set_by(poll_fd, time);
}

static bool loop_needs_waking(struct chime_pool *pool, int64_t until, bool queued, int64_t deadline)
{
	if (until == TIME_NONE || queued)
		return until != TIME_NONE;
	return pool->is_manual ? time_has_come(deadline, pool_now(pool))
			       : pool_wake_time(pool, deadline) < until;
}

/* Pairs with chime_before_wait(): we see that the loop sleeps, or it sees the work. */
static void call_wake(struct chime_pool *pool, bool queued, int64_t deadline)
{
	int64_t until = atomic_load(&pool->loop.sleeps_until);
	struct callback callback = { .pool = pool };

	do {
		if (!loop_needs_waking(pool, until, queued, deadline))
			return;
		racy_point();
	} while (!atomic_compare_exchange_weak(&pool->loop.sleeps_until, &until, TIME_NONE));
	visitors_enter(&pool->visitors);
	callback_push(&callback);
	pool->config.wake(pool->config.context);
	callback_pop(&callback);
	visitors_leave(&pool->visitors);
}

void wake_for_work(struct chime_pool *pool, bool queued, int64_t deadline)
{
	struct poll_fd *poll_fd;

	if (pool->has_workers || atomic_load(&pool->idle.slots.extent))
		find_a_thread(pool, queued, deadline);
	if (pool->has_workers)
		return;
	poll_fd = atomic_load(&pool->poll_fd);
	if (poll_fd)
		signal_poll_fd(pool, poll_fd, queued, deadline);
	if (pool->config.wake)
		call_wake(pool, queued, deadline);
}

void wake_for_termination(struct chime_pool *pool)
{
	struct poll_fd *poll_fd = atomic_load(&pool->poll_fd);

	idle_unpark_all(&pool->idle);
	/* Even if it is readable already: an edge-triggered loop may have spent that edge. */
	if (poll_fd)
		poll_fd_signal(poll_fd);
	if (pool->config.wake)
		call_wake(pool, true, CHIME_FOREVER);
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

	if (!wake_may_help(pool))
		return;
	next = scan_next_event(&pool->store, SCAN_UNMISSED);
	if (!(pool_mode(pool) & MODE_STOP))
		find_a_thread(pool, next.queued, next.first);
}

void wake_refresh_poll_fd(struct chime_pool *pool, int64_t due_by)
{
	struct poll_fd *poll_fd = atomic_load(&pool->poll_fd);
	struct next_event next;
	bool has_fired;
	uint32_t mode;

	if (!poll_fd)
		return;
	has_fired = poll_fd_clear(poll_fd, pool->is_manual ? 0 : pool_now(pool));
	next = scan_next_event(&pool->store, SCAN_UNMISSED);
	mode = pool_mode(pool);
	if (mode & MODE_STOP)
		next = NO_NEXT_EVENT;
	if (mode & MODE_TERMINATED || time_has_come(next.first, due_by) ||
	    wake_is_due(pool, next.queued, next.wake_at))
		poll_fd_signal(poll_fd);
	else if (!pool->is_manual)
		poll_fd_set_by(poll_fd, pool_wake_time(pool, next.wake_at));
	if (has_fired)
		poll_fd_silence_timer(poll_fd);
}

void wake_everyone(struct chime_pool *pool)
{
	idle_unpark_all(&pool->idle);
	eventcount_signal(&pool->admission.room);
	eventcount_signal(&pool->activity.progress);
}
