/* SPDX-License-Identifier: MIT */
/*
 * How late other timers are, from when many timers have been postponed until their old deadlines
 * have passed: a pause is seen whenever the library chooses to do the work.
 */
#include <stdlib.h>

#include "backlog.h"
#include "probe.h"

#define LEAD (1200 * MS) /* from the start to the first old deadline */
#define WATCH (300 * MS) /* from then to the last probe */
#define PROBE_GAP (250 * US)

struct scene {
	int64_t span; /* of the old deadlines */
	bool distant; /* they lie FAR further off, and never come up */
	bool busy;    /* the queue is never empty */
};

static void arm_and_postpone(int count, int64_t first, int64_t span)
{
	chime_id *ids = allocate(count, sizeof(*ids));
	uint64_t seed = 1;

	for (int i = 0; i < count; i++)
		ids[i] = accepted(chime_at(pool, first + below(&seed, span), count_run, NULL));
	for (int i = 0; i < count; i++)
		require(!chime_reset(pool, ids[i], 2 * FAR), "a timer expired before its reset");
	free(ids);
}

static void watch(int64_t first, int64_t end, bool busy)
{
	static struct histogram lateness;
	int64_t count = (end - first) / PROBE_GAP;
	struct probe *probes = allocate(count, sizeof(*probes));

	for (int64_t i = 0; i < count; i++)
		probe_arm(&probes[i], first + i * PROBE_GAP);
	if (busy)
		backlog_start();
	sleep_ns(end - now_ns());
	backlog_stop();
	await_runs(count);
	probes_collect(probes, count, &lateness);
	lateness_report(&lateness);
	free(probes);
}

static void play(int count, struct scene scene)
{
	int64_t old_deadlines = now_ns() + LEAD;

	arm_and_postpone(count, old_deadlines + (scene.distant ? FAR : 0), scene.span);

	int64_t first = now_ns() + 10 * MS;

	require(first < old_deadlines, "postponing the timers took too long");
	watch(first, old_deadlines + WATCH, scene.busy);
}

void undisturbed(int count)
{
	play(count, (struct scene){ .span = 200 * MS, .distant = true });
}

void undisturbed_busy(int count)
{
	play(count, (struct scene){ .span = 200 * MS, .distant = true, .busy = true });
}

void postponed(int count)
{
	play(count, (struct scene){ .span = 200 * MS });
}

void postponed_2ms(int count)
{
	play(count, (struct scene){ .span = 2 * MS });
}

void postponed_2ms_busy(int count)
{
	play(count, (struct scene){ .span = 2 * MS, .busy = true });
}
