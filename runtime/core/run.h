/* SPDX-License-Identifier: MIT */
/* One run of a task, with its hooks, and what follows it: the next run, or the end. */
#ifndef CHIME_CORE_RUN_H
#define CHIME_CORE_RUN_H

#include "core/runner.h"

#pragma GCC visibility push(hidden)

/* @runner is NULL under CHIME_FULL_RUN_HERE. @lateness is -1 for a queued task. */
void run_task(struct chime_pool *pool, struct runner *runner, struct held *held, int64_t lateness);

#pragma GCC visibility pop

#endif /* CHIME_CORE_RUN_H */
