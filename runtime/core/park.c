/* SPDX-License-Identifier: MIT */
#include "core/park.h"

#include "core/head_start.h"
#include "sys/probe.h"

struct next_event park_look(struct runner *runner)
{
	if (pool_mode(runner->pool) & MODE_STOP)
		return NO_NEXT_EVENT;
	/* Pairs with trylock_release(): the mark is gone, or its holder has yet to wake us. */
	if (runner->blocked_on && shard_was_missed(runner->blocked_on))
		return runner_look_past(runner);
	return scan_next_event(&runner->pool->store, SCAN_UNMISSED);
}

void park_wait(struct runner *runner, uint32_t seen, int64_t deadline, int64_t limit)
{
	struct chime_pool *pool = runner->pool;

	PROBE2(sleep, pool, deadline);
	parker_wait(&runner->slot->parker, runner->ring, seen, pool->clock, deadline, limit);
	PROBE1(wake, pool);
	if (runner->is_worker)
		atomic_fetch_add_explicit(&pool->wakeups, 1, memory_order_relaxed);
}

static bool is_parked(struct worker_slot *slot)
{
	return atomic_load_explicit(&slot->parker.word, memory_order_relaxed) == WORKER_PARKED;
}

/* Waking too soon is like waking for no reason: the runner finds nothing due, and parks again. */
static void wait_with_head_start(struct runner *runner, int64_t wake_at, int64_t limit)
{
	int64_t delay;

	park_wait(runner, WORKER_PARKED, wake_at, limit);
	delay = pool_now(runner->pool) - wake_at;
	if (delay >= 0 && is_parked(runner->slot))
		runner->head_start = head_start_after(runner->head_start, delay);
}

static bool must_spin(struct runner *runner, int64_t spin_from, int64_t deadline)
{
	int64_t now;

	if (spin_from == deadline || !is_parked(runner->slot))
		return false;
	now = pool_now(runner->pool);
	return now >= spin_from && now < deadline;
}

/* Sleeps until .spin before the deadline, or its head start if that is more, and then spins. */
static void wait_until(struct runner *runner, int64_t deadline, struct park_plan plan)
{
	int64_t spin_from = time_max(deadline - runner->pool->config.spin, 0);
	int64_t early = deadline - runner->head_start, now = pool_now(runner->pool);

	if (now < spin_from) {
		if (now < early && !plan.not_before)
			wait_with_head_start(runner, time_min(early, spin_from), plan.limit);
		else
			park_wait(runner, WORKER_PARKED, spin_from, plan.limit);
		if (must_spin(runner, spin_from, deadline))
			runner_warm_up(runner, deadline);
	}
	while (must_spin(runner, spin_from, deadline) && !limit_passed(plan.limit))
		cpu_relax();
}

/* The look that pairs with every call in core/wake.h. */
static bool may_sleep(struct runner *runner)
{
	struct chime_pool *pool = runner->pool;
	struct next_event next = park_look(runner);

	if (next.queued)
		return false;
	if (!wake_is_unwatched(pool, next.wake_at))
		return true;
	if (pool->is_manual || runner->slot->timed_waiter != FOLLOWER)
		return false;
	if (!atomic_load(&pool->idle.timed[0]) || !atomic_load(&pool->idle.timed[1]))
		return false;
	/* There are two timed waiters already, and both would wake too late. */
	wake_for_timer(pool, next.wake_at);
	return true;
}

void park(struct runner *runner, struct park_plan plan, struct recheck recheck)
{
	struct idle *idle = &runner->pool->idle;
	int64_t until = idle_enter(idle, runner->slot, plan.first, plan.second);

	racy_point();
	if (may_sleep(runner) && !recheck.must_stay_awake(recheck.arg)) {
		if (until == CHIME_FOREVER)
			park_wait(runner, WORKER_PARKED, until, plan.limit);
		else
			wait_until(runner, time_max(until, plan.not_before), plan);
	}
	idle_exit(idle, runner->slot);
}
