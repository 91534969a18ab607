/* SPDX-License-Identifier: MIT */
/* Periodic tasks. On the manual clock, a first deadline in the past stands for a stall. */
#include "behaviour.h"

SUITE(periodic);

MANUAL_TEST(periodic, a_fixed_rate_does_not_drift)
{
	struct record record = { .pool = pool };
	const chime_id id = SCHEDULE(pool, RECORDED(&record), .delay = 3, .period = 10);

	for (int i = 0; i < 100; i++)
		advance(pool, 7);
	ASSERT_EQ(record.runs, 70);
	for (int i = 0; i < RECORDED_RUNS; i++)
		ASSERT_EQ(record.ran_at[i], 3 + 10 * i);
	ASSERT_EQ(status_of(pool, id).deadline, 703);
	ASSERT_EQ(record.ends, 0);
	finish_pool(pool);
}

MANUAL_TEST(periodic, with_no_delay_the_first_run_is_at_once)
{
	struct record record = { .pool = pool };

	advance(pool, 5);
	SCHEDULE(pool, RECORDED(&record), .period = 10);
	advance(pool, 10);
	ASSERT_EQ(record.runs, 2);
	ASSERT_EQ(record.ran_at[0], 5);
	ASSERT_EQ(record.ran_at[1], 15);
	finish_pool(pool);
}

struct stall {
	int64_t first; /* the first deadline of a task of period 100, armed at time 1000 */
	uint32_t flags;
	int64_t runs, skipped, next; /* what is expected then */
};

#define ASSERT_STALL(...) assert_stall((struct stall){ __VA_ARGS__ })

static void assert_stall(struct stall stall)
{
	struct chime_pool *pool = bare_pool();
	chime_id id;

	advance(pool, 1000);
	id = SCHEDULE(pool, .run = do_nothing, .delay = stall.first, .period = 100,
		      .flags = CHIME_ABSOLUTE | stall.flags);
	advance(pool, 0);
	ASSERT_EQ(status_of(pool, id).runs, stall.runs);
	ASSERT_EQ(status_of(pool, id).deadline, stall.next);
	ASSERT_EQ(stats_of(pool).skipped_periods, stall.skipped);
	finish_pool(pool);
}

Test(periodic, a_fixed_rate_catches_up_and_keeps_its_phase)
{
	ASSERT_STALL(.first = 105, .runs = 9, .next = 1005);
}

Test(periodic, a_first_deadline_of_zero_or_less_takes_its_phase_from_now)
{
	ASSERT_STALL(.first = 0, .runs = 1, .next = 1100);
	ASSERT_STALL(.first = -7, .runs = 1, .next = 1100);
}

Test(periodic, skip_missed_runs_once_keeps_the_phase_and_counts)
{
	ASSERT_STALL(.first = 105, .flags = CHIME_SKIP_MISSED, .runs = 1, .skipped = 8,
		     .next = 1005);
	ASSERT_STALL(.first = 901, .flags = CHIME_SKIP_MISSED, .runs = 1, .next = 1001);
}

Test(periodic, skip_missed_skips_a_period_that_is_just_reached)
{
	ASSERT_STALL(.first = 900, .flags = CHIME_SKIP_MISSED, .runs = 1, .skipped = 1,
		     .next = 1100);
}

Test(periodic, a_fixed_delay_has_nothing_to_catch_up)
{
	ASSERT_STALL(.first = 105, .flags = CHIME_FIXED_DELAY, .runs = 1, .next = 1100);
}

/* Holds the first run for over @duration. Returns a time just before it ended. */
static int64_t hold_first_run(struct gate *gate, int64_t duration)
{
	int64_t before_end;

	EVENTUALLY(gate->arrived);
	pause_for(duration);
	before_end = real_now();
	gate_open(gate);
	return before_end;
}

Test(periodic, a_fixed_delay_counts_from_the_end_of_the_run)
{
	struct chime_pool *pool = POOL(.core_workers = 2);
	struct gate gate = { 0 };
	struct record record = { .pool = pool, .run_gate = &gate };
	int64_t before_end;

	SCHEDULE(pool, RECORDED(&record), .period = 10 * CHIME_MS, .flags = CHIME_FIXED_DELAY);
	before_end = hold_first_run(&gate, 15 * CHIME_MS);
	EVENTUALLY(record.runs >= 2);
	ASSERT_THAT(record.ran_at[1], >=, before_end + 10 * CHIME_MS);
	finish_pool(pool);
}

Test(periodic, a_fixed_rate_counts_from_the_deadline_however_long_the_run)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct gate gate = { 0 };
	struct record record = { .run_gate = &gate };
	const int64_t first = chime_now(pool);
	const chime_id id = SCHEDULE(pool, RECORDED(&record), .delay = first, .period = HOUR,
				     .flags = CHIME_ABSOLUTE);

	hold_first_run(&gate, CHIME_MS);
	EVENTUALLY(status_of(pool, id).state == CHIME_PENDING);
	ASSERT_EQ(status_of(pool, id).deadline, first + HOUR);
	finish_pool(pool);
}

