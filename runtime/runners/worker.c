/* SPDX-License-Identifier: MIT */
/*
 * A worker's life: it runs tasks, sleeps, and retires. The last worker stays while anything is
 * pending, so an accepted task never depends on a thread that has yet to start. Only a worker
 * gives a serial group a "slice": it runs that group's members in a row, for a short while.
 */
#include <stdio.h>
#include <sys/prctl.h>

#include "runners/runner.h"
#include "sys/ring.h"
#include "tasks/run.h"

/* ---- Whether it retires, and how long it may sleep before that is asked again ---- */

/* Private to its worker. */
struct keep_alive {
	struct chime_pool *pool;
	struct runner_record *record;
	enum duty duty;
	int64_t idle_since; /* TIME_NONE while it has work */
	int64_t duration;   /* what it sleeps by; CHIME_FOREVER if it cannot retire */
	bool stays;	    /* it sleeps with no keep-alive, because it is needed */
	bool in_grace;	    /* a task has ended since it did, so it sleeps out one keep-alive */
};

/* Whether some worker is to leave at once, idle or not. */
static inline bool keep_alive_is_cut(struct chime_pool *pool)
{
	return unlikely(pool_mode(pool) & MODE_CLOSING || worker_set_has_surplus(&pool->workers));
}

/* One free worker stays for the timers, and a spare too once they have needed one. */
static bool is_needed_for_timers(struct chime_pool *pool)
{
	bool keeps_spare = atomic_load_explicit(&pool->keeps_spare, memory_order_relaxed);

	if (records_count_free(&pool->records, 3) > 1U + keeps_spare)
		return false;
	if (scan_has_pending(&pool->store, KIND_TIMER))
		return true;
	atomic_store_explicit(&pool->keeps_spare, false, memory_order_relaxed);
	return false;
}

/* The last worker stays for anything pending. */
static bool is_needed_with(struct chime_pool *pool, uint32_t others)
{
	return others ? is_needed_for_timers(pool)
		      : !store_is_empty(&pool->store, &(uint32_t){ 0 });
}

/* Once the worker has been uncounted. Pairs with submit_count_in(). */
static bool is_needed(struct chime_pool *pool)
{
	return is_needed_with(pool, atomic_load(&pool->workers.count));
}

static int64_t duration_now(struct worker_set *set)
{
	return worker_set_can_shrink(set) ? atomic_load(&set->keep_alive) : CHIME_FOREVER;
}

/* Pairs with wake_everyone() and terminate_note_slowly(): they wake us, or we see their change. */
static bool keep_alive_has_changed(void *keep_alive)
{
	struct keep_alive *own = keep_alive;
	struct chime_pool *pool = own->pool;

	return keep_alive_is_cut(pool) || duration_now(&pool->workers) < own->duration ||
	       (own->stays && !(pool_mode(pool) & MODE_STAYING));
}

/*
 * Cached slots count as live tasks, so they are revoked before it is asked whether the pool is
 * empty. Whoever caches a slot clears MODE_STAYING: if that is still set, none has been cached
 * since last time.
 */
static void ask_to_be_woken(struct chime_pool *pool)
{
	/* Pairs with terminate_note_leaving() and terminate_note_caching(). */
	if (!(atomic_fetch_or(&pool->mode, MODE_STAYING) & MODE_STAYING) &&
	    store_revoke_caches(&pool->store) && pool_mode(pool) & MODE_SHUT)
		terminate_if_empty(pool);
}

/*
 * A worker that is needed sleeps with no keep-alive, so that an idle pool does not wake. The next
 * task to end wakes it, and starts its keep-alive afresh; so that costs one wake-up a keep-alive.
 */
static bool must_stay(struct chime_pool *pool)
{
	uint32_t others = atomic_load(&pool->workers.count) - 1;

	if (!is_needed_with(pool, others))
		return false;
	ask_to_be_woken(pool);
	return is_needed_with(pool, others);
}

/* Returns whether it has left the count. */
static bool keep_alive_leave(struct keep_alive *keep_alive, bool idle_too_long)
{
	keep_alive->duty = worker_set_leave(&keep_alive->pool->workers, keep_alive->record,
					    idle_too_long, is_needed);
	return keep_alive->duty != DUTY_WORK;
}

