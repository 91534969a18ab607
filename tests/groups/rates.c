/* SPDX-License-Identifier: MIT */
/* .interval and .burst. */
#include "starting.h"

SUITE(rates);

/* Members that share one record, and so one list of times. */
static void add_members(struct chime_pool *pool, chime_id group, struct record *starts, int count)
{
	for (int i = 0; i < count; i++)
		SCHEDULE(pool, record_run, starts, .group = group);
}

#define ASSERT_STARTS(record, ...)                                                                 \
	do {                                                                                       \
		const int64_t times_[] = { __VA_ARGS__ };                                          \
		ASSERT_EQ((record)->runs, COUNT_OF(times_));                                       \
		for (int i_ = 0; i_ < COUNT_OF(times_); i_++)                                      \
			ASSERT_EQ((record)->ran_at[i_], times_[i_]);                               \
	} while (0)

MANUAL_TEST(rates, are_exact_on_the_manual_clock_and_a_lull_earns_nothing)
{
	const chime_id group = GROUP(pool, .interval = 10);
	struct record starts = { .pool = pool };

	add_members(pool, group, &starts, 3);
	advance(pool, 9);
	ASSERT_EQ(chime_wait_idle(pool, PATIENCE), 0);
	ASSERT_MEMBERS(pool, group, 0, 2);
	ASSERT_THAT(chime_next_deadline(pool), <=, 10);
	advance(pool, 16);
	add_members(pool, group, &starts, 1);
	advance(pool, 978);
	add_members(pool, group, &starts, 2);
	advance(pool, HOUR);
	ASSERT_STARTS(&starts, 0, 10, 20, 30, 1003, 1013);
	finish_groups(pool);
}

MANUAL_TEST(rates, a_burst_comes_back_one_start_in_each_interval)
{
	const chime_id group = GROUP(pool, .interval = 10, .burst = 3);
	struct record starts = { .pool = pool };

	add_members(pool, group, &starts, 5);
	advance(pool, 45);
	add_members(pool, group, &starts, 3);
	advance(pool, 955);
	add_members(pool, group, &starts, 4);
	advance(pool, HOUR);
	ASSERT_STARTS(&starts, 0, 0, 0, 10, 20, 45, 45, 50, 1000, 1000, 1000, 1010);
	finish_groups(pool);
}

MANUAL_TEST(rates, only_a_first_run_is_a_start_and_an_inner_group_is_one)
{
	const chime_id group = GROUP(pool, .interval = 10);
	struct request request = { .record.pool = pool, .suspensions = 2, .timeout = 1 };
	struct record ticks = { .pool = pool }, steps = ticks, last = ticks;

	SCHEDULE(pool, REQUEST(&request), .group = group);
	add_members(pool, GROUP(pool, .group = group), &steps, 3);
	SCHEDULE(pool, RECORDED(&ticks), .group = group, .delay = 1, .period = 4,
		 .flags = CHIME_FIXED_DELAY);
	SCHEDULE(pool, RECORDED(&last), .group = group, .delay = 2);
	advance(pool, 30);
	ASSERT_STARTS(&request.record, 0, 1, 2);
	ASSERT_STARTS(&steps, 10, 10, 10);
	ASSERT_STARTS(&ticks, 20, 24, 28);
	ASSERT_STARTS(&last, 30);
	finish_groups(pool);
}

MANUAL_TEST(rates, nest)
{
	const chime_id outer = GROUP(pool, .interval = 100);
	struct record starts = { .pool = pool };

	for (int i = 0; i < 2; i++)
		add_members(pool, GROUP(pool, .group = outer, .interval = 7, .burst = 2), &starts,
			    3);
	advance(pool, HOUR);
	ASSERT_STARTS(&starts, 0, 0, 7, 100, 100, 107);
	finish_groups(pool);
}

MANUAL_TEST(rates, a_member_needs_both_the_rate_and_max_active)
{
	const chime_id group = GROUP(pool, .interval = 10, .max_active = 1);
	struct request slow = { .suspensions = 1, .timeout = 25 };
	struct record starts = { .pool = pool };

	SCHEDULE(pool, REQUEST(&slow), .group = group);
	add_members(pool, group, &starts, 2);
	advance(pool, HOUR);
	ASSERT_STARTS(&starts, 25, 35);
	finish_groups(pool);
}

