/* SPDX-License-Identifier: MIT */
/*
 * What a pool is made of, and its clock. The fields that every call reads share the first cache
 * lines, and are all but never written. Each group of fields that is written has lines of its own.
 */
#pragma once

#include <errno.h>

#include "shards/search.h"
#include "sys/clock.h"
#include "sys/futex.h"
#include "workers/event_loop.h"
#include "workers/threads.h"

/* Zero while a pool simply runs. All but the last four, once set, stay set. */
enum mode {
	MODE_SHUT = 1 << 0, /* no new tasks */
	MODE_DROP_PERIODIC = 1 << 1,
	MODE_DROP_DELAYED = 1 << 2,
	MODE_STOP = 1 << 3,    /* drop everything; stop what cannot be dropped */
	MODE_CLOSING = 1 << 4, /* the last task has ended, and the workers are leaving */
	MODE_TERMINATED = 1 << 5,
	MODE_PURGE_WAITS = 1 << 6, /* a shutdown's callback has waited: see groups/wait.c */
	MODE_STAYING = 1 << 7, /* a worker stays for what is pending: wake it when a task ends */
	MODE_HALTED = 1 << 8,  /* claim nothing, while chime_shutdown_now() takes what is pending */
	MODE_WATCHER = 1 << 9, /* a count from here up: signal .progress when one ends or moves */
};

#define TASK_EVENTS 256
#define NAME_SIZE 16

/* For .max_tasks and .queue_capacity: see tasks/admission.h. */
struct admission {
	_Atomic int64_t tasks;	  /* [any] pending or running */
	_Atomic uint64_t taken;	  /* [any] places in the queue, ever */
	_Atomic uint64_t ceiling; /* [any] raises. There is surely room until .taken reaches it. */

	alignas(CACHE_LINE) _Atomic uint64_t freed; /* [any] places that no record counts */
	_Atomic int64_t lacking_turn;  /* [any] those of the queued that no worker may take yet */
	_Atomic uint32_t on_full;      /* [any] in place of the config's */
	_Atomic int64_t block_timeout; /* [any] likewise */
	_Atomic bool has_limited; /* [any] sets: some queued tasks may be in no shard's queue */

	alignas(CACHE_LINE) struct eventcount room;
	/* The callers that wait under CHIME_FULL_BLOCK. [any] reads; [.lock] writes. */
	_Atomic(struct blocked *) last_blocked;
	struct blocked *served; /* [.lock] the one that the first is asking for, until it leaves */
	pthread_mutex_t lock;
};

/* Who sleeps, and must be woken for what. Whoever clears a bit does the waking. */
enum watcher {
	WATCH_STARVING = 1 << 0,  /* the monitor, when work can get no thread */
	WATCH_CALLBACKS = 1 << 1, /* the monitor, when any callback begins */
	WATCH_TIMEOUTS = 1 << 2,  /* the monitor, when a run has both a stop hook and a timeout */
	WATCH_MONITOR = WATCH_STARVING | WATCH_CALLBACKS | WATCH_TIMEOUTS,
	WATCH_HELPERS = 1 << 3, /* tasks that wait, when work can get no thread */
	WATCH_LENDERS = 1 << 4, /* members that wait, when another is held back by a limit */
};

#define TIMED_WAITERS 2
#define SLEEPER INT64_C(1)
#define SEARCHER (INT64_C(1) << 32)

/* Who sleeps until when: see workers/wake.h. */
struct idle {
	/* [any] reads; the timed waiter writes. CHIME_FOREVER while there is none. */
	alignas(CACHE_LINE) _Atomic int64_t until[TIMED_WAITERS];
	_Atomic(struct runner_record *) timed[TIMED_WAITERS]; /* [any] */

	/*
	 * [any] SEARCHER for each runner that searches, and SLEEPER for each that sleeps. A waker
	 * counts the thread that it wakes a moment late, so the first count is never too high,
	 * and can be negative.
	 */
	alignas(CACHE_LINE) _Atomic int64_t runners;
	_Atomic uint32_t watchers;	 /* [any] enum watcher */
	_Atomic bool has_forked;	 /* [any] sets: some piece has been offered */
	_Atomic uint32_t offer_watchers; /* [any] sleepers that will soon look for offers unwoken */
	_Atomic uint64_t follower_words; /* [any] raises: how many below have been used */
	_Atomic uint64_t followers[RECORD_WORDS]; /* [any] reads; each sets its own bit */
};

