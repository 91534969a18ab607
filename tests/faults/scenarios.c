/* SPDX-License-Identifier: MIT */
/*
 * Ordinary uses of a pool, for the injector to spoil. A call may fail only once a fault has struck,
 * and only with an error that chime.h gives it. What was accepted must carry on regardless.
 */
#include "tally.h"

#include <poll.h>
#include <stdlib.h>

TestSuite(faults, .timeout = TEST_SECONDS, .fini = name_the_fault);

static void use_each_kind_of_task(struct chime_pool *pool)
{
	const struct tally *queued = OFFER(pool, .flags = CHIME_KEEP);
	const struct tally *near = OFFER(pool, .delay = 200 * CHIME_US, .priority = 1);
	const struct tally *periodic = OFFER(pool, .period = 100 * CHIME_US, .jitter = 10);
	const struct tally *moved = OFFER(pool, .delay = HOUR, .slack = 10, .priority = -1);
	const struct tally *cancelled = OFFER(pool, .delay = HOUR);

	OFFER(pool, .delay = CHIME_FOREVER, .flags = CHIME_REUSABLE);
	if (queued)
		ASSERT_EQ(chime_wait(pool, queued->id, PATIENCE, NULL), CHIME_COMPLETED);
	if (moved)
		ASSERT_EQ(chime_reset(pool, moved->id, 0), 0);
	if (cancelled)
		ASSERT_EQ(chime_cancel(pool, cancelled->id), 0);
	await_one_run(near);
	await_one_run(moved);
	if (periodic) {
		EVENTUALLY(periodic->runs >= 3);
		ASSERT_THAT(chime_cancel_sync(pool, periodic->id), >=, 0);
	}
}

static void work_on(struct chime_pool *pool)
{
	if (!pool)
		return;
	use_each_kind_of_task(pool);
	settle(pool);
}

static void grow_on_demand(void)
{
	work_on(TRY_POOL(.name = "faults", .core_workers = 2, .max_workers = 3));
}

Test(faults, in_a_pool_that_grows)
{
	fail_each_request(grow_on_demand);
}

static void prestart_on_any_backend(void)
{
	if (backend_under_test() == CHIME_BACKEND_URING)
		unsetenv("CHIME_BACKEND");
	work_on(TRY_POOL(.core_workers = 3, .flags = CHIME_PRESTART, .stack_size = 256 * KIB));
}

Test(faults, in_a_prestarted_pool_that_may_fall_back)
{
	fail_each_request(prestart_on_any_backend);
}

static void count_boottime(void)
{
	work_on(TRY_POOL(.clock = CHIME_CLOCK_BOOTTIME, .max_workers = 2));
}

Test(faults, on_the_boottime_clock)
{
	fail_each_request(count_boottime);
}

static void retire_and_restart(void)
{
	struct chime_pool *pool = TRY_POOL(.core_workers = CHIME_ZERO, .keep_alive = 1);

	if (!pool)
		return;
	for (int i = 0; i < 3; i++) {
		await_one_run(OFFER(pool, .delay = i * 100 * CHIME_US));
		EVENTUALLY(stats_of(pool).workers == 0);
	}
	ASSERT_EQ(chime_resize(pool, 2, 3), 0);
	await_one_run(OFFER(pool, 0));
	await_one_run(recover(pool));
	settle(pool);
}

Test(faults, while_workers_retire_and_restart)
{
	fail_each_request(retire_and_restart);
}

static void keep_the_task(void *context, chime_id id, struct chime_task *task)
{
	(void)context, (void)id, (void)task;
}

/* A refusal that kept its place in either limit would leave none for the next task. */
static void stay_within_limits(void)
{
	struct chime_pool *pool = TRY_POOL(.max_workers = 1, .queue_capacity = 1, .max_tasks = 1,
					   .on_full = CHIME_FULL_BLOCK, .decorate = keep_the_task);

	if (!pool)
		return;
	for (int priority = 0; priority < 2; priority++)
		await_one_run(OFFER(pool, .priority = priority));
	await_one_run(recover(pool));
	settle(pool);
}

Test(faults, in_a_bounded_pool_with_a_hook)
{
	fail_each_request(stay_within_limits);
}

/* Where a fault can turn a start of a worker into a full queue. */
static void overflow_with(enum chime_on_full policy, int64_t capacity)
{
	struct chime_pool *pool = TRY_POOL(.core_workers = 1, .max_workers = 3, .on_full = policy,
					   .queue_capacity = capacity, .flags = CHIME_QUEUE_FIRST);

	if (!pool)
		return;
	for (int i = 0; i < 8; i++)
		OFFER(pool, 0);
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	ASSERT_EQ(chime_await_termination(pool, PATIENCE), 0);
	settle(pool);
}

static void hand_off_or_run_here(void)
{
	overflow_with(CHIME_FULL_RUN_HERE, CHIME_ZERO);
}

static void queue_or_drop(void)
{
	overflow_with(CHIME_FULL_DROP_NEW, 1);
}

