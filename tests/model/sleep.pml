/*
 * Sleeping, waking and handing over: workers/{wake,threads}.c and runners/{sleep,worker}.c.
 *
 * Producers add timers and queued tasks. Any task may get stuck for good, and the clock may stop at
 * any time. Once nothing more can happen, no task that is due may be waiting, unless the pool has
 * all the workers it may have and every one is stuck. Shards are taken as exact: see events.pml.
 *
 *   WORKERS      .max_workers; there are no core workers
 *   STARTED      how many of them exist at first
 *   TIMERS       up to 2, due at the times 1 and 2
 *   QUEUED       0 or 1
 *   RETIREMENTS  how many keep-alives may run out
 *   BACKOFFS     how often a worker may back off
 *   FOLLOWS      whether a task's end may queue another, and then call a .done or a hook
 *   FINE         idle_next_wake(), scan_next_event() and unpark_one() are not single steps
 *   STALLS       if it is set, nor is unpark(), and so many producers may stop in it for good.
 *                Their own tasks may then wait, but no others.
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
#ifndef BACKOFFS
#define BACKOFFS 0
#endif
#ifndef FOLLOWS
#define FOLLOWS 0
#endif

#ifdef FINE
#define briefly
#else
#define briefly atomic
#endif

#if defined(FINE) || defined(STALLS)
#define unparking
#else
#define unparking atomic
#endif

#define HAS_QUEUED 1
#define WORDS 1
#define THREADS 1
#include "memory.pml"

#define FOREVER 3
#define AWAKE 0
#define PARKED 1
#define WAKING 2
#define NOTIFIED 3
#define FOLLOWER 2
#define NOBODY WORKERS
#define SUBMITTER 1
#define FIRST_WORKER 3
#define bit_of(n) (1 << (n))
#define lowest_bit(bits) ((bits) & 1 -> 0 : ((bits) & 2 -> 1 : 2))

byte now, stuck, keep_alives = RETIREMENTS, backoffs = BACKOFFS;
bool follows = FOLLOWS;
byte timers;	/* a bit for each one that is pending */
byte unsettled; /* tasks that are counted in and not out */

/* struct idle */
byte until[2] = FOREVER, timed[2] = NOBODY, followers, word[WORKERS + 1];
short searching, sleepers; /* the halves of .runners */

/* struct worker_set and struct runner_records, with a bit for each record */
byte workers = STARTED, taken = bit_of(STARTED) - 1, is_free = bit_of(STARTED) - 1;
bool locked;

#define earliest (timers & 2 -> 1 : (timers & 4 -> 2 : FOREVER))
#define next_earliest (timers == 6 -> 2 : FOREVER)

/* What a thread needs to wake another. They are cleared after use, to keep the states few. */
#define WAKERS_VARIABLES bool queued, unwatched, may_help, notified, later; byte due, slot, bits

inline wake_is_unwatched() {
	briefly { unwatched = due < until[0]; unwatched = unwatched && due < until[1] }
}

inline scan_next_event() {
	briefly { queued = memory[HAS_QUEUED]; due = earliest }
}

inline forget() {
	d_step { queued = 0; unwatched = 0; notified = 0; later = 0; due = 0; slot = 0; bits = 0 }
}

#ifdef STALLS
byte stalls = STALLS;
byte asleep;		  /* a bit for each worker that is in the kernel */
byte wakers[WORKERS + 1]; /* a bit for each thread that has read the number of this WAKING */
byte arming;		  /* the bit of the timer whose call is in progress */
byte excused;		  /* the stalled producers' timers, and bit 0 for the queued task */

inline may_stall() {
	if
	:: stalls && _pid < FIRST_WORKER ->
		stalls--;
		excused = excused | (_pid == SUBMITTER -> 1 : arming);
		goto stalled
	:: skip
	fi
}

#ifdef BROKEN_REPEAT
#define needs_waking (word[slot] == PARKED)
#else
#define needs_waking (word[slot] == PARKED || word[slot] == WAKING)
#endif

#ifdef BROKEN_NUMBER
#define is_same_waking (word[slot] == WAKING)
#else
#define is_same_waking (word[slot] == WAKING && wakers[slot] & bit_of(_pid))
#endif

