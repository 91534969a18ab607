/* SPDX-License-Identifier: MIT */
/* Ways of using a pool that the peers' workloads leave out. Only chime runs them. */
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

/* Sleeps until count_run() has been called @total times since the program started. */
void await_runs(int64_t total);

/* Replaces the pool, which must not have run a task. The default size is workers_wanted(). */
void recreate_pool(struct chime_config config);

/* calls.c: runs the pattern of that name, or returns false if it has none. */
bool run_call_pattern(const char *name, int pending, int threads);
void open_groups(int count); /* the memory of each */

/* runs.c */
void one_shot_runs(int count);
void periodic_runs(int count);

/* chain.c */
void timer_chain(int links);
void task_chain(int links);

/* one_deadline.c */
void one_deadline(int count);

/* postponed.c */
void undisturbed(int count);
void undisturbed_busy(int count);
void postponed(int count);
void postponed_2ms(int count);
void postponed_2ms_busy(int count);

/* short.c */
void short_timers(void);
void short_among_long(int count);

/* backends.c */
void sleeps(int count);
void wakeups(int count);

/* submits.c */
void unbounded_submit(int count);
void submit_beside_timer(int count);
void bounded_submit(int count);
void blocking_submit(int count);

/* requests.c */
void plain_requests(int count);
void forking_requests(int count);

/* monitor.c */
void monitor(int ms);

/* empty_shards.c */
void empty_shards(int priorities, int threads);

#endif
