/* SPDX-License-Identifier: MIT */
/*
 * A runner is a thread that runs a pool's tasks: a worker, or a caller of chime_run(), of
 * chime_advance() or under CHIME_FULL_RUN_HERE. Each has one record, which is all that other
 * threads know of it: whether it is at work, whether it is busy, which callbacks it is in, what it
 * waits for in a chime call, and the futex that it sleeps on.
 *
 * A runner is "at work" from before it claims a task until it finds no more, so a task that has
 * left its shard is always accounted for. It is "busy" from a claim until that task's last callback
 * has returned. A worker that is not busy is "free": it looks for work before it calls anything.
 *
 * Records are reused, and freed only with the pool, so a slow reader or waker touches nothing that
 * is gone. [occupant]: the thread that has taken the record.
 */
#pragma once

#include "shards/stats.h"
#include "sys/parker.h"
#include "sys/trylock.h"

/* Callers that run tasks must not use up the workers' share. */
#define RECORDS_MAX (CHIME_WORKERS_MAX + 1024)
#define RECORD_WORDS (RECORDS_MAX / 64)

#define RECORD_WORKER UINT64_C(1) /* the occupant is one of the workers that the pool counts */
#define RECORD_BUSY UINT64_C(2)
/*
 * From this bit up, a count of the places in a bounded queue that the occupants have freed. It
 * shares the word so that a claim gives up the task's place and the worker's freedom in one step.
 */
#define RECORD_PLACE UINT64_C(4)

/* Deeper callbacks are not shown. */
#define RECORD_FRAMES 16
#define FRAME_KINDS 8

/* A callback in progress. [any] reads, and trusts it if .serial is the same before and after. */
struct record_frame {
	_Atomic uint64_t serial; /* count * FRAME_KINDS + enum callback_kind; zero if unused */
	_Atomic chime_id id;
	_Atomic uintptr_t function;
	_Atomic int64_t started; /* on the coarse clock */
};

/* A reader's copy of one. */
struct frame_copy {
	uint64_t serial;
	chime_id id;
	uintptr_t function;
	int64_t elapsed; /* at least 1 */
};

/* What the monitor saw at its last tick, for each frame and for the thread. */
struct sighting {
	uint64_t serials[RECORD_FRAMES];
	int64_t since[RECORD_FRAMES]; /* CHIME_FOREVER once it has been reported */
	int64_t cpu_time;
	bool is_asleep;
};

/* What a worker's thread is to do. Only the first kind is counted: see workers/threads.h. */
enum duty {
	DUTY_WORK,
	DUTY_STAND_BY,
	DUTY_TIMERS,
	DUTY_EXIT,
};

/* The pieces that the occupant has on offer, oldest first: see runners/fork_join.c. */
struct board {
	struct trylock lock;
	struct piece *first, *last; /* [lock] */
	_Atomic uint64_t made;	    /* [any] reads; [lock] writes. How many offers, ever. */
	_Atomic uint64_t oldest;    /* likewise. The first one's number among those, or zero. */
};

struct runner_record {
	alignas(CACHE_LINE) struct parker parker;
	struct chime_pool *pool;  /* [fixed] */
	uint32_t number;	  /* [fixed] */
	_Atomic uint32_t wakings; /* [any] numbers each SLEEPER_WAKING */
	int timed_waiter; /* [occupant] which one it is while it sleeps: see workers/wake.h */

	/* [any] reads; [occupant] writes, and for a new worker its starter */
	alignas(CACHE_LINE) _Atomic uint64_t status;
	_Atomic uint64_t sequence; /* odd while it is at work */
	bool stays_busy; /* [occupant] it will not look for work when its present task has ended */

	/* [any] reads; [occupant] writes */
	_Atomic clockid_t thread;	/* see thread_clock() */
	_Atomic int32_t proc_id;	/* only for a worker that may be replaced */
	_Atomic(const char *) waits_in; /* the call in which it sleeps, or NULL */
	_Atomic chime_id waits_for;	/* and the id in this pool that it waits for, or zero */
	_Atomic bool is_loop;		/* it is in chime_run() or chime_advance() */
	_Atomic uint32_t depth;		/* of its callbacks */
	uint64_t serials;		/* [occupant] */
	const void *stack_base;		/* [occupant] where it began its work */
	struct record_frame frames[RECORD_FRAMES];

	alignas(CACHE_LINE) struct board board;

	alignas(CACHE_LINE) enum duty duty; /* [the workers' lock] */
	struct runner_record *next_standby; /* [the workers' lock] */
	_Atomic uint32_t orders;  /* [the workers' lock] a futex, for one that stands by */
	struct sighting sighting; /* [the monitor] */

	struct stats stats; /* of all its occupants */
	struct histogram timings[TIMINGS];
};

struct runner_records {
	_Atomic uint64_t extent;			  /* [any] no record from here on exists */
	_Atomic uint64_t taken[RECORD_WORDS];		  /* [any] */
	_Atomic(struct runner_record *) all[RECORDS_MAX]; /* [any] reads; the first occupant sets */
	struct parker_alarms alarms;
	struct runner_record first; /* built in, so that a lone event loop never allocates */
};

/* The lowest vacant one. -ENOMEM, or -EAGAIN if all are taken. */
int records_take(struct chime_pool *pool, struct runner_record **record);
void records_vacate(struct runner_record *record);

/* The same for a thread that is no worker, and will run tasks from about here on its stack. */
int records_borrow(struct chime_pool *pool, struct runner_record **record, bool is_loop);

void records_destroy(struct runner_records *records);

/* For a walk over all records: the first from *@at on, or NULL. */
static inline struct runner_record *records_next(struct runner_records *records, uint32_t *at)
{
	struct runner_record *record = NULL;

	while (!record && *at < atomic_load(&records->extent))
		record = atomic_load(&records->all[(*at)++]);
	return record;
}

static inline uint64_t record_status(struct runner_record *record)
{
	return atomic_load(&record->status);
}

static inline bool record_is_at_work(struct runner_record *record)
{
	return atomic_load(&record->sequence) % 2;
}

/* Returns false if that frame is unused. */
bool record_read_frame(struct runner_record *record, uint32_t depth, struct frame_copy *copy);

/* How many workers are free, counting no further than @enough. */
uint32_t records_count_free(struct runner_records *records, uint32_t enough);

bool records_have_offers(struct runner_records *records);

/* What a bounded queue holds, given how many places have ever been taken in it. */
struct backlog {
	uint64_t freed;	  /* places, ever */
	int64_t free;	  /* workers */
	int64_t unserved; /* queued tasks that lack only a worker; below zero, spare workers */
	int64_t places;	  /* in use: by those, and by the members that lack their turn */
};

struct backlog records_backlog(struct chime_pool *pool, int64_t workers, uint64_t taken);

/* ---- Sleeping in a call: a worker tells the monitor and chime_dump(), and may be replaced ---- */

/* @call is its name. @id is what it waits for in @pool, or zero. */
void blocking_begin(struct chime_pool *pool, const char *call, chime_id id);
void blocking_end(void);

struct blocking {
	struct chime_pool *pool;
	const char *call;
	chime_id id;
};

/* channel_wait() between those two, unless it is @ready at once. */
bool blocking_wait(struct blocking blocking, struct channel channel, bool (*ready)(void *arg),
		   void *arg, int64_t until);