inline unpark() {
	if
	:: atomic {
		needs_waking;
		word[slot] = WAKING;
		wakers[slot] = wakers[slot] | bit_of(_pid);
		may_stall()
	   };
		atomic { asleep = asleep & ~bit_of(slot); may_stall() };
		if
		:: atomic { is_same_waking; word[slot] = NOTIFIED; may_stall() }; searching++
		:: !is_same_waking
		fi;
		atomic { wakers[slot] = wakers[slot] & ~bit_of(_pid); notified = true; slot = 0 }
	:: d_step { !needs_waking; notified = word[slot] == WAKING; slot = 0 }
	fi
}

#define end_of_thread stalled: skip
#define count_searcher skip
#define is_woken (!(asleep & bit_of(me)))
#define forget_wakers asleep = asleep & ~bit_of(me); wakers[me] = 0
#else
/* Through WAKING in one step. Its count of the searcher comes a step later, in find_a_thread(). */
inline unpark() {
	d_step {
		notified = word[slot] == PARKED;
		word[slot] = (notified -> NOTIFIED : word[slot]);
		slot = 0
	}
}

#define excused 0
#define end_of_thread
#define count_searcher searching++
#define is_woken (word[me] != PARKED)
#define forget_wakers skip
#endif

inline unpark_timed_waiter() {
	later = until[1] > until[0];
	slot = timed[later];
	unpark();
	if
	:: !notified -> slot = timed[!later]; unpark()
	:: else
	fi;
	later = 0
}

inline unpark_follower() {
	bits = followers;
	do
	:: d_step { bits && !notified; slot = lowest_bit(bits); bits = bits & (bits - 1) }; unpark()
	:: else -> bits = 0; break
	od
}

inline worker_set_start(limit, unless_free) {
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
		:: workers && !is_free && (queued || timers) -> worker_set_start(WORKERS, true)
		:: else
		fi
	:: else
	fi
}

inline unpark_one() {
	if
	:: queued -> unpark_follower()
	:: else
	fi;
	if
	:: !notified -> unpark_timed_waiter()
	:: else
	fi;
	if
	:: !notified && !queued -> unpark_follower()
	:: else
	fi
}

inline find_a_thread() {
	wake_is_unwatched();
	if
	:: (queued || unwatched) && searching <= 0 ->
		unparking { due = 0; unwatched = 0; unpark_one() };
		if
		:: atomic { notified; count_searcher; forget() }
		:: else -> grow(); forget()
		fi
	:: atomic { else; forget() }
	fi
}

inline wake_may_help() {
	if
	:: searching > 0
	:: atomic { else; may_help = sleepers > 0 } -> may_help = may_help || workers < WORKERS
	fi
}

inline wake_for_work() {
	wake_may_help();
	if
	:: atomic { may_help; may_help = false } -> find_a_thread()
	:: atomic { else; forget() }
	fi
}

inline submit_count_in() {
	unsettled++;
	if
	:: !workers -> worker_set_start(1, false)
	:: else
	fi
}

/* submit_count_in() and enqueue_task() */
active proctype submitter() {
	WAKERS_VARIABLES;
#if QUEUED
	submit_count_in();
#ifdef BROKEN_BARRIER
	store_release(HAS_QUEUED, true);
#else
	store_with_barrier(HAS_QUEUED, true);
#endif
	d_step { queued = true; due = FOREVER };
	wake_for_work();
#else
	skip;
#endif
	end_of_thread
}

/* submit_count_in() and enqueue_timer(), in either order of deadlines */
active proctype armer() {
	WAKERS_VARIABLES;
	byte left = bit_of(TIMERS + 1) - 2;

	do
	:: left ->
		if
		:: left & 2 -> due = 1
		:: left & 4 -> due = 2
		fi;
		submit_count_in();
		d_step { timers = timers | bit_of(due); left = left & ~bit_of(due) };
#ifdef STALLS
		arming = bit_of(due);
#endif
		wake_for_work()
	:: else -> break
	od;
	end_of_thread
}

inline runner_start_searching() {
	d_step { searching = searching + !is_searching; is_searching = true }
}

inline runner_stop_searching() {
	d_step { searching = searching - is_searching; is_searching = false }
}

inline wake_a_successor() {
	wake_may_help();
	if
	:: atomic { may_help; may_help = false } -> scan_next_event(); find_a_thread()
	:: else
	fi
}

