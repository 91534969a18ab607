/*
 * chime_fd(): workers/event_loop.c, and chime_run() in runners/loop.c.
 *
 * Producers add tasks while a loop polls the descriptor, and runs one task a turn. The clock may
 * stop at any time. Once nothing more can happen, no task that is due may be waiting if its call
 * has returned. The claim "live" adds that the descriptor falls silent. Shards are taken as exact:
 * see events.pml.
 *
 *   EDGE    1: the loop is edge-triggered
 *   TIMERS  up to 2, due at the times 1 and 2
 *   ARMERS  1, or 2 for a thread each
 *   QUEUED  0 or 1
 *   STALLS  how many producers may stop for good in poll_fd_signal()
 */
#ifndef EDGE
#define EDGE 1
#endif
#ifndef TIMERS
#define TIMERS 2
#endif
#ifndef ARMERS
#define ARMERS 1
#endif
#ifndef QUEUED
#define QUEUED 0
#endif
#ifndef STALLS
#define STALLS 0
#endif

#define FOREVER 3
#define LOOP 0

byte now, stalls = STALLS;

/* A bit for each task, by its deadline. That of the queued one is zero. */
byte unscheduled = (2 << TIMERS) - 2 + QUEUED, pending, returned;

#define earliest (pending & 1 -> 0 : (pending & 2 -> 1 : (pending & 4 -> 2 : FOREVER)))

/* The kernel's eventfd and timerfd, and whether epoll has an event to report. */
byte event, timer = FOREVER;
bool has_edge;

#define is_readable (event || timer <= now)

/* struct poll_fd. Its counts only grow, so here .read has been taken off the other two. */
short begun, written;
byte fires_at = FOREVER;
bool is_setting, may_have_fired;

inline may_stall() {
	if
	:: stalls && _pid != LOOP -> stalls--; goto stalled
	:: skip
	fi
}

inline poll_fd_signal() {
	atomic { begun++; may_stall() };
	atomic { event++; has_edge = true; may_stall() };
	written++
}

inline lock_or_signal() {
	d_step { holds = !is_setting; is_setting = true };
#ifndef BROKEN_LOCK_SIGNAL
	if
	:: !holds -> poll_fd_signal()
	:: else
	fi
#endif
}

inline unlock() {
	d_step { is_setting = false; holds = false }
}

inline set_timer(to) {
	d_step { timer = to; has_edge = has_edge || timer <= now };
	fires_at = to;
	may_have_fired = false
}

inline poll_fd_set_by() {
	if
	:: fires_at > due -> lock_or_signal()
	:: else
	fi;
	if
	:: holds ->
		if
		:: fires_at > due -> set_timer(due)
		:: else
		fi;
		unlock()
	:: else
	fi
}

inline poll_fd_has_fired() {
#ifndef BROKEN_SETTER
	has_fired = is_setting;
#endif
	d_step { has_fired = has_fired || fires_at <= time; time = 0 };
	has_fired = has_fired || may_have_fired
}

inline poll_fd_clear() {
	time = now;
	if
	:: begun ->
		d_step { signals = event; event = 0 };
		d_step { begun = begun - signals; written = written - signals; signals = 0 }
	:: else
	fi;
	poll_fd_has_fired();
	if
	:: has_fired -> lock_or_signal(); has_fired = holds
	:: else
	fi;
	if
	:: has_fired -> may_have_fired = true; fires_at = FOREVER; unlock()
	:: else
	fi
}

inline poll_fd_silence_timer() {
	if
	:: may_have_fired -> lock_or_signal()
	:: else
	fi;
	if
	:: holds ->
		if
		:: may_have_fired -> set_timer(FOREVER)
		:: else
		fi;
		unlock()
	:: else
	fi
}

inline signal_or_set() {
	if
	:: due <= now -> poll_fd_signal()
	:: else -> poll_fd_set_by()
	fi
}

inline event_loop_refresh_fd() {
#ifdef BROKEN_LOOK_FIRST
	due = earliest;
	poll_fd_clear();
#else
	poll_fd_clear();
	due = earliest;
#endif
	signal_or_set();
#ifndef BROKEN_SILENCE
	if
	:: has_fired -> poll_fd_silence_timer()
	:: else
	fi;
#endif
	atomic { due = 0; has_fired = false }
}

/* Leaves has_fired set if there is something to do. */
inline has_nothing_to_do() {
	time = now;
	if
	:: earliest <= time -> has_fired = true
	:: else ->
		if
		:: begun -> has_fired = true
		:: else -> poll_fd_has_fired()
		fi
	fi
}

active proctype loop() {
	byte time, due, signals;
	bool holds, has_fired;

end:	do
	:: d_step { is_readable && (has_edge || !EDGE); has_edge = false };
		has_nothing_to_do();
		if
		:: d_step { has_fired; has_fired = false; time = 0 };
			pending = (earliest <= now -> pending & (pending - 1) : pending);
			event_loop_refresh_fd()
		:: else
		fi
	od;
stalled: skip
}

#ifdef BROKEN_BEGUN
#define poll_fd_is_signalled (begun > 0)
#else
#define poll_fd_is_signalled (written > 0)
#endif

inline signal_poll_fd() {
	if
	:: poll_fd_is_signalled
	:: else ->
		if
		:: due && fires_at <= due
		:: else -> signal_or_set()
		fi
	fi
}

#define is_mine(time) (unscheduled & 1 << (time) && (_pid > ARMERS) == ((time) == 0))

active [ARMERS + QUEUED] proctype producer() {
	byte due;
	bool holds;

	do
	:: atomic {
		if
		:: is_mine(0) -> due = 0
		:: is_mine(1) -> due = 1
		:: is_mine(2) -> due = 2
		:: else -> break
		fi;
		unscheduled = unscheduled & ~(1 << due);
		pending = pending | 1 << due
	   };
		signal_poll_fd();
		atomic { returned = returned | 1 << due; due = 0 }
	od;
stalled: skip
}

active proctype clock() {
	do
	:: d_step { now < TIMERS; now++; has_edge = has_edge || timer == now }
	:: break
	od;
	timeout;
	assert(!(pending & returned & (2 << now) - 1))
}