MANUAL_TEST(rates, one_that_is_refused_or_cancelled_while_it_waits_uses_no_start)
{
	const chime_id group = GROUP(pool, .interval = 10, .max_waiting = 2);
	struct record starts = { .pool = pool };
	chime_id id;

	add_members(pool, group, &starts, 1);
	id = SCHEDULE(pool, record_run, &starts, .group = group);
	add_members(pool, group, &starts, 1);
	ASSERT_EQ(TRY_SCHEDULE(pool, record_run, &starts, .group = group), -EAGAIN);
	ASSERT_EQ(chime_cancel(pool, id), 0);
	advance(pool, 10);
	SET_LIMITS(pool, group, .interval = 10, .max_waiting = CHIME_ZERO);
	advance(pool, 9);
	ASSERT_EQ(TRY_SCHEDULE(pool, record_run, &starts, .group = group), -EAGAIN);
	advance(pool, 1);
	add_members(pool, group, &starts, 1);
	advance(pool, HOUR);
	ASSERT_STARTS(&starts, 0, 10, 20);
	finish_groups(pool);
}

MANUAL_TEST(rates, a_new_one_holds_at_once_and_setting_it_again_gives_no_start)
{
	const chime_id group = GROUP(pool, .interval = HOUR);
	struct record starts = { .pool = pool };

	add_members(pool, group, &starts, 8);
	SET_LIMITS(pool, group, .interval = 10);
	advance(pool, 15);
	SET_LIMITS(pool, group, .interval = 10);
	advance(pool, 5);
	SET_LIMITS(pool, group, .interval = 100);
	advance(pool, 100);
	SET_LIMITS(pool, group, .interval = 100, PAUSED);
	advance(pool, 880);
	SET_LIMITS(pool, group, .interval = 100);
	advance(pool, 1);
	SET_LIMITS(pool, group, .max_active = 9);
	advance(pool, 0);
	ASSERT_STARTS(&starts, 0, 10, 20, 120, 1000, 1001, 1001, 1001);
	finish_groups(pool);
}

MANUAL_TEST(rates, can_be_given_to_a_group_that_had_none)
{
	const chime_id group = GROUP(pool, PAUSED);
	struct record starts = { .pool = pool };

	add_members(pool, group, &starts, 4);
	SET_LIMITS(pool, group, .interval = 10, .burst = 2);
	advance(pool, HOUR);
	ASSERT_STARTS(&starts, 0, 0, 10, 20);
	finish_groups(pool);
}

MANUAL_TEST(rates, the_largest_numbers_do_not_wrap)
{
	const struct {
		int64_t interval;
		int32_t burst, starts;
	} cases[] = { { CHIME_FOREVER, 1, 1 },	   { CHIME_FOREVER - 1, 1, 1 },
		      { CHIME_FOREVER / 5, 4, 4 }, { CHIME_FOREVER / 2, 4, 4 },
		      { CHIME_FOREVER, 3, 3 },	   { 100 * HOUR, INT32_MAX, 9 },
		      { 1, INT32_MAX, 9 } };

	for (int i = 0; i < COUNT_OF(cases); i++) {
		const chime_id group =
			GROUP(pool, .interval = cases[i].interval, .burst = cases[i].burst);
		struct record starts = { 0 };

		add_members(pool, group, &starts, 9);
		advance(pool, HOUR);
		ASSERT_EQ(starts.runs, cases[i].starts);
		ASSERT_EQ(chime_cancel(pool, group), 0);
	}
	finish_groups(pool);
}

MANUAL_TEST(rates, hold_while_the_pool_drains)
{
	struct record starts = { .pool = pool }, end = { 0 };

	add_members(pool, GROUP(pool, WATCHED(&end), .interval = 10), &starts, 3);
	GROUP(pool, .interval = HOUR);
	ASSERT_EQ(chime_shutdown(pool, CHIME_DROP_DELAYED), 0);
	advance(pool, 20);
	ASSERT_STARTS(&starts, 0, 10, 20);
	ASSERT_OUTCOME(&end, CHIME_COMPLETED, 0);
	ASSERT_EQ(chime_await_termination(pool, PATIENCE), 0);
	finish_groups(pool);
}

static void count_taken(void *taken, const struct chime_task *task)
{
	(void)task;
	count_run(taken);
}

