/* SPDX-License-Identifier: MIT */
/*
 * Slack shares wake-ups, and holds up nothing but timers that wait for one. A slow machine makes
 * fewer wake-ups, not more, so the counts here are safe to assert.
 */
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "support/support.h"

SUITE(slack_wakeups);

/* The deadlines span half the slack. Without it, each would have a wake-up of its own. */
#define TIMERS 100
#define GAP (500 * CHIME_US)
#define SLACK (2 * GAP * TIMERS)
#define FEW (TIMERS / 10)

#define PATIENCE_MS ((int)(PATIENCE / CHIME_MS))

static atomic_int runs; /* [any] */

static void arm_a_series(struct chime_pool *pool)
{
	const int64_t start = chime_now(pool);

	for (int i = 1; i <= TIMERS; i++)
		accepted(chime_at(pool, start + i * GAP, count_run, &runs));
}

static bool is_readable(struct chime_pool *pool, int timeout_ms)
{
	return poll(&(struct pollfd){ .fd = chime_fd(pool), .events = POLLIN }, 1, timeout_ms) == 1;
}

Test(slack_wakeups, a_worker_wakes_once_for_many_timers_on_every_real_clock)
{
	for (uint32_t clock = 0; clock < CHIME_CLOCK_MANUAL; clock++) {
		struct chime_pool *pool = POOL(.max_workers = 1, .clock = clock, .slack = SLACK);
		uint64_t before;

		runs = 0;
		arm_a_series(pool);
		before = stats_of(pool).wakeups;
		EVENTUALLY(runs == TIMERS);
		ASSERT_THAT(stats_of(pool).wakeups - before, <=, FEW);
		finish_pool(pool);
	}
}

Test(slack_wakeups, a_loop_on_the_descriptor_takes_few_turns)
{
	struct chime_pool *pool = POOL(.max_workers = CHIME_ZERO, .slack = SLACK);

	ASSERT_THAT(chime_fd(pool), >=, 0);
	arm_a_series(pool);
	for (int turns = 0; runs < TIMERS; turns++) {
		ASSERT_THAT(turns, <, FEW);
		cr_assert(is_readable(pool, PATIENCE_MS));
		ASSERT_THAT(chime_run(pool, 0, 0), >=, 0);
	}
	finish_pool(pool);
}

Test(slack_wakeups, a_loop_on_chime_run_takes_few_turns)
{
	struct chime_pool *pool = POOL(.max_workers = CHIME_ZERO, .slack = SLACK);

	arm_a_series(pool);
	for (int turns = 0; runs < TIMERS; turns++) {
		ASSERT_THAT(turns, <, FEW);
		ASSERT_THAT(chime_run(pool, PATIENCE, 0), >, 0);
	}
	finish_pool(pool);
}

Test(slack_wakeups, chime_run_keeps_its_timeout_and_runs_what_is_due_by_then)
{
	struct chime_pool *pool = POOL(.max_workers = CHIME_ZERO, .slack = HOUR);

	accepted(chime_at(pool, chime_now(pool) + CHIME_MS, do_nothing, NULL));
	ASSERT_EQ(chime_run(pool, 10 * CHIME_MS, 0), 1);
	finish_pool(pool);
}

Test(slack_wakeups, due_work_that_a_limit_leaves_makes_the_descriptor_readable_at_once)
{
	struct chime_pool *pool = POOL(.max_workers = CHIME_ZERO, .slack = HOUR);
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	const int epoll = epoll_create1(EPOLL_CLOEXEC);

	ASSERT_EQ(epoll_ctl(epoll, EPOLL_CTL_ADD, chime_fd(pool), &event), 0);
	for (int i = 0; i < TIMERS; i++)
		SCHEDULE(pool, .run = count_run, .arg = &runs, .flags = CHIME_TIMER,
			 .priority = i % 3);
	ASSERT_EQ(chime_run(pool, 0, 1), 1);
	while (runs < TIMERS) {
		cr_assert(is_readable(pool, 0));
		ASSERT_EQ(epoll_wait(epoll, &event, 1, 0), 1);
		ASSERT_EQ(chime_run(pool, 0, 1), 1);
	}
	close(epoll);
	finish_pool(pool);
}

Test(slack_wakeups, queued_tasks_do_not_wait_for_a_worker_that_sleeps_through_its_slack)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .slack = HOUR);

	for (int i = 1; i <= 20; i++) {
		accepted(chime_after(pool, CHIME_US, do_nothing, NULL));
		pause_for(CHIME_MS);
		accepted(chime_submit(pool, count_run, &runs));
		EVENTUALLY(runs == i);
	}
	finish_pool(pool);
}

Test(slack_wakeups, queued_tasks_add_workers_as_ever)
{
	struct chime_pool *pool = POOL(.core_workers = 1, .max_workers = 3, .slack = HOUR);
	struct gate gate = { 0 };

	accepted(chime_after(pool, CHIME_MS, do_nothing, NULL));
	occupy_workers(pool, &gate, 3);
	gate_open(&gate);
	finish_pool(pool);
}

static void *run_until_shut_down(void *pool)
{
	while (chime_run(pool, CHIME_FOREVER, 0) >= 0)
		continue;
	return NULL;
}

Test(slack_wakeups, queued_tasks_do_not_wait_in_an_event_loop)
{
	struct chime_pool *pool = POOL(.max_workers = CHIME_ZERO, .slack = HOUR);
	pthread_t loop;

	ASSERT_THAT(chime_fd(pool), >=, 0);
	accepted(chime_after(pool, CHIME_SEC, do_nothing, NULL));
	accepted(chime_submit(pool, count_run, &runs));
	cr_assert(is_readable(pool, 0));

	loop = start_thread(run_until_shut_down, pool);
	EVENTUALLY(runs == 1);
	linger();
	accepted(chime_submit(pool, count_run, &runs));
	EVENTUALLY(runs == 2);
	ASSERT_THAT(chime_shutdown_now(pool, NULL, NULL), >=, 0);
	join_thread(loop);
	finish_pool(pool);
}
