/* SPDX-License-Identifier: MIT */
/* Ways of using timers that the peers' workloads leave out. Only chime runs them. */
#ifndef BENCH_PATTERNS_H
#define BENCH_PATTERNS_H

#include <chime.h>

#include "../c/measure.h"
#include "histogram.h"

extern struct chime_pool *pool; /* set before any pattern starts */

/* An empty task, which counts its runs. */
int count_run(void *arg);

/* Ends the program if @id is an error. */
chime_id accepted(chime_id id);

/* Each runs the pattern of that name, or returns false if it has none. */
bool run_call_pattern(const char *name, int pending, int threads);
bool run_expiry_pattern(const char *name, int pending);

#endif
