/*
 * A sleeper whose futex wait and timeout stay in its ring between sleeps: sys/{ring,parker}.c.
 *
 * It sleeps SLEEPS times, each until one of two deadlines or for ever. Two wakers each change the
 * word, if it is parked, and wake the futex at any time afterwards. The last occupant of the slot
 * may have left a wait on that futex, and a signal may interrupt a sleep. No sleep may outlast a
 * wake or its deadline, or end with neither; and no wait may outlive the ring.
 *
 *   SLEEPS  how many
 */
#ifndef SLEEPS
#define SLEEPS 3
#endif

#define FOREVER 3
#define TAGS (SLEEPS + 1)

bool is_parked; /* the word is what the sleeper has seen */
byte now;

/* The kernel's: what is armed, and the completions that have not been reaped. */
bool wait_is_armed, stranger_waits;
byte expires_at[TAGS] = FOREVER;
bool wait_is_done, timeout_is_done[TAGS];
byte completions;
bool has_signal = true;

/* The ring's own record. */
bool has_wait;
byte timeout_deadline = FOREVER, tag;

byte deadline;

inline end_wait() {
	wait_is_armed = false;
	wait_is_done = true;
	completions++
}

inline end_timeout(which) {
	expires_at[which] = FOREVER;
	timeout_is_done[which] = true;
	completions++
}

inline futex_wake() {
	d_step {
		if
#ifdef BROKEN_WAKE_ONE
		:: wait_is_armed && !stranger_waits -> end_wait()
#else
		:: wait_is_armed -> end_wait()
#endif
		:: else
		fi;
		stranger_waits = false
	}
}

/* Either way one completion comes: the timeout's, or that of the removal that failed. */
inline remove_other_timeout() {
	d_step {
		if
		:: timeout_deadline != FOREVER && timeout_deadline != deadline ->
			if
			:: expires_at[tag] != FOREVER -> end_timeout(tag)
			:: else -> completions++
			fi;
#ifndef BROKEN_TAG
			tag++;
#endif
			timeout_deadline = FOREVER;
#ifdef BROKEN_COUNT
			wanted = 3
#else
			wanted = 2
#endif
		:: else -> wanted = 1
		fi
	}
}

inline add_what_is_lacking() {
	d_step {
		if
		:: !has_wait && is_parked -> wait_is_armed = true
		:: !has_wait && !is_parked -> end_wait()
		:: else
		fi;
		has_wait = true
	};
	d_step {
		if
		:: timeout_deadline != deadline ->
			timeout_deadline = deadline;
			expires_at[tag] = deadline
		:: else
		fi
	}
}

inline reap() {
	d_step {
#ifndef BROKEN_RENEWAL
		has_wait = has_wait && !wait_is_done;
#endif
		expired = timeout_is_done[tag];
#ifndef BROKEN_EXPIRY
		timeout_deadline = (expired -> FOREVER : timeout_deadline);
#endif
		for (i : 0 .. TAGS - 1) {
			timeout_is_done[i] = false
		};
		i = 0;
		wait_is_done = false;
		completions = 0;
		wanted = 0
	}
}

inline ring_wait() {
	do
	:: is_parked ->
		remove_other_timeout();
		add_what_is_lacking();
end_in_ring:	if
		:: completions >= wanted
		:: d_step { has_signal && completions < wanted; has_signal = false }
		fi;
		if
		:: !completions ->
			/* parker_wait() finishes this sleep on futex(2). */
end_on_futex:		!is_parked || now >= deadline;
			break
		:: else -> reap()
		fi;
		if
		:: expired -> break
		:: else
		fi
	:: else -> break
	od
}

active proctype sleeper() {
	byte sleeps, wanted, i;
	bool expired;

	stranger_waits = true;
	for (sleeps : 1 .. SLEEPS) {
		atomic {
			select (deadline : 1 .. FOREVER);
			is_parked = true
		};
		ring_wait();
		assert(!is_parked || now >= deadline);
		d_step {
			is_parked = false;
			expired = false;
			deadline = 0
		}
	};
#ifndef BROKEN_CLOSE
	if
	:: has_wait -> futex_wake()
	:: else
	fi;
#endif
	assert(!wait_is_armed)
}

active [2] proctype waker() {
end:	d_step { is_parked; is_parked = false };
	futex_wake()
}

active proctype clock() {
end:	do
	:: d_step { now < FOREVER - 1; now++ }
	:: d_step { expires_at[tag] <= now; end_timeout(tag) }
	od
}

/* Once nothing more can happen, a sleeper that is left must have no reason to wake. */
active proctype judge() {
	timeout;
	assert(!deadline || is_parked && deadline == FOREVER)
}
