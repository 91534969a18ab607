/* SPDX-License-Identifier: MIT */
/* Sleeping until a task's state word changes in a way that the caller cares for. */
#ifndef CHIME_CORE_AWAIT_H
#define CHIME_CORE_AWAIT_H

#include "core/pool.h"

#pragma GCC visibility push(hidden)

struct watch {
	struct chime_pool *pool;
	struct slot *slot;
	chime_id id;
	bool (*is_enough)(uint64_t state);
};

/*
 * Whether the task is gone or .is_enough. If not, it has TASK_WAITED, and whoever ends, stops or
 * releases it signals its channel.
 */
bool watch_is_over(void *watch);

/* Returns true once it is, or false at @limit. */
static inline bool await_task(struct watch *watch, int64_t limit)
{
	return channel_wait(pool_task_channel(watch->pool, watch->id), watch_is_over, watch, limit);
}

#pragma GCC visibility pop

#endif /* CHIME_CORE_AWAIT_H */
