/* SPDX-License-Identifier: MIT */
#include "core/batch.h"

#include "core/run.h"

/* How long the memory of a backlog is kept for the next one. */
#define TRIM_AFTER (100 * CHIME_MS)

/* How long a batch may keep other threads' tasks waiting, and how often it looks at the clock. */
#define BATCH_TIME (50 * CHIME_US)
#define TASKS_A_LOOK 8

void batch_plan(struct runner *runner, const struct choice *choice, bool claimed)
{
	struct batch *batch = runner->batch;
	struct shard *shard = choice->shard;

	if (claimed)
		batch->count = queue_note(shard, batch->tasks, batch->window, choice->limit);
	if (batch->count)
		batch->until = limit_after(BATCH_TIME);
	if (!batch->trim_at && unlikely(atomic_load(&shard->slab.needs_trim)))
		batch->trim_at = limit_after(TRIM_AFTER);
}

void batch_trim(struct runner *runner, bool leaving)
{
	struct shard *shard;

	if (!leaving && !limit_passed(runner->batch->trim_at))
		return;
	runner->batch->trim_at = 0;
	for (uint32_t i = 0; (shard = store_shard(&runner->pool->store, i)); i++)
		slab_trim(shard);
}

/* Before the task @i of the batch. */
static bool has_had_its_turn(struct runner *runner, struct shard *shard, uint32_t i)
{
	struct store *store = &runner->pool->store;

	return i % TASKS_A_LOOK == 0 && scan_any_other(store, KIND_QUEUED, 0, shard) &&
	       limit_passed(runner->batch->until);
}

static OUT_OF_LINE bool has_urgent_work(struct chime_pool *pool, uint32_t rank)
{
	int64_t timers = scan_bound(&pool->store, rank, KIND_TIMER);

	return scan_bound(&pool->store, rank + 1, KIND_QUEUED) != CHIME_FOREVER ||
	       (timers != CHIME_FOREVER && timers <= pool_recent_time(pool));
}

/* A pool that is used for queued tasks alone, at one priority, is quickly seen to have none. */
ALWAYS_INLINE bool must_stop(struct chime_pool *pool, const struct batch *batch)
{
	if (unlikely(pool_mode(pool) & MODE_STOP || worker_set_has_surplus(&pool->workers)) ||
	    store_has_completions(&pool->store))
		return true;
	return (atomic_load(&pool->store.in_use) >> batch->rank > 1 ||
		event_node_time(batch->timers) != CHIME_FOREVER) &&
	       has_urgent_work(pool, batch->rank);
}

static bool claim_noted(struct chime_pool *pool, struct noted_task *noted)
{
	if (unlikely(noted->state & TASK_LIMITED))
		return pool->groups->claim_in_batch(pool, noted->slot, &noted->state);
	return task_claim_in_batch(noted->slot, &noted->state);
}

ALWAYS_INLINE bool may_go_on(struct runner *runner, struct shard *shard, uint32_t i)
{
	return !pool_is_inherited(runner->pool) && !must_stop(runner->pool, runner->batch) &&
	       !has_had_its_turn(runner, shard, i);
}

static OUT_OF_LINE void run_member(struct runner *runner, struct noted_task claimed,
				   uint64_t *ended)
{
	struct run run = { runner->pool, held_task(claimed.slot, claimed.state),
			   .ending.out = ended };

	run.task.stats = &runner->slot->stats;
	run_checked(run, -1);
}

/* Adds to *@ended, if it ends. */
ALWAYS_INLINE void run_claimed(struct runner *runner, struct noted_task claimed, uint64_t *ended)
{
	struct run run = { runner->pool,
			   { claimed.slot, .id = slot_id(claimed.slot, claimed.state),
			     .stats = &runner->slot->stats },
			   .ending.out = ended };

	stats_add(run.task.stats, STAT_DEQUEUED, 1);
	if (unlikely(claimed.state & TASK_MEMBER))
		run_member(runner, claimed, ended);
	else
		run_task(&run, -1);
}

/* The window grows while it pays, and closes when other workers are taking the same tasks. */
static void run_noted(struct runner *runner, struct shard *shard, uint64_t *ended)
{
	struct batch *batch = runner->batch;
	uint32_t ran;

	for (ran = 0; ran < batch->count && may_go_on(runner, shard, ran); ran++) {
		if (!claim_noted(runner->pool, &batch->tasks[ran])) {
			runner->contention += CONTENTION_OF_A_LOSS;
			break;
		}
		run_claimed(runner, batch->tasks[ran], ended);
	}
	split_count_add(&shard->counts.removed[KIND_QUEUED], shard_is_mine(shard), ran);
	if (ran < batch->count)
		batch->window = ran + 1;
	else if (ran == batch->window)
		batch->window = ran < BATCH_MAX / 2 ? 2 * ran : BATCH_MAX;
	batch->count = 0;
}

/* For as long as each task submits just one more. */
static void run_successors(struct runner *runner, struct shard *shard, uint64_t *ended)
{
	struct noted_task next;

	runner->batch->until = limit_after(BATCH_TIME);
	for (uint32_t i = 0; may_go_on(runner, shard, i) && queue_claim_lone(shard, &next); i++) {
		split_count_add(&shard->counts.removed[KIND_QUEUED], true, 1);
		run_claimed(runner, next, ended);
	}
}

/* Tasks are counted out at the end, since the pool cannot be empty before that. */
void batch_run(struct runner *runner, struct shard *shard)
{
	uint32_t rank = rank_of(shard->priority);
	uint64_t ended = 0;

	runner->batch->rank = rank;
	runner->batch->timers =
		event_tree_root(&runner->pool->store.levels[rank].trees[KIND_TIMER]);
	runner_become_busy(runner, true);
	if (runner->batch->count)
		run_noted(runner, shard, &ended);
	else
		run_successors(runner, shard, &ended);
	if (pool_is_inherited(runner->pool))
		return;
	worker_become_free(runner->pool, runner->slot);
	end_count_out(runner->pool, shard, ended);
}
