/* SPDX-License-Identifier: MIT */
/* Cancelling a task, whatever its stage. */
#ifndef CHIME_CORE_CANCEL_H
#define CHIME_CORE_CANCEL_H

#include "core/pool.h"

#pragma GCC visibility push(hidden)

/* Returns as chime_cancel() does. Without @stops_runs, a task that is not pending is left alone. */
int cancel_task(struct chime_pool *pool, struct slot *slot, chime_id id, bool stops_runs);

#pragma GCC visibility pop

#endif /* CHIME_CORE_CANCEL_H */
