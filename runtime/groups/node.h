/* SPDX-License-Identifier: MIT */
/*
 * What groups keep beside a slot, for a group and for a member. A group is a timer in the core,
 * which gives it its id, its timeout, its .done and its place in the counts.
 *
 * [outer]: the lock of the group that this is a member of. [own]: this group's. See groups/lock.h.
 */
#ifndef CHIME_GROUPS_NODE_H
#define CHIME_GROUPS_NODE_H

#include "core/pool.h"

#pragma GCC visibility push(hidden)

/* A slot's number plus one, so that zero is none. */
typedef uint32_t slot_ref;

enum group_flag {
	GROUP_FAILS_FAST = 1 << 0,
	GROUP_FIRST_WINS = 1 << 1,
	GROUP_LIMITED = 1 << 2, /* it or an outer group has a .max_running */
	GROUP_SERIAL = 1 << 3,	/* of 1 */

	GROUP_SHARES_LOCK = 1 << 4, /* with the group that it is in, until it ends */
	GROUP_KEEPS = 1 << 5,	    /* until it is released */
	GROUP_PARITY = 1 << 6,	    /* see groups/help.c */

	/* Once set, these stay set. */
	GROUP_CLOSED = 1 << 7,
	GROUP_CANCELLING = 1 << 8, /* no member may join or start */
	GROUP_SWEEPING = 1 << 9,   /* and some thread is going through them */
	GROUP_ENDED = 1 << 10,
	GROUP_CANCELLED = 1 << 11,
	GROUP_TIMED_OUT = 1 << 12,
	GROUP_WON = 1 << 13,
	GROUP_DROPPED = 1 << 14, /* a member was */
};

enum member_mark {
	MARK_PARITY = 1 << 0,
	MARK_SWEPT = 1 << 1,
	MARK_OVERDUE = 1 << 2,	  /* and counted as such in its shard */
	MARK_LACKS_TURN = 1 << 3, /* and counted as such for .queue_capacity */
};

#define HAS_TURN UINT32_MAX

/* [outer] For a task under a limit. */
struct task_node {
	uint32_t order;	   /* in which it asked for its turn; wraps */
	slot_ref waits_in; /* it has its turn in the groups inside this one; or HAS_TURN, or zero */
	int64_t rank;
	slot_ref child, sibling, back; /* see groups/waiters.c */
};

/* [own] */
struct group_node {
	slot_ref members;     /* a list of those that have not ended */
	slot_ref ended;	      /* a list of the kept ones, for chime_group_next() */
	uint32_t kept;	      /* how many that call has yet to return */
	int32_t result;	      /* the winner's, or else the first failure's */
	uint32_t max_running; /* [fixed] */
	uint32_t running;     /* how many have the turn; under a limit of 1, which member has */
	slot_ref waiters;     /* for that turn */
	uint32_t orders;      /* handed out, if this is the outermost group with a limit */
	slot_ref holder;      /* if it is the outermost serial one: whose callback may be called */
	slot_ref deferred;    /* and the last of a list of members whose .done is to follow */
};

struct node {
	_Atomic(struct slot *)
		group;		/* [any] reads; [outer] writes. NULL while it is on no list. */
	slot_ref prev, next;	/* [outer] */
	_Atomic uint32_t lock;	/* [any] */
	_Atomic uint16_t flags; /* [any] reads; [own] writes. enum group_flag */
	uint8_t marks;		/* [outer] enum member_mark */
	union {
		struct task_node as_task;
		struct group_node as_group;
		slot_ref next_deferred; /* [outer] for one that is ending, and needs no first field
					 */
	};
};

_Static_assert(sizeof(struct node) == NODE_SIZE, "a node is a cache line");

/* For a slot that holds a group or a member, or once did. */
static inline struct node *node_of(struct slot *slot)
{
	return atomic_load_explicit(&chunk_of(slot)->nodes, memory_order_acquire) +
	       slot_offset(slot);
}

static inline struct task_node *as_task(struct slot *slot)
{
	return &node_of(slot)->as_task;
}

static inline struct group_node *as_group(struct slot *slot)
{
	return &node_of(slot)->as_group;
}

static inline slot_ref ref_of(struct slot *slot)
{
	return slot_number(slot) + 1;
}

/* @ref is not zero. */
static inline struct slot *slot_at(struct chime_pool *pool, slot_ref ref)
{
	return index_slot(&pool->store.index, ref - 1);
}

static inline struct slot *group_of(struct slot *member)
{
	return atomic_load(&node_of(member)->group);
}

static inline void set_group_of(struct slot *member, struct slot *group)
{
	atomic_store_explicit(&node_of(member)->group, group, memory_order_release);
}

static inline uint32_t group_flags(struct slot *group)
{
	return atomic_load(&node_of(group)->flags);
}

static inline void group_change_flags(struct slot *group, uint32_t set, uint32_t clear)
{
	atomic_store_explicit(&node_of(group)->flags,
			      (uint16_t)((group_flags(group) | set) & ~clear),
			      memory_order_release);
}

/* Pairs with the fence in prepare(): a sweep sees the new member, or that sees these. */
static inline void group_set_flags(struct slot *group, uint32_t flags)
{
	sanitizer_release(&node_of(group)->flags);
	atomic_store(&node_of(group)->flags, (uint16_t)(group_flags(group) | flags));
}

/* For a member that has not left: whether any group that it is in has one of the @flags. */
static inline bool is_in_group_with(struct slot *member, uint32_t flags)
{
	for (struct slot *group = group_of(member); group; group = group_of(group))
		if (group_flags(group) & flags) {
			sanitizer_acquire(&node_of(group)->flags);
			return true;
		}
	return false;
}

#pragma GCC visibility pop

#endif /* CHIME_GROUPS_NODE_H */
