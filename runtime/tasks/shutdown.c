/* SPDX-License-Identifier: MIT */
#include "tasks/shutdown.h"

#include "tasks/suspend.h"
#include "workers/callback.h"

/* A loop that sees the mode may destroy the pool at once, so this call counts as in flight. */
static void finish(struct chime_pool *pool)
{
	in_flight_enter(&pool->in_flight);
	worker_set_bar_monitor(&pool->workers);
	sanitizer_acquire(pool);
	callback_call_hook(pool, pool->config.terminated);
	atomic_fetch_or(&pool->mode, MODE_TERMINATED);
	wake_everyone(pool);
	event_loop_wake_for_termination(pool);
	eventcount_signal(&pool->terminated);
	in_flight_leave(&pool->in_flight);
}

void terminate_put(struct chime_pool *pool)
{
	if (worker_set_put(&pool->workers))
		finish(pool);
}

/*
 * A call that counts in after its shard was seen empty is sure to see the mode, and to withdraw.
 * A member need not, as its group holds the pool open.
 */
static bool has_drained(struct chime_pool *pool)
{
	uint32_t from = atomic_load(&pool->drained), drained = from;
	bool is_empty = store_is_empty(&pool->store, &drained);

	if (drained != from)
		atomic_store(&pool->drained, drained);
	return is_empty;
}

void terminate_if_empty(struct chime_pool *pool)
{
	if (pool_mode(pool) & MODE_CLOSING || !has_drained(pool))
		return;
	racy_point();
	worker_set_close(&pool->workers);
	if (atomic_fetch_or(&pool->mode, MODE_CLOSING) & MODE_CLOSING)
		return;
	wake_everyone(pool);
	terminate_put(pool);
}

/* Nobody can find the pool quiet before this thread's runner_end_work(), which signals. */
static bool is_at_work(struct chime_pool *pool)
{
	struct runner_record *record = callback_record(pool);

	return record && record_is_at_work(record);
}

void terminate_note_slowly(struct chime_pool *pool, uint32_t mode)
{
	if (mode & MODE_STAYING &&
	    atomic_fetch_and(&pool->mode, ~(uint32_t)MODE_STAYING) & MODE_STAYING)
		wake_everyone(pool);
	if (mode >= MODE_WATCHER && !is_at_work(pool))
		eventcount_signal(&pool->progress);
	if (mode & MODE_SHUT)
		terminate_if_empty(pool);
}

bool shutdown_drops(struct chime_pool *pool, uint32_t mode, struct slot *slot, struct snapshot seen)
{
	int64_t due;

	if (!(mode & MODE_SHUT))
		return false;
	if (mode & MODE_STOP)
		return true;
	/* A graceful shutdown leaves a run in progress alone. */
	if (seen.state & TASK_SUSPENDED && extra_get(slot_history(slot), runs))
		return false;
	if (stage_of(seen.state) == STAGE_WAITING &&
	    gate_is_paused_for(slot, slot_id(slot, seen.state)))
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
	} while (seen->state & TASK_SUSPENDED
			 ? !suspend_stop(pool, slot, *seen, true)
			 : !end_seize(pool, task, seen->deadline, *outcome, true));
	return !(seen->state & TASK_SUSPENDED);
}

void shutdown_apply(struct chime_pool *pool, struct slot *slot, chime_id id)
{
	struct ending ending = { 0 };
	struct held_task task;
	struct snapshot seen;

	if (task_state(slot) & TASK_GROUP)
		group_close(pool, slot, id);
	else if (shutdown_seize(pool, pool_mode(pool), slot, id, &task, &seen, &ending.outcome))
		end_task_slowly(pool, &task, ending);
}
