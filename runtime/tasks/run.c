/* SPDX-License-Identifier: MIT */
#include "tasks/run.h"

#include "tasks/shutdown.h"

int64_t run_begin_watched(const struct callback *callback, struct stats *stats, bool is_queued)
{
	const struct chime_config *config = &callback->pool->config;
	struct slot *slot = callback->slot;
	/* First, as the hook may reset the task, which then fills in its extras. */
	int64_t queued_at = is_queued && config->flags & CHIME_MEASURE
				    ? extra_get(slot_extra(slot), queued_at)
				    : 0;
	int64_t now;

	if (config->before_run)
		config->before_run(config->context, callback->id, task_get(slot->arg));
	if (!(config->flags & CHIME_MEASURE))
		return 0;
	now = clock_read(CLOCK_MONOTONIC);
	if (is_queued)
		pool_note_time(callback->pool, stats, TIMING_WAITED, now - queued_at);
	return now;
}

void run_end_watched(const struct callback *callback, struct stats *stats, int64_t start,
		     int result)
{
	const struct chime_config *config = &callback->pool->config;

	if (config->flags & CHIME_MEASURE)
		pool_note_time(callback->pool, stats, TIMING_RAN,
			       clock_read(CLOCK_MONOTONIC) - start);
	if (config->after_run)
		config->after_run(config->context, callback->id, task_get(callback->slot->arg),
				  result);
}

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

void run_announce(struct run *run, uint64_t before, int64_t due)
{
	struct held_task *task = &run->task;

	enqueue_timer(run->pool, task->shard, task->slot, due);
	if (!run->ending.looks_next)
		wake_for_timer(run->pool, due);
	if (before & TASK_WATCHED)
		run->pool->groups->notify(run->pool, task->slot, task->id);
	shutdown_apply_if_shut(run->pool, task->slot, task->id);
}

/* Fails if @seen is out of date. */
static bool rearm(struct run *run, struct snapshot seen, int64_t deadline)
{
	int64_t due = task_due(run->task.slot, (struct snapshot){ seen.state, deadline });

	if (seen.state & TASK_LIMITED)
		return run->pool->groups->rearm(run, seen, deadline, due);
	if (!task_rearm(run->task.slot, seen, deadline))
		return false;
	run_announce(run, seen.state, due);
	return true;
}

/* Likewise. */
static bool arm_again(struct run *run, struct snapshot seen, struct next_run next)
{
	struct held_task *task = &run->task;
	struct counts *counts = &task->shard->counts;

	split_count_add(&counts->added[KIND_TIMER], task->as_owner, 1);
	if (!rearm(run, seen, next.deadline)) {
		split_count_add(&counts->removed[KIND_TIMER], task->as_owner, 1);
		return false;
	}
	if (next.skipped)
		stats_add(task->stats, STAT_SKIPPED_PERIODS, next.skipped);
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

static OUT_OF_LINE void run_again_or_end(struct run run)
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

void run_finish(const struct run *run)
{
	struct slot *slot = run->task.slot;
	struct snapshot seen = task_read(slot);
	struct held_task task = held_task(slot, seen.state);

	task.stats = run->task.stats;
	if (seen.state & TASK_EXTRA) {
		run_again_or_end((struct run){ run->pool, task, run->ending, run->retries });
		return;
	}
	/* No other thread can change how it ends, so only a .done has to be shown in its stage. */
	while (seen.state & TASK_DONE && !task_seize(slot, &seen, run->ending.outcome))
		seen = task_read(slot);
	task.state = seen.state;
	if (seen.state & TASK_MEMBER)
		run->pool->groups->end(run->pool, &task, run->ending);
	else
		end_task(run->pool, &task, run->ending);
}

static void end_unrun(struct run run, enum chime_state end)
{
	struct slot *slot = run.task.slot;
	struct snapshot seen;

	do {
		seen = task_read(slot);
		run.ending.outcome = end_outcome(slot, seen.state,
						 seen.state & TASK_STOP ? CHIME_CANCELLED : end);
	} while (!task_seize(slot, &seen, run.ending.outcome));
	run.task.state = seen.state;
	end_task_slowly(run.pool, &run.task, run.ending);
}

bool run_checked(struct run run, int64_t lateness)
{
	struct held_task *task = &run.task;
	bool is_cancelled = task->state & TASK_MEMBER && run.pool->groups->is_cancelled(task->slot);

	run.ending.has_turn = task->state & TASK_LIMITED;
	if (unlikely(is_cancelled || run_is_too_late(run.pool, task->slot, task->state))) {
		end_unrun(run, is_cancelled ? CHIME_CANCELLED : CHIME_DROPPED);
		return false;
	}
	if (lateness >= 0)
		pool_note_time(run.pool, task->stats, TIMING_LATENESS, lateness);
	run_task(&run, lateness);
	return true;
}
