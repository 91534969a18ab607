/* SPDX-License-Identifier: MIT */
/* CHIME_KEEP: chime_wait(), chime_release() and chime_query(). */
#include "behaviour.h"

SUITE(outcomes);

static bool is_gone(struct chime_pool *pool, chime_id id)
{
	struct chime_status status;

	return chime_query(pool, id, &status) == -ENOENT;
}

static chime_id kept_timer(struct chime_pool *pool, int64_t delay)
{
	return SCHEDULE(pool, .run = do_nothing, .delay = delay, .flags = CHIME_KEEP);
}

static struct call waiter_for(struct chime_pool *pool, chime_id id)
{
	return CALL(CALL_WAIT, .pool = pool, .id = id, .time = CHIME_FOREVER, .task_result = 99);
}

MANUAL_TEST(outcomes, wait_gives_the_end_and_the_result_as_often_as_it_is_asked)
{
	struct record good = { .returns = 7 }, bad = { .returns = -EIO };
	const chime_id good_id = SCHEDULE(pool, RECORDED(&good), .flags = CHIME_KEEP);
	const chime_id bad_id = SCHEDULE(pool, RECORDED(&bad), .delay = 1, .flags = CHIME_KEEP);
	int result = 0;

	advance(pool, 1);
	ASSERT_EQ(chime_wait(pool, good_id, 0, NULL), CHIME_COMPLETED);
	ASSERT_EQ(chime_wait(pool, good_id, CHIME_FOREVER, &result), CHIME_COMPLETED);
	ASSERT_EQ(result, 7);
	ASSERT_EQ(chime_wait(pool, bad_id, -1, &result), CHIME_FAILED);
	ASSERT_EQ(result, -EIO);
	finish_pool(pool);
}

Test(outcomes, every_waiter_is_woken_but_only_once_done_has_returned)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct gate run = { 0 }, done = { 0 };
	struct record record = { .run_gate = &run, .done_gate = &done, .returns = 7 };
	const chime_id id = HOLD_RUN(pool, &record, .flags = CHIME_KEEP);
	struct call waiters[4];

	for (int i = 0; i < COUNT_OF(waiters); i++) {
		waiters[i] = waiter_for(pool, id);
		waiters[i].time -= i;
		start_blocked_call(&waiters[i]);
	}
	gate_open(&run);
	EVENTUALLY(done.arrived);
	await_quiet();
	ASSERT_EQ(chime_wait(pool, id, 0, NULL), -ETIMEDOUT);
	ASSERT_EQ(waiters[0].returned, false);
	gate_open(&done);
	for (int i = 0; i < COUNT_OF(waiters); i++) {
		ASSERT_EQ(finish_call(&waiters[i]), CHIME_COMPLETED);
		ASSERT_EQ(waiters[i].task_result, 7);
	}
	finish_pool(pool);
}

Test(outcomes, each_of_many_waiters_returns_for_its_own_task_alone)
{
	struct chime_pool *pool = bare_pool();
	static struct call waiters[100];

	for (int i = 0; i < COUNT_OF(waiters); i++) {
		waiters[i] = waiter_for(pool, kept_timer(pool, 1 + i));
		start_call(&waiters[i]);
	}
	await_quiet();
	for (int i = 0; i < COUNT_OF(waiters); i++) {
		ASSERT_EQ(waiters[i].returned, false);
		advance(pool, 1);
		ASSERT_EQ(finish_call(&waiters[i]), CHIME_COMPLETED);
	}
	finish_pool(pool);
}

static int end_seen_by_waiter(enum verb verb, int flags)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct call waiter = waiter_for(pool, kept_timer(pool, HOUR));

	start_blocked_call(&waiter);
	make_call(&CALL(verb, .pool = pool, .id = waiter.id, .number = flags));
	finish_call(&waiter);
	ASSERT_EQ(waiter.task_result, 0);
	finish_pool(pool);
	return waiter.result;
}

