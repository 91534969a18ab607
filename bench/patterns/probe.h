/* SPDX-License-Identifier: MIT */
/* A probe is a timer that measures its own lateness. */
#ifndef BENCH_PROBE_H
#define BENCH_PROBE_H

#include "patterns.h"

struct probe {
	int64_t deadline;
	int64_t started; /* a worker writes it; read it after await_runs() */
};

void probe_arm(struct probe *probe, int64_t deadline);

/* Adds the lateness of @count probes, which have all run, to @lateness. */
void probes_collect(const struct probe *probes, int64_t count, struct histogram *lateness);

/* Reports the mean and the tail. */
void lateness_report(const struct histogram *lateness);

#endif
