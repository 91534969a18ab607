/* SPDX-License-Identifier: MIT */
/*
 * A heap with eight children a node and the keys inline. Each row of the tree is an array of its
 * own, so that one thread can add room while another uses the heap, and nothing is ever copied.
 *
 * Each slot knows its entry's place, so any entry can be removed in O(log n). A move toward the top
 * is not written down, as that would cost a pop a cache miss in every row: the entry is then on the
 * one path up from the place in its slot, where heap_find() comes to it.
 *
 * All but heap_reserve() is for the holder of the shard's token, inside an RCU read section.
 */
#ifndef CHIME_STORE_HEAP_H
#define CHIME_STORE_HEAP_H

#include "store/index.h"

#pragma GCC visibility push(hidden)

#define HEAP_ARITY_BITS 3
#define HEAP_ARITY (1U << HEAP_ARITY_BITS)
#define HEAP_ROWS 10

/* A place is a row and an offset in that row. The top's is zero. */
#define HEAP_ROW_SHIFT 28
#define HEAP_TOP 0U
#define HEAP_NOWHERE UINT32_MAX

struct entry {
	uint64_t key; /* a deadline */
	uint64_t tag; /* the ticket, which breaks ties, and below it the slot's number */
};

/* From this row down, a node is unlikely to be in the cache. */
#define HEAP_DEEP_ROW 4

/* An entry on its way down, and the place that it has got to. */
struct sinker {
	struct entry entry;
	uint32_t place;
};

struct heap {
	uint32_t size;
	uint32_t last;		       /* the place of the last entry */
	uint32_t touched;	       /* no page beyond this place takes up memory */
	struct index *index;	       /* [fixed] */
	struct entry *rows[HEAP_ROWS]; /* each set by heap_reserve() before it is needed */

	uint32_t sinker_count;
	struct sinker sinkers[HEAP_ROWS - HEAP_DEEP_ROW + 1]; /* each deeper than the next */
};

static inline struct entry entry_make(int64_t key, uint64_t ticket, uint32_t number)
{
	return (struct entry){ (uint64_t)key, ticket << SLOT_NUMBER_BITS | number };
}

static inline uint32_t entry_number(const struct entry *entry)
{
	return (uint32_t)entry->tag & SLOT_NUMBER_MASK;
}

static inline uint64_t entry_ticket(const struct entry *entry)
{
	return entry->tag >> SLOT_NUMBER_BITS;
}

static inline struct entry *heap_at(struct heap *heap, uint32_t place)
{
	return &heap->rows[place >> HEAP_ROW_SHIFT][place % BIT(HEAP_ROW_SHIFT)];
}

/* @place may be anything, such as a place in the queue. */
static inline void heap_prefetch(struct heap *heap, uint32_t place)
{
	if (heap->size && place <= heap->last)
		__builtin_prefetch(heap_at(heap, place), 1);
}

/* The lowest key, or CHIME_FOREVER. */
static inline int64_t heap_first(struct heap *heap)
{
	return heap->size ? (int64_t)heap->rows[0]->key : CHIME_FOREVER;
}

/* The lowest but for the top's. */
int64_t heap_second(struct heap *heap);

/* Makes room for @count entries in all, so that no push can fail. One caller at a time. */
int heap_reserve(struct heap *heap, uint32_t count);
void heap_destroy(struct heap *heap);

/* Where the entry of slot @number is, given the place that the slot holds. */
uint32_t heap_find(struct heap *heap, uint32_t number, uint32_t place);

void heap_push(struct heap *heap, struct entry entry);
void heap_replace(struct heap *heap, uint32_t place, struct entry entry);
void heap_remove(struct heap *heap, uint32_t place);

/*
 * These two leave work in the deep rows to the calls that follow, a row each, so that it never
 * waits for memory. The top is right at once. Before any other call, and before a slot's place is
 * read, heap_finish() must complete that work.
 */
void heap_pop(struct heap *heap);
void heap_replace_top(struct heap *heap, struct entry entry);

/* Fetches the upper rows' part of the next pop. Not for an empty heap; needs no heap_finish(). */
void heap_prefetch_pop(struct heap *heap);

void heap_finish_slowly(struct heap *heap);

static inline void heap_finish(struct heap *heap)
{
	if (heap->sinker_count)
		heap_finish_slowly(heap);
}

/*
 * A walk over the entries with keys up to @bound, children before their parent. It starts from
 * HEAP_NOWHERE and ends there. The heap may change between steps, which can make it miss a few.
 */
uint32_t heap_walk(struct heap *heap, uint32_t place, int64_t bound);

#pragma GCC visibility pop

#endif /* CHIME_STORE_HEAP_H */
