/* SPDX-License-Identifier: MIT */
/* The calls that only read. They take no shard's lock, so what they see is no snapshot. */
#include <stdlib.h>

#include "api/api.h"
#include "groups/group.h"

/* ---- Tasks ---- */

struct chime_task describe_task(struct slot *slot, struct snapshot seen)
{
	struct chime_task task = {
		.run = task_get(slot->run),
		.arg = task_get(slot->arg),
		.name = slot_name(slot, seen.state),
		.priority = atomic_load(&chunk_of(slot)->shard)->priority,
	};

	if ((seen.state & (TASK_DONE | TASK_DONE_ON)) == TASK_DONE)
		task.done = task_get(slot_field(slot, done).call);
	if (seen.state & TASK_EXTRA) {
		task.period = extra_get(slot_extra(slot), period);
		task.slack = llabs(extra_get(slot_extra(slot), slack));
		task.jitter = extra_get(slot_extra(slot), jitter);
		task.flags = extra_get(slot_extra(slot), flags) & (CHIME_KEEP - 1);
	}
	if (seen.state & TASK_SUSPENDED)
		task.flags |= CHIME_SUSPENDED;
	if (seen.state & TASK_KEEP)
		task.flags |= CHIME_KEEP;
	if (!(seen.state & TASK_QUEUED)) {
		task.flags |= CHIME_ABSOLUTE;
		task.delay = seen.deadline;
	}
	return task;
}

static void find_thread(struct chime_pool *pool, chime_id id, struct chime_status *status)
{
	struct runner_record *record;
	struct frame_copy frame;

	for (uint32_t i = 0; (record = records_next(&pool->records, &i));)
		for (uint32_t depth = 0; record_read_frame(record, depth, &frame); depth++)
			if (frame.id == id) {
				status->elapsed = frame.elapsed;
				status->thread = thread_id_of(atomic_load(&record->thread));
				return;
			}
}

static struct chime_status status_of(struct chime_pool *pool, struct slot *slot,
				     struct snapshot seen)
{
	struct chime_status status = { .state = CHIME_PENDING };
	enum stage stage = stage_of(seen.state);

	status.deadline = seen.state & TASK_QUEUED ? -1 : task_next_due(slot, seen);
	if (stage == STAGE_RUNNING && seen.state & TASK_GROUP)
		status.deadline = seen.deadline;
	else if (stage == STAGE_RUNNING)
		status.state = CHIME_RUNNING;
	if (stage >= STAGE_ENDING) {
		struct outcome outcome = outcome_unpack(seen.deadline);

		status.state = outcome.end;
		status.result = outcome.result;
		status.runs = outcome.ran;
	}
	if (seen.state & TASK_GROUP) {
		gate_read(slot, slot_id(slot, seen.state), &status);
	} else if (seen.state & TASK_HAS_HISTORY) {
		status.runs = extra_get(slot_history(slot), runs);
		status.result = extra_get(slot_history(slot), result);
	}
	if (stage == STAGE_RUNNING || stage == STAGE_ENDING)
		find_thread(pool, slot_id(slot, seen.state), &status);
	return status;
}

int chime_query_sized(struct chime_pool *pool, chime_id id, struct chime_status *status,
		      size_t size)
{
	struct chime_status found;
	struct snapshot seen;
	struct slot *slot;
	int err = status ? find_task(pool, id, &slot, &seen.state) : -EINVAL;

	if (err)
		return err;
	do {
		seen = task_read_steadily(slot);
		if (!state_holds(seen.state, id)) {
			sanitizer_acquire(task_sync_key(slot, id));
			return -ENOENT;
		}
		found = status_of(pool, slot, seen);
	} while (task_state(slot) != seen.state);
	if (found.state >= CHIME_COMPLETED)
		sanitizer_acquire(task_sync_key(slot, id));
	sized_write(status, size, &found, sizeof(found));
	return 0;
}

struct visitor {
	struct chime_pool *pool;
	chime_visit_fn visit;
	void *context;
	struct padded_task padded;
	struct chime_status status;
	uint64_t room[32]; /* as in the task */
};

/* Fails if it has left its group. */
static bool describe_membership(struct slot *slot, uint64_t state, struct chime_task *task)
{
	struct node *lock = member_lock(slot, slot_id(slot, state));

	if (!lock)
		return false;
	task->group = slot_id(group_of(slot), task_state(group_of(slot)));
	task->rank = as_task(slot)->rank;
	group_unlock(lock);
	return true;
}

static int visit_slot(struct slot *slot, void *arg)
{
	struct visitor *visitor = arg;
	struct callback callback = { .pool = visitor->pool, .kind = IN_HOOK };
	struct snapshot seen;
	int result;

	do {
		seen = task_read_steadily(slot);
		if (seen.state & TASK_GROUP ||
		    (!state_is_pending(seen.state) && stage_of(seen.state) != STAGE_RUNNING))
			return 0;
		visitor->padded.task = describe_task(slot, seen);
		visitor->status = status_of(visitor->pool, slot, seen);
	} while (task_state(slot) != seen.state);
	if (seen.state & TASK_MEMBER &&
	    !describe_membership(slot, seen.state, &visitor->padded.task))
		return 0;
	sanitizer_acquire(task_sync_key(slot, slot_id(slot, seen.state)));
	callback_push(&callback);
	result = visitor->visit(visitor->context, slot_id(slot, seen.state), &visitor->padded.task,
				&visitor->status);
	callback_pop(&callback);
	return result ? result : pool_check(visitor->pool);
}

