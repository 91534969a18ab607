/* SPDX-License-Identifier: MIT */
#include "core/runner.h"

#include "core/batch.h"
#include "core/manual.h"
#include "core/run.h"

/* A lock is mostly held for well under a microsecond, unless its holder has lost its CPU. */
#define LOCK_SPINS 256

/* An event loop gets its thread back after this many refills ahead of time. */
#define REFILLS_A_TURN 16

/* With one thread to run them, timers must start in order, so it cannot pass over a shard. */
static bool keeps_order(struct runner *runner)
{
	return !runner->is_worker || atomic_load(&runner->pool->workers.count) == 1;
}

static bool take_lock(struct runner *runner, struct trylock *lock)
{
	int spins = runner->pool->may_spin ? LOCK_SPINS : 0;
	uint32_t seen = trylock_peek(lock);

	if (seen & LOCK_BY_RUNNER)
		runner->contention += CONTENTION_OF_A_MEETING;
	else if (runner->contention)
		runner->contention--;
	for (; spins-- > 0; seen = trylock_peek(lock)) {
		if (!seen && trylock_try(lock, LOCK_BY_RUNNER))
			return true;
		cpu_relax();
	}
	return trylock_try_or_mark(lock, LOCK_BY_RUNNER, LOCK_MISSED);
}

/* A time that has passed, or TIME_NONE if there is no timer to read the clock for. */
static int64_t time_for_timers(struct chime_pool *pool)
{
	if (scan_bound(&pool->store, 0, KIND_TIMER) == CHIME_FOREVER)
		return TIME_NONE;
	return pool_recent_time(pool);
}

/* @now was read first, so that no timer that is armed during the scan can be due. */
static struct choice choose(struct runner *runner, int64_t now)
{
	struct scan scan = {
		.now = time_min(now, runner->in_turn ? runner->due_by : TIME_LAST),
		.keeps_order = keeps_order(runner),
		.before_cutoff = runner->in_turn,
		.may_refill = !runner->in_turn || runner->refills < REFILLS_A_TURN,
		.owes_refill = runner->owes_refill,
		.round_robin = runner->round_robin,
	};

	return scan_choose(&runner->pool->store, &scan);
}

/* With the shard's lock, which it releases. */
static bool work_on(struct runner *runner, const struct choice *choice, struct claim *claim)
{
	struct shard *shard = choice->shard;
	bool claimed = false;

	if (choice->work == WORK_QUEUED) {
		claimed = queue_claim(shard, claim);
	} else if (choice->work == WORK_TIMER) {
		claimed = timers_claim(shard, claim);
	} else {
		runner->refills++;
		runner->owes_refill = false;
		timers_refill(shard, claim->now);
	}
	if (runner->batch)
		batch_plan(runner, shard, claimed && choice->work == WORK_QUEUED);
	wake_unlock(runner->pool, shard);
	if (claimed)
		scan_pass_turn(runner->round_robin, choice);
	return claimed;
}

static void run_claimed(struct runner *runner, const struct claim *claim)
{
	struct run run = { runner->pool, held_task(claim->slot, claim->state), .looks_next = true };
	bool queued = claim->state & TASK_QUEUED;

	if (runner->is_worker) {
		run.task.stats = &runner->slot->stats;
		run.ending.worker = runner->slot;
	}
	if (queued)
		stats_add(run.task.stats, STAT_DEQUEUED, 1);
	runner->took_queued |= queued;
	runner->timers_taken += !queued;
	runner->owes_refill = true;
	runner_become_busy(runner, queued);
	run_task(&run, queued ? -1 : claim->now - claim->due);
}

bool runner_run_one(struct runner *runner)
{
	struct chime_pool *pool = runner->pool;
	bool ran = false;

	runner->blocked_on = NULL;
	while (!ran && !runner->blocked_on && !(pool_mode(pool) & MODE_STOP)) {
		struct claim claim = { .now = time_for_timers(pool) };
		struct choice choice = choose(runner, claim.now);

		if (choice.work == WORK_NONE)
			break;
		claim.limit = choice.limit;
		claim.deferred = runner->in_turn ? &pool->store.deferred : NULL;
		runner->last_shard = choice.shard;
		attempt_begin(pool);
		if (take_lock(runner, &choice.shard->lock))
			ran = work_on(runner, &choice, &claim);
		else if (keeps_order(runner))
			runner->blocked_on = choice.shard;
		if (ran)
			run_claimed(runner, &claim);
		if (ran && runner->batch && runner->batch->count && !pool_is_inherited(pool))
			batch_run(runner, choice.shard);
		attempt_finish(pool);
	}
	return ran;
}

static bool move_cutoff(struct shard *shard, void *unused)
{
	(void)unused;
	raise_to(&shard->cutoff, counts_sequence(&shard->counts));
	return false;
}

/* A shard with nothing due keeps an old cutoff, as whatever it has due later in the turn is new. */
static void begin_turn(struct runner *runner)
{
	struct chime_pool *pool = runner->pool;

	runner->in_turn = true;
	runner->refills = 0;
	runner->due_by =
		time_min(pool->has_cheap_clock ? cheap_clock_renew() : pool_now(pool), TIME_LAST);
	deferred_restore(&pool->store.deferred, &pool->store.index);
	scan_any(&pool->store, KIND_TIMER, runner->due_by, move_cutoff, NULL);
	scan_any(&pool->store, KIND_QUEUED, 0, move_cutoff, NULL);
}

int runner_run_turn(struct runner *runner, int limit)
{
	struct chime_pool *pool = runner->pool;
	int count = 0;

	attempt_begin(pool);
	begin_turn(runner);
	while (count < (limit ? limit : INT_MAX) && !pool_is_inherited(pool) &&
	       runner_run_one(runner))
		count++;
	deferred_restore(&pool->store.deferred, &pool->store.index);
	attempt_finish(pool);
	return count;
}

/* The runner still counts as asleep, so it holds the lock as a producer would. */
void runner_warm_up(struct runner *runner, int64_t deadline)
{
	struct chime_pool *pool = runner->pool;
	struct next_event next = scan_next_event(&pool->store, SCAN_ALL);

	/* An earlier timer is another runner's, which must keep those lines. */
	if (!next.earliest || next.first != deadline || !trylock_try(&next.earliest->lock, 0))
		return;
	timers_warm_up(next.earliest, deadline);
	wake_unlock(pool, next.earliest);
	__builtin_prefetch(&pool->idle.until, 1);
	__builtin_prefetch(&pool->idle.searching, 1);
}
