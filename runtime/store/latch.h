/* SPDX-License-Identifier: MIT */
/*
 * Latches let the owner of a large shard cancel a plain timer without waiting for memory to bring
 * in its slot. They take a byte a slot, so they stay in the cache long after the slots have left.
 *
 * While a pending timer has SLOT_LATCHED, its latch has the last word on it. The owner cancels it
 * by tripping the latch, and comes back for the slot later. Whoever wants anything else of the task
 * calls slot_read_unlatched(), which opens the latch or finds it tripped, and makes the slot say
 * so. Filing need not: the entry of a cancelled timer does no harm. tests/model/latch.pml is the
 * model.
 *
 *   OPEN, TRIPPED --- the owner arms ---> set --- the owner cancels ---> TRIPPED
 *                                          `----- anyone -------------> OPEN
 */
#ifndef CHIME_STORE_LATCH_H
#define CHIME_STORE_LATCH_H

#include "store/chunk.h"

#pragma GCC visibility push(hidden)

/* A shard's first chunks fit in the cache, and get no latches. */
#ifndef CHIME_UNLATCHED_CHUNKS
#define CHIME_UNLATCHED_CHUNKS 8
#endif

/*
 * A word has eight latches in its lower half and a base in its upper. A latch that is set holds
 * its task's generation, less the base. So a swap of the word alone proves an id current.
 */
#define LATCH_BITS 4
#define LATCH_OPEN 0U
#define LATCH_TRIPPED 1U
#define LATCH_SET 2U /* at the base; each value above is one generation more */
#define LATCH_MAX 15U
#define LATCH_BASE_SHIFT 32

/* A lagging slot skips to this far above the base, so that it outlasts the base's next move. */
#define LATCH_LEAD 7U

static inline _Atomic uint64_t *latch_word(struct slot *slot)
{
	return &chunk_of(slot)->latches[slot_offset(slot) / LATCHES_A_WORD];
}

static inline uint32_t latch_shift(struct slot *slot)
{
	return slot_offset(slot) % LATCHES_A_WORD * LATCH_BITS;
}

static inline uint32_t latch_in(uint64_t word, uint32_t shift)
{
	return word >> shift & LATCH_MAX;
}

static inline uint64_t with_latch(uint64_t word, uint32_t shift, uint32_t latch)
{
	return (word & ~((uint64_t)LATCH_MAX << shift)) | (uint64_t)latch << shift;
}

static inline uint32_t latch_base(uint64_t word)
{
	return (uint32_t)(word >> LATCH_BASE_SHIFT);
}

static inline bool latch_holds(uint64_t word, uint32_t shift, uint64_t generation)
{
	uint32_t latch = latch_in(word, shift);

	return latch >= LATCH_SET && (uint64_t)latch_base(word) + latch - LATCH_SET == generation;
}

static inline bool chunk_has_latches(struct chunk *chunk)
{
	return atomic_load_explicit(&chunk->has_latches, memory_order_relaxed);
}

/*
 * For the owner, before it makes a spare pending. Returns the start of the new task's state: a
 * generation of at least @generation, and SLOT_LATCHED unless the slot is worn out.
 */
uint64_t latch_set(struct slot *slot, uint32_t generation);

/* For the owner. Cancels the task that @word was seen to hold, unless the word has changed. */
static inline bool latch_trip(struct slot *slot, uint64_t word)
{
	racy_point();
	/* Pairs with open_latch(): only one of the two swaps succeeds. */
	return atomic_compare_exchange_strong(latch_word(slot), &word,
					      with_latch(word, latch_shift(slot), LATCH_TRIPPED));
}

struct view latch_undo(struct slot *slot);

/* A view without SLOT_LATCHED, so one that can be believed. No task gets that flag back. */
static inline struct view slot_read_unlatched(struct slot *slot)
{
	struct view view = slot_read(slot);

	return unlikely(view.state & SLOT_LATCHED) ? latch_undo(slot) : view;
}

#pragma GCC visibility pop

#endif /* CHIME_STORE_LATCH_H */
