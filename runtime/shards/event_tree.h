/* SPDX-License-Identifier: MIT */
/*
 * A tree of lower bounds over the shards of one priority: no shard under a node needs a runner
 * before the node's time. tests/model/events.pml is the model.
 *
 * Any thread may read a node while another raises it, so a node is two words, and its time is the
 * earlier of them. Producers lower .incoming. A raiser copies .incoming to .settled, clears it, and
 * then stores in .settled what it finds beneath. Readers read .incoming first, so they find a time
 * that is being moved in one word or the other.
 */
#pragma once

#include "sys/clock.h"

#define EVENT_FAN_BITS 3
#define EVENT_FAN (1U << EVENT_FAN_BITS)
#define EVENT_ROWS 4

_Static_assert(CHIME_SHARDS_MAX <= 1 << EVENT_FAN_BITS * EVENT_ROWS, "the tree covers every shard");

struct event_node {
	alignas(CACHE_LINE / 2) _Atomic int64_t incoming; /* [any] lowers; [raiser] clears */
	_Atomic int64_t settled;			  /* [any] reads; [raiser] writes */
	_Atomic bool is_raising;			  /* [any] the raiser's trylock */
	struct event_node *parent;			  /* [fixed] */
};

/* [fixed] Row zero is just above the shards. */
struct event_tree {
	struct event_node *rows[EVENT_ROWS];
	uint32_t top; /* the root's row */
};

static inline struct event_node *event_tree_root(struct event_tree *tree)
{
	return tree->rows[tree->top];
}

static inline int64_t earliest_read(_Atomic int64_t *incoming, _Atomic int64_t *settled)
{
	/* In this order. Pairs with earliest_fold(), which moves the time from one to the other. */
	int64_t time = atomic_load(incoming);

	racy_point();
	return time_min(time, atomic_load(settled));
}

/*
 * Moves @incoming into @settled. Pairs with the producers: one that came before has its time in
 * what the caller reads beneath from here on, and one that comes after lowers @incoming again.
 */
static inline void earliest_fold(_Atomic int64_t *incoming, _Atomic int64_t *settled)
{
	int64_t seen = atomic_load(incoming);

	while (seen != CHIME_FOREVER) {
		if (seen < atomic_load_explicit(settled, memory_order_relaxed))
			atomic_store_explicit(settled, seen, memory_order_release);
		racy_point();
		if (atomic_compare_exchange_weak(incoming, &seen, CHIME_FOREVER))
			break;
	}
}

static inline int64_t event_node_time(struct event_node *node)
{
	return earliest_read(&node->incoming, &node->settled);
}

/* Call it after changing the shard under @node. It checks every row, as bounds_lower() does. */
static inline void event_tree_lower(struct event_node *node, int64_t time)
{
	do {
		racy_point();
		lower_to(&node->incoming, time);
	} while ((node = node->parent));
}
