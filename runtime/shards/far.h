/* SPDX-License-Identifier: MIT */
/*
 * The far tier: a tree of lower bounds over a shard's slots. Each node holds a time that no far
 * timer under it is due before. It may be early, never late. tests/model/bounds.pml is the model.
 *
 *   leaf (8 slots) -> branch (128) -> chunk (4,096) -> group (64 chunks) -> the shard's .incoming
 *
 * Any thread lowers a path. Only the holder of the shard's lock raises a node, in a pass: it clears
 * the node, has a barrier, and lowers it again to what it then finds beneath.
 */
#ifndef CHIME_SHARDS_FAR_H
#define CHIME_SHARDS_FAR_H

#include "slots/chunk.h"

#pragma GCC visibility push(hidden)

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

#define GROUP_CHUNKS 64

/* A shard's share of 64 chunk numbers. [index]: the holder of the index's lock. */
struct bound_group {
	_Atomic int64_t bound;		      /* [any] lowers; [lock] clears */
	_Atomic uint64_t members;	      /* [lock] reads; [index] writes */
	struct bound_group *next;	      /* [fixed] */
	uint32_t number;		      /* [fixed] */
	_Atomic int64_t bounds[GROUP_CHUNKS]; /* as .bound */
	struct chunk *chunks[GROUP_CHUNKS];   /* [index] sets each once, before it is a member */
};

struct bounds {
	_Atomic(struct bound_group *) groups; /* [lock] reads; [index] pushes */
};

/*
 * Follows the full barrier that made the timer far. Pairs with the fence in bounds_begin_pass():
 * the pass sees the slot, or we see the cleared bound. It goes leaf first, or a pass could restore
 * a parent from children that lack our time. It looks at every level, as a thread that lowered one
 * may be stalled below the next.
 */
static inline void bounds_lower(struct slot *slot, int64_t due)
{
	struct chunk *chunk = chunk_of(slot);
	struct bound_group *group = atomic_load_explicit(&chunk->group, memory_order_acquire);
	uint32_t leaf = slot_offset(slot) / LEAF_SLOTS;

	bound_lower(&chunk->leaves[leaf], due);
	bound_lower(&chunk->branches[leaf / BRANCH_LEAVES], due);
	bound_lower(&group->bounds[chunk->number % GROUP_CHUNKS], due);
	bound_lower(&group->bound, due);
}

static inline void bounds_prefetch(struct slot *slot)
{
	uint32_t leaf = slot_offset(slot) / LEAF_SLOTS;

	__builtin_prefetch(&chunk_of(slot)->leaves[leaf]);
	__builtin_prefetch(&chunk_of(slot)->branches[leaf / BRANCH_LEAVES]);
}

/* ---- For the holder of the index's lock ---- */

/* The group for the chunk @number, made if need be. NULL if there is no memory. */
struct bound_group *bounds_group_for(struct bounds *bounds, uint32_t number);

/* Both for an empty chunk. A pass that is in progress may still be in one that is unlinked. */
void bounds_link(struct bound_group *group, struct chunk *chunk);
void bounds_unlink(struct chunk *chunk);

void bounds_destroy(struct bounds *bounds);

/* ---- For the holder of the shard's lock ---- */

/* The most nodes of one level that a pass visits. */
#ifndef CHIME_PASS_NODES
#define CHIME_PASS_NODES 256
#endif

#define PASS_GROUPS 32

/* The nodes that a pass has cleared. Each list has room for the children of one more parent. */
struct bounds_pass {
	bool is_complete; /* it has every leaf within the horizon */
	uint32_t group_count, chunk_count, branch_count, leaf_count;
	struct bound_group *groups[PASS_GROUPS];
	uint16_t chunks[CHIME_PASS_NODES + GROUP_CHUNKS]; /* places in .groups, and in the group */
	_Atomic int64_t *branches[CHIME_PASS_NODES + CHUNK_BRANCHES];
	_Atomic int64_t *leaves[CHIME_PASS_NODES + BRANCH_LEAVES];
};

/* The first of a leaf's slots. */
static inline struct slot *leaf_slots(_Atomic int64_t *leaf)
{
	struct chunk *chunk = chunk_of(leaf);

	return &chunk->slots[(leaf - chunk->leaves) * LEAF_SLOTS];
}

#pragma GCC visibility pop

#endif /* CHIME_SHARDS_FAR_H */
