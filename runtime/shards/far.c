/* SPDX-License-Identifier: MIT */
/* See far.h. Bounds are stored encoded, so the greatest value is the earliest time. */
#include "shards/far.h"

#include "shards/timers.h"

/* ---- Beginning a pass: a row at a time, so that the cache misses overlap ---- */

#define PASS_BUNDLES 32

/* The nodes that a pass has cleared. Each list has room for the children of one more parent. */
struct bounds_pass {
	bool is_complete; /* it has every leaf within the horizon */
	uint32_t bundle_count, chunk_count, branch_count, leaf_count;
	struct bundle *bundles[PASS_BUNDLES];
	uint16_t chunks[CHIME_PASS_NODES + BUNDLE_CHUNKS]; /* places in .bundles, and within */
	_Atomic int64_t *branches[CHIME_PASS_NODES + CHUNK_BRANCHES];
	_Atomic int64_t *leaves[CHIME_PASS_NODES + BRANCH_LEAVES];
};

/* The first of a leaf's slots. */
static inline struct slot *leaf_slots(_Atomic int64_t *leaf)
{
	struct chunk *chunk = chunk_of(leaf);

	return &chunk->slots[(leaf - chunk->leaves) * LEAF_SLOTS];
}

static struct chunk *pass_chunk(const struct bounds_pass *pass, uint32_t i)
{
	/* NOLINTNEXTLINE(clang-analyzer-core.Undefined*): the first .chunk_count are set */
	return pass->bundles[pass->chunks[i] / BUNDLE_CHUNKS]
		->chunks[pass->chunks[i] % BUNDLE_CHUNKS];
}

static _Atomic int64_t *pass_chunk_bound(const struct bounds_pass *pass, uint32_t i)
{
	return &pass->bundles[pass->chunks[i] / BUNDLE_CHUNKS]
			->bounds[pass->chunks[i] % BUNDLE_CHUNKS];
}

static _Atomic int64_t *branch_leaves(_Atomic int64_t *branch)
{
	struct chunk *chunk = chunk_of(branch);

	return &chunk->leaves[(branch - chunk->branches) * BRANCH_LEAVES];
}

/* A chunk's branches are read this many at a time, and only as far as they have been used. */
#define STRIDE 8

/* How many nodes ahead a pass fetches children. */
#define NODES_AHEAD 8

/* @cutoff is the encoded horizon. Which bounds are within it is too random to branch on. */
static void collect_chunks_of(struct bounds_pass *pass, struct bundle *bundle, int64_t cutoff)
{
	uint32_t count = pass->chunk_count, base = pass->bundle_count * BUNDLE_CHUNKS;

	for (uint64_t bits = atomic_load(&bundle->linked); bits; bits &= bits - 1) {
		pass->chunks[count] = (uint16_t)(base + lowest_bit(bits));
		count += atomic_load(&bundle->bounds[lowest_bit(bits)]) >= cutoff;
	}
	pass->chunk_count = count;
	pass->bundles[pass->bundle_count++] = bundle;
}

static void collect_chunks(struct bounds_pass *pass, struct bundle *bundle, int64_t cutoff)
{
	for (; bundle && pass->is_complete; bundle = bundle->next) {
		if (atomic_load(&bundle->bound) < cutoff)
			continue;
		if (pass->bundle_count == PASS_BUNDLES || pass->chunk_count >= CHIME_PASS_NODES)
			pass->is_complete = false;
		else
			collect_chunks_of(pass, bundle, cutoff);
	}
}

ALWAYS_INLINE uint32_t collect(_Atomic int64_t **list, uint32_t count, _Atomic int64_t *children,
			       uint32_t width, int64_t cutoff)
{
#pragma GCC unroll 16
	for (uint32_t i = 0; i < width; i++) {
		list[count] = &children[i];
		count += atomic_load(&children[i]) >= cutoff;
	}
	return count;
}

static void prefetch_bounds(_Atomic int64_t *bounds, uint32_t count)
{
	for (uint32_t i = 0; i < count; i += STRIDE)
		__builtin_prefetch(&bounds[i], 1);
}

/* The parents whose children do not fit are left out of the pass, and keep their bounds. */
static void collect_branches(struct bounds_pass *pass, int64_t cutoff)
{
	uint32_t i = 0, count = 0;

	for (; i < pass->chunk_count && count < CHIME_PASS_NODES; i++) {
		struct chunk *chunk = pass_chunk(pass, i);

		if (i + NODES_AHEAD < pass->chunk_count) {
			__builtin_prefetch(&pass_chunk(pass, i + NODES_AHEAD)->branches_used);
			prefetch_bounds(pass_chunk(pass, i + NODES_AHEAD)->branches,
					CHUNK_BRANCHES);
		}
		for (uint64_t at = 0, used = atomic_load(&chunk->branches_used); at < used;
		     at += STRIDE)
			count = collect(pass->branches, count, &chunk->branches[at], STRIDE,
					cutoff);
	}
	pass->is_complete &= i == pass->chunk_count;
	pass->chunk_count = i;
	pass->branch_count = count;
}

