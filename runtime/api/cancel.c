/* SPDX-License-Identifier: MIT */
/* chime_cancel() and chime_cancel_sync(). */
#include "core/await.h"
#include "core/callback.h"
#include "core/end.h"
#include "sys/probe.h"

static bool request_stop(struct chime_pool *pool, struct slot *slot, chime_id id, uint64_t state)
{
	if (!task_request_stop(slot, state))
		return false;
	if (state & TASK_WAITED)
		channel_signal(pool_task_channel(pool, id));
	return true;
}

static OUT_OF_LINE int cancel_slowly(struct chime_pool *pool, struct slot *slot, chime_id id)
{
	for (;;) {
		uint64_t state = task_state(slot);
		enum stage stage = stage_of(state);
		struct held_task task;

		if (!state_holds(state, id) || stage == STAGE_ENDED)
			return -ENOENT;
		task = held_task(slot, state);
		if (stage == STAGE_PENDING) {
			if (end_cancel(pool, &task))
				return 0;
		} else if (stage == STAGE_ENDING || request_stop(pool, slot, id, state)) {
			return -EBUSY;
		}
	}
}

/* The flags of a task that is more than a far one-shot timer, with or without a .done. */
#define UNUSUAL (TASK_LINKS | TASK_QUEUED | TASK_EXTRA | TASK_KEEP | TASK_WAITED)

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
		return cancel_slowly(pool, slot, id);
	task = held_task(slot, state & ~UNUSUAL);
	if (likely(task.as_owner) && likely(end_cancel(pool, &task)))
		return 0;
	return cancel_slowly(pool, slot, id);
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

static bool has_ended(struct chime_pool *pool, uint64_t state)
{
	(void)pool;
	return stage_of(state) == STAGE_ENDED;
}

int chime_cancel_sync(struct chime_pool *pool, chime_id id)
{
	int result = chime_cancel(pool, id);

	if (result != -EBUSY)
		return result;
	if (callback_of_task(pool, id))
		return -EDEADLK;
	await_task(pool, index_find(&pool->store.index, id), id, has_ended, CHIME_FOREVER);
	note_ended(pool, id);
	return 1;
}
