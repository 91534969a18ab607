/* SPDX-License-Identifier: MIT */
/* What a task can ask about itself. */
#include "core/await.h"
#include "core/callback.h"

static bool should_stop(struct chime_pool *pool, uint64_t state)
{
	return state & TASK_STOP || pool_mode(pool) & MODE_STOP;
}

chime_id chime_self(void)
{
	struct callback *callback = callback_of_run();

	return callback ? callback->id : 0;
}

bool chime_stop_requested(void)
{
	struct callback *callback = callback_of_run();

	return callback && should_stop(callback->pool, task_state(callback->slot));
}

int chime_sleep(int64_t duration)
{
	struct callback *callback = callback_of_run();
	int64_t limit = limit_after(duration);
	_Atomic uint32_t never = 0;

	if (callback)
		return await_task(callback->pool, callback->slot, callback->id, should_stop, limit)
			       ? -ECANCELED
			       : 0;
	while (!limit_passed(limit))
		futex_wait(&never, 0, limit);
	return 0;
}
