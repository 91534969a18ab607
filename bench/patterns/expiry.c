/* SPDX-License-Identifier: MIT */
/* Patterns that measure the workers' side: the cost of a run, and how late it starts. */
#include <stdlib.h>
#include <string.h>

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

/* The old deadlines of the postponed timers fall within WINDOW, and begin after LEAD. */
#define LEAD (1200 * MS)
#define WINDOW (200 * MS)
#define PROBE_GAP (250 * US)

/* @arg holds minus the deadline, and is left holding the lateness. */
static int probe(void *arg)
{
	*(int64_t *)arg += now_ns();
	return count_run(NULL);
}

static void arm_and_postpone(int count, int64_t old_deadlines)
{
	chime_id *ids = allocate(count, sizeof(*ids));
	uint64_t seed = 1;

	for (int i = 0; i < count; i++)
		ids[i] = accepted(
			chime_at(pool, old_deadlines + below(&seed, WINDOW), count_run, NULL));
	for (int i = 0; i < count; i++)
		require(!chime_reset(pool, ids[i], 2 * FAR), "a timer expired before its reset");
	free(ids);
}

static void report_lateness(const int64_t *lateness, int64_t count)
{
	static struct histogram all;
	int64_t sum = 0;

	for (int64_t i = 0; i < count; i++) {
		require(lateness[i] >= 0, "a timer ran early");
		histogram_add(&all, lateness[i]);
		sum += lateness[i];
	}
	report("mean_ns", (double)sum / (double)count);
	histogram_report(&all);
}

/*
 * How late other timers are, from when @count timers have been postponed until their old
 * deadlines have passed: a pause is seen whenever the library chooses to do the work. With a
 * @distance, the old deadlines lie that much further off, and never come up.
 */
static void punctuality(int count, int64_t distance)
{
	int64_t window = now_ns() + LEAD;

	arm_and_postpone(count, window + distance);

	int64_t first = now_ns() + 10 * MS, end = window + WINDOW + 100 * MS;
	int64_t probes = (end - first) / PROBE_GAP;

	require(first < window, "postponing the timers took too long");

	int64_t *lateness = allocate(probes, sizeof(*lateness));

	for (int64_t i = 0; i < probes; i++) {
		lateness[i] = -(first + i * PROBE_GAP);
		accepted(chime_at(pool, -lateness[i], probe, &lateness[i]));
	}
	for (sleep_ns(end - now_ns()); callbacks_total() < probes; sleep_ns(MS))
		require(now_ns() < end + 20 * SEC, "callbacks are missing");
	report_lateness(lateness, probes);
	free(lateness);
}

bool run_expiry_pattern(const char *name, int pending)
{
	if (!strcmp(name, "one-shot-runs"))
		runs(pending, 0);
	else if (!strcmp(name, "periodic-runs"))
		runs(pending, PERIOD);
	else if (!strcmp(name, "undisturbed"))
		punctuality(pending, FAR);
	else if (!strcmp(name, "postponed"))
		punctuality(pending, 0);
	else
		return false;
	return true;
}