/* For CHIME_CLOCK_MANUAL. */
struct manual {
	_Atomic int64_t now;	/* [any] */
	_Atomic int64_t goal;	/* [any] the sum of all advances */
	_Atomic uint32_t seeds; /* [any] for jitter that repeats */
};

/* See tasks/stop.h. */
struct stop_hooks {
	pthread_mutex_t lock;
	struct stop_hook *first;  /* [lock] */
	_Atomic bool has_members; /* [any] sets: some member has had one */
};

/* For the thread that calls chime_run() and chime_before_wait(). */
struct loop {
	_Atomic int64_t sleeps_until; /* [any] TIME_NONE while it is awake, or has been woken */
	_Atomic(void *) thread;	      /* [any] stands for the one that last called chime_run() */
	_Atomic int64_t due_by; /* [any] its last chime_run() was for all that was due by this */
};

struct chime_pool {
	/* Read by every call, and all but never written. */
	_Atomic uint32_t mode;		   /* [any] enum mode */
	unsigned int fork_depth;	   /* [fixed] */
	clockid_t clock;		   /* [fixed] monotonic if it is manual */
	bool is_manual, has_workers;	   /* [fixed] */
	bool is_bounded, limits_tasks;	   /* [fixed] by .queue_capacity, by .max_tasks */
	bool measures;			   /* [fixed] CHIME_MEASURE */
	bool watches_runs;		   /* [fixed] with a hook, or with CHIME_MEASURE */
	bool may_spin;			   /* [fixed] there is more than one CPU */
	bool has_cheap_clock;		   /* [fixed] its slack pays for sys/clock.h */
	uint32_t seed;			   /* [fixed] for jitter */
	int64_t oversleep;		   /* [fixed] the part of its slack that sleepers use */
	_Atomic(struct poll_fd *) poll_fd; /* [any] set by the first chime_fd() */
	struct chime_config config;	   /* [fixed] with the defaults and the zeros written out */
	char name[NAME_SIZE];		   /* [fixed] */
	struct store store;

	alignas(CACHE_LINE) struct worker_set workers;
	alignas(CACHE_LINE) struct admission admission;
	alignas(CACHE_LINE) struct manual manual;
	alignas(CACHE_LINE) struct eventcount progress; /* for runners/quiesce.c */
	alignas(CACHE_LINE) struct loop loop;
	alignas(CACHE_LINE) struct round_robin round_robin; /* of the chime_run() calls */
	alignas(CACHE_LINE) _Atomic uint64_t wakeups;	    /* [any] */
	_Atomic uint64_t rejected;			    /* [any] for want of a shard */
	_Atomic bool keeps_spare;   /* [any] a worker was started for the timers; a hint */
	_Atomic uint64_t stops;	    /* [any] counts the calls of pool_note_stopped() */
	struct in_flight in_flight; /* calls that a program may take to be over: shutdowns, .wake */
	_Atomic uint32_t drained;   /* [any] the shards below it have emptied since a shutdown */
	struct eventcount terminated;
	struct eventcount task_events[TASK_EVENTS]; /* by slot, for TASK_WAITED */
	struct stop_hooks stop_hooks;
	struct idle idle;
	struct runner_records records;
};

static inline struct chime_pool *pool_of_workers(struct worker_set *set)
{
	return (struct chime_pool *)(void *)((char *)set - offsetof(struct chime_pool, workers));
}

static inline bool pool_is_inherited(struct chime_pool *pool)
{
	return unlikely(pool->fork_depth != fork_depth);
}

/* What every public call starts with. */
static inline int pool_check(struct chime_pool *pool)
{
	if (unlikely(!pool))
		return -EINVAL;
	return pool_is_inherited(pool) ? -ECHILD : 0;
}

static inline uint32_t pool_mode(struct chime_pool *pool)
{
	return atomic_load(&pool->mode);
}

static inline int64_t pool_now(struct chime_pool *pool)
{
	return unlikely(pool->is_manual) ? atomic_load(&pool->manual.now) : clock_read(pool->clock);
}

/* A time that has passed: now, or with slack a moment ago. */
static inline int64_t pool_recent_time(struct chime_pool *pool)
{
	return pool->has_cheap_clock ? cheap_clock_at_least() : pool_now(pool);
}

/* Now. pool_recent_time() is no earlier afterwards. */
static inline int64_t pool_renew_time(struct chime_pool *pool)
{
	return time_min(pool->has_cheap_clock ? cheap_clock_renew() : pool_now(pool), TIME_LAST);
}

