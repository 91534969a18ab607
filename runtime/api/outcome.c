/* SPDX-License-Identifier: MIT */
/* chime_wait() and chime_release(). */
#include "api/find.h"
#include "core/await.h"
#include "core/callback.h"
#include "groups/deadlock.h"
#include "groups/help.h"
#include "groups/results.h"

static bool is_kept(uint64_t state, chime_id id)
{
	return state_holds(state, id) && state & TASK_KEEP;
}

static bool has_ended_or_is_released(uint64_t state)
{
	return stage_of(state) == STAGE_ENDED || !(state & TASK_KEEP);
}

static int wait_for_end(struct watch *watch, int64_t timeout)
{
	if (wait_would_deadlock(watch->pool, watch->slot, watch->id))
		return -EDEADLK;
	if (help_is_allowed(watch->pool, timeout))
		return help_until(watch->pool, watch->slot, watch->id, watch_is_over, watch);
	return await_task(watch, limit_after(timeout)) ? 0 : -ETIMEDOUT;
}

int chime_wait(struct chime_pool *pool, chime_id id, int64_t timeout, int *result)
{
	struct watch watch = { pool, .id = id, .is_enough = has_ended_or_is_released };
	struct outcome outcome;
	struct snapshot seen;
	int err = find_task(pool, id, &watch.slot, &seen.state);

	if (!err && !has_ended_or_is_released(seen.state))
		err = wait_for_end(&watch, timeout);
	if (err)
		return err;
	seen = task_read_steadily(watch.slot);
	if (!is_kept(seen.state, id))
		return -ENOENT;
	sanitizer_acquire(task_sync_key(watch.slot, id));
	outcome = outcome_unpack(seen.deadline);
	if (result)
		*result = outcome.result;
	return outcome.end;
}

int chime_release(struct chime_pool *pool, chime_id id)
{
	struct slot *slot;
	uint64_t state;
	int err = find_task(pool, id, &slot, &state);

	if (err)
		return err;
	if (!(state & TASK_KEEP) || (state & TASK_GROUP && !group_release(pool, slot, id)))
		return -ENOENT;
	if (state & TASK_MEMBER ? !member_release(pool, slot, id, &state)
				: !task_release(slot, id, &state))
		return -ENOENT;
	if (state & TASK_WAITED)
		channel_signal(pool_task_channel(pool, id));
	if (state_is_free(state))
		slab_free(slot, state);
	return 0;
}
