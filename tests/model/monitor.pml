/*
 * The count of runnable workers, and the monitor's sleep: workers/threads.c, runners/monitor.c,
 * monitor_wake() in workers/pool.h, blocking_begin() in record.c, and grow() in wake.c.
 *
 * The core is one worker. A task may compute, sleep outside chime or wait in it, for a while or for
 * good. Once nothing more can happen, no task is queued unless a counted worker computes, and no
 * timer is due unless a worker for timers computes too; or else the pool is at its ceiling. An
 * idle pool's monitor does not tick, and it is gone with the last worker. Tasks that only compute
 * get one counted worker. A free worker notices work by itself here: see sleep.pml.
 *
 *   THREADS_MAX  .max_workers, 2 or 3
 *   QUEUED       how many queued tasks there are
 *   TIMERS       how many timers follow them, each due at once
 *   BLOCKS       a bit for each way in which a task may block: 1 outside chime, 2 in it
 *   RETIRES      whether a keep-alive may run out, for one that stands by or for the last worker
 *   UNWATCHED    the monitor's thread cannot be started, which waits in chime do not need
 */
#ifndef THREADS_MAX
#define THREADS_MAX 2
#endif
#ifndef QUEUED
#define QUEUED 2
#endif
#ifndef TIMERS
#define TIMERS 0
#endif
#ifndef BLOCKS
#define BLOCKS 3
#endif
#ifndef RETIRES
#define RETIRES 0
#endif
#ifndef UNWATCHED
#define UNWATCHED 0
#endif

#define CORE 1
#define bit(n) (1 << (n))
#define ones(bits) (((bits) & 1) + ((bits) >> 1 & 1) + ((bits) >> 2 & 1))
#define lowest(bits) ((bits) & 1 -> 0 : ((bits) & 2 -> 1 : 2))
#define min(a, b) ((a) < (b) -> (a) : (b))

byte queued, timers, unfinished;

/* Sets of records. What each is to do, */
byte counted, standby, for_timers;
/* and what it is doing. */
byte is_free, computes, sleeps, waits;

/* struct worker_set. A hold of its lock is one step. */
byte waiting, asleep;
bool monitor_runs, has_orders;
bool is_watching = true; /* WATCH_STARVING */

#define threads (counted | standby | for_timers)
#define count ones(counted)
#define most min(CORE + waiting + asleep, THREADS_MAX)
#define can_assign (standby || ones(threads) < THREADS_MAX)
#define next_record bit(lowest((standby -> standby : ~threads)))
#define has_work (queued || timers)

/* Up to the core for a new task; or with @grows up to the most, unless a worker is free. */
inline worker_set_start(grows) {
	d_step {
		yes = (grows -> count < most && !is_free : count < CORE) && can_assign;
		if
		:: yes ->
			is_free = is_free | next_record;
			counted = counted | next_record;
			standby = standby & ~counted
		:: else
		fi;
		assert(BLOCKS || count <= CORE)
	}
}

/* Leaves @yes false if the pool is starving. */
inline grow() {
	if
	:: d_step { !counted || is_free; yes = true }
	:: else ->
		worker_set_start(true);
		yes = yes || is_free
	fi
}

inline monitor_wake() {
	if
	:: d_step { is_watching; is_watching = false };
		d_step { has_orders = monitor_runs; monitor_runs = !UNWATCHED };
#if UNWATCHED
		is_watching = true
#endif
	:: else
	fi
}

inline find_a_thread() {
	grow();
	if
	:: d_step { yes; yes = false }
	:: else -> monitor_wake()
	fi
}

#ifdef BROKEN_MAY_HELP
#define wake_may_help (count < most)
#else
#define wake_may_help (count < most || is_watching)
#endif

inline wake_for_all_work() {
	if
	:: wake_may_help ->
		if
		:: has_work -> find_a_thread()
		:: else
		fi
	:: else
	fi
}

/* The set of those that are at it loses this thread again, unless it is stuck for good. */
inline spend_time(set) {
	set = set | bit(_pid);
	if
	:: set = set & ~bit(_pid)
	:: goto stuck
	fi
}

#define is_replaced ((counted & bit(_pid)) != 0)

