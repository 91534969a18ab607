/* SPDX-License-Identifier: MIT */
/* The memory of a heap's rows. */
#include <errno.h>

#include "store/heap_place.h"

/* The first rows share one mapping, which is never given back. */
#define SMALL_ROWS 5
#define SMALL_SIZE (2 * PAGES_UNIT)

static size_t row_size(uint32_t row)
{
	return sizeof(struct entry) * (row < HEAP_ROWS - 1 ? row_length(row) : CHIME_TASKS_MAX);
}

static int map_small_rows(struct heap *heap)
{
	struct entry *start = pages_map(SMALL_SIZE);

	if (!start)
		return -ENOMEM;
	/* Each starts at its own length, which aligns the nodes with the cache's lines. */
	heap->rows[0] = start;
	for (uint32_t row = 1; row < SMALL_ROWS; row++)
		heap->rows[row] = start + row_length(row);
	return 0;
}

int heap_reserve(struct heap *heap, uint32_t count)
{
	uint32_t room = 0;

	if (!heap->rows[0] && map_small_rows(heap))
		return -ENOMEM;
	for (uint32_t row = 0; room < count; room += row_length(row++)) {
		if (heap->rows[row])
			continue;
		heap->rows[row] = pages_map(row_size(row));
		if (!heap->rows[row])
			return -ENOMEM;
	}
	return 0;
}

void heap_destroy(struct heap *heap)
{
	if (heap->rows[0])
		pages_unmap(heap->rows[0], SMALL_SIZE);
	for (uint32_t row = SMALL_ROWS; row < HEAP_ROWS && heap->rows[row]; row++)
		pages_unmap(heap->rows[row], row_size(row));
}

/* The block at @emptied is kept for the heap to grow back into, and the one after it goes. */
void heap_release_beyond(struct heap *heap, uint32_t emptied)
{
	uint32_t next = row_of(emptied) < SMALL_ROWS ? place_at(SMALL_ROWS, 0)
						     : place_after(emptied + HEAP_BLOCK - 1);

	if (next <= heap->touched) {
		pages_release(heap_at(heap, next), HEAP_BLOCK * sizeof(struct entry));
		heap->touched = place_before(next);
	}
}
