/* SPDX-License-Identifier: MIT */
/*
 * The slots that were cancelled, dropped or reset while in the heap or the queue. The holder of the
 * lock takes them out of those, and frees the ones whose tasks are gone by then.
 */
#ifndef CHIME_STORE_INBOX_H
#define CHIME_STORE_INBOX_H

#include "store/shard.h"
#include "store/stack.h"

#pragma GCC visibility push(hidden)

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

#pragma GCC visibility pop

#endif /* CHIME_STORE_INBOX_H */
