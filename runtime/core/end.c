/* SPDX-License-Identifier: MIT */
#include "core/end.h"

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