inline run_claimed() {
	is_free = is_free & ~bit(_pid); /* runner_become_busy() */
	wake_for_all_work();
	if
	:: spend_time(computes)
	:: BLOCKS & 1 -> spend_time(sleeps)
	:: d_step { BLOCKS & 2; waiting = waiting + is_replaced }; /* blocking_begin() */
#ifndef BROKEN_ANNOUNCE
		if
		:: is_replaced -> wake_for_all_work()
		:: else
		fi;
#endif
		spend_time(waits);
		waiting = waiting - is_replaced
	fi;
	d_step { is_free = is_free | counted & bit(_pid); unfinished-- }
}

inline leave() {
	counted = counted & ~bit(_pid);
	is_free = is_free & counted
}

inline dismiss() {
#ifdef BROKEN_DISMISS
	skip
#else
	has_orders = has_orders || monitor_runs && !threads
#endif
}

/* do_duties(). One process stands for all the threads that take this record. */
active [THREADS_MAX] proctype worker() {
	bool yes;

end:	do
	:: d_step { counted & bit(_pid) && count > most; leave(); standby = standby | bit(_pid) };
#ifndef BROKEN_LEAVE
		wake_for_all_work()
#endif
	:: counted & bit(_pid) && count <= most && has_work ->
		if
		:: d_step { queued; queued-- }
		:: d_step { timers; timers-- }
		:: else -> goto end
		fi;
		run_claimed()
	:: for_timers & bit(_pid) ->
		do
		:: d_step { timers; timers-- }; run_claimed()
		:: else -> break
		od;
		atomic { for_timers = for_timers & ~bit(_pid); standby = standby | bit(_pid) };
#ifndef BROKEN_LEAVE
		wake_for_all_work()
#endif
	:: d_step { RETIRES && standby & bit(_pid); standby = standby & ~bit(_pid); dismiss() }
	:: d_step { RETIRES && counted == bit(_pid) && !unfinished; leave(); dismiss() }
	od;
stuck:	skip
}

active proctype producer() {
	byte n;
	bool yes;

	for (n : 1 .. QUEUED + TIMERS) {
		unfinished++; /* submit_count_in() */
		worker_set_start(false);
		if
		:: d_step { n <= QUEUED; yes = false; queued++ }
		:: d_step { n > QUEUED; yes = false; timers++ }
		fi;
		if
		:: wake_may_help -> find_a_thread()
		:: else
		fi
	}
}

inline is_starving() {
	if
	:: has_work -> grow(); yes = !yes
	:: else -> yes = false
	fi
}

inline has_reason() {
	if
#ifndef BROKEN_ASLEEP
	:: d_step { asleep; yes = true }
#endif
	:: else -> is_starving()
	fi
}

#define all_stuck (!(counted & ~(computes | sleeps | waits)))
#define found_asleep ones(sleeps & counted)
#ifdef BROKEN_TIMERS
#define may_add_for_timers (!for_timers && can_assign)
#else
#define may_add_for_timers (!(for_timers & ~(sleeps | waits)) && can_assign)
#endif

inline look_at_runners() {
	seen = found_asleep;
	d_step { asleep = seen; seen = 0 };
	is_starving();
	d_step {
		if
		:: yes && all_stuck && timers && may_add_for_timers ->
			for_timers = for_timers | next_record;
			standby = standby & ~for_timers
		:: else
		fi;
		yes = false
	}
}

/* A tick that would change nothing is left out, so that the pool can come to rest. */
#define tick_matters \
	(asleep != found_asleep || !asleep && (!has_work || is_free) || \
	 has_work && !is_free && count < most && can_assign || \
	 timers && all_stuck && may_add_for_timers)

#define may_exit (!threads && !has_orders)

bool ticks;

active proctype monitor() {
	byte seen;
	bool yes;

end:	monitor_runs;
	do
	:: look_at_runners();
		has_orders = false;
		has_reason();
		if
		:: !yes ->
			is_watching = true;
#ifndef BROKEN_RECHECK
			has_reason();
#endif
			if
			:: yes -> is_watching = false
			:: else ->
				if /* worker_set_dismisses_monitor() */
				:: d_step { may_exit; monitor_runs = false }; goto end
				:: else
				fi;
end_asleep:			has_orders
			fi
		:: else
		fi;
		if
		:: d_step { yes; yes = false; ticks = true };
end_ticks:		d_step { tick_matters; ticks = false }
		:: else
		fi
	od
}

active proctype judge() {
	timeout;
	assert(!queued || counted & computes || !can_assign);
	assert(!timers || for_timers & computes || !can_assign);
	assert(waiting == ones(waits & counted) && asleep <= found_asleep);
	assert(unfinished || !ticks);
	assert(threads || !monitor_runs)
}
