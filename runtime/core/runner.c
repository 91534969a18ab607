/* SPDX-License-Identifier: MIT */
#include "core/runner.h"

#include "core/activity.h"
#include "core/batch.h"
#include "core/done_on.h"
#include "core/run.h"

/* A lock is mostly held for well under a microsecond, unless its holder has lost its CPU. */
#define LOCK_SPINS 256

/* An event loop gets its thread back after this many refills ahead of time. */
#define REFILLS_A_TURN 16

/* Or, if it .may_give_up, after this many attempts that claimed no timer. */
#define MISSES_A_TURN 64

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

/* @now and the arrivals are read first, so that no task that comes in during the scan counts. */
static struct choice choose(struct runner *runner, int64_t now)
{
	struct store *store = &runner->pool->store;
	struct chooser chooser = {
		.now = time_min(now, TIME_LAST),
		.keeps_order = keeps_order(runner),
		.queue_first = runner->queue_first,
		.may_refill = true,
		.owes_refill = runner->owes_refill,
		.round_robin = runner->round_robin,
	};

	if (runner->in_turn) {
		chooser.now = time_min(now, runner->due_by);
		chooser.arrivals = runner->arrivals;
		chooser.may_refill = runner->refills < REFILLS_A_TURN;
	} else if (store_is_fifo(store)) {
		chooser.arrivals = atomic_load(&store->arrivals);
	}
	return choose_work(store, &chooser);
}

struct next_event runner_look_past(struct runner *runner)
{
	int64_t now = pool_now(runner->pool);
	struct next_event next = NO_NEXT_EVENT;
	struct choice choice = choose(runner, now);

	next.queued = choice.work != WORK_NONE || choice.shard != runner->blocked_on;
	next.queued |= store_has_completions(&runner->pool->store);
	next.first = next.wake_at = scan_next_deadline_after(&runner->pool->store, now);
	return next;
}

enum result {
	NOT_CLAIMED,
	TO_RUN,
	TO_CHECK, /* it is in a group, or is one, or a shutdown may have dropped it */
};

/* With the shard's lock. */
static enum result work_on(struct runner *runner, const struct choice *choice, struct claim *claim)
{
	struct shard *shard = choice->shard;

	if (choice->work == WORK_QUEUED)
		return !queue_claim(shard, claim)   ? NOT_CLAIMED
		       : claim->state & TASK_MEMBER ? TO_CHECK
						    : TO_RUN;
	if (choice->work == WORK_REFILL) {
		runner->refills++;
		runner->owes_refill = false;
		timers_refill(shard, claim->now);
		return NOT_CLAIMED;
	}
	if (!timers_claim(shard, claim))
		return NOT_CLAIMED;
	if (unlikely(claim->state & TASK_GROUPED) ||
	    run_is_too_late(runner->pool, claim->slot, claim->state))
		return TO_CHECK;
	histogram_add(&shard->lateness, claim->now - claim->due);
	return TO_RUN;
}

static enum result try_claim(struct runner *runner, const struct choice *choice,
			     struct claim *claim)
{
	enum result result;

	claim->limit = choice->limit;
	claim->keeps_order = keeps_order(runner);
	claim->deferred = runner->in_turn ? &runner->pool->store.deferred : NULL;
	runner->last_shard = choice->shard;
	if (!take_lock(runner, &choice->shard->lock))
		return NOT_CLAIMED;
	result = work_on(runner, choice, claim);
	if (runner->batch)
		batch_plan(runner, choice, result && choice->work == WORK_QUEUED);
	wake_unlock(runner->pool, choice->shard);
	runner->queue_first = claim->queue_first;
	if (!result && choice->work == WORK_QUEUED && runner->batch)
		runner->contention += CONTENTION_OF_A_LOSS;
	if (result == TO_CHECK && claim->state & TASK_LIMITED &&
	    !runner->pool->groups->start(runner->pool, claim))
		return NOT_CLAIMED;
	return result;
}

/* Returns false if the task was ended instead. */
static OUT_OF_LINE bool run_unusual(struct runner *runner, const struct claim *claim,
				    struct stats *stats, int64_t lateness)
{
	struct run run = { runner->pool, held_task(claim->slot, claim->state),
			   .ending.looks_next = true };

