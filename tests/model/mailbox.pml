/*
 * .done_on, to the target's destruction: shards/mailbox.c, tasks/{done_on,shutdown}.c and
 * api/{shutdown,pool}.c.
 *
 * Tasks of another pool take room in a loop's mailbox, and later hand their .done over or give the
 * room back. The mailbox knows nothing of that pool, whose own shutdown is only one way for a task
 * to end. Another thread shuts the loop's pool down, in either way, and the loop destroys it once
 * it has terminated; or the loop destroys it unasked. Each .done is called once, and on the loop
 * unless the pool was stopped. No thread hangs or touches what has been freed, and all is freed.
 * Waking the loop is one step: see wake.pml and descriptor.pml.
 *
 *   TASKS  how many, each on a thread of its own
 */
#ifndef TASKS
#define TASKS 2
#endif

#define LOOP 0

#define SHUT 1
#define STOP 2
#define CLOSING 4
#define TERMINATED 8

/* struct chime_pool */
byte mode, pool_in_flight;
bool is_woken, pool_is_freed;

/* struct mailbox. Its two lists are only their lengths. */
byte stack, ready, collected, references = 1, in_flight;
bool is_closed, locked;

byte owed;		 /* calls that have been promised and not made */
byte scheduling = TASKS; /* a program may not destroy a pool that a call of its own is naming */
bool has_stopper;

#define in_pool(step) atomic { assert(!pool_is_freed); step }
#define in_mailbox(step) atomic { assert(references); step }

inline mailbox_put() {
	in_mailbox(references--)
}

/* Only a call that was refused, and is made by its task, may follow the pool's termination. */
inline call(was_refused) {
	atomic {
		assert(owed && (_pid == LOOP || mode & STOP));
		assert(was_refused || !(mode & TERMINATED));
		owed--
	}
}

inline finish() {
	in_pool(pool_in_flight++);
	in_pool(assert(mode & STOP || !owed); mode = mode | TERMINATED);
	in_pool(is_woken = true);
	in_pool(pool_in_flight--)
}

/* With terminate_note_leaving()'s look at the mode, and mailbox_is_empty(). */
inline terminate_if_empty() {
	in_pool(yes = (mode & (SHUT | CLOSING)) == SHUT);
	if
	:: yes ->
		in_pool(yes = is_closed);
		in_pool(yes = (yes -> !collected : references == 1));
		in_pool(yes = yes && !(mode & CLOSING); mode = mode | yes * CLOSING);
		if
		:: d_step { yes; yes = false }; finish()
		:: else
		fi
	:: else
	fi
}

/* mailbox_take() and done_on_call(), until none is ready */
inline call_those_ready() {
	do
	:: d_step { !locked && ready; ready-- };
		call(false);
		in_mailbox(collected--);
		mailbox_put();
		terminate_if_empty()
	:: !locked && !ready -> break
	od
}

inline mailbox_collect() {
	d_step { !locked; locked = true; count = stack; stack = 0 };
	d_step { ready = ready + count; collected = collected + count; count = 0; locked = false }
}

#ifdef BROKEN_CLOSE_COUNT
#define ONE_MORE 0
#else
#define ONE_MORE 1
#endif

inline mailbox_close() {
	d_step { !locked; locked = true };
	if
	:: !is_closed ->
		collected = collected + ONE_MORE;
		d_step { count = stack; stack = 0; is_closed = true };
		d_step { ready = ready + count; collected = collected + count - ONE_MORE; count = 0 }
	:: else
	fi;
	locked = false
}

inline shut_down(bits) {
#ifndef BROKEN_SHUTDOWN
	in_pool(pool_in_flight++);
#endif
	in_pool(mode = mode | bits);
	if
	:: (bits) & STOP -> mailbox_close(); call_those_ready()
	:: else
	fi;
	terminate_if_empty();
#ifndef BROKEN_SHUTDOWN
	in_pool(pool_in_flight--)
#endif
}

inline chime_destroy() {
	shut_down(SHUT | STOP);
	mode & TERMINATED;
#ifndef BROKEN_VISITORS
	!in_flight;
#endif
	!pool_in_flight;
	in_mailbox(references--; pool_is_freed = true)
}

active proctype loop() {
	byte count;
	bool yes;

	if
	:: has_stopper = true
	:: skip
	fi;
	do
	:: !has_stopper && !scheduling -> break
	:: d_step { is_woken; is_woken = false };
		mailbox_collect();
		call_those_ready();
		if
		:: mode & TERMINATED -> break
		:: else
		fi
	od;
	!scheduling;
	chime_destroy();
	timeout;
	assert(!owed && !references)
}

active proctype stopper() {
	byte count, how;
	bool yes;

end:	has_stopper;
	if
	:: how = SHUT
	:: how = SHUT | STOP
	fi;
	shut_down(how)
}

inline done_on_release() {
#ifdef BROKEN_RELEASE
	in_mailbox(yes = is_closed);
	in_mailbox(in_flight++);
#else
	in_mailbox(in_flight++);
	in_mailbox(yes = is_closed);
#endif
	if
	:: yes -> in_mailbox(in_flight--); mailbox_put()
	:: else ->
		mailbox_put();
#ifndef BROKEN_LAST_RELEASE
		terminate_if_empty();
#endif
		in_mailbox(in_flight--)
	fi
}

inline done_on_hand_over() {
#ifndef BROKEN_ENTER_LATE
	in_mailbox(in_flight++);
#endif
	in_mailbox(yes = !is_closed; stack = stack + yes);
#ifdef BROKEN_ENTER_LATE
	in_mailbox(in_flight++);
#endif
	if
	:: yes -> in_pool(is_woken = true); in_mailbox(in_flight--)
	:: else -> in_mailbox(in_flight--); call(true); mailbox_put()
	fi
}

active [TASKS] proctype task() {
	bool yes;

	/* done_on_reserve() */
	if
	:: mode & SHUT -> scheduling--; goto refused
	:: else
	fi;
	in_mailbox(references++);
#ifndef BROKEN_RESERVE
	if
	:: mode & SHUT -> done_on_release(); scheduling--; goto refused
	:: else
	fi;
#endif
	if
	:: d_step { scheduling--; owed++ }; done_on_hand_over()
	:: scheduling--; done_on_release() /* taken back */
	fi;
refused: yes = false
}
