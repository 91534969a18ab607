/*
 * One shard's token, and the earliest deadline that it publishes: store/{token.h,inbox.h,filing.c},
 * recheck_queued() in store/claim.c, core/post.h and core/runner.c.
 *
 * A worker and a producer that tidies contend for the token while others add work. One of them may
 * hold it at a time, and once nothing more can happen the worker must be set to wake in time for
 * every task. Changes to a slot are single steps here, and there is one worker: see slot.pml and
 * sleep.pml.
 *
 *   SCENE        ARM: two threads arm a timer each
 *                LOOK: one thread arms a timer, and another checks shard_earliest()
 *                MOVE: one thread brings a timer forward, and another moves it twice
 *                SPARE: one thread brings a timer forward, and its owner replaces it
 *                SUBMIT: two threads queue a task each
 *   FORWARD_TO   the time that the timer is brought forward to
 *   NOW          the time, which stands still; the deadlines are 1 and 2
 *   KEEPS_ORDER  the worker waits for a shard that is held, rather than pass it over
 */
#define ARM 1
#define MOVE 2
#define SPARE 3
#define SUBMIT 4
#define LOOK 5
#ifndef SCENE
#define SCENE ARM
#endif
#if SCENE == LOOK
#define PRODUCERS 1
#else
#define PRODUCERS 2
#endif
#ifndef FORWARD_TO
#define FORWARD_TO 1
#endif
#ifndef NOW
#define NOW 0
#endif
#ifndef KEEPS_ORDER
#define KEEPS_ORDER 0
#endif

/* Every word of memory starts at zero, so heap_min is kept as its distance from FOREVER. */
#define HEAP_MIN 1
#define HAS_QUEUED 2
#define WORDS 2
#define THREADS 2
#include "memory.pml"

#define FOREVER 3
#define heap_min (FOREVER - memory[HEAP_MIN])
#define own_heap_min (FOREVER - load(HEAP_MIN))

#define HELD 1
#define MISSED 2
#define UNTIDY 4

byte token, holders, inbox, inbox_min = FOREVER, queue;

/* Two slots. In the masks, their bits are 1 and 2. */
byte deadline[2] = FOREVER, key[2] = FOREVER;
#define STARTS_PARKED (SCENE == MOVE || SCENE == SPARE)
byte pending = STARTS_PARKED, linked = STARTS_PARKED;
byte in_inbox;
bool posted;

/* The worker's part of struct idle */
byte until = FOREVER;
bool searching, asleep = true;

#define heap_first min(key[0], key[1])
#define top (key[1] < key[0] -> 1 : 0)
#define bit_of(n) (1 << (n))
#define is_late(n) (pending & bit_of(n) && (SCENE == SUBMIT || deadline[n] < until))

inline summon() {
	d_step { queued = queued || due < until; due = 0 };
	d_step {
		if
		:: queued && !searching && asleep -> searching = true; asleep = false
		:: else
		fi;
		queued = false
	}
}

inline shard_earliest() {
#ifdef BROKEN_READ_ORDER
	due = heap_min;
	due = min(due, inbox_min)
#else
	due = inbox_min;
	due = min(due, heap_min)
#endif
}

/* survey_outlook() */
inline survey(skips_marked) {
	if
	:: skips_marked && token & MISSED -> due = FOREVER
	:: else ->
#if SCENE == SUBMIT
		d_step { queued = memory[HAS_QUEUED]; due = FOREVER }
#else
		shard_earliest()
#endif
	fi
}

inline fold_inbox_min() {
	seen = inbox_min;
	do
	:: seen == FOREVER -> break
	:: else ->
#ifndef BROKEN_FOLD
		if
		:: seen < own_heap_min -> store_with_barrier(HEAP_MIN, FOREVER - seen)
		:: else
		fi;
#endif
		d_step {
			barrier;
			if
			:: inbox_min == seen -> inbox_min = FOREVER
			:: else
			fi;
			seen = inbox_min
		}
	od
}

