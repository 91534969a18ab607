/* SPDX-License-Identifier: MIT */
/* One-shot tasks: their kinds, their ids and their .done. */
#include "behaviour.h"

#include <stdlib.h>

SUITE(schedule);

static bool is_queued(struct chime_task task)
{
	struct chime_pool *pool = bare_pool();
	bool queued;

	task.run = do_nothing;
	queued = status_of(pool, accepted(chime_schedule(pool, &task))).deadline == -1;
	ASSERT_EQ(stats_of(pool).queued, queued);
	finish_pool(pool);
	return queued;
}

Test(schedule, a_delay_a_period_jitter_or_a_timer_flag_makes_a_timer)
{
	ASSERT_EQ(is_queued(TASK(.delay = 1)), false);
	ASSERT_EQ(is_queued(TASK(.delay = -1)), false);
	ASSERT_EQ(is_queued(TASK(.period = 1)), false);
	ASSERT_EQ(is_queued(TASK(.jitter = 1)), false);
	ASSERT_EQ(is_queued(TASK(.flags = CHIME_TIMER)), false);
	ASSERT_EQ(is_queued(TASK(.flags = CHIME_ABSOLUTE)), false);
	ASSERT_EQ(is_queued(TASK(.flags = CHIME_REUSABLE)), false);
}

Test(schedule, any_other_task_is_queued)
{
	ASSERT_EQ(is_queued(TASK(.delay = 0)), true);
	ASSERT_EQ(is_queued(TASK(.slack = 1)), true);
	ASSERT_EQ(is_queued(TASK(.priority = 1)), true);
	ASSERT_EQ(is_queued(TASK(.flags = CHIME_KEEP)), true);
}

Test(schedule, submit_queues_and_after_and_at_make_timers)
{
	struct chime_pool *pool = bare_pool();
	atomic_int runs = 0;

	advance(pool, 100);
	ASSERT_EQ(status_of(pool, chime_submit(pool, count_run, &runs)).deadline, -1);
	ASSERT_EQ(status_of(pool, chime_after(pool, 0, count_run, &runs)).deadline, 100);
	ASSERT_EQ(status_of(pool, chime_after(pool, 150, count_run, &runs)).deadline, 250);
	ASSERT_EQ(status_of(pool, chime_at(pool, 150, count_run, &runs)).deadline, 150);
	ASSERT_EQ(status_of(pool, chime_at(pool, 0, count_run, &runs)).deadline, 100);
	advance(pool, HOUR);
	ASSERT_EQ(runs, 5);
	finish_pool(pool);
}

MANUAL_TEST(schedule, a_timer_runs_at_its_deadline_and_not_a_nanosecond_before)
{
	struct record relative = { 0 }, absolute = { 0 };

	advance(pool, 7);
	SCHEDULE(pool, RECORDED(&relative), .delay = HOUR);
	SCHEDULE(pool, RECORDED(&absolute), .delay = HOUR + 7, .flags = CHIME_ABSOLUTE);
	advance(pool, HOUR - 1);
	ASSERT_EQ(relative.runs + absolute.runs, 0);
	advance(pool, 1);
	ASSERT_ENDED(&relative, CHIME_COMPLETED, 1);
	ASSERT_ENDED(&absolute, CHIME_COMPLETED, 1);
	finish_pool(pool);
}

MANUAL_TEST(schedule, done_gets_the_id_the_end_and_the_result)
{
	const int results[] = { 0, 1, INT32_MAX, -1, -EIO, INT32_MIN };

	for (int i = 0; i < COUNT_OF(results); i++) {
		struct record record = { .returns = results[i] };
		const chime_id id = SCHEDULE(pool, RECORDED(&record), .delay = i % 2);

		advance(pool, 1);
		ASSERT_ENDED(&record, results[i] < 0 ? CHIME_FAILED : CHIME_COMPLETED, 1);
		ASSERT_EQ(record.id, id);
		ASSERT_EQ(record.result, results[i]);
		ASSERT_THAT(pthread_equal(record.run_thread, record.done_thread), !=, 0);
	}
	finish_pool(pool);
}

Test(schedule, done_waits_for_the_run_to_return)
{
	struct chime_pool *pool = POOL(.core_workers = 2);
	struct gate gate = { 0 };
	struct record record = { .run_gate = &gate };

	HOLD_RUN(pool, &record, .delay = 0);
	await_quiet();
	ASSERT_EQ(record.ends, 0);
	open_and_finish(&gate, pool);
	ASSERT_ENDED(&record, CHIME_COMPLETED, 1);
}

