/* SPDX-License-Identifier: MIT */
#include "tasks/end.h"

#include "tasks/stop.h"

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
	if (task->state & TASK_MEMBER)
		return pool->groups->end(pool, task, ending);
	end_task(pool, task, ending);
	return true;
}

/* Says that the state was out of date. No call returns it. */
#define AGAIN 1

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

static int cancel_pending(struct chime_pool *pool, struct slot *slot, struct snapshot seen)
{
	struct held_task task = held_task(slot, seen.state);
	struct ending ending = { 0 };

	if (!(seen.state & TASK_MEMBER))
		return end_cancel(pool, &task) ? 0 : AGAIN;
	ending.outcome = end_outcome(slot, seen.state, CHIME_CANCELLED);
	if (!end_seize(pool, &task, seen.deadline, ending.outcome, true))
		return AGAIN;
	return pool->groups->end(pool, &task, ending) ? 0 : -EBUSY;
}

int cancel_task(struct chime_pool *pool, struct slot *slot, chime_id id, bool stops_runs)
{
	int result;

	do {
		struct snapshot seen = task_read(slot);

		if (!state_holds(seen.state, id) || stage_of(seen.state) == STAGE_ENDED)
			result = -ENOENT;
		else if (state_is_pending(seen.state))
			result = cancel_pending(pool, slot, seen);
		else if (stage_of(seen.state) == STAGE_ENDING || !stops_runs)
			result = -EBUSY;
		else
			result = request_stop(pool, slot, id, seen.state);
	} while (result == AGAIN);
	return result;
}

bool watch_is_over(void *watch)
{
	const struct watch *own = watch;

	for (;;) {
		uint64_t state = task_state(own->slot);

		if (!state_holds(state, own->id) || own->is_enough(state))
			return true;
		if (task_mark(own->slot, state, TASK_WAITED))
			return false;
	}
}
