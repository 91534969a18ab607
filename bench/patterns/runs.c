/* SPDX-License-Identifier: MIT */
/* The CPU time of a run, for periodic timers and for one-shot timers at the same rate. */
#include "patterns.h"

#define PERIOD (100 * MS)

/* Arms timers that are due in one PERIOD on average, and times each call. */
static void arm_many(int count, int64_t period, struct histogram *calls)
{
	static uint64_t seed = 1;

	for (int i = 0; i < count; i++) {
		struct chime_task task = { .run = count_run,
					   .delay = PERIOD / 2 + below(&seed, PERIOD),
					   .period = period };
		int64_t began = calls ? now_ns() : 0;

		accepted(chime_schedule(pool, &task));
		if (calls)
			histogram_add(calls, now_ns() - began);
	}
}

/* Lets @periods pass. One-shot timers are armed anew in each. */
static void keep_running(int count, int64_t period, int periods)
{
	int64_t start = now_ns();

	for (int i = 1; i <= periods; i++) {
		sleep_ns(start + i * PERIOD - now_ns());
		if (!period)
			arm_many(count, 0, NULL);
	}
}

/* @count runs every PERIOD: the CPU time of each, with its arming or re-arming. */
static void runs(int count, int64_t period)
{
	static struct histogram calls;

	arm_many(count, period, &calls);
	keep_running(count, period, 3);

	int64_t before = callbacks_total(), cpu = cpu_ns();

	keep_running(count, period, 8);
	cpu = cpu_ns() - cpu;
	require(callbacks_total() > before, "nothing ran");
	report("mean_ns", (double)cpu / (double)(callbacks_total() - before));
	histogram_report(&calls);
}

void one_shot_runs(int count)
{
	runs(count, 0);
}

void periodic_runs(int count)
{
	runs(count, PERIOD);
}
