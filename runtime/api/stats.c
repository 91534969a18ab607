/* SPDX-License-Identifier: MIT */
/* chime_get_stats(). */
#include "api/sized.h"
#include "core/pool.h"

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
	struct worker_slots *slots = &pool->idle.slots;
	struct shard *shard;

	for (uint32_t i = 0; (shard = store_shard(&pool->store, i)); i++) {
		add_totals(sums, &shard->owner_stats, from, to);
		add_totals(sums, &shard->shared_stats, from, to);
	}
	for (uint32_t i = 0; i < atomic_load(&slots->extent); i++) {
		struct worker_slot *slot = atomic_load(&slots->all[i]);

		if (slot)
			add_totals(sums, &slot->stats, from, to);
	}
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

static void add_timings(struct histogram *timings, struct chime_stats *stats)
{
	add_histogram(&timings[TIMING_LATENESS], &stats->lateness_sum, stats->lateness);
	add_histogram(&timings[TIMING_WAITED], &stats->waited_sum, stats->waited);
	add_histogram(&timings[TIMING_RAN], &stats->ran_sum, stats->ran);
}

static void sum_timings(struct chime_pool *pool, struct chime_stats *stats)
{
	struct worker_slots *slots = &pool->idle.slots;

	add_timings(pool->timings, stats);
	for (uint32_t i = 0; i < atomic_load(&slots->extent); i++) {
		struct worker_slot *slot = atomic_load(&slots->all[i]);

		if (slot)
			add_timings(slot->timings, stats);
	}
}

static void add_shard(struct shard *shard, struct chime_stats *stats)
{
	add_histogram(&shard->lateness, &stats->lateness_sum, stats->lateness);
	stats->bytes += atomic_load(&shard->slab.bytes) + heap_bytes(&shard->timers.heap);
}

int chime_get_stats_sized(struct chime_pool *pool, struct chime_stats *stats, size_t size)
{
	struct chime_stats counted = { 0 };
	int err = stats ? pool_check(pool) : -EINVAL;
	struct shard *shard;

	if (err)
		return err;
	counted.phase = phase_of(pool_mode(pool));
	counted.backend = pool->config.backend;
	counted.wakeups = atomic_load(&pool->wakeups);
	worker_set_count(&pool->workers, &counted);
	count_tasks(pool, &counted);
	sum_timings(pool, &counted);
	for (uint32_t i = 0; (shard = store_shard(&pool->store, i)); i++)
		add_shard(shard, &counted);
	sized_write(stats, size, &counted, sizeof(counted));
	return 0;
}
