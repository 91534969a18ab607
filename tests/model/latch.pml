/*
 * One slot and its latch: the owner's trip against everything else that can happen to a plain
 * timer. store/{latch.h,latch.c,filing.c,claim.c}, core/{enter.h,end.h,end.c} and
 * api/{cancel,reset,outcome}.c.
 *
 * The owner starts with a spare. In any order it arms, cancels by a new, old or forged id, comes
 * back for a tripped slot or never does, sends the slot back, and raises the base for a neighbour.
 * Other threads take the newest id, and may then be late by any number of tasks. No run may start
 * early or after a cancel, each task must end once, no call may find a task that has ended or miss
 * one that has not, and the slot must be in one place. Every access is sequentially consistent in
 * the C. Torn views, stamps and ENDING are left to slot.pml.
 *
 *   CANCELLERS, RESETTERS, QUERIERS  how many other threads of each kind
 *   TASKS, CANCELS, RAISES           how often, at most, owners arm, cancel and arm a neighbour
 *   OWNERS                           with 2, the empty chunk may move between their shards
 *   GENERATION_MAX                   low enough, and the slot wears out
 */
#ifndef CANCELLERS
#define CANCELLERS 0
#endif
#ifndef RESETTERS
#define RESETTERS 0
#endif
#ifndef QUERIERS
#define QUERIERS 0
#endif
#ifndef TASKS
#define TASKS 2
#endif
#ifndef CANCELS
#define CANCELS 2
#endif
#ifndef RAISES
#define RAISES 0
#endif
#ifndef OWNERS
#define OWNERS 1
#endif
#ifndef GENERATION_MAX
#define GENERATION_MAX 14
#endif

#define FREE 0
#define ORPHAN 1
#define PENDING 2
#define RUNNING 3
#define STAGE 3
#define IN_INBOX 4
#define LINKED 8
#define STALE 16
#define LATCHED 32
#define FILED (IN_INBOX | LINKED)
#define stage_of(s) ((s) & STAGE)
#define with_stage(s, stage) ((s) & ~STAGE | stage)
#define generation_of(s) ((s) >> 6)
#define state_holds(s, id) (generation_of(s) == id && stage_of(s) >= PENDING)
#define state_when_gone(s) ((s) & FILED -> with_stage(s, ORPHAN) | IN_INBOX : with_stage(s, FREE))
#define entry_is_exact(s) (((s) & (STAGE | STALE | IN_INBOX)) == PENDING)

/* A latch spans three generations here, not 14, so that a few tasks move the base. */
#define OPEN 0
#define TRIPPED 1
#define SET 2
#define SPAN 2
#define LEAD 1
#define latch_in(w) ((w) & 7)
#define base_of(w) ((w) >> 3)
#define with_latch(w, latch) ((w) & ~7 | (latch))

#ifdef BROKEN_GENERATION
#define latch_holds(w, id) (latch_in(w) >= SET)
#else
#define latch_holds(w, id) (latch_in(w) >= SET && base_of(w) + latch_in(w) - SET == id)
#endif

#if defined(BROKEN_RAISE_KEEPS)
#define lowered(latch, step) latch
#elif defined(BROKEN_RAISE_OPENS)
#define lowered(latch, step) (latch >= SET + step -> latch - step : OPEN)
#else
#define lowered(latch, step) (latch < SET -> latch : (latch - SET >= step -> latch - step : OPEN))
#endif
#define raised(w, step) ((base_of(w) + step) << 3 | lowered(latch_in(w), step))

short state = 1 << 6 | FREE | LINKED;
byte deadline, word, floor, home;
bool in_inbox, in_heap = true, in_stock, is_retired, is_spare = true, is_tripped;
byte key, now, tasks, cancels, raises;

/* What the callers have been told. An id is its generation, and the masks have a bit for each. */
byte newest, not_before;
short issued, ended;
#define has(mask, id) (((mask) >> (id) & 1) != 0)
#define is_live(id) (has(issued, id) && !has(ended, id))

#define VIEW short seen; byte seen_deadline, seen_word
#define is_current (state == seen && deadline == seen_deadline)
#define forget() seen = 0; seen_deadline = 0
#define is_outdated d_step { !is_current; forget() }

