/* SPDX-License-Identifier: MIT */
/* The calls on one task: cancelling it, waiting for it, and what it can ask about itself. */
#include "api/api.h"
#include "groups/group.h"
#include "tasks/end.h"
#include "tasks/stop.h"
#include "workers/callback.h"

/* ---- Cancelling ---- */

/* The flags of a task that is more than a far one-shot timer, with or without a .done. */
#define NOT_PLAIN (TASK_LINKS | TASK_QUEUED | TASK_EXTRA | TASK_KEEP | TASK_WAITED | TASK_GROUPED)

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

static bool has_ended(uint64_t state)
{
	return stage_of(state) == STAGE_ENDED;
}

int chime_cancel_sync(struct chime_pool *pool, chime_id id)
{
	int result = chime_cancel(pool, id);
	struct awaited awaited = { pool, .id = id, .is_enough = has_ended };

	if (result != -EBUSY)
		return result;
	if (pool_is_inherited(pool))
		return -ECHILD;
	awaited.slot = index_find(&pool->store.index, id);
	if (wait_would_deadlock(pool, awaited.slot, id))
		return -EDEADLK;
	channel_wait(pool_task_channel(pool, id), awaited_is_ready, &awaited, CHIME_FOREVER);
	note_ended(pool, id);
	return 1;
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
	struct awaited awaited = { pool, .id = id, .is_enough = has_ended_or_is_released };
	struct outcome outcome;
	struct snapshot seen;
	int err = find_task(pool, id, &awaited.slot, &seen.state);

	if (!err && !has_ended_or_is_released(seen.state))
		err = wait_for(pool, awaited.slot, id, timeout, awaited_is_ready, &awaited);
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

/* ---- Inside a run ---- */

/* Leaves in *@timeout the earliest of its groups', on the pool's clock. */
static bool should_stop(const struct callback *run, int64_t *timeout)
{
	uint64_t state = task_state(run->slot);

	*timeout = CHIME_FOREVER;
	if (!(state & TASK_STOP) && !(pool_mode(run->pool) & MODE_STOP))
		return state & TASK_MEMBER && !pool_is_inherited(run->pool) &&
		       member_should_stop(run->pool, run->slot, timeout);
	/* It sees what the asker wrote before. */
	sanitizer_acquire(task_sync_key(run->slot, run->id));
	sanitizer_acquire(&run->pool->mode);
	return true;
}

chime_id chime_self(void)
{
	struct callback *run = callback_of_run();

	return run ? run->id : 0;
}

bool chime_stop_requested(void)
{
	struct callback *run = callback_of_run();
	int64_t timeout;

	return run && should_stop(run, &timeout);
}

struct sleeper {
	const struct callback *run;
	int64_t timeout; /* that it sleeps by */
	bool is_stopped;
};

static bool has_news(void *arg)
{
	struct sleeper *sleeper = arg;
	int64_t before = sleeper->timeout;

	sleeper->is_stopped = should_stop(sleeper->run, &sleeper->timeout);
	return sleeper->is_stopped || sleeper->timeout != before;
}

static int sleep_in_run(const struct callback *run, int64_t limit)
{
	struct sleeper sleeper = { run, CHIME_FOREVER, false };
	struct channel channel = pool_task_channel(run->pool, run->id);

	/* These pair with those who stop the task, or move a timeout: they signal, or we see it. */
	task_mark_held(run->slot, TASK_WAITED);
	if (task_state(run->slot) & TASK_MEMBER) {
		channel.bits |= CHANNEL_OF_TIMEOUTS;
		for (struct slot *group = group_of(run->slot); group; group = group_of(group))
			task_mark_held(group, TASK_SLEPT_IN);
	}
	do
		channel_wait(channel, has_news, &sleeper,
			     time_min(limit, pool_as_until(run->pool, sleeper.timeout)));
	while (!sleeper.is_stopped && !until_passed(limit));
	return sleeper.is_stopped ? -ECANCELED : 0;
}

int chime_sleep(int64_t duration)
{
	struct callback *run = callback_of_run();
	int64_t limit = until_after(duration);
	_Atomic uint32_t never = 0;

	if (run)
		return sleep_in_run(run, limit);
	while (!until_passed(limit))
		futex_wait(&never, 0, limit);
	return 0;
}

int chime_on_stop(void (*stop)(void *arg), void *arg)
{
	struct callback *run = callback_of_run();
	struct run_context *context = (struct run_context *)run;
	int err = run ? pool_check(run->pool) : -EINVAL;

	if (err)
		return err;
	if (!stop) {
		stop_hook_remove(context);
		return 0;
	}
	stop_hook_set(context, stop, arg);
	racy_point();
	if (chime_stop_requested())
		stop_hook_call(run->pool, run->id);
	return 0;
}
