/* SPDX-License-Identifier: MIT */
/* When workers leave, and changing the numbers on a live pool. */
#include "behaviour.h"

SUITE(retirement);

static struct tally tally;

#define COUNTED_POOL(...) POOL(TALLIED(&tally), __VA_ARGS__)

/* Makes @count workers busy, and lets them go. Returns a time just before they were idle. */
static int64_t use_workers(struct chime_pool *pool, int count)
{
	struct gate gate = { 0 };
	int64_t before_idle;

	occupy_workers(pool, &gate, count);
	before_idle = real_now();
	gate_open(&gate);
	await_rest(pool);
	return before_idle;
}

static void assert_settles_at(struct chime_pool *pool, int workers)
{
	EVENTUALLY(tally.starts - tally.stops == workers);
	linger();
	await_quiet();
	ASSERT_EQ(stats_of(pool).workers, workers);
}

static void assert_still_works(struct chime_pool *pool)
{
	struct record queued = { 0 }, timer = { 0 };

	SCHEDULE(pool, RECORDED(&queued));
	AWAIT_END(&queued, CHIME_COMPLETED, 1);
	SCHEDULE(pool, RECORDED(&timer), .delay = 2 * CHIME_MS);
	AWAIT_END(&timer, CHIME_COMPLETED, 1);
	finish_pool(pool);
}

Test(retirement, a_worker_above_the_core_retires_after_keep_alive_and_not_before)
{
	struct chime_pool *pool =
		COUNTED_POOL(.core_workers = 1, .max_workers = 2, .keep_alive = 30 * CHIME_MS);
	const int64_t before_idle = use_workers(pool, 2);

	assert_settles_at(pool, 1);
	ASSERT_THAT(tally.last_stop - before_idle, >=, 30 * CHIME_MS);
	assert_still_works(pool);
}

Test(retirement, workers_that_time_out_together_leave_the_core)
{
	struct chime_pool *pool =
		COUNTED_POOL(.core_workers = 2, .max_workers = 8, .keep_alive = CHIME_MS);

	use_workers(pool, 8);
	assert_settles_at(pool, 2);
	ASSERT_EQ(stats_of(pool).peak_workers, 8);
	assert_still_works(pool);
}

Test(retirement, the_default_keep_alive_is_long)
{
	struct chime_pool *pool = COUNTED_POOL(.core_workers = 1, .max_workers = 3);

	use_workers(pool, 3);
	assert_settles_at(pool, 3);
	finish_pool(pool);
}

Test(retirement, core_timeout_empties_the_pool_and_work_fills_it_again)
{
	struct chime_pool *pool = COUNTED_POOL(.core_workers = 3, .keep_alive = CHIME_MS,
					       .flags = CHIME_CORE_TIMEOUT);

	use_workers(pool, 3);
	assert_settles_at(pool, 0);
	assert_still_works(pool);
}

Test(retirement, a_keep_alive_of_chime_zero_keeps_no_idle_worker)
{
	struct chime_pool *pool = COUNTED_POOL(.core_workers = CHIME_ZERO, .max_workers = 3,
					       .keep_alive = CHIME_ZERO);

	use_workers(pool, 3);
	assert_settles_at(pool, 0);
	assert_still_works(pool);
}

Test(retirement, keep_alive_is_in_real_time_on_every_clock)
{
	for (uint32_t clock = CHIME_CLOCK_MONOTONIC; clock <= CHIME_CLOCK_MANUAL; clock++) {
		struct chime_pool *pool = COUNTED_POOL(.core_workers = CHIME_ZERO,
						       .keep_alive = 5 * CHIME_MS, .clock = clock);
		const int64_t before_idle = use_workers(pool, 1);

		EVENTUALLY(tally.stops == tally.starts);
		ASSERT_THAT(tally.last_stop - before_idle, >=, 5 * CHIME_MS);
		finish_pool(pool);
	}
}

static void assert_last_worker_stays_for(int64_t delay)
{
	struct chime_pool *pool = COUNTED_POOL(.core_workers = CHIME_ZERO, .keep_alive = CHIME_MS);
	struct record record = { 0 };
	const chime_id id = SCHEDULE(pool, RECORDED(&record), .delay = delay);

	assert_settles_at(pool, 1);
	ASSERT_EQ(tally.starts, 1);
	ASSERT_EQ(chime_reset(pool, id, 0), 0);
	AWAIT_END(&record, CHIME_COMPLETED, 1);
	assert_settles_at(pool, 0);
	finish_pool(pool);
}

Test(retirement, the_last_worker_stays_for_a_far_timer)
{
	assert_last_worker_stays_for(HOUR);
}

Test(retirement, the_last_worker_stays_for_a_parked_timer)
{
	assert_last_worker_stays_for(CHIME_FOREVER);
}

Test(retirement, the_last_worker_is_not_replaced_between_the_runs_of_a_periodic_task)
{
	struct chime_pool *pool = COUNTED_POOL(.core_workers = CHIME_ZERO, .keep_alive = CHIME_US);
	atomic_int runs = 0;

	accepted(chime_every(pool, CHIME_MS, count_run, &runs));
	EVENTUALLY(runs >= 40);
	ASSERT_EQ(tally.starts, 1);
	finish_pool(pool);
}

