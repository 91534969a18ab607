/* SPDX-License-Identifier: MIT */
#include "core/rest.h"

#include "sys/probe.h"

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

#define NOTHING                                                                                    \
	((struct outlook){                                                                         \
		.first = CHIME_FOREVER, .wake_at = CHIME_FOREVER, .second = CHIME_FOREVER })

static struct outlook look(struct runner *runner)
{
	struct outlook outlook = NOTHING;

	/* Pairs with token_release(): the mark is gone, or its holder has yet to call us. */
	if (runner->blocked_on && token_peek(&runner->blocked_on->token) & TOKEN_MISSED)
		return outlook;
	if (!(pool_mode(runner->pool) & MODE_STOP))
		outlook = survey_outlook(&runner->pool->store, SURVEY_UNMARKED);
	return outlook;
}

static void park(struct runner *runner, uint32_t seen, int64_t deadline, int64_t limit)
{
	struct chime_pool *pool = runner->pool;

	PROBE2(sleep, pool, deadline);
	park_wait(&runner->seat->park, runner->ring, seen, pool->clock, deadline, limit);
	PROBE1(wake, pool);
	if (runner->is_worker)
		atomic_fetch_add_explicit(&pool->wakeups, 1, memory_order_relaxed);
}

static bool is_asleep(struct seat *seat)
{
	return atomic_load_explicit(&seat->park.word, memory_order_relaxed) == SEAT_ASLEEP;
}

/* Sleeps until .spin before the deadline, and spins from there. */
static void wait_until(struct runner *runner, int64_t deadline, int64_t limit)
{
	struct chime_pool *pool = runner->pool;
	int64_t spin_from, now;

	if (deadline == CHIME_FOREVER) {
		park(runner, SEAT_ASLEEP, deadline, limit);
		return;
	}
	spin_from = time_max(deadline - pool->config.spin, 0);
	if (pool_now(pool) < spin_from)
		park(runner, SEAT_ASLEEP, spin_from, limit);
	while (pool->config.spin && is_asleep(runner->seat) &&
	       (now = pool_now(pool)) >= spin_from && now < deadline && !limit_passed(limit))
		cpu_relax();
}

/* The look that pairs with every call in core/wake.h. */
static bool may_sleep(struct runner *runner)
{
	struct chime_pool *pool = runner->pool;
	struct outlook outlook = look(runner);

	if (outlook.queued)
		return false;
	if (!wake_is_unwatched(pool, outlook.wake_at))
		return true;
	if (pool->is_manual || runner->seat->post != NO_POST)
		return false;
	if (!atomic_load(&pool->idle.holders[0]) || !atomic_load(&pool->idle.holders[1]))
		return false;
	/* Both posts are taken, by sleepers that would wake too late. */
	wake_for_timer(pool, outlook.wake_at);
	return true;
}

static int64_t ride_out_storm(struct runner *runner, int64_t wake_at)
{
	int64_t soon;

	if (runner->hurried < 2 || wake_at == CHIME_FOREVER)
		return wake_at;
	soon = time_add(pool_now(runner->pool), STORM_INTERVAL);
	return time_min(wake_at, soon);
}

/* Counts the sleeps in a row, each short, after which the earliest deadline had moved closer. */
static void note_storm(struct runner *runner, int64_t wake_at)
{
	int64_t now;

	if (wake_at >= runner->last_wake_at) {
		runner->hurried = 0;
	} else {
		now = pool_now(runner->pool);
		runner->hurried =
			now - runner->hurried_at < 2 * STORM_INTERVAL ? runner->hurried + 1 : 0;
		runner->hurried_at = now;
	}
	runner->last_wake_at = wake_at;
}

/* Whether timers come so thick and fast that a sleep for each would cost more than they do. */
static bool is_dense(struct runner *runner, int64_t deadline)
{
	return runner->timers_taken >= DENSE_TIMERS && deadline != CHIME_FOREVER &&
	       !runner->pool->config.spin && deadline - pool_now(runner->pool) < DENSE_GAP;
}

static void lie_down(struct runner *runner, struct outlook plan, int64_t not_before, int64_t limit,
		     struct vigil vigil)
{
	struct idle *idle = &runner->pool->idle;
	int64_t until = idle_lie_down(idle, runner->seat, plan.wake_at, plan.second);

	racy_point();
	if (may_sleep(runner) && !vigil.must_stay_up(vigil.arg))
		wait_until(runner, time_max(until, not_before), limit);
	idle_get_up(idle, runner->seat);
}

void rest_sleep(struct runner *runner, int64_t limit, struct vigil vigil)
{
	struct chime_pool *pool = runner->pool;
	struct outlook plan = NOTHING;
	bool dense = false;

	runner_settle(runner);
	if (!pool->is_manual) {
		plan = look(runner);
		dense = runner->is_worker && is_dense(runner, plan.wake_at);
		note_storm(runner, plan.wake_at);
		plan.wake_at = ride_out_storm(runner, plan.wake_at);
	}
	runner->timers_taken = 0;
	/* The leader takes them in batches, and needs no deputy. */
	if (dense && idle_watch(&pool->idle) <= plan.wake_at) {
		rest_nap(runner);
		return;
	}
	if (!dense && !runner->crowding)
		runner->naps = 0;
	lie_down(runner, plan, dense ? pool_now(pool) + DENSE_SLEEP : 0, limit, vigil);
}

bool rest_linger(struct runner *runner)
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
		outlook = look(runner);
		if (outlook.queued ||
		    (outlook.wake_at != CHIME_FOREVER && outlook.wake_at <= pool_now(pool)))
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
void rest_nap(struct runner *runner)
{
	struct tally *tally = &runner->last_shard->tally;
	int64_t start = clock_read(CLOCK_MONOTONIC), slept;
	uint64_t runs = tally_runs(tally);

	park(runner, SEAT_AWAKE, CHIME_FOREVER, start + (NAP_SHORTEST << runner->naps));
	slept = clock_read(CLOCK_MONOTONIC) - start;
	runs = tally_runs(tally) - runs;
	runner->naps += runner->naps < NAP_DOUBLINGS;
	runner->crowding = CROWDED;
	if (runs > (uint64_t)(slept / BRISK_RUN) && !has_work_elsewhere(runner))
		runner->crowding++;
}
