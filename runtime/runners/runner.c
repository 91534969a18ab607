/* SPDX-License-Identifier: MIT */
#include "runners/runner.h"

#include "tasks/done_on.h"
#include "tasks/run.h"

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

/* How long the memory of a backlog is kept for the next one. */
#define TRIM_AFTER (100 * CHIME_MS)

/* How long a batch may keep other threads' tasks waiting, and how often it looks at the clock. */
#define BATCH_TIME (50 * CHIME_US)
#define TASKS_A_LOOK 8

/* With the lock, after each visit to a shard. Notes tasks only after a queued one was @claimed. */
static void batch_plan(struct runner *runner, const struct choice *choice, bool claimed)
{
	struct batch *batch = runner->batch;
	struct shard *shard = choice->shard;

	if (claimed)
		batch->count = queue_note(shard, batch->tasks, batch->window, choice->limit);
	if (batch->count)
		batch->until = limit_after(BATCH_TIME);
	if (!batch->trim_at && unlikely(atomic_load(&shard->slab.needs_trim)))
		batch->trim_at = limit_after(TRIM_AFTER);
}

void batch_trim(struct runner *runner, bool leaving)
{
	struct shard *shard;

	if (!leaving && !limit_passed(runner->batch->trim_at))
		return;
	runner->batch->trim_at = 0;
	for (uint32_t i = 0; (shard = store_shard(&runner->pool->store, i)); i++)
		slab_trim(shard);
}

/* Before the task @i of the batch. */
static bool has_had_its_turn(struct runner *runner, struct shard *shard, uint32_t i)
{
	struct store *store = &runner->pool->store;

	return i % TASKS_A_LOOK == 0 && scan_any_other(store, KIND_QUEUED, 0, shard) &&
	       limit_passed(runner->batch->until);
}

static OUT_OF_LINE bool has_urgent_work(struct chime_pool *pool, uint32_t rank)
{
	int64_t timers = scan_bound(&pool->store, rank, KIND_TIMER);

	return scan_bound(&pool->store, rank + 1, KIND_QUEUED) != CHIME_FOREVER ||
	       (timers != CHIME_FOREVER && timers <= pool_recent_time(pool));
}

/* A pool that is used for queued tasks alone, at one priority, is quickly seen to have none. */
ALWAYS_INLINE bool must_stop(struct chime_pool *pool, const struct batch *batch)
{
	if (unlikely(pool_mode(pool) & MODE_STOP || worker_set_has_surplus(&pool->workers)) ||
	    store_has_completions(&pool->store))
		return true;
	return (atomic_load(&pool->store.in_use) >> batch->rank > 1 ||
		event_node_time(batch->timers) != CHIME_FOREVER) &&
	       has_urgent_work(pool, batch->rank);
}

static bool claim_noted(struct chime_pool *pool, struct noted_task *noted)
{
	if (unlikely(noted->state & TASK_LIMITED))
		return pool->groups->claim_in_batch(pool, noted->slot, &noted->state);
	return task_claim_in_batch(noted->slot, &noted->state);
}

ALWAYS_INLINE bool may_go_on(struct runner *runner, struct shard *shard, uint32_t i)
{
	return !pool_is_inherited(runner->pool) && !must_stop(runner->pool, runner->batch) &&
	       !has_had_its_turn(runner, shard, i);
}

static OUT_OF_LINE void run_member(struct runner *runner, struct noted_task claimed,
				   uint64_t *ended)
{
	struct run run = { runner->pool, held_task(claimed.slot, claimed.state),
			   .ending.out = ended };

	run.task.stats = &runner->slot->stats;
	run_checked(run, -1);
}

/* Adds to *@ended, if it ends. */
ALWAYS_INLINE void run_from_batch(struct runner *runner, struct noted_task claimed, uint64_t *ended)
{
	struct run run = { runner->pool,
			   { claimed.slot, .id = slot_id(claimed.slot, claimed.state),
			     .stats = &runner->slot->stats },
			   .ending.out = ended };

	stats_add(run.task.stats, STAT_DEQUEUED, 1);
	if (unlikely(claimed.state & TASK_MEMBER))
		run_member(runner, claimed, ended);
	else
		run_task(&run, -1);
}

/* The window grows while it pays, and closes when other workers are taking the same tasks. */
static void run_noted(struct runner *runner, struct shard *shard, uint64_t *ended)
{
	struct batch *batch = runner->batch;
	uint32_t ran;

	for (ran = 0; ran < batch->count && may_go_on(runner, shard, ran); ran++) {
		if (!claim_noted(runner->pool, &batch->tasks[ran])) {
			runner->contention += CONTENTION_OF_A_LOSS;
			break;
		}
		run_from_batch(runner, batch->tasks[ran], ended);
	}
	split_count_add(&shard->counts.removed[KIND_QUEUED], shard_is_mine(shard), ran);
	if (ran < batch->count)
		batch->window = ran + 1;
	else if (ran == batch->window)
		batch->window = ran < BATCH_MAX / 2 ? 2 * ran : BATCH_MAX;
	batch->count = 0;
}

/* For as long as each task submits just one more. */
static void run_successors(struct runner *runner, struct shard *shard, uint64_t *ended)
{
	struct noted_task next;

	runner->batch->until = limit_after(BATCH_TIME);
	for (uint32_t i = 0; may_go_on(runner, shard, i) && queue_claim_lone(shard, &next); i++) {
		split_count_add(&shard->counts.removed[KIND_QUEUED], true, 1);
		run_from_batch(runner, next, ended);
	}
}

/* Tasks are counted out at the end, since the pool cannot be empty before that. */
/* If it is. Stops as soon as anything else has a claim on the worker. */
static void batch_run(struct runner *runner, struct shard *shard)
{
	uint32_t rank = rank_of(shard->priority);
	uint64_t ended = 0;

	runner->batch->rank = rank;
	runner->batch->timers =
		event_tree_root(&runner->pool->store.levels[rank].trees[KIND_TIMER]);
	runner_become_busy(runner, true);
	if (runner->batch->count)
		run_noted(runner, shard, &ended);
	else
		run_successors(runner, shard, &ended);
	if (pool_is_inherited(runner->pool))
		return;
	worker_become_free(runner->pool, runner->slot);
	end_count_out(runner->pool, shard, ended);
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
