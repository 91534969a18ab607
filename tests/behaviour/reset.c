/* SPDX-License-Identifier: MIT */
/* Moving a deadline, and retrying. */
#include "behaviour.h"

SUITE(reset);

MANUAL_TEST(reset, a_timer_moves_later_or_earlier_and_keeps_its_id)
{
	struct record later = { .pool = pool }, earlier = { .pool = pool };
	const chime_id later_id = SCHEDULE(pool, RECORDED(&later), .delay = 50);
	const chime_id earlier_id = SCHEDULE(pool, RECORDED(&earlier), .delay = 50);

	advance(pool, 10);
	ASSERT_EQ(chime_reset(pool, later_id, 70), 0);
	ASSERT_EQ(chime_reset_at(pool, earlier_id, 20), 0);
	advance(pool, HOUR);
	ASSERT_ENDED(&later, CHIME_COMPLETED, 1);
	ASSERT_ENDED(&earlier, CHIME_COMPLETED, 1);
	ASSERT_EQ(later.ran_at[0], 80);
	ASSERT_EQ(earlier.ran_at[0], 20);
	ASSERT_EQ(later.id, later_id);
	ASSERT_EQ(earlier.id, earlier_id);
	finish_pool(pool);
}

MANUAL_TEST(reset, the_last_of_many_resets_counts)
{
	struct record record = { .pool = pool };
	const chime_id id = SCHEDULE(pool, RECORDED(&record), .delay = 2);
	unsigned int seed = 1;

	for (int i = 0; i < 300; i++) {
		const int64_t delay = i % 10 ? 2 + random_below(&seed, 20) : CHIME_FOREVER;

		ASSERT_EQ(chime_reset(pool, id, delay), 0);
		advance(pool, i % 2);
	}
	ASSERT_EQ(chime_reset_at(pool, id, 600), 0);
	advance(pool, HOUR);
	ASSERT_ENDED(&record, CHIME_COMPLETED, 1);
	ASSERT_EQ(record.ran_at[0], 600);
	finish_pool(pool);
}

Test(reset, every_int64_is_a_valid_delay_or_deadline)
{
	struct chime_pool *pool = bare_pool();
	const chime_id id = accepted(chime_after(pool, HOUR, do_nothing, NULL));
	const struct {
		int64_t time, as_delay, as_deadline;
	} cases[] = {
		{ 0, 100, 100 },
		{ 1, 101, 1 },
		{ INT64_MAX, CHIME_FOREVER, CHIME_FOREVER },
		{ -1, 100, 100 },
		{ INT64_MAX - 1, CHIME_FOREVER, INT64_MAX - 1 },
		{ INT64_MIN, 100, 100 },
	};

	advance(pool, 100);
	for (int i = 0; i < COUNT_OF(cases); i++) {
		ASSERT_EQ(chime_reset(pool, id, cases[i].time), 0);
		ASSERT_EQ(status_of(pool, id).deadline, cases[i].as_delay);
		ASSERT_EQ(chime_reset_at(pool, id, cases[i].time), 0);
		ASSERT_EQ(status_of(pool, id).deadline, cases[i].as_deadline);
	}
	ASSERT_EQ(chime_run(pool, 0, 0), 1);
	finish_pool(pool);
}

Test(reset, an_earlier_deadline_wakes_a_sleeping_worker)
{
	const int64_t delays[] = { HOUR, CHIME_FOREVER };
	struct chime_pool *pool = POOL(.max_workers = 1);

	for (int i = 0; i < COUNT_OF(delays); i++) {
		struct record record = { 0 };
		const chime_id id = SCHEDULE(pool, RECORDED(&record), .delay = delays[i]);

		await_quiet();
		ASSERT_EQ(chime_reset(pool, id, CHIME_MS), 0);
		AWAIT_END(&record, CHIME_COMPLETED, 1);
	}
	finish_pool(pool);
}

Test(reset, an_overdue_timer_that_is_not_yet_claimed_can_be_put_off)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct gate gate = { 0 };
	struct record put_off = { 0 }, next = { 0 };
	chime_id id;

	occupy_workers(pool, &gate, 1);
	id = SCHEDULE(pool, RECORDED(&put_off), .delay = -1);
	SCHEDULE(pool, RECORDED(&next), .delay = CHIME_MS);
	ASSERT_EQ(chime_reset(pool, id, HOUR), 0);
	gate_open(&gate);
	AWAIT_END(&next, CHIME_COMPLETED, 1);
	ASSERT_EQ(put_off.runs, 0);
	finish_pool(pool);
}

