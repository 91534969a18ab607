/* SPDX-License-Identifier: MIT */
#include "core/rest.h"

#include "core/head_start.h"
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

/* Waking too soon is like waking for no reason: the runner finds nothing due, and lies down. */
static void park_with_head_start(struct runner *runner, int64_t wake_at, int64_t limit)
{
	int64_t delay;

	rest_park(runner, SEAT_ASLEEP, wake_at, limit);
	delay = pool_now(runner->pool) - wake_at;
	if (delay >= 0 && is_asleep(runner->seat))
		runner->head_start = head_start_after(runner->head_start, delay);
}

static bool must_spin(struct runner *runner, int64_t spin_from, int64_t deadline)
{
	int64_t now;

	if (spin_from == deadline || !is_asleep(runner->seat))
		return false;
	now = pool_now(runner->pool);
	return now >= spin_from && now < deadline;
}

/* Sleeps until .spin before the deadline, or its head start if that is more, and then spins. */
static void wait_until(struct runner *runner, int64_t deadline, struct bedtime bedtime)
{
	int64_t spin_from = time_max(deadline - runner->pool->config.spin, 0);
	int64_t early = deadline - runner->head_start, now = pool_now(runner->pool);

	if (now < spin_from) {
		if (now < early && !bedtime.not_before)
			park_with_head_start(runner, time_min(early, spin_from), bedtime.limit);
		else
			rest_park(runner, SEAT_ASLEEP, spin_from, bedtime.limit);
		if (must_spin(runner, spin_from, deadline))
			runner_warm_up(runner, deadline);
	}
	while (must_spin(runner, spin_from, deadline) && !limit_passed(bedtime.limit))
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
	if (may_sleep(runner) && !vigil.must_stay_up(vigil.arg)) {
		if (until == CHIME_FOREVER)
			rest_park(runner, SEAT_ASLEEP, until, bedtime.limit);
		else
			wait_until(runner, time_max(until, bedtime.not_before), bedtime);
	}
	idle_get_up(idle, runner->seat);
}
