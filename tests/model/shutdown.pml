/*
 * Shutdown against scheduling: api/{schedule,shutdown}.c, core/{enter.h,doom.c,run.c,terminate.c}
 * and the crew's ties.
 *
 * Each producer schedules one task while another thread shuts the pool down. Every task must be
 * refused, or end once. A periodic task that was accepted before a shutdown must start no run after
 * that call has returned. The pool must terminate: once, after every task has ended and every
 * worker has stopped. Idle workers notice work by themselves here: see sleep.pml.
 *
 *   PRODUCERS  1 or 2, each with a shard of its own; the first one's task is periodic
 *   WORKERS    the core size; each task starts one
 *   THEN_NOW   another thread calls chime_shutdown_now() as well
 */
#ifndef PRODUCERS
#define PRODUCERS 1
#endif
#ifndef WORKERS
#define WORKERS 1
#endif
#ifndef THEN_NOW
#define THEN_NOW 0
#endif

#define STAGE(task) (1 + task)
#define WORDS PRODUCERS
#define THREADS PRODUCERS
#include "memory.pml"

#define FREE 0
#define PENDING 1
#define RUNNING 2
#define ENDING 3
#define stage(task) memory[STAGE(task)]

#define SHUT 1 /* and so MODE_DROP_PERIODIC */
#define STOP 2
#define CLOSING 4
#define TERMINATED 8
#define doom_applies(by_mode, task) (by_mode & STOP || by_mode & SHUT && task == 0)

byte mode;
byte unsettled[2]; /* entered less left. Both only grow, so reading them apart misleads nobody. */
bool posted[2];
byte workers, ties = 1;
bool closed;
bool is_due; /* the periodic task */

/* What the callers have seen */
byte accepted[2], ends[2], refusals, running_workers, hook_calls;
bool was_accepted_first, has_shut_down;

inline finish() {
	d_step {
		assert(accepted[0] == ends[0] && accepted[1] == ends[1] && !running_workers);
		hook_calls++;
		mode = mode | TERMINATED
	}
}

inline terminate_let_go() {
	if
	:: d_step { ties == 1; ties-- }; finish()
	:: d_step { ties != 1; assert(ties); ties-- }
	fi
}

inline terminate_if_empty() {
	if
	:: !unsettled[0] ->
		if
		:: !unsettled[1] ->
			closed = true;
			if
			:: d_step { !(mode & CLOSING); mode = mode | CLOSING }; terminate_let_go()
			:: else
			fi
		:: else
		fi
	:: else
	fi
}

/* With terminate_note_leaving() */
inline leave(which) {
	unsettled[which]--;
	if
	:: mode & SHUT -> terminate_if_empty()
	:: else
	fi
}

inline end_task(ended) {
	d_step { ends[ended]++; assert(ends[ended] == 1); stage(ended) = FREE };
	leave(ended)
}

/* drop_if_doomed() and doom_check() */
inline drop(doomed) {
	if
	:: d_step { stage(doomed) == PENDING; stage(doomed) = ENDING }; end_task(doomed)
	:: else
	fi
}

inline doom_check_if_shut(checked) {
	if
	:: doom_applies(mode, checked) -> drop(checked)
	:: else
	fi
}

inline enter_start_worker() {
	d_step {
		if
		:: workers < WORKERS && !closed -> workers++; ties++; running_workers++
		:: else
		fi
	}
}

#ifdef BROKEN_BARRIER
#define push_barrier true
#else
#define push_barrier barrier
#endif

/* schedule() and enter_plainly() */
active [PRODUCERS] proctype producer() {
	if
	:: mode & SHUT -> goto refuse
	:: else
	fi;
	unsettled[thread]++;
#ifndef BROKEN_ENTER
	if
	:: mode & SHUT ->
#ifdef BROKEN_WITHDRAW
		unsettled[thread]--;
#else
		leave(thread);
#endif
		goto refuse
	:: else
	fi;
#endif
	enter_start_worker();
	d_step { accepted[thread]++; assert(!(mode & CLOSING)) };
	store_release(STAGE(thread), PENDING);
	d_step { push_barrier; posted[thread] = true };
#ifndef BROKEN_DOOM
	doom_check_if_shut(thread);
#endif
	d_step { was_accepted_first = was_accepted_first || thread == 0 && !mode };
	goto done;
refuse:	refusals++;
done:	skip
}

inline arm_again() {
#ifdef BROKEN_ARM_AGAIN
	posted[0] = true;
	doom_check_if_shut(0)
#else
	doom_check_if_shut(0);
	posted[0] = true
#endif
}

/* Its next run may be due at once, or far off. */
inline go_on() {
	if
	:: doom_applies(mode, 0) -> stage(0) = ENDING; end_task(0)
	:: else -> stage(0) = PENDING; arm_again()
	fi
}

#define can_claim(task) (task < PRODUCERS && posted[task] && stage(task % PRODUCERS) == PENDING)

/* work(), run_task() and the end of worker_main() */
active [WORKERS] proctype worker() {
end:	workers > _pid - THREADS - PRODUCERS;
	do
	:: mode & CLOSING -> break
	:: !(mode & STOP) && (can_claim(0) && is_due || can_claim(1)) ->
		if
		:: d_step {
			can_claim(0) && is_due;
			assert(!(was_accepted_first && has_shut_down));
			stage(0) = RUNNING;
			posted[0] = false;
			is_due = false
		   };
			go_on()
		:: d_step { can_claim(1); stage(1 % PRODUCERS) = RUNNING }; end_task(1 % PRODUCERS)
		:: else
		fi
	od;
	running_workers--;
	terminate_let_go()
}

/* The periodic task comes due twice at most, so a drain cannot count on its next run. */
active proctype clock() {
	if
	:: is_due = true; end: !is_due; if :: is_due = true :: skip fi
	:: skip
	fi
}

inline shut_down(new_mode) {
	mode = mode | new_mode;
	drop(0);
#if PRODUCERS == 2
	if
	:: doom_applies(new_mode, 1) -> drop(1)
	:: else
	fi;
#endif
	terminate_if_empty();
	has_shut_down = true
}

active [THEN_NOW] proctype stopper() {
	shut_down((SHUT | STOP))
}

active proctype drainer() {
	shut_down(SHUT);
	timeout;
	assert(mode & TERMINATED && hook_calls == 1);
	assert(refusals + ends[0] + ends[1] == PRODUCERS)
}
