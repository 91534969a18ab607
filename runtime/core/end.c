/* SPDX-License-Identifier: MIT */
#include "core/end.h"

void end_task_slowly(struct chime_pool *pool, struct held_task *task, struct ending ending)
{
	end_task(pool, task, ending);
}
