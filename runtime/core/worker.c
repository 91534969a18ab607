/* SPDX-License-Identifier: MIT */
#include "core/worker.h"

#include <stdio.h>
#include <sys/prctl.h>

#include "core/activity.h"
#include "core/batch.h"
#include "core/callback.h"
#include "core/idle_policy.h"
#include "core/keep_alive.h"
#include "sys/ring.h"
#include "sys/stack_use.h"

/* Private to its thread. */
struct worker {
	struct runner runner;
	struct round_robin round_robin;
	struct batch batch;
	struct ring ring;
	struct keep_alive keep_alive;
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
	int64_t limit = keep_alive_limit(&worker->keep_alive);

	if (limit == TIME_NONE)
		return false;
	if (worker->batch.trim_at)
		limit = time_min(limit, worker->batch.trim_at);
	idle_policy_sleep(&worker->runner, limit,
			  (struct recheck){ keep_alive_has_changed, &worker->keep_alive });
	return true;
}

/* Returns when there is nothing to run, or a reason to stop for now. */
static void run_tasks(struct worker *worker)
{
	struct runner *runner = &worker->runner;
	struct chime_pool *pool = runner->pool;

	activity_begin_spell(runner->slot);
	while (runner_run_one(runner)) {
		worker->keep_alive.idle_since = TIME_NONE;
		if (pool_is_inherited(pool) || keep_alive_is_cut(pool) ||
		    idle_policy_is_contended(runner))
			break;
		if (unlikely(worker->batch.trim_at))
			batch_trim(runner, false);
	}
	activity_end_spell(pool, runner->slot);
}

static void work(struct worker *worker)
{
	struct runner *runner = &worker->runner;
	struct chime_pool *pool = runner->pool;

	while (!keep_alive_is_cut(pool) || !keep_alive_leave(&worker->keep_alive, false)) {
		if (unlikely(worker->batch.trim_at))
			batch_trim(runner, false);
		if (!idle_policy_is_contended(runner))
			run_tasks(worker);
		if (pool_is_inherited(pool))
			return;
		runner_start_searching(runner);
		if (keep_alive_is_cut(pool))
			continue;
		if (idle_policy_is_contended(runner))
			idle_policy_back_off(runner);
		else if (!idle_policy_linger(runner) && !sleep_or_retire(worker))
			return;
	}
}

static void call_hook(struct chime_pool *pool, void (*hook)(void *context))
{
	if (hook)
		hook(pool->config.context);
}

static bool wants_ring(struct chime_pool *pool)
{
	return pool->config.backend == CHIME_BACKEND_URING &&
	       (pool->workers.uring_by_name || !ring_is_risky());
}

void worker_main(struct worker_set *set, struct worker_slot *slot)
{
	struct chime_pool *pool = pool_of_workers(set);
	struct callback callback = { .pool = pool, .is_worker = true };
	struct worker worker = {
		.runner = { .pool = pool,
			    .slot = slot,
			    .round_robin = &worker.round_robin,
			    .is_worker = true },
		.batch = { .window = 1 },
		.keep_alive = { .pool = pool, .slot = slot, .idle_since = TIME_NONE },
	};

	if (!pool->is_bounded && !pool->limits_tasks && !pool->is_manual)
		worker.runner.batch = &worker.batch;
	name_thread(pool->name, slot->number);
	/* The futex back end's timeouts would otherwise be 50 us late. */
	prctl(PR_SET_TIMERSLACK, 1UL);
	callback_worker_pool = pool;
	callback_push(&callback);
	call_hook(pool, pool->config.worker_start);
	/* After the hook, which may give this thread a seccomp filter. */
	if (wants_ring(pool) && !ring_open(&worker.ring))
		worker.runner.ring = &worker.ring;

	stack_note_top(set->stack_size);
	if (!pool_is_inherited(pool))
		work(&worker);
	/* A callback forked, and returned in the child, which has neither the pool nor the ring. */
	if (pool_is_inherited(pool)) {
		callback_pop(&callback);
		return;
	}

	runner_stop_searching(&worker.runner);
	wake_for_all_work(pool);
	if (worker.batch.trim_at)
		batch_trim(&worker.runner, true);
	if (worker.runner.ring)
		ring_close(&worker.ring);
	call_hook(pool, pool->config.worker_stop);
	callback_pop(&callback);
	callback_worker_pool = NULL;
	index_reclaim(&pool->store.index);
	worker_set_reap(set);
	terminate_put(pool);
}