inline slot_read() {
	d_step { seen = state; seen_deadline = deadline }
}

inline count_end(which) {
	assert(is_live(which));
	ended = ended | 1 << which;
	not_before = 0
}

inline inbox_push() {
	d_step { assert(!in_inbox && !in_stock); in_inbox = true }
}

inline stock_give() {
	d_step {
		assert(stage_of(state) == FREE && !(state & LATCHED) && latch_in(word) < SET);
		assert(!in_stock && !in_inbox && !in_heap && !is_spare && !is_tripped);
		is_retired = generation_of(state) == GENERATION_MAX;
		in_stock = !is_retired
	}
}

inline send_back() {
	if
	:: d_step { (seen & FILED) == LINKED; forget() }; inbox_push()
	:: d_step { !(seen & FILED); forget() }; stock_give()
	:: d_step { seen & IN_INBOX; forget() }
	fi
}

/* A failed swap of the word reads it again, so the loop in open_latch() acts as one step. */
inline open_latch() {
#ifdef BROKEN_OPEN_SWAP
	seen_word = word;
	word = (latch_holds(seen_word, generation_of(seen)) -> with_latch(word, OPEN) : word)
#else
	d_step {
		seen_word = latch_in(word);
		word = (latch_holds(word, generation_of(seen)) -> with_latch(word, OPEN) : word)
	}
#endif
}

#ifdef BROKEN_UNDO_SWAP
#define may_undo (state & LATCHED)
#else
#define may_undo (state == seen)
#endif

/* With latch_undo(). A task that is seen without the flag must be as its callers were told. */
inline slot_read_unlatched() {
	do
	:: d_step { !(state & LATCHED); seen = state; seen_deadline = deadline;
		    assert((stage_of(seen) >= PENDING) == is_live(generation_of(seen))) };
		break
	:: d_step { state & LATCHED; seen = state };
		open_latch();
		d_step {
			if
			:: may_undo && latch_in(seen_word) == TRIPPED ->
				state = with_stage(state & ~LATCHED, FREE)
			:: may_undo && latch_in(seen_word) != TRIPPED -> state = state & ~LATCHED
			:: else
			fi;
			seen = 0; seen_word = 0
		}
	od;
	skip /* a break may not land on a d_step */
}

/* vanish() and cancel_slowly(). A plain timer's run is its last, so -EBUSY changes nothing. */
inline cancel_by_slot(may_spare) {
	do
	::
#ifdef BROKEN_CANCEL
		slot_read();
#else
		slot_read_unlatched();
#endif
		if
		:: d_step { !state_holds(seen, id) || stage_of(seen) == RUNNING; forget() }; break
		:: else ->
			if
			:: d_step { is_current && may_spare && id != GENERATION_MAX;
				    state = with_stage(seen, FREE); count_end(id);
				    is_spare = true; forget() };
				break
			:: d_step { is_current; state = state_when_gone(seen); count_end(id) };
				send_back();
				break
			:: is_outdated
			fi
		fi
	od;
	id = 0
}

