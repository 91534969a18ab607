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

/* ---- In callbacks, each of which reaches a cancellation point ------------ */

static atomic_int callbacks; /* [any] that got past theirs */

static void hook(void *context)
{
	(void)context;
	pthread_testcancel();
	callbacks++;
}

static int run(void *arg)
{
	hook(arg);
	return 0;
}

static void done(void *arg, chime_id id, enum chime_state end, int result)
{
	(void)id, (void)end, (void)result;
	hook(arg);
}

static void decorate(void *context, chime_id id, struct chime_task *task)
{
	(void)id, (void)task;
	hook(context);
}

static void take_back(void *context, const struct chime_task *task)
{
	(void)task;
	hook(context);
}

static chime_id schedule(struct chime_pool *pool, int64_t delay)
{
	return TRY_SCHEDULE(pool, .run = run, .done = done, .delay = delay);
}

static void reach_each_callback(void *loop)
{
	chime_before_wait(loop);
	schedule(loop, 0);			   /* .decorate, .wake */
	schedule(loop, 0);			   /* .decorate; the queue is full: .run, .done */
	chime_run(loop, 0, 0);			   /* .run, .done */
	chime_cancel(loop, schedule(loop, 1));	   /* .decorate, .done */
	schedule(loop, 1);			   /* .decorate */
	chime_advance(loop, 1);			   /* .run, .done */
	schedule(loop, 1);			   /* .decorate */
	chime_shutdown_now(loop, take_back, NULL); /* that, and .terminated */
}

Test(cancellation, in_each_callback_on_the_callers_thread)
{
	struct chime_pool *loop =
		MANUAL_POOL(.queue_capacity = 1, .on_full = CHIME_FULL_RUN_HERE,
			    .decorate = decorate, .wake = hook, .terminated = hook);

	with_cancel_pending(reach_each_callback, loop);
	ASSERT_EQ(callbacks, 15);
	finish_pool(loop);
}

static void call_with_cancel_disabled(void *loop)
{
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	schedule(loop, 0);
	chime_run(loop, 0, 0);
	pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, &state);
	callbacks += state == PTHREAD_CANCEL_DISABLE;
}

Test(cancellation, that_the_caller_has_disabled_stays_so)
{
	struct chime_pool *loop = POOL(.max_workers = CHIME_ZERO);

	with_cancel_pending(call_with_cancel_disabled, loop);
	ASSERT_EQ(callbacks, 3);
	finish_pool(loop);
}

/* ---- In waits ------------------------------------------------------------ */

/* A pool whose only worker a kept task holds, and whose queue is full. */
struct waiter {
	struct chime_pool *pool;
	chime_id id;
	int64_t (*wait)(const struct waiter *waiter);
	int64_t result;
};

static int64_t wait_for_outcome(const struct waiter *waiter)
{
	return chime_wait(waiter->pool, waiter->id, PATIENCE, NULL);
}

static int64_t wait_for_cancel(const struct waiter *waiter)
{
	return chime_cancel_sync(waiter->pool, waiter->id);
}

static int64_t wait_for_room(const struct waiter *waiter)
{
	return chime_submit(waiter->pool, do_nothing, NULL);
}

static int64_t wait_for_termination(const struct waiter *waiter)
{
	chime_shutdown(waiter->pool, 0);
	return !chime_await_termination(waiter->pool, PATIENCE);
}

static void *wait_and_be_cancelled(void *arg)
{
	struct waiter *waiter = arg;

	waiter->result = waiter->wait(waiter);
	pthread_testcancel();
	return NULL;
}

static void cancel_during(int64_t (*wait)(const struct waiter *waiter))
{
	struct waiter waiter = { .wait = wait };
	struct gate gate = { 0 };
	void *result = NULL;
	pthread_t thread;

	waiter.pool = POOL(.max_workers = 1, .queue_capacity = 1, .on_full = CHIME_FULL_BLOCK);
	waiter.id = SCHEDULE(waiter.pool, .run = gate_task, .arg = &gate, .flags = CHIME_KEEP);
	EVENTUALLY(gate.arrived);
	accepted(chime_submit(waiter.pool, do_nothing, NULL));
	thread = start_thread(wait_and_be_cancelled, &waiter);
	EVENTUALLY(count_threads_awake() == 1);
	ASSERT_EQ(pthread_cancel(thread), 0);
	linger();
	gate_open(&gate);
	ASSERT_EQ(pthread_join(thread, &result), 0);
	ASSERT_EQ(result == PTHREAD_CANCELED, true);
	ASSERT_THAT(waiter.result, >, 0);
	if (wait != wait_for_termination)
		exercise(waiter.pool);
	finish_pool(waiter.pool);
}

static void cancel_during_each_wait(void)
{
	cancel_during(wait_for_outcome);
	cancel_during(wait_for_cancel);
	cancel_during(wait_for_room);
	cancel_during(wait_for_termination);
}

Test(cancellation, of_a_thread_that_is_asleep_in_a_call)
{
	in_child(cancel_during_each_wait);
}

/* ---- Of workers ---------------------------------------------------------- */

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
