/* SPDX-License-Identifier: MIT */
#include "core/streak.h"

#include "core/run.h"
#include "store/claim.h"

/* How long the memory of a backlog is kept for the next one. */
#define TRIM_AFTER (100 * CHIME_MS)

void streak_plan(struct runner *runner, struct shard *shard, bool claimed)
{
	struct streak *streak = runner->streak;

	if (claimed)
		streak->count = claim_list_queued(shard, streak->tasks, streak->window);
	if (!streak->trim_at && unlikely(atomic_load(&shard->stock.needs_trim)))
		streak->trim_at = limit_after(TRIM_AFTER);
}

void streak_trim(struct runner *runner, bool leaving)
{
	struct tour tour = tour_begin(&runner->pool->store);
	struct shard *shard;

	if (!leaving && !limit_passed(runner->streak->trim_at))
		return;
	runner->streak->trim_at = 0;
	while ((shard = tour_next(&tour)))
		stock_trim(&shard->stock);
}

static bool must_stop(struct chime_pool *pool, uint32_t rank)
{
	int64_t rival;

	if (unlikely(pool_mode(pool) & MODE_STOP || crew_has_surplus(&pool->crew)))
		return true;
	rival = survey_rival(&pool->store, rank);
	return unlikely(rival != CHIME_FOREVER) && rival <= pool_now(pool);
}

/* A task that completed, and that nobody has touched, needs only this to be gone. */
static bool end_quickly(struct slot *slot, uint64_t state, int result)
{
	return result >= 0 && !(state & (SLOT_DONE | SLOT_KEEP | SLOT_WAITED)) &&
	       slot_change_word(slot, state, with_stage(state, STAGE_SPENT));
}

/* The task is counted from here on as any other is. */
static OUT_OF_LINE void end_slowly(struct tally *tally, struct held held, struct run run)
{
	atomic_fetch_add(&tally->off_streak, 1);
	atomic_fetch_sub(&tally->streaks, STREAK_RUNNING);
	run.held = &held;
	run_finish(&run);
}

/* Returns how many it ran. One addition counts both a task's end and the next one's start. */
static uint32_t run_noted(struct runner *runner, struct shard *shard)
{
	struct chime_pool *pool = runner->pool;
	const struct noted *task = runner->streak->tasks, *end = task + runner->streak->count;
	uint32_t rank = (uint32_t)(shard->priority - CHIME_PRIORITY_MIN);
	uint64_t owed = 0;

	for (; task < end && !pool_is_inherited(pool) && !must_stop(pool, rank); task++) {
		struct held held = { task->slot, task->id, with_stage(task->state, STAGE_RUNNING),
				     0 };
		struct run run = { .pool = pool };

		if (!slot_change_word(held.slot, task->state, held.state)) {
			runner->crowding += CROWDING_OF_A_LOSS;
			break;
		}
		atomic_fetch_add(&shard->tally.streaks, owed + STREAK_RUNNING);
		run_call(&run, held.slot, held.id, -1);
		owed = STREAK_COMPLETED - STREAK_RUNNING;
		if (unlikely(!end_quickly(held.slot, held.state, run.result)) &&
		    !pool_is_inherited(pool)) {
			end_slowly(&shard->tally, held, run);
			owed = 0;
		}
	}
	racy_point();
	atomic_fetch_add(&shard->tally.streaks, owed);
	return (uint32_t)(task - runner->streak->tasks);
}

/*
 * No successor need be woken: the queue has held more since one was, so none has gone to sleep.
 * The window grows while it pays, and closes when other workers are taking the same tasks.
 */
void streak_run(struct runner *runner, struct shard *shard)
{
	struct streak *streak = runner->streak;
	uint32_t done;

	runner_occupy(runner, true);
	done = run_noted(runner, shard);
	if (pool_is_inherited(runner->pool))
		return;
	runner_release(runner);
	terminate_note_leaving(runner->pool);
	if (done < streak->count)
		streak->window = done + 1;
	else if (done == streak->window)
		streak->window = done < STREAK_MAX / 2 ? 2 * done : STREAK_MAX;
	streak->count = 0;
}
