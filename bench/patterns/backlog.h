/* SPDX-License-Identifier: MIT */
/* Keeps the pool's queue busy with a fixed number of short tasks. */
#ifndef BENCH_BACKLOG_H
#define BENCH_BACKLOG_H

void backlog_start(void);

/* Returns once the last task has run, or at once if none was started. */
void backlog_stop(void);

#endif
