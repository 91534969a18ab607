/* SPDX-License-Identifier: MIT */
/* What a pool is made of. */
#ifndef CHIME_CORE_POOL_H
#define CHIME_CORE_POOL_H

#include <errno.h>

#include "crew/beacon.h"
#include "crew/crew.h"
#include "crew/idle.h"
#include "store/survey.h"
#include "sys/fork.h"

#pragma GCC visibility push(hidden)

/* Zero while a pool simply runs. All but the last, once set, stay set. */
enum mode {
	MODE_SHUT = 1 << 0, /* no new tasks */
	MODE_DROP_PERIODIC = 1 << 1,
	MODE_DROP_DELAYED = 1 << 2,
	MODE_STOP = 1 << 3,    /* drop everything; claim nothing */
	MODE_CLOSING = 1 << 4, /* the last task has ended, and the workers are leaving */
	MODE_TERMINATED = 1 << 5,
	MODE_MANUAL = 1 << 6, /* from the start: tell chime_advance() when a task ends or moves */
	MODE_STAYING =
		1 << 7, /* a worker stays only for what is pending: wake it when a task ends */
};

#define TASK_EVENTS 64
#define NAME_SIZE 16

/* For .max_tasks and .queue_capacity. See core/gate.h. */
struct gate {
	_Atomic int64_t tasks;	   /* [any] pending or running */
	_Atomic uint64_t load;	   /* [any] queued tasks, and above them the busy workers */
	_Atomic uint64_t arrivals; /* [any] dates the queued tasks, for CHIME_FULL_DROP_OLDEST */
	struct event room;
};

/* For CHIME_CLOCK_MANUAL. See core/manual.h. */
struct manual {
	_Atomic int64_t now;		  /* [any] */
	_Atomic int64_t goal;		  /* [any] the sum of all advances */
	_Atomic uint64_t begun, finished; /* [any] attempts to claim and run a task */
	_Atomic uint32_t seeds;		  /* [any] for jitter that repeats */
	struct event progress;
};

struct chime_pool {
	/* Read by every call, and all but never written. */
	_Atomic uint32_t mode;		 /* [any] enum mode */
	unsigned int fork_depth;	 /* [fixed] */
	clockid_t clock;		 /* [fixed] monotonic if it is manual */
	bool is_manual, has_workers;	 /* [fixed] */
	bool is_bounded, limits_tasks;	 /* [fixed] by .queue_capacity, by .max_tasks */
	bool is_plain;			 /* [fixed] neither, nor .decorate */
	bool may_spin;			 /* [fixed] there is more than one CPU */
	bool has_fences;		 /* [fixed] so owners count lightly: see store/tally.h */
	uint32_t seed;			 /* [fixed] for jitter */
	_Atomic(struct beacon *) beacon; /* [any] set by the first chime_fd() */
	struct chime_config config;	 /* [fixed] with the defaults and the zeros written out */
	char name[NAME_SIZE];		 /* [fixed] */
	struct store store;

	alignas(CACHE_LINE) struct crew crew;
	alignas(CACHE_LINE) struct gate gate;
	alignas(CACHE_LINE) struct manual manual;
	alignas(CACHE_LINE) struct turns turns;	      /* of the chime_run() calls */
	alignas(CACHE_LINE) _Atomic uint64_t wakeups; /* [any] */
	_Atomic uint64_t rejected;		      /* [any] for want of a shard */
	_Atomic uint32_t shutting; /* [any] calls of either shutdown in progress */
	struct event terminated;
	struct event task_events[TASK_EVENTS]; /* by slot, for SLOT_WAITED */
	struct idle idle;
};

static inline struct chime_pool *pool_of_crew(struct crew *crew)
{
	return (struct chime_pool *)(void *)((char *)crew - offsetof(struct chime_pool, crew));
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

/* Pairs with the light fences in store/tally.h: we see an owner's count, or it sees our change. */
static inline void pool_flush_counts(struct chime_pool *pool)
{
	if (pool->has_fences)
		fence_heavy();
}

static inline int64_t pool_now(struct chime_pool *pool)
{
	return unlikely(pool->is_manual) ? atomic_load(&pool->manual.now) : clock_read(pool->clock);
}

/* The deadline that a delay, or an @absolute time, stands for. Zero or less is now. */
static inline int64_t pool_deadline(struct chime_pool *pool, int64_t time, bool absolute)
{
	if (absolute && time > 0)
		return time;
	return time_add(pool_now(pool), time_max(time, 0));
}

static inline struct event *pool_task_event(struct chime_pool *pool, chime_id id)
{
	return &pool->task_events[(uint64_t)id % TASK_EVENTS];
}

#pragma GCC visibility pop

#endif /* CHIME_CORE_POOL_H */
