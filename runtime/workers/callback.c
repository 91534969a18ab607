/* SPDX-License-Identifier: MIT */
#include "workers/callback.h"

THREAD_LOCAL struct callback *callback_innermost;
THREAD_LOCAL struct chime_pool *callback_worker_pool;

struct callback *callback_of_task(struct chime_pool *pool, chime_id id)
{
	struct callback *callback = callback_innermost;

	while (callback && (callback->pool != pool || callback->id != id))
		callback = callback->outer;
	return callback;
}

struct callback *callback_of_pool(struct chime_pool *pool)
{
	struct callback *callback = callback_innermost;

	while (callback && callback->pool != pool)
		callback = callback->outer;
	return callback;
}

struct callback *callback_of_run(void)
{
	struct callback *callback = callback_innermost;

	while (callback && !callback->in_run)
		callback = callback->outer;
	return callback;
}

/* An inner group's .done takes the turn too, if an outer group is serial. */
static bool may_hold_a_turn(uint64_t state)
{
	return stage_of(state) >= STAGE_RUNNING &&
	       (state & TASK_LIMITED || (state & TASK_GROUPED) == TASK_GROUPED);
}

static bool holds_a_place(uint64_t state)
{
	return stage_of(state) == STAGE_PREPARING && state & TASK_QUEUED;
}

bool callback_holds_a_place(struct chime_pool *pool)
{
	for (struct callback *callback = callback_innermost; callback; callback = callback->outer) {
		uint64_t state = callback->slot ? task_state(callback->slot) : 0;

		if (callback->pool == pool && (holds_a_place(state) || may_hold_a_turn(state)))
			return true;
	}
	return false;
}
