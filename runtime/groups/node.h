/* SPDX-License-Identifier: MIT */
/*
 * What groups keep beside a slot. To the core a group is a timer, which gives it its id, its
 * timeout, its .done and its place in the counts. Its node adds a list of its members and a lock. A
 * member is on that list from before anyone can see it until it has ended, and a group ends only
 * when the list is empty. So whoever has a member in hand can follow the chain of its groups
 * without a lock.
 *
 * [outer]: the lock of the group that this is a member of. [own]: this group's.
 */
#pragma once

#include "workers/pool.h"

/* A slot's number plus one, so that zero is none. */
typedef uint32_t slot_ref;

enum group_flag {
	GROUP_FAILS_FAST = 1 << 0,
	GROUP_FIRST_WINS = 1 << 1,
	GROUP_LIMITED = 1 << 2, /* it or an outer group has a .max_running, or a gate */
	GROUP_SERIAL = 1 << 3,	/* of 1 */

	GROUP_SHARES_LOCK = 1 << 4, /* with the group that it is in, until it ends */
	GROUP_KEEPS = 1 << 5,	    /* until it is released */
	GROUP_PARITY = 1 << 6,	    /* see groups/wait.c */

	/* Once set, these stay set. */
	GROUP_CLOSED = 1 << 7,
	GROUP_SWEEPING = 1 << 8, /* it has stopped, and some thread is cancelling its members */
	GROUP_ENDED = 1 << 9,
	GROUP_DROPPED = 1 << 10, /* a member was */

	GROUP_POSTED = 1 << 15, /* it is over, and its timer is to end it: see groups/end.c */

	/* Why it stopped, unless an outer group did first. No member then joins or starts. */
	GROUP_WON = 1 << 11,
	GROUP_FAILED = 1 << 12,
	GROUP_CANCELLED = 1 << 13,
	GROUP_TIMED_OUT = 1 << 14,
	GROUP_STOPPED = GROUP_WON | GROUP_FAILED | GROUP_CANCELLED | GROUP_TIMED_OUT,
};

enum member_mark {
	MARK_PARITY = 1 << 0,
	MARK_SWEPT = 1 << 1,
	MARK_OVERDUE = 1 << 2,	  /* and counted as such in its shard */
	MARK_LACKS_TURN = 1 << 3, /* and counted as such for .queue_capacity */
	MARK_STARTED = 1 << 4,	  /* its group's gate has let it in, and counts it as active */
	MARK_REMOVED = 1 << 5,	  /* a queued task at that gate, out of its shard's counts */
	MARK_GROUP = 1 << 6,	  /* an inner group that waits there */
};

#define HAS_TURN UINT32_MAX
#define AT_GATE (UINT32_MAX - 1)