/* The trip may be given up for a change to a neighbour's latch, or for an emptying chunk. */
inline cancel_as_owner() {
#ifdef BROKEN_HOME
	is_home = home == _pid;
	seen_word = word;
#else
	seen_word = word;
	is_home = home == _pid;
#endif
	if
#ifdef BROKEN_TRIP_SWAP
	:: d_step { is_home && latch_holds(seen_word, id);
#else
	:: d_step { is_home && latch_holds(seen_word, id) && word == seen_word;
#endif
		    assert(home == _pid);
		    word = with_latch(word, TRIPPED); count_end(id); is_tripped = true;
		    seen_word = 0; is_home = false; id = 0 }
	:: d_step { seen_word = 0; is_home = false }; cancel_by_slot(home == _pid)
	fi
}

#ifdef BROKEN_WEAR
#define is_last(id) false
#else
#define is_last(id) (id == GENERATION_MAX)
#endif

/* One step, like open_latch(), as only this thread moves the base. */
inline latch_set() {
	id = (id < base_of(word) + LEAD -> base_of(word) + LEAD : id);
	if
	:: is_last(id)
	:: else ->
		word = (id - base_of(word) > SPAN -> (id - LEAD) << 3 : word);
		word = with_latch(word, id - base_of(word) + SET);
		flags = LATCHED
	fi
}

inline note_armed() {
	assert(id > newest && id <= GENERATION_MAX && stage_of(state) == FREE);
	newest = id;
	issued = issued | 1 << id;
	not_before = due;
	deadline = due
}

/* can_postpone(), which may always say no. */
#define can_postpone ((seen & FILED) == LINKED && due >= seen_deadline)

inline post_timer() {
	if
	:: d_step { !(seen & IN_INBOX); forget(); due = 0 }; inbox_push()
	:: d_step { seen & IN_INBOX; forget(); due = 0 }
	fi
}

inline enter_take_over_spare() {
	do
	:: slot_read();
		if
		:: d_step { is_current && can_postpone; note_armed();
			    state = id << 6 | PENDING | LINKED | STALE | flags;
			    forget(); id = 0; flags = 0; due = 0 };
			break
		:: d_step { is_current; note_armed();
			    state = id << 6 | PENDING | seen & FILED | IN_INBOX | flags;
			    id = 0; flags = 0 };
			post_timer();
			break
		:: is_outdated
		fi
	od
}

active [OWNERS] proctype owner() {
	VIEW;
	byte id, due, flags;
	bool is_home;

	do
	:: atomic { home == _pid && is_spare && tasks < TASKS; tasks++; is_spare = false;
		    select (due : 0 .. 1); id = generation_of(state) + 1 };
#ifdef BROKEN_SET_LATE
		flags = LATCHED;
		enter_take_over_spare();
		atomic { id = newest; latch_set(); id = 0; flags = 0 }
#else
		if
		:: d_step { latch_set() }
		:: skip /* has_latches is only a hint */
		fi;
		enter_take_over_spare()
#endif
	/* enter_set_fresh(), perhaps after release_pages(), which leaves the latches */
	:: atomic { in_stock && tasks < TASKS; tasks++; in_stock = false; home = _pid;
		    select (due : 0 .. 1); floor = generation_of(state); state = 0 };
		d_step { id = floor + 1; note_armed(); state = id << 6 | PENDING | IN_INBOX;
			 id = 0; due = 0; floor = 0 };
		inbox_push()
	:: atomic {
			cancels < CANCELS && (newest || OWNERS > 1); cancels++;
			if
			:: newest -> id = newest
			:: newest -> id = newest - 1
			/* Forged. Only another owner can make it come true during the call. */
			:: OWNERS > 1 -> id = generation_of(state) + 2
			fi
		};
		cancel_as_owner()
	/* end_keep_tripped(), for the next trip in the shard */
	:: home == _pid && is_tripped ->
#ifndef BROKEN_KEEP
		slot_read_unlatched();
#endif
		d_step { is_tripped = false; is_spare = true; forget() }
	/* send_spare_back() */
	:: d_step { home == _pid && (is_spare || is_tripped);
		    is_spare = false; is_tripped = false };
		do
		::
#ifdef BROKEN_SEND_BACK
			slot_read();
#else
			slot_read_unlatched();
#endif
			if
			:: d_step { is_current; state = state_when_gone(seen) }; break
			:: is_outdated
			fi
		od;
		send_back()
	/* latch_set() for a neighbour, which is short of its last generation */
	:: atomic { home == _pid && raises < RAISES; raises++; select (due : 1 .. SPAN);
		    due = (base_of(word) + due + LEAD < GENERATION_MAX -> due : 0);
#ifdef BROKEN_RAISE_SWAP
		    seen_word = word };
		d_step { word = raised(seen_word, due); seen_word = 0; due = 0 }
#else
		    word = raised(word, due); due = 0 }
#endif
	:: break
	od
}

/* drop_if_doomed() and doom_check() take the same steps. */
active [CANCELLERS] proctype canceller() {
	VIEW;
	byte id;

end:	d_step { newest; id = newest };
	cancel_by_slot(false)
}

