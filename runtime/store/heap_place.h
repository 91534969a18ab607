/* SPDX-License-Identifier: MIT */
/* The shape of a heap, for its own files: how places relate, and where its rows' memory goes. */
#ifndef CHIME_STORE_HEAP_PLACE_H
#define CHIME_STORE_HEAP_PLACE_H

#include "store/heap.h"

#pragma GCC visibility push(hidden)

/* The large rows give their memory back in blocks of this many entries. */
#define HEAP_BLOCK 8192U

static inline uint32_t row_of(uint32_t place)
{
	return place >> HEAP_ROW_SHIFT;
}

static inline uint32_t offset_of(uint32_t place)
{
	return place & ((1U << HEAP_ROW_SHIFT) - 1);
}

static inline uint32_t place_at(uint32_t row, uint32_t offset)
{
	return row << HEAP_ROW_SHIFT | offset;
}

static inline uint32_t row_length(uint32_t row)
{
	return 1U << row * HEAP_ARITY_BITS;
}

static inline uint32_t parent_of(uint32_t place)
{
	return place_at(row_of(place) - 1, offset_of(place) >> HEAP_ARITY_BITS);
}

/* The bottom row's children would overflow the offset, but only into a row that never exists. */
static inline uint32_t first_child_of(uint32_t place)
{
	return place_at(row_of(place) + 1, 0) + (offset_of(place) << HEAP_ARITY_BITS);
}

static inline uint32_t place_after(uint32_t place)
{
	uint32_t row = row_of(place);

	return offset_of(place) + 1 < row_length(row) ? place + 1 : place_at(row + 1, 0);
}

static inline uint32_t place_before(uint32_t place)
{
	uint32_t row = row_of(place);

	return offset_of(place) ? place - 1 : place_at(row - 1, row_length(row - 1) - 1);
}

/* For when the first place of a block has been @emptied. */
void heap_release_beyond(struct heap *heap, uint32_t emptied);

#pragma GCC visibility pop

#endif /* CHIME_STORE_HEAP_PLACE_H */
