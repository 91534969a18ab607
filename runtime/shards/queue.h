/* SPDX-License-Identifier: MIT */
/*
 * A shard's queued tasks, oldest first. Producers push them on a stack, the "arrivals", which the
 * lock's holder splices onto the queue. A task has TASK_IN_QUEUE from before the push until it is
 * unlinked, and its slot is not reused meanwhile, even if it has ended. .has_queued is never "no"
 * while a task whose push has returned is pending.
 *
 * Where the order across shards matters, a queued task's .deadline holds its number from the pool's
 * counter, store.arrivals.
 */
#pragma once

#include "shards/shard.h"
#include "slots/chunk.h"

/* At this length a producer splices the arrivals itself, while they are still in its cache. */
#define ARRIVALS_LIMIT 1024

/* Set in a task's .queue_prev until it has been spliced. */
#define QUEUE_ARRIVING (UINT32_C(1) << 31)

static inline void queue_set_prev(struct slot *slot, uint32_t prev)
{
	atomic_store_explicit(&slot_field(slot, queue_prev), prev, memory_order_relaxed);
}

static inline uint32_t queue_head(struct shard *shard)
{
	return atomic_load_explicit(&shard->queue.head, memory_order_relaxed);
}

/* ---- For producers ---- */

/* Comes before the task is pending, as it may be cancelled before it is pushed. */
static inline void queue_prepare(struct slot *slot)
{
	slab_note_part(slot, PART_QUEUE);
	queue_set_prev(slot, QUEUE_ARRIVING);
}

/* Returns whether the arrivals are now long. */
static inline bool queue_push(struct shard *shard, struct slot *slot)
{
	uint64_t seen = atomic_load_explicit(&shard->arrivals, memory_order_relaxed);
	uint32_t number = slot_number(slot);

	do
		queue_set_prev(slot, QUEUE_ARRIVING | stack_newest(seen));
	while (!stack_try_push(&shard->arrivals, &seen, number));
	racy_point();
	/* Pairs with recheck_if_empty(): it sees our push, or we see that it is in doubt. */
	if (unlikely(atomic_load(&shard->has_queued) != QUEUED_YES))
		atomic_store(&shard->has_queued, QUEUED_YES);
	event_tree_lower(shard->events[KIND_QUEUED], 0);
	return stack_length(seen) + 1 >= ARRIVALS_LIMIT;
}

/* ---- For the holder of the lock ---- */

void queue_take_arrivals(struct shard *shard);

/* Claims the oldest, unless its number of arrival is above the claim's .due_by. */
bool queue_claim(struct shard *shard, struct claim *claim);

/* The pending task that has @skip older ones, or else the newest. NULL if there is none. */
struct slot *queue_peek(struct shard *shard, uint32_t skip);

/* Up to @most of the oldest, but never the newest: .has_queued must stay true after them. */
uint32_t queue_note(struct shard *shard, struct noted_task *tasks, uint32_t most, int64_t due_by);

/* ---- For a runner without the lock ---- */

/*
 * Whether the newest task is the only one. A splice takes older ones off the stack some time before
 * it sets the head, so the three words are read in this order: if the lock is free, any such splice
 * is over.
 */
static inline bool queue_has_lone_arrival(struct shard *shard, uint64_t arrivals)
{
	return stack_length(arrivals) == 1 && !trylock_peek(&shard->lock) &&
	       queue_head(shard) == SLOT_NONE;
}

/* Takes that one task off the arrivals and claims it. The caller counts it as removed. */
bool queue_claim_lone(struct shard *shard, struct noted_task *task);

/*
 * ---- The inbox ----
 *
 * A stack of the slots that were cancelled, dropped or reset while in the heap or the queue. The
 * lock's holder takes them out of those, and frees the ones whose tasks are gone by then.
 */

/* At this length a producer drains it, so that memory does not wait for a worker. */
#define INBOX_LIMIT 64

/* For whoever set TASK_IN_INBOX. Returns whether the inbox is now long. */
static inline bool inbox_push(struct shard *shard, struct slot *slot)
{
	return stack_push(&shard->inbox, slot_number(slot), &slot_field(slot, inbox_next)) >=
	       INBOX_LIMIT;
}

static inline bool inbox_is_long(struct shard *shard)
{
	return stack_length(atomic_load(&shard->inbox)) >= INBOX_LIMIT;
}

/* [lock] Takes in the arrivals too. */
void inbox_drain(struct shard *shard);

/* [lock] */
static inline void inbox_drain_if_any(struct shard *shard)
{
	if (unlikely(atomic_load(&shard->inbox) != STACK_EMPTY))
		inbox_drain(shard);
}

/* For a producer: drains it, unless the lock is held. Returns as shard_unlock() does. */
bool inbox_try_drain(struct shard *shard);
