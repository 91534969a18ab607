/*
 * Sleeping, waking and handing over: crew/idle.c, crew/crew.c and core/{wake,rest,worker}.c.
 *
 * Producers add timers and queued tasks. Any task may get stuck for good, and the clock may stop at
 * any time. Once nothing more can happen, no task that is due may be waiting, unless the pool has
 * all the workers it may have and every one is stuck. The shards are taken as exact: see token.pml.
 *
 *   WORKERS      .max_workers; there are no core workers
 *   STARTED      how many of them exist at first
 *   TIMERS       up to 2, due at the times 1 and 2
 *   QUEUED       0 or 1
 *   RETIREMENTS  how many keep-alives may run out
 *   FINE         idle_watch(), survey_outlook() and idle_call_one() are not single steps
 */
#ifndef WORKERS
#define WORKERS 2
#endif
#ifndef STARTED
#define STARTED WORKERS
#endif
#ifndef TIMERS
#define TIMERS 2
#endif
#ifndef QUEUED
#define QUEUED 0
#endif
#ifndef RETIREMENTS
#define RETIREMENTS 0
#endif

#ifdef FINE
#define briefly
#else
#define briefly atomic
#endif

#define HAS_QUEUED 1
#define WORDS 1
#define THREADS 1
#include "memory.pml"

#define FOREVER 3
#define AWAKE 0
#define ASLEEP 1
#define CALLED 2
#define NO_POST 2
#define NOBODY WORKERS
#define bit_of(n) (1 << (n))
#define lowest_bit(bits) ((bits) & 1 -> 0 : ((bits) & 2 -> 1 : 2))

byte now, stuck, keep_alives = RETIREMENTS;
byte timers;	/* a bit for each one that is pending */
byte unsettled; /* tasks that have entered and not left */

/* struct idle */
byte until[2] = FOREVER, holders[2] = NOBODY, followers, word[WORKERS + 1];
short searching;

/* struct crew and struct seats, with a bit for each seat */
byte workers = STARTED, taken = bit_of(STARTED) - 1, is_free = bit_of(STARTED) - 1;
bool locked;

#define earliest (timers & 2 -> 1 : (timers & 4 -> 2 : FOREVER))
#define next_earliest (timers == 6 -> 2 : FOREVER)

/* What a thread needs to wake another. They are cleared after use, to keep the states few. */
#define WAKERS_VARIABLES bool queued, unwatched, called, later; byte due, seat, bits

inline wake_is_unwatched() {
	briefly { unwatched = due < until[0]; unwatched = unwatched && due < until[1] }
}

inline survey_outlook() {
	briefly { queued = memory[HAS_QUEUED]; due = earliest }
}

inline forget() {
	d_step { queued = 0; unwatched = 0; called = 0; later = 0; due = 0; seat = 0; bits = 0 }
}

/* Its count of the searcher comes a step later, in summon(). */
inline call() {
	d_step {
		called = word[seat] == ASLEEP;
		word[seat] = (called -> CALLED : word[seat]);
		seat = 0
	}
}

inline call_a_holder() {
	later = until[1] > until[0];
	seat = holders[later];
	call();
	if
	:: !called -> seat = holders[!later]; call()
	:: else
	fi;
	later = 0
}

inline call_a_follower() {
	bits = followers;
	do
	:: d_step { bits && !called; seat = lowest_bit(bits); bits = bits & (bits - 1) }; call()
	:: else -> bits = 0; break
	od
}

inline crew_start(limit, unless_free) {
	d_step {
		!locked;
		if
		:: workers < limit && !(unless_free && is_free) ->
			is_free = is_free | bit_of(lowest_bit(~taken));
			taken = taken | bit_of(lowest_bit(~taken));
			workers++
		:: else
		fi
	}
}

inline grow() {
	if
	:: workers < WORKERS ->
		if
		:: !is_free && (queued || timers) -> crew_start(WORKERS, true)
		:: else
		fi
	:: else
	fi
}

inline idle_call_one() {
	if
	:: queued -> call_a_follower()
	:: else
	fi;
	if
	:: !called -> call_a_holder()
	:: else
	fi;
	if
	:: !called && !queued -> call_a_follower()
	:: else
	fi
}

inline summon() {
	wake_is_unwatched();
	if
	:: (queued || unwatched) && searching <= 0 ->
		briefly { due = 0; unwatched = 0; idle_call_one() };
		if
		:: atomic { called; searching++; forget() }
		:: else -> grow(); forget()
		fi
	:: atomic { else; forget() }
	fi
}

inline enter_count() {
	unsettled++;
	if
	:: !workers -> crew_start(1, false)
	:: else
	fi
}

