/* SPDX-License-Identifier: MIT */
#include "core/worker.h"

#include <stdio.h>
#include <sys/prctl.h>

#include "core/frame.h"
#include "core/pace.h"
#include "core/streak.h"
#include "core/tenure.h"
#include "sys/ring.h"

/* Private to its thread. */
struct worker {
	struct runner runner;
	struct turns turns;
	struct streak streak;
	struct ring ring;
	struct tenure tenure;
};

/* "PREFIX-N". The kernel keeps 15 bytes, and it is the prefix that gives way. */
static void name_thread(const char *prefix, uint32_t number)
{
	char suffix[NAME_SIZE], name[2 * NAME_SIZE];
	int room = NAME_SIZE - 1 - snprintf(suffix, sizeof(suffix), "-%u", number);

	snprintf(name, sizeof(name), "%.*s%s", room, prefix, suffix);
	prctl(PR_SET_NAME, name);
}

/* Returns false if the worker has retired. */
static bool sleep_or_retire(struct worker *worker)
{
	int64_t limit = tenure_limit(&worker->tenure);

	if (limit == TIME_NONE)
		return false;
	if (worker->streak.trim_at)
		limit = time_min(limit, worker->streak.trim_at);
	pace_sleep(&worker->runner, limit, (struct vigil){ tenure_has_changed, &worker->tenure });
	return true;
}

static void work(struct worker *worker)
{
	struct runner *runner = &worker->runner;
	struct chime_pool *pool = runner->pool;

	while (!pool_is_inherited(pool)) {
		if (tenure_is_cut(pool) && tenure_leave(&worker->tenure, false))
			return;
		if (unlikely(worker->streak.trim_at))
			streak_trim(runner, false);
		if (pace_is_crowded(runner)) {
			runner_start_searching(runner);
			pace_nap(runner);
			continue;
		}
		if (runner_run_one(runner)) {
			worker->tenure.idle_since = TIME_NONE;
			continue;
		}
		runner_start_searching(runner);
		if (!pace_linger(runner) && !sleep_or_retire(worker))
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
		.tenure = { .pool = pool, .seat = seat, .idle_since = TIME_NONE },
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
