/* SPDX-License-Identifier: MIT */
/* chime_get_stats(). */
#include "behaviour.h"

#include <string.h>

SUITE(stats);

Test(stats, a_new_pool_has_counted_nothing)
{
	struct chime_pool *pool = make_pool(NULL);
	const struct chime_stats stats = stats_of(pool);
	const struct chime_stats expected = { .phase = CHIME_ACCEPTING,
					      .backend = stats.backend,
					      .bytes = stats.bytes };

	ASSERT_THAT(stats.backend, !=, CHIME_BACKEND_AUTO);
	ASSERT_EQ(memcmp(&stats, &expected, sizeof(stats)), 0);
	finish_pool(pool);
}

static void assert_live(struct chime_pool *pool, int pending, int queued, int running)
{
	const struct chime_stats stats = stats_of(pool);

	ASSERT_EQ(stats.pending, pending);
	ASSERT_EQ(stats.queued, queued);
	ASSERT_EQ(stats.running, running);
	ASSERT_EQ(stats.accepted, pending + running + stats.completed + stats.failed +
					  stats.cancelled + stats.dropped);
}

Test(stats, pending_queued_and_running_follow_the_tasks)
{
	struct chime_pool *pool = POOL(.core_workers = 2, .clock = CHIME_CLOCK_MANUAL);
	struct gate gate = { 0 };
	struct record periodic = { .run_gate = &gate };

	occupy_workers(pool, &gate, 1);
	HOLD_RUN(pool, &periodic, .period = 10);
	assert_live(pool, 0, 0, 2);
	for (int i = 0; i < 3; i++)
		SCHEDULE(pool, .run = do_nothing, .priority = i);
	accepted(chime_after(pool, 0, do_nothing, NULL));
	accepted(chime_after(pool, CHIME_FOREVER, do_nothing, NULL));
	assert_live(pool, 5, 3, 2);
	ASSERT_EQ(chime_cancel(pool, chime_submit(pool, do_nothing, NULL)), 0);
	assert_live(pool, 5, 3, 2);
	gate_open(&gate);
	advance(pool, 0);
	assert_live(pool, 2, 0, 0);
	ASSERT_EQ(stats_of(pool).workers, 2);
	ASSERT_EQ(stats_of(pool).peak_workers, 2);
	finish_pool(pool);
}

MANUAL_TEST(stats, ends_and_runs_are_counted_apart)
{
	struct record bad = { .returns = -EIO };
	struct chime_stats stats;

	for (int i = 0; i < 2; i++)
		SCHEDULE(pool, .run = do_nothing, .delay = i);
	for (int i = 0; i < 3; i++)
		SCHEDULE(pool, RECORDED(&bad), .delay = i);
	for (int i = 0; i < 4; i++)
		ASSERT_EQ(chime_cancel(pool, chime_after(pool, 1, do_nothing, NULL)), 0);
	accepted(chime_every(pool, 10, record_run, &bad));
	advance(pool, 70);
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	stats = stats_of(pool);
	ASSERT_EQ(stats.accepted, 10);
	ASSERT_EQ(stats.completed, 2);
	ASSERT_EQ(stats.failed, 3);
	ASSERT_EQ(stats.cancelled, 4);
	ASSERT_EQ(stats.dropped, 1);
	ASSERT_EQ(stats.runs, 2 + 3 + 7);
	ASSERT_EQ(stats.failed_runs, 3 + 7);
	finish_pool(pool);
}

Test(stats, rejected_counts_refusals_but_not_mistakes)
{
	struct chime_pool *pool = MANUAL_POOL(.max_tasks = 1);

	accepted(chime_after(pool, 1, do_nothing, NULL));
	ASSERT_EQ(chime_submit(pool, NULL, NULL), -EINVAL);
	ASSERT_EQ(stats_of(pool).rejected, 0);
	ASSERT_EQ(chime_submit(pool, do_nothing, NULL), -EAGAIN);
	ASSERT_EQ(stats_of(pool).rejected, 1);
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	ASSERT_EQ(chime_submit(pool, do_nothing, NULL), -ESHUTDOWN);
	ASSERT_EQ(stats_of(pool).rejected, 2);
	ASSERT_EQ(stats_of(pool).accepted, 1);
	finish_pool(pool);
}

static uint64_t timer_runs(const struct chime_stats *stats)
{
	uint64_t total = 0;

	for (int i = 0; i < CHIME_LATENESS_BUCKETS; i++)
		total += stats->lateness[i];
	return total;
}

static void assert_counted_in(struct chime_pool *pool, int64_t lateness, int bucket)
{
	const struct chime_stats before = stats_of(pool);
	struct chime_stats after;

	accepted(chime_at(pool, chime_now(pool) - lateness, do_nothing, NULL));
	accepted(chime_submit(pool, do_nothing, NULL));
	advance(pool, 0);
	after = stats_of(pool);
	ASSERT_EQ(after.lateness[bucket], before.lateness[bucket] + 1);
	ASSERT_EQ(timer_runs(&after), timer_runs(&before) + 1);
	ASSERT_EQ(after.lateness_sum - before.lateness_sum, lateness);
}

