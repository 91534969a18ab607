/* SPDX-License-Identifier: MIT */
#include "tasks/end.h"

#include "tasks/stop.h"
#include "tasks/suspend.h"

uint64_t end_finish_again(struct chime_pool *pool, struct slot *slot, struct outcome outcome)
{
	struct held_task task;

	do
		task = held_task(slot, task_state(slot));
	while (!end_try_finish(pool, &task, outcome));
	return task.state;
}

bool end_task_slowly(struct chime_pool *pool, struct held_task *task, struct ending ending)
{
	return end_task(pool, task, ending);
}

static int request_stop(struct chime_pool *pool, struct slot *slot, chime_id id, uint64_t state)
{
	sanitizer_release(task_sync_key(slot, id));
	if (!task_request_stop(slot, state))
		return AGAIN;
	if (state & TASK_WAITED)
		channel_signal(pool_task_channel(pool, id));
	if (state & TASK_HOOKED)
		stop_hook_call(pool, id);
	return -EBUSY;
}

int cancel_task(struct chime_pool *pool, struct slot *slot, chime_id id, bool stops_runs)
{
	int result;

	do {
		uint64_t state = task_state(slot);
		struct held_task task;

		if (!state_holds(state, id) || stage_of(state) == STAGE_ENDED)
			return -ENOENT;
		task = held_task(slot, state);
		if (state_is_pending(state) && !(state & TASK_SUSPENDED))
			result = cancel_pending(pool, &task);
		else if (stage_of(state) == STAGE_ENDING || !stops_runs)
			result = -EBUSY;
		else if (state_is_pending(state))
			result = suspend_stop(pool, slot,
					      (struct snapshot){ state, task_read(slot).deadline },
					      false)
					 ? -EBUSY
					 : AGAIN;
		else
			result = request_stop(pool, slot, id, state);
	} while (result == AGAIN);
	return result;
}
