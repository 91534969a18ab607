/* SPDX-License-Identifier: MIT */
/* chime_before_wait() and .wake. */
#include "loops.h"

SUITE(handshake);

static struct bell_loop loop;

static void never_wake(void *context)
{
	(void)context;
}

Test(handshake, it_is_only_for_a_pool_with_no_workers)
{
	struct chime_pool *pool = POOL(.max_workers = 1);

	ASSERT_EQ(chime_before_wait(NULL), -EINVAL);
	ASSERT_EQ(chime_before_wait(pool), -EINVAL);
	ASSERT_EQ(try_create((struct chime_config){ .wake = never_wake }), -EINVAL);
	finish_pool(pool);
}

Test(handshake, it_says_how_long_the_loop_may_block_with_or_without_a_wake)
{
	struct chime_pool *pools[2] = { POOL(.max_workers = CHIME_ZERO),
					POOL(.max_workers = CHIME_ZERO, .wake = never_wake) };

	for (int i = 0; i < COUNT_OF(pools); i++) {
		struct chime_pool *pool = pools[i];
		chime_id timer;

		ASSERT_EQ(chime_before_wait(pool), CHIME_FOREVER);
		timer = accepted(chime_after(pool, HOUR, do_nothing, NULL));
		ASSERT_THAT(chime_before_wait(pool), <=, HOUR);
		ASSERT_THAT(chime_before_wait(pool), >, HOUR / 2);
		accepted(chime_submit(pool, do_nothing, NULL));
		accepted(chime_after(pool, 0, do_nothing, NULL));
		for (int left = 2; left; left--) {
			ASSERT_EQ(chime_before_wait(pool), 0);
			ASSERT_EQ(chime_run(pool, 0, 1), 1);
		}
		ASSERT_EQ(chime_run(pool, 0, 0), 0);
		ASSERT_THAT(chime_before_wait(pool), >, HOUR / 2);
		ASSERT_EQ(chime_cancel(pool, timer), 0);
		ASSERT_EQ(chime_before_wait(pool), CHIME_FOREVER);
		ASSERT_EQ(chime_shutdown(pool, 0), 0);
		ASSERT_EQ(chime_before_wait(pool), 0);
		finish_pool(pool);
	}
}

Test(handshake, what_has_run_or_was_cancelled_is_not_pending)
{
	for (uint32_t clock = 0; clock <= CHIME_CLOCK_MANUAL; clock++) {
		struct chime_pool *pool = POOL(.max_workers = CHIME_ZERO, .clock = clock);

		accepted(chime_after(pool, 0, do_nothing, NULL));
		ASSERT_EQ(chime_run(pool, 0, 1), 1);
		ASSERT_EQ(chime_before_wait(pool), CHIME_FOREVER);
		ASSERT_EQ(chime_cancel(pool, chime_submit(pool, do_nothing, NULL)), 0);
		ASSERT_EQ(chime_before_wait(pool), CHIME_FOREVER);
		ASSERT_EQ(chime_cancel(pool, chime_after(pool, 0, do_nothing, NULL)), 0);
		ASSERT_EQ(chime_before_wait(pool), CHIME_FOREVER);
		finish_pool(pool);
	}
}

Test(handshake, nothing_is_woken_but_between_it_and_the_next_run)
{
	OPEN_LOOP(&loop, 0);
	accepted(chime_submit(loop.pool, do_nothing, NULL));
	ASSERT_EQ(chime_before_wait(loop.pool), 0);
	accepted(chime_submit(loop.pool, do_nothing, NULL));
	ASSERT_EQ(chime_run(loop.pool, 0, 0), 2);
	ASSERT_EQ(chime_before_wait(loop.pool), CHIME_FOREVER);
	ASSERT_EQ(chime_run(loop.pool, 0, 0), 0);
	accepted(chime_submit(loop.pool, do_nothing, NULL));
	finish_pool(loop.pool);
	ASSERT_EQ(loop.wakes, 0);
}

/* The calls that can need the loop, of which the first CALLS_WITH_A_TIME take @delay. */
enum call {
	AFTER,
	RESET,
	EXPEDITE,
	CALLS_WITH_A_TIME,
	SUBMIT = CALLS_WITH_A_TIME,
	HAND_OVER,
	TERMINATE,
	CALLS
};

static int wakes_for(enum call call, int64_t delay)
{
	struct chime_pool *other = MANUAL_POOL(0);
	chime_id far;
	int wakes;

	OPEN_LOOP(&loop, 0);
	accepted(chime_after(loop.pool, 2 * HOUR, do_nothing, NULL));
	far = accepted(chime_after(loop.pool, 4 * HOUR, do_nothing, NULL));
	SCHEDULE(other, .run = do_nothing, .done_on = call == HAND_OVER ? loop.pool : NULL);
	ASSERT_THAT(chime_before_wait(loop.pool), >, HOUR);
	if (call == AFTER)
		accepted(chime_after(loop.pool, delay, do_nothing, NULL));
	else if (call == RESET)
		ASSERT_EQ(chime_reset(loop.pool, far, delay), 0);
	else if (call == EXPEDITE)
		ASSERT_EQ(chime_expedite(loop.pool, far, delay), 0);
	else if (call == SUBMIT)
		accepted(chime_submit(loop.pool, do_nothing, NULL));
	else if (call == HAND_OVER)
		advance(other, 0);
	else
		ASSERT_EQ(chime_shutdown(loop.pool, CHIME_DROP_DELAYED), 0);
	wakes = loop.wakes;

	/* Whichever call is first, it is the only one. */
	chime_submit(loop.pool, do_nothing, NULL);
	finish_pool(other);
	finish_pool(loop.pool);
	ASSERT_EQ(loop.wakes, 1);
	return wakes;
}

