/* SPDX-License-Identifier: MIT */
#include "runners/runner.h"

#include "tasks/run.h"

/* A lock is mostly held for well under a microsecond, unless its holder has lost its CPU. */
#define LOCK_SPINS 256

/* An event loop gets its thread back after this many refills ahead of time. */
#define REFILLS_A_CALL 16
/* Or, if it .may_give_up, after this many attempts that claimed no timer. */
#define MISSES_A_CALL 64

/* What meeting another runner at a lock, and losing a task to one, add to .contention. */
#define CONTENTION_OF_A_MEETING 3
#define CONTENTION_OF_A_LOSS 6

/* How long a batch may keep other shards' tasks waiting, and how often it checks that. */
#define BATCH_TIME (50 * CHIME_US)
#define TASKS_A_READING 8

/* How long the memory of a backlog is kept for the next one. */
#define TRIM_AFTER (100 * CHIME_MS)

/* ---- Choosing ---- */

/* With one thread to run them, timers must start in order, so it cannot pass over a shard. */
static bool keeps_order(struct runner *runner)
{
	return !runner->batch ||
	       (atomic_load(&runner->pool->workers.count) == 1 && !runner->timers_only);
}

/* A time that has passed, or TIME_NONE if there is no timer to read the clock for. */
static int64_t time_for_timers(struct chime_pool *pool)
{
	if (scan_bound(&pool->store, (struct scope){ ANY_PRIORITY, NO_PRIORITY, NULL }) ==
	    CHIME_FOREVER)
		return TIME_NONE;
	return pool_recent_time(pool);
}

/* @now and the arrivals are read first, so that no task that comes in during the scan counts. */
static struct choice choose(struct runner *runner, int64_t now)
{
	struct store *store = &runner->pool->store;
	struct chooser chooser = {
		.now = time_min(now, TIME_LAST),
		.timers_only = runner->timers_only,
		.keeps_order = keeps_order(runner),
		.queue_first = runner->queue_first,
		.may_refill = true,
		.owes_refill = runner->owes_refill,
		.round_robin = runner->round_robin,
	};

	if (runner->in_call) {
		chooser.now = time_min(now, runner->due_by);
		chooser.arrivals = runner->arrivals;
		chooser.may_refill = runner->refills < REFILLS_A_CALL;
	} else if (store_is_fifo(store)) {
		chooser.arrivals = atomic_load(&store->arrivals);
	}
	return choose_work(store, &chooser);
}

struct next_event runner_next_event(struct runner *runner)
{
	struct store *store = &runner->pool->store;
	struct next_event next = NO_NEXT_EVENT;
	struct choice choice;
	int64_t now;

	if (pool_mode(runner->pool) & MODE_HALTED)
		return next;
	/* Pairs with trylock_release(): the mark is gone, or its holder has yet to wake us. */
	if (!runner->blocked_on || !shard_was_missed(runner->blocked_on))
		return scan_next_event(store, SCAN_UNMISSED);
	/* It must wait for that shard, but for the work that comes before it anyway. */
	now = pool_now(runner->pool);
	choice = choose(runner, now);
	next.queued = choice.work != WORK_NONE || choice.shard != runner->blocked_on ||
		      store_has_completions(store);
	next.first = next.wake_at = scan_next_deadline_after(store, now);
	return next;
}

/* ---- Claiming ---- */

/* How many tasks runners have claimed under the shard's lock. */
static uint64_t claims_in(struct shard *shard)
{
	return atomic_load(&shard->counts.claimed[KIND_TIMER]) +
	       atomic_load(&shard->counts.claimed[KIND_QUEUED]);
}