/* [outer] For a task under a limit. */
struct task_node {
	uint32_t order; /* in which it asked for its turn; wraps */
	/* The group whose turn it lacks, having those inside; or HAS_TURN, AT_GATE or zero. */
	slot_ref waits_in;
	int64_t rank;
	slot_ref child, sibling, back; /* see groups/limit.c */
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

/* [own] A group's limits on starting: see groups/gate.c. */
struct gate {
	struct task_node entry;		  /* [outer] while its group waits at the gate outside */
	uint32_t max_active, max_waiting; /* UINT32_MAX for any number */
	uint32_t burst;
	int64_t interval;
	/*
	 * When the starts so far would have come, one an interval. A burst can pass CHIME_FOREVER.
	 */
	word_pair paid_until;
	uint32_t active, waiting;
	slot_ref waiters;
	bool is_shut;	    /* its own group has yet to start */
	struct slot *timer; /* [fixed] NULL unless the group was opened with limits */
};

struct node {
	_Atomic(struct slot *) group; /* [any] reads; [outer] writes. NULL if unlisted. */
	slot_ref prev, next;	      /* [outer] */
	_Atomic uint32_t lock;	      /* [any] */
	_Atomic uint16_t flags;	      /* [any] reads; [own] writes. enum group_flag */
	uint8_t marks;		      /* [outer] enum member_mark */
	_Atomic bool has_gate;	      /* [fixed] for a group; it is among its extras */
	union {
		struct task_node as_task;
		struct group_node as_group;
		slot_ref next_deferred; /* [outer] once it is ending, over the first field */
	};
};

_Static_assert(sizeof(struct node) == NODE_SIZE, "a node is a cache line");

/* For a slot that holds a group or a member, or once did. */
static inline struct node *node_of(struct slot *slot)
{
	return (struct node *)atomic_load_explicit(&chunk_of(slot)->sides[SIDE_NODES],
						   memory_order_acquire) +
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

static inline struct node *node_at(struct chime_pool *pool, slot_ref ref)
{
	struct chunk *chunk = index_chunk(&pool->store.index, (ref - 1) >> CHUNK_BITS);

	return (struct node *)atomic_load_explicit(&chunk->sides[SIDE_NODES],
						   memory_order_acquire) +
	       (ref - 1) % CHUNK_SLOTS;
}

static inline bool group_has_gate(struct slot *group)
{
	return atomic_load_explicit(&node_of(group)->has_gate, memory_order_relaxed);
}

static inline struct gate *gate_of(struct slot *group)
{
	return extra_get(slot_extra(group), gate);
}

/* The group whose turn it waits for, or zero. */
static inline slot_ref turn_awaited_by(struct slot *task)
{
	return as_task(task)->waits_in < AT_GATE ? as_task(task)->waits_in : 0;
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

/* Pairs with prepare() in tasks/prepare.c: a sweep sees the new member, or that sees these. */
static inline void group_set_flags(struct slot *group, uint32_t flags)
{
	sanitizer_release(&node_of(group)->flags);
	atomic_store(&node_of(group)->flags, (uint16_t)(group_flags(group) | flags));
}

/* For a member that has not left: whether it is in that group, at any depth. */
static inline bool is_inside(struct slot *member, struct slot *group)
{
	while ((member = group_of(member)) && member != group)
		;
	return member;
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

/* ---- A circular list of members, known by its first. Under their group's lock. ---- */

static inline struct slot *list_last(struct chime_pool *pool, slot_ref first)
{
	return slot_at(pool, node_at(pool, first)->prev);
}

static inline void list_append(struct chime_pool *pool, slot_ref *first, struct slot *member)
{
	struct node *node = node_of(member), *head;
	slot_ref ref = ref_of(member);

	if (!*first) {
		*first = node->prev = node->next = ref;
		return;
	}
	head = node_at(pool, *first);
	node->next = *first;
	node->prev = head->prev;
	node_at(pool, head->prev)->next = ref;
	head->prev = ref;
}

static inline void list_prepend(struct chime_pool *pool, slot_ref *first, struct slot *member)
{
	list_append(pool, first, member);
	*first = ref_of(member);
}

static inline void list_remove(struct chime_pool *pool, slot_ref *first, struct slot *member)
{
	struct node *node = node_of(member);
	slot_ref ref = ref_of(member);

	if (node->next == ref) {
		*first = 0;
		return;
	}
	node_at(pool, node->prev)->next = node->next;
	node_at(pool, node->next)->prev = node->prev;
	if (*first == ref)
		*first = node->next;
}

/*
 * ---- The lock ----
 *
 * It is held for a few steps, never in a callback, and never with a second one. All that is inside
 * a group with a limit shares that group's lock, so a member's turns all change hands at once.
 *
 * A lock is dead, and cannot be taken, unless its group is alive or kept. A group ends only under
 * its lock. So a thread with a stale id can safely try for one, and then check the state word.
 */

enum {
	GROUP_LOCK_DEAD,
	GROUP_LOCK_FREE,
	GROUP_LOCK_HELD,
	GROUP_LOCK_CONTENDED,
};

/* Fails if it is dead. */
bool group_lock_slowly(struct node *lock);

static inline struct node *lock_of(struct node *group)
{
	struct slot *outer;

	while (atomic_load(&group->flags) & GROUP_SHARES_LOCK &&
	       (outer = atomic_load(&group->group)))
		group = node_of(outer);
	return group;
}

/* The lock dies here if its group has ended and is not kept. Waking reads nothing at the word. */
static inline void group_unlock(struct node *lock)
{
	bool dies = (atomic_load(&lock->flags) & (GROUP_ENDED | GROUP_KEEPS)) == GROUP_ENDED;

	sanitizer_release(lock);
	racy_point();
	if (atomic_exchange(&lock->lock, dies ? GROUP_LOCK_DEAD : GROUP_LOCK_FREE) ==
	    GROUP_LOCK_CONTENDED)
		futex_wake(&lock->lock, 1);
	racy_point();
}

/* Locks whatever group is in the slot. NULL if there is none; never for one that has a member. */
static inline struct node *group_lock_any(struct slot *group)
{
	for (struct node *node = node_of(group);;) {
		struct node *lock = lock_of(node);
		uint32_t seen = atomic_load(&lock->lock);
		bool has_it;

		racy_point();
		has_it = (seen == GROUP_LOCK_FREE &&
			  atomic_compare_exchange_strong(&lock->lock, &seen, GROUP_LOCK_HELD)) ||
			 group_lock_slowly(lock);
		if (has_it)
			sanitizer_acquire(lock);
		if (likely(lock_of(node) == lock))
			return has_it ? lock : NULL;
		if (has_it)
			group_unlock(lock);
	}
}

/* For a caller that has seen @id with TASK_GROUP. NULL if it has ended since, unless it is kept. */
static inline struct node *group_lock(struct slot *group, chime_id id)
{
	struct node *lock = group_lock_any(group);

	if (!lock || likely(state_holds(task_state(group), id)))
		return lock;
	group_unlock(lock);
	return NULL;
}

/* Likewise with TASK_MEMBER: locks the group that it is in. NULL if it is on no list by now. */
struct node *member_lock(struct slot *member, chime_id id);
