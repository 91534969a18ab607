/* SPDX-License-Identifier: MIT */
#include "core/run.h"

#include "core/shutdown_policy.h"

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

static struct next_run next_run_of(const struct run *run, struct snapshot seen)
{
	struct extra *extra = slot_extra(run->task.slot);
	uint32_t flags = extra_get(extra, flags);

	if (run->ending.outcome.result < 0 && !run->retries && !(flags & CHIME_IGNORE_FAILURE))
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
static bool arm_again(struct run *run, struct snapshot seen, struct next_run next)
{
	struct held_task *task = &run->task;
	struct counts *counts = &task->shard->counts;
	int64_t due = task_due(task->slot, (struct snapshot){ seen.state, next.deadline });

	split_count_add(&counts->added[KIND_TIMER], task->as_owner, 1);
	if (!task_rearm(task->slot, seen, next.deadline)) {
		split_count_add(&counts->removed[KIND_TIMER], task->as_owner, 1);
		return false;
	}
	if (next.skipped)
		stats_add(task->stats, STAT_SKIPPED_PERIODS, next.skipped);
	shutdown_apply_if_shut(run->pool, task->slot, task->id);
	enqueue_timer(run->pool, task->shard, task->slot, due);
	if (!run->looks_next)
		wake_for_timer(run->pool, due);
	worker_become_free(run->pool, run->ending.worker);
	return true;
}

/* How the task ends, or zero if it is to run again. */
static uint8_t end_of(const struct run *run, struct snapshot seen, struct next_run next)
{
	if (next.deadline == TIME_NONE)
		return run->ending.outcome.end;
	if (seen.state & TASK_STOP)
		return CHIME_CANCELLED;
	seen.deadline = next.deadline;
	return shutdown_drops(run->pool, pool_mode(run->pool), run->task.slot, seen) ? CHIME_DROPPED
										     : 0;
}

void run_again_or_end(struct run run)
{
	struct slot *slot = run.task.slot;
	struct outcome outcome = run.ending.outcome;
	struct snapshot seen;

	extra_set(slot_extra(slot), result, outcome.result);
	count_alone(&slot_extra(slot)->runs, 1);
	for (;;) {
		struct next_run next;

		seen = task_read(slot);
		next = next_run_of(&run, seen);
		outcome.end = end_of(&run, seen, next);
		if (outcome.end && task_seize(slot, &seen, outcome))
			break;
		if (!outcome.end && arm_again(&run, seen, next))
			return;
	}
	run.task.state = seen.state;
	run.ending.outcome = outcome;
	end_task_slowly(run.pool, &run.task, run.ending);
}

void run_drop(struct run run)
{
	struct slot *slot = run.task.slot;
	struct snapshot seen;

	do {
		seen = task_read(slot);
		run.ending.outcome = end_outcome(
			slot, seen.state, seen.state & TASK_STOP ? CHIME_CANCELLED : CHIME_DROPPED);
	} while (!task_seize(slot, &seen, run.ending.outcome));
	run.task.state = seen.state;
	end_task_slowly(run.pool, &run.task, run.ending);
}
