/* SPDX-License-Identifier: MIT */
#include "core/rest.h"

#include "sys/probe.h"

struct outlook rest_look(struct runner *runner)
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

void rest_park(struct runner *runner, uint32_t seen, int64_t deadline, int64_t limit)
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
		rest_park(runner, SEAT_ASLEEP, deadline, limit);
		return;
	}
	spin_from = time_max(deadline - pool->config.spin, 0);
	if (pool_now(pool) < spin_from)
		rest_park(runner, SEAT_ASLEEP, spin_from, limit);
	while (pool->config.spin && is_asleep(runner->seat) &&
	       (now = pool_now(pool)) >= spin_from && now < deadline && !limit_passed(limit))
		cpu_relax();
}

/* The look that pairs with every call in core/wake.h. */
static bool may_sleep(struct runner *runner)
{
	struct chime_pool *pool = runner->pool;
	struct outlook outlook = rest_look(runner);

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

void rest_sleep(struct runner *runner, struct bedtime bedtime, struct vigil vigil)
{
	struct idle *idle = &runner->pool->idle;
	int64_t until = idle_lie_down(idle, runner->seat, bedtime.first, bedtime.second);

	racy_point();
	if (may_sleep(runner) && !vigil.must_stay_up(vigil.arg))
		wait_until(runner, time_max(until, bedtime.not_before), bedtime.limit);
	idle_get_up(idle, runner->seat);
}
