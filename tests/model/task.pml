/*
 * One slot's state word: slots/state.h, shards/{far,timers,queue}.c, tasks/end.h and api/reset.c.
 *
 * An owner schedules a task, and a second once the slot is free. Other threads cancel and reset the
 * first by its id, at any time, while the lock's holder promotes, claims and drains. No run may be
 * early or follow a cancel, each task must end once, and the first id must never touch the second
 * task. The slot must be freed once for each task, with no entry or link left. The shard's earliest
 * time must not be later than both the old and the new deadline of a timer that is being reset.
 *
 * A loop of read and swap is one step here, unless something happens between the two. One leaf
 * stands for the tree below the root: see bounds.pml. Cached slots are in counts.pml.
 *
 *   CANCELLERS, RESETTERS  how many threads of each kind
 *   QUEUED                 1: the first task is queued, and a batch may claim it
 *   REPEATS                1: after its first run it is a timer again
 *   NOTES                  1: a batch may note the first task as a timer, and claim it later
 */
#ifndef CANCELLERS
#define CANCELLERS 1
#endif
#ifndef RESETTERS
#define RESETTERS 1
#endif
#ifndef QUEUED
#define QUEUED 0
#endif
#ifndef REPEATS
#define REPEATS 0
#endif
#ifndef NOTES
#define NOTES 0
#endif

#define FOREVER 3
#define min(a, b) ((a) < (b) -> (a) : (b))
#define max(a, b) ((a) > (b) -> (a) : (b))

#define GONE 0
#define TIMER 1 /* pending, without TASK_QUEUED */
#define WAITING 2 /* pending, with TASK_QUEUED */
#define RUNNING 3
#define ENDING 4
#define STAGE 7
#define IN_HEAP 8
#define IN_QUEUE 16
#define IN_INBOX 32
#define LINKS (IN_HEAP | IN_QUEUE | IN_INBOX)
#define GENERATION 64
#define stage_of(s) ((s) & STAGE)
#define generation_of(s) ((s) / GENERATION)
#define with_stage(s, stage) ((s) & ~STAGE | (stage))
#define is_pending(s) (stage_of(s) == TIMER || stage_of(s) == WAITING)
#define is_far(s) (((s) & (STAGE | IN_HEAP)) == TIMER)
#define is_linked(s) ((s) & IN_HEAP || stage_of(s) == WAITING)

#ifdef BROKEN_GENERATION
#define has_first_id(s) true
#else
#define has_first_id(s) (generation_of(s) == 1)
#endif

#ifdef BROKEN_FREE
#define is_unused(s) (!((s) & (STAGE | IN_HEAP | IN_INBOX)))
#else
#define is_unused(s) (!((s) & (STAGE | LINKS)))
#endif

byte state, deadline;
bool is_moved; /* TASK_MOVED, with NOTES */
bool is_free = true;

/* The shard. Its heap has this slot's entry or none, and its lists have this slot or nothing. */
byte leaf = FOREVER, incoming = FOREVER, settled = FOREVER, far = FOREVER, entry = FOREVER;
byte expired = FOREVER; /* its key, while it is on that list */
bool inbox, arrivals, queue;
bool is_noted;
bool is_claimed; /* passes the task to the runner */

/* What the callers have seen */
bool has_id, was_cancelled;
byte ends, setter;	 /* the thread that set the deadline last */
byte promised = FOREVER; /* the latest deadline that the timer may be taken to have */
byte expected = FOREVER; /* the latest that the promise has been during the read */

inline relax(to) {
	promised = max(promised, to);
	expected = max(expected, to)
}

inline note_return() {
	d_step {
		promised = (setter == _pid && stage_of(state) == TIMER -> deadline : promised);
		due = 0
	}
}

inline timers_announce(to) {
	leaf = min(leaf, to);
	incoming = min(incoming, to)
}

/* Ends the step of every swap that sets GONE or clears a link. */
inline free_if_unused() {
	if
	:: is_unused(state) ->
		assert(!is_free && entry == FOREVER && !inbox && !arrivals && !queue);
		is_free = true
	:: else
	fi
}

