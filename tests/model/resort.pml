/*
 * A waiter that needs a turn: look_as_last_resort() and lend_turn() in groups/help.c, the turns in
 * groups/limit.c, and find_a_thread() in workers/wake.c.
 *
 * A task waits for a member of a serial group, which has another member ahead of it. The pool's one
 * other worker may take a task that never returns, and a cancel may make another thread the holder
 * for a while. The wait must end even so. A hold of the lock is one step, and a free worker notices
 * work by itself: see sleep.pml.
 *
 *   LENDS  there is no member ahead. The awaited one comes to lack an outer turn, which the waiter
 *          has.
 */
#ifndef LENDS
#define LENDS 0
#endif

#define AHEAD 0
#define AWAITED 1

#define WATCH_HELPERS 1
#define WATCH_LENDERS 2

mtype = { EARLY, WAITING, PENDING, RUNNING, ENDED };

mtype stage[2];
bool has_turn[2], is_watched, has_holder;
bool is_queued; /* the task that never returns */
bool is_free = true;
byte watchers;
bool waits, signalled; /* the awaited member's channel */

#define has_work (is_queued || stage[AHEAD] == PENDING || stage[AWAITED] == PENDING)
#define channel_signal signalled = signalled || waits

inline helpers_wake(reason) {
	if
	:: watchers & (reason) -> watchers = watchers & ~(reason); channel_signal
	:: else
	fi
}

inline find_a_thread() {
	if
	:: !is_free -> helpers_wake(WATCH_HELPERS)
	:: else
	fi
}

inline turn_let_go(member) {
	yes = stage[member] == WAITING;
	stage[member] = (yes -> PENDING : stage[member]);
	signalled = signalled || waits && member == AWAITED && is_watched
}

inline pass_turn() {
	if
	:: !LENDS && stage[AHEAD] == ENDED && !has_turn[AWAITED] ->
		has_turn[AWAITED] = true;
		turn_let_go(AWAITED)
	:: else
	fi
}

inline leave(member) {
	d_step {
		stage[member] = ENDED;
		has_turn[member] = false;
		has_holder = false;
		if
		:: member == AHEAD -> pass_turn()
		:: else -> channel_signal
		fi;
		yes = false
	}
}

#define may_start(member) (stage[member] == PENDING && !has_holder)

inline start(member) {
	stage[member] = RUNNING;
	has_holder = true;
	m = member
}

inline runner_become_busy() {
	is_free = false;
#ifndef BROKEN_SUCCESSOR
	if
	:: has_work -> find_a_thread()
	:: else
	fi
#endif
}

init {
	d_step {
		stage[AHEAD] = (LENDS -> ENDED : PENDING);
		has_turn[AHEAD] = !LENDS;
		stage[AWAITED] = (LENDS -> EARLY : WAITING)
	};
#if LENDS
	atomic { /* take_turns() */
		stage[AWAITED] = WAITING;
#ifndef BROKEN_ASK
		helpers_wake(WATCH_LENDERS)
#endif
	};
#endif
	is_queued = true;
	find_a_thread()
}

active proctype worker() {
	byte m;
	bool yes;

end:	do
	:: d_step { is_queued; is_queued = false }; runner_become_busy(); break
	:: atomic {
			stage[AHEAD] == PENDING || stage[AWAITED] == PENDING;
			m = (stage[AHEAD] == PENDING -> AHEAD : AWAITED);
			stage[m] = WAITING
		};
		if
		:: d_step { stage[m] == WAITING && !has_holder; start(m) };
			runner_become_busy();
			atomic { leave(m); is_free = true; m = 0 }
		:: d_step { stage[m] != WAITING || has_holder; m = 0 }
		fi
	od
}

/* hold_or_defer(), a third member's .done, and stop_holding() */
active proctype canceller() {
	bool yes;

end:	d_step { stage[AWAITED] && !has_holder; has_holder = true };
	atomic {
		has_holder = false;
		if
		:: has_turn[AHEAD] -> turn_let_go(AHEAD)
		:: has_turn[AWAITED] -> turn_let_go(AWAITED)
		:: else
		fi;
#ifndef BROKEN_HOLDER
		helpers_wake(WATCH_HELPERS | WATCH_LENDERS)
#endif
	};
	if
	:: yes -> find_a_thread()
	:: else
	fi
}

inline look_as_last_resort() {
#ifndef BROKEN_WATCH_LATE
	watchers = watchers | WATCH_HELPERS;
#endif
	if
	:: has_work ->
		if
		:: !is_free ->
			if
			:: d_step { may_start(AHEAD); start(AHEAD) }; goto stolen
			:: !may_start(AHEAD)
			fi
		:: else
		fi
	:: else
	fi;
#ifdef BROKEN_WATCH_LATE
	watchers = watchers | WATCH_HELPERS
#endif
}

#define can_borrow (stage[AWAITED] == WAITING && !has_holder)

inline lend_turn() {
	watchers = watchers | WATCH_LENDERS;
	if
	:: d_step { can_borrow; has_turn[AWAITED] = true; start(AWAITED) }; goto stolen
	:: !can_borrow
	fi
}

/* sleep_until_work() and run_stolen() */
active proctype helper() {
	byte m;
	bool yes;

	stage[AWAITED];
	do
	:: d_step { waits = true; signalled = false };
		if
		:: stage[AWAITED] == ENDED -> break
		:: d_step { may_start(AWAITED); start(AWAITED) }; goto stolen
		:: d_step { stage[AWAITED] != ENDED && !may_start(AWAITED); is_watched = true }
		fi;
#if LENDS
		lend_turn();
#else
		look_as_last_resort();
#endif
		signalled;
		goto again;
stolen:		waits = false;
		leave(m);
again:		m = 0
	od
}