int chime_for_each(struct chime_pool *pool, chime_visit_fn visit, void *context)
{
	struct visitor visitor = { .pool = pool, .visit = visit, .context = context };
	int err = visit ? pool_check(pool) : -EINVAL;

	return err ? err : index_for_each(&pool->store.index, visit_slot, &visitor);
}

/* ---- Statistics ---- */

static enum chime_phase phase_of(uint32_t mode)
{
	if (mode & MODE_TERMINATED)
		return CHIME_TERMINATED;
	if (mode & MODE_STOP)
		return CHIME_STOPPING;
	return mode & MODE_SHUT ? CHIME_DRAINING : CHIME_ACCEPTING;
}

static void add_totals(uint64_t *sums, struct stats *stats, enum statistic from, enum statistic to)
{
	for (unsigned int i = from; i < to; i++)
		sums[i] += atomic_load(&stats->totals[i]);
}

static void sum_totals(struct chime_pool *pool, uint64_t *sums, enum statistic from,
		       enum statistic to)
{
	struct runner_record *record;
	struct shard *shard;

	for (uint32_t i = 0; (shard = store_shard(&pool->store, i)); i++) {
		add_totals(sums, &shard->owner_stats, from, to);
		add_totals(sums, &shard->shared_stats, from, to);
	}
	for (uint32_t i = 0; (record = records_next(&pool->records, &i));)
		add_totals(sums, &record->stats, from, to);
}

static uint64_t minus(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

/* What is subtracted is read before what it is subtracted from. */
static void count_tasks(struct chime_pool *pool, struct chime_stats *stats)
{
	uint64_t sums[STATS] = { 0 }, ended;

	sum_totals(pool, sums, STAT_COMPLETED, STAT_STARTED);
	sum_totals(pool, sums, STAT_STARTED, STATS);
	ended = sums[STAT_COMPLETED] + sums[STAT_FAILED] + sums[STAT_CANCELLED] +
		sums[STAT_DROPPED];
	stats->accepted = sums[STAT_ACCEPTED];
	stats->rejected = sums[STAT_REJECTED] + atomic_load(&pool->rejected);
	stats->running = minus(sums[STAT_STARTED], sums[STAT_RUNS]);
	stats->pending = minus(stats->accepted, ended + stats->running);
	stats->running += minus(sums[STAT_DONES_BEGUN], sums[STAT_DONES_ENDED]);
	stats->queued = minus(sums[STAT_ENQUEUED], sums[STAT_DEQUEUED]);
	stats->completed = sums[STAT_COMPLETED];
	stats->failed = sums[STAT_FAILED];
	stats->cancelled = sums[STAT_CANCELLED];
	stats->dropped = sums[STAT_DROPPED];
	stats->runs = sums[STAT_RUNS];
	stats->failed_runs = sums[STAT_FAILED_RUNS];
	stats->groups = minus(sums[STAT_GROUPS_OPENED], sums[STAT_GROUPS_ENDED]);
	stats->skipped_periods = sums[STAT_SKIPPED_PERIODS];
}

static void add_histogram(struct histogram *histogram, uint64_t *sum, uint64_t *buckets)
{
	for (int i = 0; i < CHIME_LATENESS_BUCKETS; i++)
		buckets[i] += atomic_load(&histogram->buckets[i]);
	*sum = saturating_add(*sum, atomic_load(&histogram->sum));
}

static void add_record(struct runner_record *record, struct chime_stats *stats)
{
	struct histogram *timings = record->timings;
	struct frame_copy frame;

	if (record_read_frame(record, 0, &frame) &&
	    (uint64_t)frame.elapsed > stats->longest_elapsed)
		stats->longest_elapsed = (uint64_t)frame.elapsed;
	add_histogram(&timings[TIMING_LATENESS], &stats->lateness_sum, stats->lateness);
	add_histogram(&timings[TIMING_WAITED], &stats->waited_sum, stats->waited);
	add_histogram(&timings[TIMING_RAN], &stats->ran_sum, stats->ran);
}

int chime_get_stats_sized(struct chime_pool *pool, struct chime_stats *stats, size_t size)
{
	struct chime_stats counted = { 0 };
	int err = stats ? pool_check(pool) : -EINVAL;
	struct runner_record *record;
	struct shard *shard;

	if (err)
		return err;
	counted.phase = phase_of(pool_mode(pool));
	counted.backend = pool->config.backend;
	counted.wakeups = atomic_load(&pool->wakeups);
	worker_set_count(&pool->workers, &counted);
	count_tasks(pool, &counted);
	for (uint32_t i = 0; (record = records_next(&pool->records, &i));)
		add_record(record, &counted);
	for (uint32_t i = 0; (shard = store_shard(&pool->store, i)); i++)
		counted.bytes += atomic_load(&shard->slab.bytes) + heap_bytes(&shard->timers.heap);
	sized_write(stats, size, &counted, sizeof(counted));
	return 0;
}
