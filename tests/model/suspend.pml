/*
 * A suspended task: tasks/suspend.c, run_again() in tasks/run.c, cancel_task() in tasks/end.c and
 * shut_down() in api/shutdown.c.
 *
 * A task suspends with no timeout until it has seen an event, which another thread writes before it
 * resumes the task. Others cancel the task, reset it and shut the pool down, at any time. No resume
 * is lost, nor the first request to stop. Only a run ends the task, and no two runs overlap. The
 * resume may overlap chime_destroy(). Runners notice work by themselves here: see sleep.pml.
 *
 *   RESUMES     whether the event comes; if not, the task ends once it is asked to stop
 *   CANCELS     whether a thread cancels it
 *   RESETS      whether a thread resets it to never
 *   SHUTS       whether a thread calls chime_shutdown_now(),
 *   TAKES_BACK  with a function to take tasks back,
 *   DESTROYS    or as part of chime_destroy(). The event then comes when only it can end the task.
 *   LIMITED     it is a member under a limit, and so is WAITING between a claim and its run
 */
#ifndef RESUMES
#define RESUMES 1
#endif
#ifndef CANCELS
#define CANCELS 0
#endif
#ifndef RESETS
#define RESETS 0
#endif
#ifndef SHUTS
#define SHUTS 0
#endif
#ifndef TAKES_BACK
#define TAKES_BACK 0
#endif
#ifndef DESTROYS
#define DESTROYS 0
#endif
#ifndef LIMITED
#define LIMITED 0
#endif

/* The slot's pair. It has TASK_SUSPENDED throughout, and its deadline is now or never. */
#define PENDING 1
#define WAITING 2
#define RUNNING 3
#define GONE 0
#define STAGE 3
#define STOP 4
#define RESUMED 8
#define DUE 16
#define stage_of(state) ((state) & STAGE)
#define with_stage(state, stage) ((state) & ~STAGE | stage)
#define is_claimable ((pair & (STAGE | DUE)) == (PENDING | DUE))
#define is_pending(state) (stage_of(state) == PENDING || stage_of(state) == WAITING)

byte pair = PENDING | DUE;

bool is_stopping, is_halted, is_freed; /* the pool */
byte in_flight;

bool event, is_in_run;

/* A swap that goes by the state word alone. */
#define word_is(state) ((pair & ~DUE) == ((state) & ~DUE))

inline task_note_resume(flags) {
	d_step { swapped = word_is(seen); pair = pair | (swapped -> flags : 0) }
}

inline move(flags, due) {
	d_step { swapped = pair == seen; pair = (swapped -> seen & ~DUE | flags | due : pair) }
}

#ifdef BROKEN_SET_ASIDE
#define is_set_aside false
#else
#define is_set_aside ((seen & (STAGE | RESUMED | DUE)) == (PENDING | RESUMED))
#endif

inline suspend_stop() {
	if
	:: seen & STOP && !is_set_aside -> swapped = word_is(seen)
	:: else ->
		if
		:: stage_of(seen) == PENDING -> move(STOP | RESUMED, DUE)
		:: else -> task_note_resume(STOP | RESUMED)
		fi
	fi
}

/* The loop of shutdown_seize() */
inline shutdown_apply() {
	do
	:: seen = pair;
		if
		:: is_pending(seen) -> suspend_stop()
		:: else -> swapped = true
		fi;
		if
		:: d_step { swapped; swapped = false; seen = 0 }; break
		:: else
		fi
	od
}

#ifdef BROKEN_CLAIM
#define as_running with_stage(pair, RUNNING)
#else
#define as_running (with_stage(pair, RUNNING) & ~RESUMED)
#endif

/* suspend_next() */
#define as_suspended (with_stage(pair, PENDING) & ~DUE | (seen & RESUMED -> DUE : 0))

inline arm_again() {
	do
	:: seen = pair;
#ifdef BROKEN_REARM
		pair = as_suspended;
		break
#else
		if
		:: d_step { pair == seen; pair = as_suspended }; break
		:: else
		fi
#endif
	od;
	seen = 0;
#ifndef BROKEN_AFTER_SCAN
	if
	:: is_stopping -> shutdown_apply()
	:: else
	fi
#endif
}

/* Each run but the first needs a cause of its own. To be set aside is one, and can recur. */
#define RUNS_MAX (TAKES_BACK -> 255 : 1 + RESUMES + (CANCELS || SHUTS))
byte runs;

active [2] proctype runner() {
	byte seen;
	bool swapped, ends;

end:	do
	:: !is_halted && is_claimable ->
		if
#if LIMITED
		:: d_step { is_claimable; pair = with_stage(pair, WAITING) }
		:: else -> goto end
		fi;
		if
		:: d_step { stage_of(pair) == WAITING; pair = as_running }
#else
		:: d_step { is_claimable; pair = as_running }
#endif
		:: else -> goto end
		fi;
		d_step {
			runs++;
			assert(!is_in_run && runs <= RUNS_MAX);
			is_in_run = true;
			ends = (RESUMES -> event : pair & STOP || is_stopping)
		};
		is_in_run = false;
		if
		:: d_step { ends; ends = false; pair = GONE }
		:: else -> arm_again()
		fi
	od
}

/* suspend_resume() */
active [RESUMES] proctype resumer() {
	byte seen;
	bool swapped;

	atomic { !DESTROYS || pair == (PENDING | STOP); event = true };
	do
	:: seen = pair;
		if
		:: stage_of(seen) == GONE -> break
		:: (seen & (STAGE | RESUMED)) == PENDING ->
			in_flight++;
			move(RESUMED, DUE);
			assert(!is_freed); /* It tells the shard, and wakes a runner. */
			in_flight--
#ifdef BROKEN_REMEMBER
		:: stage_of(seen) == RUNNING -> break
#endif
		:: else -> task_note_resume(RESUMED)
		fi;
		if
		:: swapped -> break
		:: else
		fi
	od
}

active [CANCELS] proctype canceller() {
	byte seen;
	bool swapped;

	do
	:: seen = pair;
		if
		:: stage_of(seen) == GONE -> break
		:: is_pending(seen) -> suspend_stop()
#ifdef BROKEN_FIRST_STOP
		:: else -> task_note_resume(STOP)
#else
		:: stage_of(seen) == RUNNING && seen & STOP -> break
		:: else -> task_note_resume(STOP | RESUMED) /* task_request_stop() */
#endif
		fi;
		if
		:: swapped -> break
		:: else
		fi
	od
}

#ifdef BROKEN_RESET
#define may_reset (is_pending(pair))
#else
#define may_reset (is_pending(pair) && !(pair & RESUMED))
#endif

active [RESETS] proctype resetter() {
	d_step { pair = (may_reset -> with_stage(pair, PENDING) & ~DUE : pair) }
}

active [SHUTS] proctype stopper() {
	byte seen;
	bool swapped;

	d_step { is_stopping = true; is_halted = true };
	do /* purge_in_order() */
	:: TAKES_BACK && is_claimable ->
		seen = pair;
		if
		:: stage_of(seen) == PENDING -> move(RESUMED, 0)
		:: else
		fi
	:: else -> break
	od;
	shutdown_apply();
	is_halted = false;
	if
	:: DESTROYS ->
		pair == GONE;
#ifndef BROKEN_IN_FLIGHT
		!in_flight;
#endif
		is_freed = true
	:: else
	fi
}

active proctype judge() {
	timeout;
	assert(pair == GONE)
}
