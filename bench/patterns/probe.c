/* SPDX-License-Identifier: MIT */
#include "probe.h"

static int note_start(void *arg)
{
	struct probe *probe = arg;

	probe->started = now_ns();
	return count_run(NULL);
}

void probe_arm(struct probe *probe, int64_t deadline)
{
	probe->deadline = deadline;
	accepted(chime_at(pool, deadline, note_start, probe));
}

void probes_collect(const struct probe *probes, int64_t count, struct histogram *lateness)
{
	for (int64_t i = 0; i < count; i++) {
		require(probes[i].started >= probes[i].deadline, "a timer ran early");
		histogram_add(lateness, probes[i].started - probes[i].deadline);
	}
}

void lateness_report(const struct histogram *lateness)
{
	histogram_report(lateness);
	report("mean_ns", (double)lateness->sum / (double)lateness->count);
}
