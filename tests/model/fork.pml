/*
 * Offering a piece, stealing it, and the last touch of its frame: runners/fork_join.c, and
 * wake_for_offer() in workers/wake.c.
 *
 * A thread forks, and a thief of its piece may fork again. Each piece runs once, and has finished
 * when its fork returns. Nobody touches its frame after that. A first half may block until its
 * second has begun, so an offer must reach an idle worker, or a forker that waits for its whole. A
 * hold of a board's lock is one step, and so is waking a worker: see sleep.pml.
 *
 *   WORKERS  1 or 2
 *   NESTS    whether the piece forks when a worker has stolen it
 *   LOOP     the piece is a loop of two ranges, which stays on the board for any number of thieves
 *   BLOCKS   whether a first half waits for its second to begin
 *   STICKS   how many workers may take a task that never returns
 */
#ifndef WORKERS
#define WORKERS 1
#endif
#ifndef NESTS
#define NESTS 0
#endif
#ifndef LOOP
#define LOOP 0
#endif
#ifndef BLOCKS
#define BLOCKS 0
#endif
#ifndef STICKS
#define STICKS 0
#endif

/* The pieces */
#define WHOLE 0
#define PART 1

#define FORKER_SLEEPS 4
#define ranges_of(piece) (LOOP && piece == WHOLE -> 2 : 1)

bool is_alive[2], is_offered[2];
byte thieves[2], begun[2], finished[2];
bool is_in_futex[2];

/* struct idle, with a bit for each worker */
byte searching, parked;
bool has_watcher;

byte sticks = STICKS;
byte passes = 2; /* how often an offer may be too new to take */

#define touch(piece) assert(is_alive[piece])
#define has_unwatched_offers (!has_watcher && (is_offered[WHOLE] || is_offered[PART]))

inline wake_for_offer() {
	if
	:: !searching ->
		if
		:: !has_watcher -> parked = parked & (parked - 1)
		:: else
		fi
	:: else
	fi
}

inline wake_waiting_forkers() {
	if
	:: d_step {
			thieves[WHOLE] & FORKER_SLEEPS;
#ifndef BROKEN_CLEAR
			thieves[WHOLE] = thieves[WHOLE] & ~FORKER_SLEEPS;
#endif
			touch(WHOLE)
		};
		is_in_futex[WHOLE] = false
	:: else
	fi
}

inline offer(piece) {
	d_step { is_alive[piece] = true; is_offered[piece] = true };
#ifndef BROKEN_FORKERS
	if
	:: piece == PART -> wake_waiting_forkers()
	:: else
	fi;
#endif
	wake_for_offer()
}

/* steal_from() */
inline steal(piece) {
#ifdef BROKEN_COUNT_LATE
	d_step { is_offered[piece]; is_offered[piece] = ranges_of(piece) > 1 };
	d_step { touch(piece); thieves[piece]++ }
#else
	d_step { is_offered[piece]; is_offered[piece] = ranges_of(piece) > 1; thieves[piece]++ }
#endif
}

/* The wake reads nothing at the address. */
inline count_out(piece) {
	d_step { touch(piece); yes = thieves[piece] == FORKER_SLEEPS + 1; thieves[piece]-- };
#ifdef BROKEN_LAST_TOUCH
	d_step { touch(piece); yes = thieves[piece] == FORKER_SLEEPS };
#endif
	d_step { is_in_futex[piece] = is_in_futex[piece] && !yes; yes = false }
}

inline run_piece(piece) {
	d_step { touch(piece); begun[piece]++ };
	d_step { touch(piece); finished[piece]++ }
}

inline run_ranges() {
	do
	:: d_step { begun[WHOLE] < 2; touch(WHOLE); begun[WHOLE]++ };
		!BLOCKS || begun[WHOLE] == 2;
		d_step { touch(WHOLE); finished[WHOLE]++ }
	:: begun[WHOLE] == 2 -> break
	od
}

#ifdef BROKEN_RECHECK
#define has_offer_within(piece) false
#else
#define has_offer_within(piece) (piece == WHOLE && is_offered[PART])
#endif

inline sleep_on(piece) {
	d_step { thieves[piece] = thieves[piece] | FORKER_SLEEPS; seen = thieves[piece] };
	if
	:: seen != FORKER_SLEEPS && !has_offer_within(piece) ->
		is_in_futex[piece] = thieves[piece] == seen;
		!is_in_futex[piece]
	:: else
	fi;
	d_step { thieves[piece] = thieves[piece] & ~FORKER_SLEEPS; seen = 0 }
}

inline await_thieves(awaited) {
	do
	:: !thieves[awaited] -> break
	:: else ->
		if
		:: awaited == WHOLE ->
			if
			:: steal(PART); run_piece(PART); count_out(PART)
			:: !is_offered[PART] -> sleep_on(awaited)
			fi
		:: else -> sleep_on(awaited)
		fi
	od
}

inline leave_frame(piece) {
	atomic {
		assert(begun[piece] == ranges_of(piece) && finished[piece] == ranges_of(piece));
		is_alive[piece] = false
	}
}

/* With offer_oldest() and join_offered() */
inline fork_join(second) {
	offer(second);
	!BLOCKS || begun[second];
#ifdef BROKEN_WITHDRAW
	yes = is_offered[second];
	is_offered[second] = false;
#else
	d_step { yes = is_offered[second]; is_offered[second] = false };
#endif
	if
	:: d_step { yes; yes = false }; run_piece(second)
	:: else -> await_thieves(second)
	fi;
	leave_frame(second)
}

inline runner_become_busy() {
	searching--;
#ifndef BROKEN_SUCCESSOR
	if
	:: has_unwatched_offers -> wake_for_offer()
	:: else
	fi
#endif
}

inline run_stolen() {
#if LOOP
	run_ranges();
	atomic { touch(WHOLE); is_offered[WHOLE] = false };
#elif NESTS
	d_step { touch(WHOLE); begun[WHOLE]++ };
	fork_join(PART);
	d_step { touch(WHOLE); finished[WHOLE]++ };
#else
	run_piece(WHOLE);
#endif
	count_out(WHOLE)
}

/* Between forks_begin_watch() and forks_end_watch() */
inline runner_park() {
	d_step { watches = watches && !has_watcher; has_watcher = has_watcher || watches };
	parked = parked | 1 << _pid;
	searching--;
	if
#ifndef BROKEN_SLEEP
	:: has_unwatched_offers
#endif
	:: else ->
end:		watches || !(parked & 1 << _pid)
	fi;
	d_step { parked = parked & ~(1 << _pid); searching++ };
#ifndef BROKEN_WATCH
	has_watcher = has_watcher && !watches;
#endif
	watches = false
}

/* forks_help() */
active [WORKERS] proctype worker() {
	byte seen;
	bool yes, watches;

	searching++;
	do
	:: steal(WHOLE); runner_become_busy(); run_stolen(); searching++
	:: steal(PART); runner_become_busy(); run_piece(PART); count_out(PART); searching++
	:: d_step { sticks; sticks-- }; runner_become_busy(); break
	:: if
		:: !is_offered[WHOLE] && !is_offered[PART]
		:: d_step { passes; passes--; watches = true }
		fi;
		runner_park()
	od
}

active proctype forker() {
	byte seen;
	bool yes;

#if LOOP
	offer(WHOLE); /* run_loop() */
	run_ranges();
	is_offered[WHOLE] = false;
	await_thieves(WHOLE);
	leave_frame(WHOLE)
#else
	fork_join(WHOLE)
#endif
}