Test(faults, when_the_queue_is_full)
{
	fail_each_request(hand_off_or_run_here);
	fail_each_request(queue_or_drop);
}

static int open_descriptor(struct chime_pool *pool)
{
	const int fd = chime_fd(pool);

	if (fd >= 0)
		return fd;
	assert_excused(fd, -EMFILE);
	stop_faults();
	return chime_fd(pool);
}

static void run_an_event_loop(void)
{
	struct chime_pool *pool = TRY_POOL(.max_workers = CHIME_ZERO);
	struct pollfd watch = { .events = POLLIN };
	const struct tally *timer;

	if (!pool)
		return;
	timer = OFFER(pool, .delay = 200 * CHIME_US);
	watch.fd = open_descriptor(pool);
	ASSERT_THAT(watch.fd, >=, 0);
	while (timer && !timer->ends) {
		ASSERT_EQ(poll(&watch, 1, PATIENCE / CHIME_MS), 1);
		ASSERT_THAT(chime_run(pool, 0, 0), >=, 0);
	}
	if (OFFER(pool, .delay = 200 * CHIME_US))
		ASSERT_EQ(chime_run(pool, PATIENCE, 0), 1);
	settle(pool);
}

Test(faults, in_an_event_loop)
{
	fail_each_request(run_an_event_loop);
}

static atomic_int wakes; /* [any] */

static void count_wake(void *context)
{
	(void)context;
	wakes++;
}

/* Until it terminates, which it cannot if a refused task has kept its room there. */
static void drain_loop(struct chime_pool *loop)
{
	ASSERT_EQ(chime_shutdown(loop, 0), 0);
	while (chime_run(loop, 0, 0) != -ESHUTDOWN) {
		const int before = wakes;

		if (chime_before_wait(loop))
			EVENTUALLY(wakes > before);
	}
}

/* All that can fail comes before a task is accepted, so the rest goes through in any shortage. */
static void send_results_to(struct chime_pool *pool, struct chime_pool *target)
{
	const struct tally *parked = OFFER(pool, .delay = CHIME_FOREVER, .done_on = target);
	const struct tally *periodic =
		OFFER(pool, .delay = HOUR, .period = HOUR, .done_on = target);

	OFFER(pool, .priority = 1, .done_on = target);
	if (parked)
		ASSERT_EQ(chime_expedite(pool, parked->id, 0), 0);
	if (!periodic)
		return;
	ASSERT_EQ(chime_set_period(pool, periodic->id, 100 * CHIME_US), 0);
	ASSERT_EQ(chime_expedite(pool, periodic->id, 0), 0);
	EVENTUALLY(periodic->runs >= 3);
	ASSERT_THAT(chime_cancel_sync(pool, periodic->id), >=, 0);
}

static void assert_results_are_back(void)
{
	for (int i = 0; i < offered; i++)
		ASSERT_EQ(tallies[i].ends, tallies[i].id > 0);
}

static void bring_results_to_a_loop(void)
{
	struct chime_pool *loop = TRY_POOL(.max_workers = CHIME_ZERO, .wake = count_wake);
	struct chime_pool *pool = loop ? TRY_POOL(.max_workers = 1) : NULL;

	if (pool) {
		send_results_to(pool, loop);
		drain_loop(loop);
		assert_results_are_back();
		settle(pool);
	}
	ASSERT_EQ(chime_destroy(loop), 0);
}

/* The target's first worker starts for them, and the last task outlives the target. */
static void bring_results_to_workers(void)
{
	struct chime_pool *target = TRY_POOL(.max_workers = 1);
	struct chime_pool *pool =
		target ? TRY_POOL(.max_workers = 1, .decorate = keep_the_task) : NULL;

	if (pool) {
		send_results_to(pool, target);
		for (int i = 0; i < offered; i++)
			EVENTUALLY(tallies[i].id < 0 || tallies[i].ends);
		OFFER(pool, .delay = HOUR, .done_on = target);
	}
	ASSERT_EQ(chime_destroy(target), 0);
	if (pool)
		settle(pool);
}

Test(faults, in_results_that_come_back)
{
	fail_each_request(bring_results_to_a_loop);
	fail_each_request(bring_results_to_workers);
}

/* Enough tasks for the index and the heaps to grow, and for memory to go back and be reused. */
static void burst_twice(void)
{
	struct chime_pool *pool = TRY_POOL(.clock = CHIME_CLOCK_MANUAL, .max_workers = CHIME_ZERO);

	if (!pool)
		return;
	for (int priority = 0; priority < 2; priority++) {
		for (int i = 0, refusals = 0; i < TASKS_MAX / 2 - 1 && refusals < 3; i++)
			refusals += !OFFER(pool, .delay = 1, .priority = priority);
		advance(pool, 1);
		for (int i = 0; i < offered; i++)
			ASSERT_EQ(tallies[i].runs, tallies[i].id > 0);
	}
	recover(pool);
	settle(pool);
}

Test(faults, in_bursts)
{
	fail_each_request(burst_twice);
}
