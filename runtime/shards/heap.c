/* SPDX-License-Identifier: MIT */
/* See heap.h. */
#include "shards/heap.h"

#include <errno.h>

#define ARITY 4U
#define FIRST_SEGMENT (1U << HEAP_FIRST_SEGMENT_BITS)

/* Fills the unused end of the last node, so that every node has all four to compare. */
#define VACANT ((struct heap_entry){ .key = BIT(63) })

/* ---- Segments ---- */

static uint32_t segment_of(uint32_t index)
{
	return highest_bit(index | FIRST_SEGMENT / 2) - (HEAP_FIRST_SEGMENT_BITS - 1);
}

static uint32_t segment_start(uint32_t segment)
{
	return segment ? FIRST_SEGMENT / 2 << segment : 0;
}

static size_t segment_size(uint32_t segment)
{
	return (segment ? segment_start(segment) : FIRST_SEGMENT) * sizeof(struct heap_entry);
}

static struct heap_entry *entry_at(struct heap *heap, uint32_t index)
{
	if (likely(index < FIRST_SEGMENT))
		return &heap->segments[0][index];
	return &heap->segments[segment_of(index)][index - (1U << highest_bit(index))];
}

int heap_reserve(struct heap *heap, uint32_t count)
{
	for (uint32_t segment = 0; segment <= segment_of(HEAP_TOP + count); segment++) {
		if (heap->segments[segment])
			continue;
		heap->segments[segment] = pages_map(segment_size(segment));
		if (!heap->segments[segment])
			return -ENOMEM;
	}
	return 0;
}

void heap_destroy(struct heap *heap)
{
	for (uint32_t segment = 0; segment < HEAP_SEGMENTS && heap->segments[segment]; segment++)
		pages_unmap(heap->segments[segment], segment_size(segment));
}

static uint32_t touched(struct heap *heap)
{
	return atomic_load_explicit(&heap->touched, memory_order_relaxed);
}

uint64_t heap_bytes(struct heap *heap)
{
	return (segment_start(touched(heap) + 1) - FIRST_SEGMENT) * sizeof(struct heap_entry);
}

/* A segment goes back once the heap is down to half of what comes before it. */
static void release_if_unused(struct heap *heap)
{
	uint32_t segment = touched(heap);

	if (likely(heap->size >= segment_start(segment) / 2))
		return;
	pages_release(heap->segments[segment], segment_size(segment));
	atomic_store_explicit(&heap->touched, segment - 1, memory_order_relaxed);
}

/* ---- Order ---- */

static uint32_t parent_of(uint32_t index)
{
	return index / ARITY + HEAP_TOP - 1;
}

static uint32_t first_child_of(uint32_t index)
{
	return (index - (HEAP_TOP - 1)) * ARITY;
}

/* By key, and then by the sign of the sequence numbers' difference. */
static bool is_before(const struct heap_entry *a, const struct heap_entry *b)
{
	return a->key < b->key + ((a->order - b->order) >> 63);
}

/* By arithmetic, since which child is first is too random to branch on. */
static uint32_t first_of_node(const struct heap_entry *node)
{
	uint32_t left = is_before(&node[1], &node[0]), right = 2 + is_before(&node[3], &node[2]);

	return left ^ ((left ^ right) & -(uint32_t)is_before(&node[right], &node[left]));
}

/* @place is the entry at @index. */
static void put(struct heap_entry *place, uint32_t index, const struct heap_entry *entry)
{
	slot_field(entry->slot, heap_index) = index;
	*place = *entry;
}

static void sift_up(struct heap *heap, uint32_t index, struct heap_entry entry)
{
	struct heap_entry *hole = entry_at(heap, index), *parent;

	for (; index != HEAP_TOP; index = parent_of(index), hole = parent) {
		parent = entry_at(heap, parent_of(index));
		if (!is_before(&entry, parent))
			break;
		put(hole, index, parent);
	}
	put(hole, index, &entry);
}

static void sift_down(struct heap *heap, uint32_t index, struct heap_entry entry)
{
	uint32_t end = HEAP_TOP + heap->size, children;
	struct heap_entry *hole = entry_at(heap, index);

	while ((children = first_child_of(index)) < end) {
		struct heap_entry *node = entry_at(heap, children);
		uint32_t first = first_of_node(node);

		if (!is_before(&node[first], &entry))
			break;
		put(hole, index, &node[first]);
		hole = &node[first];
		index = children + first;
	}
	put(hole, index, &entry);
}

int64_t heap_second(struct heap *heap)
{
	const struct heap_entry *node;

	if (heap->size < 2)
		return CHIME_FOREVER;
	node = heap_top(heap) + 1;
	return (int64_t)node[first_of_node(node)].key;
}

/* A slot's index may be left over from an earlier entry, so the entry must point back at it. */
bool heap_contains(struct heap *heap, struct slot *slot)
{
	uint32_t index = slot_field(slot, heap_index);

	return index - HEAP_TOP < heap->size && entry_at(heap, index)->slot == slot;
}

void heap_push(struct heap *heap, struct heap_entry entry)
{
	uint32_t index = HEAP_TOP + heap->size++;

	if (index % ARITY == 0) {
		for (uint32_t i = 1; i < ARITY; i++)
			entry_at(heap, index)[i] = VACANT;
		if (unlikely(segment_of(index) > touched(heap)))
			atomic_store_explicit(&heap->touched, segment_of(index),
					      memory_order_relaxed);
	}
	sift_up(heap, index, entry);
}

ALWAYS_INLINE void remove_at(struct heap *heap, uint32_t index)
{
	uint32_t last = HEAP_TOP + --heap->size;
	struct heap_entry filler = *entry_at(heap, last);

	*entry_at(heap, last) = VACANT;
	release_if_unused(heap);
	if (index == last)
		return;
	if (index != HEAP_TOP && is_before(&filler, entry_at(heap, parent_of(index))))
		sift_up(heap, index, filler);
	else
		sift_down(heap, index, filler);
}

void heap_remove(struct heap *heap, struct slot *slot)
{
	ASSERT(heap_contains(heap, slot));
	remove_at(heap, slot_field(slot, heap_index));
}

void heap_pop(struct heap *heap)
{
	remove_at(heap, HEAP_TOP);
}