Test(outcomes, a_waiter_is_woken_however_the_task_ends)
{
	ASSERT_EQ(end_seen_by_waiter(CALL_RESET, 0), CHIME_COMPLETED);
	ASSERT_EQ(end_seen_by_waiter(CALL_CANCEL, 0), CHIME_CANCELLED);
	ASSERT_EQ(end_seen_by_waiter(CALL_SHUTDOWN, CHIME_DROP_DELAYED), CHIME_DROPPED);
	ASSERT_EQ(end_seen_by_waiter(CALL_SHUTDOWN_NOW, 0), CHIME_DROPPED);
}

MANUAL_TEST(outcomes, a_wait_times_out_in_real_time_and_leaves_the_task_alone)
{
	const chime_id id = kept_timer(pool, 1);
	const int64_t start = real_now();

	ASSERT_EQ(chime_wait(pool, id, 5 * CHIME_MS, NULL), -ETIMEDOUT);
	ASSERT_THAT(real_now() - start, >=, 5 * CHIME_MS);
	ASSERT_EQ(chime_wait(pool, id, 0, NULL), -ETIMEDOUT);
	ASSERT_EQ(chime_wait(pool, id, INT64_MIN, NULL), -ETIMEDOUT);
	advance(pool, 1);
	ASSERT_EQ(chime_wait(pool, id, 0, NULL), CHIME_COMPLETED);
	finish_pool(pool);
}

MANUAL_TEST(outcomes, a_wait_lasts_through_the_runs_of_a_periodic_task)
{
	struct record record = { .returns = 7 };
	const chime_id id = SCHEDULE(pool, RECORDED(&record), .period = 1, .flags = CHIME_KEEP);
	struct call waiter = waiter_for(pool, id);

	start_blocked_call(&waiter);
	advance(pool, 5);
	await_quiet();
	ASSERT_EQ(waiter.returned, false);
	ASSERT_EQ(chime_cancel(pool, id), 0);
	ASSERT_EQ(finish_call(&waiter), CHIME_CANCELLED);
	ASSERT_EQ(waiter.task_result, 7);
	finish_pool(pool);
}

MANUAL_TEST(outcomes, without_keep_there_is_nothing_to_wait_for_or_release)
{
	const chime_id id = accepted(chime_after(pool, 1, do_nothing, NULL));

	ASSERT_EQ(chime_wait(pool, id, CHIME_FOREVER, NULL), -ENOENT);
	ASSERT_EQ(chime_release(pool, id), -ENOENT);
	ASSERT_EQ(is_gone(pool, id), false);
	advance(pool, 1);
	ASSERT_EQ(is_gone(pool, id), true);
	finish_pool(pool);
}

MANUAL_TEST(outcomes, a_task_released_after_its_end_is_gone)
{
	const chime_id id = kept_timer(pool, 1);

	advance(pool, HOUR);
	ASSERT_EQ(is_gone(pool, id), false);
	ASSERT_EQ(chime_release(pool, id), 0);
	ASSERT_EQ(is_gone(pool, id), true);
	ASSERT_EQ(chime_release(pool, id), -ENOENT);
	ASSERT_EQ(chime_wait(pool, id, 0, NULL), -ENOENT);
	finish_pool(pool);
}

MANUAL_TEST(outcomes, a_task_released_before_its_end_still_runs)
{
	struct record record = { 0 };
	const chime_id id = SCHEDULE(pool, RECORDED(&record), .delay = 1, .flags = CHIME_KEEP);

	ASSERT_EQ(chime_release(pool, id), 0);
	ASSERT_EQ(chime_release(pool, id), -ENOENT);
	ASSERT_EQ(chime_wait(pool, id, CHIME_FOREVER, NULL), -ENOENT);
	advance(pool, 1);
	ASSERT_ENDED(&record, CHIME_COMPLETED, 1);
	ASSERT_EQ(is_gone(pool, id), true);
	finish_pool(pool);
}

