/*
 * Far timers: one shard's tree of lower bounds, its refill, and its earliest time.
 * shards/{far,timers}.c, and the two words of shards/event_tree.h.
 *
 * Producers arm and reset two timers, while the lock's holder refills, claims and unlocks in any
 * order, with any horizon. No timer may be lost from the tree. A reader of the shard's earliest
 * time must not be late for a call that has returned. One thread's timers must be claimed by
 * deadline, and then in the order of its calls. The tree has leaves, one node and the root. The
 * inbox is left out: see task.pml.
 *
 *   SCENE   RACE: two threads arm a timer each
 *           ORDER: one thread arms both
 *           RESET: one thread arms one, and resets it
 *           REORDER: one thread arms both, and resets the first
 *           TWICE: one thread arms one, and then two reset it
 *   LEAVES  1: the two slots share a leaf; 2: each has its own
 *   LAST    deadlines run from 1 to this: 1 or 2
 *   READER  1: a thread reads the shard's earliest time
 *   STALE   1: a stalled producer, whose timer is gone, lowers the first slot's path
 */
#define RACE 1
#define ORDER 2
#define RESET 3
#define REORDER 4
#define TWICE 5
#ifndef SCENE
#define SCENE RACE
#endif
#ifndef LEAVES
#define LEAVES 2
#endif
#ifndef LAST
#define LAST 2
#endif
#ifndef READER
#define READER 0
#endif
#ifndef STALE
#define STALE 0
#endif
#if SCENE == RACE || SCENE == TWICE
#define PRODUCERS 2
#else
#define PRODUCERS 1
#endif

#define SLOT(n) (1 + (n))
#define LEAF(n) (3 + (n) % LEAVES)
#define NODE 5
#define INCOMING 6
#define SETTLED 7
#define WORDS 7
#define THREADS (1 + PRODUCERS)
#include "memory.pml"

/* A bound is kept as its distance from FOREVER, so that a word of zero means "never". */
#define FOREVER 3
#define bound(word) (FOREVER - load(word))
#define shared_bound(word) (FOREVER - memory[word])

/* A slot is zero, or a pending timer. A heap entry is a copy of it, and sorts as a number. */
#define IN_HEAP 1
#define timer(deadline, sequence) ((deadline) << 3 | (sequence) << 1)
#define NO_ENTRY timer(FOREVER, 0)
#define due_of(t) ((t) >> 3)
#define is_far(t) ((t) && !((t) & IN_HEAP))

byte entry[2] = NO_ENTRY, far = FOREVER;
#define top (entry[1] < entry[0] -> 1 : 0)
#define top_entry min(entry[0], entry[1])

/* What the callers have seen */
byte promised[2] = FOREVER; /* the deadline, from the call's return until the claim */
byte expected[2] = FOREVER; /* the latest that each promise has been during the read */
byte owed[2] = FOREVER;	    /* likewise during the claim */

inline relax(n, to) {
	promised[n] = max(promised[n], to);
	expected[n] = max(expected[n], to);
	owed[n] = max(owed[n], to)
}

/* A load, and a swap if that is later. Bounds only fall in between, or else are cleared. */
inline bound_lower(word, to) {
	if
	:: bound(word) > to -> d_step { barrier; memory[word] = max(memory[word], FOREVER - to) }
	:: else
	fi
}

inline bounds_lower(n, to) {
	bound_lower(LEAF(n), to);
	bound_lower(NODE, to)
}

inline timers_announce(n, to) {
#if defined(BROKEN_ROOT_FIRST)
	bound_lower(INCOMING, to); bound_lower(NODE, to); bound_lower(LEAF(n), to)
#elif defined(BROKEN_STOP_EARLY)
	if
	:: bound(LEAF(n)) > to -> bounds_lower(n, to); bound_lower(INCOMING, to)
	:: else
	fi
#else
	bounds_lower(n, to); bound_lower(INCOMING, to)
#endif
}

