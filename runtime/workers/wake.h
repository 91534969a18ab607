/* SPDX-License-Identifier: MIT */
/*
 * Work that is due always has a thread coming, if a worker is free or may be started. In order of
 * preference that is a "searching" runner (one that is awake, and will look before it sleeps), a
 * sleeper, or a new worker; or else the loop behind chime_fd() or .wake.
 *
 * Up to two sleepers are timed waiters. The leader wakes at the earliest deadline and its backup at
 * the next, so the leader can run its task with no system call to have the other timers watched.
 * The rest are followers, and sleep until they are woken.
 *
 * The handshake, which tests/model/sleep.pml checks: a producer publishes its work, and then reads
 * who searches and sleeps. A runner writes that it is going to sleep, become busy or retire, and
 * then reads the work again. So one of the two sees the other.
 */
#pragma once

#include "shards/queue.h"
#include "shards/timers.h"
#include "workers/callback.h"

/* ---- Sleepers ---- */

#define FOLLOWER (-1)

/* The values of a record's futex word. */
enum {
	SLEEPER_AWAKE,
	SLEEPER_PARKED,
	SLEEPER_WAKING,	  /* some waker is about to make the system call, or is stalled */
	SLEEPER_NOTIFIED, /* one has made it, and counts the runner as searching */
	SLEEPER_STATES
};

/* Some sleeper will wake by this time. */
static inline int64_t idle_next_wake(struct idle *idle)
{
	return time_min(atomic_load(&idle->until[0]), atomic_load(&idle->until[1]));
}

static inline bool idle_is_searching(struct idle *idle)
{
	return atomic_load(&idle->runners) >= SEARCHER;
}

/*
 * Turns a searcher into a sleeper, who must then recheck the work. Returns when it is to wake: at
 * @first, or at @second if another wakes by then, or never if it is a follower.
 */
int64_t idle_enter(struct idle *idle, struct runner_record *record, int64_t first, int64_t second);

/* Turns it back into a searcher. */
void idle_exit(struct idle *idle, struct runner_record *record);

/* ---- The producer's side. Each call follows the write that made the work visible. ---- */

/* @deadline is CHIME_FOREVER if there is no timer. */
void wake_for_work(struct chime_pool *pool, bool queued, int64_t deadline);

/* False if a thread is searching; or if none sleeps or may start, and no watcher wants to know. */
static inline bool wake_may_help(struct chime_pool *pool)
{
	int64_t runners = atomic_load(&pool->idle.runners);

	return runners < SEARCHER &&
	       (runners & (SEARCHER - 1) ||
		worker_set_is_below(&pool->workers, &pool->workers.max) ||
		atomic_load(&pool->idle.watchers) & (WATCH_STARVING | WATCH_HELPERS));
}

/*
 * Whether members that lack their turn fill the queue, with no worker free. New work is then kept
 * out of the queue, so the pool could starve unseen.
 */
static inline bool wake_has_no_taker(struct chime_pool *pool)
{
	return pool->is_bounded && pool->workers.grows_on_block &&
	       atomic_load(&pool->admission.lacking_turn) >= pool->config.queue_capacity &&
	       atomic_load(&pool->workers.count) && !records_count_free(&pool->records, 1);
}

static inline void wake_for_queued(struct chime_pool *pool)
{
	if (wake_may_help(pool) || !pool->has_workers)
		wake_for_work(pool, true, CHIME_FOREVER);
}

static inline void wake_for_timer(struct chime_pool *pool, int64_t due)
{
	if (unlikely(pool_wake_time(pool, due) < idle_next_wake(&pool->idle) || !pool->has_workers))
		wake_for_work(pool, false, due);
}

/* Whether some piece is on offer, and no sleeper is about to look for it. */
bool wake_has_unwatched_offers(struct chime_pool *pool);

/* Starts a worker only up to the core. */
void wake_for_offer(struct chime_pool *pool);

/* For whatever the shards and the boards hold. */
void wake_for_all_work(struct chime_pool *pool);

/* As wake_for_work(), but wakes no watcher or loop. False if the work gets no thread: starving. */
bool wake_find_thread(struct chime_pool *pool, bool queued, int64_t deadline);

/* Releases a shard's lock, and wakes a runner if it kept one out. */
static inline void wake_unlock(struct chime_pool *pool, struct shard *shard)
{
	if (unlikely(shard_unlock(shard)))
		wake_for_all_work(pool);
}

/* After a change to the pool's mode or sizes. */
void wake_everyone(struct chime_pool *pool);

