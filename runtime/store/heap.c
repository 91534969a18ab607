/* SPDX-License-Identifier: MIT */
#include "store/heap_node.h"
#include "store/heap_place.h"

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

static struct entry take_last(struct heap *heap)
{
	uint32_t last = heap->last;
	struct entry entry = *heap_at(heap, last);

	*heap_at(heap, last) = VACANT;
	if (--heap->size) {
		heap->last = place_before(last);
		if (unlikely(last % HEAP_BLOCK == 0))
			heap_release_beyond(heap, last);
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

void heap_prefetch_pop(struct heap *heap)
{
	struct entry *filler = heap_at(heap, heap->last);
	uint32_t children = first_child_of(HEAP_TOP);

	__builtin_prefetch(filler, 1);
	__builtin_prefetch(place_field(index_directory(heap->index), filler), 1);
	for (uint32_t row = 0; row < HEAP_DEEP_ROW && children <= heap->last; row++) {
		uint32_t place = children + first_of_node(heap_at(heap, children));

		__builtin_prefetch(heap_at(heap, place), 1);
		children = first_child_of(place);
	}
}

void heap_finish_slowly(struct heap *heap)
{
	for (uint32_t i = 0; i < heap->sinker_count; i++)
		sift_down(heap, heap->sinkers[i].place, heap->sinkers[i].entry);
	heap->sinker_count = 0;
}
