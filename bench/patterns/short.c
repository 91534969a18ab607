/* SPDX-License-Identifier: MIT */
/* Short timers: the CPU time of each, from its arming to its end, and how late it starts. */
#include <stdlib.h>

#include "probe.h"

#define DELAY MS
#define BURST 128 /* enough that the wake-ups are not most of the CPU time */
#define LONG_TIMERS_A_GAP 1000

static void run_burst(struct histogram *lateness)
{
	static struct probe probes[BURST];
	int64_t runs = callbacks_total();

	for (int i = 0; i < BURST; i++)
		probe_arm(&probes[i], now_ns() + DELAY);
	sleep_ns(2 * DELAY);
	await_runs(runs + BURST);
	probes_collect(probes, BURST, lateness);
}

static void run_bursts(int64_t duration, struct histogram *lateness)
{
	int64_t end = now_ns() + duration;

	do
		run_burst(lateness);
	while (now_ns() < end);
}

void short_timers(void)
{
	static struct histogram warm_up, lateness;

	run_bursts(100 * MS, &warm_up);

	int64_t cpu = cpu_ns();

	run_bursts(500 * MS, &lateness);
	report("cpu_ns", (double)(cpu_ns() - cpu) / (double)lateness.count);
	lateness_report(&lateness);
}

static chime_id arm_long(uint64_t *seed)
{
	return accepted(chime_after(pool, 2 * FAR + below(seed, SEC), count_run, NULL));
}

/* Cancelled timers leave gaps among the @count long ones, as in a server that has run a while. */
void short_among_long(int count)
{
	int gaps = 0;
	chime_id *extra = allocate(count / LONG_TIMERS_A_GAP + 1, sizeof(*extra));
	uint64_t seed = 1;

	for (int i = 0; i < count; i++) {
		arm_long(&seed);
		if (i % LONG_TIMERS_A_GAP == 0)
			extra[gaps++] = arm_long(&seed);
	}
	for (int i = 0; i < gaps; i++)
		require(!chime_cancel(pool, extra[i]), "chime_cancel failed");
	free(extra);
	short_timers();
}
