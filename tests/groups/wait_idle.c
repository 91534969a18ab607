/* SPDX-License-Identifier: MIT */
/* chime_wait_idle(), with members among the tasks. */
#include "groups.h"

SUITE(wait_idle);

static int wait_idle(void *pool)
{
	return chime_wait_idle(pool, CHIME_FOREVER);
}

Test(wait_idle, wait_idle_waits_for_what_is_queued_due_or_running)
{
	struct chime_pool *pool = WORKERS(2), *other = WORKERS(1);
	struct gate gate = { 0 };
	const chime_id group = GROUP(pool, .max_running = 1, .timeout = HOUR);
	atomic_int runs = 0;
	chime_id waiter;
	int result = -1;

	SCHEDULE(pool, do_nothing, .delay = HOUR);
	ASSERT_EQ(chime_wait_idle(pool, 0), 0);
	ASSERT_EQ(chime_wait_idle(NULL, 0), -EINVAL);
	ASSERT_EQ(result_of_task(pool, wait_idle, pool), -EDEADLK);
	SCHEDULE(pool, gate_task, &gate, .group = group);
	for (int i = 0; i < 100; i++)
		SCHEDULE(pool, count_run, &runs, .delay = -(i % 2), .group = group);
	ASSERT_EQ(chime_wait_idle(pool, 0), -ETIMEDOUT);
	ASSERT_EQ(chime_wait_idle(pool, CHIME_MS), -ETIMEDOUT);
	waiter = SCHEDULE(other, wait_idle, pool, .flags = CHIME_KEEP);
	await_quiet();
	gate_open(&gate);
	ASSERT_EQ(chime_wait(other, waiter, PATIENCE, &result), CHIME_COMPLETED);
	ASSERT_EQ(runs, 100);
	for (int i = 1; i <= 500; i++) {
		SCHEDULE(pool, count_run, &runs, .delay = -(i % 2), .group = i % 3 ? 0 : group);
		ASSERT_EQ(chime_wait_idle(pool, PATIENCE), 0);
		ASSERT_EQ(runs, 100 + i);
	}
	finish_groups(other);
	finish_groups(pool);
}

Test(wait_idle, wait_idle_ends_when_the_last_task_is_run_cancelled_postponed_or_dropped)
{
	for (int way = 0; way < 4; way++) {
		struct chime_pool *loop = bare_pool(), *other = WORKERS(1);
		const chime_id id = SCHEDULE(loop, do_nothing, .flags = CHIME_TIMER);
		const chime_id waiter = SCHEDULE(other, wait_idle, loop, .flags = CHIME_KEEP);

		await_quiet();
		ASSERT_EQ(status_of(other, waiter).state, CHIME_RUNNING);
		if (way == 0)
			ASSERT_EQ(chime_run(loop, 0, 0), 1);
		if (way == 1)
			ASSERT_EQ(chime_cancel(loop, id), 0);
		if (way == 2)
			ASSERT_EQ(chime_reset(loop, id, HOUR), 0);
		if (way == 3)
			ASSERT_EQ(chime_shutdown_now(loop, NULL, NULL), 1);
		ASSERT_EQ(chime_wait(other, waiter, PATIENCE, NULL), CHIME_COMPLETED);
		finish_groups(other);
		finish_groups(loop);
	}
}
