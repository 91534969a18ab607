/* SPDX-License-Identifier: MIT */
#include "core/shutdown_policy.h"

bool shutdown_drops(struct chime_pool *pool, uint32_t mode, struct slot *slot, struct snapshot seen)
{
	int64_t due;

	if (!(mode & MODE_SHUT))
		return false;
	if (mode & MODE_STOP)
		return true;
	if (seen.state & TASK_QUEUED)
		return false;
	due = task_due(slot, seen);
	if (due == CHIME_FOREVER)
		return true;
	if (seen.state & TASK_EXTRA && extra_get(slot_extra(slot), period))
		return mode & MODE_DROP_PERIODIC;
	return mode & MODE_DROP_DELAYED && due > pool_now(pool);
}

bool shutdown_seize(struct chime_pool *pool, uint32_t mode, struct slot *slot, chime_id id,
		    struct held_task *task, struct snapshot *seen, struct outcome *outcome)
{
	do {
		*seen = task_read(slot);
		if (!state_is_pending(seen->state) || seen->state & TASK_GROUP ||
		    (id && !state_holds(seen->state, id)) ||
		    !shutdown_drops(pool, mode, slot, *seen))
			return false;
		*task = held_task(slot, seen->state);
		*outcome = end_outcome(slot, seen->state, CHIME_DROPPED);
	} while (!end_seize(pool, task, seen->deadline, *outcome, true));
	return true;
}

void shutdown_apply(struct chime_pool *pool, struct slot *slot, chime_id id)
{
	struct ending ending = { 0 };
	struct held_task task;
	struct snapshot seen;

	if (task_state(slot) & TASK_GROUP)
		pool->groups->close(pool, slot, id);
	else if (shutdown_seize(pool, pool_mode(pool), slot, id, &task, &seen, &ending.outcome))
		end_task_slowly(pool, &task, ending);
}