MANUAL_TEST(reset, a_periodic_task_goes_on_from_its_new_deadline)
{
	struct record record = { .pool = pool };
	const chime_id id = SCHEDULE(pool, RECORDED(&record), .delay = 10, .period = 10);

	advance(pool, 10);
	ASSERT_EQ(chime_reset(pool, id, 33), 0);
	advance(pool, 43);
	ASSERT_EQ(record.runs, 3);
	ASSERT_EQ(record.ran_at[1], 43);
	ASSERT_EQ(record.ran_at[2], 53);
	finish_pool(pool);
}

Test(reset, during_a_periodic_run_it_sets_the_run_after)
{
	const uint32_t flags[] = { 0, CHIME_SKIP_MISSED, CHIME_FIXED_DELAY };

	for (int i = 0; i < COUNT_OF(flags); i++) {
		struct chime_pool *pool = POOL(.max_workers = 1, .clock = CHIME_CLOCK_MANUAL);
		struct gate gate = { 0 };
		struct record record = { .pool = pool, .run_gate = &gate };
		const chime_id id = HOLD_RUN(pool, &record, .period = 10, .flags = flags[i]);

		ASSERT_EQ(chime_reset(pool, id, 33), 0);
		gate_open(&gate);
		advance(pool, 43);
		ASSERT_EQ(record.runs, 3);
		ASSERT_EQ(record.ran_at[1], 33);
		ASSERT_EQ(record.ran_at[2], 43);
		finish_pool(pool);
	}
}

Test(reset, it_is_too_late_during_the_only_run)
{
	struct chime_pool *pool = POOL(.core_workers = 2);
	struct gate gate = { 0 };
	struct record timer = { .run_gate = &gate }, queued = { .run_gate = &gate };

	ASSERT_EQ(chime_reset(pool, HOLD_RUN(pool, &timer, .delay = 1), 0), -EBUSY);
	ASSERT_EQ(chime_reset_at(pool, HOLD_RUN(pool, &queued, .delay = 0), 0), -EBUSY);
	gate_open(&gate);
	AWAIT_END(&timer, CHIME_COMPLETED, 1);
	AWAIT_END(&queued, CHIME_COMPLETED, 1);
	finish_pool(pool);
}

MANUAL_TEST(reset, a_task_is_not_revived_by_its_done_or_by_being_kept)
{
	struct call call = CALL(CALL_RESET, .pool = pool, .time = 1);
	struct record record = { CALLS_IN_DONE(&call) };
	const chime_id id = SCHEDULE(pool, RECORDED(&record), .delay = 1, .flags = CHIME_KEEP);

	advance(pool, HOUR);
	ASSERT_EQ(result_of(&call), -ENOENT);
	ASSERT_EQ(chime_reset(pool, id, 1), -ENOENT);
	ASSERT_ENDED(&record, CHIME_COMPLETED, 1);
	finish_pool(pool);
}

Test(reset, a_task_cancelled_during_its_run_cannot_be_reset_even_by_itself)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct gate gate = { 0 };
	struct call own = CALL(CALL_RESET, .pool = pool);
	struct record record = { .run_gate = &gate, CALLS_IN_RUN(&own) };
	const chime_id id = HOLD_RUN(pool, &record, .period = HOUR);

	ASSERT_EQ(chime_cancel(pool, id), -EBUSY);
	ASSERT_EQ(chime_reset(pool, id, 0), -ENOENT);
	gate_open(&gate);
	ASSERT_EQ(result_of(&own), -ENOENT);
	AWAIT_END(&record, CHIME_CANCELLED, 1);
	finish_pool(pool);
}

Test(reset, a_task_that_waits_in_the_queue_has_no_deadline_to_move)
{
	struct chime_pool *pool = bare_pool();
	const chime_id id = accepted(chime_submit(pool, do_nothing, NULL));

	ASSERT_EQ(chime_reset(pool, id, 5), -EINVAL);
	ASSERT_EQ(chime_reset_at(pool, id, 5), -EINVAL);
	ASSERT_EQ(chime_run(pool, 0, 0), 1);
	finish_pool(pool);
}

