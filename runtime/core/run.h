/* SPDX-License-Identifier: MIT */
/* One run of a task, with its hooks, and what follows it: the next run, or the end. */
#ifndef CHIME_CORE_RUN_H
#define CHIME_CORE_RUN_H

#include "core/end.h"
#include "sys/probe.h"

#pragma GCC visibility push(hidden)

struct run {
	struct chime_pool *pool;
	struct held_task task;
	struct ending ending;
	bool looks_next; /* this thread looks for work afterwards, so it need wake nobody */
	bool retries;
};

/* @lateness is -1 for a queued task. */
ALWAYS_INLINE int run_call(struct run *run, int64_t lateness)
{
	struct chime_pool *pool = run->pool;
	const struct chime_config *config = &pool->config;
	struct slot *slot = run->task.slot;
	struct callback callback = { .pool = pool, .slot = slot, .id = run->task.id };
	int result;

	callback_push(&callback);
	if (unlikely(config->before_run))
		config->before_run(config->context, callback.id, slot->arg);
	PROBE4(run, pool, callback.id, slot->run, lateness);
	callback.in_run = true;
	result = slot->run(slot->arg);
	callback.in_run = false;
	PROBE4(run_end, pool, callback.id, slot->run, result);
	if (unlikely(config->after_run))
		config->after_run(config->context, callback.id, slot->arg, result);
	run->retries = callback.retries;
	callback_pop(&callback);
	return result;
}

/* For a task with extras: arms it again, or ends it. By value, to keep other runs out of memory. */
void run_again_or_end(struct run run);

/* In place of run_task(), for a periodic task that a shutdown has dropped. */
void run_drop(struct run run);

ALWAYS_INLINE void run_task(struct run *run, int64_t lateness)
{
	struct held_task *task = &run->task;
	struct snapshot seen;
	int result;

	stats_add(task->stats, STAT_STARTED, 1);
	result = run_call(run, lateness);
	if (pool_is_inherited(run->pool))
		return;
	stats_add(task->stats, STAT_RUNS, 1);
	if (unlikely(result < 0))
		stats_add(task->stats, STAT_FAILED_RUNS, 1);
	run->ending.outcome =
		(struct outcome){ result, result < 0 ? CHIME_FAILED : CHIME_COMPLETED, true };
	seen = task_read(task->slot);
	if (seen.state & TASK_EXTRA) {
		run_again_or_end(*run);
		return;
	}
	/* No other thread can change how it ends, so only a .done has to be shown in its stage. */
	while (seen.state & TASK_DONE && !task_seize(task->slot, &seen, run->ending.outcome))
		seen = task_read(task->slot);
	task->state = seen.state;
	end_task(run->pool, task, run->ending);
}

#pragma GCC visibility pop

#endif /* CHIME_CORE_RUN_H */
