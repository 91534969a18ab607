/*
 * One slot: cancel against reset against expiry against reuse. store/{slot.h,filing.c,claim.c},
 * core/{enter.h,end.c,run.c,streak.c} and api/{cancel,reset}.c.
 *
 * The owner arms a timer, may cancel it, and arms a second in the same slot. Other threads cancel
 * and reset the first by its id, at any time. No run may start early or after a cancel, each task
 * must end once, the first id must never touch the second task, and the slot must come back once,
 * filed nowhere. Every change is a read of one half, a read of the other, and a compare-and-swap:
 * a full barrier, so this model needs no store buffer.
 *
 *   CANCELLERS, RESETTERS  how many other threads of each kind
 *   LAST                   deadlines run from 0 to this: 1 or 2
 *   DONE                   the first task has a .done, and so passes through ENDING
 *   PERIODIC               it also has a period, and fails on its second run
 *   STREAK                 it is queued instead; a streak may claim it, and it may reset itself
 */
#ifndef CANCELLERS
#define CANCELLERS 1
#endif
#ifndef RESETTERS
#define RESETTERS 1
#endif
#ifndef LAST
#define LAST 1
#endif
#ifndef PERIODIC
#define PERIODIC 0
#endif
#ifndef STREAK
#define STREAK 0
#endif
#ifndef DONE
#define DONE PERIODIC
#endif

#define FREE 0
#define ORPHAN 1
#define SPENT 2
#define PENDING 3
#define RUNNING 4
#define ENDING 5
#define STAGE 7
#define IN_INBOX 8
#define LINKED 16
#define STALE 32
#define STOP 64
#define AGAIN 128
#define STAMP 768
#define QUEUED 1024
#define FILED (IN_INBOX | LINKED)
#define stage_of(s) ((s) & STAGE)
#define with_stage(s, stage) ((s) & ~STAGE | stage)
#define stamp_of(s) ((s) >> 8 & 3)
#define with_stamp(s, key) ((s) & ~STAMP | key << 8)
#define generation_of(s) ((s) >> 11)
#define is_first(s) (generation_of(s) == 1)
#define state_is_queued(s) (((s) & (STAGE | QUEUED)) == (PENDING | QUEUED))
#define state_when_gone(s) ((s) & FILED -> with_stage(s, ORPHAN) | IN_INBOX : with_stage(s, FREE))

#ifdef BROKEN_GENERATION
#define state_holds(s) (stage_of(s) >= PENDING)
#else
#define state_holds(s) (is_first(s) && stage_of(s) >= PENDING)
#endif

#ifdef BROKEN_STALE
#define entry_is_exact(s) (((s) & (STAGE | IN_INBOX)) == PENDING)
#else
#define entry_is_exact(s) (((s) & (STAGE | STALE | IN_INBOX)) == PENDING)
#endif

short state;
byte deadline;
short noted; /* the state as a streak saw it */
bool is_arriving, has_arrived, in_inbox, in_heap, in_queue, in_stock, is_spare;
byte key, now;

/* What the callers have been told, by generation. */
byte not_before[3], ends[3], runs;
bool cancelled[3];

#define CAN_VANISH (!DONE && !STREAK)
#define VIEW short seen; byte seen_deadline

inline slot_read() {
	seen = state;
	seen_deadline = deadline
}

/* slot_change() is "is_current -> change()" in one step, or else "is_outdated". */
#ifdef BROKEN_PAIR
#define is_current (state == seen)
#else
#define is_current (state == seen && deadline == seen_deadline)
#endif
#define is_outdated d_step { !is_current; seen = 0; seen_deadline = 0 }
#define change(to, to_deadline) state = (to); deadline = (to_deadline); seen_deadline = 0

inline count_end() {
	not_before[generation_of(seen)] = 0;
	ends[generation_of(seen)]++;
	assert(ends[generation_of(seen)] == 1)
}

inline inbox_push() {
	d_step { assert(!in_inbox && !in_stock); in_inbox = true }
}

inline stock_give() {
	d_step {
		assert(!in_stock && !in_inbox && !in_heap && !in_queue && !is_arriving && !is_spare);
		in_stock = true
	}
}

inline send_back() {
	if
#ifdef BROKEN_ORPHAN
	:: (seen & FILED) == LINKED -> stock_give()
#else
	:: (seen & FILED) == LINKED -> inbox_push()
#endif
	:: !(seen & FILED) -> stock_give()
	:: else
	fi;
	seen = 0
}

inline post_timer() {
	if
	:: !(seen & IN_INBOX) -> inbox_push()
	:: else
	fi
}

/* can_postpone(), with an exact stamp. The horizon and the rounding can only make it say no. */
inline choose_route() {
	if
#ifdef BROKEN_STAMP
	:: (seen & FILED) == LINKED -> route = STALE
#else
	:: (seen & FILED) == LINKED && (due >= stamp_of(seen) || due >= seen_deadline) ->
		route = STALE
#endif
	:: route = IN_INBOX
	fi
}

