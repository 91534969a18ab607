/* SPDX-License-Identifier: MIT */
#include "core/streak.h"

#include "core/run.h"
#include "store/claim.h"

void streak_plan(struct runner *runner, struct shard *shard)
{
	struct streak *streak = runner->streak;

	streak->count = claim_list_queued(shard, streak->tasks, streak->window);
}

static bool has_rival(struct chime_pool *pool, int32_t priority)
{
	int64_t due = survey_rival(&pool->store, priority);

	return unlikely(due != CHIME_FOREVER) && due <= pool_now(pool);
}

/* A task that completed, and that nobody has touched, needs only this to be gone. */
static bool end_quickly(struct chime_pool *pool, struct tally *tally, const struct held *held)
{
	struct view view = { held->state, 0 };

	if (held->state & (SLOT_DONE | SLOT_KEEP | SLOT_WAITED) ||
	    !slot_change_state(held->slot, view, with_stage(held->state, STAGE_SPENT)))
		return false;
	racy_point();
	atomic_fetch_add(&tally->streak_completed, 1);
	terminate_note_leaving(pool);
	return true;
}

/* Returns false if another thread had got to the task. */
static bool run_noted(struct chime_pool *pool, struct tally *tally, struct noted task)
{
	struct view view = { task.state, 0 };
	struct held held = held_from(task.slot, with_stage(task.state, STAGE_RUNNING), 0);
	struct run run = { .pool = pool, .held = &held };

	if (!slot_change_state(task.slot, view, held.state))
		return false;
	atomic_fetch_add(&tally->streak_started, 1);
	run_call(&run, -1);
	if (likely(!pool_is_inherited(pool)) &&
	    (run.result < 0 || !end_quickly(pool, tally, &held)))
		run_finish(&run);
	return true;
}

/*
 * No successor need be woken: the queue has held more since one was, so none has gone to sleep.
 * The window grows while it pays, and closes when other workers are taking the same tasks.
 */
void streak_run(struct runner *runner, struct shard *shard)
{
	struct chime_pool *pool = runner->pool;
	struct streak *streak = runner->streak;
	uint32_t done = 0;

	runner_occupy(runner, true);
	for (; done < streak->count; done++) {
		if (unlikely(pool_mode(pool) & MODE_STOP) || pool_is_inherited(pool) ||
		    crew_has_surplus(&pool->crew) || has_rival(pool, shard->priority))
			break;
		if (!run_noted(pool, &shard->tally, streak->tasks[done])) {
			runner->crowding += CROWDING_OF_A_LOSS;
			break;
		}
	}
	runner_release(runner);
	if (done < streak->count)
		streak->window = done + 1;
	else if (done == streak->window)
		streak->window = done < STREAK_MAX / 2 ? 2 * done : STREAK_MAX;
	streak->count = 0;
}
