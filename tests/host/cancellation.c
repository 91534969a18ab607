/* SPDX-License-Identifier: MIT */
/* A thread with a deferred cancel pending gets through every call, and is cancelled afterwards. */
#include "host.h"

#include <poll.h>

SUITE(cancellation);

struct doomed {
	void (*calls)(void *arg);
	void *arg;
	bool got_through;
};

static void *cancel_self_and_call(void *arg)
{
	struct doomed *doomed = arg;

	pthread_cancel(pthread_self());
	doomed->calls(doomed->arg);
	doomed->got_through = true;
	pthread_testcancel();
	return NULL;
}

static void with_cancel_pending(void (*calls)(void *arg), void *arg)
{
	struct doomed doomed = { calls, arg, false };
	void *result = NULL;

	ASSERT_EQ(pthread_join(start_thread(cancel_self_and_call, &doomed), &result), 0);
	ASSERT_EQ(doomed.got_through, true);
	ASSERT_EQ(result == PTHREAD_CANCELED, true);
}

static atomic_int runs; /* [any] */

static void submit(void *pool)
{
	chime_submit(pool, count_run, &runs);
}

static void live_a_pools_life(void *clock)
{
	const struct chime_config config = { .clock = *(enum chime_clock *)clock,
					     .core_workers = 3,
					     .slack = CHIME_MS,
					     .flags = CHIME_PRESTART };
	struct chime_pool *pool;

	if (chime_create(&config, &pool))
		return;
	chime_after(pool, CHIME_MS, count_run, &runs);
	chime_shutdown(pool, 0);
	chime_await_termination(pool, PATIENCE);
	chime_destroy(pool);
}

Test(cancellation, from_create_to_destroy)
{
	for (enum chime_clock clock = 0; clock <= CHIME_CLOCK_REALTIME; clock++)
		with_cancel_pending(live_a_pools_life, &clock);
	ASSERT_EQ(runs, 3);
}

Test(cancellation, while_waking_a_worker)
{
	struct chime_pool *pool = POOL(.clock = CHIME_CLOCK_BOOTTIME, .max_workers = 1);

	accepted(chime_after(pool, HOUR, do_nothing, NULL));
	for (int i = 1; i <= 3; i++) {
		linger();
		with_cancel_pending(submit, pool);
		EVENTUALLY(runs == i);
	}
	finish_pool(pool);
}

static void take_a_turn(void *loop)
{
	chime_fd(loop);
	chime_after(loop, CHIME_MS, count_run, &runs);
	chime_run(loop, PATIENCE, 0);
	submit(loop);
}

static void destroy(void *pool)
{
	chime_destroy(pool);
}

Test(cancellation, in_an_event_loop)
{
	struct chime_pool *loop = POOL(.clock = CHIME_CLOCK_BOOTTIME, .max_workers = CHIME_ZERO);
	struct pollfd watch = { .events = POLLIN };

	with_cancel_pending(take_a_turn, loop);
	watch.fd = chime_fd(loop);
	ASSERT_EQ(poll(&watch, 1, PATIENCE / CHIME_MS), 1);
	ASSERT_EQ(chime_run(loop, 0, 0), 1);
	ASSERT_EQ(runs, 2);
	with_cancel_pending(destroy, loop);
}

static int cancel_own_worker(void *arg)
{
	(void)arg;
	pthread_cancel(pthread_self());
	pthread_testcancel();
	return 0;
}

Test(cancellation, a_worker_cannot_be_cancelled)
{
	struct chime_pool *pool = POOL(.clock = CHIME_CLOCK_BOOTTIME, .max_workers = 1);

	run_on(pool, cancel_own_worker, NULL, 0);
	exercise(pool);
	finish_pool(pool);
}
