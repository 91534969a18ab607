/* SPDX-License-Identifier: MIT */
#include "core/rest.h"

#include "sys/probe.h"

#define LINGER (20 * CHIME_US)
#define LINGER_PAUSES 32

#define NAP_SHORTEST (50 * CHIME_US)
#define NAP_DOUBLINGS 4

/* If ever earlier timers come this fast, the leader looks at this rate rather than be woken. */
#define STORM_INTERVAL CHIME_MS

static struct outlook look(struct runner *runner)
{
	struct outlook outlook = { .first = CHIME_FOREVER,
				   .wake_at = CHIME_FOREVER,
				   .second = CHIME_FOREVER };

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

/* Timers this close together keep the leader awake, and it can run them all. */
static bool is_needless_deputy(struct chime_pool *pool, int64_t first, int64_t second)
{
	return first >= idle_watch(&pool->idle) && second != CHIME_FOREVER && !pool->config.spin &&
	       second - pool_now(pool) < LINGER;
}

void rest_sleep(struct runner *runner, int64_t limit, bool (*must_stay_up)(void *arg), void *arg)
{
	struct chime_pool *pool = runner->pool;
	int64_t until, first = CHIME_FOREVER, second = CHIME_FOREVER;

	runner_settle(runner);
	if (!pool->is_manual) {
		struct outlook outlook = look(runner);

		note_storm(runner, outlook.wake_at);
		first = ride_out_storm(runner, outlook.wake_at);
		second = outlook.second;
		if (is_needless_deputy(pool, first, second))
			runner->crowding += CROWDING_OF_A_LOSS;
	}
	until = idle_lie_down(&pool->idle, runner->seat, first, second);
	racy_point();
	if (may_sleep(runner) && !must_stay_up(arg))
		wait_until(runner, until, limit);
	idle_get_up(&pool->idle, runner->seat);
	if (!runner->crowding)
		runner->naps = 0;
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

void rest_nap(struct runner *runner)
{
	park(runner, SEAT_AWAKE, CHIME_FOREVER, limit_after(NAP_SHORTEST << runner->naps));
	runner->naps += runner->naps < NAP_DOUBLINGS;
	/* It stays quick to give way, so that the other keeps the work, and a warm cache. */
	runner->crowding = CROWDED;
}
