/* SPDX-License-Identifier: MIT */
/*
 * One run of a claimed task, with its hooks, and what follows: it is armed again, or it ends. Every
 * runner comes through run_claimed(). From the claim until then the task is this thread's. Others
 * can only leave it a flag or a new deadline, to stop it, reset it or wait for it.
 */
#pragma once

#include "tasks/end.h"
#include "tasks/stop.h"

/* What a queued task has in place of a lateness. */
#define NOT_A_TIMER INT64_C(-1)

/* The flags of a task that may be unfit to start, and of one that has more to do after its run. */
#define RUN_NEEDS_CHECK (TASK_EXTRA | TASK_GROUPED)
#define RUN_NEEDS_MORE (RUN_NEEDS_CHECK | TASK_SUSPENDED | TASK_DONE | TASK_KEEP)

static inline struct outcome run_outcome(int result)
{
	return (struct outcome){ result, result < 0 ? CHIME_FAILED : CHIME_COMPLETED, true };
}

/* The hooks and the measuring, around a run. The first returns a time for the second. */
int64_t run_begin_watched(const struct callback *callback, bool is_queued);
void run_end_watched(const struct callback *callback, int64_t start, int result);

ALWAYS_INLINE int run_call(struct run_context *context, int64_t lateness, int64_t started)
{
	struct callback *callback = &context->callback;
	struct chime_pool *pool = callback->pool;
	chime_fn body = task_get(callback->slot->run);
	int64_t start = 0;
	int result;

	callback_begin_at(callback, (uintptr_t)body, started);
	callback->kind = IN_HOOK;
	if (unlikely(pool->watches_runs))
		start = run_begin_watched(callback, lateness == NOT_A_TIMER);

	PROBE4(run, pool, callback->id, body, lateness);
	callback->kind = IN_RUN;
	result = body(task_get(callback->slot->arg));
	callback->kind = IN_HOOK;
	PROBE4(run_end, pool, callback->id, body, result);

	if (unlikely(callback->is_hooked))
		stop_hook_remove(context);
	if (unlikely(pool->watches_runs))
		run_end_watched(callback, start, result);
	callback_end(callback);
	return result;
}

/* False if it has dealt with the task instead: it may not start, or is a group's timeout. */
bool run_may_start(struct runner_record *record, struct slot *slot, uint64_t state);

/* Arms the task again, or ends it. */
void run_finish(const struct callback *run, int result);

/*
 * Runs a task that this thread has made RUNNING, with that @state. Returns false if it had to be
 * ended unrun. @started is as for callback_begin_at(). A batch gives @out, and counts that many
 * tasks out later.
 */
ALWAYS_INLINE bool run_claimed(struct runner_record *record, struct slot *slot, uint64_t state,
			       int64_t lateness, int64_t started, uint64_t *out)
{
	struct chime_pool *pool = record->pool;
	struct run_context context;
	struct held_task task;
	int result;

	if (unlikely(state & RUN_NEEDS_CHECK) && !run_may_start(record, slot, state))
		return state & TASK_GROUP;
	if (lateness != NOT_A_TIMER)
		histogram_add(&record->timings[TIMING_LATENESS], lateness);
	count_alone(&record->stats.totals[STAT_STARTED], 1);
	context.callback = (struct callback){ .pool = pool,
					      .record = record,
					      .slot = slot,
					      .id = slot_id(slot, state),
					      .kind = IN_RUN };
	result = run_call(&context, lateness, started);
	if (pool_is_inherited(pool))
		return true;
	count_alone(&record->stats.totals[STAT_RUNS], 1);
	if (unlikely(result < 0))
		count_alone(&record->stats.totals[STAT_FAILED_RUNS], 1);

	state = task_state(slot);
	if (unlikely(state & RUN_NEEDS_MORE)) {
		run_finish(&context.callback, result);
		return true;
	}
	/* Nothing follows this run. The mask lets the compiler drop the steps that do not apply. */
	task = held_task(slot,
			 (state & ~(RUN_NEEDS_MORE | TASK_IN_HEAP | TASK_STAGE)) | STAGE_RUNNING);
	task.stats = &record->stats;
	return end_task(pool, &task, (struct ending){ run_outcome(result), .out = out });
}

/* The same code, out of line. It reads the clock for a timer. */
void run_claimed_slowly(struct runner_record *record, struct slot *slot, uint64_t state);
