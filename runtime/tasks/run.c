/* SPDX-License-Identifier: MIT */
#include "tasks/run.h"
#include "tasks/suspend.h"

void run_claimed_slowly(struct runner_record *record, struct slot *slot, uint64_t state)
{
	int64_t lateness = NOT_A_TIMER;

	if (!(state & TASK_QUEUED))
		lateness = time_max(
			pool_recent_time(record->pool) - task_due(slot, task_read(slot)), 0);
	run_claimed(record, slot, state, lateness, 0, NULL);
}

/* ---- Before a run ---- */

/*
 * A task can be armed again just after a shutdown's scan has passed its slot. The thread that armed
 * it will drop it, but another runner may claim it first, and must not run it.
 */
static bool is_past_shutdown(struct chime_pool *pool, struct slot *slot, uint64_t state)
{
	uint32_t mode = pool_mode(pool);

	if (!(state & TASK_EXTRA) || !(mode & MODE_SHUT))
		return false;
	if (extra_get(slot_extra(slot), period))
		return mode & (MODE_DROP_PERIODIC | MODE_STOP);
	return mode & MODE_STOP && extra_get(slot_history(slot), runs);
}

static void end_unrun(struct runner_record *record, struct slot *slot, enum chime_state end)
{
	struct held_task task = held_task(slot, task_state(slot));
	struct ending ending = { .has_turn = task.state & TASK_LIMITED };
	struct snapshot seen;

	do {
		seen = task_read(slot);
		ending.outcome = end_outcome(slot, seen.state,
					     seen.state & TASK_STOP ? CHIME_CANCELLED : end);
	} while (!task_seize(slot, &seen, ending.outcome));
	task.state = seen.state;
	end_task_slowly(record->pool, &task, ending);
}

bool run_may_start(struct runner_record *record, struct slot *slot, uint64_t state)
{
	struct chime_pool *pool = record->pool;

	if ((state & (TASK_GROUP | TASK_SUSPENDED)) == TASK_SUSPENDED)
		return true;
	if (state & TASK_GROUP)
		group_expire(pool, slot, slot_id(slot, state));
	else if (state & TASK_MEMBER && member_should_stop(pool, slot, &(int64_t){ CHIME_FOREVER }))
		end_unrun(record, slot, CHIME_CANCELLED);
	else if (is_past_shutdown(pool, slot, state))
		end_unrun(record, slot, CHIME_DROPPED);
	else
		return true;
	runner_become_free(pool);
	return false;
}

/* ---- Around it ---- */

int64_t run_begin_watched(const struct callback *callback, bool is_queued)
{
	struct chime_pool *pool = callback->pool;
	struct slot *slot = callback->slot;
	/* First, as the hook may reset the task, which then fills in its extras. */
	int64_t queued_at =
		is_queued && pool->measures ? extra_get(slot_extra(slot), queued_at) : 0;
	int64_t now;

	if (pool->config.before_run)
		pool->config.before_run(pool->config.context, callback->id, task_get(slot->arg));
	if (!pool->measures)
		return 0;
	now = clock_read(CLOCK_MONOTONIC);
	if (is_queued)
		histogram_add(&callback->record->timings[TIMING_WAITED], now - queued_at);
	return now;
}

void run_end_watched(const struct callback *callback, int64_t start, int result)
{
	const struct chime_config *config = &callback->pool->config;

	if (callback->pool->measures)
		histogram_add(&callback->record->timings[TIMING_RAN],
			      clock_read(CLOCK_MONOTONIC) - start);
	if (config->after_run)
		config->after_run(config->context, callback->id, task_get(callback->slot->arg),
				  result);
}

/* ---- After it ---- */

struct next_run {
	int64_t deadline; /* TIME_NONE if none is to follow */
	uint64_t skipped;
};

static struct next_run next_period(struct chime_pool *pool, struct extra *extra, int64_t deadline)
{
	int64_t period = extra_get(extra, period);
	uint32_t flags = extra_get(extra, flags);
	int64_t missed = 0;

	if (flags & CHIME_FIXED_DELAY)
		deadline = pool_now(pool);
	else if (flags & CHIME_SKIP_MISSED)
		missed = time_max(pool_now(pool) - deadline, 0) / period;
	return (struct next_run){ time_add(deadline + missed * period, period), (uint64_t)missed };
}

static struct next_run next_run_of(const struct callback *run, struct snapshot seen, int result)
{
	struct extra *extra = slot_extra(run->slot);
	uint32_t flags = seen.state & TASK_EXTRA ? extra_get(extra, flags) : 0;

