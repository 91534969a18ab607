/* SPDX-License-Identifier: MIT */
/* The workloads of an event loop, which runs on the main thread. */
#include <stdlib.h>

#include "workloads.h"

#define TURN_TIMERS 10000
#define TURNS_A_BATCH 1024

/* The loop's thread only. */
static struct {
	int64_t unsent, unfinished;
	int64_t *round_trips; /* NULL in a pass that does not time them */
	int64_t sent_at[JOBS];
} jobs;

static double time_turns(int64_t duration, bool polling)
{
	int64_t start = now_ns(), turns = 0, elapsed;

	do {
		for (int i = 0; i < TURNS_A_BATCH; i++) {
			if (polling)
				peer.turn(false);
			else
				peer.check_timers();
		}
		turns += TURNS_A_BATCH;
		elapsed = now_ns() - start;
	} while (elapsed < duration);
	return (double)elapsed / (double)turns;
}

/* A turn in which no timer is due: the whole of it, and the timers' part. */
void turn(void)
{
	arm_far(TURN_TIMERS);
	time_turns(50 * MS, true);
	report("wall_ns", time_turns(150 * MS, true));
	report("timers_ns", time_turns(150 * MS, false));
}

static void send_job(intptr_t job)
{
	jobs.unsent--;
	if (jobs.round_trips)
		jobs.sent_at[job] = now_ns();
	peer.offload(job);
}

void offloaded(intptr_t job)
{
	jobs.unfinished--;
	if (jobs.round_trips)
		jobs.round_trips[jobs.unfinished] = now_ns() - jobs.sent_at[job];
	if (jobs.unsent)
		send_job(job);
}

/* Returns the time a job. */
static double run_jobs(int64_t count)
{
	int64_t wall = now_ns();

	jobs.unsent = jobs.unfinished = count;
	for (int job = 0; job < JOBS; job++)
		send_job(job);
	while (jobs.unfinished)
		peer.turn(true);
	wall = now_ns() - wall;
	await_more(count);
	return (double)wall / (double)count;
}

/* Empty jobs run on a worker and finish on the loop, where each sends the next. */
void offload(void)
{
	const int64_t few = 100000;

	run_jobs(few);
	report("wall_ns", run_jobs(5 * few));
	jobs.round_trips = allocate(few, sizeof(*jobs.round_trips));
	run_jobs(few);
	report("p99_us", quantile_of(jobs.round_trips, few, 990) / US);
	free(jobs.round_trips);
}
