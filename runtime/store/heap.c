/* SPDX-License-Identifier: MIT */
#include "store/heap.h"

#include <errno.h>

/* Fills the unused end of the last node, so that every node has all eight to compare. */
#define VACANT ((struct entry){ .key = BIT(63) })

/* The first rows share one mapping, which is never given back. */
#define SMALL_ROWS 5
#define SMALL_SIZE (2 * PAGES_UNIT)

/* The others give their memory back in blocks of this many entries. */
#define BLOCK 8192U

static uint32_t row_of(uint32_t place)
{
	return place >> HEAP_ROW_SHIFT;
}

static uint32_t offset_of(uint32_t place)
{
	return place & ((1U << HEAP_ROW_SHIFT) - 1);
}

static uint32_t place_at(uint32_t row, uint32_t offset)
{
	return row << HEAP_ROW_SHIFT | offset;
}

static uint32_t row_length(uint32_t row)
{
	return 1U << row * HEAP_ARITY_BITS;
}

static uint32_t parent_of(uint32_t place)
{
	return place_at(row_of(place) - 1, offset_of(place) >> HEAP_ARITY_BITS);
}

/* The bottom row's children would overflow the offset, but only into a row that never exists. */
static uint32_t first_child_of(uint32_t place)
{
	return place_at(row_of(place) + 1, 0) + (offset_of(place) << HEAP_ARITY_BITS);
}

static uint32_t place_after(uint32_t place)
{
	uint32_t row = row_of(place);

	return offset_of(place) + 1 < row_length(row) ? place + 1 : place_at(row + 1, 0);
}

static uint32_t place_before(uint32_t place)
{
	uint32_t row = row_of(place);

	return offset_of(place) ? place - 1 : place_at(row - 1, row_length(row - 1) - 1);
}

/* By key, and then by the sign of the tickets' difference. */
static bool is_before(struct entry a, struct entry b)
{
	return a.key < b.key + ((a.tag - b.tag) >> 63);
}

static OUT_OF_LINE uint32_t first_with_ties(const struct entry *node)
{
	uint32_t first = 0;

	for (uint32_t i = 1; i < HEAP_ARITY; i++)
		if (is_before(node[i], node[first]))
			first = i;
	return first;
}

struct child {
	uint64_t key;
	uint32_t at;
};

/*
 * Keeps the one with the lower key, or returns false if they tie. Which is lower is a coin toss,
 * and on x86-64 compilers branch on it even when told so.
 */
ALWAYS_INLINE bool keep_lower(struct child *best, struct child other)
{
	bool tie;

#ifdef __x86_64__
	__asm__("cmp %[key], %[other_key]\n\t"
		"cmovb %[other_key], %[key]\n\t"
		"cmovb %[other_at], %[at]"
		: [key] "+&r"(best->key), [at] "+&r"(best->at), "=@cce"(tie)
		: [other_key] "r"(other.key), [other_at] "r"(other.at));
#else
	tie = other.key == best->key;
	*best = other.key < best->key ? other : *best;
#endif
	return likely(!tie);
}

ALWAYS_INLINE bool lowest_of_four(const struct entry *node, uint32_t from, struct child *best)
{
	*best = (struct child){ node[from].key, from };
	return keep_lower(best, (struct child){ node[from + 1].key, from + 1 }) &&
	       keep_lower(best, (struct child){ node[from + 2].key, from + 2 }) &&
	       keep_lower(best, (struct child){ node[from + 3].key, from + 3 });
}

ALWAYS_INLINE uint32_t first_of_node(const struct entry *node)
{
	struct child left, right;

	if (lowest_of_four(node, 0, &left) && lowest_of_four(node, 4, &right) &&
	    keep_lower(&left, right))
		return left.at;
	return first_with_ties(node);
}

static uint32_t *place_field(struct directory *directory, const struct entry *entry)
{
	uint32_t number = entry_number(entry);

	return &directory_chunk(directory, number)->place[number % CHUNK_SLOTS];
}

ALWAYS_INLINE void put(struct heap *heap, struct directory *directory, uint32_t place,
		       struct entry entry)
{
	*heap_at(heap, place) = entry;
	*place_field(directory, &entry) = place;
}

uint32_t heap_find(struct heap *heap, uint32_t number, uint32_t place)
{
	while (place > heap->last || entry_number(heap_at(heap, place)) != number)
		place = parent_of(place);
	return place;
}

static void sift_up(struct heap *heap, uint32_t place, struct entry entry)
{
	struct directory *directory = index_directory(heap->index);

	while (place != HEAP_TOP) {
		struct entry parent = *heap_at(heap, parent_of(place));

		if (!is_before(entry, parent))
			break;
		put(heap, directory, place, parent);
		place = parent_of(place);
	}
	put(heap, directory, place, entry);
}

static void sift_down(struct heap *heap, uint32_t place, struct entry entry)
{
	struct directory *directory = index_directory(heap->index);
	uint32_t last = heap->last, children;

	while ((children = first_child_of(place)) <= last) {
		struct entry *node = heap_at(heap, children);
		uint32_t first = first_of_node(node);

		if (!is_before(node[first], entry))
			break;
		*heap_at(heap, place) = node[first];
		place = children + first;
	}
	put(heap, directory, place, entry);
}

