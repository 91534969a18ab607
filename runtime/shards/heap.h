/* SPDX-License-Identifier: MIT */
/*
 * The near tier: a heap with four children a node and the keys inline. Each slot knows its entry's
 * index, so any entry can be removed in O(log n). The array is in segments that double in size, so
 * that one thread can add room while another uses the heap, and nothing is ever copied.
 *
 * All but heap_reserve() and heap_bytes() is for the holder of the shard's lock.
 */
#pragma once

#include "slots/chunk.h"

/* With the top at this index, each node's children start at a multiple of four. */
#define HEAP_TOP 3U
#define HEAP_FIRST_SEGMENT_BITS 13
#define HEAP_SEGMENTS (SLOT_NUMBER_BITS - HEAP_FIRST_SEGMENT_BITS + 2)

struct heap_entry {
	uint64_t key;	/* when it is due */
	uint64_t order; /* the sequence number, in the top bits, so that differences wrap with it */
	struct slot *slot;
};

struct heap {
	uint32_t size;
	_Atomic uint32_t touched; /* [any] reads. No later segment than this takes up memory. */
	struct heap_entry *segments[HEAP_SEGMENTS]; /* each set before it is needed */
};

static inline struct heap_entry heap_entry_make(int64_t due, uint64_t sequence, struct slot *slot)
{
	return (struct heap_entry){ (uint64_t)due, sequence << (64 - SEQUENCE_BITS), slot };
}

static inline uint64_t heap_entry_sequence(const struct heap_entry *entry)
{
	return entry->order >> (64 - SEQUENCE_BITS);
}

/* Not for an empty heap. */
static inline struct heap_entry *heap_top(struct heap *heap)
{
	return &heap->segments[0][HEAP_TOP];
}

/* The lowest key, or CHIME_FOREVER. */
static inline int64_t heap_first(struct heap *heap)
{
	return heap->size ? (int64_t)heap_top(heap)->key : CHIME_FOREVER;
}

/* The second lowest key, or CHIME_FOREVER. */
int64_t heap_second(struct heap *heap);

/* Makes room for @count entries in all, so that no push can fail. One caller at a time. */
int heap_reserve(struct heap *heap, uint32_t count);
void heap_destroy(struct heap *heap);

/* The memory beyond the first segment's. */
uint64_t heap_bytes(struct heap *heap);

bool heap_contains(struct heap *heap, struct slot *slot);
void heap_push(struct heap *heap, struct heap_entry entry);
void heap_remove(struct heap *heap, struct slot *slot);
void heap_pop(struct heap *heap);