MANUAL_TEST(outcomes, a_task_can_release_itself_from_run_or_done)
{
	struct call calls[2] = { CALL(CALL_RELEASE, .pool = pool),
				 CALL(CALL_RELEASE, .pool = pool) };
	struct record records[2] = { { CALLS_IN_RUN(&calls[0]) }, { CALLS_IN_DONE(&calls[1]) } };

	for (int i = 0; i < 2; i++) {
		const chime_id id = SCHEDULE(pool, RECORDED(&records[i]), .flags = CHIME_KEEP);

		advance(pool, 0);
		ASSERT_EQ(result_of(&calls[i]), 0);
		ASSERT_EQ(is_gone(pool, id), true);
	}
	finish_pool(pool);
}

MANUAL_TEST(outcomes, a_release_does_not_strand_a_waiter)
{
	struct call waiter = waiter_for(pool, kept_timer(pool, 1));

	start_blocked_call(&waiter);
	ASSERT_EQ(chime_release(pool, waiter.id), 0);
	advance(pool, 1);
	ASSERT_EQ(finish_call(&waiter), -ENOENT);
	finish_pool(pool);
}

Test(outcomes, query_follows_a_task_through_its_life)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .clock = CHIME_CLOCK_MANUAL);
	struct gate gate = { 0 };
	struct record record = { .run_gate = &gate, .returns = 7 };
	const chime_id id = SCHEDULE(pool, RECORDED(&record), .delay = 5, .flags = CHIME_KEEP);
	struct chime_status status = status_of(pool, id);

	ASSERT_EQ(status.state, CHIME_PENDING);
	ASSERT_EQ(status.deadline, 5);
	ASSERT_EQ(status.runs, 0);
	ASSERT_EQ(status.result, 0);

	ASSERT_EQ(chime_reset(pool, id, 0), 0);
	EVENTUALLY(gate.arrived);
	ASSERT_EQ(status_of(pool, id).state, CHIME_RUNNING);

	gate_open(&gate);
	ASSERT_EQ(chime_wait(pool, id, PATIENCE, NULL), CHIME_COMPLETED);
	status = status_of(pool, id);
	ASSERT_EQ(status.state, CHIME_COMPLETED);
	ASSERT_EQ(status.runs, 1);
	ASSERT_EQ(status.result, 7);
	finish_pool(pool);
}

MANUAL_TEST(outcomes, the_other_ends_are_kept_too_and_outlive_termination)
{
	struct record bad = { .returns = -EIO };
	const chime_id failed = SCHEDULE(pool, RECORDED(&bad), .flags = CHIME_KEEP);
	const chime_id cancelled = kept_timer(pool, 5), dropped = kept_timer(pool, 5);

	advance(pool, 0);
	ASSERT_EQ(chime_cancel(pool, cancelled), 0);
	ASSERT_EQ(chime_shutdown_now(pool, NULL, NULL), 1);
	ASSERT_EQ(chime_await_termination(pool, PATIENCE), 0);
	ASSERT_EQ(status_of(pool, failed).state, CHIME_FAILED);
	ASSERT_EQ(status_of(pool, failed).result, -EIO);
	ASSERT_EQ(status_of(pool, cancelled).state, CHIME_CANCELLED);
	ASSERT_EQ(status_of(pool, cancelled).runs, 0);
	ASSERT_EQ(chime_wait(pool, dropped, 0, NULL), CHIME_DROPPED);
	ASSERT_EQ(chime_release(pool, dropped), 0);
	finish_pool(pool);
}

MANUAL_TEST(outcomes, a_new_task_inherits_nothing_from_those_before_it)
{
	struct record old = { .returns = -EIO };

	for (int i = 0; i < 300; i++)
		SCHEDULE(pool, RECORDED(&old), .delay = 1, .period = 1, .jitter = 3);
	advance(pool, 10);
	for (int i = 0; i < 300; i++) {
		const chime_id id = accepted(chime_after(pool, 5, do_nothing, NULL));

		ASSERT_EQ(status_of(pool, id).runs, 0);
		ASSERT_EQ(status_of(pool, id).result, 0);
		ASSERT_EQ(status_of(pool, id).deadline, 15);
	}
	advance(pool, 100);
	ASSERT_EQ(stats_of(pool).runs, 600);
	ASSERT_EQ(old.ends, 300);
	finish_pool(pool);
}
