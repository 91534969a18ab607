/* SPDX-License-Identifier: MIT */
/* chime_cancel(), chime_try_cancel() and chime_cancel_sync(). */
#include "core/cancel.h"
#include "api/find.h"
#include "core/await.h"
#include "core/callback.h"
#include "groups/cancel.h"
#include "groups/deadlock.h"
#include "groups/end.h"
#include "sys/probe.h"

/* The flags of a task that is more than a far one-shot timer, with or without a .done. */
#define UNUSUAL (TASK_LINKS | TASK_QUEUED | TASK_EXTRA | TASK_KEEP | TASK_WAITED | TASK_GROUPED)

/* Compiles the same steps for the usual case alone: a thread cancels a timeout of its own. */
ALWAYS_INLINE int cancel(struct chime_pool *pool, chime_id id)
{
	struct slot *slot = index_find(&pool->store.index, id);
	struct held_task task;
	uint64_t state;

	if (unlikely(!slot))
		return -ENOENT;
	/* The next timer will probably take this slot, and so touch these too. */
	__builtin_prefetch(&slot_field(slot, sequence), 1);
	bounds_prefetch(slot);
	state = task_state(slot);
	if (unlikely(!state_holds(state, id) || (state & (TASK_STAGE | UNUSUAL)) != STAGE_PENDING))
		return cancel_task_or_group(pool, slot, id);
	task = held_task(slot, state & ~UNUSUAL);
	if (likely(task.as_owner) && likely(end_cancel(pool, &task)))
		return 0;
	return cancel_task_or_group(pool, slot, id);
}

/* The caller may free what the task has written. */
static inline void note_ended(struct chime_pool *pool, chime_id id)
{
	struct slot *slot = sanitizer_finds_races() ? index_find(&pool->store.index, id) : NULL;

	if (slot)
		sanitizer_acquire(task_sync_key(slot, id));
}

int chime_cancel(struct chime_pool *pool, chime_id id)
{
	int result = pool_check(pool);

	if (unlikely(result))
		return result;
	result = cancel(pool, id);
	note_ended(pool, id);
	PROBE3(cancel, pool, id, result);
	return result;
}

int chime_try_cancel(struct chime_pool *pool, chime_id id)
{
	struct slot *slot;
	uint64_t state;
	int result = find_task(pool, id, &slot, &state);

	if (!result && state & TASK_GROUP)
		return -EINVAL;
	if (!result)
		result = state & TASK_LIMITED ? member_try_cancel(pool, slot, id)
					      : cancel_task(pool, slot, id, false);
	if (result == 0 || result == -ENOENT)
		note_ended(pool, id);
	PROBE3(cancel, pool, id, result);
	return result;
}

static bool has_ended(uint64_t state)
{
	return stage_of(state) == STAGE_ENDED;
}

int chime_cancel_sync(struct chime_pool *pool, chime_id id)
{
	int result = chime_cancel(pool, id);
	struct watch watch = { pool, .id = id, .is_enough = has_ended };

	if (result != -EBUSY)
		return result;
	if (pool_is_inherited(pool))
		return -ECHILD;
	watch.slot = index_find(&pool->store.index, id);
	if (wait_would_deadlock(pool, watch.slot, id))
		return -EDEADLK;
	await_task(&watch, CHIME_FOREVER);
	note_ended(pool, id);
	return 1;
}
