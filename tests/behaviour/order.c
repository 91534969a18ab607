/* SPDX-License-Identifier: MIT */
/* Which task starts first. */
#include "behaviour.h"

SUITE(order);

#define TASKS 2000
#define ARMERS 4

static struct record records[TASKS];

static void clear_records(void)
{
	for (int i = 0; i < TASKS; i++)
		records[i] = (struct record){ 0 };
}

/* Visits every index once, out of order, as 773 and TASKS have no common factor. */
static int scrambled(int i)
{
	return i * 773 % TASKS;
}

static void *arm_share(void *pool)
{
	static atomic_int armers;

	for (int i = armers++ % ARMERS; i < TASKS; i += ARMERS)
		chime_at(pool, 1 + scrambled(i), record_run, &records[scrambled(i)]);
	return NULL;
}

MANUAL_TEST(order, timers_start_in_deadline_order_whichever_threads_armed_them)
{
	clear_records();
	on_threads(ARMERS, arm_share, pool);
	advance(pool, TASKS);
	assert_ran_in_order(records, TASKS);
	finish_pool(pool);
}

Test(order, a_backlog_of_overdue_timers_in_many_shards_starts_in_deadline_order)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .shards = ARMERS);
	struct gate gate = { 0 };

	occupy_workers(pool, &gate, 1);
	on_threads(ARMERS, arm_share, pool);
	gate_open(&gate);
	assert_ran_in_order(records, TASKS);
	finish_pool(pool);
}

Test(order, queued_tasks_start_in_the_order_submitted)
{
	struct chime_pool *pool = POOL(.max_workers = 1);

	for (int i = 0; i < TASKS; i++)
		accepted(chime_submit(pool, record_run, &records[i]));
	assert_ran_in_order(records, TASKS);
	finish_pool(pool);
}

MANUAL_TEST(order, equal_deadlines_start_in_the_order_armed)
{
	clear_records();
	/* Used slots first, so that the order cannot come from where the tasks are kept. */
	for (int i = 0; i < TASKS; i++)
		accepted(chime_at(pool, 1 + scrambled(i) % 5, do_nothing, NULL));
	advance(pool, 5);
	for (int i = 0; i < TASKS; i++)
		SCHEDULE(pool, .run = record_run, .arg = &records[i], .delay = 5,
			 .done = i % 3 ? NULL : record_done, .flags = i % 7 ? 0 : CHIME_KEEP);
	advance(pool, 5);
	assert_ran_in_order(records, TASKS);
	finish_pool(pool);
}

MANUAL_TEST(order, cancelling_and_resetting_some_leaves_the_rest_in_order)
{
	static chime_id others[TASKS];

	clear_records();
	for (int i = 0; i < TASKS; i++) {
		accepted(chime_at(pool, 100 + i / 50, record_run, &records[i]));
		others[i] = accepted(chime_at(pool, 100 + i / 50, do_nothing, NULL));
	}
	advance(pool, 1);
	for (int i = 0; i < TASKS; i++) {
		const chime_id id = others[scrambled(i)];

		ASSERT_EQ(i % 3 ? chime_reset_at(pool, id, 50 + i % 120) : chime_cancel(pool, id),
			  0);
	}
	advance(pool, HOUR);
	assert_ran_in_order(records, TASKS);
	finish_pool(pool);
}

Test(order, cancelling_queued_tasks_leaves_the_rest_in_order)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	static chime_id others[TASKS];
	struct gate gate = { 0 };
	atomic_int cancelled_runs = 0;

	occupy_workers(pool, &gate, 1);
	for (int i = 0; i < TASKS; i++) {
		others[i] = accepted(chime_submit(pool, count_run, &cancelled_runs));
		accepted(chime_submit(pool, record_run, &records[i]));
	}
	for (int i = 0; i < TASKS; i++)
		ASSERT_EQ(chime_cancel(pool, others[scrambled(i)]), 0);
	gate_open(&gate);
	assert_ran_in_order(records, TASKS);
	ASSERT_EQ(cancelled_runs, 0);
	finish_pool(pool);
}

MANUAL_TEST(order, reset_timers_start_in_the_order_of_their_new_deadlines)
{
	static chime_id ids[TASKS];

	clear_records();
	for (int i = 0; i < TASKS; i++)
		ids[i] = accepted(chime_at(pool, 10 + scrambled(i), record_run, &records[i]));
	advance(pool, 1);
	for (int i = 0; i < TASKS; i++)
		ASSERT_EQ(chime_reset_at(pool, ids[i], 10 + i), 0);
	advance(pool, HOUR);
	assert_ran_in_order(records, TASKS);
	finish_pool(pool);
}

Test(order, a_delay_of_zero_or_less_buys_no_place_ahead)
{
	struct chime_pool *pool = bare_pool();

	advance(pool, 100);
	accepted(chime_at(pool, 50, record_run, &records[0]));
	accepted(chime_after(pool, 0, record_run, &records[1]));
	accepted(chime_after(pool, -90, record_run, &records[2]));
	accepted(chime_at(pool, 0, record_run, &records[3]));
	accepted(chime_at(pool, -1, record_run, &records[4]));
	accepted(chime_after(pool, INT64_MIN, record_run, &records[5]));
	advance(pool, 0);
	assert_ran_in_order(records, 6);
	finish_pool(pool);
}

