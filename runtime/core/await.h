/* SPDX-License-Identifier: MIT */
/* Sleeping until a task's state word changes in a way that the caller cares for. */
#ifndef CHIME_CORE_AWAIT_H
#define CHIME_CORE_AWAIT_H

#include "core/pool.h"

#pragma GCC visibility push(hidden)

/*
 * Returns true once the task is gone or @is_enough, or false at @limit. Whoever ends, stops or
 * releases a task with TASK_WAITED signals, and chime_shutdown_now() signals for all.
 */
bool await_task(struct chime_pool *pool, struct slot *slot, chime_id id,
		bool (*is_enough)(struct chime_pool *pool, uint64_t state), int64_t limit);

#pragma GCC visibility pop

#endif /* CHIME_CORE_AWAIT_H */
