/* SPDX-License-Identifier: MIT */
/* chime_shutdown_now() and chime_destroy(). */
#include "behaviour.h"

SUITE(shutdown_now);

static const struct chime_task kinds[] = {
	{ .delay = 0 },
	{ .priority = 3, .flags = CHIME_KEEP },
	{ .flags = CHIME_TIMER },
	{ .delay = HOUR, .priority = -2 },
	{ .delay = CHIME_FOREVER },
	{ .delay = 5, .flags = CHIME_REUSABLE | CHIME_IGNORE_FAILURE },
	{ .delay = 5, .period = 7, .slack = 11, .flags = CHIME_SKIP_MISSED },
	{ .delay = 5, .period = 7, .jitter = 13, .flags = CHIME_FIXED_DELAY },
};

#define KINDS COUNT_OF(kinds)

static struct record records[KINDS];
static chime_id ids[KINDS];

static void schedule_every_kind(struct chime_pool *pool)
{
	for (int i = 0; i < KINDS; i++)
		ids[i] = schedule_recorded(pool, &records[i], kinds[i]);
}

static void assert_every_kind_dropped(void)
{
	for (int i = 0; i < KINDS; i++)
		ASSERT_ENDED(&records[i], CHIME_DROPPED, 0);
}

Test(shutdown_now, it_drops_and_counts_the_pending_tasks_and_does_not_wait)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct gate gate = { 0 };
	struct record running = { .run_gate = &gate };

	HOLD_RUN(pool, &running, .period = 1);
	schedule_every_kind(pool);
	ASSERT_EQ(chime_cancel(pool, chime_submit(pool, do_nothing, NULL)), 0);
	ASSERT_EQ(chime_shutdown_now(pool, NULL, NULL), KINDS);
	assert_every_kind_dropped();
	ASSERT_EQ(chime_submit(pool, do_nothing, NULL), -ESHUTDOWN);
	ASSERT_EQ(chime_await_termination(pool, 0), -ETIMEDOUT);
	open_and_finish(&gate, pool);
}

static void *arm_at_every_priority(void *pool)
{
	for (int i = 0; i < 3000; i++)
		TRY_SCHEDULE(pool, .run = do_nothing, .delay = i % 2, .priority = i % 15 - 7);
	return NULL;
}

Test(shutdown_now, it_finds_the_tasks_of_every_thread_and_priority)
{
	struct chime_pool *pool = MANUAL_POOL(.shards = 4);

	on_threads(4, arm_at_every_priority, pool);
	ASSERT_EQ(chime_shutdown_now(pool, NULL, NULL), 4 * 3000);
	finish_pool(pool);
}

static void keep_task(void *taken, const struct chime_task *task)
{
	((struct chime_task *)taken)[(struct record *)task->arg - records] = *task;
}

static void assert_same_task(const struct chime_task *taken, int kind, int64_t deadline)
{
	const struct chime_task *given = &kinds[kind];
	const bool timer = deadline >= 0;

	ASSERT_EQ(taken->run == record_run && taken->done == record_done, true);
	ASSERT_EQ(taken->period, given->period);
	ASSERT_EQ(taken->slack, given->slack);
	ASSERT_EQ(taken->jitter, given->jitter);
	ASSERT_EQ(taken->priority, given->priority);
	ASSERT_EQ(taken->flags & ~CHIME_TIMER,
		  (given->flags & ~CHIME_TIMER) | (timer ? CHIME_ABSOLUTE : 0));
	ASSERT_THAT(taken->delay, <=, timer ? deadline : 0);
	ASSERT_THAT(taken->delay, >=, timer ? deadline - given->jitter : 0);
}

Test(shutdown_now, take_back_gets_each_task_whole_in_place_of_its_done)
{
	struct chime_pool *pool = bare_pool();
	struct chime_task taken[KINDS] = { 0 };
	int64_t deadlines[KINDS];

	advance(pool, 100);
	schedule_every_kind(pool);
	for (int i = 0; i < KINDS; i++)
		deadlines[i] = status_of(pool, ids[i]).deadline;
	ASSERT_EQ(chime_shutdown_now(pool, keep_task, taken), KINDS);
	ASSERT_EQ(stats_of(pool).dropped, KINDS);
	ASSERT_EQ(chime_wait(pool, ids[1], 0, NULL), CHIME_DROPPED);
	finish_pool(pool);
	for (int i = 0; i < KINDS; i++) {
		assert_same_task(&taken[i], i, deadlines[i]);
		ASSERT_EQ(records[i].runs + records[i].ends, 0);
	}
}

static void move_task(void *to, const struct chime_task *task)
{
	chime_schedule(to, task);
}

MANUAL_TEST(shutdown_now, tasks_taken_back_carry_on_in_another_pool)
{
	struct chime_pool *other = bare_pool();
	struct call retry = CALL(CALL_RESET, .pool = pool, .time = 70);
	struct record periodic = { .pool = other }, reset = { .pool = other };
	struct record retried = { .pool = other, CALLS_IN_RUN(&retry) };

	SCHEDULE(pool, RECORDED(&periodic), .delay = 10, .period = 30);
	SCHEDULE(pool, RECORDED(&retried));
	ASSERT_EQ(chime_reset(pool, SCHEDULE(pool, RECORDED(&reset), .delay = 5), 55), 0);
	advance(pool, 20);
	ASSERT_EQ(chime_shutdown_now(pool, move_task, other), 3);
	finish_pool(pool);
	advance(other, 70);
	finish_pool(other);
	ASSERT_ENDED(&periodic, CHIME_DROPPED, 3);
	ASSERT_EQ(periodic.ran_at[1], 40);
	ASSERT_ENDED(&reset, CHIME_COMPLETED, 1);
	ASSERT_EQ(reset.ran_at[0], 55);
	ASSERT_ENDED(&retried, CHIME_COMPLETED, 2);
	ASSERT_EQ(retried.ran_at[1], 70);
}

