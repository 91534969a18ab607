/* SPDX-License-Identifier: MIT */
/* What a pool is made of. */
#ifndef CHIME_CORE_POOL_H
#define CHIME_CORE_POOL_H

#include <errno.h>

#include "store/choose.h"
#include "store/scan.h"
#include "sys/cheap_clock.h"
#include "sys/fork.h"
#include "sys/visitors.h"
#include "sys/wait_queue.h"
#include "workers/idle.h"
#include "workers/poll_fd.h"
#include "workers/worker_set.h"

#pragma GCC visibility push(hidden)

/* Zero while a pool simply runs. All but the last, once set, stay set. */
enum mode {
	MODE_SHUT = 1 << 0, /* no new tasks */
	MODE_DROP_PERIODIC = 1 << 1,
	MODE_DROP_DELAYED = 1 << 2,
	MODE_STOP = 1 << 3,    /* drop everything; claim nothing */
	MODE_CLOSING = 1 << 4, /* the last task has ended, and the workers are leaving */
	MODE_TERMINATED = 1 << 5,
	MODE_MANUAL = 1 << 6,  /* from the start: tell chime_advance() when a task ends or moves */
	MODE_STAYING = 1 << 7, /* a worker stays for what is pending: wake it when a task ends */
};

#define TASK_EVENTS 256
#define NAME_SIZE 16

/* For .max_tasks and .queue_capacity. See core/admission.h. */
struct admission {
	_Atomic int64_t tasks; /* [any] pending or running */
	_Atomic uint64_t load; /* [any] queued tasks, and above them the busy workers */
	struct eventcount room;
	struct wait_queue blocked; /* the callers that wait under CHIME_FULL_BLOCK */
};

/* For CHIME_CLOCK_MANUAL. See core/manual.h. */
struct manual {
	_Atomic int64_t now;		  /* [any] */
	_Atomic int64_t goal;		  /* [any] the sum of all advances */
	_Atomic uint64_t begun, finished; /* [any] attempts to claim and run a task */
	_Atomic uint32_t seeds;		  /* [any] for jitter that repeats */
	struct eventcount progress;
};

/* For the thread that calls chime_run() and chime_before_wait(). */
struct loop {
	_Atomic int64_t sleeps_until; /* [any] TIME_NONE while it is awake, or has been woken */
	_Atomic int64_t due_by;	      /* [any] its last turn was for all that was due by this */
};

struct chime_pool {
	/* Read by every call, and all but never written. */
	_Atomic uint32_t mode;		   /* [any] enum mode */
	unsigned int fork_depth;	   /* [fixed] */
	clockid_t clock;		   /* [fixed] monotonic if it is manual */
	bool is_manual, has_workers;	   /* [fixed] */
	bool is_bounded, limits_tasks;	   /* [fixed] by .queue_capacity, by .max_tasks */
	bool is_plain;			   /* [fixed] neither, nor .decorate */
	bool may_spin;			   /* [fixed] there is more than one CPU */
	bool has_cheap_clock;		   /* [fixed] its slack pays for sys/cheap_clock.h */
	uint32_t seed;			   /* [fixed] for jitter */
	int64_t oversleep;		   /* [fixed] the part of its slack that sleepers use */
	_Atomic(struct poll_fd *) poll_fd; /* [any] set by the first chime_fd() */
	struct chime_config config;	   /* [fixed] with the defaults and the zeros written out */
	char name[NAME_SIZE];		   /* [fixed] */
	struct store store;

	alignas(CACHE_LINE) struct worker_set workers;
	alignas(CACHE_LINE) struct admission admission;
	alignas(CACHE_LINE) struct manual manual;
	alignas(CACHE_LINE) struct loop loop;
	alignas(CACHE_LINE) struct round_robin round_robin; /* of the chime_run() calls */
	alignas(CACHE_LINE) _Atomic uint64_t wakeups;	    /* [any] */
	_Atomic uint64_t rejected;			    /* [any] for want of a shard */
	_Atomic bool keeps_spare; /* [any] a worker was started for the timers; a hint */
	struct visitors visitors; /* calls that a program may take to be over: shutdowns, .wake */
	_Atomic uint32_t
		drained; /* [any] the shards before this one have emptied since a shutdown */
	struct eventcount terminated;
	struct eventcount task_events[TASK_EVENTS]; /* by slot, for TASK_WAITED */
	struct idle idle;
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

/* When a sleeper must wake for @deadline. */
static inline int64_t pool_wake_time(struct chime_pool *pool, int64_t deadline)
{
	return time_add(deadline, pool->oversleep);
}

/* So that thousands of threads can wait, each for its own task, and few be woken for another's. */
static inline struct channel pool_task_channel(struct chime_pool *pool, chime_id id)
{
	uint32_t hash = ((uint32_t)id & SLOT_NUMBER_MASK) * 0x9e3779b1U >> 19;

	return (struct channel){ &pool->task_events[hash / 32 % TASK_EVENTS], 1U << hash % 32 };
}

#pragma GCC visibility pop

#endif /* CHIME_CORE_POOL_H */
