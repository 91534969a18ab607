/* SPDX-License-Identifier: MIT */
#include "core/worker.h"

#include <stdio.h>
#include <sys/prctl.h>

#include "core/frame.h"
#include "core/rest.h"
#include "core/streak.h"
#include "sys/ring.h"

/* Private to its thread. */
struct worker {
	struct runner runner;
	struct turns turns;
	struct streak streak;
	struct ring ring;
	int64_t idle_since; /* TIME_NONE while it has work */
	bool stayed;	    /* it last slept with no keep-alive, because it was needed */
	bool stays;	    /* it is about to */
	bool is_grace;	    /* a task has ended since, so it sleeps out one keep-alive */
	int64_t keep_alive; /* what it is about to sleep by; CHIME_FOREVER if it cannot retire */
};

/* "PREFIX-N". The kernel keeps 15 bytes, and it is the prefix that gives way. */
static void name_thread(const char *prefix, uint32_t number)
{
	char suffix[NAME_SIZE], name[2 * NAME_SIZE];
	int room = NAME_SIZE - 1 - snprintf(suffix, sizeof(suffix), "-%u", number);

	snprintf(name, sizeof(name), "%.*s%s", room, prefix, suffix);
	prctl(PR_SET_NAME, name);
}

/* The last worker stays for anything pending, and the last free one for the timers. */
static bool is_needed_with(struct chime_pool *pool, uint32_t others)
{
	if (!others)
		return !store_is_empty(&pool->store);
	return seats_count_free(&pool->idle.seats, 2) < 2 && wake_has_pending_timers(pool) &&
	       survey_outlook(&pool->store, SURVEY_ALL).first != CHIME_FOREVER;
}

static bool is_needed(struct crew *crew)
{
	return is_needed_with(pool_of_crew(crew), atomic_load(&crew->workers));
}

static int64_t keep_alive_now(struct crew *crew)
{
	return crew_can_shrink(crew) ? atomic_load(&crew->keep_alive) : CHIME_FOREVER;
}

static bool must_leave(struct chime_pool *pool)
{
	return unlikely(pool_mode(pool) & MODE_CLOSING || crew_has_surplus(&pool->crew));
}

/* Pairs with wake_everyone() and terminate_note_slowly(): they call us, or we see their change. */
static bool must_stay_up(void *arg)
{
	struct worker *worker = arg;
	struct chime_pool *pool = worker->runner.pool;

	return must_leave(pool) || keep_alive_now(&pool->crew) < worker->keep_alive ||
	       (worker->stays && !(pool_mode(pool) & MODE_STAYING));
}

/*
 * A worker that is needed sleeps with no keep-alive, so that an idle pool does not wake. The next
 * task to end wakes it, and starts its keep-alive afresh; so that costs one call a keep-alive.
 */
static bool worker_stays(struct chime_pool *pool)
{
	uint32_t others = atomic_load(&pool->crew.workers) - 1;

	if (!is_needed_with(pool, others))
		return false;
	/* Pairs with terminate_note_leaving(). */
	atomic_fetch_or(&pool->mode, MODE_STAYING);
	return is_needed_with(pool, others);
}

/* Returns false if the worker has retired. */
static bool sleep_or_retire(struct worker *worker)
{
	struct chime_pool *pool = worker->runner.pool;
	int64_t now, limit = CHIME_FOREVER;

	worker->keep_alive = keep_alive_now(&pool->crew);
	worker->stays = false;
	if (worker->keep_alive != CHIME_FOREVER) {
		now = clock_read(CLOCK_MONOTONIC);
		if (worker->stayed && !(pool_mode(pool) & MODE_STAYING)) {
			worker->idle_since = now;
			worker->is_grace = true;
		}
		if (worker->idle_since == TIME_NONE)
			worker->idle_since = now;
		limit = time_add(worker->idle_since, worker->keep_alive);
		if (now >= limit && crew_leave(&pool->crew, worker->runner.seat, true, is_needed))
			return false;
		worker->is_grace &= now < limit;
		worker->stays = !worker->is_grace && worker_stays(pool);
	}
	worker->stayed = worker->stays;
	if (worker->stays)
		limit = CHIME_FOREVER;
	if (worker->streak.trim_at)
		limit = time_min(limit, worker->streak.trim_at);
	rest_sleep(&worker->runner, limit, (struct vigil){ must_stay_up, worker });
	return true;
}

static void work(struct worker *worker)
{
	struct runner *runner = &worker->runner;
	struct chime_pool *pool = runner->pool;

	while (!pool_is_inherited(pool)) {
		if (must_leave(pool) && crew_leave(&pool->crew, runner->seat, false, is_needed))
			return;
		if (unlikely(worker->streak.trim_at))
			streak_trim(runner, false);
		if (rest_is_crowded(runner)) {
			runner_start_searching(runner);
			rest_nap(runner);
			continue;
		}
		if (runner_run_one(runner)) {
			worker->idle_since = TIME_NONE;
			continue;
		}
		runner_start_searching(runner);
		if (!rest_linger(runner) && !sleep_or_retire(worker))
			return;
	}
}

static void call_hook(struct chime_pool *pool, void (*hook)(void *context))
{
	if (hook)
		hook(pool->config.context);
}

void worker_main(struct crew *crew, struct seat *seat)
{
	struct chime_pool *pool = pool_of_crew(crew);
	struct frame frame = { .pool = pool, .is_worker = true };
	struct worker worker = {
		.runner = { .pool = pool, .seat = seat, .turns = &worker.turns, .is_worker = true },
		.streak = { .window = 1 },
		.idle_since = TIME_NONE,
	};

	if (!pool->is_bounded && !pool->limits_tasks && !pool->is_manual)
		worker.runner.streak = &worker.streak;
	name_thread(pool->name, seat->number);
	/* The futex back end's timeouts would otherwise be 50 us late. */
	prctl(PR_SET_TIMERSLACK, 1UL);
	if (pool->config.backend == CHIME_BACKEND_URING && !ring_open(&worker.ring))
		worker.runner.ring = &worker.ring;
	frame_push(&frame);
	call_hook(pool, pool->config.worker_start);

	work(&worker);
	/* A callback forked, and returned in the child, which has neither the pool nor the ring. */
	if (pool_is_inherited(pool)) {
		frame_pop(&frame);
		return;
	}

	runner_stop_searching(&worker.runner);
	wake_for_all_work(pool);
	if (worker.streak.trim_at)
		streak_trim(&worker.runner, true);
	if (worker.runner.ring)
		ring_close(&worker.ring);
	call_hook(pool, pool->config.worker_stop);
	frame_pop(&frame);
	index_reclaim(&pool->store.index);
	crew_hand_in(crew);
	terminate_let_go(pool);
}
