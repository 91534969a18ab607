/* SPDX-License-Identifier: MIT */
#include "store/latch.h"

/* Opens the latches that @base leaves behind. Their tasks can still be cancelled by their slots. */
static OUT_OF_LINE uint64_t raise_base(uint64_t word, uint32_t base)
{
	uint32_t step = base - latch_base(word);
	uint64_t raised = (uint64_t)base << LATCH_BASE_SHIFT;

	for (uint32_t shift = 0; shift < LATCH_BASE_SHIFT; shift += LATCH_BITS) {
		uint32_t latch = latch_in(word, shift);

		if (latch >= LATCH_SET)
			latch = latch - LATCH_SET >= step ? latch - step : LATCH_OPEN;
		raised = with_latch(raised, shift, latch);
	}
	return raised;
}

/* Only the owner moves the base, so that holds still while others open latches. */
uint64_t latch_set(struct slot *slot, uint32_t generation)
{
	uint64_t seen = atomic_load(latch_word(slot)), word;
	uint32_t base = latch_base(seen);

	/* A slot's last task must retire it, which a trip would not. */
	if (unlikely(generation == GENERATION_MAX || base + LATCH_LEAD >= GENERATION_MAX))
		return (uint64_t)generation << SLOT_GENERATION_SHIFT;
	if (generation < base + LATCH_LEAD)
		generation = base + LATCH_LEAD;
	if (generation - base > LATCH_MAX - LATCH_SET)
		base = generation - LATCH_LEAD;
	do {
		word = base == latch_base(seen) ? seen : raise_base(seen, base);
		word = with_latch(word, latch_shift(slot), generation - base + LATCH_SET);
		racy_point();
	} while (!atomic_compare_exchange_weak(latch_word(slot), &seen, word));
	return (uint64_t)generation << SLOT_GENERATION_SHIFT | SLOT_LATCHED;
}

/* Returns false if it had been tripped. It never opens a later task's. */
static bool open_latch(struct slot *slot, uint32_t generation)
{
	uint64_t seen = atomic_load(latch_word(slot));
	uint32_t shift = latch_shift(slot);

	racy_point();
	/* Pairs with latch_trip(). */
	while (latch_holds(seen, shift, generation) &&
	       !atomic_compare_exchange_weak(latch_word(slot), &seen,
					     with_latch(seen, shift, LATCH_OPEN)))
		;
	return latch_in(seen, shift) != LATCH_TRIPPED;
}

/* If the latch was a later task's, the slot's generation has moved on, and its swap fails. */
struct view latch_undo(struct slot *slot)
{
	struct view view;

	while ((view = slot_read(slot)).state & SLOT_LATCHED) {
		uint64_t state = view.state & ~SLOT_LATCHED;

		if (!open_latch(slot, generation_of(state)))
			state = with_stage(state, STAGE_FREE);
		slot_change_word(slot, view.state, state);
	}
	return view;
}
