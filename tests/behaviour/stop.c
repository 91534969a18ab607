/* SPDX-License-Identifier: MIT */
/* Stop requests: chime_stop_requested() and chime_sleep(). */
#include "behaviour.h"

SUITE(stop);

static const struct chime_task kinds[] = { { .delay = 0 }, { .delay = 1 }, { .period = HOUR } };

/* The result of @own in a run of @task, after @verb has been applied to the task or its pool. */
static int64_t result_after(enum verb verb, struct chime_task task, struct call *own)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct gate gate = { 0 };
	struct record record = { .run_gate = &gate, CALLS_IN_RUN(own) };

	make_call(&CALL(verb, .pool = pool, .id = hold_run(pool, &record, task), .time = HOUR));
	gate_open(&gate);
	result_of(own);
	finish_pool(pool);
	return own->result;
}

Test(stop, a_cancel_and_shutdown_now_ask_a_run_to_stop)
{
	for (int i = 0; i < COUNT_OF(kinds); i++) {
		ASSERT_EQ(result_after(CALL_CANCEL, kinds[i], &CALL(CALL_STOP_REQUESTED)), true);
		ASSERT_EQ(result_after(CALL_SHUTDOWN_NOW, kinds[i], &CALL(CALL_STOP_REQUESTED)),
			  true);
	}
}

Test(stop, a_reset_and_a_graceful_shutdown_do_not)
{
	for (int i = 0; i < COUNT_OF(kinds); i++) {
		ASSERT_EQ(result_after(CALL_RESET, kinds[i], &CALL(CALL_STOP_REQUESTED)), false);
		ASSERT_EQ(result_after(CALL_SHUTDOWN, kinds[i], &CALL(CALL_STOP_REQUESTED)), false);
	}
}

Test(stop, a_request_reaches_neither_the_next_task_nor_a_neighbour)
{
	struct chime_pool *pool = POOL(.core_workers = 2);
	struct gate first = { 0 }, second = { 0 };
	struct call asks[2] = { CALL(CALL_STOP_REQUESTED), CALL(CALL_STOP_REQUESTED) };
	struct record stopped = { .run_gate = &first }, next = { CALLS_IN_RUN(&asks[0]) };
	struct record neighbour = { .run_gate = &second, CALLS_IN_RUN(&asks[1]) };

	HOLD_RUN(pool, &neighbour, .delay = 0);
	ASSERT_EQ(chime_cancel(pool, HOLD_RUN(pool, &stopped, .delay = 0)), -EBUSY);
	SCHEDULE(pool, RECORDED(&next));
	gate_open(&first);
	ASSERT_EQ(result_of(&asks[0]), false);
	gate_open(&second);
	ASSERT_EQ(result_of(&asks[1]), false);
	finish_pool(pool);
}

Test(stop, sleep_is_cut_short_by_every_kind_of_request)
{
	const enum verb verbs[] = { CALL_CANCEL, CALL_CANCEL_SYNC, CALL_SHUTDOWN_NOW,
				    CALL_DESTROY };

	for (int i = 0; i < COUNT_OF(verbs); i++) {
		struct chime_pool *pool = POOL(.max_workers = 1);
		struct call sleep = CALL(CALL_SLEEP, .time = i % 2 ? HOUR : CHIME_FOREVER);
		struct record record = { CALLS_IN_RUN(&sleep) };
		const chime_id id = SCHEDULE(pool, RECORDED(&record));

		EVENTUALLY(sleep.begun);
		await_quiet();
		ASSERT_EQ(sleep.returned, false);
		make_call(&CALL(verbs[i], .pool = pool, .id = id));
		ASSERT_EQ(result_of(&sleep), -ECANCELED);
		if (verbs[i] != CALL_DESTROY)
			finish_pool(pool);
	}
}

Test(stop, sleep_does_not_begin_after_a_request)
{
	ASSERT_EQ(result_after(CALL_CANCEL, kinds[0], &CALL(CALL_SLEEP, .time = HOUR)), -ECANCELED);
	ASSERT_EQ(result_after(CALL_SHUTDOWN_NOW, kinds[0], &CALL(CALL_SLEEP)), -ECANCELED);
}

MANUAL_TEST(stop, sleep_lasts_its_whole_duration_in_real_time)
{
	struct call sleep = CALL(CALL_SLEEP, .time = 5 * CHIME_MS);
	struct record record = { CALLS_IN_RUN(&sleep) };
	const int64_t start = real_now();

	SCHEDULE(pool, RECORDED(&record));
	advance(pool, 0);
	ASSERT_EQ(result_of(&sleep), 0);
	ASSERT_THAT(real_now() - start, >=, 5 * CHIME_MS);
	ASSERT_EQ(chime_now(pool), 0);
	finish_pool(pool);
}

Test(stop, outside_a_task_nothing_is_requested_and_sleep_just_sleeps)
{
	const int64_t start = real_now();

	ASSERT_EQ(chime_self(), 0);
	ASSERT_EQ(chime_stop_requested(), false);
	ASSERT_EQ(chime_sleep(5 * CHIME_MS), 0);
	ASSERT_THAT(real_now() - start, >=, 5 * CHIME_MS);
	ASSERT_EQ(chime_sleep(0), 0);
	ASSERT_EQ(chime_sleep(INT64_MIN), 0);
}