inline earliest_fold() {
	do
	:: d_step { bound(INCOMING) != FOREVER; seen = bound(INCOMING) };
#ifdef BROKEN_FOLD
		store_with_barrier(INCOMING, 0);
#endif
		if
		:: seen < bound(SETTLED) -> store_release(SETTLED, FOREVER - seen)
		:: else
		fi;
		if
		:: d_step { barrier && bound(INCOMING) == seen; memory[INCOMING] = 0; seen = 0 };
			break
		:: d_step { barrier && bound(INCOMING) != seen; seen = 0 }
		fi
	:: else -> break
	od
}

/* The budget may run out at any leaf. */
inline collect_leaf(n) {
	if
	:: d_step { bound(LEAF(n)) <= horizon; collected = collected | 1 << n }
	:: d_step { bound(LEAF(n)) <= horizon; is_complete = false }
	:: else
	fi
}

#define is_collected(n) (collected & 1 << (n) % LEAVES)

inline clear_leaf(n) {
	if
	:: is_collected(n) -> store_release(LEAF(n), 0)
	:: else
	fi
}

inline visit_slot(n) {
	do
	:: d_step { is_collected(n) && is_far(load(SLOT(n))); seen = load(SLOT(n)) };
		if
		:: d_step { due_of(seen) > horizon; least = min(least, due_of(seen)); seen = 0 };
			break
		:: d_step {
			due_of(seen) <= horizon && barrier && memory[SLOT(n)] == seen;
			memory[SLOT(n)] = seen | IN_HEAP;
			entry[n] = seen;
			seen = 0
		   };
			break
		:: d_step { due_of(seen) <= horizon && memory[SLOT(n)] != seen; seen = 0 }
		fi
	:: else -> break
	od
}

inline restore(word) {
	bound_lower(word, least);
	least = FOREVER
}

inline refill_step() {
	earliest_fold();
	if
	:: bound(NODE) <= horizon ->
		collect_leaf(0);
#if LEAVES == 2
		collect_leaf(1);
#endif
		store_release(NODE, 0);
		clear_leaf(0);
#if LEAVES == 2
		clear_leaf(1);
#endif
#ifndef BROKEN_CLEAR_BARRIER
		barrier;
#endif
		visit_slot(0);
#if LEAVES == 2
		restore(LEAF(0));
#endif
		visit_slot(1);
		restore(LEAF(1));
		d_step { least = bound(LEAF(0)); collected = 0 };
		least = min(least, bound(LEAF(1)));
		restore(NODE)
	:: else
	fi;
	far = bound(NODE)
}

inline begin_claim() {
	before = top_entry;
	owed[0] = promised[0];
	owed[1] = promised[1]
}

/* With one producer, a slot that sorts first was set by an earlier call or has an earlier time. */
#define was_set_before(a, b) ((a) && ((a) & 6) < ((b) & 6) && due_of(a) <= due_of(b))

inline claim_top() {
	d_step {
		barrier;
		seen = top;
		if
		:: memory[SLOT(seen)] & IN_HEAP ->
			assert(owed[1 - seen] >= due_of(entry[seen]));
			assert(!was_set_before(memory[SLOT(1 - seen)], entry[seen]));
			memory[SLOT(seen)] = 0;
			entry[seen] = NO_ENTRY;
			relax(seen, FOREVER)
		:: else
		fi;
		seen = 0
	}
}

#ifdef BROKEN_TIE
#define is_before_bounds (due_of(top_entry) <= far)
#else
#define is_before_bounds (due_of(top_entry) < far)
#endif

#ifdef BROKEN_SAME_ENTRY
#define stayed_on_top (due_of(top_entry) == due_of(before))
#else
#define stayed_on_top (top_entry == before)
#endif

#ifdef BROKEN_BUDGET
#define covers_top (due_of(before) <= horizon)
#else
#define covers_top (due_of(before) <= horizon && is_complete)
#endif

#define is_on_path(n) \
	(bound(LEAF(n)) <= promised[n] && bound(NODE) <= promised[n] && \
	 min(far, bound(INCOMING)) <= promised[n])
#define is_kept(n) (due_of(entry[n]) <= promised[n] || is_on_path(n))

