/* SPDX-License-Identifier: MIT */
/*
 * A shard's free slots, as three rows of bitmaps: which chunks have any, which words of a chunk,
 * and which slots of a word. Whoever frees slots then sets the bits above them. Whoever finds a
 * word empty clears the bit above it, and then rechecks the word. So no free slot stays hidden.
 *
 * The lowest chunks are used first, so that after a burst the others drain and their memory can go
 * back. An empty chunk goes to whichever shard next needs one. tests/model/chunk.pml models that.
 *
 * [slab]: any thread, through the functions here.
 */
#pragma once

#include "slots/index.h"

/* Some of the 64 slots of one word. */
struct slot_mask {
	struct slot *base;
	uint64_t bits;
	bool keeps_memory; /* freeing them leaves the pages until slab_trim() */
};

struct slab {
	struct slot_mask in_hand; /* [owner] taken in one go, and not yet used */

	alignas(CACHE_LINE) uint32_t chunks; /* [the index's lock] */
	_Atomic uint32_t resident;	     /* [slab] how many of them take up memory */
	_Atomic(struct chunk *) current;     /* [slab] where slots are being taken from */
	_Atomic(struct chunk *) retained;    /* [slab] empty, but its memory is kept */
	_Atomic uint64_t bytes;		     /* [slab] for the statistics */
	_Atomic bool needs_trim;	     /* [slab] */
	_Atomic bool is_scarce; /* [slab] reads; [the index's lock] no chunk could be added */
	_Atomic uint64_t free_chunks[CHUNKS_MAX / 64]; /* [slab] */
};

/* ---- Taking and freeing slots ---- */

/* These return -ENOMEM, or -EAGAIN when the pool has all the slots that it can. */
int slab_refill(struct shard *shard);
int slab_alloc_as_non_owner(struct shard *shard, struct slot **slot);

/* For the owner, while it has slots in hand. */
static inline struct slot *slab_alloc_as_owner(struct slab *slab)
{
	struct slot *slot = slab->in_hand.base + lowest_bit(slab->in_hand.bits);

	slab->in_hand.bits &= slab->in_hand.bits - 1;
	return slot;
}

void slab_free_mask(struct slot_mask *mask);

/* Adds a slot in the free @state to @mask. If its generations are used up, it retires instead. */
static inline void slab_free_soon(struct slot_mask *mask, struct slot *slot, uint64_t state)
{
	uint32_t bit = slot_offset(slot) % 64;

	if (unlikely(generation_of(state) == GENERATION_MAX))
		return;
	if (mask->bits && mask->base != slot - bit)
		slab_free_mask(mask);
	mask->base = slot - bit;
	mask->bits |= BIT(bit);
}

static inline void slab_free(struct slot *slot, uint64_t state)
{
	struct slot_mask mask = { 0 };

	slab_free_soon(&mask, slot, state);
	slab_free_mask(&mask);
}

/* Gives back the pages that .keeps_memory has kept, in case the backlog came again. */
void slab_trim(struct shard *shard);

/* Frees the bundles that were made for its chunks. The chunks themselves are the index's. */
void slab_destroy(struct shard *shard);

/* ---- Counting a chunk's memory as it comes into use ---- */

/* Returns whether the part is new. */
bool slab_count_part(struct chunk *chunk, enum chunk_part part);

/* For a slot in use, whose task is about to touch @part of its chunk. */
static inline void slab_note_part(struct slot *slot, enum chunk_part part)
{
	if (unlikely(!(atomic_load_explicit(&chunk_of(slot)->parts, memory_order_relaxed) & part)))
		slab_count_part(chunk_of(slot), part);
}

bool slab_add_side(struct chunk *chunk, enum side side);

/* The same for a side mapping. Returns false if there is no memory. */
static inline bool slab_note_side(struct slot *slot, enum side side)
{
	return likely(atomic_load(&chunk_of(slot)->parts) & side_part(side)) ||
	       slab_add_side(chunk_of(slot), side);
}

/* ---- The owner's cache ---- */

/*
 * The last few slots that a shard's owner freed, for its next tasks. A cached slot stays counted in
 * (shard.h), so a cancel and the arming after it change no count, and cost one compare-and-swap
 * each. Whoever needs exact counts revokes the cached slots, and counts them out.
 */
#define SLOT_CACHE_SIZE 8

struct slot_cache {
	uint32_t count; /* [owner] */
	/* [any] reads all of them, since a stale one does no harm; [owner] writes */
	_Atomic(struct slot *) slots[SLOT_CACHE_SIZE];
};

/* A few cached slots could keep as many emptying chunks in memory. */
static inline bool chunk_is_sparse(struct slot *slot)
{
	return atomic_load_explicit(&chunk_of(slot)->is_sparse, memory_order_relaxed);
}

static inline bool slot_cache_has_room(struct slot_cache *cache)
{
	return cache->count < SLOT_CACHE_SIZE;
}

/* Call it before the slot becomes STAGE_CACHED, so that a later revoker finds the slot here. */
static inline void slot_cache_offer(struct slot_cache *cache, struct slot *slot)
{
	atomic_store_explicit(&cache->slots[cache->count], slot, memory_order_release);
}

/* Call it after that transition, with no other call on the cache in between. */
static inline void slot_cache_keep(struct slot_cache *cache)
{
	cache->count++;
}

/* The slot may have been revoked. */
static inline struct slot *slot_cache_take(struct slot_cache *cache)
{
	return atomic_load_explicit(&cache->slots[--cache->count], memory_order_relaxed);
}
