/*
 * A loop with no descriptor: chime_before_wait() in runners/loop.c, and call_wake() in
 * workers/event_loop.c.
 *
 * Three threads queue a task, arm timers, and end the pool; any of them may stay away. The
 * clock may stop at any time. Once nothing more can happen, the loop may not be asleep on a task
 * that is due, or on a pool that has terminated. No sleep gets a second .wake. Shards are taken as
 * exact: see events.pml.
 *
 *   TIMERS  up to 2, due at the times 1 and 2
 */
#ifndef TIMERS
#define TIMERS 2
#endif

#define SLEEPS_UNTIL 1
#define WORDS 1
#define THREADS 1
#include "memory.pml"

/* As a time to sleep until, NONE is the loop being awake. As a need, it is "at once". */
#define NONE 0
#define FOREVER 3

byte now;
byte timers;	  /* a bit for each one that is pending */
byte callers = 2; /* that have yet to return */
bool queued, terminated;
bool is_woken; /* the program's own event, which .wake sets */
bool may_wake; /* no call has taken this sleep's .wake */

#define earliest (timers & 2 -> 1 : (timers & 4 -> 2 : FOREVER))

inline loop_wake_time(time) {
	time = (terminated -> NONE : FOREVER);
	time = min(time, earliest);
	time = (queued -> NONE : time)
}

inline chime_before_wait() {
	loop_wake_time(alarm);
	if
	:: alarm > now ->
#ifdef BROKEN_BARRIER
		atomic { store_release(SLEEPS_UNTIL, alarm); may_wake = true };
#else
		atomic { store_with_barrier(SLEEPS_UNTIL, alarm); may_wake = true };
#endif
#ifdef BROKEN_SECOND_LOOK
		needed = alarm;
#else
		loop_wake_time(needed);
#endif
		if
		:: needed < alarm && needed <= now ->
			store_with_barrier(SLEEPS_UNTIL, NONE);
			alarm = NONE
#ifndef BROKEN_SOONER
		:: needed < alarm && needed > now -> alarm = needed
#endif
		:: else
		fi;
		needed = 0
	:: else
	fi
}

active proctype loop() {
	byte alarm, needed;

	do
	:: chime_before_wait();
end_asleep:	d_step { is_woken || alarm <= now; is_woken = false; alarm = 0 };
		/* chime_run() */
		if
		:: load(SLEEPS_UNTIL) != NONE -> store_release(SLEEPS_UNTIL, NONE)
		:: else
		fi;
		if
		:: d_step { queued; queued = false }
		:: d_step { earliest <= now; timers = timers & (timers - 1) }
		:: atomic { !queued && earliest > now && terminated; terminated = false }; break
		:: else
		fi
	od
}

#ifdef BROKEN_SWAP
#define has_changed false
#else
#define has_changed (memory[SLEEPS_UNTIL] != until)
#endif

inline call_wake(due) {
	until = memory[SLEEPS_UNTIL];
	do
	:: due < until ->
		d_step {
			if
			:: has_changed -> until = memory[SLEEPS_UNTIL]
			:: else ->
				assert(may_wake);
				may_wake = false;
				memory[SLEEPS_UNTIL] = NONE;
				until = NONE;
				has_swapped = true
			fi
		}
	:: else -> break
	od;
	atomic { is_woken = is_woken || has_swapped; has_swapped = false; until = 0 }
}

active proctype submitter() {
	byte until;
	bool has_swapped;

	if
	:: queued = true; call_wake(NONE)
	:: skip
	fi;
	callers--
}

active proctype armer() {
	byte until, deadline, left = (2 << TIMERS) - 2;
	bool has_swapped;

	do
	:: left ->
		if
		:: left & 2 -> deadline = 1
		:: left & 4 -> deadline = 2
		fi;
		d_step { timers = timers | 1 << deadline; left = left & ~(1 << deadline) };
		call_wake(deadline)
	:: atomic { deadline = 0; left = 0; callers-- }; break
	od
}

/* finish() in tasks/shutdown.c, after a shutdown that has dropped the timers */
active proctype terminator() {
	byte until;
	bool has_swapped;

	if
	:: skip
	:: d_step { !callers; timers = 0 };
#ifdef BROKEN_TERMINATION
		call_wake(NONE);
		terminated = true
#else
		terminated = true;
		call_wake(NONE)
#endif
	fi
}

active proctype clock() {
	do
	:: d_step { now < TIMERS; now++ }
	:: break
	od;
	timeout;
	assert(!queued && earliest > now && !terminated)
}