static int count_visit(void *visits, chime_id id, const struct chime_task *task,
		       const struct chime_status *status)
{
	(void)id, (void)task, (void)status;
	return count_run(visits);
}

static void count_hook(void *calls, chime_id id, void *arg)
{
	(void)id, (void)arg;
	count_run(calls);
}

Test(rates, their_timer_is_in_no_count_hook_or_limit)
{
	atomic_int hooks = 0, visits = 0, taken = 0;
	struct chime_pool *pool =
		MANUAL_POOL(.max_tasks = 4, .context = &hooks, .before_run = count_hook);
	struct record starts = { 0 };
	struct chime_stats stats;

	add_members(pool, GROUP(pool, .interval = 10), &starts, 4);
	advance(pool, 10);
	stats = stats_of(pool);
	ASSERT_EQ(stats.accepted, 4);
	ASSERT_EQ(stats.pending, 2);
	ASSERT_EQ(stats.queued, 2);
	ASSERT_EQ(stats.runs, 2);
	ASSERT_EQ(stats.groups, 1);
	ASSERT_EQ(stats.lateness[0], 0);
	ASSERT_EQ(hooks, 2);
	ASSERT_EQ(chime_for_each(pool, count_visit, &visits), 0);
	ASSERT_EQ(visits, 2);
	ASSERT_EQ(chime_shutdown_now(pool, count_taken, &taken), 2);
	ASSERT_EQ(taken, 2);
	finish_groups(pool);
}

/* As for any timer that is cancelled, the deadline that was announced may still come. */
Test(rates, their_timer_is_not_armed_again_once_nothing_waits)
{
	for (int way = 0; way < 3; way++) {
		struct chime_pool *pool = bare_pool();
		const chime_id group = GROUP(pool, .interval = HOUR);
		chime_id id;

		SCHEDULE(pool, do_nothing, .group = group);
		id = SCHEDULE(pool, do_nothing, .group = group);
		if (way == 1)
			ASSERT_EQ(chime_cancel(pool, id), 0);
		if (way == 2)
			SET_LIMITS(pool, group, .interval = HOUR, .burst = 2);
		advance(pool, HOUR);
		ASSERT_THAT(chime_run(pool, 0, 0), >=, 0);
		ASSERT_EQ(stats_of(pool).pending, 0);
		ASSERT_EQ(chime_next_deadline(pool), CHIME_FOREVER);
		finish_groups(pool);
	}
}

Test(rates, no_start_is_early_on_a_real_clock)
{
	const struct chime_config configs[] = {
		{ 0 },
		{ .max_workers = 1, .slack = CHIME_MS },
		{ .max_workers = 1, .core_workers = CHIME_ZERO, .keep_alive = 1 },
		{ .max_workers = 2, .clock = CHIME_CLOCK_REALTIME },
	};

	for (int i = 0; i < COUNT_OF(configs); i++) {
		struct chime_pool *pool = make_pool(&configs[i]);
		const chime_id group = GROUP(pool, .interval = CHIME_MS, .burst = 2,
					     .max_running = 1, .flags = CHIME_KEEP);
		const int64_t start = chime_now(pool);
		struct record starts = { .pool = pool };

		add_members(pool, group, &starts, 8);
		ASSERT_EQ(close_and_wait(pool, group), CHIME_COMPLETED);
		for (int run = 2; run < 8; run++)
			ASSERT_THAT(starts.ran_at[run] - start, >=, (run - 1) * CHIME_MS);
		finish_groups(pool);
	}
}

Test(rates, members_that_a_busy_pool_let_in_late_do_not_bunch_up)
{
	struct chime_pool *pool = WORKERS(1);
	const chime_id group = GROUP(pool, .interval = CHIME_MS, .flags = CHIME_KEEP);
	struct record starts = { .pool = pool };
	struct gate gate = { 0 };
	int64_t opened, waiting;

	occupy_workers(pool, &gate, 1);
	add_members(pool, group, &starts, 10);
	linger();
	opened = chime_now(pool);
	waiting = status_of(pool, group).waiting;
	gate_open(&gate);
	ASSERT_EQ(close_and_wait(pool, group), CHIME_COMPLETED);
	ASSERT_THAT(starts.ran_at[9] - opened, >=, (waiting - 1) * CHIME_MS);
	finish_groups(pool);
}
