/* SPDX-License-Identifier: MIT */
/* Walking the early part of a heap, for the sweeps. */
#include "store/heap_place.h"

static bool is_within(struct heap *heap, uint32_t place, int64_t bound)
{
	return heap->size && place <= heap->last && heap_at(heap, place)->key <= (uint64_t)bound;
}

/* The first of @place and its later siblings that is within @bound. */
static uint32_t sibling_within(struct heap *heap, uint32_t place, int64_t bound)
{
	do {
		if (is_within(heap, place, bound))
			return place;
	} while (++place % HEAP_ARITY);
	return HEAP_NOWHERE;
}

static uint32_t deepest_within(struct heap *heap, uint32_t place, int64_t bound)
{
	uint32_t child;

	while ((child = sibling_within(heap, first_child_of(place), bound)) != HEAP_NOWHERE)
		place = child;
	return place;
}

uint32_t heap_walk(struct heap *heap, uint32_t place, int64_t bound)
{
	if (place == HEAP_NOWHERE)
		return is_within(heap, HEAP_TOP, bound) ? deepest_within(heap, HEAP_TOP, bound)
							: HEAP_NOWHERE;
	while (place != HEAP_TOP) {
		uint32_t sibling = (place + 1) % HEAP_ARITY ? sibling_within(heap, place + 1, bound)
							    : HEAP_NOWHERE;

		if (sibling != HEAP_NOWHERE)
			return deepest_within(heap, sibling, bound);
		place = parent_of(place);
		if (is_within(heap, place, bound))
			return place;
	}
	return HEAP_NOWHERE;
}
