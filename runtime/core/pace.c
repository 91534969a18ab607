/* SPDX-License-Identifier: MIT */
#include "core/pace.h"

#define LINGER (20 * CHIME_US)
#define LINGER_PAUSES 32

#define NAP_SHORTEST (50 * CHIME_US)
#define NAP_DOUBLINGS 4

/* Runs that follow each other faster than this gain nothing from a second worker. */
#define BRISK_RUN 500

/* If ever earlier timers come this fast, the leader looks at this rate rather than be woken. */
#define STORM_INTERVAL CHIME_MS

/* After this many timers in a row, with the next this near, the leader sleeps at least so long. */
#define DENSE_TIMERS 8
#define DENSE_GAP (10 * CHIME_US)
#define DENSE_SLEEP (50 * CHIME_US)

bool pace_linger(struct runner *runner)
{
	struct chime_pool *pool = runner->pool;
	int64_t limit;

	if (!runner->took_queued || !pool->may_spin || atomic_load(&pool->idle.searching) > 2)
		return false;
	runner->took_queued = false;
	limit = limit_after(LINGER);
	do {
		struct outlook outlook;

		/* Each look takes a cache line from the producer, so a batch is let build up. */
		for (int i = 0; i < LINGER_PAUSES; i++)
			cpu_relax();
		outlook = rest_look(runner);
		if (wake_is_due(pool, outlook.queued, outlook.wake_at))
			return true;
	} while (!limit_passed(limit));
	return false;
}

static bool has_work_elsewhere(struct runner *runner)
{
	struct tour tour = tour_begin(&runner->pool->store);
	int64_t now = pool_now(runner->pool);
	struct shard *shard;

	while ((shard = tour_next(&tour)))
		if (shard != runner->last_shard &&
		    (atomic_load(&shard->has_queued) || shard_earliest(shard) <= now))
			return true;
	return false;
}

/* It stays quick to give way, so that the other worker keeps the work, and a warm cache. */
void pace_nap(struct runner *runner)
{
	struct tally *tally = &runner->last_shard->tally;
	int64_t start = clock_read(CLOCK_MONOTONIC), slept;
	uint64_t runs = tally_runs(tally);

	rest_park(runner, SEAT_AWAKE, CHIME_FOREVER, start + (NAP_SHORTEST << runner->naps));
	slept = clock_read(CLOCK_MONOTONIC) - start;
	runs = tally_runs(tally) - runs;
	runner->naps += runner->naps < NAP_DOUBLINGS;
	runner->crowding = CROWDED;
	if (runs > (uint64_t)(slept / BRISK_RUN) && !has_work_elsewhere(runner))
		runner->crowding++;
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
static bool is_dense(struct runner *runner, int64_t deadline)
{
	return runner->is_worker && runner->timers_taken >= DENSE_TIMERS &&
	       deadline != CHIME_FOREVER && !runner->pool->config.spin &&
	       deadline - pool_now(runner->pool) < DENSE_GAP;
}

void pace_sleep(struct runner *runner, int64_t limit, struct vigil vigil)
{
	struct chime_pool *pool = runner->pool;
	struct bedtime bedtime = { CHIME_FOREVER, CHIME_FOREVER, 0, limit };
	bool dense = false;

	runner_settle(runner);
	if (!pool->is_manual) {
		struct outlook outlook = rest_look(runner);

		dense = is_dense(runner, outlook.wake_at);
		bedtime.first = ride_out_storm(runner, outlook.wake_at);
		bedtime.second = outlook.second;
	}
	runner->timers_taken = 0;
	/* The leader takes them in batches, and needs no deputy. */
	if (dense && idle_watch(&pool->idle) <= bedtime.first) {
		pace_nap(runner);
		return;
	}
	if (dense)
		bedtime.not_before = pool_now(pool) + DENSE_SLEEP;
	else if (!runner->crowding)
		runner->naps = 0;
	rest_sleep(runner, bedtime, vigil);
}
