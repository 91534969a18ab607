/* SPDX-License-Identifier: MIT */
/* One run of a task, with its hooks, and what follows it: the next run, or the end. */
#ifndef CHIME_TASKS_RUN_H
#define CHIME_TASKS_RUN_H

#include "sys/base.h"
#include "tasks/end.h"
#include "tasks/stop.h"

#pragma GCC visibility push(hidden)

struct run {
	struct chime_pool *pool;
	struct held_task task;
	struct ending ending;
	bool retries;
};

static inline struct outcome run_outcome(int result)
{
	return (struct outcome){ result, result < 0 ? CHIME_FAILED : CHIME_COMPLETED, true };
}

/* The hooks and the measuring, around a run. The first returns a time for the second. */
int64_t run_begin_watched(const struct callback *callback, struct stats *stats, bool is_queued);
void run_end_watched(const struct callback *callback, struct stats *stats, int64_t start,
		     int result);

/* @lateness is -1 for a queued task. */
ALWAYS_INLINE int run_call(struct run *run, int64_t lateness)
{
	struct chime_pool *pool = run->pool;
	struct slot *slot = run->task.slot;
	chime_fn body = task_get(slot->run);
	struct run_context context;
	struct callback *callback = &context.callback;
	int64_t start = 0;
	int result;

	*callback = (struct callback){ .pool = pool, .slot = slot, .id = run->task.id };
	callback_push(callback);
	if (unlikely(pool->watches_runs))
		start = run_begin_watched(callback, run->task.stats, lateness < 0);
	PROBE4(run, pool, callback->id, body, lateness);
	callback->in_run = true;
	result = body(task_get(slot->arg));
	callback->in_run = false;
	PROBE4(run_end, pool, callback->id, body, result);
	if (unlikely(callback->is_hooked))
		stop_hook_remove(&context);
	if (unlikely(pool->watches_runs))
		run_end_watched(callback, run->task.stats, start, result);
	run->retries = callback->retries;
	callback_pop(callback);
	return result;
}

/* What follows a run, for any task: arms it again, or ends it. */
void run_finish(const struct run *run);

/* Follows task_rearm() from the state @before. */
void run_announce(struct run *run, uint64_t before, int64_t due);

/* Its last run may have armed it behind a shutdown's back, and have yet to notice. */
static inline bool run_is_too_late(struct chime_pool *pool, struct slot *slot, uint64_t state)
{
	return unlikely(state & TASK_EXTRA) && pool_mode(pool) & (MODE_DROP_PERIODIC | MODE_STOP) &&
	       extra_get(slot_extra(slot), period);
}

/*
 * run_task() for a member, or for a task whose claim has checked and counted nothing. Ends it
 * instead, and returns false, if it is too late, or its group has been cancelled.
 */
bool run_checked(struct run run, int64_t lateness);

/* The flags of a task that has more to do after a run than to go. */
#define RUN_UNUSUAL (TASK_EXTRA | TASK_MEMBER | TASK_DONE | TASK_KEEP)

/* For a task that nobody hears from. It is looked up afresh, so that less is kept across a run. */
ALWAYS_INLINE void run_finish_plainly(const struct run *run, uint64_t state, int result)
{
	struct held_task task = held_task(run->task.slot, state & ~RUN_UNUSUAL);
	struct ending ending = { run_outcome(result), .worker = run->ending.worker,
				 .out = run->ending.out };

	task.stats = run->task.stats;
	end_task(run->pool, &task, ending);
}

/* Of the run's task it needs only the slot, the id and the stats. */
ALWAYS_INLINE void run_task(struct run *run, int64_t lateness)
{
	struct stats *stats = run->task.stats;
	uint64_t state;
	int result;

	stats_add(stats, STAT_STARTED, 1);
	result = run_call(run, lateness);
	if (pool_is_inherited(run->pool))
		return;
	stats_add(stats, STAT_RUNS, 1);
	if (unlikely(result < 0))
		stats_add(stats, STAT_FAILED_RUNS, 1);
	state = task_state(run->task.slot);
	if (likely(!(state & RUN_UNUSUAL))) {
		run_finish_plainly(run, state, result);
		return;
	}
	/* Field by field, or the compiler would keep every run in memory for this. */
	run_finish(&(struct run){
		run->pool,
		{ .slot = run->task.slot, .stats = stats },
		{ run_outcome(result), false, run->ending.looks_next, run->ending.has_turn,
		  run->ending.worker, run->ending.out },
		run->retries,
	});
}

#pragma GCC visibility pop

#endif /* CHIME_TASKS_RUN_H */
