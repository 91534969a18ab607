/* SPDX-License-Identifier: MIT */
#include "core/end.h"

bool end_task_slowly(struct chime_pool *pool, struct held_task *task, struct ending ending)
{
	if (task->state & TASK_MEMBER)
		return pool->groups->end(pool, task, ending);
	end_task(pool, task, ending);
	return true;
}