/* For an idle worker: until when it may sleep, or TIME_NONE if it has retired instead. */
static int64_t keep_alive_until(struct keep_alive *keep_alive)
{
	struct chime_pool *pool = keep_alive->pool;
	bool was_released = keep_alive->stays && !(pool_mode(pool) & MODE_STAYING);
	int64_t now, until;

	keep_alive->stays = false;
	keep_alive->duration = duration_now(&pool->workers);
	if (keep_alive->duration == CHIME_FOREVER)
		return CHIME_FOREVER;
	now = clock_read(CLOCK_MONOTONIC);
	if (was_released || keep_alive->idle_since == TIME_NONE)
		keep_alive->idle_since = now;
	until = time_add(keep_alive->idle_since, keep_alive->duration);
	if (now >= until && keep_alive_leave(keep_alive, true))
		return TIME_NONE;
	keep_alive->in_grace = (keep_alive->in_grace || was_released) && now < until;
	/* With no timer in sight the question can wait, as it may read every shard. */
	keep_alive->stays = !keep_alive->in_grace &&
			    (now >= until || scan_has_pending(&pool->store, KIND_TIMER)) &&
			    must_stay(pool);
	return keep_alive->stays ? CHIME_FOREVER : until;
}

/* ---- A serial group's slice ---- */

/* How long a serial group may keep its worker, and how late it may make a timer of its level. */
#define SLICE CHIME_MS
#define SLICE_LATENESS (100 * CHIME_US)

/* The manual clock has none, so that the order of its tasks never depends on real time. */
struct runner *runner_with_slice(struct chime_pool *pool, struct shard *shard)
{
	const int32_t priority = shard->priority;
	struct callback *frame = callback_innermost;
	struct runner *runner;
	int64_t now;

	if (!frame || frame->kind != IN_RUNNER || frame->pool != pool)
		return NULL;
	runner = (void *)((char *)frame - offsetof(struct runner, frame));
	if (!runner->batch || runner->kept.slot || runner->timers_only || pool->is_manual ||
	    pool_mode(pool) & MODE_STOP || worker_set_has_surplus(&pool->workers) ||
	    priority < runner->last_shard->priority)
		return NULL;
	now = pool_recent_time(pool);
	if (!runner->slice_until)
		runner->slice_until = now + SLICE;
	if (now >= runner->slice_until || now < runner->slice_until - SLICE ||
	    pool_has_due_work(pool, (struct scope){ priority + 1, priority + 1, NULL }) ||
	    scan_bound(&pool->store, (struct scope){ priority, NO_PRIORITY, NULL }) <=
		    now - SLICE_LATENESS)
		return NULL;
	return runner;
}

void runner_finish_slice(struct runner *runner)
{
	struct runner_record *record = runner->record;
	struct chime_pool *pool = runner->pool;

	while (runner->kept.slot && !pool_is_inherited(pool)) {
		struct noted_task task = runner->kept;
		struct shard *shard = shard_of(task.slot);
		const bool is_queued = task.state & TASK_QUEUED;

		runner->kept.slot = NULL;
		counts_remove(&shard->counts, task.state, shard_is_mine(shard));
		count_alone(&record->stats.totals[STAT_DEQUEUED], is_queued);
		if (!record->stays_busy)
			runner_take_task(runner, is_queued);
		run_claimed_slowly(record, task.slot, task.state);
	}
	runner->slice_until = 0;
}

/* ---- Its loop ---- */

/* Private to its thread. */
struct worker {
	struct runner runner;
	struct round_robin round_robin;
	struct batch batch;
	struct ring ring;
	struct keep_alive keep_alive;
};

/* Gives back the memory of past backlogs, if it is time to or the worker is @leaving. */
static void batch_trim(struct runner *runner, bool leaving)
{
	struct shard *shard;

	if (likely(!runner->batch->trim_at) || (!leaving && !until_passed(runner->batch->trim_at)))
		return;
	runner->batch->trim_at = 0;
	for (uint32_t i = 0; (shard = store_shard(&runner->pool->store, i)); i++)
		slab_trim(shard);
}

/* Returns false if the worker has retired. */
static bool sleep_or_retire(struct worker *worker)
{
	int64_t until = keep_alive_until(&worker->keep_alive);

	if (until == TIME_NONE)
		return false;
	if (worker->batch.trim_at)
		until = time_min(until, worker->batch.trim_at);
	until = time_min(until, forks_begin_watch(&worker->runner));
	runner_park(&worker->runner, until,
		    (struct recheck){ keep_alive_has_changed, &worker->keep_alive });
	forks_end_watch(&worker->runner);
	return true;
}

