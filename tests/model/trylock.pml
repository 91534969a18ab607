/*
 * A shard's trylock and its "missed" mark: sys/trylock.h and runners/{runner,sleep}.c.
 *
 * Two producers queue a task each, and two other threads try the lock to drain the inbox. A worker
 * that finds the lock held marks it, and parks without regard to that shard. One thread may hold
 * the lock at a time, and once nothing more can happen no task may be waiting. There is one worker,
 * and the shard's work is one exact word: see sleep.pml and events.pml.
 *
 *   KEEPS_ORDER  1: the worker stops at a shard that is held, rather than pass it over
 */
#ifndef KEEPS_ORDER
#define KEEPS_ORDER 0
#endif

#define HELD 1
#define MISSED 2

byte lock, holders, tasks;
bool is_searching, is_parked = true;

#define has_unmarked_work (tasks && !(lock & MISSED))

inline wake() {
	d_step {
		if
		:: !is_searching && is_parked -> is_searching = true; is_parked = false
		:: else
		fi
	}
}

inline trylock_try_or_mark(mark) {
	d_step {
		holds = !lock;
		lock = lock | (holds -> HELD : mark);
		holders = holders + holds;
		assert(holders == 1)
	}
}

inline shard_unlock() {
#ifdef BROKEN_UNLOCK_SWAP
	was_missed = (lock & MISSED) != 0;
	d_step { lock = 0; holders--; holds = false };
#else
	d_step { was_missed = (lock & MISSED) != 0; lock = 0; holders--; holds = false };
#endif
#ifndef BROKEN_MISSED
	if
	:: was_missed && has_unmarked_work -> wake()
	:: else
	fi;
#endif
	was_missed = false
}

inline park() {
	is_parked = true;
	is_searching = !is_parked;
	if
	:: has_unmarked_work
	:: else -> end_parked: !is_parked
	fi;
	d_step { is_parked = false; is_searching = true }
}

active proctype worker() {
	bool holds, was_missed;

	goto end_parked;
	do
	:: has_unmarked_work || KEEPS_ORDER && tasks ->
		trylock_try_or_mark(MISSED);
		if
		:: holds -> tasks--; shard_unlock()
		:: !holds && KEEPS_ORDER -> goto blocked
		:: else
		fi
	:: else ->
blocked:	park()
	od
}

active [2] proctype drainer() {
	bool holds, was_missed;

	trylock_try_or_mark(0);
	if
	:: holds -> shard_unlock()
	:: else
	fi
}

active [2] proctype producer() {
	tasks++;
	wake()
}

active proctype judge() {
	timeout;
	assert(!tasks && !lock)
}
