/* SPDX-License-Identifier: MIT */
/*
 * A step makes one pass up to a horizon, a window beyond the earliest bound. If that bound is
 * within reach, the pass promotes what it finds, and the window adapts to find a hundred or two.
 * Otherwise it is a search: it only raises stale bounds, and the window grows until it meets a real
 * timer.
 *
 * More steps are wanted at once while a pass was cut short (.unfinished), or while the next wake-up
 * would be for a bound that no pass has looked at: beyond .scanned, and not .verified.
 */
#include "store/refill.h"

/* The heap is refilled ahead of time while it has fewer entries than this. */
#define HEAP_LOW (2 * CHIME_PASS_NODES)

/* A timer that is further off than this, and than twice the lead, stays far. */
#define NEAR (16 * CHIME_MS)

/* How many leaves ahead a pass fetches slots. */
#define PREFETCH_LEAD 4

struct refill {
	struct heap *heap;
	int64_t horizon;
	bool promotes;	/* otherwise it only looks for a real timer */
	uint32_t found; /* timers within the horizon */
};

/* A reset that takes a new sequence number later also voids the entry, so it is read afterwards. */
static void insert(struct heap *heap, struct slot *slot, uint64_t state, int64_t due)
{
	if (unlikely(state & TASK_IN_INBOX) && heap_contains(heap, slot))
		heap_remove(heap, slot);
	heap_push(heap, heap_entry_make(due, task_sequence(slot, state), slot));
}

/* Returns when the slot's timer is due if it stays far, or else CHIME_FOREVER. */
static int64_t visit_slot(struct refill *refill, struct slot *slot)
{
	for (;;) {
		struct snapshot seen = task_read(slot);
		int64_t due;

		if (!state_is_far(seen.state))
			return CHIME_FOREVER;
		due = task_due(slot, seen);
		if (due > refill->horizon)
			return due;
		refill->found++;
		if (!refill->promotes)
			return due;
		if (task_promote(slot, seen)) {
			insert(refill->heap, slot, seen.state, due);
			return CHIME_FOREVER;
		}
	}
}

/* Most slots are settled without a branch, as which of them need a closer look is random. */
static void visit_leaf(struct refill *refill, _Atomic int64_t *leaf)
{
	struct slot *slots = leaf_slots(leaf);
	int64_t earliest = CHIME_FOREVER;
	uint32_t closer = 0;

#pragma GCC unroll 8
	for (uint32_t i = 0; i < LEAF_SLOTS; i++) {
		struct snapshot seen = task_read(&slots[i]);
		uint32_t is_far = state_is_far(seen.state);
		uint32_t needs_look = is_far & ((seen.deadline <= refill->horizon) |
						!!(seen.state & TASK_SPREAD));
		int64_t counts = -(int64_t)(is_far & ~needs_look);

		closer |= needs_look << i;
		earliest = time_min(earliest, (seen.deadline & counts) | (CHIME_FOREVER & ~counts));
	}
	for (; closer; closer &= closer - 1)
		earliest = time_min(earliest, visit_slot(refill, &slots[lowest_bit(closer)]));
	bound_lower(leaf, earliest);
}

static void prefetch_leaf(_Atomic int64_t *leaf)
{
	struct slot *slots = leaf_slots(leaf);

	for (uint32_t i = 0; i < LEAF_SLOTS; i += 2)
		__builtin_prefetch(&slots[i], 1);
	__builtin_prefetch(&slot_field(slots, sequence));
	__builtin_prefetch(&slot_field(slots, heap_index), 1);
}

static void visit_leaves(struct refill *refill, const struct bounds_pass *pass)
{
	for (uint32_t i = 0; i < pass->leaf_count + PREFETCH_LEAD; i++) {
		if (i < pass->leaf_count)
			prefetch_leaf(pass->leaves[i]);
		if (i >= PREFETCH_LEAD)
			visit_leaf(refill, pass->leaves[i - PREFETCH_LEAD]);
	}
}

static void widen(struct timers *timers, int64_t factor)
{
	if (timers->window < CHIME_FOREVER / 8)
		timers->window = factor * timers->window + 1;
}

/* The window narrows if it took in too many timers, or only more for a heap that has enough. */
static void adapt_to_promotion(struct timers *timers, const struct refill *refill, bool is_complete,
			       int64_t from, bool is_surplus)
{
	if (refill->found > CHIME_PASS_NODES * 3 / 4 || is_surplus)
		timers->window = time_max(refill->horizon - from, 0) / 2;
	else if (is_complete && 3 * refill->found < CHIME_PASS_NODES &&
		 refill->horizon - from == timers->window)
		widen(timers, refill->found ? 2 : 4);
	timers->scanned = is_complete ? refill->horizon : TIME_NONE;
	timers->unfinished = !is_complete;
}

/* A bound within the horizon of a complete pass is a timer's that was armed a moment ago. */
static void adapt_to_search(struct timers *timers, const struct refill *refill, bool is_complete)
{
	timers->unfinished = false;
	if (refill->found || (is_complete && timers->far <= refill->horizon)) {
		timers->verified = timers->far;
		timers->window /= 2;
	} else if (is_complete) {
		widen(timers, 4);
	}
}

uint32_t refill_step(struct shard *shard, int64_t now)
{
	struct timers *timers = &shard->timers;
	int64_t far = time_min(timers->far, atomic_load(&shard->incoming));
	int64_t reach = time_min(time_add(now, time_max(2 * refill_lead(shard), NEAR)), TIME_LAST);
	struct refill refill = { .heap = &timers->heap, .promotes = far <= reach };
	bool is_low = timers->heap.size < HEAP_LOW, is_behind = far <= timers->scanned;
	/* New timers keep the bound behind what was scanned, and must not hold the horizon back. */
	int64_t from = refill.promotes && is_low && is_behind ? timers->scanned : far;
	struct bounds_pass pass;

	ASSERT(shard_is_locked(shard));
	refill.horizon =
		time_min(time_add(from, timers->window), refill.promotes ? reach : TIME_LAST);
	earliest_fold(&shard->incoming, &shard->settled);
	bounds_begin_pass(&timers->bounds, refill.horizon, &pass);
	visit_leaves(&refill, &pass);
	timers->far = bounds_end_pass(&timers->bounds, &pass);
	if (refill.promotes)
		adapt_to_promotion(timers, &refill, pass.is_complete, from, is_behind && !is_low);
	else
		adapt_to_search(timers, &refill, pass.is_complete);
	return pass.leaf_count;
}

/* Whether the next wake-up would be for a bound that may well be stale. */
static bool is_in_doubt(struct timers *timers)
{
	return timers->far <= heap_first(&timers->heap) && timers->far > timers->scanned &&
	       timers->far != timers->verified;
}

int64_t refill_wanted_at(struct shard *shard)
{
	struct timers *timers = &shard->timers;
	int64_t lead;

	if (timers->far == CHIME_FOREVER)
		return CHIME_FOREVER;
	if (timers->unfinished || is_in_doubt(timers))
		return 0;
	lead = refill_lead(shard);
	if (!lead || timers->heap.size >= HEAP_LOW || timers->scanned == TIME_LAST)
		return CHIME_FOREVER;
	return time_max(time_max(timers->far, timers->scanned) - lead, 0);
}