	if (!(seen.state & TASK_EXTRA) ||
	    (result < 0 && !run->retries && !(flags & CHIME_IGNORE_FAILURE)))
		return (struct next_run){ .deadline = TIME_NONE };
	if (seen.state & TASK_SOONER && flags & CHIME_FIXED_DELAY)
		seen.deadline = time_min(seen.deadline, next_period(run->pool, extra, 0).deadline);
	if (seen.state & TASK_AGAIN)
		return (struct next_run){ .deadline = seen.deadline };
	if (extra_get(extra, period))
		return next_period(run->pool, extra, seen.deadline);
	return (struct next_run){ .deadline = flags & CHIME_REUSABLE ? CHIME_FOREVER : TIME_NONE };
}

/* Fails if @seen is out of date. */
static bool arm_again(struct chime_pool *pool, const struct held_task *task, struct snapshot seen,
		      struct snapshot next)
{
	int64_t due = task_due(task->slot, next);
	struct counts *counts = &task->shard->counts;
	struct wake_list list = WAKE_LIST_EMPTY;

	split_count_add(&counts->added[KIND_TIMER], task->as_owner, 1);
	if (seen.state & TASK_LIMITED ? !turn_rearm(pool, task->slot, seen, next, &list)
				      : !task_rearm(task->slot, seen, next)) {
		split_count_add(&counts->removed[KIND_TIMER], task->as_owner, 1);
		return false;
	}
	enqueue_timer(pool, task->shard, task->slot, due);
	runner_become_free(pool);
	if (!runner_looks_next(pool))
		wake_for_timer(pool, due);
	if (seen.state & TASK_WATCHED)
		help_notify(pool, task->slot, task->id);
	if (seen.state & TASK_LIMITED)
		wake_list_flush(pool, &list);
	if (next.state & TASK_STOP)
		pool_note_stopped(pool);
	shutdown_apply_if_shut(pool, task->slot, task->id);
	return true;
}

/* For a task with a history. Returns true if it is to run again; otherwise it has seized it. */
static OUT_OF_LINE bool run_again(const struct callback *run, struct held_task *task,
				  struct outcome *outcome)
{
	const uint8_t by_result = outcome->end;
	struct chime_pool *pool = run->pool;
	struct slot *slot = run->slot;
	struct snapshot seen;

	extra_set(slot_history(slot), result, outcome->result);
	count_alone(&slot_history(slot)->runs, 1);
	if (run->suspends && outcome->result >= 0) {
		do
			seen = task_read(slot);
		while (!arm_again(pool, task, seen, suspend_next(run, seen)));
		return true;
	}
	for (;;) {
		struct next_run next = next_run_of(run, seen = task_read(slot), outcome->result);
		struct snapshot armed = { as_rearmed(seen.state) & ~(TASK_SUSPENDED | TASK_RESUMED),
					  next.deadline };

		if (next.deadline == TIME_NONE)
			outcome->end = by_result;
		else if (seen.state & TASK_STOP)
			outcome->end = CHIME_CANCELLED;
		else if (shutdown_drops(pool, pool_mode(pool), slot, armed))
			outcome->end = CHIME_DROPPED;
		else
			outcome->end = 0;
		if (!outcome->end && arm_again(pool, task, seen, armed)) {
			stats_add(task->stats, STAT_SKIPPED_PERIODS, next.skipped);
			return true;
		}
		if (outcome->end && task_seize(slot, &seen, *outcome))
			break;
	}
	task->state = seen.state;
	return false;
}

void run_finish(const struct callback *run, int result)
{
	struct snapshot seen = task_read(run->slot);
	struct held_task task = held_task(run->slot, seen.state);
	struct ending ending = { run_outcome(result), .has_turn = seen.state & TASK_LIMITED };

	task.stats = &run->record->stats;
	if (!(seen.state & TASK_HAS_HISTORY)) {
		/* ENDING shows that it is settled, in a .done or as it leaves a group. */
		while (seen.state & (TASK_DONE | TASK_MEMBER) &&
		       !task_seize(run->slot, &seen, ending.outcome))
			seen = task_read(run->slot);
		task.state = seen.state;
		end_task(run->pool, &task, ending);
	} else if (!run_again(run, &task, &ending.outcome)) {
		end_task_slowly(run->pool, &task, ending);
	}
	runner_become_free(run->pool);
}
