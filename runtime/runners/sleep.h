/* SPDX-License-Identifier: MIT */
/*
 * The kernel takes microseconds to wake a thread, and never less than some floor. So a sleeper asks
 * to be woken that much before its deadline. It learns the floor from its own wake-ups: the head
 * start creeps up while they come in time or late, and falls back after one that came too soon.
 */
#ifndef CHIME_RUNNERS_SLEEP_H
#define CHIME_RUNNERS_SLEEP_H

#include "runners/runner.h"
#include "sys/clock.h"

#pragma GCC visibility push(hidden)

#define HEAD_START_STEP INT64_C(128)

/* In steps. So about one wake-up in 16 comes too soon, and costs a second sleep. */
#define HEAD_START_SETBACK 15

/* Longer delays come from a busy machine, and say nothing of the next wake-up. */
#define HEAD_START_MAX (50 * CHIME_US)

/* @delay is from the time that the sleeper asked for until it was awake. */
static inline int64_t head_start_after(int64_t head_start, int64_t delay)
{
	if (delay < head_start)
		return time_max(head_start - HEAD_START_SETBACK * HEAD_START_STEP, 0);
	return time_min(head_start + HEAD_START_STEP, HEAD_START_MAX);
}

/* A runner's sleep, and the recheck that makes it safe. It has a worker slot, and is searching. */

struct park_plan {
	int64_t first, second; /* the times that it offers to wake at */
	int64_t not_before;    /* it does not wake for either before this */
	int64_t limit;	       /* on the monotonic clock */
};

/* The caller's own reasons not to sleep, asked once no change to them can go unnoticed. */
struct recheck {
	bool (*must_stay_awake)(void *arg);
	void *arg;
};

/* Sleeps until there may be work. */
void park(struct runner *runner, struct park_plan plan, struct recheck recheck);

/*
 * How long a runner with nothing to run waits, and how. Everything here only saves CPU time or
 * system calls: a plain park() on the published deadlines would be just as correct.
 */

#define CONTENDED 32

/* Sleeps until there may be work, or until @limit on the monotonic clock. */
void idle_policy_sleep(struct runner *runner, int64_t limit, struct recheck recheck);

/* Spins for a few microseconds, which is cheaper than being woken. True if there is work. */
bool idle_policy_linger(struct runner *runner);

/* Tasks so short that the workers mostly get in each other's way are run faster by fewer. */
static inline bool idle_policy_is_contended(struct runner *runner)
{
	return unlikely(runner->contention > CONTENDED);
}

/* Sleeps for a moment. Nobody need wake it, and it is soon back if the others get stuck. */
void idle_policy_back_off(struct runner *runner);

#pragma GCC visibility pop

#endif /* CHIME_RUNNERS_SLEEP_H */