/* enter_count() and post_queued() */
active proctype submitter() {
	WAKERS_VARIABLES;
#if QUEUED
	enter_count();
#ifdef BROKEN_BARRIER
	store_release(HAS_QUEUED, true);
#else
	store_with_barrier(HAS_QUEUED, true);
#endif
	d_step { queued = true; due = FOREVER };
	summon()
#else
	skip
#endif
}

/* enter_count() and post_timer(), in either order of deadlines */
active proctype armer() {
	WAKERS_VARIABLES;
	byte left = bit_of(TIMERS + 1) - 2;

	do
	:: left ->
		if
		:: left & 2 -> due = 1
		:: left & 4 -> due = 2
		fi;
		enter_count();
		d_step { timers = timers | bit_of(due); left = left & ~bit_of(due) };
		summon()
	:: else -> break
	od
}

inline runner_start_searching() {
	d_step { searching = searching + !is_searching; is_searching = true }
}

inline runner_stop_searching() {
	d_step { searching = searching - is_searching; is_searching = false }
}

inline wake_a_successor() {
	if
	:: searching > 0
	:: else ->
		if
		:: !followers && holders[0] == NOBODY && holders[1] == NOBODY && workers == WORKERS
		:: else -> survey_outlook(); summon()
		fi
	fi
}

inline runner_occupy() {
	is_free = is_free & ~bit_of(me);
	runner_stop_searching();
#ifndef BROKEN_HAND_OVER
	wake_a_successor()
#endif
}

inline take_post(n) {
	d_step {
		if
		:: post == NO_POST && alarm != FOREVER && holders[n] == NOBODY ->
			holders[n] = me;
			post = n
		:: else
		fi
	}
}

inline idle_lie_down() {
	d_step { due = earliest; alarm = next_earliest };
	wake_is_unwatched();
	d_step { alarm = (unwatched -> due : alarm); due = 0; unwatched = 0; word[me] = ASLEEP };
	briefly { take_post(0); take_post(1) };
	d_step {
		if
		:: post == NO_POST -> followers = followers | bit_of(me); alarm = FOREVER
		:: else -> until[post] = alarm
		fi
	}
	searching--
}

/* Goes to get_up where the function returns false. */
inline may_sleep() {
	survey_outlook();
	if
	:: queued -> goto get_up
	:: else
	fi;
	wake_is_unwatched();
	if
	:: unwatched ->
		if
		:: post != NO_POST || holders[0] == NOBODY || holders[1] == NOBODY -> goto get_up
		:: else -> summon()
		fi
	:: else -> forget()
	fi
}

inline idle_get_up() {
	d_step { called = word[me] == CALLED; word[me] = AWAKE; alarm = 0 };
	d_step { searching = searching + !called; called = 0 };
	if
	:: post == NO_POST -> followers = followers & ~bit_of(me)
	:: else ->
#ifndef BROKEN_WATCH
		until[post] = FOREVER;
#endif
		d_step { holders[post] = NOBODY; post = NO_POST }
	fi
}

#define is_needed (workers -> is_free == bit_of(me) && timers : unsettled)

/* crew_leave(), and the end of worker_main() */
inline retire() {
	d_step { !locked; locked = true; workers-- };
	if
	:: is_needed -> d_step { workers++; locked = false }
	:: else ->
		d_step {
			is_free = is_free & ~bit_of(me);
			taken = taken & ~bit_of(me);
			locked = false
		};
		runner_stop_searching();
#ifndef BROKEN_RETIREMENT
		survey_outlook();
		summon();
#endif
		goto end_vacant
	fi
}

/* work(). One process stands for all the threads that take this seat, one after another. */
active [WORKERS] proctype worker() {
	WAKERS_VARIABLES;
	byte me = _pid - 3, post = NO_POST, alarm;
	bool is_searching, expired;

end_vacant:
	taken & bit_of(me);
	do
	:: d_step { earliest <= now; timers = timers & (timers - 1) }; goto claimed
	:: d_step { memory[HAS_QUEUED]; memory[HAS_QUEUED] = false };
claimed:	runner_occupy();
		if
		:: stuck++ -> break
		:: d_step { is_free = is_free | bit_of(me); unsettled-- }
		fi
	:: else ->
		runner_start_searching();
		if
		:: expired -> expired = false; retire()
		:: else ->
			idle_lie_down();
#ifndef BROKEN_LAST_LOOK
			may_sleep();
#endif
end_asleep:		if
			:: word[me] != ASLEEP || alarm <= now
			:: d_step { keep_alives; keep_alives--; expired = true }
			fi;
get_up:			forget();
			idle_get_up()
		fi
	od
}

active proctype clock() {
	do
	:: d_step { now < TIMERS; now++ }
	:: now || QUEUED -> break
	od;
	timeout;
	assert(stuck == WORKERS || !(memory[HAS_QUEUED] || earliest <= now));
	assert(searching == 0)
}
