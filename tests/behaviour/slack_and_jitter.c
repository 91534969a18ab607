/* SPDX-License-Identifier: MIT */
/* Slack and jitter. */
#include "behaviour.h"

#include <sys/wait.h>
#include <unistd.h>

SUITE(slack_and_jitter);

#define TIMER_AT(pool, deadline, ...)                                                              \
	SCHEDULE(pool, .run = do_nothing, .delay = (deadline), .flags = CHIME_ABSOLUTE, __VA_ARGS__)

static void assert_due_within(struct chime_pool *pool, chime_id id, int64_t from, int64_t width)
{
	ASSERT_THAT(status_of(pool, id).deadline, >=, from);
	ASSERT_THAT(status_of(pool, id).deadline - from, <=, width);
}

Test(slack_and_jitter, slack_and_jitter_only_delay_and_by_no_more_than_they_say)
{
	struct chime_pool *pool = POOL(.max_workers = CHIME_ZERO);
	unsigned int seed = 1;

	for (int i = 0; i < 3000; i++) {
		const int64_t deadline = chime_now(pool) + HOUR;
		const int64_t slack = i % 3 == 0 ? 0 : random_below(&seed, 2 << i % 29);
		const int64_t jitter = i % 3 == 1 ? 0 : random_below(&seed, 2 << i % 23);
		const chime_id id = TIMER_AT(pool, deadline, .slack = slack, .jitter = jitter);

		assert_due_within(pool, id, deadline, slack + jitter);
		ASSERT_EQ(chime_reset_at(pool, id, deadline + HOUR), 0);
		assert_due_within(pool, id, deadline + HOUR, slack + jitter);
	}
	finish_pool(pool);
}

Test(slack_and_jitter, the_largest_slack_and_jitter_do_not_wrap)
{
	struct chime_pool *pool = POOL(.max_workers = CHIME_ZERO);
	const int64_t deadlines[] = { chime_now(pool) + HOUR, INT64_MAX / 2 + 5, INT64_MAX - 1 };

	for (int i = 0; i < 4 * COUNT_OF(deadlines); i++) {
		const chime_id id = TIMER_AT(pool, deadlines[i / 4], .slack = i & 1 ? INT64_MAX : 0,
					     .jitter = i & 2 ? INT64_MAX : 0);

		assert_due_within(pool, id, deadlines[i / 4], INT64_MAX);
	}
	ASSERT_EQ(chime_run(pool, 0, 0), 0);
	finish_pool(pool);
}

Test(slack_and_jitter, slack_gives_nearby_timers_one_deadline_also_after_a_reset)
{
	struct chime_pool *pool = POOL(.max_workers = CHIME_ZERO);
	const int64_t start = chime_now(pool) + HOUR;
	int64_t last_armed = 0, last_reset = 0;
	int deadlines = 0;

	for (int i = 0; i < 1000; i++) {
		const chime_id id = TIMER_AT(pool, start + i * CHIME_MS, .slack = CHIME_SEC);

		deadlines += status_of(pool, id).deadline != last_armed;
		last_armed = status_of(pool, id).deadline;
		ASSERT_EQ(chime_reset_at(pool, id, start + HOUR + i * CHIME_MS), 0);
		deadlines += status_of(pool, id).deadline != last_reset;
		last_reset = status_of(pool, id).deadline;
	}
	ASSERT_THAT(deadlines, <=, 2 * 5);
	finish_pool(pool);
}

Test(slack_and_jitter, neither_adds_up_from_one_period_to_the_next)
{
	const int64_t period = 333 * CHIME_US, width = 250 * CHIME_US;

	for (int kind = 1; kind < 4; kind++) {
		struct chime_pool *pool = POOL(.max_workers = CHIME_ZERO);
		const int64_t first = chime_now(pool);
		const int64_t slack = kind & 1 ? width : 0, jitter = kind & 2 ? width : 0;
		const chime_id id =
			TIMER_AT(pool, first, .period = period, .slack = slack, .jitter = jitter);

		for (int i = 0; i < 50; i++) {
			assert_due_within(pool, id, first + i * period, slack + jitter);
			ASSERT_EQ(chime_run(pool, PATIENCE, 1), 1);
		}
		finish_pool(pool);
	}
}