/* Returns when there is nothing to run, or a reason to stop for now. */
static void run_tasks(struct worker *worker)
{
	struct runner *runner = &worker->runner;
	struct chime_pool *pool = runner->pool;

	runner_enter(runner);
	while (runner_run_one(runner)) {
		worker->keep_alive.idle_since = TIME_NONE;
		if (pool_is_inherited(pool) || keep_alive_is_cut(pool) ||
		    unlikely(runner->contention > CONTENDED))
			break;
		batch_trim(runner, false);
	}
	runner_leave(runner);
}

static void work(struct worker *worker)
{
	struct runner *runner = &worker->runner;
	struct chime_pool *pool = runner->pool;

	while (!pool_is_inherited(pool) &&
	       (!keep_alive_is_cut(pool) || !keep_alive_leave(&worker->keep_alive, false))) {
		batch_trim(runner, false);
		if (runner->contention > CONTENDED) {
			runner_back_off(runner);
			continue;
		}
		run_tasks(worker);
		if (pool_is_inherited(pool))
			return;
		if (keep_alive_is_cut(pool) || runner->contention > CONTENDED)
			continue;
		runner_start_searching(runner);
		if (forks_help(runner))
			worker->keep_alive.idle_since = TIME_NONE;
		else if (!runner_spin(runner) && !sleep_or_retire(worker))
			return;
	}
}

/* No producer counts on this worker, so it stays busy, and wakes others for what it leaves. */
static void run_timers(struct worker *worker)
{
	struct runner *runner = &worker->runner;

	runner->timers_only = runner->record->stays_busy = true;
	runner->queue_first = false;
	runner_enter(runner);
	while (!pool_is_inherited(runner->pool) && worker_set_has_room(&runner->pool->workers) &&
	       runner_run_one(runner))
		;
	runner_leave(runner);
	runner->timers_only = runner->record->stays_busy = false;
}

static void do_duties(struct worker *worker)
{
	struct runner *runner = &worker->runner;
	struct chime_pool *pool = runner->pool;
	enum duty duty;

	while ((duty = worker_set_await_duty(&pool->workers, runner->record)) != DUTY_EXIT) {
		worker->keep_alive =
			(struct keep_alive){ pool, runner->record, .idle_since = TIME_NONE };
		runner->contention = 0;
		if (duty == DUTY_TIMERS)
			run_timers(worker);
		else
			work(worker);
		if (pool_is_inherited(pool))
			return;
		if (duty == DUTY_TIMERS)
			worker_set_end_timers(&pool->workers, runner->record);
		/* It may have been counted on to search, or to watch the timers. */
		runner_stop_searching(runner);
		wake_for_all_work(pool);
		batch_trim(runner, true);
		if (worker->keep_alive.duty == DUTY_EXIT)
			return;
	}
}

static bool wants_ring(struct chime_pool *pool)
{
	return pool->config.backend == CHIME_BACKEND_URING &&
	       (pool->workers.uring_by_name || !ring_is_risky());
}

void worker_main(struct runner_record *record)
{
	struct chime_pool *pool = record->pool;
	struct worker worker = {
		.runner = { pool, record, .round_robin = &worker.round_robin,
			    .batch = &worker.batch },
		.batch = { .windows = { 1, 1 } },
	};
	char number[12];

	snprintf(number, sizeof(number), "%u", record->number);
	thread_set_name(pool->name, number);
	atomic_store(&record->thread, thread_clock());
	if (pool->workers.grows_on_block)
		atomic_store(&record->proc_id, thread_proc_id());
	/* The futex back end's timeouts would otherwise be 50 us late. */
	prctl(PR_SET_TIMERSLACK, 1UL);
	callback_worker.pool = pool;
	callback_call_hook(pool, pool->config.worker_start);
	/* After the hook, which may give this thread a seccomp filter. */
	if (wants_ring(pool) && !ring_open(&worker.ring))
		worker.runner.ring = &worker.ring;
	stack_note_top(pool->workers.stack_size);
	callback_worker.record = record;
	if (!pool_is_inherited(pool))
		do_duties(&worker);
	callback_worker.record = NULL;
	/* A callback forked, and returned in the child, which has neither the pool nor the ring. */
	if (pool_is_inherited(pool))
		return;

	if (worker.runner.ring)
		ring_close(&worker.ring);
	callback_call_hook(pool, pool->config.worker_stop);
	callback_worker.pool = NULL;

	index_reclaim(&pool->store.index);
	worker_set_reap(&pool->workers);
	terminate_put(pool);
}
