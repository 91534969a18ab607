/* SPDX-License-Identifier: MIT */
/* chime_wait(), chime_release() and chime_query(). */
#include "api/sized.h"
#include "core/await.h"
#include "core/callback.h"

static int find(struct chime_pool *pool, chime_id id, struct slot **slot)
{
	int err = pool_check(pool);

	if (err)
		return err;
	*slot = index_find(&pool->store.index, id);
	return *slot ? 0 : -ENOENT;
}

/* Both halves from one state of the task. */
static struct snapshot read_steadily(struct slot *slot)
{
	struct snapshot seen;

	do
		seen = task_read(slot);
	while (task_state(slot) != seen.state);
	return seen;
}

static bool is_kept(uint64_t state, chime_id id)
{
	return state_holds(state, id) && state & TASK_KEEP;
}

static bool has_ended_or_is_released(struct chime_pool *pool, uint64_t state)
{
	(void)pool;
	return stage_of(state) == STAGE_ENDED || !(state & TASK_KEEP);
}

int chime_wait(struct chime_pool *pool, chime_id id, int64_t timeout, int *result)
{
	struct outcome outcome;
	struct slot *slot;
	struct snapshot seen;
	int err = find(pool, id, &slot);

	if (err)
		return err;
	if (!is_kept(task_state(slot), id))
		return -ENOENT;
	if (callback_of_task(pool, id))
		return -EDEADLK;
	if (!await_task(pool, slot, id, has_ended_or_is_released, limit_after(timeout)))
		return -ETIMEDOUT;
	seen = read_steadily(slot);
	if (!is_kept(seen.state, id))
		return -ENOENT;
	sanitizer_acquire(task_sync_key(slot, id));
	outcome = outcome_unpack(seen.deadline);
	if (result)
		*result = outcome.result;
	return outcome.end;
}

int chime_release(struct chime_pool *pool, chime_id id)
{
	struct slot *slot;
	uint64_t state;
	int err = find(pool, id, &slot);

	if (err)
		return err;
	do {
		state = task_state(slot);
		if (!is_kept(state, id))
			return -ENOENT;
	} while (!task_release(slot, &state));
	if (state & TASK_WAITED)
		channel_signal(pool_task_channel(pool, id));
	if (state_is_free(state))
		slab_free(slot, state);
	return 0;
}

static struct chime_status status_of(struct slot *slot, struct snapshot seen)
{
	struct chime_status status = { .deadline = seen.state & TASK_QUEUED
							   ? -1
							   : task_next_due(slot, seen) };
	enum stage stage = stage_of(seen.state);

	status.state = stage == STAGE_RUNNING ? CHIME_RUNNING : CHIME_PENDING;
	if (stage >= STAGE_ENDING) {
		struct outcome outcome = outcome_unpack(seen.deadline);

		status.state = outcome.end;
		status.result = outcome.result;
		status.runs = outcome.ran;
	}
	if (seen.state & TASK_EXTRA) {
		status.runs = extra_get(slot_extra(slot), runs);
		status.result = extra_get(slot_extra(slot), result);
	}
	return status;
}

int chime_query_sized(struct chime_pool *pool, chime_id id, struct chime_status *status,
		      size_t size)
{
	struct chime_status found;
	struct slot *slot;
	struct snapshot seen;
	int err = status ? find(pool, id, &slot) : -EINVAL;

	if (err)
		return err;
	do {
		seen = read_steadily(slot);
		if (!state_holds(seen.state, id))
			return -ENOENT;
		found = status_of(slot, seen);
	} while (task_state(slot) != seen.state);
	if (found.state >= CHIME_COMPLETED)
		sanitizer_acquire(task_sync_key(slot, id));
	sized_write(status, size, &found, sizeof(found));
	return 0;
}
