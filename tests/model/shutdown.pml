/*
 * Shutdown against scheduling: api/{schedule,shutdown}.c, tasks/{submit.h,shutdown.c,run.c} and the
 * worker set's references.
 *
 * Each producer schedules one task while another thread shuts the pool down. Every task must be
 * refused, or end once. A periodic task that was accepted before a shutdown must start no run after
 * that call has returned. The pool must terminate: once, after every task has ended and every
 * worker has stopped. Idle workers notice work by themselves here: see sleep.pml. A timer can be
 * claimed as soon as it is pending, since a neighbour's bound may lead a refill to it.
 *
 *   PRODUCERS  1 or 2, each with a shard of its own; the first one's task is periodic, and
 *              the second one's is queued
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
#define shutdown_drops(by_mode, task) (by_mode & STOP || by_mode & SHUT && task == 0)

byte mode;
byte unsettled[2]; /* tasks in less tasks out: see counts.pml */
bool has_arrived;  /* the queued task */
byte workers, references = 1;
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

inline terminate_put() {
	if
	:: d_step { references == 1; references-- }; finish()
	:: d_step { references != 1; assert(references); references-- }
	fi
}

inline terminate_if_empty() {
	if
	:: !unsettled[0] ->
		if
		:: !unsettled[1] ->
			closed = true;
			if
			:: d_step { !(mode & CLOSING); mode = mode | CLOSING }; terminate_put()
			:: else
			fi
		:: else
		fi
	:: else
	fi
}

inline end_count_out(which) {
	unsettled[which]--;
	if
	:: mode & SHUT -> terminate_if_empty()
	:: else
	fi
}

inline end_task(ended) {
	d_step { ends[ended]++; assert(ends[ended] == 1); stage(ended) = FREE };
	end_count_out(ended)
}

/* purge_slot() and shutdown_apply() */
inline drop(dropped) {
	if
	:: d_step { stage(dropped) == PENDING; stage(dropped) = ENDING }; end_task(dropped)
	:: else
	fi
}

inline shutdown_apply_if_shut(checked) {
	if
	:: shutdown_drops(mode, checked) -> drop(checked)
	:: else
	fi
}

inline submit_start_worker() {
	d_step {
		if
		:: workers < WORKERS && !closed -> workers++; references++; running_workers++
		:: else
		fi
	}
}

#ifdef BROKEN_BARRIER
#define push_barrier true
#else
#define push_barrier barrier
#endif

/* schedule() and submit_filled() */
active [PRODUCERS] proctype producer() {
	if
	:: mode & SHUT -> goto refuse
	:: else
	fi;
	unsettled[thread]++;
#ifndef BROKEN_COUNT_IN
	if
	:: mode & SHUT ->
#ifdef BROKEN_WITHDRAW
		unsettled[thread]--;
#else
		end_count_out(thread);
#endif
		goto refuse
	:: else
	fi;
#endif
	submit_start_worker();
	d_step { accepted[thread]++; assert(!(mode & CLOSING)) };
	store_release(STAGE(thread), PENDING);
	d_step { push_barrier; has_arrived = has_arrived || thread == 1 };
#ifndef BROKEN_POLICY
	shutdown_apply_if_shut(thread);
#endif
	d_step { was_accepted_first = was_accepted_first || thread == 0 && !mode };
	goto done;
refuse:	refusals++;
done:	skip
}

inline arm_again() {
	stage(0) = PENDING;
#ifndef BROKEN_ARM_AGAIN
	shutdown_apply_if_shut(0)
#endif
}

/* Its next run may be due at once, or far off. */
inline run_again() {
	if
	:: shutdown_drops(mode, 0) -> stage(0) = ENDING; end_task(0)
	:: else -> arm_again()
	fi
}

#define can_claim(task) ((task == 0 || has_arrived) && stage(task % PRODUCERS) == PENDING)

/* work(), run_claimed() and the end of worker_main() */
active [WORKERS] proctype worker() {
	bool is_too_late;

end:	workers > _pid - THREADS - PRODUCERS;
	do
	:: mode & CLOSING -> break
	:: !(mode & STOP) && (can_claim(0) && is_due || can_claim(1)) ->
		if
		:: d_step {
			can_claim(0) && is_due;
			is_too_late = was_accepted_first && has_shut_down;
			stage(0) = RUNNING;
			is_due = false
		   };
			if
#ifndef BROKEN_CLAIM
			:: shutdown_drops(mode, 0) ->
				d_step { is_too_late = false; stage(0) = ENDING };
				end_task(0)
#endif
			:: else -> assert(!is_too_late); run_again()
			fi
		:: d_step { can_claim(1); stage(1 % PRODUCERS) = RUNNING }; end_task(1 % PRODUCERS)
		:: else
		fi
	od;
	running_workers--;
	terminate_put()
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
	:: shutdown_drops(new_mode, 1) -> drop(1)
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