inline end_complete(keeps_spare, spare_due) {
	do
	:: slot_read();
		if
		:: d_step { is_current && keeps_spare && seen & FILED && !(seen & QUEUED);
			    change(with_stage(seen, FREE), spare_due);
			    count_end(); is_spare = true; seen = 0 };
			break
		:: d_step { is_current; change(state_when_gone(seen), 0); count_end() };
			send_back();
			break
		:: is_outdated
		fi
	od
}

inline note_cancel() {
	assert(is_first(seen));
	cancelled[1] = true
}

/* cancel(), vanish(), cancel_slowly() and end_pending(). Even the owner may keep no spare. */
inline chime_cancel(may_spare) {
	do
	:: slot_read();
		if
		:: !state_holds(seen) -> assert(ends[1] == 1); break
		:: state_holds(seen) && stage_of(seen) == ENDING -> break
		:: state_holds(seen) && stage_of(seen) == RUNNING ->
			if
			:: d_step { is_current; change(seen | STOP, deadline); note_cancel() };
				break
			:: is_outdated
			fi
		:: else ->
			if
			:: d_step { is_current && CAN_VANISH && may_spare;
				    change(with_stage(seen, FREE), deadline);
				    note_cancel(); count_end(); is_spare = true };
				break
			:: d_step { is_current && CAN_VANISH;
				    change(state_when_gone(seen), deadline);
				    note_cancel(); count_end() };
				send_back();
				break
			:: d_step { is_current && !CAN_VANISH;
				    due = deadline; change(with_stage(seen, ENDING), 0);
				    note_cancel() };
				end_complete(may_spare, due);
				break
			:: is_outdated
			fi
		fi
	od;
	atomic { seen = 0; seen_deadline = 0; due = 0 }
}

inline enter_take_over_spare() {
	do
	:: slot_read();
		choose_route();
		if
		:: d_step { is_current; is_spare = false; not_before[2] = due;
			    change(2 << 11 | PENDING | seen & (FILED | STAMP) | route, due) };
			break
		:: is_outdated
		fi
	od;
	if
	:: route == IN_INBOX -> post_timer()
	:: else
	fi
}

inline send_spares_back() {
	do
	:: slot_read();
		if
		:: d_step { is_current; is_spare = false; change(state_when_gone(seen), deadline) };
			break
		:: is_outdated
		fi
	od;
	send_back()
}

inline enter_set_fresh() {
	d_step { in_stock = false; deadline = due; not_before[2] = due };
	state = 2 << 11 | PENDING | IN_INBOX
}

active proctype owner() {
	VIEW;
	byte due, route;

	atomic {
		select (deadline : 0 .. LAST * !STREAK);
		not_before[1] = deadline;
		state = 1 << 11 | PENDING | (STREAK -> QUEUED | LINKED : IN_INBOX);
		in_inbox = !STREAK;
		is_arriving = STREAK
	};
	has_arrived = STREAK; /* arrival_push(), which a shutdown's drop can overtake */
	if
	:: chime_cancel(true)
	:: skip
	fi;
	if
	:: is_spare -> send_spares_back()
	:: skip
	fi;
end:	atomic { is_spare || in_stock; select (due : 0 .. LAST) };
	if
	:: is_spare -> enter_take_over_spare()
	:: else -> enter_set_fresh(); inbox_push()
	fi
}

active [CANCELLERS] proctype canceller() {
	VIEW;
	byte due;

	state; /* the id exists */
	chime_cancel(false)
}

inline note_reset() {
	assert(is_first(seen));
	not_before[1] = due
}

/* reset_to(), reset_pending() and reset_running() */
active [RESETTERS] proctype resetter() {
	VIEW;
	byte due, route;

	atomic { state; select (due : 0 .. LAST) };
	do
	:: slot_read();
		if
		:: state_holds(seen) && (seen & (STAGE | QUEUED)) == PENDING ->
			choose_route();
			if
			:: d_step { is_current; change(seen | route, due); note_reset() };
				if
				:: route == IN_INBOX -> post_timer()
				:: else
				fi;
				break
			:: is_outdated; route = 0
			fi
		:: state_holds(seen) && (seen & (STAGE | STOP)) == RUNNING &&
		   (PERIODIC || seen & AGAIN) ->
			if
			:: d_step { is_current; change(seen | AGAIN, due); note_reset() }; break
			:: is_outdated
			fi
		:: else -> break
		fi
	od;
	atomic { seen = 0; seen_deadline = 0; due = 0; route = 0 }
}

#define unfiled(s) ((s) & ~(FILED | STALE))
#define state_when_filed(s, due) (stage_of(s) == ORPHAN -> with_stage(unfiled(s), FREE) : \
	(stage_of(s) == PENDING -> with_stamp(unfiled(s) | LINKED, due) : unfiled(s)))

/* The heap and the queue are the holder's alone, so they can change in the same step. */
inline refile() {
	assert((in_heap || in_queue) == ((seen & LINKED) != 0));
	in_queue = false;
	in_heap = stage_of(seen) == PENDING;
	key = (in_heap -> seen_deadline : 0);
	change(state_when_filed(seen, key), seen_deadline)
}