MANUAL_TEST(slack_and_jitter, each_run_gets_its_own_jitter)
{
	struct record record = { .pool = pool };
	int changes = 0;

	SCHEDULE(pool, RECORDED(&record), .delay = 1000, .period = 1000, .jitter = 500);
	advance(pool, 1000 * RECORDED_RUNS + 500);
	ASSERT_EQ(record.runs, RECORDED_RUNS);
	for (int i = 0; i < RECORDED_RUNS; i++) {
		ASSERT_EQ(record.ran_at[i] / 1000, i + 1);
		ASSERT_THAT(record.ran_at[i] % 1000, <=, 500);
		changes += i && record.ran_at[i] % 1000 != record.ran_at[i - 1] % 1000;
	}
	ASSERT_THAT(changes, >, RECORDED_RUNS / 2);
	finish_pool(pool);
}

Test(slack_and_jitter, jitter_covers_its_range_and_decides_the_time_of_the_run)
{
	struct chime_pool *pool = bare_pool();
	static struct record records[1000];
	int64_t deadlines[COUNT_OF(records)];
	int tenths[10] = { 0 };

	for (int i = 0; i < COUNT_OF(records); i++) {
		const chime_id id = SCHEDULE(pool, RECORDED(&records[i]), .jitter = 10 * HOUR - 1);

		records[i].pool = pool;
		assert_due_within(pool, id, 0, 10 * HOUR - 1);
		deadlines[i] = status_of(pool, id).deadline;
		tenths[deadlines[i] / HOUR]++;
	}
	advance(pool, 10 * HOUR);
	for (int i = 0; i < COUNT_OF(records); i++)
		ASSERT_EQ(records[i].ran_at[0], deadlines[i]);
	for (int i = 0; i < COUNT_OF(tenths); i++)
		ASSERT_THAT(tenths[i], >, 40);
	finish_pool(pool);
}

MANUAL_TEST(slack_and_jitter, the_manual_clock_ignores_slack)
{
	struct record record = { .pool = pool };

	SCHEDULE(pool, RECORDED(&record), .delay = 1001, .period = 1001, .slack = HOUR);
	advance(pool, 2002);
	ASSERT_EQ(record.runs, 2);
	ASSERT_EQ(record.ran_at[0], 1001);
	finish_pool(pool);
}

/* Asserts nothing, as it also runs in a child. Returns zero on failure. */
static uint64_t fingerprint_of_jitter(void)
{
	const struct chime_config config = { .clock = CHIME_CLOCK_MANUAL, .core_workers = 2 };
	struct chime_pool *pool;
	struct chime_status status;
	uint64_t print = 0;

	if (chime_create(&config, &pool))
		return 0;
	for (int i = 0; i < 4; i++) {
		const chime_id id =
			TRY_SCHEDULE(pool, .run = do_nothing, .period = HOUR, .jitter = CHIME_SEC);

		if (!chime_advance(pool, 5 * HOUR) && !chime_query(pool, id, &status))
			print = print * 31 + status.deadline;
	}
	chime_destroy(pool);
	return print;
}

Test(slack_and_jitter, on_the_manual_clock_jitter_is_the_same_in_every_run_of_a_program)
{
	uint64_t print = 0;
	int ends[2];
	pid_t child;

	ASSERT_EQ(pipe(ends), 0);
	await_quiet();
	child = fork();
	if (child == 0) {
		print = fingerprint_of_jitter();
		_exit(write(ends[1], &print, sizeof(print)) < 0);
	}
	close(ends[1]);
	ASSERT_EQ(read(ends[0], &print, sizeof(print)), sizeof(print));
	ASSERT_EQ(waitpid(child, NULL, 0), child);
	ASSERT_THAT(print, !=, 0);
	ASSERT_EQ(fingerprint_of_jitter(), print);
}