MANUAL_TEST(stats, each_timer_run_is_in_the_first_bucket_that_it_is_under)
{
	const int last = CHIME_LATENESS_BUCKETS - 1;

	advance(pool, 1000 * HOUR);
	assert_counted_in(pool, 0, 0);
	for (int i = 0; i <= last; i++) {
		assert_counted_in(pool, (CHIME_US << i) - 1, i);
		assert_counted_in(pool, CHIME_US << i, i < last ? i + 1 : last);
	}
	assert_counted_in(pool, 999 * HOUR, last);
	finish_pool(pool);
}

Test(stats, the_sum_of_lateness_does_not_wrap)
{
	struct chime_pool *pool = bare_pool();
	uint64_t before = 0;

	advance(pool, CHIME_FOREVER - 1);
	for (int i = 0; i < 6; i++) {
		SCHEDULE(pool, .run = do_nothing, .delay = 1, .flags = CHIME_ABSOLUTE,
			 .priority = i / 3);
		advance(pool, 0);
		ASSERT_EQ(stats_of(pool).lateness_sum >= before, true);
		before = stats_of(pool).lateness_sum;
	}
	finish_pool(pool);
}

MANUAL_TEST(stats, lateness_counts_from_the_deadline_after_jitter_and_resets)
{
	struct chime_stats stats;

	SCHEDULE(pool, .run = do_nothing, .delay = 1, .jitter = CHIME_SEC);
	ASSERT_EQ(chime_reset(pool, chime_after(pool, 1, do_nothing, NULL), CHIME_SEC), 0);
	advance(pool, HOUR);
	stats = stats_of(pool);
	ASSERT_EQ(stats.lateness[0], 2);
	ASSERT_EQ(stats.lateness_sum, 0);
	finish_pool(pool);
}

Test(stats, a_timer_behind_a_stuck_task_is_late_by_the_wait)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct gate gate = { 0 };
	const int64_t start = real_now();

	occupy_workers(pool, &gate, 1);
	accepted(chime_after(pool, 0, do_nothing, NULL));
	pause_for(10 * CHIME_MS);
	gate_open(&gate);
	await_rest(pool);
	ASSERT_THAT(stats_of(pool).lateness_sum, >=, 10 * CHIME_MS);
	ASSERT_THAT(stats_of(pool).lateness_sum, <=, real_now() - start);
	finish_pool(pool);
}

Test(stats, each_return_from_sleep_is_a_wakeup)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .flags = CHIME_PRESTART);

	await_quiet();
	for (int i = 1; i <= 5; i++) {
		accepted(chime_submit(pool, do_nothing, NULL));
		await_rest(pool);
		ASSERT_THAT(stats_of(pool).wakeups, >=, i);
	}
	finish_pool(pool);
}

#define MIXERS 3
#define MIXED 6000

static atomic_int mixers_done;

static void *mix_calls(void *pool)
{
	for (int i = 0; i < MIXED; i++) {
		const chime_id id = TRY_SCHEDULE(pool, .run = do_nothing, .delay = i % 2 * i);

		if (i % 3 == 0)
			chime_cancel(pool, id);
		if (i % 500 == 0)
			pause_for(CHIME_MS); /* so that workers retire */
	}
	mixers_done++;
	return NULL;
}

static void assert_no_total_fell(const struct chime_stats *before, const struct chime_stats *after)
{
	ASSERT_THAT(after->peak_workers, >=, before->peak_workers);
	ASSERT_THAT(after->accepted, >=, before->accepted);
	ASSERT_THAT(after->rejected, >=, before->rejected);
	ASSERT_THAT(after->completed, >=, before->completed);
	ASSERT_THAT(after->cancelled, >=, before->cancelled);
	ASSERT_THAT(after->runs, >=, before->runs);
	ASSERT_THAT(after->wakeups, >=, before->wakeups);
	ASSERT_THAT(after->lateness_sum, >=, before->lateness_sum);
	ASSERT_THAT(timer_runs(after), >=, timer_runs(before));
	/* The others are differences, which must not wrap. */
	ASSERT_EQ((after->pending | after->queued | after->running) >> 32, 0);
}

Test(stats, totals_never_decrease_as_threads_and_workers_come_and_go)
{
	struct chime_pool *pool = POOL(.core_workers = CHIME_ZERO, .max_workers = 3,
				       .queue_capacity = 50, .keep_alive = 50 * CHIME_US);
	struct chime_stats before = stats_of(pool), after;
	pthread_t threads[MIXERS];

	for (int i = 0; i < MIXERS; i++)
		threads[i] = start_thread(mix_calls, pool);
	for (; mixers_done < MIXERS || before.workers; before = after) {
		after = stats_of(pool);
		assert_no_total_fell(&before, &after);
	}
	for (int i = 0; i < MIXERS; i++)
		join_thread(threads[i]);
	await_rest(pool);
	after = stats_of(pool);
	ASSERT_EQ(after.accepted + after.rejected, MIXERS * MIXED);
	ASSERT_EQ(after.runs, after.completed);
	finish_pool(pool);
}
