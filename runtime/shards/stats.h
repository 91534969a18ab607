/* SPDX-License-Identifier: MIT */
/*
 * The counters behind chime_get_stats(), which nothing else reads. Each runner and each shard's
 * owner has a set of its own, and needs no locked instruction; all other threads share a shard's.
 */
#pragma once

#include "sys/clock.h"

enum statistic {
	/* What the differences subtract comes first, and is read first. */
	STAT_COMPLETED, /* these four in the order of enum chime_state, and before .done */
	STAT_FAILED,
	STAT_CANCELLED,
	STAT_DROPPED,
	STAT_RUNS,
	STAT_DEQUEUED,
	STAT_GROUPS_ENDED,
	STAT_DONES_ENDED,

	STAT_STARTED,
	STAT_ENQUEUED,
	STAT_ACCEPTED,
	STAT_REJECTED,
	STAT_FAILED_RUNS,
	STAT_SKIPPED_PERIODS,
	STAT_GROUPS_OPENED,
	STAT_DONES_BEGUN,
	STATS
};

/* [any] reads; its record's occupant writes. */
struct histogram {
	_Atomic uint64_t sum;
	_Atomic uint64_t buckets[CHIME_LATENESS_BUCKETS];
};

enum timing {
	TIMING_LATENESS,
	TIMING_WAITED,
	TIMING_RAN,
	TIMINGS
};

struct stats {
	alignas(CACHE_LINE) bool is_shared; /* [fixed] */
	_Atomic uint64_t totals[STATS];	    /* [any] reads; [any] writes only if it is shared */
};

static inline void stats_add(struct stats *stats, enum statistic which, uint64_t amount)
{
	if (unlikely(stats->is_shared))
		atomic_fetch_add(&stats->totals[which], amount);
	else
		count_alone(&stats->totals[which], amount);
}

static inline _Atomic uint64_t *histogram_bucket(struct histogram *histogram, int64_t time)
{
	uint64_t us = (uint64_t)time / CHIME_US;

	return &histogram->buckets[us ? time_min(highest_bit(us) + 1, CHIME_LATENESS_BUCKETS - 1)
				      : 0];
}

static inline uint64_t saturating_add(uint64_t a, uint64_t b)
{
	return a + b < a ? UINT64_MAX : a + b;
}

static inline void histogram_add(struct histogram *histogram, int64_t time)
{
	uint64_t sum = atomic_load_explicit(&histogram->sum, memory_order_relaxed);

	count_alone(histogram_bucket(histogram, time), 1);
	atomic_store_explicit(&histogram->sum, saturating_add(sum, (uint64_t)time),
			      memory_order_relaxed);
}
