/* SPDX-License-Identifier: MIT */
/* How often a loop is woken for nothing, and how much one turn may do. */
#include "loops.h"

#define CONNECTIONS 100000
#define TIMEOUT (600 * CHIME_MS)
#define PERIODS 3
#define WAKE_UPS_A_PERIOD 8

SUITE(turns);

static struct bell_loop loop;
static chime_id timeouts[CONNECTIONS];
static atomic_int expired;

static bool is_needed_by_handshake(struct chime_pool *pool)
{
	return chime_before_wait(pool) == 0;
}

/*
 * Each connection has a request four times in a timeout period, as in a server where none expires.
 * Turns that follow one another with no sleep between them are one wake-up. If the machine stalls,
 * timeouts do expire, and each of those may have a wake-up too.
 */
static void serve(bool (*is_needed)(struct chime_pool *pool))
{
	const int64_t start = real_now();
	int64_t requests = 0, elapsed;
	int wake_ups = 0, turns = 0;

	OPEN_LOOP(&loop, 0);
	for (int i = 0; i < CONNECTIONS; i++)
		timeouts[i] = SCHEDULE(loop.pool, .run = count_run, .arg = &expired,
				       .delay = TIMEOUT, .flags = CHIME_REUSABLE);
	while ((elapsed = real_now() - start) < PERIODS * TIMEOUT) {
		for (; requests < elapsed * 4 * CONNECTIONS / TIMEOUT; requests++)
			ASSERT_EQ(chime_reset(loop.pool, timeouts[requests % CONNECTIONS], TIMEOUT),
				  0);
		for (wake_ups += is_needed(loop.pool); is_needed(loop.pool); turns++)
			ASSERT_THAT(chime_run(loop.pool, 0, 64), >=, 0);
		pause_for(CHIME_MS);
	}
	cr_log_info("%d wake-ups, %d turns, %d expired", wake_ups, turns, expired);
	ASSERT_THAT(wake_ups, <=, WAKE_UPS_A_PERIOD * (elapsed / TIMEOUT) + expired);
	finish_pool(loop.pool);
}

Test(turns, the_descriptor_fires_a_few_times_a_period_for_many_timeouts)
{
	serve(is_readable);
}

Test(turns, and_so_does_the_time_that_the_handshake_gives)
{
	serve(is_needed_by_handshake);
}

/* Their old deadline is near, and each has to be looked at before the next one is known. */
Test(turns, postponed_timeouts_are_gone_through_over_several_turns)
{
	struct chime_pool *pool = MANUAL_POOL(0);
	int turns = 0;

	for (int i = 0; i < CONNECTIONS; i++)
		timeouts[i] = accepted(chime_after(pool, CHIME_SEC, do_nothing, NULL));
	for (int i = 0; i < CONNECTIONS; i++)
		ASSERT_EQ(chime_reset(pool, timeouts[i], HOUR), 0);
	advance(pool, CHIME_SEC - 1);
	for (; chime_next_deadline(pool) <= CHIME_SEC && turns < CONNECTIONS / 1000; turns++)
		ASSERT_EQ(chime_run(pool, 0, 64), 0);
	ASSERT_THAT(turns, >, 1);
	ASSERT_THAT(chime_next_deadline(pool), >, CHIME_SEC);
	finish_pool(pool);
}

static struct chime_pool *work;

static void send_another(void *calls, chime_id id, enum chime_state end, int result)
{
	count_done(calls, id, end, result);
	chime_cancel(work,
		     TRY_SCHEDULE(work, do_nothing, calls, send_another, .done_on = loop.pool));
}

Test(turns, a_result_that_arrives_during_a_turn_waits_for_the_next)
{
	atomic_int calls = 0;

	OPEN_LOOP(&loop, 0);
	work = MANUAL_POOL(0);
	send_another(&calls, 0, CHIME_CANCELLED, 0);
	for (int turn = 2; turn < 5; turn++) {
		ASSERT_EQ(is_readable(loop.pool), true);
		ASSERT_EQ(chime_before_wait(loop.pool), 0);
		ASSERT_EQ(chime_run(loop.pool, 0, 0), 1);
		ASSERT_EQ(calls, turn);
	}
	finish_pool(loop.pool);
	finish_pool(work);
}

Test(turns, with_a_limit_of_one_neither_results_nor_tasks_starve)
{
	atomic_int calls = 0, runs = 0;

	OPEN_LOOP(&loop, 0);
	work = MANUAL_POOL(0);
	for (int i = 0; i < 100; i++) {
		SCHEDULE(work, do_nothing, &calls, count_done, .done_on = loop.pool);
		accepted(chime_submit(loop.pool, count_run, &runs));
	}
	advance(work, 0);
	for (int i = 0; i < 20; i++)
		ASSERT_EQ(chime_run(loop.pool, 0, 1), 1);
	ASSERT_EQ(calls, 10);
	ASSERT_EQ(runs, 10);
	finish_pool(loop.pool);
	finish_pool(work);
}
