/* SPDX-License-Identifier: MIT */
#include "store/tally.h"

static uint64_t minus(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

static uint64_t accepted(struct tally *tally, bool queued)
{
	return atomic_load(&tally->by_owner[queued]) + atomic_load(&tally->by_guests[queued]);
}

static uint64_t add_ends(struct tally *tally, struct chime_stats *stats)
{
	uint64_t *const totals[] = { &stats->completed, &stats->failed, &stats->cancelled,
				     &stats->dropped };
	uint64_t all = tally_vanished(tally);

	stats->cancelled += all;
	for (int i = 0; i < 4; i++) {
		uint64_t count = atomic_load(&tally->ends[i]);

		*totals[i] += count;
		all += count;
	}
	return all;
}

static uint64_t add_timer_runs(struct tally *tally, struct chime_stats *stats)
{
	uint64_t all = 0;

	for (int i = 0; i < CHIME_LATENESS_BUCKETS; i++) {
		uint64_t count = atomic_load(&tally->lateness[i]);

		stats->lateness[i] += count;
		all += count;
	}
	if (__builtin_add_overflow(stats->lateness_sum, atomic_load(&tally->lateness_sum),
				   &stats->lateness_sum))
		stats->lateness_sum = UINT64_MAX;
	return all;
}

/* What is subtracted is read before what it is subtracted from. */
void tally_add_to(struct tally *tally, struct chime_stats *stats)
{
	uint64_t streaks = atomic_load(&tally->streaks), quick = streaks / STREAK_COMPLETED;
	uint64_t completed = quick + atomic_load(&tally->plain_runs);
	uint64_t ended = completed + add_ends(tally, stats);
	uint64_t claimed = atomic_load(&tally->claimed_queued) + atomic_load(&tally->off_streak) +
			   quick + streaks % STREAK_COMPLETED;
	uint64_t started = claimed + atomic_load(&tally->ran_here) + add_timer_runs(tally, stats);
	uint64_t failed_runs = atomic_load(&tally->failed_runs);
	uint64_t runs = completed + atomic_load(&tally->runs);
	uint64_t unqueued = claimed + atomic_load(&tally->unqueued);
	uint64_t queued = accepted(tally, true), all = queued + accepted(tally, false);
	uint64_t running = minus(started, runs);

	stats->completed += completed;
	stats->accepted += all;
	stats->rejected += atomic_load(&tally->rejected);
	stats->running += running;
	stats->pending += minus(all - ended, running);
	stats->queued += minus(queued, unqueued);
	stats->runs += runs;
	stats->failed_runs += failed_runs;
	stats->skipped_periods += atomic_load(&tally->skipped_periods);
}
