/* SPDX-License-Identifier: MIT */
/* The real clocks, and chime_advance() on the manual one. */
#include "behaviour.h"

#include <time.h>

SUITE(clocks);

static const clockid_t system_clocks[] = {
	[CHIME_CLOCK_MONOTONIC] = CLOCK_MONOTONIC,
	[CHIME_CLOCK_BOOTTIME] = CLOCK_BOOTTIME,
	[CHIME_CLOCK_REALTIME] = CLOCK_REALTIME,
};

Test(clocks, a_real_clock_is_the_systems_and_cannot_be_advanced)
{
	for (int clock = 0; clock < COUNT_OF(system_clocks); clock++) {
		struct chime_pool *pool = POOL(.clock = clock);
		const int64_t before = read_clock(system_clocks[clock]), now = chime_now(pool);

		ASSERT_THAT(now, >=, before);
		ASSERT_THAT(now, <=, read_clock(system_clocks[clock]));
		ASSERT_EQ(chime_advance(pool, 1), -EINVAL);
		finish_pool(pool);
	}
}

/* Arms timers in each way there is, a few microseconds apart, so that early would be tempting. */
static void assert_never_early(struct chime_config config)
{
	struct chime_pool *pool = make_pool(&config);
	struct record records[300];
	int64_t deadlines[COUNT_OF(records)];

	for (int i = 0; i < COUNT_OF(records); i++) {
		const int64_t delay = 1 + i * 23 * CHIME_US;

		records[i] = (struct record){ .pool = pool };
		deadlines[i] = chime_now(pool) + delay;
		if (i % 3 == 0)
			accepted(chime_after(pool, delay, record_run, &records[i]));
		else if (i % 3 == 1)
			accepted(chime_at(pool, deadlines[i], record_run, &records[i]));
		else
			ASSERT_EQ(chime_reset(pool,
					      chime_after(pool, HOUR, record_run, &records[i]),
					      delay),
				  0);
	}
	for (int i = 0; i < COUNT_OF(records); i++) {
		while (config.max_workers == CHIME_ZERO && !records[i].runs)
			ASSERT_THAT(chime_run(pool, PATIENCE, 0), >, 0);
		EVENTUALLY(records[i].runs);
		ASSERT_THAT(records[i].ran_at[0], >=, deadlines[i]);
	}
	finish_pool(pool);
}

Test(clocks, no_timer_is_early_on_any_of_them_with_or_without_workers_or_spin)
{
	for (int i = 0; i < 4 * COUNT_OF(system_clocks); i++)
		assert_never_early((struct chime_config){ .clock = i / 4,
							  .max_workers = i & 1 ? 2 : CHIME_ZERO,
							  .spin = i & 2 ? 200 * CHIME_US : 0 });
}

Test(clocks, the_largest_deadlines_neither_fire_nor_keep_a_worker_awake)
{
	for (int clock = 0; clock < COUNT_OF(system_clocks); clock++) {
		struct chime_pool *pool = POOL(.clock = clock, .max_workers = 1);
		struct record far = { 0 }, near = { 0 };

		accepted(chime_at(pool, INT64_MAX - 1, record_run, &far));
		accepted(chime_after(pool, INT64_MAX - 1, record_run, &far));
		await_quiet();
		SCHEDULE(pool, RECORDED(&near), .delay = CHIME_MS);
		AWAIT_END(&near, CHIME_COMPLETED, 1);
		ASSERT_EQ(far.runs, 0);
		finish_pool(pool);
	}
}

MANUAL_TEST(clocks, the_manual_one_starts_at_zero_and_only_advance_moves_it)
{
	struct record record = { 0 };

	SCHEDULE(pool, RECORDED(&record), .delay = 1);
	linger();
	ASSERT_EQ(chime_advance(pool, -1), -EINVAL);
	advance(pool, 0);
	ASSERT_EQ(chime_now(pool), 0);
	ASSERT_EQ(record.runs, 0);
	advance(pool, HOUR);
	ASSERT_EQ(chime_now(pool), HOUR);
	finish_pool(pool);
}

