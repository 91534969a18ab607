/*
 * A bounded queue: tasks/admission.[ch], records_backlog() in workers/record.c, and
 * runner_become_busy() and runner_become_free() in workers/wake.h.
 *
 * Producers submit tasks, any of which may get stuck for good. No more are ever queued than the
 * capacity and the free workers allow. Producers that cannot fill the queue are never refused. Once
 * nothing more can happen, no evictor is asleep, nor a blocked caller that has room or whose pool
 * has been shut down. Workers notice work by themselves here: see sleep.pml.
 *
 *   ON_FULL    REJECT, BLOCK or EVICT
 *   CAPACITY   .queue_capacity
 *   WORKERS    .max_workers, 1 or 2
 *   PRODUCERS  2 or 3
 *   TASKS      how many the first producer submits; the others submit one
 *   WAITS      before each, it waits until all tasks have ended; none gets stuck
 *   RETIRES    one worker has yet to start, and an idle one may consider retiring
 *   LACKS      the last producer's task is a member that never gets its turn
 *   CANCELS, TIMES_OUT, SHUTS  whether a task may be cancelled, a blocked caller may give up,
 *              and the pool may be shut down
 */
#define REJECT 0
#define BLOCK 1
#define EVICT 2

#ifndef ON_FULL
#define ON_FULL REJECT
#endif
#ifndef CAPACITY
#define CAPACITY 1
#endif
#ifndef WORKERS
#define WORKERS 1
#endif
#ifndef PRODUCERS
#define PRODUCERS 2
#endif
#ifndef TASKS
#define TASKS 2
#endif
#ifndef WAITS
#define WAITS 0
#endif
#ifndef RETIRES
#define RETIRES 0
#endif
#ifndef LACKS
#define LACKS 0
#endif
#ifndef CANCELS
#define CANCELS 0
#endif
#ifndef TIMES_OUT
#define TIMES_OUT 0
#endif
#ifndef SHUTS
#define SHUTS 0
#endif

/* Each worker's .status */
#define WORDS WORKERS
#define THREADS WORKERS
#include "memory.pml"
#define BUSY 1
#define PLACE 2
#define status(n) (n < WORKERS -> memory[n % WORKERS + 1] : 0)

#define bit(n) (1 << (n))
#define me (_pid - 2 * WORKERS) /* a producer's number */
#define NOBODY PRODUCERS
#define lacks_turn(who) (LACKS && who == PRODUCERS - 1)

/* struct admission */
byte taken, ceiling = CAPACITY, freed, lacking;
byte waiters, signalled; /* .room, with a bit for each producer */
byte served = NOBODY;

/* The line, and each struct blocked */
#define WAITING 0
#define LOOKS 1
#define ANSWERED 2
byte line[PRODUCERS + 1] = NOBODY, state[PRODUCERS + 1];
bool has_place[PRODUCERS];

byte workers = WORKERS - RETIRES, started = WORKERS - RETIRES;
bool is_retiring, is_shut;
byte queued;	 /* in the shards */
byte unfinished; /* counted only if the first producer WAITS */
byte asleep;	 /* a bit for each producer */

/* The truth, which no thread can read in one step. */
#define in_use (taken - freed - status(0) / PLACE - status(1) / PLACE)
#define free_workers (started - (status(0) & BUSY) - (status(1) & BUSY))
#define has_room (in_use - lacking < free_workers + max(CAPACITY - lacking, 0))

inline pool_signal_room() {
	d_step { signalled = (waiters -> bit(PRODUCERS) - 1 : signalled) }
}

inline admission_free_place() {
	freed++;
#ifndef BROKEN_FREE_PLACE
	pool_signal_room()
#endif
}

active [WORKERS] proctype worker() {
	bool retires = RETIRES;

end:	do
	:: d_step { thread < started && queued; queued-- };
#ifdef BROKEN_TWO_WORDS
		freed++;
		store_with_barrier(thread + 1, BUSY);
#else
		store_with_barrier(thread + 1, memory[thread + 1] + PLACE + BUSY);
#endif
		if
		:: !WAITS -> break
		:: skip
		fi;
#ifdef BROKEN_BARRIER
		store_release(thread + 1, memory[thread + 1] - BUSY);
#else
		store_with_barrier(thread + 1, memory[thread + 1] - BUSY);
#endif
		pool_signal_room();
#if WAITS
		unfinished--
#endif
	:: d_step { /* worker_set_leave(), for one that turns out to be needed */
			retires && thread < started && !is_retiring;
			retires = false;
			is_retiring = true;
			workers--
		};
		d_step { workers++; is_retiring = false }
	od
}