/* A missing task is a loss only if another runner has claimed: it may have been cancelled. */
static void note_loss(struct runner *runner, struct shard *shard)
{
	if (shard == runner->last_shard && claims_in(shard) != runner->last_claims)
		runner->contention += CONTENTION_OF_A_LOSS;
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

/* With the shard's lock. */
static bool claim_queued(struct runner *runner, const struct choice *choice, struct claim *claim)
{
	struct batch *batch = runner->batch;
	bool claimed = queue_claim(choice->shard, claim);

	if (!batch)
		return claimed;
	if (claimed)
		batch->count = queue_note(choice->shard, batch->tasks, batch->windows[KIND_QUEUED],
					  choice->due_by);
	else
		note_loss(runner, choice->shard);
	if (!batch->trim_at && unlikely(atomic_load(&choice->shard->slab.needs_trim)))
		batch->trim_at = until_after(TRIM_AFTER);
	return claimed;
}

/* A member under a limit is still pending after its shard's claim, until it has its turn. */
static OUT_OF_LINE bool claim_turn(struct runner *runner, struct shard *shard, struct claim *claim)
{
	const bool is_timer = !(claim->state & TASK_QUEUED);
	struct snapshot seen = { .state = claim->state };
	struct wake_list list = WAKE_LIST_EMPTY;
	struct chime_pool *pool = runner->pool;
	bool started;

	/* A timer asks with the shard's lock still held, or the next might ask first. */
	if (!is_timer)
		wake_unlock(pool, shard);
	started = turn_claim(pool, claim->slot, &seen, false, &list);
	if (is_timer)
		wake_unlock(pool, shard);
	wake_list_flush(pool, &list);
	if (started) {
		/* Another runner may have run a queued one meanwhile, which is now a timer. */
		counts_remove(&shard->counts, seen.state, shard_is_mine(shard));
		claim->state = seen.state;
		claim->due = time_min(task_due(claim->slot, seen), claim->now);
	} else if (unlikely(pool_mode(pool) & MODE_SHUT)) {
		/* It may have come to a paused gate, after the shutdown's scan. */
		runner_take_task(runner, false);
		shutdown_apply(pool, claim->slot, slot_id(claim->slot, claim->state));
		runner_become_free(pool);
	}
	return started;
}

/*
 * With the shard's lock. Timers that must share the worker with queued tasks go one at a time. So
 * do those of a worker for timers, which checks the pool's maximum before each.
 */
static bool claim_timer(struct runner *runner, const struct choice *choice, struct claim *claim)
{
	struct batch *batch = runner->batch;
	bool claimed = timers_claim(choice->shard, claim);

	if (claimed && batch && !choice->had_rival && !runner->timers_only &&
	    !(claim->state & TASK_LIMITED))
		batch->count =
			timers_note(choice->shard, claim, batch->tasks, batch->windows[KIND_TIMER]);
	timers_publish(choice->shard);
	return claimed;
}

static bool claim_in_shard(struct runner *runner, const struct choice *choice, struct claim *claim)
{
	struct shard *shard = choice->shard;
	bool claimed = false;

	if (!take_lock(runner, &shard->lock))
		return false;
	if (choice->work == WORK_QUEUED) {
		claimed = claim_queued(runner, choice, claim);
	} else if (choice->work == WORK_TIMER) {
		claimed = claim_timer(runner, choice, claim);
	} else {
		runner->refills++;
		runner->owes_refill = false;
		timers_refill(shard, claim->now);
	}
	runner->last_shard = shard;
	runner->last_claims = claims_in(shard);
	runner->queue_first = claim->queue_first;
	if (claimed && unlikely(claim->state & TASK_LIMITED))
		return claim_turn(runner, shard, claim);
	wake_unlock(runner->pool, shard);
	return claimed;
}

/* ---- Batches ---- */

/*
 * For the batch's next timer: the time, or TIME_NONE if other work has a better claim. A sole
 * worker must not let it pass a timer that has been armed since, for an earlier time.
 */
ALWAYS_INLINE int64_t time_for_next_timer(struct runner *runner, struct shard *shard, int64_t due)
{
	struct store *store = &runner->pool->store;
	const int32_t priority = shard->priority;
	int64_t now;

	if (keeps_order(runner) &&
	    (atomic_load(&shard->incoming) < due ||
	     scan_bound(store, (struct scope){ priority, NO_PRIORITY, shard }) < due))
		return TIME_NONE;
	now = pool_recent_time(runner->pool);
	/* The wall clock may have been stepped back. */
	if (unlikely(now < due) || store_has_completions(store) ||
	    time_has_come(scan_bound(store, (struct scope){ priority + 1, priority, NULL }), now))
		return TIME_NONE;
	return now;
}

/* Whether the batch's task @i may start. *@now is for a timer the pool's time, else the coarse. */
ALWAYS_INLINE bool batch_may_go_on(struct runner *runner, struct shard *shard, enum kind kind,
				   uint32_t i, int64_t *now)
{
	const int32_t priority = shard->priority;
	const struct scope peers = { kind == KIND_TIMER ? priority : NO_PRIORITY, priority, shard };
	struct chime_pool *pool = runner->pool;
	struct batch *batch = runner->batch;

	if (pool_is_inherited(pool) ||
	    unlikely(pool_mode(pool) & MODE_HALTED || worker_set_has_surplus(&pool->workers)) ||
	    (i % TASKS_A_READING == 0 && pool_has_due_work(pool, peers) &&
	     until_passed(batch->until)))
		return false;
	if (kind == KIND_QUEUED)
		return !pool_has_due_work_at(pool, (struct scope){ priority, priority + 1, NULL },
					     *now = clock_read(CLOCK_MONOTONIC_COARSE));
	return i < batch->count &&
	       (*now = time_for_next_timer(runner, shard, batch->tasks[i].due)) != TIME_NONE;
}

/* With nothing noted it goes on to a lone successor: the only task in its own shard. */
ALWAYS_INLINE struct noted_task *batch_claim(struct runner *runner, struct shard *shard, uint32_t i)
{
	struct batch *batch = runner->batch;
	struct noted_task *task;

	if (!batch->count)
		return queue_claim_lone(shard, batch->tasks) ? batch->tasks : NULL;
	if (i == batch->count)
		return NULL;
	task = &batch->tasks[i];
	if (unlikely(task->state & TASK_LIMITED)
		    ? turn_claim(runner->pool, task->slot,
				 &(struct snapshot){ .state = task->state }, false, NULL)
		    : task_claim_in_batch(task->slot, &(uint64_t){ task->state }))
		return task;
	note_loss(runner, shard);
	return NULL;
}

/* The window grows while it pays, and closes when other workers are taking the same tasks. */
static void batch_adapt(struct batch *batch, uint32_t *window, uint32_t ran)
{
	if (ran < batch->count)
		*window = ran + 1;
	else if (batch->count == *window)
		*window = ran < BATCH_MAX / 2 ? 2 * ran : BATCH_MAX;
	batch->count = 0;
}

/*
 * The worker stays busy throughout, unless the queue is bounded and every moment of freedom counts.
 * The tasks are counted out together, since the pool cannot be empty before the last has ended.
 */
ALWAYS_INLINE void batch_run(struct runner *runner, struct shard *shard, enum kind kind)
{
	struct chime_pool *pool = runner->pool;
	struct runner_record *record = runner->record;
	const bool as_owner = shard_is_mine(shard);
	struct noted_task *task;
	uint64_t ended = 0;
	int64_t now = 0;
	uint32_t ran;

	runner->batch->until = until_after(BATCH_TIME);
	for (ran = 0; batch_may_go_on(runner, shard, kind, ran, &now) &&
		      (task = batch_claim(runner, shard, ran));
	     ran++) {
		if (!record->stays_busy)
			runner_take_task(runner, kind == KIND_QUEUED);
		record->stays_busy = !pool->is_bounded;
		split_count_add(&shard->counts.removed[kind], as_owner, 1);
		if (kind == KIND_QUEUED)
			count_alone(&record->stats.totals[STAT_DEQUEUED], 1);
		run_claimed(record, task->slot, task->state,
			    kind == KIND_QUEUED ? NOT_A_TIMER : now - task->due,
			    kind == KIND_QUEUED ? now : 0, &ended);
		if (unlikely(runner->slice_until))
			runner_finish_slice(runner);
	}
	batch_adapt(runner->batch, &runner->batch->windows[kind], ran);
	record->stays_busy = false;
	if (pool_is_inherited(pool))
		return;
	runner_become_free(pool);
	end_count_out(pool, shard, ended);
}

static OUT_OF_LINE void batch_run_queued(struct runner *runner, struct shard *shard)
{
	batch_run(runner, shard, KIND_QUEUED);
}

static OUT_OF_LINE void batch_run_timers(struct runner *runner, struct shard *shard)
{
	batch_run(runner, shard, KIND_TIMER);
}

static bool batch_is_ready(struct runner *runner, struct shard *shard)
{
	return runner->batch && (runner->batch->count ||
				 (shard_is_mine(shard) && !store_is_fifo(&runner->pool->store) &&
				  queue_has_lone_arrival(shard, atomic_load(&shard->arrivals))));
}

/* ---- Running ---- */

void runner_enter(struct runner *runner)
{
	runner->frame = (struct callback){ .pool = runner->pool,
					   .record = runner->record,
					   .kind = IN_RUNNER };
	callback_push(&runner->frame);
	runner_begin_work(runner->record);
}

void runner_leave(struct runner *runner)
{
	callback_pop(&runner->frame);
	runner_end_work(runner->record);
	/* Pairs with no_runner_will_come(): a halted runner leaves the stopped tasks unclaimed. */
	if (unlikely(pool_mode(runner->pool) & MODE_HALTED))
		helpers_wake(runner->pool, WATCH_HELPERS);
}

static bool run(struct runner *runner, const struct claim *claim)
{
	bool is_queued = claim->state & TASK_QUEUED;

	/* For chime_advance(), whose caller's writes it sees. */
	if (unlikely(runner->pool->is_manual))
		sanitizer_acquire(&runner->pool->manual);
	count_alone(&runner->record->stats.totals[STAT_DEQUEUED], is_queued);
	runner->owes_refill = true;
	runner_take_task(runner, is_queued);
	return run_claimed(runner->record, claim->slot, claim->state,
			   is_queued ? NOT_A_TIMER : claim->now - claim->due, 0, NULL);
}

/* On the manual clock only runs are charged, and all alike, so that the two kinds alternate. */
static void charge(struct runner *runner, const struct choice *choice, int64_t start, bool ran)
{
	struct chime_pool *pool = runner->pool;

	choose_charge(runner->round_robin, choice,
		      pool->is_manual ? ran : time_max(pool_now(pool) - start, 1));
}

/* Returns whether it ran a task. */
static bool attempt(struct runner *runner, const struct choice *choice, int64_t now)
{
	struct chime_pool *pool = runner->pool;
	int64_t start = unlikely(choice->had_rival) ? pool_now(pool) : 0;
	struct claim claim = { .now = now,
			       .due_by = choice->due_by,
			       .keeps_order = keeps_order(runner),
			       .deferred = runner->in_call ? &pool->store.deferred : NULL };
	bool claimed = claim_in_shard(runner, choice, &claim);
	bool ran = claimed && run(runner, &claim);

	if (unlikely(runner->slice_until))
		runner_finish_slice(runner);
	if (unlikely(choice->had_rival))
		charge(runner, choice, start, claimed);
	if (choice->work == WORK_QUEUED && batch_is_ready(runner, choice->shard))
		batch_run_queued(runner, choice->shard);
	else if (runner->batch && runner->batch->count)
		batch_run_timers(runner, choice->shard);
	return ran;
}

static bool run_a_task(struct runner *runner)
{
	struct chime_pool *pool = runner->pool;

	while (!(pool_mode(pool) & MODE_HALTED) && !pool_is_inherited(pool)) {
		int64_t now = time_for_timers(pool);
		struct choice choice = choose(runner, now);
		bool was_told = runner->queue_first;

		if (choice.work == WORK_NONE) {
			runner->blocked_on = choice.shard;
			break;
		}
		if (attempt(runner, &choice, now))
			return true;
		/* A later chime_run() let this timer in, so older queued tasks come too. */
		if (runner->in_call && choice.work == WORK_TIMER && was_told && runner->queue_first)
			runner->arrivals++;
		if (runner->may_give_up && choice.work == WORK_TIMER &&
		    ++runner->misses >= MISSES_A_CALL)
			break;
	}
	return false;
}

static bool call_a_completion(struct runner *runner)
{
	struct mailbox *mailbox = atomic_load(&runner->pool->store.mailbox);
	struct completion *completion;

	if (likely(!mailbox) || runner->timers_only || !mailbox_has_work(mailbox) ||
	    !(completion = mailbox_take(mailbox, !runner->in_call)))
		return false;
	sanitizer_acquire(&runner->pool->manual);
	runner->took_queued = true;
	runner_take_task(runner, false);
	done_on_call(runner->pool, completion);
	return true;
}

/* Tasks and other pools' .done calls alternate. */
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
