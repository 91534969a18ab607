/* SPDX-License-Identifier: MIT */
/* A thread that runs tasks: a worker, or a caller of chime_run() or chime_advance(). */
#ifndef CHIME_RUNNERS_RUNNER_H
#define CHIME_RUNNERS_RUNNER_H

#include "tasks/end.h"
#include "workers/pool.h"

#pragma GCC visibility push(hidden)

/*
 * What meeting another runner at a lock, and losing a task to one, add to a runner's .contention.
 */
#define CONTENTION_OF_A_MEETING 3
#define CONTENTION_OF_A_LOSS 6

#define BATCH_MAX 128

/* See runners/runner.h. */
struct batch {
	uint32_t window; /* how many to note */
	uint32_t count;
	uint32_t rank;		   /* of its shard's priority */
	struct event_node *timers; /* the root above that priority's */
	int64_t until;		   /* when to let other shards have their turn */
	int64_t trim_at; /* when to give back the memory of a backlog; zero if there is none */
	struct noted_task tasks[BATCH_MAX];
};

/* Private to its thread. */
struct runner {
	struct chime_pool *pool;
	struct worker_slot *slot; /* NULL for a caller that has not had to wait */
	struct ring *ring;	  /* NULL on the futex back end */
	struct round_robin *round_robin;
	struct batch *batch; /* NULL if the pool must count each task, or this is no worker */
	bool is_worker;
	bool is_searching; /* and counted as such */

	bool in_turn;	  /* of a loop: it runs only what was scheduled, and due, at the start */
	int64_t due_by;	  /* when that was */
	int64_t arrivals; /* and how many queued tasks had arrived by then */
	uint32_t refills; /* ahead of time, in this turn */
	uint32_t misses;  /* attempts in it that claimed nothing, while it .may_give_up */
	bool may_give_up;
	bool owes_refill; /* it has run a task since its last */
	bool queue_first; /* its last claim said so */

	/* For runners/sleep.h. */
	uint32_t timers_taken;	  /* since it last slept */
	bool took_queued;	  /* since it last lingered */
	struct shard *last_shard; /* that it went to for work */
	uint32_t contention;	  /* rises when other runners are in its way */
	uint32_t backoffs;	  /* in a row */
	int64_t last_wake_at;	  /* the earliest deadline when it last parked */
	uint32_t hurried;	  /* how often in a row that had just moved closer */
	int64_t hurried_at;

	struct shard *blocked_on; /* a shard that it may not pass, whose holder will wake it */
	int64_t head_start;	  /* see runners/sleep.h */
};

static inline void runner_start_searching(struct runner *runner)
{
	if (!runner->is_searching) {
		runner->is_searching = true;
		atomic_fetch_add(&runner->pool->idle.searching, 1);
	}
}

/* A last look must follow, as producers may have counted on this thread. */
static inline void runner_stop_searching(struct runner *runner)
{
	if (runner->is_searching) {
		runner->is_searching = false;
		atomic_fetch_sub(&runner->pool->idle.searching, 1);
	}
}

/* Before a task runs, which may take for ever: somebody else must see to the rest. */
static inline void runner_become_busy(struct runner *runner, bool queued)
{
	if (runner->is_worker) {
		admission_change_load(runner->pool, queued ? LOAD_BUSY - LOAD_QUEUED : LOAD_BUSY);
		/* Pairs with grow(). */
		atomic_store(&runner->slot->is_free, false);
	} else if (queued) {
		admission_change_load(runner->pool, -LOAD_QUEUED);
	}
	runner_stop_searching(runner);
	racy_point();
	wake_a_successor(runner->pool);
}

/* For a runner that is blocked on a shard: the work that it may do even so. */
struct next_event runner_look_past(struct runner *runner);

/* Claims a task and runs it. Returns false if none could be had. */
bool runner_run_one(struct runner *runner);

/* Fetches what claiming the timer due at @deadline will need, as a sleep leaves the caches cold. */
void runner_warm_up(struct runner *runner, int64_t deadline);

/*
 * The fast way through a backlog of short queued tasks. A worker notes the next few while it holds
 * the shard's lock, and then claims each by its state word alone. They stay in the queue meanwhile,
 * where any other worker can take them, so a task that gets stuck holds none of them up.
 *
 * A task that submits a single successor leaves no backlog. Its worker claims that without the
 * lock.
 */

/* After that task has run. */
static inline bool batch_is_ready(struct runner *runner, struct shard *shard)
{
	return runner->batch->count ||
	       (shard_is_mine(shard) && !store_is_fifo(&runner->pool->store) &&
		queue_has_lone_arrival(shard, atomic_load(&shard->arrivals)));
}

/* Gives back the memory of past backlogs, if it is time to or the worker is @leaving. */
void batch_trim(struct runner *runner, bool leaving);

/* A worker's life: run tasks, sleep, and retire. */

void worker_main(struct worker_set *set, struct worker_slot *slot);

/*
 * Whether anything is going on, for chime_advance() and chime_wait_idle(). A task is neither due
 * nor running for a moment after it is claimed, so runners are counted from before the claim until
 * after the task is armed again or has ended. A worker counts whole spells of work, in its own
 * slot. Other threads share a count, as do all on the manual clock, which goes by single attempts.
 */

static inline void attempt_begin(struct chime_pool *pool)
{
	if (unlikely(pool->is_manual)) {
		activity_begin(pool);
		sanitizer_acquire(&pool->manual);
	}
}

static inline void attempt_finish(struct chime_pool *pool)
{
	if (unlikely(pool->is_manual))
		activity_finish(pool);
}

/* Whoever sees one of the spell's claims sees this too. */
static inline void activity_begin_spell(struct worker_slot *slot)
{
	count_alone(&slot->spells, 1);
}

static inline void activity_end_spell(struct chime_pool *pool, struct worker_slot *slot)
{
	atomic_fetch_add(&slot->spells, 1);
	eventcount_signal(&pool->activity.progress);
}

#pragma GCC visibility pop

#endif /* CHIME_RUNNERS_RUNNER_H */