/* records_backlog() */
#define read_record(n) \
	d_step { sum = sum + status(n) / PLACE; spare = max(spare - (status(n) & BUSY), 0) }
#define unserved (max(seen - sum, 0) - min(lacking, max(seen - sum, 0)) - spare)
#define places (min(lacking, max(seen - sum, 0)) + max(unserved, 0))

inline take() {
	taken++;
	yes = true;
	assert(in_use <= CAPACITY + free_workers)
}

#ifdef BROKEN_STALE_REFUSAL
#define stands true
#else
#define stands (refused_at == seen + sum + 1)
#endif

/* Goes by @counted workers, and leaves its answer in @yes. */
inline take_place(capacity, may_start) {
	do
	:: seen = taken;
		d_step { sum = freed; spare = counted };
		read_record(0);
#if WORKERS == 2
		read_record(1);
#endif
		d_step {
			ceiling = max(ceiling, sum + CAPACITY);
			yes = places < capacity || may_start && unserved < 0;
			is_final = !yes && stands;
			refused_at = (yes -> refused_at : seen + sum + 1);
			sum = 0;
			spare = 0
		};
		if
		:: d_step { yes && taken == seen; take(); seen = 0; refused_at = 0 }; break
		:: d_step { is_final; is_final = false; seen = 0; refused_at = 0 }; break
		:: else -> d_step { yes = false; seen = 0 }
		fi
	od
}

inline take_place_or_grow(room) {
	do
	:: counted = workers;
		take_place(room, true);
		if
		:: yes || counted == WORKERS -> break
		:: else
		fi;
		d_step { !is_retiring; workers = WORKERS; started = WORKERS };
		pool_signal_room()
	od
}

/* Unless workers come and go, its three questions are one. */
inline try_queue(who) {
	if
	:: lacks_turn(who) -> counted = workers; take_place(CAPACITY, false)
	:: else ->
		counted = workers;
		take_place(CAPACITY, true);
#if RETIRES
		if
		:: !yes -> take_place_or_grow(0)
		:: else
		fi;
		if
#ifdef BROKEN_RETIREMENT
		:: !yes -> counted = workers; take_place(CAPACITY, true)
#else
		:: !yes -> take_place_or_grow(CAPACITY)
#endif
		:: else
		fi
#endif
	fi;
	counted = 0
}

inline admission_try() {
	do
	:: seen = taken;
		if
		:: seen < ceiling && line[0] == NOBODY
		:: else -> seen = 0; break
		fi;
		if
		:: d_step { taken == seen; take(); seen = 0 }; break
		:: else
		fi
	od
}

#define next_of(who) (line[0] == who -> line[1] : (line[1] == who -> line[2] : NOBODY))

/* Each hold of the line's lock is one step. A caller that has left meanwhile needs no place. */
inline ask_for() {
	if
	:: is_shut -> is_refused = true
	:: else -> try_queue(blocked)
	fi;
	atomic {
		if
		:: served == NOBODY ->
			blocked = next_of(me);
#ifndef BROKEN_SERVED
			if
			:: yes -> admission_free_place()
			:: else
			fi
#endif
		:: served != NOBODY && (yes || is_refused) ->
			has_place[blocked] = yes;
			state[blocked] = ANSWERED;
			blocked = next_of(blocked)
#ifndef BROKEN_PASS_OVER
		:: served != NOBODY && !yes && !is_refused && lacks_turn(blocked) ->
			blocked = next_of(blocked)
#endif
		:: else -> blocked = NOBODY
		fi;
		do
		:: blocked != NOBODY && state[blocked] == ANSWERED -> blocked = next_of(blocked)
		:: else -> break
		od;
		served = (state[me] == ANSWERED -> NOBODY : blocked);
		blocked = served;
		yes = false;
		is_refused = false
	}
}