inline end_task() {
	d_step {
		ends++;
		assert(ends == generation_of(state));
		state = with_stage(state, GONE);
		deadline = 0;
		free_if_unused()
	}
}

/* as_detached(), as part of a swap */
inline detach() {
#ifdef BROKEN_PUSH
	pushes = is_linked(state);
#else
	pushes = is_linked(state) && !(state & IN_INBOX);
#endif
	state = (is_linked(state) -> state & ~IN_HEAP | IN_INBOX : state)
}

inline push_if_first() {
	if
	:: d_step { pushes; assert(!inbox); inbox = true; pushes = false }
	:: else
	fi
}

inline pick_deadline() {
	if
	:: due = 1
	:: due = 2
	fi
}

inline arm(new_state) {
	atomic {
		pick_deadline();
		is_moved = NOTES && stage_of(state) == RUNNING;
		state = new_state;
		deadline = due;
		setter = _pid
	};
	timers_announce(due);
	note_return()
}

active proctype owner() {
	byte due;

	is_free = false;
#if QUEUED
	state = GENERATION | WAITING | IN_QUEUE;
	arrivals = true;
#else
	arm(GENERATION | TIMER);
#endif
	has_id = true;
end:	d_step { is_free; is_free = false };
	arm(2 * GENERATION | TIMER)
}

/* It may be a shutdown, which finds the task before the scheduling call has returned its id. */
active [CANCELLERS] proctype canceller() {
	bool pushes;

end:	d_step {
		has_first_id(state) && is_pending(state);
		assert(generation_of(state) == 1);
#ifdef BROKEN_CANCEL
		state = state & ~IN_HEAP;
#endif
		detach();
		state = with_stage(state, ENDING);
		was_cancelled = true;
		relax(FOREVER)
	};
	push_if_first();
	end_task()
}

/* Postponing checks the bounds too, as another resetter may be stalled before it lowers them. */
active [RESETTERS] proctype resetter() {
	byte due;
	bool pushes, lowers;

	pick_deadline();
end:	d_step {
		has_id && has_first_id(state) && stage_of(state) == TIMER;
		assert(generation_of(state) == 1);
#ifdef BROKEN_POSTPONE
		lowers = !is_far(state) || due < deadline;
#else
		lowers = true;
#endif
		detach();
		is_moved = NOTES;
		deadline = due;
		setter = _pid;
		relax(due)
	};
	push_if_first();
	if
	:: lowers -> timers_announce(due); lowers = false
	:: else
	fi;
	note_return()
}

/* Part of a swap. */
inline claim(cleared) {
	assert(!(was_cancelled && generation_of(state) == 1));
	state = with_stage(state, RUNNING) & ~(cleared);
	relax(FOREVER);
	is_claimed = true
}

active proctype runner() {
	byte due, repeats = REPEATS;

end:	do
	:: d_step { is_claimed && repeats; is_claimed = false; repeats-- };
		arm(with_stage(state, TIMER))
	:: d_step { is_claimed && !repeats; is_claimed = false };
		end_task()
	od
}

/* queue_note() under the lock, and task_claim_in_batch() without it */
active [QUEUED] proctype batch() {
end_note: queue;
end:	d_step { has_first_id(state) && stage_of(state) == WAITING; claim(0) }
}

active [NOTES] proctype timer_batch() {
end:	d_step {
		is_noted && state == (GENERATION | TIMER | IN_HEAP) && !is_moved;
		assert(deadline == expired && entry == FOREVER);
		claim(IN_HEAP)
	}
}

#ifdef BROKEN_PAIR
#define is_unchanged (state == seen)
#else
#define is_unchanged (state == seen && deadline == due)
#endif