Test(handshake, the_first_call_that_needs_the_loop_sooner_wakes_it)
{
	for (enum call call = 0; call < CALLS; call++)
		ASSERT_EQ(wakes_for(call, HOUR), 1);
}

Test(handshake, a_later_timer_does_not)
{
	for (enum call call = 0; call < CALLS_WITH_A_TIME; call++)
		ASSERT_EQ(wakes_for(call, 3 * HOUR), 0);
}

Test(handshake, on_the_manual_clock_only_what_is_due_needs_the_loop)
{
	OPEN_LOOP(&loop, .clock = CHIME_CLOCK_MANUAL);
	accepted(chime_after(loop.pool, 5, do_nothing, NULL));
	ASSERT_EQ(chime_before_wait(loop.pool), CHIME_FOREVER);
	accepted(chime_after(loop.pool, 1, do_nothing, NULL));
	ASSERT_EQ(loop.wakes, 0);
	accepted(chime_after(loop.pool, 0, do_nothing, NULL));
	ASSERT_EQ(loop.wakes, 1);
	finish_pool(loop.pool);
}

Test(handshake, a_loop_runs_its_timers_on_every_clock_with_no_descriptor)
{
	const int descriptors = count_descriptors();

	for (uint32_t clock = 0; clock < CHIME_CLOCK_MANUAL; clock++) {
		struct record record = { 0 };
		int64_t deadline;

		OPEN_LOOP(&loop, .clock = clock);
		record.pool = loop.pool;
		deadline = chime_now(loop.pool) + 2 * CHIME_MS;
		accepted(chime_at(loop.pool, deadline, record_run, &record));
		ASSERT_EQ(chime_shutdown(loop.pool, 0), 0);
		ASSERT_EQ(drain_loop(&loop), 1);
		ASSERT_THAT(record.ran_at[0], >=, deadline);
		ASSERT_EQ(count_descriptors(), descriptors);
		finish_pool(loop.pool);
	}
}

#define ROUNDS 3000

static atomic_int runs;

/* Each call comes just as the loop is going to sleep after the last, and no other would save it. */
static void *call_in_lockstep(void *other)
{
	for (int round = 0; round < ROUNDS; round++) {
		const struct chime_task result = { do_nothing, &runs, count_done,
						   .done_on = loop.pool };

		if (round % 3 == 0)
			chime_submit(loop.pool, count_run, &runs);
		else if (round % 3 == 1)
			chime_after(loop.pool, 1, count_run, &runs);
		else
			chime_cancel(other, chime_schedule(other, &result));
		for (int spins = 0; runs <= round; spins++)
			if (spins > 2000)
				pause_for(CHIME_US);
	}
	chime_shutdown(loop.pool, 0);
	return NULL;
}

Test(handshake, no_wake_up_is_lost)
{
	struct chime_pool *other = MANUAL_POOL(0);
	pthread_t thread;

	OPEN_LOOP(&loop, 0);
	thread = start_thread(call_in_lockstep, other);
	ASSERT_EQ(drain_loop(&loop), ROUNDS);
	join_thread(thread);
	finish_pool(other);
	finish_pool(loop.pool);
}

static atomic_bool destroyed;

static void *destroy(void *pool)
{
	destroyed = chime_destroy(pool) == 0;
	return NULL;
}

static void *shut_down(void *pool)
{
	chime_shutdown(pool, 0);
	return NULL;
}

static void destroy_during(void *(*call)(void *), struct chime_pool *pool)
{
	struct gate gate = { 0 };
	pthread_t waker, destroyer;

	loop.wake_gate = &gate;
	ASSERT_EQ(chime_before_wait(loop.pool), CHIME_FOREVER);
	waker = start_thread(call, pool);
	EVENTUALLY(gate.arrived);
	destroyer = start_thread(destroy, loop.pool);
	linger();
	ASSERT_EQ(destroyed, false);
	gate_open(&gate);
	join_thread(waker);
	join_thread(destroyer);
	ASSERT_EQ(destroyed, true);
	ASSERT_EQ(loop.wakes, 1);
}

Test(handshake, destroy_waits_for_the_wake_of_a_shutdown)
{
	OPEN_LOOP(&loop, 0);
	destroy_during(shut_down, loop.pool);
}

Test(handshake, destroy_waits_for_the_wake_of_a_result)
{
	struct chime_pool *other = MANUAL_POOL(0);
	struct record record = { 0 };

	OPEN_LOOP(&loop, 0);
	SCHEDULE(other, RECORDED(&record), .delay = CHIME_FOREVER, .done_on = loop.pool);
	destroy_during(shut_down, other);
	ASSERT_ENDED(&record, CHIME_DROPPED, 0);
	finish_pool(other);
}
