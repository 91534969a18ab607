/* SPDX-License-Identifier: MIT */
/*
 * The far tier: a tree of lower bounds over a shard's slots. No far timer under a node is due
 * before the node's bound. A bound may be early, but never late, so cancelling or postponing a far
 * timer does not touch the tree. tests/model/bounds.pml is the model.
 *
 *   leaf (8 slots) -> branch (128) -> chunk (4,096) -> bundle (64 chunks) -> the shard's .incoming
 *
 * Any thread lowers the bounds on a slot's path. Only the holder of the shard's lock raises one, in
 * a pass: it clears the node, has a barrier, and lowers the node again to what it finds beneath. A
 * refill is such a pass, which also promotes the timers that are nearly due to the heap.
 */
#pragma once

#include "slots/chunk.h"

/* A bound is stored as its distance from CHIME_FOREVER, so that a zeroed page says "never". */
static inline int64_t bound_encode(int64_t time)
{
	return CHIME_FOREVER - time;
}

static inline void bound_lower(_Atomic int64_t *bound, int64_t time)
{
	int64_t seen = atomic_load(bound);

	while (unlikely(seen < bound_encode(time)) &&
	       !atomic_compare_exchange_weak(bound, &seen, bound_encode(time)))
		;
	racy_point();
}

#define BUNDLE_CHUNKS 64

/* A shard's chunks among 64 consecutive chunk numbers. [index]: the holder of the index's lock. */
struct bundle {
	_Atomic int64_t bound;		       /* [any] lowers; [lock] clears */
	_Atomic uint64_t linked;	       /* [lock] reads; [index] writes. A bit a chunk. */
	struct bundle *next;		       /* [fixed] */
	uint32_t number;		       /* [fixed] */
	_Atomic int64_t bounds[BUNDLE_CHUNKS]; /* as .bound */
	struct chunk *chunks[BUNDLE_CHUNKS];   /* [index] sets each once, before it is linked */
};

struct bounds {
	_Atomic(struct bundle *) bundles; /* [lock] reads; [index] pushes */
};

/*
 * Call it after the full barrier that made the timer far. Pairs with the fence in
 * bounds_begin_pass(): the pass sees the slot, or we see the cleared bound.
 *
 * The leaf comes first, or a pass could restore a parent from children that lack our time. A bound
 * that is low enough already does not end the climb, as the thread that lowered it may be stalled
 * before the next row.
 */
static inline void bounds_lower(struct slot *slot, int64_t due)
{
	struct chunk *chunk = chunk_of(slot);
	struct bundle *bundle = atomic_load_explicit(&chunk->bundle, memory_order_acquire);
	uint32_t leaf = slot_offset(slot) / LEAF_SLOTS;

	bound_lower(&chunk->leaves[leaf], due);
	bound_lower(&chunk->branches[leaf / BRANCH_LEAVES], due);
	bound_lower(&bundle->bounds[chunk->number % BUNDLE_CHUNKS], due);
	bound_lower(&bundle->bound, due);
}

static inline void bounds_prefetch(struct slot *slot)
{
	uint32_t leaf = slot_offset(slot) / LEAF_SLOTS;

	__builtin_prefetch(&chunk_of(slot)->leaves[leaf]);
	__builtin_prefetch(&chunk_of(slot)->branches[leaf / BRANCH_LEAVES]);
}

/* ---- For the holder of the shard's lock ---- */

/* The most nodes of one row that a pass visits. */
#ifndef CHIME_PASS_NODES
#define CHIME_PASS_NODES 256
#endif

/* Makes one pass from the earliest bound on. Returns how many leaves it visited. */
uint32_t refill_step(struct shard *shard, int64_t now);

/* When a runner with nothing better to do should take the next step. */
int64_t refill_wanted_at(struct shard *shard);
