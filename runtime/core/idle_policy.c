/* SPDX-License-Identifier: MIT */
#include "core/idle_policy.h"

#define LINGER (20 * CHIME_US)
#define LINGER_PAUSES 32

#define BACKOFF_SHORTEST (50 * CHIME_US)
#define BACKOFF_DOUBLINGS 4

/* Runs that follow each other faster than this gain nothing from a second worker. */
#define BRISK_RUN 500

/* If ever earlier timers come this fast, the leader looks at this rate rather than be woken. */
#define STORM_INTERVAL CHIME_MS

/* After this many timers in a row, with the next this near, the leader sleeps at least so long. */
#define DENSE_TIMERS 8
#define DENSE_GAP (10 * CHIME_US)
#define DENSE_SLEEP (50 * CHIME_US)

bool idle_policy_linger(struct runner *runner)
{
	struct chime_pool *pool = runner->pool;
	int64_t limit;

	if (!runner->took_queued || !pool->may_spin || atomic_load(&pool->idle.searching) > 2)
		return false;
	runner->took_queued = false;
	limit = limit_after(LINGER);
	do {
		struct next_event next;

		/* Each look takes a cache line from the producer, so a batch is let build up. */
		for (int i = 0; i < LINGER_PAUSES; i++)
			cpu_relax();
		next = park_look(runner);
		if (wake_is_due(pool, next.queued, next.wake_at))
			return true;
	} while (!limit_passed(limit));
	return false;
}

static bool has_work_elsewhere(struct runner *runner)
{
	struct store *store = &runner->pool->store;
	int64_t now = time_min(pool_now(runner->pool), TIME_LAST);

	return scan_any_other(store, KIND_QUEUED, 0, runner->last_shard) ||
	       scan_any_other(store, KIND_TIMER, now, runner->last_shard);
}

static uint64_t claims_in(struct shard *shard)
{
	return atomic_load(&shard->counts.claimed[KIND_TIMER]) +
	       counts_taken(&shard->counts, KIND_QUEUED);
}

/* It stays quick to back off again, so that the other worker keeps the work, and a warm cache. */
void idle_policy_back_off(struct runner *runner)
{
	int64_t start = clock_read(CLOCK_MONOTONIC), slept;
	uint64_t claims = claims_in(runner->last_shard);

	park_wait(runner, WORKER_AWAKE, CHIME_FOREVER,
		  start + (BACKOFF_SHORTEST << runner->backoffs));
	slept = clock_read(CLOCK_MONOTONIC) - start;
	claims = claims_in(runner->last_shard) - claims;
	runner->backoffs += runner->backoffs < BACKOFF_DOUBLINGS;
	runner->contention = CONTENDED;
	if (claims > (uint64_t)(slept / BRISK_RUN) && !has_work_elsewhere(runner))
		runner->contention++;
}

/* Counts the sleeps in a row, each short, after which the earliest deadline had moved closer. */
static int64_t ride_out_storm(struct runner *runner, int64_t wake_at)
{
	bool is_closer = wake_at < runner->last_wake_at;
	int64_t now;

	runner->last_wake_at = wake_at;
	if (!is_closer) {
		runner->hurried = 0;
		return wake_at;
	}
	now = pool_now(runner->pool);
	runner->hurried = now - runner->hurried_at < 2 * STORM_INTERVAL ? runner->hurried + 1 : 0;
	runner->hurried_at = now;
	return runner->hurried < 2 ? wake_at : time_min(wake_at, now + STORM_INTERVAL);
}

/* Whether timers come so thick and fast that a sleep for each would cost more than they do. */
static bool is_dense(struct runner *runner, int64_t wake_at)
{
	return runner->is_worker && runner->timers_taken >= DENSE_TIMERS &&
	       wake_at != CHIME_FOREVER && !runner->pool->config.spin &&
	       wake_at - pool_now(runner->pool) < DENSE_GAP;
}

void idle_policy_sleep(struct runner *runner, int64_t limit, struct recheck recheck)
{
	struct chime_pool *pool = runner->pool;
	struct park_plan plan = { CHIME_FOREVER, CHIME_FOREVER, 0, limit };
	bool dense = false;

	if (!pool->is_manual) {
		struct next_event next = park_look(runner);
		int64_t wake_at = pool_wake_time(pool, next.wake_at);

		dense = is_dense(runner, wake_at);
		plan.first = ride_out_storm(runner, wake_at);
		plan.second = pool_wake_time(pool, next.second);
	}
	runner->timers_taken = 0;
	/* The leader takes them in batches, and needs no deputy. */
	if (dense && idle_next_wake(&pool->idle) <= plan.first) {
		idle_policy_back_off(runner);
		return;
	}
	if (dense)
		plan.not_before = pool_now(pool) + DENSE_SLEEP;
	else if (!runner->contention)
		runner->backoffs = 0;
	park(runner, plan, recheck);
}