#define note_reset() assert(is_live(id)); not_before = due; deadline = due; id = 0

active [RESETTERS] proctype resetter() {
	VIEW;
	byte id, due;

end:	atomic { newest; id = newest; select (due : 0 .. 1) };
	do
	::
#ifdef BROKEN_RESET
		slot_read();
#else
		slot_read_unlatched();
#endif
		if
		:: state_holds(seen, id) && stage_of(seen) == PENDING ->
			if
			:: d_step { is_current && can_postpone;
				    state = seen | STALE; note_reset() };
				break
			:: d_step { is_current; state = seen | IN_INBOX; note_reset() };
				post_timer();
				break
			:: is_outdated
			fi
		:: else -> break
		fi
	od;
	atomic { forget(); id = 0; due = 0 }
}

/* The answer must have been true at some moment of the call. */
active [QUERIERS] proctype querier() {
	VIEW;
	byte id;
	bool was_live;

end:	d_step { newest; id = newest; was_live = is_live(id) };
#ifdef BROKEN_QUERY
	slot_read();
#else
	slot_read_unlatched();
#endif
	d_step {
		assert((state_holds(seen, id) -> was_live : !is_live(id)));
		forget(); id = 0; was_live = false
	}
}

#define unfiled(s) ((s) & ~(FILED | STALE))
#define state_when_filed(s) (stage_of(s) == ORPHAN -> with_stage(unfiled(s), FREE) : \
	(stage_of(s) == PENDING -> unfiled(s) | LINKED : unfiled(s)))

/* Filing believes the slot, latched or not. */
inline refile() {
	assert(in_heap == ((seen & LINKED) != 0));
	in_heap = stage_of(seen) == PENDING;
	key = (in_heap -> deadline : 0);
#ifdef BROKEN_FILING
	state = state_when_filed(seen) & ~LATCHED
#else
	state = state_when_filed(seen)
#endif
}

/* Each of the holder's loops of a read and a swap acts as its last turn alone. */
inline filing_correct() {
	d_step {
		seen = state;
		if
		:: entry_is_exact(seen)
		:: !entry_is_exact(seen) && entry_is_exact(seen & ~STALE) -> refile()
		:: else -> state = seen & ~LINKED; in_heap = false; key = 0
		fi;
		forget()
	}
}

active proctype holder() {
	VIEW;

end:	do
	:: d_step { in_inbox; in_inbox = false };
		d_step { seen = state; refile() };
		if
		:: d_step { stage_of(seen) == ORPHAN; seen = 0 }; stock_give()
		:: d_step { stage_of(seen) != ORPHAN; seen = 0 }
		fi
	/* sweep_step() */
	:: in_heap && !entry_is_exact(state) -> filing_correct()
	/* exact_top(), which opens the top's latch even if it is not due, and take() */
	:: in_heap && (key <= now || state & LATCHED) ->
#ifdef BROKEN_CLAIM
		slot_read();
#else
		slot_read_unlatched();
#endif
		if
		:: !entry_is_exact(seen) -> filing_correct()
		:: d_step { entry_is_exact(seen) && key <= now && state == seen;
			    assert(is_live(generation_of(seen)) && now >= not_before);
			    state = with_stage(seen & ~LINKED, RUNNING);
			    in_heap = false; key = 0; forget() };
			d_step { seen = state; state = state_when_gone(seen);
				 count_end(generation_of(seen)) };
			send_back()
		:: d_step { entry_is_exact(seen) && (key > now || state != seen); forget() }
		fi
	od
}

/* Once all is still: no due task is left, no slot is lost, and no latch outlives its task. */
active proctype clock() {
	if
	:: now = 1
	:: skip
	fi;
	timeout;
	d_step {
		assert((issued & ~ended) == (is_live(newest) -> 1 << newest : 0));
		assert(!is_live(newest) || state_holds(state, newest) && in_heap && now < deadline);
		assert(is_live(newest) + is_spare + is_tripped + in_stock + is_retired == 1);
		assert(latch_in(word) < SET || is_live(newest) && latch_holds(word, newest));
		assert(!is_spare && !is_tripped || generation_of(state) != GENERATION_MAX)
	}
}