MANUAL_TEST(clocks, the_manual_one_stops_at_for_ever_where_parked_timers_stay_parked)
{
	struct record last = { 0 }, parked = { 0 };

	SCHEDULE(pool, RECORDED(&last), .delay = CHIME_FOREVER - 1);
	SCHEDULE(pool, RECORDED(&parked), .delay = CHIME_FOREVER);
	advance(pool, 5);
	advance(pool, CHIME_FOREVER);
	ASSERT_EQ(chime_now(pool), CHIME_FOREVER);
	ASSERT_ENDED(&last, CHIME_COMPLETED, 1);
	ASSERT_EQ(parked.runs, 0);
	finish_pool(pool);
}

/* Goes on as a queued task and as a timer by turns. */
static int relay(struct record *record)
{
	if (record->runs < RECORDED_RUNS)
		TRY_SCHEDULE(record->pool, .run = record_run, .arg = record,
			     .delay = record->runs % 2 * 10);
	return 0;
}

MANUAL_TEST(clocks, advance_runs_what_tasks_schedule_on_the_way)
{
	struct record record = { .pool = pool, .action = relay };

	accepted(chime_submit(pool, record_run, &record));
	advance(pool, 10 * (RECORDED_RUNS / 2));
	ASSERT_EQ(record.runs, RECORDED_RUNS);
	for (int i = 0; i < RECORDED_RUNS; i++)
		ASSERT_EQ(record.ran_at[i], (i + 1) / 2 * 10);
	finish_pool(pool);
}

Test(clocks, advance_runs_tasks_on_its_own_thread_only_if_there_are_no_workers)
{
	struct chime_pool *pools[] = { POOL(.clock = CHIME_CLOCK_MANUAL), bare_pool() };

	for (int i = 0; i < 2; i++) {
		struct record record = { 0 };

		SCHEDULE(pools[i], RECORDED(&record), .delay = 1);
		advance(pools[i], 1);
		ASSERT_EQ(ON_THIS_THREAD(record.run_thread), i);
		finish_pool(pools[i]);
	}
}

Test(clocks, advance_is_exact_with_many_workers_that_come_and_go)
{
	struct chime_pool *pool = POOL(.clock = CHIME_CLOCK_MANUAL, .core_workers = CHIME_ZERO,
				       .max_workers = 4, .keep_alive = 50 * CHIME_US);
	struct record records[12];

	for (int i = 0; i < COUNT_OF(records); i++) {
		records[i] = (struct record){ .pool = pool };
		SCHEDULE(pool, RECORDED(&records[i]), .delay = i + 1, .period = i + 1);
	}
	advance(pool, 200);
	for (int i = 0; i < COUNT_OF(records); i++) {
		ASSERT_EQ(records[i].runs, 200 / (i + 1));
		for (int run = 0; run < RECORDED_RUNS; run++)
			ASSERT_EQ(records[i].ran_at[run], (run + 1) * (i + 1));
	}
	ASSERT_EQ(stats_of(pool).lateness_sum, 0);
	finish_pool(pool);
}

MANUAL_TEST(clocks, advance_waits_for_a_run_in_progress_and_for_its_done)
{
	struct gate gates[2] = { 0 };
	struct record record = { .run_gate = &gates[0], .done_gate = &gates[1] };
	struct call runner = CALL(CALL_RUN, .pool = pool); /* refused if there is a worker */
	struct call mover = CALL(CALL_ADVANCE, .pool = pool, .time = 10);

	SCHEDULE(pool, RECORDED(&record));
	start_call(&runner);
	EVENTUALLY(gates[0].arrived);
	start_call(&mover);
	for (int i = 0; i < 2; i++) {
		EVENTUALLY(gates[i].arrived);
		await_quiet();
		ASSERT_EQ(mover.returned, false);
		ASSERT_EQ(chime_now(pool), 0);
		gate_open(&gates[i]);
	}
	ASSERT_EQ(finish_call(&mover), 0);
	ASSERT_EQ(chime_now(pool), 10);
	finish_call(&runner);
	finish_pool(pool);
}

static void *advance_in_steps(void *pool)
{
	for (int i = 0; i < 100; i++)
		chime_advance(pool, 3);
	return NULL;
}

MANUAL_TEST(clocks, advances_from_many_threads_add_up)
{
	atomic_int runs = 0;

	SCHEDULE(pool, .run = count_run, .arg = &runs, .delay = 10, .period = 10);
	on_threads(3, advance_in_steps, pool);
	ASSERT_EQ(chime_now(pool), 900);
	ASSERT_EQ(runs, 90);
	ASSERT_EQ(stats_of(pool).lateness_sum, 0);
	finish_pool(pool);
}
