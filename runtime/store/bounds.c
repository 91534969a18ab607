/* SPDX-License-Identifier: MIT */
#include "store/bounds.h"

#include <stdlib.h>

struct bound_group *bounds_group_for(struct bounds *bounds, uint32_t number)
{
	struct bound_group *group = atomic_load(&bounds->groups);

	while (group && group->number != number / GROUP_CHUNKS)
		group = group->next;
	if (group)
		return group;
	group = calloc(1, sizeof(*group));
	if (!group)
		return NULL;
	group->number = number / GROUP_CHUNKS;
	group->next = atomic_load(&bounds->groups);
	atomic_store(&bounds->groups, group);
	return group;
}

void bounds_link(struct bound_group *group, struct chunk *chunk)
{
	uint32_t member = chunk->number % GROUP_CHUNKS;

	if (!group->chunks[member])
		group->chunks[member] = chunk;
	atomic_store(&chunk->group, group);
	atomic_fetch_or(&group->members, BIT(member));
}

void bounds_unlink(struct chunk *chunk)
{
	atomic_fetch_and(&atomic_load(&chunk->group)->members, ~BIT(chunk->number % GROUP_CHUNKS));
}

void bounds_destroy(struct bounds *bounds)
{
	for (struct bound_group *group = atomic_load(&bounds->groups), *next; group; group = next) {
		next = group->next;
		free(group);
	}
}

/* ---- Collecting: a level at a time, so that the cache misses overlap ---- */

static struct chunk *pass_chunk(const struct bounds_pass *pass, uint32_t i)
{
	return pass->groups[pass->chunks[i] / GROUP_CHUNKS]->chunks[pass->chunks[i] % GROUP_CHUNKS];
}

static _Atomic int64_t *pass_chunk_bound(const struct bounds_pass *pass, uint32_t i)
{
	return &pass->groups[pass->chunks[i] / GROUP_CHUNKS]
			->bounds[pass->chunks[i] % GROUP_CHUNKS];
}

static _Atomic int64_t *branch_leaves(_Atomic int64_t *branch)
{
	struct chunk *chunk = chunk_of(branch);

	return &chunk->leaves[(branch - chunk->branches) * BRANCH_LEAVES];
}

/* A chunk's branches are read this many at a time, and only as far as they have been used. */
#define STRIDE 8

/* How many nodes ahead a pass fetches children. */
#define PREFETCH_LEAD 8

/* In these, @limit is an encoded horizon. Which bounds are within it is too random to branch on. */
static void collect_chunks_of(struct bounds_pass *pass, struct bound_group *group, int64_t limit)
{
	uint32_t count = pass->chunk_count, base = pass->group_count * GROUP_CHUNKS;

	for (uint64_t bits = atomic_load(&group->members); bits; bits &= bits - 1) {
		pass->chunks[count] = (uint16_t)(base + lowest_bit(bits));
		count += atomic_load(&group->bounds[lowest_bit(bits)]) >= limit;
	}
	pass->chunk_count = count;
	pass->groups[pass->group_count++] = group;
}

static void collect_chunks(struct bounds_pass *pass, struct bound_group *group, int64_t limit)
{
	for (; group && pass->is_complete; group = group->next) {
		if (atomic_load(&group->bound) < limit)
			continue;
		if (pass->group_count == PASS_GROUPS || pass->chunk_count >= CHIME_PASS_NODES)
			pass->is_complete = false;
		else
			collect_chunks_of(pass, group, limit);
	}
}

ALWAYS_INLINE uint32_t collect(_Atomic int64_t **list, uint32_t count, _Atomic int64_t *children,
			       uint32_t width, int64_t limit)
{
#pragma GCC unroll 16
	for (uint32_t i = 0; i < width; i++) {
		list[count] = &children[i];
		count += atomic_load(&children[i]) >= limit;
	}
	return count;
}

static void prefetch_bounds(_Atomic int64_t *bounds, uint32_t count)
{
	for (uint32_t i = 0; i < count; i += STRIDE)
		__builtin_prefetch(&bounds[i], 1);
}