/* The horizon may or may not reach the timer. A new entry replaces the old one. */
inline refill_step() {
	d_step { settled = min(settled, incoming); incoming = FOREVER };
	leaf = FOREVER;
	do
	:: d_step { is_far(state); seen = state };
		due = deadline;
		if
		:: d_step { is_unchanged; state = state | IN_HEAP; entry = due }; break
		:: !is_unchanged
		:: leaf = min(leaf, (due -> due : FOREVER)); break
		fi
	:: else -> break
	od;
	atomic { far = leaf; seen = 0; due = 0 }
}

/* @seen has no IN_HEAP. The thread that reset the timer may not have lowered its path yet. */
inline timers_remove_stale() {
	entry = FOREVER;
#ifndef BROKEN_VOID
	if
	:: d_step { is_far(seen) && deadline; due = deadline };
		leaf = min(leaf, due);
#ifndef BROKEN_VOID_FAR
		far = min(far, due);
#endif
		due = 0
	:: else
	fi
#endif
}

#ifdef BROKEN_DRAIN_SWAP
#define is_as_seen true
#else
#define is_as_seen (state == seen)
#endif

/* A task that has yet to arrive keeps IN_QUEUE, until it is found at the head of the queue. */
inline inbox_drain() {
	d_step { inbox; inbox = false };
#if QUEUED
	d_step { queue = queue || arrivals; arrivals = false };
#ifdef BROKEN_ARRIVING
	d_step { leaves_queue = true; queue = false };
#else
	d_step { leaves_queue = queue; queue = false };
#endif
#endif
	do
	:: seen = state;
		if
		:: !(seen & IN_HEAP) && entry != FOREVER -> timers_remove_stale()
		:: else
		fi;
		if
		:: d_step {
			is_as_seen;
			assert(state & IN_INBOX);
			state = state & ~(IN_INBOX | (leaves_queue -> IN_QUEUE : 0));
			leaves_queue = false;
			seen = 0;
			free_if_unused()
		   };
			break
		:: else
		fi
	od
}

/* catch_up() and put_back() */
inline catch_up() {
	atomic {
		if
		:: has_first_id(state) && stage_of(state) == TIMER && state & IN_HEAP ->
			assert(deadline == expired);
#ifndef BROKEN_PUT_BACK
			is_moved = true;
#endif
			entry = expired
#ifndef BROKEN_EXPIRED_FAR
		:: has_first_id(state) && is_far(state) ->
			leaf = min(leaf, deadline);
			far = min(far, deadline)
#endif
		:: else
		fi;
		expired = FOREVER
	}
}

/* timers_note() */
#define may_note (NOTES && !is_noted && state == (GENERATION | TIMER | IN_HEAP) && !is_moved)
#define near (expired != FOREVER -> expired : entry)

active proctype holder() {
	byte seen, due;
	bool leaves_queue;

end:	do
	:: expired == FOREVER && min(far, incoming) != FOREVER -> refill_step()
	:: d_step { may_note; is_noted = true; expired = entry; entry = FOREVER }
	:: expired != FOREVER -> catch_up()
	:: inbox_drain()
	:: d_step {
		entry != FOREVER && state & IN_HEAP;
		assert(stage_of(state) == TIMER && entry == deadline);
		entry = FOREVER;
		claim(IN_HEAP)
	   }
	:: d_step { entry != FOREVER && !(state & IN_HEAP); seen = state };
		timers_remove_stale();
		seen = 0
	:: d_step { arrivals; arrivals = false; queue = true }
	:: d_step { queue && stage_of(state) == WAITING; queue = false; claim(IN_QUEUE) }
	:: d_step {
		queue && stage_of(state) != WAITING;
		queue = false;
		state = state & ~IN_QUEUE;
		free_if_unused()
	   }
	:: d_step { settled != min(near, far); settled = min(near, far) }
	od
}

/* It reads once, so that everything can come to rest. */
active proctype reader() {
	byte due;

end:	d_step { promised != FOREVER; expected = promised; due = incoming };
	d_step { assert(min(due, settled) <= expected); expected = FOREVER; due = 0 }
}

active proctype judge() {
	timeout;
	assert(ends == 2 && is_free)
}