inline file(n) {
	in_inbox = in_inbox & ~bit_of(n);
	linked = linked & ~bit_of(n) | pending & bit_of(n);
#if SCENE == SUBMIT
	queue = queue | bit_of(n)
#else
	key[n] = (pending & bit_of(n) -> deadline[n] : FOREVER)
#endif
}

inline filing_drain() {
#if SCENE != SUBMIT
	fold_inbox_min();
#endif
	if
	:: inbox -> d_step { barrier; seen = inbox; inbox = 0 }
	:: else -> seen = 0
	fi;
	do
	:: d_step { seen & 1; file(0); seen = seen & 2 }
	:: d_step { seen == 2; file(1); seen = 0 }
	:: else -> break
	od
}

inline token_take_or_mark(mark) {
	d_step {
		barrier;
		holds = !token;
		token = token | (holds -> HELD : mark);
		holders = holders + holds;
		assert(holders == 1)
	}
}

inline publish() {
#if SCENE != SUBMIT
#ifndef BROKEN_NEWS
	d_step { offers = offers || heap_first < own_heap_min };
#endif
	store_release(HEAP_MIN, FOREVER - heap_first)
#else
	skip
#endif
}

#ifdef BROKEN_RELEASE_BARRIER
#define release_barrier true
#else
#define release_barrier barrier
#endif

inline token_release() {
	d_step {
		release_barrier;
#ifndef BROKEN_MISSED
		offers = offers || token & MISSED;
#endif
		holds = (token & UNTIDY) != 0;
		token = 0;
		holders--
	}
}

/* And wake_do_duty() */
inline filing_release() {
	do
	:: publish();
		token_release();
		if
		:: holds -> token_take_or_mark(UNTIDY)
		:: else
		fi;
		if
		:: holds -> filing_drain()
		:: else -> break
		fi
	od;
	if
	:: offers -> offers = false; survey(true); summon()
	:: else
	fi
}

inline recheck_queued() {
	filing_drain();
	if
	:: !queue ->
#ifdef BROKEN_QUEUED_BARRIER
		store_release(HAS_QUEUED, false);
#elif defined(BROKEN_CLEARING)
		skip;
#else
		store_with_barrier(HAS_QUEUED, false);
#endif
		filing_drain();
		if
		:: queue -> store_with_barrier(HAS_QUEUED, true)
		:: else
		fi
	:: else
	fi
}

inline claim_queued() {
	do
	:: d_step { queue; pending = pending & ~(queue & -queue); queue = queue & (queue - 1) };
		if
		:: !queue -> recheck_queued()
		:: else
		fi;
		break
	:: else ->
		recheck_queued();
		if
		:: !queue -> break
		:: else
		fi
	od
}

#define top_is_exact (pending & ~in_inbox & bit_of(top) && heap_first == deadline[top])

inline unlink_top() {
	linked = linked & ~bit_of(top);
	seen = top;
	key[seen] = FOREVER;
	seen = 0
}

/* With exact_top() and filing_correct(). A task is over as soon as it is claimed. */
inline claim_timer() {
	if
	:: inbox_min <= NOW -> filing_drain()
	:: else
	fi;
	do
	:: d_step { linked && !(pending & ~in_inbox & bit_of(top)); unlink_top() }
	:: d_step { linked && pending & ~in_inbox & bit_of(top) && !top_is_exact;
		    seen = top; key[seen] = deadline[seen]; seen = 0 }
	:: d_step { linked && top_is_exact && heap_first <= NOW;
		    pending = pending & ~bit_of(top); unlink_top() };
		break
	:: else -> break
	od
}

#define WAKERS_VARIABLES bool queued; byte due
#define HOLDERS_VARIABLES WAKERS_VARIABLES; bool holds, offers; byte seen