/* The deadline that a delay, or an @absolute time, stands for. Zero or less is now. */
ALWAYS_INLINE int64_t pool_deadline(struct chime_pool *pool, int64_t time, bool absolute)
{
	if (unlikely(time <= 0))
		return pool_now(pool);
	if (absolute)
		return time;
	return time_add(pool->has_cheap_clock ? cheap_clock_at_most() : pool_now(pool), time);
}

/*
 * Whether a task in the @scope is due, or a .done has been handed over. A fresh reading of the
 * @coarse clock, if there is one, mostly shows that the timers are too far off to need a true one.
 */
ALWAYS_INLINE bool pool_has_due_work_at(struct chime_pool *pool, struct scope scope, int64_t coarse)
{
	int64_t bound = scan_bound(&pool->store, scope);

	if (store_has_completions(&pool->store))
		return true;
	if (coarse && bound - coarse > COARSE_CLOCK_LAG &&
	    pool->config.clock == CHIME_CLOCK_MONOTONIC)
		return false;
	return bound != CHIME_FOREVER && bound <= pool_recent_time(pool);
}

static inline bool pool_has_due_work(struct chime_pool *pool, struct scope scope)
{
	return pool_has_due_work_at(pool, scope, 0);
}

/*
 * When a sleeper must wake for @deadline. Zero means at once, even if the slack exceeds the time.
 */
static inline int64_t pool_wake_time(struct chime_pool *pool, int64_t deadline)
{
	return deadline ? time_add(deadline, pool->oversleep) : 0;
}

/* A @time on the pool's clock, as the end of a wait in real time. */
static inline int64_t pool_as_until(struct chime_pool *pool, int64_t time)
{
	return pool->is_manual ? CHIME_FOREVER : time_convert(time, pool->clock, CLOCK_MONOTONIC);
}

/* The bits that no task's channel has: for a timeout that has moved, and for WATCH_HELPERS. */
#define CHANNEL_OF_TIMEOUTS (1U << 31)
#define CHANNEL_OF_HELPERS (1U << 30)

/* So that thousands of threads can wait, each for its own task, and few be woken for another's. */
static inline struct channel pool_task_channel(struct chime_pool *pool, chime_id id)
{
	uint32_t hash = ((uint32_t)id & SLOT_NUMBER_MASK) * 0x9e3779b1U >> 19;

	return (struct channel){ &pool->task_events[hash / 30 % TASK_EVENTS], 1U << hash % 30 };
}

static inline struct channel whole_channel(struct eventcount *eventcount)
{
	return (struct channel){ eventcount, UINT32_MAX };
}

static inline void pool_signal_task_events(struct chime_pool *pool, uint32_t bits)
{
	for (int i = 0; i < TASK_EVENTS; i++)
		channel_signal((struct channel){ &pool->task_events[i], bits });
}

/* Follows any change that may let a task into a bounded queue, or end the wait for that. */
static inline void pool_signal_room(struct chime_pool *pool)
{
	eventcount_signal(&pool->admission.room);
}

/* What the monitor is to be woken for, in this pool. */
static inline uint32_t pool_monitor_watches(struct chime_pool *pool)
{
	return (pool->workers.grows_on_block ? WATCH_STARVING : 0) |
	       (pool->config.on_stall ? WATCH_CALLBACKS : 0) |
	       (pool->has_workers || pool->config.on_stall ? WATCH_TIMEOUTS : 0);
}

/* Follows the change that gives the monitor that @reason. */
static inline void monitor_wake(struct chime_pool *pool, enum watcher reason)
{
	if (atomic_load(&pool->idle.watchers) & reason && !pool_is_inherited(pool) &&
	    atomic_fetch_and(&pool->idle.watchers, ~(uint32_t)WATCH_MONITOR) & reason &&
	    !worker_set_rouse_monitor(&pool->workers))
		atomic_fetch_or(&pool->idle.watchers, pool_monitor_watches(pool));
}

/* Likewise, for WATCH_HELPERS or WATCH_LENDERS. */
static inline void helpers_wake(struct chime_pool *pool, enum watcher reason)
{
	if (unlikely(atomic_load(&pool->idle.watchers) & reason) &&
	    atomic_fetch_and(&pool->idle.watchers, ~(uint32_t)reason) & reason)
		pool_signal_task_events(pool, CHANNEL_OF_HELPERS);
}

/* For the waiters that run such tasks: a suspended one that has been asked to stop may be due. */
static inline void pool_note_stopped(struct chime_pool *pool)
{
	atomic_fetch_add(&pool->stops, 1);
	helpers_wake(pool, WATCH_HELPERS);
	if (!pool->has_workers)
		eventcount_signal(&pool->terminated);
}
