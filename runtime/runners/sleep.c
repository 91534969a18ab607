/* SPDX-License-Identifier: MIT */
/*
 * What a runner does with nothing to run: it spins for a moment if tasks have been coming, and then
 * parks until the next deadline. It says that it sleeps before it rechecks the work, which is its
 * half of the handshake in workers/wake.h.
 *
 * The kernel takes microseconds to wake a thread, so a sleeper asks to be woken that much early. It
 * learns this "head start" from its own wake-ups. No timer starts early for it: a runner that wakes
 * too soon finds nothing due, and parks again.
 */
#include "runners/runner.h"

#define BACKOFF_SHORTEST (50 * CHIME_US)
#define BACKOFF_DOUBLINGS 4
/* Runs that follow each other faster than this gain nothing from a second worker. */
#define BRISK_RUN 500

/* ---- Parking ---- */

/* Only the wait itself, while the record's word is @seen. */
static void sleep_once(struct runner *runner, uint32_t seen, int64_t deadline, int64_t until)
{
	struct chime_pool *pool = runner->pool;

	PROBE2(sleep, pool, deadline);
	parker_wait(&runner->record->parker, runner->ring, seen, pool->clock, deadline, until);
	PROBE1(wake, pool);
	if (runner->batch)
		atomic_fetch_add_explicit(&pool->wakeups, 1, memory_order_relaxed);
}

static bool is_parked(struct runner_record *record)
{
	return atomic_load_explicit(&record->parker.word, memory_order_relaxed) == SLEEPER_PARKED;
}

static bool must_spin(struct runner *runner, int64_t spin_from, int64_t deadline)
{
	int64_t now;

	if (spin_from == deadline || !is_parked(runner->record))
		return false;
	now = pool_now(runner->pool);
	return now >= spin_from && now < deadline;
}

/* Sleeps until .spin before the deadline, or its head start if that is more, and then spins. */
static void wait_for_deadline(struct runner *runner, int64_t deadline, int64_t until)
{
	int64_t spin_from = time_max(deadline - runner->pool->config.spin, 0);
	int64_t early = deadline - runner->head_start, now = pool_now(runner->pool);

	if (now < time_min(early, spin_from)) {
		int64_t delay;

		sleep_once(runner, SLEEPER_PARKED, time_min(early, spin_from), until);
		delay = pool_now(runner->pool) - time_min(early, spin_from);
		if (delay >= 0 && is_parked(runner->record))
			runner->head_start = head_start_after(runner->head_start, delay);
	} else if (now < spin_from) {
		sleep_once(runner, SLEEPER_PARKED, spin_from, until);
	}
	while (must_spin(runner, spin_from, deadline) && !until_passed(until))
		cpu_relax();
}

/* The recheck that pairs with every producer's call in workers/wake.h. */
static bool may_sleep(struct runner *runner)
{
	struct chime_pool *pool = runner->pool;
	struct next_event next = runner_next_event(runner);

	if (next.queued || (runner->batch && wake_has_unwatched_offers(pool)))
		return false;
	if (!wake_is_unwatched(pool, next.wake_at))
		return true;
	if (pool->is_manual || runner->record->timed_waiter != FOLLOWER)
		return false;
	if (!atomic_load(&pool->idle.timed[0]) || !atomic_load(&pool->idle.timed[1]))
		return false;
	/* There are two timed waiters already, and both would wake too late. */
	wake_for_timer(pool, next.wake_at);
	return true;
}

void runner_park(struct runner *runner, int64_t until, struct recheck recheck)
{
	struct chime_pool *pool = runner->pool;
	struct next_event next = pool->is_manual ? NO_NEXT_EVENT : runner_next_event(runner);
	int64_t deadline =
		idle_enter(&pool->idle, runner->record, pool_wake_time(pool, next.wake_at),
			   pool_wake_time(pool, next.second));

	if (!runner->contention)
		runner->backoffs = 0;
	racy_point();
	if (may_sleep(runner) && !recheck.must_stay_awake(recheck.arg)) {
		if (deadline == CHIME_FOREVER)
			sleep_once(runner, SLEEPER_PARKED, deadline, until);
		else
			wait_for_deadline(runner, deadline, until);
	}
	idle_exit(&pool->idle, runner->record);
}

/* ---- Two things that only save CPU time. Parking at once would be just as correct. ---- */

bool runner_spin(struct runner *runner)
{
	struct chime_pool *pool = runner->pool;
	int64_t until;

	if (!runner->took_queued || !pool->may_spin ||
	    atomic_load(&pool->idle.runners) >= 3 * SEARCHER)
		return false;
	runner->took_queued = false;
	until = until_after(IDLE_SPIN);
	do {
		struct next_event next;

		/* Each scan takes a cache line from the producer, so let a few tasks build up. */
		for (int i = 0; i < PAUSES_A_SCAN; i++)
			cpu_relax();
		next = runner_next_event(runner);
		if (wake_is_due(pool, next.queued, next.wake_at))
			return true;
	} while (!until_passed(until));
	return false;
}

/* Each worker stops work before it asks, so two cannot both leave it to the other. */
static bool has_rival(struct chime_pool *pool)
{
	struct runner_record *record;

	for (uint32_t i = 0; (record = records_next(&pool->records, &i));)
		if (record_status(record) & RECORD_WORKER && record_is_at_work(record))
			return true;
	return false;
}

static uint64_t tasks_taken(struct shard *shard)
{
	return counts_taken(&shard->counts, KIND_TIMER) + counts_taken(&shard->counts, KIND_QUEUED);
}

/*
 * Tasks so short that the workers mostly get in each other's way are run faster by one. The other
 * neither searches nor sleeps meanwhile, so no producer counts on it or wakes it. It is soon back
 * if its rival gets stuck, and stays away while that is brisk, so that one cache stays warm.
 */
void runner_back_off(struct runner *runner)
{
	struct chime_pool *pool = runner->pool;
	struct shard *shard = runner->last_shard;
	int64_t start = clock_read(CLOCK_MONOTONIC), next;
	uint64_t taken;

	runner_stop_searching(runner);
	if (!shard || !has_rival(pool) ||
	    pool_has_due_work(pool, (struct scope){ ANY_PRIORITY, ANY_PRIORITY, shard })) {
		runner->contention = 0;
		return;
	}
	next = runner_next_event(runner).first;
	if (next <= pool_now(pool) || !wake_is_unwatched(pool, next))
		next = CHIME_FOREVER;
	taken = tasks_taken(shard);
	sleep_once(runner, SLEEPER_AWAKE, pool_wake_time(pool, next),
		   start + (BACKOFF_SHORTEST << runner->backoffs));
	taken = tasks_taken(shard) - taken;
	runner->backoffs += runner->backoffs < BACKOFF_DOUBLINGS;
	runner->contention =
		CONTENDED + (taken > (uint64_t)((clock_read(CLOCK_MONOTONIC) - start) / BRISK_RUN));
}