inline file() {
	do
	:: slot_read();
		if
		:: d_step { is_current; refile() }; break
		:: is_outdated
		fi
	od;
	if
	:: stage_of(seen) == ORPHAN -> stock_give()
	:: else
	fi;
	seen = 0
}

inline filing_correct() {
	do
	:: slot_read();
		if
		:: entry_is_exact(seen) -> break
		:: else ->
			if
			:: d_step { is_current && entry_is_exact(seen & ~STALE); refile() }; break
			:: d_step { is_current && !entry_is_exact(seen & ~STALE);
				    change(seen & ~LINKED, deadline); in_heap = false; key = 0 };
				break
			:: is_outdated
			fi
		fi
	od;
	atomic { seen = 0; seen_deadline = 0 }
}

inline note_run() {
	assert(now >= not_before[generation_of(seen)] && !cancelled[generation_of(seen)]);
	assert(!ends[generation_of(seen)]);
	runs = runs + is_first(seen)
}

inline take() {
	change(with_stage(seen & ~LINKED, RUNNING), deadline);
	note_run();
	in_heap = false;
	in_queue = false;
	key = 0
}

#define has_sequel(s) ((PERIODIC || (s) & AGAIN) && runs < 2 && !((s) & STOP))

/* Goes to end_look if the task is pending again. */
inline go_on() {
	do
	:: slot_read();
		if
		:: d_step { is_current && has_sequel(seen);
			    change(with_stage(seen & ~AGAIN, PENDING) | IN_INBOX,
				   (seen & AGAIN -> deadline : LAST));
			    seen = 0 };
			inbox_push();
			goto end_look
		:: d_step { is_current && !has_sequel(seen); change(with_stage(seen, ENDING), 0) };
			break
		:: is_outdated
		fi
	od
}

/* Leaves a task that is still pending in @seen. */
inline clear_head() {
	slot_read();
	if
	:: state_is_queued(seen)
	:: stage_of(seen) == SPENT -> d_step { in_queue = false; seen = 0 }; stock_give()
	:: else ->
		if
		:: d_step { is_current;
			    change(seen & ~LINKED, deadline); in_queue = false; seen = 0 }
		:: is_outdated
		fi
	fi
}

/* filing_drain(), sweep_step(), claim_top(), claim_queued() and the run, by the token's holders */
active proctype holder() {
	VIEW;
	bool sweeps = true; /* once, perhaps, ahead of time */

end_look:
	do
	:: d_step { in_inbox; in_inbox = false };
		if
		:: is_arriving ->
			d_step {
				assert(stage_of(state) == ORPHAN);
				state = with_stage(state & ~IN_INBOX, SPENT)
			}
		:: else -> file()
		fi
	/* filing_take_arrivals() */
	:: d_step { has_arrived; has_arrived = false; is_arriving = false; in_queue = true }
	:: d_step { in_heap && !entry_is_exact(state) && sweeps; sweeps = false };
		if
		:: filing_correct()
		:: skip
		fi
	:: in_queue ->
		clear_head();
		if
		/* claim_list_queued() */
		:: d_step { seen && !noted && !runs; noted = seen; seen = 0 }
		:: d_step { seen && state == seen; take() }; end_complete(false, 0)
		:: is_outdated
		fi
	:: in_heap && key <= now ->
		slot_read();
		if
		:: !entry_is_exact(seen) -> filing_correct()
		:: else ->
			if
			:: d_step { state == seen; take() }; /* slot_change_word() */
				if
				:: DONE && is_first(seen) -> go_on()
				:: else
				fi;
				end_complete(false, 0)
			:: is_outdated
			fi
		fi
	od
}

/* run_noted(), with the task's own reset_running(), and end_quickly() */
active [STREAK] proctype streak() {
	VIEW;

end:	d_step { noted; seen = noted };
	if
	:: d_step { is_current; change(with_stage(seen, RUNNING), 0); note_run(); seen = state }
	:: is_outdated; goto end_look
	fi;
	if
	:: d_step { !(state & STOP); state = state & ~QUEUED | AGAIN }
	:: skip
	fi;
	if
#ifdef BROKEN_SPENT
	:: d_step { !(state & AGAIN); change(with_stage(state, SPENT), 0); count_end() }
#else
	:: d_step { is_current; change(with_stage(seen, SPENT), 0); count_end() }
#endif
	:: is_outdated; go_on(); end_complete(false, 0)
	fi;
end_look:
	atomic { seen = 0; seen_deadline = 0 }
}

/* Punctual: once all is still, whatever is pending is not yet due. */
active proctype clock() {
	do
	:: d_step { now < LAST; now++ }
	:: break
	od;
	timeout;
	assert(stage_of(state) != PENDING || now < deadline && !(state & QUEUED));
	assert(stage_of(state) == PENDING || ends[1] == 1 && ends[2] == 1 && in_stock)
}