/* Whether a sleeper would have to be awake by now. */
bool wake_is_due(struct chime_pool *pool, bool queued, int64_t deadline);

/* Whether @deadline needs a sleeper to wake for it, and none will. */
bool wake_is_unwatched(struct chime_pool *pool, int64_t deadline);

/* ---- Telling a shard of a change to one of its slots ---- */

/* Empties a shard's stacks, so that they stay short even while every worker sleeps or is stuck. */
void enqueue_drain(struct chime_pool *pool, struct shard *shard);

/* For a large shard whose earliest deadline or whose look-ahead has changed. */
void enqueue_plan_refill(struct chime_pool *pool, struct shard *shard);

/* Follows any transition that may have set TASK_IN_INBOX. */
static inline void enqueue_removal(struct chime_pool *pool, struct shard *shard, struct slot *slot,
				   uint64_t from, uint64_t to)
{
	if (unlikely(state_enters_inbox(from, to)) && inbox_push(shard, slot))
		enqueue_drain(pool, shard);
}

/* wake_for_queued() must follow. */
ALWAYS_INLINE void enqueue_task(struct chime_pool *pool, struct shard *shard, struct slot *slot)
{
	if (unlikely(queue_push(shard, slot)))
		enqueue_drain(pool, shard);
}

/* wake_for_timer() must follow, unless the caller is about to look for work itself. */
ALWAYS_INLINE void enqueue_timer(struct chime_pool *pool, struct shard *shard, struct slot *slot,
				 int64_t due)
{
	if (unlikely(timers_announce(shard, slot, due)))
		enqueue_plan_refill(pool, shard);
}

/* ---- The runner's side ---- */

/* Comes before a claim, so whoever sees the claim sees this too. */
static inline void runner_begin_work(struct runner_record *record)
{
	count_alone(&record->sequence, 1);
}

static inline void runner_end_work(struct runner_record *record)
{
	/* Pairs with runners/quiesce.c: it sees us at rest, or we see it waiting. */
	atomic_fetch_add(&record->sequence, 1);
	eventcount_signal(&record->pool->progress);
}

/* Finds a thread for the work that the caller leaves behind. Refills and chime_fd() can wait. */
void wake_a_successor(struct chime_pool *pool);

/* Before a callback, which may take for ever. A task that @was_queued gives up its place. */
static inline void runner_become_busy(struct runner_record *record, bool was_queued)
{
	struct chime_pool *pool = record->pool;
	uint64_t status = atomic_load_explicit(&record->status, memory_order_relaxed) | RECORD_BUSY;

	/* Pairs with grow(): it sees no free worker and starts one, or we see its work. */
	atomic_store(&record->status, status + (was_queued && pool->is_bounded ? RECORD_PLACE : 0));
	/* A worker that was counted on as free has made no room. */
	if (was_queued && pool->is_bounded &&
	    (!(status & RECORD_WORKER) || worker_set_has_surplus(&pool->workers)))
		pool_signal_room(pool);
	racy_point();
	if (wake_may_help(pool))
		wake_a_successor(pool);
}

/* This thread's record, if it will go back to looking for work once it has dealt with its task. */
static inline struct runner_record *runner_between_tasks(struct chime_pool *pool)
{
	struct callback *frame = callback_innermost;

	return frame && frame->kind == IN_RUNNER && frame->pool == pool &&
			       !frame->record->stays_busy
		       ? frame->record
		       : NULL;
}

/*
 * Follows a task's last callback, and comes before anyone hears that the task has ended, so that
 * they find the worker free. Does nothing on a thread that has other things to return to.
 */
static inline void runner_become_free(struct chime_pool *pool)
{
	struct runner_record *record = runner_between_tasks(pool);
	uint64_t status;

	if (!record)
		return;
	status = atomic_load_explicit(&record->status, memory_order_relaxed) & ~RECORD_BUSY;
	if (likely(!pool->is_bounded)) {
		atomic_store_explicit(&record->status, status, memory_order_release);
		return;
	}
	atomic_store(&record->status, status);
	pool_signal_room(pool);
}

/* Whether this thread is such a runner, and free: it need wake nobody for the work that it adds. */
static inline bool runner_looks_next(struct chime_pool *pool)
{
	struct runner_record *record = runner_between_tasks(pool);

	return record && !(record_status(record) & RECORD_BUSY);
}

/* For a runner that may have become free, and has found more to call: say, a group's .done. */
static inline void runner_stay_busy(struct chime_pool *pool)
{
	if (unlikely(runner_looks_next(pool)))
		runner_become_busy(callback_innermost->record, false);
}
