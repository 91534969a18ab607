/*
 * An event tree over the shards, and a shard's .has_queued: shards/{event_tree.h,search.c,queue.c}.
 *
 * Producers add work to two shards and lower the nodes above them, scanners raise those nodes, and
 * runners take the work. A reader must find that no level of the tree is late for work whose call
 * has returned. Shard 0 is under the lower node. Shard 1 is there too, or directly under the upper
 * one. A shard's earliest time is taken as one exact word: see bounds.pml.
 *
 *   QUEUED    0: the shards get a timer each, due at 1 and 2; 1: shard 0 gets two queued tasks
 *   SIBLINGS  1: both shards are under the lower node
 *   CONTEND   0: each node has a scanner of its own; 1: both scanners raise either node
 */
#ifndef QUEUED
#define QUEUED 0
#endif
#ifndef SIBLINGS
#define SIBLINGS 1
#endif
#ifndef CONTEND
#define CONTEND 0
#endif

#define HAS_QUEUED 1
#define WORDS 1
#define THREADS 1
#include "memory.pml"

#define FOREVER 3
#define LOWER 0
#define UPPER 1
#define NO 0
#define YES 1
#define MAYBE 2
#define bit_of(n) (1 << (n))

byte incoming[2] = FOREVER, settled[2] = FOREVER;
bool locked[2];

/* A bit for each task. Queued ones are in the arrivals, and then in the queue. */
byte waiting, arrivals, queue;
byte returned; /* what the callers have seen */

#ifdef BROKEN_MAYBE_IS_NO
#define has_queued (memory[HAS_QUEUED] == YES)
#else
#define has_queued (memory[HAS_QUEUED] != NO)
#endif

#if QUEUED
#define due_of(task) 1
#define shard_time(n) (n == 0 && has_queued -> 1 : FOREVER)
#define parent_of(task) LOWER
#else
#define due_of(task) (1 + task)
#define shard_time(n) (waiting & bit_of(n) -> due_of(n) : FOREVER)
#define parent_of(task) (task == 0 || SIBLINGS -> LOWER : UPPER)
#endif

inline queue_take_arrivals() {
	if
	:: arrivals -> d_step { barrier; queue = queue | arrivals; arrivals = 0 }
	:: else
	fi
}

inline recheck_if_empty() {
#ifdef BROKEN_NO_MAYBE
	store_with_barrier(HAS_QUEUED, NO);
#elif defined(BROKEN_MAYBE_BARRIER)
	store_release(HAS_QUEUED, MAYBE);
#else
	store_with_barrier(HAS_QUEUED, MAYBE);
#endif
	queue_take_arrivals();
	if
	:: queue -> store_with_barrier(HAS_QUEUED, YES)
#ifdef BROKEN_PLAIN_NO
	:: else -> store_with_barrier(HAS_QUEUED, NO)
#else
	:: else -> store_with_barrier(HAS_QUEUED, (memory[HAS_QUEUED] == YES -> YES : NO))
#endif
	fi
}

/* Whoever holds the shards' locks */
active proctype runner() {
end:	do
#if QUEUED
	:: d_step { queue; waiting = waiting & ~(queue & -queue); queue = queue & (queue - 1) }
	:: !queue && has_queued ->
		queue_take_arrivals();
		if
		:: !queue -> recheck_if_empty()
		:: else
		fi
#else
	:: d_step { waiting & 1; waiting = waiting & ~1 }
	:: d_step { waiting & 2; waiting = waiting & ~2 }
#endif
	od
}

inline lower(node) {
#ifdef BROKEN_TRUSTS_SETTLED
	if
	:: settled[node] > due_of(me) -> incoming[node] = min(incoming[node], due_of(me))
	:: else
	fi
#else
	incoming[node] = min(incoming[node], due_of(me))
#endif
}

/* timers_announce() or queue_push(), with event_tree_lower() */
active [2] proctype producer() {
	byte me = _pid - 2;

	d_step { waiting = waiting | bit_of(me); arrivals = arrivals | QUEUED << me };
#if QUEUED
	if
	:: memory[HAS_QUEUED] != YES -> memory[HAS_QUEUED] = YES
	:: else
	fi;
#endif
#ifdef BROKEN_TOP_FIRST
	lower(UPPER);
#endif
	if
	:: parent_of(me) == LOWER -> lower(LOWER)
	:: else
	fi;
#ifndef BROKEN_TOP_FIRST
	lower(UPPER);
#endif
	returned = returned | bit_of(me)
}

#ifdef BROKEN_READ_ORDER
#define first_word(n) settled[n]
#define second_word(n) incoming[n]
#else
#define first_word(n) incoming[n]
#define second_word(n) settled[n]
#endif

inline earliest_fold(n) {
	do
	:: d_step { incoming[n] != FOREVER; due = incoming[n] };
		settled[n] = min(settled[n], due);
		if
		:: d_step { incoming[n] == due; incoming[n] = FOREVER; due = 0 }; break
		:: d_step { incoming[n] != due; due = 0 }
		fi
	:: else -> break
	od
}

#ifdef BROKEN_NO_LOCK
#define is_free(n) true
#else
#define is_free(n) (!locked[n])
#endif

inline raise_node(n) {
	d_step { is_free(n); locked[n] = true };
	earliest_fold(n);
	if
	:: n == LOWER -> due = shard_time(0)
	:: else -> due = first_word(LOWER); due = min(due, second_word(LOWER))
	fi;
	due = (parent_of(1) == n -> min(due, shard_time(1)) : due);
	d_step { settled[n] = due; due = 0 };
	locked[n] = false
}

#define own_node (_pid % 2)
#define other_node (1 - own_node)

active [2] proctype scanner() {
	byte due;

	do
	:: raise_node(own_node)
#if CONTEND
	:: raise_node(other_node)
#endif
	od
}

#define is_in_time(task) (!(owed & waiting & bit_of(task)) || due <= due_of(task))
#define under(n) (n == UPPER || parent_of(1) == LOWER -> 3 : 1)

inline check_node(n) {
	d_step { returned; owed = returned & under(n); due = first_word(n) };
	d_step { due = min(due, second_word(n)); check() }
}

inline check() {
	assert(is_in_time(0) && is_in_time(1));
	owed = 0;
	due = 0
}

/* A descent reads the upper node, the lower one and a shard, so each must be right by itself. */
active proctype reader() {
	byte owed, due;

end:	do
	:: check_node(UPPER)
	:: check_node(LOWER)
	:: d_step { returned; owed = returned; due = min(shard_time(0), shard_time(1)); check() }
	od
}