/* The parents whose children do not fit are left out of the pass, and keep their bounds. */
static void collect_branches(struct bounds_pass *pass, int64_t limit)
{
	uint32_t i = 0, count = 0;

	for (; i < pass->chunk_count && count < CHIME_PASS_NODES; i++) {
		struct chunk *chunk = pass_chunk(pass, i);

		if (i + PREFETCH_LEAD < pass->chunk_count) {
			__builtin_prefetch(&pass_chunk(pass, i + PREFETCH_LEAD)->branches_used);
			prefetch_bounds(pass_chunk(pass, i + PREFETCH_LEAD)->branches,
					CHUNK_BRANCHES);
		}
		for (uint64_t at = 0, used = atomic_load(&chunk->branches_used); at < used;
		     at += STRIDE)
			count = collect(pass->branches, count, &chunk->branches[at], STRIDE, limit);
	}
	pass->is_complete &= i == pass->chunk_count;
	pass->chunk_count = i;
	pass->branch_count = count;
}

static void collect_leaves(struct bounds_pass *pass, int64_t limit)
{
	uint32_t i = 0, count = 0;

	for (; i < pass->branch_count && count < CHIME_PASS_NODES; i++) {
		if (i + PREFETCH_LEAD < pass->branch_count)
			prefetch_bounds(branch_leaves(pass->branches[i + PREFETCH_LEAD]),
					BRANCH_LEAVES);
		count = collect(pass->leaves, count, branch_leaves(pass->branches[i]),
				BRANCH_LEAVES, limit);
	}
	pass->is_complete &= i == pass->branch_count;
	pass->branch_count = i;
	pass->leaf_count = count;
}

static void clear(_Atomic int64_t *bound)
{
	atomic_store_explicit(bound, 0, memory_order_relaxed);
}

void bounds_begin_pass(struct bounds *bounds, int64_t horizon, struct bounds_pass *pass)
{
	int64_t limit = bound_encode(time_min(horizon, TIME_LAST));

	pass->is_complete = true;
	pass->group_count = pass->chunk_count = 0;
	collect_chunks(pass, atomic_load(&bounds->groups), limit);
	collect_branches(pass, limit);
	collect_leaves(pass, limit);
	racy_point();
	for (uint32_t i = 0; i < pass->group_count; i++)
		clear(&pass->groups[i]->bound);
	for (uint32_t i = 0; i < pass->chunk_count; i++)
		clear(pass_chunk_bound(pass, i));
	for (uint32_t i = 0; i < pass->branch_count; i++)
		clear(pass->branches[i]);
	for (uint32_t i = 0; i < pass->leaf_count; i++)
		clear(pass->leaves[i]);
	/* Pairs with bounds_lower(): else a producer could trust a bound whose slots we misread. */
	atomic_thread_fence(memory_order_seq_cst);
	racy_point();
}

/* ---- Restoring. The greatest encoded bound is the earliest time. ---- */

ALWAYS_INLINE int64_t earliest_of(_Atomic int64_t *children, uint32_t width)
{
	int64_t even = 0, odd = 0;

#pragma GCC unroll 8
	for (uint32_t i = 0; i < width; i += 2) {
		even = time_max(even, atomic_load(&children[i]));
		odd = time_max(odd, atomic_load(&children[i + 1]));
	}
	return bound_encode(time_max(even, odd));
}

static int64_t earliest_branch(struct chunk *chunk)
{
	int64_t earliest = CHIME_FOREVER;

	for (uint64_t at = 0, used = atomic_load(&chunk->branches_used); at < used; at += STRIDE)
		earliest = time_min(earliest, earliest_of(&chunk->branches[at], STRIDE));
	return earliest;
}

static int64_t earliest_member(struct bound_group *group)
{
	int64_t most = 0;

	for (uint64_t bits = atomic_load(&group->members); bits; bits &= bits - 1)
		most = time_max(most, atomic_load(&group->bounds[lowest_bit(bits)]));
	return bound_encode(most);
}

int64_t bounds_end_pass(struct bounds *bounds, const struct bounds_pass *pass)
{
	int64_t most = 0;

	for (uint32_t i = 0; i < pass->branch_count; i++)
		bound_lower(pass->branches[i],
			    earliest_of(branch_leaves(pass->branches[i]), BRANCH_LEAVES));
	for (uint32_t i = 0; i < pass->chunk_count; i++)
		bound_lower(pass_chunk_bound(pass, i), earliest_branch(pass_chunk(pass, i)));
	for (uint32_t i = 0; i < pass->group_count; i++)
		bound_lower(&pass->groups[i]->bound, earliest_member(pass->groups[i]));
	for (struct bound_group *group = atomic_load(&bounds->groups); group; group = group->next)
		most = time_max(most, atomic_load(&group->bound));
	return bound_encode(most);
}
