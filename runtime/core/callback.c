/* SPDX-License-Identifier: MIT */
#include "core/callback.h"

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

bool callback_holds_a_place(struct chime_pool *pool)
{
	for (struct callback *callback = callback_innermost; callback; callback = callback->outer) {
		uint64_t state = callback->slot ? task_state(callback->slot) : 0;

		if (callback->pool == pool && stage_of(state) == STAGE_PREPARING &&
		    state & TASK_QUEUED)
			return true;
	}
	return false;
}