/* top_is_due() with and without a refill, timers_remove_stale() and timers_publish() */
active proctype holder() {
	byte horizon, collected, seen, before, least = FOREVER;
	bool is_complete;

	do
	:: if
		:: atomic {
			begin_claim();
			is_complete = true;
			if
			:: horizon = 1
			:: horizon = LAST
			fi
		   };
			refill_step();
			if
			:: is_before_bounds || covers_top && stayed_on_top -> claim_top()
			:: true
			fi
		:: d_step { top_entry != NO_ENTRY; begin_claim(); far = min(far, bound(INCOMING)) };
			if
			:: is_before_bounds -> claim_top()
			:: else
			fi
		:: d_step {
			/* timers_remove_stale(), for a top whose timer was reset */
			top_entry != NO_ENTRY && is_far(load(SLOT(top)));
			seen = top;
			least = due_of(load(SLOT(seen)));
			far = min(far, least);
			entry[seen] = NO_ENTRY
		   };
			bounds_lower(seen, least)
		:: store_release(SETTLED, FOREVER - min(far, due_of(top_entry)));
			barrier
		fi;
		d_step {
			assert(is_kept(0) && is_kept(1));
			horizon = 0; seen = 0; before = 0; least = FOREVER;
			is_complete = false; owed[0] = FOREVER; owed[1] = FOREVER
		}
	od
}

inline pick_deadline() {
	if
	:: due = 1
	:: due = LAST
	fi
}

/* Unless another call has moved the timer since. */
inline note_return(n, sequence) {
	d_step {
		promised[n] = (load(SLOT(n)) >> 1 == timer(due, sequence) >> 1 -> due : promised[n]);
		due = 0
	}
}

inline arm(n, sequence) {
	pick_deadline();
#ifdef BROKEN_ARM_BARRIER
	store_release(SLOT(n), timer(due, sequence));
#else
	store_with_barrier(SLOT(n), timer(due, sequence));
#endif
	timers_announce(n, due);
	note_return(n, sequence)
}

bit moved[2]; /* TASK_MOVED */
#ifdef BROKEN_MOVED
#define only_postpones(n) (is_far(memory[SLOT(n)]) && due >= due_of(memory[SLOT(n)]))
#else
#define only_postpones(n) (is_far(memory[SLOT(n)]) && due >= due_of(memory[SLOT(n)]) && !moved[n])
#endif

inline reset(n, sequence) {
	pick_deadline();
	if
	:: d_step { only_postpones(n); memory[SLOT(n)] = timer(due, sequence); relax(n, due) };
		note_return(n, sequence)
	:: d_step {
		memory[SLOT(n)] && !only_postpones(n);
		memory[SLOT(n)] = timer(due, sequence);
		moved[n] = 1;
		relax(n, due)
	   };
		timers_announce(n, due);
		note_return(n, sequence)
	:: d_step { !memory[SLOT(n)]; due = 0 }
	fi
}

active [PRODUCERS] proctype producer() {
	byte due, mine = thread - 1;

#if SCENE == RACE
	arm(mine, 0)
#elif SCENE == TWICE
	if
	:: mine == 0 -> arm(0, 0)
	:: else -> end: promised[0] != FOREVER
	fi;
	reset(0, (1 + mine))
#elif SCENE == RESET
	arm(0, 0);
	reset(0, 1)
#else
	if
	:: mine = 0
	:: mine = 1
	fi;
	arm(mine, 0);
	arm(1 - mine, 1);
#if SCENE == REORDER
	reset(mine, 2)
#endif
#endif
}

active [STALE] proctype stalled_producer() {
	memory[LEAF(0)] = FOREVER - 1;
	memory[NODE] = FOREVER - 1;
	memory[INCOMING] = FOREVER - 1
}

#ifdef BROKEN_READ_ORDER
#define READ_FIRST SETTLED
#define READ_SECOND INCOMING
#else
#define READ_FIRST INCOMING
#define READ_SECOND SETTLED
#endif

/* shard_earliest() */
active [READER] proctype reader() {
	byte due;

end:	do
	:: d_step {
		min(promised[0], promised[1]) != FOREVER;
		due = shared_bound(READ_FIRST);
		expected[0] = promised[0];
		expected[1] = promised[1]
	   };
	   d_step {
		assert(min(due, shared_bound(READ_SECOND)) <= min(expected[0], expected[1]));
		due = 0; expected[0] = FOREVER; expected[1] = FOREVER
	   }
	od
}
