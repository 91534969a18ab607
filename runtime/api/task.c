/* SPDX-License-Identifier: MIT */
/* The calls on one task: cancelling it, resuming it, and waiting for it. */
#include "api/api.h"
#include "groups/group.h"
#include "tasks/stop.h"
#include "tasks/suspend.h"

/* ---- Cancelling ---- */

/* The flags of a task that is more than a far one-shot timer, with or without a .done. */
#define NOT_PLAIN                                                                                  \
	(TASK_LINKS | TASK_QUEUED | TASK_EXTRA | TASK_KEEP | TASK_WAITED | TASK_GROUPED |          \
	 TASK_SUSPENDED)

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
	if (unlikely(!state_holds(state, id) ||
		     (state & (TASK_STAGE | NOT_PLAIN)) != STAGE_PENDING))
		return cancel_task_or_group(pool, slot, id);
	task = held_task(slot, with_stage(state & ~NOT_PLAIN, STAGE_PENDING));
	if (likely(task.as_owner) && likely(!cancel_pending(pool, &task)))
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

struct awaited {
	struct slot *slot;
	chime_id id;
	bool (*is_enough)(uint64_t state);
};

/*
 * Whether the task is gone or .is_enough. If not, it now has TASK_WAITED, so whoever ends, stops or
 * releases it signals its channel.
 */
static bool awaited_is_ready(void *awaited)
{
	const struct awaited *own = awaited;

	for (;;) {
		uint64_t state = task_state(own->slot);

		if (!state_holds(state, own->id) || own->is_enough(state))
			return true;
		if (task_mark(own->slot, state, TASK_WAITED))
			return false;
	}
}

static bool has_ended(uint64_t state)
{
	return stage_of(state) == STAGE_ENDED;
}

int chime_cancel_sync(struct chime_pool *pool, chime_id id)
{
	int result = chime_cancel(pool, id);
	struct awaited awaited = { .id = id, .is_enough = has_ended };

	if (result != -EBUSY)
		return result;
	if (pool_is_inherited(pool))
		return -ECHILD;
	awaited.slot = index_find(&pool->store.index, id);
	result = wait_for(&(struct wait){ { pool, "chime_cancel_sync", id },
					  awaited.slot,
					  awaited_is_ready,
					  &awaited,
					  .has_cancelled = true },
			  CHIME_FOREVER);
	if (result)
		return result;
	note_ended(pool, id);
	return 1;
}

/* ---- Resuming ---- */

int chime_resume(struct chime_pool *pool, chime_id id)
{
	struct slot *slot;
	uint64_t state;
	int err = find_task(pool, id, &slot, &state);

	return err ? err : suspend_resume(pool, slot, id);
}

/* ---- Outcomes ---- */

static bool is_kept(uint64_t state, chime_id id)
{
	return state_holds(state, id) && state & TASK_KEEP;
}

static bool has_ended_or_is_released(uint64_t state)
{
	return stage_of(state) == STAGE_ENDED || !(state & TASK_KEEP);
}

int chime_wait(struct chime_pool *pool, chime_id id, int64_t timeout, int *result)
{
	struct awaited awaited = { .id = id, .is_enough = has_ended_or_is_released };
	struct outcome outcome;
	struct snapshot seen;
	int err = find_task(pool, id, &awaited.slot, &seen.state);

	if (!err && !has_ended_or_is_released(seen.state))
		err = wait_for(&(struct wait){ { pool, "chime_wait", id },
					       awaited.slot,
					       awaited_is_ready,
					       .arg = &awaited },
			       timeout);
	if (err)
		return err;
	seen = task_read_steadily(awaited.slot);
	if (!is_kept(seen.state, id))
		return -ENOENT;
	sanitizer_acquire(task_sync_key(awaited.slot, id));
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