static int back_off_until_fourth_run(struct record *record)
{
	if (record->runs == 4)
		return 42;
	chime_reset(record->pool, chime_self(), 5 << record->runs);
	return record->returns;
}

MANUAL_TEST(reset, any_task_retries_by_resetting_itself_whatever_it_returns)
{
	for (int i = 0; i < 4; i++) {
		struct record record = { .pool = pool,
					 .action = back_off_until_fourth_run,
					 .returns = i < 2 ? -EIO : 0 };
		const int64_t start = chime_now(pool);

		SCHEDULE(pool, RECORDED(&record), .flags = i % 2 ? CHIME_TIMER : 0);
		advance(pool, 1000);
		ASSERT_ENDED(&record, CHIME_COMPLETED, 4);
		ASSERT_EQ(record.result, 42);
		ASSERT_EQ(record.ran_at[3], start + 10 + 20 + 40);
	}
	ASSERT_EQ(stats_of(pool).failed_runs, 2 * 3);
	finish_pool(pool);
}

MANUAL_TEST(reset, a_retry_spares_a_periodic_task_only_for_that_run)
{
	struct call retry = CALL(CALL_RESET, .pool = pool, .time = 3);
	struct record record = { .pool = pool, .returns = -EIO, CALLS_IN_RUN(&retry) };

	SCHEDULE(pool, RECORDED(&record), .period = 100);
	advance(pool, 1000);
	ASSERT_ENDED(&record, CHIME_FAILED, 2);
	ASSERT_EQ(record.ran_at[1], 3);
	finish_pool(pool);
}

Test(reset, a_reset_from_another_thread_does_not_spare_a_failing_task)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct gate gate = { 0 };
	struct record record = { .run_gate = &gate, .returns = -EIO };

	ASSERT_EQ(chime_reset(pool, HOLD_RUN(pool, &record, .period = HOUR), 0), 0);
	gate_open(&gate);
	AWAIT_END(&record, CHIME_FAILED, 1);
	finish_pool(pool);
}

Test(reset, a_queued_task_that_retries_is_a_timer_from_then_on)
{
	struct chime_pool *pool = MANUAL_POOL(.queue_capacity = 1);
	struct call retry = CALL(CALL_RESET, .pool = pool, .time = 50);
	struct record record = { .pool = pool, .returns = 3, CALLS_IN_RUN(&retry) };
	const chime_id id = SCHEDULE(pool, RECORDED(&record));

	advance(pool, 0);
	ASSERT_EQ(status_of(pool, id).deadline, 50);
	ASSERT_EQ(status_of(pool, id).runs, 1);
	ASSERT_EQ(status_of(pool, id).result, 3);
	ASSERT_EQ(stats_of(pool).queued, 0);
	accepted(chime_submit(pool, do_nothing, NULL));
	ASSERT_EQ(chime_reset(pool, id, 20), 0);
	advance(pool, 100);
	ASSERT_ENDED(&record, CHIME_COMPLETED, 2);
	ASSERT_EQ(record.ran_at[1], 20);
	finish_pool(pool);
}

static int retry_then_hold(struct record *record)
{
	if (record->runs == 1)
		chime_reset(record->pool, chime_self(), 50);
	gate_pass(record->context);
	return 0;
}

Test(reset, a_retry_can_be_moved_or_cancelled_before_the_run_returns)
{
	struct chime_pool *pool = POOL(.core_workers = 2, .clock = CHIME_CLOCK_MANUAL);
	struct gate gate = { 0 };
	struct record moved = { .pool = pool, .action = retry_then_hold, .context = &gate };
	struct record cancelled = { .pool = pool, .action = retry_then_hold, .context = &gate };
	const chime_id moved_id = SCHEDULE(pool, RECORDED(&moved));
	const chime_id cancelled_id = SCHEDULE(pool, RECORDED(&cancelled));

	EVENTUALLY(gate.arrived == 2);
	ASSERT_EQ(chime_reset(pool, moved_id, 70), 0);
	ASSERT_EQ(chime_cancel(pool, cancelled_id), -EBUSY);
	gate_open(&gate);
	advance(pool, 100);
	ASSERT_ENDED(&moved, CHIME_COMPLETED, 2);
	ASSERT_EQ(moved.ran_at[1], 70);
	ASSERT_ENDED(&cancelled, CHIME_CANCELLED, 1);
	finish_pool(pool);
}
