/* SPDX-License-Identifier: MIT */
/*
 * The counters behind chime_get_stats(), which nothing else reads. Each worker and each shard's
 * owner has a set of its own, and needs no locked instruction; all other threads share a shard's.
 */
#ifndef CHIME_STORE_STATS_H
#define CHIME_STORE_STATS_H

#include <chime.h>

#include "sys/base.h"

#pragma GCC visibility push(hidden)

enum statistic {
	/* What the differences subtract comes first, and is read first. */
	STAT_COMPLETED, /* these four in the order of enum chime_state, and before .done */
	STAT_FAILED,
	STAT_CANCELLED,
	STAT_DROPPED,
	STAT_RUNS,
	STAT_DEQUEUED,

	STAT_STARTED,
	STAT_ENQUEUED,
	STAT_ACCEPTED,
	STAT_REJECTED,
	STAT_FAILED_RUNS,
	STAT_SKIPPED_PERIODS,
	STATS
};

struct stats {
	alignas(CACHE_LINE) bool is_shared; /* [fixed] */
	_Atomic uint64_t totals[STATS];	    /* [any] reads; [any] writes only if it is shared */
};

/* [any] reads; [lock] writes */
struct lateness {
	_Atomic uint64_t sum;
	_Atomic uint64_t buckets[CHIME_LATENESS_BUCKETS];
};

static inline void stats_add(struct stats *stats, enum statistic which, uint64_t amount)
{
	if (unlikely(stats->is_shared))
		atomic_fetch_add(&stats->totals[which], amount);
	else
		count_alone(&stats->totals[which], amount);
}

static inline void lateness_add(struct lateness *lateness, int64_t late_by)
{
	uint64_t us = (uint64_t)late_by / CHIME_US;
	unsigned int bucket = us ? highest_bit(us) + 1 : 0;
	uint64_t room = UINT64_MAX - atomic_load_explicit(&lateness->sum, memory_order_relaxed);

	if (bucket >= CHIME_LATENESS_BUCKETS)
		bucket = CHIME_LATENESS_BUCKETS - 1;
	count_alone(&lateness->buckets[bucket], 1);
	count_alone(&lateness->sum, (uint64_t)late_by < room ? (uint64_t)late_by : room);
}

#pragma GCC visibility pop

#endif /* CHIME_STORE_STATS_H */