	run.task.stats = stats;
	run.ending.worker = runner->is_worker ? runner->slot : NULL;
	if (!(claim->state & TASK_GROUP))
		return run_checked(run, lateness);
	runner->pool->groups->expire(runner->pool, claim->slot, run.task.id);
	worker_become_free(runner->pool, run.ending.worker);
	return true;
}

/* Likewise. */
static bool run_claimed(struct runner *runner, struct shard *shard, const struct claim *claim,
			enum result result)
{
	struct run run = { runner->pool,
			   { claim->slot, .id = slot_id(claim->slot, claim->state) },
			   .ending.looks_next = true };
	bool queued = claim->state & TASK_QUEUED;
	int64_t lateness = queued ? -1 : claim->now - claim->due;

	run.ending.worker = runner->is_worker ? runner->slot : NULL;
	run.task.stats =
		runner->is_worker ? &runner->slot->stats : shard_stats(shard, shard_is_mine(shard));
	if (queued)
		stats_add(run.task.stats, STAT_DEQUEUED, 1);
	runner->took_queued |= queued;
	runner->timers_taken += !queued;
	runner->owes_refill = true;
	runner_become_busy(runner, queued);
	if (unlikely(result != TO_RUN))
		return run_unusual(runner, claim, run.task.stats, lateness);
	run_task(&run, lateness);
	return true;
}

/* On the manual clock only runs are charged, and all alike, so that the two kinds alternate. */
static void charge(struct runner *runner, const struct choice *choice, int64_t start, bool ran)
{
	struct chime_pool *pool = runner->pool;

	choose_charge(runner->round_robin, choice,
		      pool->is_manual ? ran : time_max(pool_now(pool) - start, 1));
}

static bool attempt(struct runner *runner, const struct choice *choice, int64_t now)
{
	struct chime_pool *pool = runner->pool;
	int64_t start = unlikely(choice->had_rival) ? pool_now(pool) : 0;
	struct claim claim = { .now = now };
	enum result result;
	bool ran;

	attempt_begin(pool);
	result = try_claim(runner, choice, &claim);
	ran = result && run_claimed(runner, choice->shard, &claim, result);
	if (unlikely(choice->had_rival))
		charge(runner, choice, start, result);
	if (runner->batch && choice->work == WORK_QUEUED && batch_is_ready(runner, choice->shard) &&
	    !pool_is_inherited(pool))
		batch_run(runner, choice->shard);
	attempt_finish(pool);
	return ran;
}

static bool run_a_task(struct runner *runner)
{
	struct chime_pool *pool = runner->pool;

	while (!(pool_mode(pool) & MODE_STOP) && !pool_is_inherited(pool)) {
		int64_t now = time_for_timers(pool);
		struct choice choice = choose(runner, now);
		bool was_told = runner->queue_first;

		if (choice.work == WORK_NONE) {
			runner->blocked_on = choice.shard;
			break;
		}
		if (attempt(runner, &choice, now))
			return true;
		/* A later turn has let this timer in, so the queued tasks before it come too. */
		if (runner->in_turn && choice.work == WORK_TIMER && was_told && runner->queue_first)
			runner->arrivals++;
		if (runner->may_give_up && choice.work == WORK_TIMER &&
		    ++runner->misses >= MISSES_A_TURN)
			break;
	}
	return false;
}

static bool call_a_completion(struct runner *runner)
{
	struct chime_pool *pool = runner->pool;
	struct mailbox *mailbox = atomic_load(&pool->store.mailbox);
	struct completion *completion;

	if (likely(!mailbox) || !mailbox_has_work(mailbox))
		return false;
	attempt_begin(pool);
	completion = mailbox_take(mailbox, !runner->in_turn);
	if (completion) {
		runner->took_queued = true;
		runner_become_busy(runner, false);
		done_on_call(pool, completion, runner->is_worker ? runner->slot : NULL);
	}
	attempt_finish(pool);
	return completion;
}

/* Tasks and other pools' .done calls take turns. */
bool runner_run_one(struct runner *runner)
{
	_Atomic bool *task_next = &runner->round_robin->task_next;

	runner->blocked_on = NULL;
	if (unlikely(atomic_load_explicit(task_next, memory_order_relaxed))) {
		atomic_store_explicit(task_next, false, memory_order_relaxed);
		if (run_a_task(runner))
			return true;
	}
	if (!call_a_completion(runner))
		return run_a_task(runner);
	atomic_store_explicit(task_next, true, memory_order_relaxed);
	return true;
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