inline runner_become_busy() {
	runner_stop_searching();
	is_free = is_free & ~bit_of(me);
#ifndef BROKEN_HAND_OVER
	wake_a_successor()
#endif
}

inline become_timed_waiter(n) {
	d_step {
		if
		:: timed_waiter == FOLLOWER && alarm != FOREVER && timed[n] == NOBODY ->
			timed[n] = me;
			timed_waiter = n
		:: else
		fi
	}
}

inline idle_enter() {
	d_step { due = earliest; alarm = next_earliest };
	wake_is_unwatched();
	d_step { alarm = (unwatched -> due : alarm); due = 0; unwatched = 0; word[me] = PARKED };
	briefly { become_timed_waiter(0); become_timed_waiter(1) };
	d_step {
		if
		:: timed_waiter == FOLLOWER -> followers = followers | bit_of(me); alarm = FOREVER
		:: else -> until[timed_waiter] = alarm
		fi
	}
	d_step { searching--; sleepers++ }
}

/* Goes to awake where the function returns false. */
inline may_sleep() {
	scan_next_event();
	if
	:: queued -> goto awake
	:: else
	fi;
	wake_is_unwatched();
	if
	:: unwatched ->
		if
		:: timed_waiter != FOLLOWER || timed[0] == NOBODY || timed[1] == NOBODY ->
			goto awake
		:: else -> wake_for_work()
		fi
	:: else -> forget()
	fi
}

inline idle_exit() {
	d_step { notified = word[me] == NOTIFIED; word[me] = AWAKE; alarm = 0; forget_wakers };
	d_step { searching = searching + !notified; sleepers--; notified = 0 };
	if
	:: timed_waiter == FOLLOWER -> followers = followers & ~bit_of(me)
	:: else ->
#ifndef BROKEN_WATCH
		until[timed_waiter] = FOREVER;
#endif
		d_step { timed[timed_waiter] = NOBODY; timed_waiter = FOLLOWER }
	fi
}

#define is_needed (workers -> is_free == bit_of(me) && timers : unsettled)

/* worker_set_leave(), and the end of worker_main() */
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
		scan_next_event();
		wake_for_work();
#endif
		goto end_vacant
	fi
}

/* work(). One process stands for all the threads that take this record, one after another. */
active [WORKERS] proctype worker() {
	WAKERS_VARIABLES;
	byte me = _pid - FIRST_WORKER, timed_waiter = FOLLOWER, alarm;
	bool is_searching, expired;

end_vacant:
	taken & bit_of(me);
	do
	:: d_step { earliest <= now; timers = timers & (timers - 1) }; goto claimed
	:: d_step { memory[HAS_QUEUED]; memory[HAS_QUEUED] = false };
claimed:	runner_become_busy();
		if
		:: stuck++ -> break
		:: d_step { is_free = is_free | bit_of(me); unsettled-- }
		:: d_step { follows; follows = false; is_free = is_free | bit_of(me) };
			memory[HAS_QUEUED] = true; /* runner_looks_next(), so it wakes nobody */
			if
			:: skip
			:: skip; /* runner_stay_busy() */
#ifndef BROKEN_STAY_BUSY
				runner_become_busy();
#endif
				stuck++;
				break
			fi
		fi
	:: d_step { backoffs; backoffs-- }; runner_stop_searching() /* and it is soon back */
	:: earliest > now && !memory[HAS_QUEUED] ->
		runner_start_searching();
		if
		:: expired -> expired = false; retire()
		:: else ->
			idle_enter();
#ifndef BROKEN_RECHECK
			may_sleep();
#endif
#ifdef STALLS
			asleep = asleep | (word[me] == PARKED) << me;
#endif
end_parked:		if
			:: is_woken || alarm <= now
			:: d_step { keep_alives; keep_alives--; expired = true }
			fi;
awake:			forget();
			idle_exit()
		fi
	od;
	end_of_thread
}

active proctype clock() {
	do
	:: d_step { now < TIMERS; now++ }
	:: now || QUEUED -> break
	od;
	timeout;
	assert(stuck == WORKERS ||
	       !((timers | memory[HAS_QUEUED]) & ~excused & bit_of(now + 1) - 1));
	assert(searching == 0 || excused && searching < 0)
}
