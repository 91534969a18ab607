/* SPDX-License-Identifier: MIT */
/*
 * Seeing to it that work gets a thread: one that is searching already, a sleeper, a new worker, or
 * the event loop behind chime_fd() or .wake. Each call follows the write that made the work
 * visible, and pairs with the last look that a thread takes before it sleeps, runs a task or
 * retires.
 */
#ifndef CHIME_WORKERS_WAKE_H
#define CHIME_WORKERS_WAKE_H

#include "shards/queue.h"
#include "shards/timers.h"
#include "workers/pool.h"

#pragma GCC visibility push(hidden)

/* @deadline is CHIME_FOREVER if there is no timer. */
void wake_for_work(struct chime_pool *pool, bool queued, int64_t deadline);

/* False if a thread will look for work anyway, or if all are busy and no more may start. */
static inline bool wake_may_help(struct chime_pool *pool)
{
	return !idle_is_searching(&pool->idle) &&
	       (idle_has_sleepers(&pool->idle) ||
		worker_set_is_below(&pool->workers, &pool->workers.max));
}

static inline void wake_for_queued(struct chime_pool *pool)
{
	if (wake_may_help(pool) || !pool->has_workers)
		wake_for_work(pool, true, CHIME_FOREVER);
}

/* Costs a few loads when a sleeper will wake by then anyway. */
static inline void wake_for_timer(struct chime_pool *pool, int64_t due)
{
	if (unlikely(pool_wake_time(pool, due) < idle_next_wake(&pool->idle) || !pool->has_workers))
		wake_for_work(pool, false, due);
}

/* For whatever the shards hold. */
void wake_for_all_work(struct chime_pool *pool);

/* The same, but without the descriptor or refills, and quick when there is nobody to wake. */
void wake_a_successor(struct chime_pool *pool);

/* Releases a shard's lock, and acts for any runner that it kept out. */
static inline void wake_unlock(struct chime_pool *pool, struct shard *shard)
{
	if (unlikely(shard_unlock(shard)))
		wake_for_all_work(pool);
}

/* Has chime_fd() say anew whether there is work. What is left of @due_by gets no slack. */
void wake_refresh_poll_fd(struct chime_pool *pool, int64_t due_by);

/* For those who run a pool with no workers, once it has terminated. */
void wake_for_termination(struct chime_pool *pool);

/* After a change to the pool's mode or sizes. */
void wake_everyone(struct chime_pool *pool);

/* Whether a sleeper would have to be awake by now. */
bool wake_is_due(struct chime_pool *pool, bool queued, int64_t deadline);

/* Whether @deadline needs a sleeper to wake for it, and none will. */
bool wake_is_unwatched(struct chime_pool *pool, int64_t deadline);

/* What follows a change to a slot: telling its shard, and waking a thread if that is needed. */

/* So that the stacks stay short even while every worker sleeps or is stuck. */
void enqueue_drain(struct chime_pool *pool, struct shard *shard);

/* For a large shard whose earliest deadline or whose lead has changed. */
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

/* Whether more are queued than fit, as when a worker that was counted on has retired. */
bool admission_is_overfull(struct chime_pool *pool);

#pragma GCC visibility pop

#endif /* CHIME_WORKERS_WAKE_H */
