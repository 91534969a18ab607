/* SPDX-License-Identifier: MIT */
/* The stats never decrease, and at rest they are the model's. */
#include "calls.h"

static struct chime_stats last;

void stats_begin(void)
{
	last = (struct chime_stats){ 0 };
}

static void check_growth(const struct chime_stats *stats)
{
	require(stats->phase >= last.phase && stats->accepted >= last.accepted &&
			stats->rejected >= last.rejected && stats->completed >= last.completed &&
			stats->failed >= last.failed && stats->cancelled >= last.cancelled &&
			stats->dropped >= last.dropped && stats->runs >= last.runs &&
			stats->failed_runs >= last.failed_runs &&
			stats->skipped_periods >= last.skipped_periods &&
			stats->wakeups >= last.wakeups && stats->lateness_sum >= last.lateness_sum,
		"a total has decreased");
	last = *stats;
}

static void check_running(const struct chime_stats *stats)
{
	uint64_t running = 0;

	for_each_task(task)
		running += task->stage == RUNNING ||
			   (task->stage == IN_DONE && !task->taken_back && !task->given_done_on);
	require_equal(stats->running, running);
}

static void check_tasks(const struct chime_stats *stats)
{
	const struct chime_stats *want = &model.stats;
	uint64_t pending = 0;
	uint64_t queued = 0;

	for_each_task(task) {
		pending += task->stage == PENDING;
		queued += task_is_queued(task);
	}
	require_equal(stats->accepted, want->accepted);
	require_equal(stats->rejected, want->rejected);
	require_equal(stats->pending, pending);
	require_equal(stats->queued, queued);
	require_equal(stats->completed, want->completed);
	require_equal(stats->failed, want->failed);
	require_equal(stats->cancelled + stats->dropped, want->cancelled + want->dropped);
	require(stats->dropped - want->dropped <= model.ends_in_doubt,
		"%" PRIu64 " tasks count as dropped, not %" PRIu64, stats->dropped, want->dropped);
}

static void check_runs(const struct chime_stats *stats)
{
	const struct chime_stats *want = &model.stats;
	uint64_t unplaced = 0;

	require_equal(stats->runs, want->runs);
	require_equal(stats->failed_runs, want->failed_runs);
	require_equal(stats->skipped_periods, want->skipped_periods);
	for (int i = 0; i < CHIME_LATENESS_BUCKETS; i++) {
		require(stats->lateness[i] >= want->lateness[i], "lateness[%d] is too low", i);
		unplaced += stats->lateness[i] - want->lateness[i];
	}
	require_equal(unplaced, model.runs_in_doubt);
	require(want->lateness_sum + model.lateness_in_doubt >= CHIME_FOREVER ||
			stats->lateness_sum - want->lateness_sum <= model.lateness_in_doubt,
		"lateness_sum is %" PRIu64 ", not %" PRIu64, stats->lateness_sum,
		want->lateness_sum);
}

static void check_groups(const struct chime_stats *stats)
{
	uint64_t groups = 0;

	for_each_group(group)
		groups += is_live(group);
	require_equal(stats->groups, groups);
}

/* The times are real, so only their number is known. */
static void check_measures(const struct chime_stats *stats)
{
	bool measures = model.config.flags & CHIME_MEASURE;
	uint64_t waited = 0, ran = 0;

	for (int i = 0; i < CHIME_LATENESS_BUCKETS; i++) {
		waited += stats->waited[i];
		ran += stats->ran[i];
	}
	require_equal(waited, measures ? model.queued_runs : 0);
	require_equal(ran, measures ? model.stats.runs : 0);
	require((waited || !stats->waited_sum) && (ran || !stats->ran_sum), "a sum has no count");
}

void call_stats(void)
{
	struct chime_stats stats;

	require_equal(chime_get_stats(pool, &stats), 0);
	check_growth(&stats);
	require(stats.workers <= stats.peak_workers && stats.peak_workers <= model_has_worker(),
		"there are %u workers, and were %u", stats.workers, stats.peak_workers);
	check_running(&stats);
	if (top)
		return;
	require_equal(stats.longest_elapsed, 0);
	require_equal(stats.phase, model_finished() ? CHIME_TERMINATED : model.phase);
	check_tasks(&stats);
	check_runs(&stats);
	check_groups(&stats);
	check_measures(&stats);
}