Test(retirement, retiring_workers_leave_someone_to_watch_the_timers)
{
	struct chime_pool *pool =
		POOL(.core_workers = CHIME_ZERO, .max_workers = 4, .keep_alive = CHIME_MS);
	struct gate gate = { 0 };
	struct record record = { 0 };

	occupy_workers(pool, &gate, 4);
	SCHEDULE(pool, RECORDED(&record), .delay = 30 * CHIME_MS);
	gate_open(&gate);
	AWAIT_END(&record, CHIME_COMPLETED, 1);
	finish_pool(pool);
}

/* Asserts that four of six stuck tasks run, in a pool of one worker that is then resized. */
static void assert_grows_to_four(struct chime_pool *pool, int64_t delay, int core, int max)
{
	struct gate gate = { 0 };

	occupy_workers(pool, &gate, 1);
	for (int i = 0; i < 5; i++)
		SCHEDULE(pool, .run = gate_task, .arg = &gate, .delay = delay);
	ASSERT_EQ(chime_resize(pool, core, max), 0);
	assert_arrivals(&gate, 4);
	open_and_finish(&gate, pool);
}

Test(retirement, a_larger_core_starts_workers_for_what_waits)
{
	struct chime_pool *pool =
		POOL(.core_workers = 1, .max_workers = 8, .flags = CHIME_QUEUE_FIRST);

	assert_grows_to_four(pool, 0, 4, 8);
}

Test(retirement, a_larger_maximum_starts_workers_for_what_waits)
{
	assert_grows_to_four(POOL(.max_workers = 1), 0, 1, 4);
	assert_grows_to_four(POOL(.max_workers = 1), -1, 1, 4);
}

Test(retirement, a_smaller_maximum_retires_sleeping_workers_at_once)
{
	struct chime_pool *pool = COUNTED_POOL(.core_workers = 5, .keep_alive = HOUR);

	use_workers(pool, 5);
	accepted(chime_after(pool, HOUR, do_nothing, NULL));
	ASSERT_EQ(chime_resize(pool, 1, 2), 0);
	assert_settles_at(pool, 2);
	ASSERT_EQ(chime_resize(pool, 0, 1), 0);
	assert_settles_at(pool, 1);
	assert_still_works(pool);
}

Test(retirement, a_smaller_maximum_lets_busy_workers_finish_first)
{
	struct chime_pool *pool = COUNTED_POOL(.core_workers = 4, .keep_alive = HOUR);
	struct gate gate = { 0 };

	occupy_workers(pool, &gate, 4);
	ASSERT_EQ(chime_resize(pool, 1, 1), 0);
	assert_settles_at(pool, 4);
	gate_open(&gate);
	assert_settles_at(pool, 1);
	assert_still_works(pool);
}

Test(retirement, a_smaller_core_puts_sleeping_workers_on_keep_alive)
{
	struct chime_pool *pool = COUNTED_POOL(.core_workers = 3, .keep_alive = CHIME_MS);

	use_workers(pool, 3);
	ASSERT_EQ(chime_resize(pool, 0, 3), 0);
	assert_settles_at(pool, 0);
	assert_still_works(pool);
}

Test(retirement, a_shorter_keep_alive_reaches_sleeping_workers)
{
	struct chime_pool *pool =
		COUNTED_POOL(.core_workers = 2, .max_workers = 4, .keep_alive = HOUR);

	use_workers(pool, 4);
	ASSERT_EQ(chime_set_keep_alive(pool, CHIME_MS, false), 0);
	assert_settles_at(pool, 2);
	ASSERT_EQ(chime_set_keep_alive(pool, CHIME_MS, true), 0);
	assert_settles_at(pool, 0);
	assert_still_works(pool);
}

Test(retirement, keep_alive_can_be_lengthened_and_core_timeout_turned_off)
{
	struct chime_pool *pool = COUNTED_POOL(.core_workers = 1, .max_workers = 2,
					       .keep_alive = CHIME_MS, .flags = CHIME_CORE_TIMEOUT);

	ASSERT_EQ(chime_set_keep_alive(pool, CHIME_FOREVER, true), 0);
	use_workers(pool, 2);
	assert_settles_at(pool, 2);
	ASSERT_EQ(chime_set_keep_alive(pool, CHIME_MS, false), 0);
	assert_settles_at(pool, 1);
	finish_pool(pool);
}

Test(retirement, bad_numbers_change_nothing)
{
	struct chime_pool *pool = COUNTED_POOL(.core_workers = 2);

	use_workers(pool, 2);
	ASSERT_EQ(chime_resize(pool, -1, 1), -EINVAL);
	ASSERT_EQ(chime_resize(pool, 0, 0), -EINVAL);
	ASSERT_EQ(chime_resize(pool, 0, -1), -EINVAL);
	ASSERT_EQ(chime_resize(pool, 2, 1), -EINVAL);
	ASSERT_EQ(chime_set_keep_alive(pool, -1, true), -EINVAL);
	assert_settles_at(pool, 2);
	finish_pool(pool);
}
