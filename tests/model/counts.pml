/*
 * The counts of tasks in and out, and cached slots that stay counted in: shards/{shard.h,store.c},
 * tasks/{submit.h,end.h,shutdown.h,shutdown.c}, runners/worker.c and api/shutdown.c.
 *
 * Each owner arms timers that are never due, and may cancel them. The pool must not close, nor its
 * last worker retire, on a timer that is accepted. Once none is left, it must do so. Each owner has
 * a shard with one slot, and a cache for it.
 *
 *   OWNERS      1 or 2
 *   ROUNDS      how many timers the first owner arms, one after another; the second arms one
 *   SHUTS       1: a thread shuts the pool down; 0: it has one worker, which may retire
 *   DROPS       1: the shutdown drops timers; 0: it leaves them to run
 *   NON_OWNERS  1: another thread is refused in the first shard
 */
#ifndef OWNERS
#define OWNERS 1
#endif
#ifndef ROUNDS
#define ROUNDS 2
#endif
#ifndef SHUTS
#define SHUTS 1
#endif
#ifndef DROPS
#define DROPS 0
#endif
#ifndef NON_OWNERS
#define NON_OWNERS 0
#endif

#define IN_CACHE(shard) (1 + (shard))
#define WORDS 2
#define THREADS OWNERS
#include "memory.pml"

#define SHUT 1
#define CLOSING 2
#define STAYING 4

#define GONE 0
#define CACHED 1
#define PENDING 2
#define ENDING 3

byte mode, stage[2], tasks_in[2], tasks_out[2];
byte cursor; /* the shards before it have been seen settled since the shutdown */
byte workers = 1;
bool is_woken;

#define is_live(shard) (stage[shard] == PENDING || stage[shard] == ENDING)
#define has_tasks (is_live(0) || is_live(1))

inline counts_match(shard) {
#ifdef BROKEN_READ_ORDER
	count = tasks_in[shard];
	d_step { is_empty = count <= tasks_out[shard]; count = 0 }
#else
	count = tasks_out[shard];
	d_step { is_empty = count == tasks_in[shard]; count = 0 }
#endif
}

inline store_is_empty() {
	counts_match(0);
#if OWNERS == 2
	if
	:: is_empty -> counts_match(1)
	:: else
	fi
#endif
}

/* The cursor is stored plainly, so it may also go back. */
inline terminate_if_empty() {
	next = cursor;
	do
	:: next < OWNERS ->
		counts_match(next);
		if
		:: d_step { is_empty; is_empty = false; next++; cursor = next }
		:: else -> break
		fi
	:: else -> d_step { assert(!has_tasks); mode = mode | CLOSING }; break
	od;
	next = 0
}

inline wake_if_staying() {
	if
	:: mode & STAYING -> mode = mode & ~STAYING; is_woken = true
	:: else
	fi
}

inline end_count_out(shard) {
	tasks_out[shard]++;
#if SHUTS
	if
	:: mode & SHUT -> terminate_if_empty()
	:: else
	fi
#else
	wake_if_staying()
#endif
}

/* The caller looks at the mode or the counts afterwards. */
inline revoke(shard) {
	if
	:: memory[IN_CACHE(shard)] ->
		if
		:: d_step { stage[shard] == CACHED; stage[shard] = GONE }; tasks_out[shard]++
		:: else
		fi
	:: else
	fi
}

inline store_revoke_caches() {
	revoke(0);
#if OWNERS == 2
	revoke(1)
#endif
}

inline drop(shard) {
	if
	:: d_step { DROPS && stage[shard] == PENDING; stage[shard] = GONE }; end_count_out(shard)
	:: else
	fi
}

inline submit_count_in() {
#ifndef BROKEN_COUNT_LATE
	d_step { barrier; tasks_in[thread]++ };
#endif
	if
#ifdef BROKEN_COUNT_LATE
	:: mode & SHUT -> goto done
	:: else -> d_step { barrier; tasks_in[thread]++ }
#else
	:: mode & SHUT -> end_count_out(thread); goto done
	:: else
#endif
	fi;
#if !SHUTS
	if
	:: !workers -> workers = 1
	:: else
	fi
#endif
}

/* submit_filled(). A revoked slot stays in its owner's hands. */
inline arm() {
	if
	:: mode & SHUT -> goto done
	:: else
	fi;
	store_release(IN_CACHE(thread), false);
	if
	:: d_step { barrier && stage[thread] == CACHED; stage[thread] = PENDING }
	:: barrier && stage[thread] != CACHED ->
		submit_count_in();
		d_step { assert(!(mode & CLOSING)); stage[thread] = PENDING }
	fi;
#ifndef BROKEN_SECOND_CHECK
	if
	:: mode & SHUT -> drop(thread)
	:: else
	fi
#endif
}

/* end_try_finish() and terminate_note_caching() */
inline end_into_cache() {
#ifdef BROKEN_CACHE_ORDER
	stage[thread] = CACHED;
	store_release(IN_CACHE(thread), true);
#else
	store_release(IN_CACHE(thread), true);
	d_step { barrier; stage[thread] = CACHED };
#endif
#if !SHUTS && !defined(BROKEN_CACHE_MODE)
	wake_if_staying()
#elif !defined(BROKEN_CACHE_MODE)
	if
	:: mode & SHUT -> revoke(thread); terminate_if_empty()
	:: else
	fi
#endif
}

#define CHECKERS_VARIABLES byte count, next; bool is_empty

active [OWNERS] proctype owner() {
	CHECKERS_VARIABLES;
	byte rounds = (thread == 0 -> ROUNDS : 1);

	do
	:: d_step { rounds; rounds-- };
		arm();
		if
		:: d_step { stage[thread] == PENDING; stage[thread] = ENDING };
			if
			:: end_into_cache()
			:: stage[thread] = GONE; end_count_out(thread) /* the cache is full */
			fi
		:: break
		fi
	:: else -> break
	od;
done:	rounds = 0
}

#if SHUTS
active [NON_OWNERS] proctype non_owner() {
	CHECKERS_VARIABLES;

	d_step { mode & SHUT; tasks_in[0]++ };
	end_count_out(0)
}

active proctype shutter() {
	CHECKERS_VARIABLES;

	mode = mode | SHUT;
#ifndef BROKEN_REVOKE
	store_revoke_caches();
#endif
	drop(0);
	drop(1);
	terminate_if_empty();
	timeout;
	assert(has_tasks && !DROPS || mode & CLOSING)
}
#else
inline ask_to_be_woken() {
	if
	:: d_step { !(mode & STAYING); mode = mode | STAYING };
#ifndef BROKEN_REVOKE
		store_revoke_caches()
#endif
	:: else
	fi
}

/* keep_alive_until(), for the last worker. One that starts after it has left is not followed. */
active proctype worker() {
	CHECKERS_VARIABLES;

	do
	:: store_is_empty();
		if
		:: !is_empty ->
			ask_to_be_woken();
			store_is_empty()
		:: else
		fi;
		if
		:: !is_empty ->
			if
			:: is_woken -> is_woken = false
			:: timeout -> assert(has_tasks); break
			fi
		:: else ->
			workers--;
#ifndef BROKEN_RETIREMENT
			store_is_empty();
#endif
			if
			:: is_empty -> timeout; assert(!has_tasks || workers); break
			:: else -> workers = 1
			fi
		fi
	od
}
#endif