static void collect_leaves(struct bounds_pass *pass, int64_t cutoff)
{
	uint32_t i = 0, count = 0;

	for (; i < pass->branch_count && count < CHIME_PASS_NODES; i++) {
		if (i + NODES_AHEAD < pass->branch_count)
			prefetch_bounds(branch_leaves(pass->branches[i + NODES_AHEAD]),
					BRANCH_LEAVES);
		count = collect(pass->leaves, count, branch_leaves(pass->branches[i]),
				BRANCH_LEAVES, cutoff);
	}
	pass->is_complete &= i == pass->branch_count;
	pass->branch_count = i;
	pass->leaf_count = count;
}

static void clear(_Atomic int64_t *bound)
{
	atomic_store_explicit(bound, 0, memory_order_relaxed);
}

/* Clears the nodes within @horizon. The caller must then lower each leaf to its far timers. */
static void bounds_begin_pass(struct bounds *bounds, int64_t horizon, struct bounds_pass *pass)
{
	int64_t cutoff = bound_encode(time_min(horizon, TIME_LAST));

	pass->is_complete = true;
	pass->bundle_count = pass->chunk_count = 0;
	collect_chunks(pass, atomic_load(&bounds->bundles), cutoff);
	collect_branches(pass, cutoff);
	collect_leaves(pass, cutoff);
	racy_point();
	for (uint32_t i = 0; i < pass->bundle_count; i++)
		clear(&pass->bundles[i]->bound);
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

/* ---- Ending a pass ---- */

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

static int64_t earliest_chunk(struct bundle *bundle)
{
	int64_t most = 0;

	for (uint64_t bits = atomic_load(&bundle->linked); bits; bits &= bits - 1)
		most = time_max(most, atomic_load(&bundle->bounds[lowest_bit(bits)]));
	return bound_encode(most);
}

/* Restores the nodes above the leaves. Returns the bound of the whole tree. */
static int64_t bounds_end_pass(struct bounds *bounds, const struct bounds_pass *pass)
{
	int64_t most = 0;

	for (uint32_t i = 0; i < pass->branch_count; i++)
		bound_lower(pass->branches[i],
			    earliest_of(branch_leaves(pass->branches[i]), BRANCH_LEAVES));
	for (uint32_t i = 0; i < pass->chunk_count; i++)
		bound_lower(pass_chunk_bound(pass, i), earliest_branch(pass_chunk(pass, i)));
	for (uint32_t i = 0; i < pass->bundle_count; i++)
		bound_lower(&pass->bundles[i]->bound, earliest_chunk(pass->bundles[i]));
	for (struct bundle *bundle = atomic_load(&bounds->bundles); bundle; bundle = bundle->next)
		most = time_max(most, atomic_load(&bundle->bound));
	return bound_encode(most);
}

/* ---- Refilling the heap ---- */

/*
 * A step is one pass up to a horizon, which lies .window beyond the earliest bound. If that bound
 * is near, the pass promotes the timers that it finds, and the window adapts to find a hundred or
 * two. Otherwise the step is a search: it only raises stale bounds, and the window grows until it
 * takes in a real timer.
 *
 * Correctness needs a step only when a bound has come. Earlier steps keep timers punctual, and save
 * wake-ups. One is wanted at once if the last was cut short (.unfinished), or if the next wake-up
 * would be for a bound that may be stale: one beyond .scanned, and not .verified.
 */

/* The heap is refilled ahead of time while it has fewer entries than this. */
#define HEAP_LOW (2 * CHIME_PASS_NODES)

/* A timer that is further off than this, and than twice the look-ahead, stays far. */
#define NEAR (16 * CHIME_MS)

/* How many leaves ahead a pass fetches slots. */
#define LEAVES_AHEAD 4

struct refill {
	struct heap *heap;
	int64_t horizon;
	bool promotes;	/* otherwise it only searches for a real timer */
	uint32_t found; /* timers within the horizon */
};

/*
 * The slot may still have a stale entry, from before a reset. The sequence number is read after the
 * promotion: a reset that changes it from then on also makes the new entry stale.
 */
static void insert(struct heap *heap, struct slot *slot, uint64_t state, int64_t due)
{
	if (unlikely(state & TASK_IN_INBOX) && heap_contains(heap, slot))
		heap_remove(heap, slot);
	heap_push(heap, heap_entry_make(due, task_sequence(slot, state), slot));
}

/* Returns when the slot's timer is due if it stays far, or else CHIME_FOREVER. */
static int64_t visit_slot(struct refill *refill, struct slot *slot)
{
	for (;;) {
		struct snapshot seen = task_read(slot);
		int64_t due;

		if (!state_is_far(seen.state))
			return CHIME_FOREVER;
		due = task_due(slot, seen);
		if (due > refill->horizon)
			return due;
		refill->found++;
		if (!refill->promotes)
			return due;
		if (task_promote(slot, seen)) {
			insert(refill->heap, slot, seen.state, due);
			return CHIME_FOREVER;
		}
	}
}

/* Which slots hold a timer to promote is random, so they are picked out without a branch. */
static void visit_leaf(struct refill *refill, _Atomic int64_t *leaf)
{
	struct slot *slots = leaf_slots(leaf);
	int64_t earliest = CHIME_FOREVER;
	uint32_t candidates = 0;

#pragma GCC unroll 8
	for (uint32_t i = 0; i < LEAF_SLOTS; i++) {
		struct snapshot seen = task_read(&slots[i]);
		uint32_t is_far = state_is_far(seen.state);
		uint32_t is_candidate = is_far & ((seen.deadline <= refill->horizon) |
						  !!(seen.state & TASK_SPREAD));
		int64_t counts = -(int64_t)(is_far & ~is_candidate);

		candidates |= is_candidate << i;
		earliest = time_min(earliest, (seen.deadline & counts) | (CHIME_FOREVER & ~counts));
	}
	for (; candidates; candidates &= candidates - 1)
		earliest = time_min(earliest, visit_slot(refill, &slots[lowest_bit(candidates)]));
	bound_lower(leaf, earliest);
}

static void prefetch_leaf(_Atomic int64_t *leaf)
{
	struct slot *slots = leaf_slots(leaf);

	for (uint32_t i = 0; i < LEAF_SLOTS; i += 2)
		__builtin_prefetch(&slots[i], 1);
	__builtin_prefetch(&slot_field(slots, sequence));
	__builtin_prefetch(&slot_field(slots, heap_index), 1);
}

static void visit_leaves(struct refill *refill, const struct bounds_pass *pass)
{
	for (uint32_t i = 0; i < pass->leaf_count + LEAVES_AHEAD; i++) {
		if (i < pass->leaf_count)
			prefetch_leaf(pass->leaves[i]);
		if (i >= LEAVES_AHEAD)
			visit_leaf(refill, pass->leaves[i - LEAVES_AHEAD]);
	}
}

static void widen(struct timers *timers, int64_t factor)
{
	if (timers->window < CHIME_FOREVER / 8)
		timers->window = factor * timers->window + 1;
}

/* The window narrows if it took in too many timers, or the heap had enough already. */
static void adapt_to_promotion(struct timers *timers, const struct refill *refill, bool is_complete,
			       int64_t from, bool is_surplus)
{
	if (refill->found > CHIME_PASS_NODES * 3 / 4 || is_surplus)
		timers->window = time_max(refill->horizon - from, 0) / 2;
	else if (is_complete && 3 * refill->found < CHIME_PASS_NODES &&
		 refill->horizon - from == timers->window)
		widen(timers, refill->found ? 2 : 4);
	timers->scanned = is_complete ? refill->horizon : TIME_NONE;
	timers->unfinished = !is_complete;
}

/* After a complete pass, a bound within the horizon is real: its timer was armed just now. */
static void adapt_to_search(struct timers *timers, const struct refill *refill, bool is_complete)
{
	timers->unfinished = false;
	if (refill->found || (is_complete && timers->far <= refill->horizon)) {
		timers->verified = timers->far;
		timers->window /= 2;
	} else if (is_complete) {
		widen(timers, 4);
	}
}

uint32_t refill_step(struct shard *shard, int64_t now)
{
	struct timers *timers = &shard->timers;
	int64_t far = time_min(timers->far, atomic_load(&shard->incoming));
	int64_t near_until =
		time_min(time_add(now, time_max(2 * refill_look_ahead(shard), NEAR)), TIME_LAST);
	struct refill refill = { .heap = &timers->heap, .promotes = far <= near_until };
	bool is_low = timers->heap.size < HEAP_LOW, is_behind = far <= timers->scanned;
	/* New timers keep the bound before .scanned, and must not hold the horizon back. */
	int64_t from = refill.promotes && is_low && is_behind ? timers->scanned : far;
	struct bounds_pass pass;

	ASSERT(shard_is_locked(shard));
	refill.horizon =
		time_min(time_add(from, timers->window), refill.promotes ? near_until : TIME_LAST);
	earliest_fold(&shard->incoming, &shard->settled);
	bounds_begin_pass(&timers->bounds, refill.horizon, &pass);
	visit_leaves(&refill, &pass);
	timers->far = bounds_end_pass(&timers->bounds, &pass);
	if (refill.promotes)
		adapt_to_promotion(timers, &refill, pass.is_complete, from, is_behind && !is_low);
	else
		adapt_to_search(timers, &refill, pass.is_complete);
	return pass.leaf_count;
}

/* Whether the next wake-up would be for a bound that may well be stale. */
static bool is_in_doubt(struct timers *timers)
{
	return timers->far <= heap_first(&timers->heap) && timers->far > timers->scanned &&
	       timers->far != timers->verified;
}

int64_t refill_wanted_at(struct shard *shard)
{
	struct timers *timers = &shard->timers;
	int64_t look_ahead;

	if (timers->far == CHIME_FOREVER)
		return CHIME_FOREVER;
	if (timers->unfinished || is_in_doubt(timers))
		return 0;
	look_ahead = refill_look_ahead(shard);
	if (!look_ahead || timers->heap.size >= HEAP_LOW || timers->scanned == TIME_LAST)
		return CHIME_FOREVER;
	return time_max(time_max(timers->far, timers->scanned) - look_ahead, 0);
}
