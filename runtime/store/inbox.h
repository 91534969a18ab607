/* SPDX-License-Identifier: MIT */
/*
 * The producers' side of a shard. The inbox is a lock-free stack of the slots that have changed,
 * and the arrivals are another, of new queued tasks. Pushes may race with each other and with the
 * holder, who only ever takes a whole stack.
 */
#ifndef CHIME_STORE_INBOX_H
#define CHIME_STORE_INBOX_H

#include "store/shard.h"

#pragma GCC visibility push(hidden)

/* How long the stacks get before a producer drains them. */
#define INBOX_LIMIT 64
#define ARRIVALS_LIMIT 1024

#define STACK_LENGTH_SHIFT 32

/* Returns the new length. */
static inline uint32_t stack_push(_Atomic uint64_t *stack, uint32_t number, uint32_t *link)
{
	uint64_t seen = atomic_load_explicit(stack, memory_order_relaxed), length;

	racy_point();
	do {
		*link = (uint32_t)seen;
		length = (seen >> STACK_LENGTH_SHIFT) + 1;
	} while (
		!atomic_compare_exchange_weak(stack, &seen, length << STACK_LENGTH_SHIFT | number));
	racy_point();
	return (uint32_t)length;
}

/* Returns the newest slot's number, or SLOT_NONE. */
static inline uint32_t stack_take(_Atomic uint64_t *stack)
{
	if (atomic_load(stack) == INBOX_EMPTY)
		return SLOT_NONE;
	return (uint32_t)atomic_exchange(stack, INBOX_EMPTY);
}

/* For whoever set SLOT_IN_INBOX. */
static inline uint32_t inbox_push(struct shard *shard, struct slot *slot)
{
	return stack_push(&shard->inbox, slot_number(slot), &slot_field(slot, next));
}

static inline uint32_t inbox_length(struct shard *shard)
{
	return (uint32_t)(atomic_load(&shard->inbox) >> STACK_LENGTH_SHIFT);
}

/*
 * A new queued task counts as linked from the start, so that the holder can add it to the queue
 * without touching its slot. This comes before it is pending, and returns the state's filing bits.
 */
static inline uint64_t arrival_prepare(struct slot *slot)
{
	slot_field(slot, place) = PLACE_ARRIVING;
	return SLOT_LINKED;
}

static inline uint32_t arrival_push(struct shard *shard, struct slot *slot)
{
	uint32_t length =
		stack_push(&shard->arrivals, slot_number(slot), &slot_field(slot, behind));

	/* Pairs with recheck_queued(): we see the flag cleared, or it sees our push. */
	if (!atomic_load(&shard->has_queued))
		atomic_store(&shard->has_queued, true);
	return length;
}

/* Follows any change to the deadline of a timer that is in the inbox. */
static inline void inbox_note_timer(struct shard *shard, int64_t due)
{
	/* Pairs with fold_inbox_min(): the drain sees this deadline, or we see the reset value. */
	lower_to(&shard->inbox_min, due);
}

/*
 * Follows the push of a timer, and returns when it is due. That is read again: a reset may have
 * noted an earlier time while the slot was on its way, and a drain have wiped that out.
 */
static inline int64_t inbox_note_pushed_timer(struct shard *shard, struct slot *slot)
{
	struct view view = slot_read(slot);
	int64_t due;

	if (unlikely(!state_is_pending_timer(view.state)))
		return CHIME_FOREVER;
	due = slot_due(slot, view);
	inbox_note_timer(shard, due);
	return due;
}

/*
 * Whether a timer can move from @due to @new_due without the inbox. A heap entry that is too early
 * does no harm, as it is corrected before it is claimed.
 */
static inline bool can_postpone(struct shard *shard, uint64_t state, int64_t due, int64_t new_due)
{
	return likely((state & (SLOT_LINKED | SLOT_IN_INBOX)) == SLOT_LINKED) &&
	       likely(due > atomic_load_explicit(&shard->horizon, memory_order_relaxed)) &&
	       (likely((uint64_t)new_due >= stamp_bound(state, due)) || new_due >= due);
}

#pragma GCC visibility pop

#endif /* CHIME_STORE_INBOX_H */