Test(order, a_timer_with_no_delay_does_not_pass_tasks_that_wait_in_the_queue)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct gate gate = { 0 };

	occupy_workers(pool, &gate, 1);
	for (int i = 0; i < 100; i++)
		accepted(chime_submit(pool, record_run, &records[i]));
	accepted(chime_after(pool, -HOUR, record_run, &records[100]));
	ASSERT_EQ(chime_reset(pool, chime_after(pool, HOUR, record_run, &records[101]), 0), 0);
	gate_open(&gate);
	assert_ran_in_order(records, 102);
	finish_pool(pool);
}

Test(order, a_deadline_in_the_past_keeps_its_order)
{
	struct chime_pool *pool = bare_pool();

	advance(pool, 100);
	accepted(chime_after(pool, 0, record_run, &records[3]));
	accepted(chime_at(pool, 99, record_run, &records[2]));
	accepted(chime_at(pool, 1, record_run, &records[0]));
	accepted(chime_at(pool, 50, record_run, &records[1]));
	advance(pool, 0);
	assert_ran_in_order(records, 4);
	finish_pool(pool);
}

Test(order, of_the_due_tasks_the_highest_priority_starts_first)
{
	const int levels = CHIME_PRIORITY_MAX - CHIME_PRIORITY_MIN + 1;
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct gate gate = { 0 };

	occupy_workers(pool, &gate, 1);
	for (int i = 0; i < levels; i++) {
		const int rank = i * 7 % levels;

		/* Two a level, which keep their order; timers and queued tasks by turns. */
		for (int twin = 0; twin < 2; twin++)
			SCHEDULE(pool, RECORDED(&records[2 * rank + twin]), .delay = -(rank % 2),
				 .priority = CHIME_PRIORITY_MAX - rank);
	}
	gate_open(&gate);
	assert_ran_in_order(records, 2 * levels);
	finish_pool(pool);
}

MANUAL_TEST(order, priority_counts_only_among_the_tasks_that_are_due)
{
	clear_records();
	SCHEDULE(pool, RECORDED(&records[2]), .delay = 6);
	SCHEDULE(pool, RECORDED(&records[1]), .delay = 6, .priority = CHIME_PRIORITY_MAX);
	SCHEDULE(pool, RECORDED(&records[0]), .delay = 5, .priority = CHIME_PRIORITY_MIN);
	advance(pool, 6);
	assert_ran_in_order(records, 3);
	finish_pool(pool);
}

Test(order, a_higher_priority_overtakes_a_backlog_that_has_begun)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct gate first = { 0 }, second = { 0 };

	occupy_workers(pool, &first, 1);
	accepted(chime_submit(pool, gate_task, &second));
	for (int i = 1; i < 100; i++)
		SCHEDULE(pool, RECORDED(&records[i]));
	gate_open(&first);
	EVENTUALLY(second.arrived);
	SCHEDULE(pool, RECORDED(&records[0]), .priority = 1);
	gate_open(&second);
	assert_ran_in_order(records, 100);
	finish_pool(pool);
}

MANUAL_TEST(order, a_task_keeps_its_priority_across_periods_and_resets)
{
	chime_id id;

	clear_records();
	SCHEDULE(pool, RECORDED(&records[2]), .delay = 10);
	id = SCHEDULE(pool, RECORDED(&records[1]), .delay = 99, .priority = 1);
	SCHEDULE(pool, RECORDED(&records[0]), .delay = 5, .period = 5, .priority = 2);
	ASSERT_EQ(chime_reset(pool, id, 10), 0);
	advance(pool, 10);
	assert_ran_in_order(records, 3);
	finish_pool(pool);
}

static int submit_again(void *pool)
{
	chime_submit(pool, submit_again, pool);
	return 0;
}

static int arm_again(void *pool)
{
	chime_after(pool, 0, arm_again, pool);
	return 0;
}

static int reset_again(void *pool)
{
	chime_reset(pool, chime_self(), 0);
	return 0;
}

/* Beside a task that is always due, a queued task and a timer both get their turn. */
static void assert_none_starves(struct chime_task hog)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct record queued = { 0 }, timer = { 0 };

	hog.arg = pool;
	for (int i = 0; i < 3; i++)
		accepted(chime_schedule(pool, &hog));
	EVENTUALLY(stats_of(pool).runs > 100);
	SCHEDULE(pool, RECORDED(&queued));
	AWAIT_END(&queued, CHIME_COMPLETED, 1);
	if (!hog.period) { /* one that is catching up rightly goes before later deadlines */
		SCHEDULE(pool, RECORDED(&timer), .delay = CHIME_MS);
		AWAIT_END(&timer, CHIME_COMPLETED, 1);
	}
	finish_pool(pool);
}

Test(order, timers_and_queued_tasks_do_not_starve_each_other)
{
	assert_none_starves(TASK(.run = submit_again));
	assert_none_starves(TASK(.run = arm_again));
	assert_none_starves(TASK(.run = reset_again));
	assert_none_starves(TASK(.run = do_nothing, .period = 1));
}

static void *submit_one(void *pool)
{
	chime_submit(pool, record_run, &records[0]);
	return NULL;
}

Test(order, a_busy_shard_does_not_starve_the_queued_tasks_of_other_threads)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .shards = ARMERS);

	for (int i = 0; i < 3; i++)
		accepted(chime_submit(pool, submit_again, pool));
	on_threads(2 * ARMERS, submit_one, pool);
	EVENTUALLY(records[0].runs == 2 * ARMERS);
	finish_pool(pool);
}