inline serve_line() {
	d_step { assert(line[0] == me); blocked = me; served = me };
	do
	:: blocked != NOBODY -> ask_for()
	:: else -> break
	od
}

inline join_line() {
	d_step {
		do
		:: line[at] != NOBODY -> at++
		:: else -> break
		od;
		line[at] = me;
		state[me] = (at -> WAITING : LOOKS);
		at = 0
	}
}

inline leave_line() {
	d_step {
		served = (served == me -> NOBODY : served);
#ifndef BROKEN_NEXT
		if
		:: line[0] == me && line[1] != NOBODY && state[line[1]] == WAITING ->
			state[line[1]] = LOOKS
		:: else
		fi;
#endif
		do
		:: at < PRODUCERS -> yes = yes || line[at] == me; line[at] = line[at + yes]; at++
		:: else -> break
		od;
		at = 0;
		yes = has_place[me];
		has_place[me] = false;
		state[me] = WAITING
	}
}

inline sleep_until(condition) {
	atomic {
		asleep = asleep | bit(me);
		if
		:: condition
		:: TIMES_OUT && me == 0 -> gives_up = true
		fi;
		asleep = asleep & ~bit(me)
	}
}

inline wait_in_line() {
	join_line();
#ifndef BROKEN_JOIN
	pool_signal_room();
#endif
	sleep_until(state[me] != WAITING);
	if
	:: state[me] == LOOKS ->
		waiters++;
		do
		:: signalled = signalled & ~bit(me);
			serve_line();
			if
			:: state[me] == ANSWERED || gives_up -> break
			:: else -> sleep_until(signalled & bit(me))
			fi
		od;
		waiters--
	:: else
	fi;
	leave_line();
	gives_up = false
}

/* The victim's place passes to the new task. */
inline admission_evict() {
	waiters++;
	do
	:: signalled = signalled & ~bit(me);
		try_queue(me);
		if
		:: yes -> break
		:: d_step { !yes && queued; queued--; yes = true };
#ifdef BROKEN_VICTIM
			freed++;
			d_step { take() };
#endif
			break
		:: else -> sleep_until(signalled & bit(me))
		fi
	od;
	waiters--
}

inline admission_decide() {
	if
	:: ON_FULL != BLOCK || line[0] == NOBODY -> try_queue(me)
	:: else
	fi;
#if ON_FULL == BLOCK
	if
	:: !yes -> wait_in_line()
	:: else
	fi
#elif ON_FULL == EVICT
	if
	:: !yes -> admission_evict()
	:: else
	fi
#else
	assert(yes || (WAITS -> PRODUCERS : PRODUCERS - 1 + TASKS) > WORKERS + CAPACITY)
#endif
}

/* submit() */
active [PRODUCERS] proctype producer() {
	byte left = (me -> 1 : TASKS), seen, sum, spare, counted, refused_at;
	byte at, blocked = NOBODY;
	bool yes, is_final, is_refused, gives_up;

	do
	:: d_step { left && !is_shut && (me || !unfinished); left-- };
		admission_try();
		if
		:: !yes -> admission_decide()
		:: else
		fi;
		if
		:: d_step { yes && is_shut; yes = false }; admission_free_place()
		:: d_step { yes && !is_shut; yes = false };
			d_step {
				lacking = lacking + lacks_turn(me);
				queued = queued + !lacks_turn(me);
				unfinished = unfinished + WAITS
			};
#ifndef BROKEN_ANNOUNCE
			pool_signal_room()
#endif
		:: else
		fi
	:: !left || is_shut -> break
	od
}

active [CANCELS] proctype canceller() {
	if
	:: d_step { queued; queued-- }; admission_free_place()
	:: skip
	fi
}

active [SHUTS] proctype stopper() {
	is_shut = true;
#ifndef BROKEN_SHUTDOWN
	pool_signal_room()
#endif
}

/* Callers that are rightly asleep are let go afterwards, so that any other hang shows. */
active proctype judge() {
	timeout;
	assert(!asleep || ON_FULL == BLOCK && !is_shut);
	assert(!(asleep & bit(PRODUCERS - LACKS) - 1) || !has_room);
	assert(!asleep || in_use >= CAPACITY);
	assert(in_use == queued + lacking);
	d_step { is_shut = true; signalled = bit(PRODUCERS) - 1 }
}