Test(shutdown_now, tasks_are_taken_back_in_the_order_that_they_would_have_started)
{
	static struct record moved[500];

	for (int64_t delay = 0; delay < 2; delay++) {
		struct chime_pool *pool = bare_pool(), *other = bare_pool();

		/* Used slots first, so that the order cannot come from where the tasks are kept. */
		for (int i = 0; i < COUNT_OF(moved); i++)
			accepted(chime_after(pool, i * 7 % 5, do_nothing, NULL));
		advance(pool, 2);
		for (int i = 0; i < COUNT_OF(moved); i++)
			SCHEDULE(pool, RECORDED(&moved[i]), .delay = delay);
		ASSERT_THAT(chime_shutdown_now(pool, move_task, other), >=, COUNT_OF(moved));
		advance(other, 5);
		assert_ran_in_order(moved, COUNT_OF(moved));
		ASSERT_EQ(moved[0].runs, delay + 1);
		finish_pool(pool);
		finish_pool(other);
	}
}

Test(shutdown_now, destroy_ignores_null)
{
	ASSERT_EQ(chime_destroy(NULL), 0);
}

Test(shutdown_now, destroy_drops_the_pending_tasks_and_waits_for_the_running)
{
	struct tally tally = { 0 };
	struct call destroy = CALL(CALL_DESTROY, .pool = POOL(TALLIED(&tally), .max_workers = 1));
	struct gate gate = { 0 };
	struct call call = CALL(CALL_SCHEDULE, .pool = destroy.pool, .task.run = do_nothing);
	struct record running = { .run_gate = &gate, CALLS_IN_RUN(&call) };

	HOLD_RUN(destroy.pool, &running, .flags = CHIME_KEEP);
	schedule_every_kind(destroy.pool);
	start_blocked_call(&destroy);
	for (int i = 0; i < KINDS; i++)
		EVENTUALLY(records[i].ends);
	gate_open(&gate);
	ASSERT_EQ(finish_call(&destroy), 0);
	assert_every_kind_dropped();
	ASSERT_ENDED(&running, CHIME_COMPLETED, 1);
	ASSERT_EQ(call.result, -ESHUTDOWN);
	ASSERT_EQ(tally.terminations, 1);
	ASSERT_EQ(tally.stops, 1);
}

Test(shutdown_now, destroy_does_not_wait_for_far_timers_even_in_a_draining_pool)
{
	for (uint32_t clock = CHIME_CLOCK_MONOTONIC; clock <= CHIME_CLOCK_MANUAL; clock++) {
		struct call destroy =
			CALL(CALL_DESTROY, .pool = POOL(.clock = clock, .flags = CHIME_PRESTART));
		struct record record = { 0 };

		SCHEDULE(destroy.pool, RECORDED(&record), .delay = HOUR);
		if (clock % 2)
			ASSERT_EQ(chime_shutdown(destroy.pool, 0), 0);
		await_quiet();
		start_call(&destroy);
		ASSERT_EQ(finish_call(&destroy), 0);
		ASSERT_ENDED(&record, CHIME_DROPPED, 0);
	}
}

Test(shutdown_now, destroy_runs_nothing_in_a_pool_without_workers)
{
	struct chime_pool *pool = bare_pool();

	schedule_every_kind(pool);
	ASSERT_EQ(chime_destroy(pool), 0);
	assert_every_kind_dropped();
}

static void copy_task(void *context, const struct chime_task *task)
{
	*(struct chime_task *)context = *task;
}

/* Takes @task through several pools, none of which may add its slack or jitter for good. */
static void assert_keeps_its_deadline(struct chime_task task, enum chime_clock clock)
{
	const int64_t deadline = task.delay = read_clock(CLOCK_MONOTONIC) + HOUR + 1;

	task.run = do_nothing;
	task.flags |= CHIME_ABSOLUTE;
	for (int i = 0; i < 4; i++) {
		struct chime_pool *pool = POOL(.clock = clock, .slack = CHIME_MS);
		const int64_t due = status_of(pool, accepted(chime_schedule(pool, &task))).deadline;

		ASSERT_THAT(due, >=, deadline);
		ASSERT_THAT(due, <=, deadline + task.slack + task.jitter);
		task.delay = 0;
		ASSERT_EQ(chime_shutdown_now(pool, copy_task, &task), 1);
		ASSERT_EQ(task.delay, deadline);
		finish_pool(pool);
	}
}

Test(shutdown_now, a_timer_that_is_taken_back_gets_its_slack_and_jitter_only_once)
{
	assert_keeps_its_deadline(TASK(.slack = CHIME_SEC), CHIME_CLOCK_MONOTONIC);
	assert_keeps_its_deadline(TASK(.jitter = CHIME_SEC), CHIME_CLOCK_MANUAL);
	assert_keeps_its_deadline(TASK(.slack = CHIME_SEC, .jitter = CHIME_SEC, .period = HOUR),
				  CHIME_CLOCK_MONOTONIC);
}