MANUAL_TEST(schedule, the_task_is_copied)
{
	struct record record = { .pool = pool };
	struct chime_task task = { RECORDED(&record), .delay = 5 };

	accepted(chime_schedule(pool, &task));
	task = TASK(.delay = 9);
	advance(pool, task.delay);
	ASSERT_ENDED(&record, CHIME_COMPLETED, 1);
	ASSERT_EQ(record.ran_at[0], 5);
	finish_pool(pool);
}

static int compare_ids(const void *a, const void *b)
{
	const chime_id left = *(const chime_id *)a, right = *(const chime_id *)b;

	return (left > right) - (left < right);
}

MANUAL_TEST(schedule, no_id_is_given_twice)
{
	static chime_id ids[50000];

	for (int i = 0; i < COUNT_OF(ids); i++) {
		ids[i] = accepted(chime_after(pool, HOUR, do_nothing, NULL));
		ASSERT_EQ(chime_cancel(pool, ids[i]), 0);
	}
	qsort(ids, COUNT_OF(ids), sizeof(ids[0]), compare_ids);
	for (int i = 1; i < COUNT_OF(ids); i++)
		ASSERT_THAT(ids[i - 1], <, ids[i]);
	finish_pool(pool);
}

MANUAL_TEST(schedule, a_task_learns_its_id_from_chime_self)
{
	struct call self = CALL(CALL_SELF);
	struct record record = { CALLS_IN_RUN(&self) };
	const chime_id id = SCHEDULE(pool, RECORDED(&record));

	advance(pool, 0);
	ASSERT_EQ(result_of(&self), id);
	ASSERT_EQ(chime_self(), 0);
	finish_pool(pool);
}

MANUAL_TEST(schedule, the_largest_delays_never_wrap_or_hold_up_a_due_task)
{
	const int64_t delays[] = { INT64_MAX, INT64_MAX - 1, INT64_MAX - 1000, INT64_MAX / 2 };
	struct record due = { 0 }, far = { 0 };

	advance(pool, 1000);
	for (int i = 0; i < COUNT_OF(delays); i++) {
		const chime_id id = accepted(chime_after(pool, delays[i], record_run, &far));

		ASSERT_THAT(status_of(pool, id).deadline, >=, delays[i]);
		accepted(chime_at(pool, delays[i], record_run, &far));
		SCHEDULE(pool, RECORDED(&far), .delay = delays[i], .jitter = INT64_MAX);
	}
	SCHEDULE(pool, RECORDED(&due), .delay = 1);
	advance(pool, HOUR);
	ASSERT_ENDED(&due, CHIME_COMPLETED, 1);
	ASSERT_EQ(far.runs, 0);
	finish_pool(pool);
}

MANUAL_TEST(schedule, the_smallest_delays_and_deadlines_mean_now)
{
	const int64_t times[] = { 0, -1, -HOUR, INT64_MIN + 1, INT64_MIN };
	atomic_int runs = 0;

	advance(pool, 1000);
	for (int i = 0; i < COUNT_OF(times); i++) {
		accepted(chime_after(pool, times[i], count_run, &runs));
		accepted(chime_at(pool, times[i], count_run, &runs));
	}
	advance(pool, 0);
	ASSERT_EQ(runs, 2 * COUNT_OF(times));
	ASSERT_EQ(stats_of(pool).lateness_sum, 0);
	finish_pool(pool);
}

MANUAL_TEST(schedule, a_parked_timer_runs_only_after_a_reset)
{
	struct record record = { .pool = pool };
	const chime_id id = SCHEDULE(pool, RECORDED(&record), .delay = CHIME_FOREVER);

	advance(pool, HOUR);
	ASSERT_EQ(status_of(pool, id).deadline, CHIME_FOREVER);
	ASSERT_EQ(chime_reset(pool, id, 5), 0);
	advance(pool, HOUR);
	ASSERT_ENDED(&record, CHIME_COMPLETED, 1);
	ASSERT_EQ(record.ran_at[0], HOUR + 5);
	finish_pool(pool);
}

MANUAL_TEST(schedule, a_task_may_schedule_on_another_pool)
{
	struct chime_pool *other = POOL(.max_workers = 1);
	struct record second = { 0 };
	struct call call = CALL(CALL_SCHEDULE, .pool = other, .task = { RECORDED(&second) });
	struct record first = { CALLS_IN_RUN(&call) };

	SCHEDULE(pool, RECORDED(&first));
	advance(pool, 0);
	AWAIT_END(&second, CHIME_COMPLETED, 1);
	ASSERT_EQ(second.id, result_of(&call));
	ASSERT_EQ(stats_of(pool).accepted, 1);
	finish_pool(pool);
	finish_pool(other);
}
