/* SPDX-License-Identifier: MIT */
/*
 * A runner's loop: choose a shard, claim one task under its lock, let the lock go, and run the
 * task. No task is ever held by a runner that is not about to run it, so one that gets stuck holds
 * up no other.
 *
 * A "batch" keeps to that. To get through a backlog a worker notes the next few tasks while it has
 * the lock, and then claims each by its state word alone. Until then they stay in the shard, where
 * a cancel or another worker can win them.
 */
#pragma once

#include "shards/search.h"
#include "workers/wake.h"

#define BATCH_MAX 128

struct batch {
	uint32_t windows[KINDS]; /* how many to note */
	uint32_t count;
	int64_t until;	 /* when to give way to other shards */
	int64_t trim_at; /* when to give back the memory of a backlog; zero if there is none */
	struct noted_task tasks[BATCH_MAX];
};

/* Private to its thread. */
struct runner {
	struct chime_pool *pool;
	struct runner_record *record;
	struct callback frame; /* IN_RUNNER, and in the chain while it is at work */
	struct ring *ring;     /* NULL on the futex back end */
	struct round_robin *round_robin;
	struct batch *batch;	  /* NULL unless it is a worker */
	bool timers_only;	  /* DUTY_TIMERS */
	bool is_searching;	  /* and counted as such */
	bool owes_refill;	  /* it has run a task since its last refill */
	bool queue_first;	  /* its last timer had to let a queued task go first */
	struct shard *blocked_on; /* a shard that it may not pass, whose holder will wake it */

	/* A serial group's next member, already RUNNING, and when the group's slice ends. */
	struct noted_task kept;
	int64_t slice_until;

	/* chime_run() runs only what was scheduled, and due, when it began. */
	bool in_call;
	bool may_give_up;
	int64_t due_by;	  /* when that was */
	int64_t arrivals; /* and how many queued tasks had arrived by then */
	uint32_t refills; /* ahead of time, in this call */
	uint32_t misses;  /* attempts in it that claimed nothing, if it .may_give_up */

	/* For runners/sleep.c. */
	bool took_queued;	  /* since its last idle spin */
	struct shard *last_shard; /* that it went to for work */
	uint64_t last_claims;	  /* that shard's count of claims, as it left */
	uint32_t contention;	  /* rises when other runners are in its way */
	uint32_t backoffs;	  /* in a row */
	int64_t head_start;

	/* For runners/fork_join.c. */
	uint64_t offers_seen; /* how many had ever been made, when it last looked */
	uint32_t polls_left;  /* for which it watches for offers, and forkers need not wake it */
};

/* ---- runners/runner.c ---- */

static inline void runner_start_searching(struct runner *runner)
{
	if (!runner->is_searching) {
		runner->is_searching = true;
		atomic_fetch_add(&runner->pool->idle.runners, SEARCHER);
	}
}

/* A recheck must follow, as producers may have counted on this thread. */
static inline void runner_stop_searching(struct runner *runner)
{
	if (runner->is_searching) {
		runner->is_searching = false;
		atomic_fetch_sub(&runner->pool->idle.runners, SEARCHER);
	}
}

/* Somebody else must see to the rest of the work from here on. */
ALWAYS_INLINE void runner_take_task(struct runner *runner, bool was_queued)
{
	runner->took_queued |= was_queued;
	runner_stop_searching(runner);
	runner_become_busy(runner->record, was_queued);
}

/* These two go around calls of runner_run_one(). */
void runner_enter(struct runner *runner);
void runner_leave(struct runner *runner);

/* Claims a task and runs it. Returns false if none could be had. */
bool runner_run_one(struct runner *runner);

/* The work that this runner could take. */
struct next_event runner_next_event(struct runner *runner);

/* ---- runners/sleep.c ---- */

#define CONTENDED 32

/* How long an idle worker spins, and how many pauses it makes between two looks at the work. */
#define IDLE_SPIN (20 * CHIME_US)
#define PAUSES_A_SCAN 32

/* The caller's own reasons not to sleep, asked once no change to them can go unnoticed. */
struct recheck {
	bool (*must_stay_awake)(void *arg);
	void *arg;
};

/* For a searching runner. Sleeps until there may be work, or @until on the monotonic clock. */
void runner_park(struct runner *runner, int64_t until, struct recheck recheck);

/* Spins for a few microseconds, which is cheaper than being woken. True if there is work. */
bool runner_spin(struct runner *runner);

/* For a worker whose .contention is above CONTENDED: leaves the work to another, for a moment. */
void runner_back_off(struct runner *runner);

/* ---- runners/fork_join.c. For a searching worker with no task to run. ---- */

/* Spins for a moment if pieces are being offered. True if it has run one, or a task is due. */
bool forks_help(struct runner *runner);

/* These go around its parking. The first returns until when that may last. */
int64_t forks_begin_watch(struct runner *runner);
void forks_end_watch(struct runner *runner);

/* ---- runners/loop.c ---- */

/* Vacates the record of a call that has run the pool, and leaves the rest to whoever waits. */
void loop_leave(struct runner *runner);

/* ---- runners/worker.c, and monitor.c ---- */

void worker_main(struct runner_record *record);
void monitor_main(struct chime_pool *pool);

/*
 * This thread, if it is a worker that has just run a serial group's member, and may go on to the
 * next, which is in that @shard. Otherwise NULL. Takes no lock.
 */
struct runner *runner_with_slice(struct chime_pool *pool, struct shard *shard);

/* Runs the member that it has .kept, and those that follow. */
void runner_finish_slice(struct runner *runner);
