/* SPDX-License-Identifier: MIT */
/*
 * The producers' side of a shard. The inbox is a lock-free stack of the slots that have changed.
 * Pushes may race with each other and with the holder, who only ever takes the whole stack.
 */
#ifndef CHIME_STORE_INBOX_H
#define CHIME_STORE_INBOX_H

#include "store/shard.h"

#pragma GCC visibility push(hidden)

/* What a push adds to the inbox's weight, and the weight at which a producer drains it. */
enum {
	WEIGHT_QUEUED = 1, /* light, as a worker is on its way */
	WEIGHT_TIMER = 4,
	WEIGHT_LIMIT = 256,
};

#define INBOX_WEIGHT_SHIFT 32

/* For whoever set SLOT_IN_INBOX. Returns the inbox's new weight. */
static inline uint32_t inbox_push(struct shard *shard, struct slot *slot, uint32_t weight)
{
	uint64_t seen = atomic_load_explicit(&shard->inbox, memory_order_relaxed), total;
	uint32_t number = slot_number(slot);

	racy_point();
	do {
		slot_field(slot, next) = (uint32_t)seen;
		total = (seen >> INBOX_WEIGHT_SHIFT) + weight;
	} while (!atomic_compare_exchange_weak(&shard->inbox, &seen,
					       total << INBOX_WEIGHT_SHIFT | number));
	racy_point();
	return (uint32_t)total;
}

static inline uint32_t inbox_weight(struct shard *shard)
{
	return (uint32_t)(atomic_load(&shard->inbox) >> INBOX_WEIGHT_SHIFT);
}

/* Follows the push of a queued task. */
static inline void inbox_note_queued(struct shard *shard)
{
	/* Pairs with recheck_queued(): we see the flag cleared, or it sees our push. */
	if (!atomic_load(&shard->has_queued))
		atomic_store(&shard->has_queued, true);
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
