/* SPDX-License-Identifier: MIT */
#include "runners/sleep.h"

#include "sys/base.h"

/* The work that this runner could take. */
static struct next_event park_look(struct runner *runner)
{
	if (pool_mode(runner->pool) & MODE_STOP)
		return NO_NEXT_EVENT;
	/* Pairs with trylock_release(): the mark is gone, or its holder has yet to wake us. */
	if (runner->blocked_on && shard_was_missed(runner->blocked_on))
		return runner_look_past(runner);
	return scan_next_event(&runner->pool->store, SCAN_UNMISSED);
}

/* Only the wait itself, while the worker slot's word is @seen. */
static void park_wait(struct runner *runner, uint32_t seen, int64_t deadline, int64_t limit)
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

/* The look that pairs with every call in workers/wake.h. */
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
