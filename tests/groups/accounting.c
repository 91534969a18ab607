/* SPDX-License-Identifier: MIT */
/* How hooks, statistics, chime_run() and CHIME_MEASURE count members and groups. */
#include "groups.h"

SUITE(accounting);

static void count_decorated(void *calls, chime_id id, struct chime_task *task)
{
	(void)id;
	(void)task;
	count_run(calls);
}

static void count_started(void *calls, chime_id id, void *arg)
{
	(void)id;
	(void)arg;
	count_run(calls);
}

Test(accounting, hooks_and_statistics_see_members_and_not_groups)
{
	atomic_int calls = 0;
	struct chime_pool *pool = MANUAL_POOL(.context = &calls, .decorate = count_decorated,
					      .before_run = count_started);
	const chime_id id = GROUP(pool, .timeout = 5, .flags = CHIME_KEEP);
	struct chime_stats stats;

	SCHEDULE(pool, do_nothing, .group = GROUP(pool, .group = id));
	stats = stats_of(pool);
	ASSERT_EQ(stats.groups, 2);
	ASSERT_EQ(stats.accepted, 1);
	ASSERT_EQ(stats.pending, 1);
	advance(pool, 5);
	stats = stats_of(pool);
	ASSERT_EQ(calls, 2);
	ASSERT_EQ(stats.groups + stats.pending + stats.cancelled + stats.lateness[0], 0);
	ASSERT_EQ(stats.runs, 1);
	ASSERT_EQ(stats.completed, 1);
	finish_groups(pool);
}

Test(accounting, lateness_includes_the_wait_for_a_turn)
{
	struct chime_pool *pool = WORKERS(2);
	struct gate gate = { 0 };
	struct record holder = { .run_gate = &gate };
	const chime_id id = GROUP(pool, .max_running = 1);

	HOLD_RUN(pool, &holder, .group = id);
	SCHEDULE(pool, do_nothing, .delay = 1, .group = id);
	pause_for(10 * CHIME_MS);
	gate_open(&gate);
	await_rest(pool);
	ASSERT_THAT(stats_of(pool).lateness_sum, >=, 9 * CHIME_MS);
	finish_groups(pool);
}

Test(accounting, a_timeout_counts_as_one_task_in_chime_run)
{
	struct chime_pool *pool = bare_pool();
	struct record groups[2] = { 0 };

	for (int i = 0; i < COUNT_OF(groups); i++) {
		const chime_id id = GROUP(pool, WATCHED(&groups[i]), .timeout = -1);

		SCHEDULE(pool, do_nothing, .delay = HOUR, .group = id);
	}
	ASSERT_EQ(chime_before_wait(pool), 0);
	ASSERT_EQ(chime_run(pool, 0, 1), 1);
	ASSERT_EQ(groups[0].ends + groups[1].ends, 1);
	ASSERT_EQ(chime_run(pool, 0, 0), 1);
	ASSERT_EQ(groups[0].ends + groups[1].ends, 2);
	finish_groups(pool);
}

static uint64_t count_from(const uint64_t *buckets, int first)
{
	uint64_t count = 0;

	for (int i = first; i < CHIME_LATENESS_BUCKETS; i++)
		count += buckets[i];
	return count;
}

static int take_3_ms(void *arg)
{
	(void)arg;
	pause_for(3 * CHIME_MS);
	return 0;
}

/* On the manual clock, so that only real time can fill the buckets. */
static struct chime_stats measure(uint32_t flags)
{
	struct chime_pool *pool = MANUAL_POOL(.flags = flags);
	struct chime_stats stats;

	accepted(chime_submit(pool, take_3_ms, NULL));
	accepted(chime_submit(pool, do_nothing, NULL));
	SCHEDULE(pool, do_nothing, .group = GROUP(pool, .max_running = 1, .timeout = 2));
	accepted(chime_after(pool, 1, take_3_ms, NULL));
	advance(pool, 2);
	stats = stats_of(pool);
	finish_groups(pool);
	return stats;
}

Test(accounting, measure_counts_the_waits_of_queued_tasks_and_all_runs)
{
	const int64_t start = real_now();
	const struct chime_stats on = measure(CHIME_MEASURE), off = measure(0);

	ASSERT_EQ(count_from(on.waited, 0), 3);
	ASSERT_EQ(count_from(on.ran, 0), 4);
	ASSERT_THAT(count_from(on.waited, 12), >=, 2); /* 2,048 us or more */
	ASSERT_THAT(count_from(on.ran, 12), >=, 2);
	ASSERT_THAT(on.waited_sum, >=, 6 * CHIME_MS);
	ASSERT_THAT(on.waited_sum, <=, 3 * (real_now() - start));
	ASSERT_THAT(on.ran_sum, >=, 6 * CHIME_MS);
	ASSERT_THAT(on.ran_sum, <=, real_now() - start);
	ASSERT_EQ(count_from(off.waited, 0) + count_from(off.ran, 0), 0);
	ASSERT_EQ(off.waited_sum + off.ran_sum, 0);
}
