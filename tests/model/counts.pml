/*
 * Counts that a shard's owner writes with no barrier, against those who decide by them:
 * store/tally.h, core/{enter.h,terminate.c,tenure.c} and api/{cancel,shutdown}.c.
 *
 * Each owner arms one timer, which is never due, and may cancel it. The pool must not close, nor its
 * last worker retire, on a timer that is accepted. Once none is left, it must do so.
 *
 *   OWNERS   1 or 2
 *   LEAVERS  1: another thread looks at the counts once the pool is shut
 *   SHUTS    1: a thread shuts the pool down; 0: it has one worker, which may retire
 */
#ifndef OWNERS
#define OWNERS 1
#endif
#ifndef LEAVERS
#define LEAVERS 0
#endif
#ifndef SHUTS
#define SHUTS 1
#endif

#define ENTERED(shard) (1 + shard)
#define VANISHED(shard) (3 + shard)
#define WORDS 4
#define THREADS OWNERS
#include "memory.pml"

#define SHUT 1
#define CLOSING 2
#define STAYING 4

byte mode, left[2], workers = 1;
bool is_called;
byte pending; /* what the callers have seen */

/* membarrier(2): each thread passes a barrier at some moment of the call, not all at once. */
inline pool_flush_counts() {
	!held_word[0];
	!held_word[OWNERS - 1]
}

/* An owner gets here only after a barrier, so its own counts are in memory. */
inline check_shard(shard) {
	out = left[shard];
	out = out + memory[VANISHED(shard)];
	d_step { is_empty = is_empty && out == memory[ENTERED(shard)]; out = 0 }
}

inline store_is_empty() {
	is_empty = true;
	check_shard(0);
#if OWNERS == 2
	check_shard(1)
#endif
}

inline terminate_if_empty() {
	store_is_empty();
#ifndef BROKEN_CLOSING
	if
	:: is_empty -> pool_flush_counts(); store_is_empty()
	:: else
	fi;
#endif
	if
	:: is_empty -> d_step { assert(!pending); mode = mode | CLOSING }
	:: else
	fi
}

inline terminate_note_leaving() {
	if
	:: d_step { mode & STAYING; mode = mode & ~STAYING }; is_called = true
	:: mode & SHUT -> terminate_if_empty()
	:: else
	fi
}

/* enter_count(), the swap that makes the timer pending, and count_vanished() */
active [OWNERS] proctype owner() {
	byte out;
	bool is_empty;

	store_release(ENTERED(thread), 1);
	if
	:: mode & SHUT -> d_step { barrier; left[thread]++ }; terminate_note_leaving(); goto done
	:: else
	fi;
	if
	:: !workers -> d_step { barrier; workers = 1 }
	:: else
	fi;
	d_step { barrier; pending++; assert(!(mode & CLOSING)) };
	if
	:: goto done
	:: pending--
	fi;
	store_release(VANISHED(thread), 1);
	if
	:: mode ->
#ifndef BROKEN_CONFIRM
		barrier;
#endif
		terminate_note_leaving()
	:: else
	fi;
done:	skip
}

#if SHUTS
active proctype shutter() {
	byte out;
	bool is_empty;

	mode = mode | SHUT;
#ifndef BROKEN_SHUTDOWN
	pool_flush_counts();
#endif
	terminate_if_empty();
	timeout;
	assert(pending || mode & CLOSING)
}

/* The end of some other task, on a thread that has seen the mode. */
active [LEAVERS] proctype leaver() {
	byte out;
	bool is_empty;

	mode & SHUT;
	terminate_if_empty()
}
#else
/* tenure_limit(), for the last worker. A worker that is started after it has left is not followed. */
active proctype worker() {
	byte out;
	bool is_empty;

	do
	:: store_is_empty();
		if
		:: !is_empty ->
			if
			:: d_step { !(mode & STAYING); mode = mode | STAYING };
#ifndef BROKEN_STAYING
				pool_flush_counts()
#endif
			:: else
			fi;
			store_is_empty()
		:: else
		fi;
		if
		:: !is_empty ->
			if
			:: is_called -> is_called = false
			:: timeout -> assert(pending); break
			fi
		:: else ->
			workers--;
#ifndef BROKEN_RETIREMENT
			pool_flush_counts();
#endif
			store_is_empty();
			if
			:: is_empty -> timeout; assert(!pending || workers); break
			:: else -> workers = 1
			fi
		fi
	od
}
#endif
