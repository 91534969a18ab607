/* SPDX-License-Identifier: MIT */
/* What follows a change to a slot: telling its shard, and waking a thread if that is needed. */
#ifndef CHIME_CORE_ENQUEUE_H
#define CHIME_CORE_ENQUEUE_H

#include "core/wake.h"
#include "store/inbox.h"
#include "store/queue.h"
#include "store/timers.h"

#pragma GCC visibility push(hidden)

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

#pragma GCC visibility pop

#endif /* CHIME_CORE_ENQUEUE_H */