inline rest_sleep() {
	survey(true);
	d_step { asleep = true; until = due; due = 0; queued = false };
	d_step { barrier; searching = !asleep };
	if
	:: blocked && token & MISSED -> due = FOREVER
	:: else -> survey(true)
	fi;
	if
	:: queued || due < until
	:: else -> due = 0; end_asleep: !asleep || until <= NOW
	fi;
	d_step { asleep = false; searching = true; due = 0; queued = false; blocked = false };
	until = FOREVER
}

/* runner_run_one() and work() */
active proctype worker() {
	HOLDERS_VARIABLES;
	bool blocked;

	goto end_asleep;
	do
	:: survey(!KEEPS_ORDER);
		if
		:: queued || due <= NOW ->
			atomic { queued = false; due = 0 };
			token_take_or_mark(MISSED);
			if
			:: holds ->
#if SCENE == SUBMIT
				claim_queued();
#else
				claim_timer();
#endif
				filing_release()
			:: else -> blocked = KEEPS_ORDER
			fi;
			if
			:: blocked -> goto rest
			:: else
			fi
		:: else -> due = 0;
rest:			rest_sleep()
		fi
	od
}

/* filing_tidy() */
active proctype tidier() {
	HOLDERS_VARIABLES;

	token_take_or_mark(UNTIDY);
	if
	:: holds -> filing_drain(); filing_release()
	:: else
	fi
}

/* With inbox_note_pushed_timer(). @pushes says that the caller is the one who set IN_INBOX. */
inline post_timer(n) {
	if
	:: pushes ->
		inbox = inbox | bit_of(n);
#ifndef BROKEN_REREAD
		due = (pending & bit_of(n) -> deadline[n] : FOREVER)
#endif
	:: else
	fi;
	d_step { inbox_min = min(inbox_min, due); pushes = false; posted = SCENE == LOOK };
	summon()
}

inline set_deadline(n) {
	deadline[n] = due;
	pending = pending | bit_of(n);
	is_lazy = linked & ~in_inbox & bit_of(n) && due >= key[n];
	pushes = !is_lazy && !(in_inbox & bit_of(n));
	in_inbox = in_inbox | (is_lazy -> 0 : bit_of(n))
}

inline reset_pending(to) {
	if
	:: d_step { pending & 1; due = to; set_deadline(0) };
		if
		:: is_lazy -> atomic { is_lazy = false; due = 0 }
		:: else -> post_timer(0)
		fi
	:: else
	fi
}

/* vanish() and enter_take_over_spare() */
inline replace() {
	d_step { pending & 1; pending = 0 };
	d_step { due = 1; set_deadline(0) };
	if
	:: is_lazy -> summon()
	:: else -> post_timer(0)
	fi
}

/* The arrivals are taken just as the inbox is, so one word stands for both. */
inline post_queued(n) {
	d_step { pending = pending | bit_of(n); inbox = inbox | bit_of(n) };
	if
	:: !memory[HAS_QUEUED] -> memory[HAS_QUEUED] = true
	:: else
	fi;
	queued = true;
	summon()
}

active [PRODUCERS] proctype producer() {
	WAKERS_VARIABLES;
	byte me = _pid - THREADS - 2;
	bool is_lazy, pushes;

#if SCENE == ARM || SCENE == LOOK
	d_step { due = me + 1; set_deadline(me) };
	post_timer(me)
#elif SCENE == SUBMIT
	post_queued(me)
#else
	if
	:: me == 0 -> reset_pending(FORWARD_TO)
#if SCENE == MOVE
	:: else -> reset_pending(2); reset_pending(1)
#else
	:: else -> end: replace()
#endif
	fi
#endif
}

#if SCENE == LOOK
/* chime_next_deadline(): never too late for a timer that has been armed and not yet claimed. */
active proctype onlooker() {
	byte due;

	posted;
	shard_earliest();
	assert(!(pending & 1) || due <= 1)
}
#endif

active proctype judge() {
	timeout;
	assert(!is_late(0) && !is_late(1) && !token)
}