int64_t heap_second(struct heap *heap)
{
	return heap->size > 1 ? (int64_t)heap->rows[1][first_of_node(heap->rows[1])].key
			      : CHIME_FOREVER;
}

void heap_push(struct heap *heap, struct entry entry)
{
	uint32_t place = heap->size ? place_after(heap->last) : HEAP_TOP;

	if (place != HEAP_TOP && place % HEAP_ARITY == 0)
		for (uint32_t i = 1; i < HEAP_ARITY; i++)
			heap_at(heap, place)[i] = VACANT;
	heap->size++;
	heap->last = place;
	if (place > heap->touched)
		heap->touched = place;
	sift_up(heap, place, entry);
}

void heap_replace(struct heap *heap, uint32_t place, struct entry entry)
{
	if (place != HEAP_TOP && is_before(entry, *heap_at(heap, parent_of(place))))
		sift_up(heap, place, entry);
	else
		sift_down(heap, place, entry);
}

/* The block at @emptied is kept for the heap to grow back into, and the one after it goes. */
static void release_beyond(struct heap *heap, uint32_t emptied)
{
	uint32_t next = row_of(emptied) < SMALL_ROWS ? place_at(SMALL_ROWS, 0)
						     : place_after(emptied + BLOCK - 1);

	if (next <= heap->touched) {
		pages_release(heap_at(heap, next), BLOCK * sizeof(struct entry));
		heap->touched = place_before(next);
	}
}

static struct entry take_last(struct heap *heap)
{
	uint32_t last = heap->last;
	struct entry entry = *heap_at(heap, last);

	*heap_at(heap, last) = VACANT;
	if (--heap->size) {
		heap->last = place_before(last);
		if (unlikely(last % BLOCK == 0))
			release_beyond(heap, last);
	}
	return entry;
}

void heap_remove(struct heap *heap, uint32_t place)
{
	bool is_last = place == heap->last;
	struct entry filler = take_last(heap);

	if (!is_last)
		heap_replace(heap, place, filler);
}

/* ---- Sinking from the top, without waiting for memory ---- */

/* Returns false once the entry has come to rest. */
ALWAYS_INLINE bool sink_one_row(struct heap *heap, struct directory *directory,
				struct sinker *sinker)
{
	uint32_t children = first_child_of(sinker->place);

	if (children <= heap->last) {
		struct entry *node = heap_at(heap, children);
		uint32_t first = first_of_node(node);

		if (is_before(node[first], sinker->entry)) {
			*heap_at(heap, sinker->place) = node[first];
			sinker->place = children + first;
			return true;
		}
	}
	put(heap, directory, sinker->place, sinker->entry);
	return false;
}

ALWAYS_INLINE void keep_sinking(struct heap *heap, struct directory *directory,
				struct sinker sinker)
{
	uint32_t children = first_child_of(sinker.place);

	if (children > heap->last) {
		put(heap, directory, sinker.place, sinker.entry);
		return;
	}
	__builtin_prefetch(heap_at(heap, children), 1);
	__builtin_prefetch(heap_at(heap, children) + HEAP_ARITY / 2, 1);
	heap->sinkers[heap->sinker_count++] = sinker;
}

/* The deepest moves first, so none ever compares against the gap that another is in. */
static void advance_sinkers(struct heap *heap, struct directory *directory)
{
	uint32_t count = heap->sinker_count;

	heap->sinker_count = 0;
	for (uint32_t i = 0; i < count; i++) {
		struct sinker sinker = heap->sinkers[i];

		if (sink_one_row(heap, directory, &sinker))
			keep_sinking(heap, directory, sinker);
	}
}

/* An entry that has got to just below the top will be claimed in a few pops' time. */
static void prefetch_slot(struct directory *directory, const struct entry *entry)
{
	uint32_t number = entry_number(entry);
	struct chunk *chunk = directory_chunk(directory, number);

	__builtin_prefetch(&chunk->slots[number % CHUNK_SLOTS], 1);
	__builtin_prefetch(&chunk->shard);
	__builtin_prefetch(&chunk->highest);
	__builtin_prefetch(&chunk->free[number % CHUNK_SLOTS / 64], 1);
}

void heap_replace_top(struct heap *heap, struct entry entry)
{
	struct directory *directory = index_directory(heap->index);
	struct sinker sinker = { entry, HEAP_TOP };

	advance_sinkers(heap, directory);
#pragma GCC unroll 8
	for (uint32_t row = 0; row < HEAP_DEEP_ROW; row++) {
		uint32_t filled = sinker.place;

		if (!sink_one_row(heap, directory, &sinker))
			return;
		if (row == 1)
			prefetch_slot(directory, heap_at(heap, filled));
	}
	__builtin_prefetch(place_field(directory, &entry), 1);
	keep_sinking(heap, directory, sinker);
}

void heap_pop(struct heap *heap)
{
	/* A sinker's gap had children after the last call, so it is not the last place. */
	struct entry filler = take_last(heap);
	if (heap->size)
		heap_replace_top(heap, filler);
}

void heap_finish_slowly(struct heap *heap)
{
	for (uint32_t i = 0; i < heap->sinker_count; i++)
		sift_down(heap, heap->sinkers[i].place, heap->sinkers[i].entry);
	heap->sinker_count = 0;
}

/* ---- Walking ---- */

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

/* ---- Memory ---- */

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