Test(periodic, every_skips_the_periods_that_a_run_outlasts)
{
	struct chime_pool *pool = POOL(.core_workers = 2);
	struct gate gate = { 0 };
	struct record record = { .run_gate = &gate };

	accepted(chime_every(pool, CHIME_MS, record_run, &record));
	hold_first_run(&gate, 10 * CHIME_MS);
	EVENTUALLY(record.runs >= 2);
	ASSERT_THAT(stats_of(pool).skipped_periods, >=, 10);
	finish_pool(pool);
}

MANUAL_TEST(periodic, every_first_runs_after_a_period_and_outlives_failures)
{
	struct record record = { .pool = pool, .returns = -EIO };

	accepted(chime_every(pool, 10, record_run, &record));
	advance(pool, 35);
	ASSERT_EQ(record.runs, 3);
	ASSERT_EQ(record.ran_at[0], 10);
	finish_pool(pool);
}

struct series {
	chime_id id;	      /* [run] from the first run */
	int count, strangers; /* [run] plain, so that each run must see the last one's writes */
	atomic_int inside, overlaps; /* [any] */
};

static int continue_series(void *arg)
{
	struct series *series = arg;

	series->overlaps += series->inside++ != 0;
	if (!series->id)
		series->id = chime_self();
	series->strangers += series->id != chime_self();
	series->count++;
	series->inside--;
	return series->count < 5000 ? 0 : -1;
}

Test(periodic, runs_keep_one_id_never_overlap_and_see_each_others_writes)
{
	struct chime_pool *pool = POOL(.core_workers = 4, .flags = CHIME_PRESTART);
	struct series series = { 0 };
	const chime_id id = SCHEDULE(pool, .run = continue_series, .arg = &series, .period = 1,
				     .flags = CHIME_KEEP);

	ASSERT_EQ(chime_wait(pool, id, PATIENCE, NULL), CHIME_FAILED);
	ASSERT_EQ(series.id, id);
	ASSERT_EQ(series.strangers, 0);
	ASSERT_EQ(series.overlaps, 0);
	ASSERT_EQ(series.count, 5000);
	ASSERT_EQ(status_of(pool, id).runs, 5000);
	finish_pool(pool);
}

Test(periodic, no_run_starts_while_the_last_is_stuck)
{
	struct chime_pool *pool = POOL(.core_workers = 3, .flags = CHIME_PRESTART);
	struct gate gate = { 0 };
	struct record record = { .run_gate = &gate };
	const chime_id id = HOLD_RUN(pool, &record, .period = CHIME_US);

	ASSERT_EQ(chime_reset(pool, id, 0), 0);
	await_quiet();
	ASSERT_EQ(record.runs, 1);
	open_and_finish(&gate, pool);
}

static int fail_third_run(struct record *record)
{
	return record->runs == 3 ? -EIO : 1;
}

static void note_result(void *context, chime_id id, void *arg, int result)
{
	(void)id;
	(void)arg;
	*(int *)context = result;
}

Test(periodic, a_failed_run_ends_the_series_and_shows_everywhere)
{
	int hook_saw = 0, result = 0;
	struct chime_pool *pool = MANUAL_POOL(.after_run = note_result, .context = &hook_saw);
	struct record record = { .action = fail_third_run };
	const chime_id id = SCHEDULE(pool, RECORDED(&record), .period = 10, .flags = CHIME_KEEP);

	advance(pool, 1000);
	ASSERT_ENDED(&record, CHIME_FAILED, 3);
	ASSERT_EQ(record.result, -EIO);
	ASSERT_EQ(hook_saw, -EIO);
	ASSERT_EQ(chime_wait(pool, id, 0, &result), CHIME_FAILED);
	ASSERT_EQ(result, -EIO);
	ASSERT_EQ(stats_of(pool).failed, 1);
	ASSERT_EQ(stats_of(pool).failed_runs, 1);
	finish_pool(pool);
}

MANUAL_TEST(periodic, ignore_failure_goes_on_and_still_counts_the_failure)
{
	struct record record = { .action = fail_third_run };
	const chime_id id = SCHEDULE(pool, RECORDED(&record), .delay = 10, .period = 10,
				     .flags = CHIME_IGNORE_FAILURE);

	advance(pool, 30);
	ASSERT_EQ(status_of(pool, id).result, -EIO);
	advance(pool, 20);
	ASSERT_EQ(record.runs, 5);
	ASSERT_EQ(stats_of(pool).failed_runs, 1);
	ASSERT_EQ(stats_of(pool).failed, 0);
	finish_pool(pool);
}

MANUAL_TEST(periodic, the_largest_period_parks_the_task_after_one_run)
{
	const uint32_t flags[] = { 0, CHIME_SKIP_MISSED, CHIME_FIXED_DELAY };

	for (int i = 0; i < COUNT_OF(flags); i++) {
		const chime_id id = SCHEDULE(pool, .run = do_nothing, .delay = 5,
					     .period = INT64_MAX, .flags = flags[i]);

		advance(pool, HOUR);
		ASSERT_EQ(status_of(pool, id).runs, 1);
		ASSERT_EQ(status_of(pool, id).deadline, CHIME_FOREVER);
	}
	finish_pool(pool);
}
