/* SPDX-License-Identifier: MIT */
/* chime_cancel() and chime_cancel_sync(). */
#include "behaviour.h"

SUITE(cancel);

Test(cancel, a_pending_task_of_any_kind_ends_on_the_calling_thread)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	const struct chime_task kinds[] = {
		{ .delay = 0 },	   { .delay = -1 },
		{ .delay = HOUR }, { .delay = CHIME_FOREVER },
		{ .period = 1 },   { .flags = CHIME_REUSABLE },
		{ .priority = 3 }, { .flags = CHIME_KEEP },
	};
	struct record records[2 * COUNT_OF(kinds)] = { 0 };
	struct gate gate = { 0 };

	occupy_workers(pool, &gate, 1);
	for (int i = 0; i < COUNT_OF(records); i++) {
		const chime_id id = schedule_recorded(pool, &records[i], kinds[i / 2]);

		ASSERT_EQ(i % 2 ? chime_cancel(pool, id) : chime_cancel_sync(pool, id), 0);
		ASSERT_ENDED(&records[i], CHIME_CANCELLED, 0);
		ASSERT_EQ(records[i].id, id);
		ASSERT_EQ(records[i].result, 0);
		ASSERT_EQ(ON_THIS_THREAD(records[i].done_thread), true);
		ASSERT_EQ(chime_cancel(pool, id), -ENOENT);
	}
	gate_open(&gate);
	await_rest(pool);
	ASSERT_EQ(stats_of(pool).runs, 1);
	finish_pool(pool);
}

MANUAL_TEST(cancel, a_task_that_has_ended_is_not_found_even_if_kept)
{
	struct record record = { 0 };
	const chime_id id = SCHEDULE(pool, RECORDED(&record), .flags = CHIME_KEEP);

	advance(pool, 0);
	ASSERT_EQ(chime_cancel(pool, id), -ENOENT);
	ASSERT_EQ(chime_cancel_sync(pool, id), -ENOENT);
	ASSERT_EQ(status_of(pool, id).state, CHIME_COMPLETED);
	ASSERT_ENDED(&record, CHIME_COMPLETED, 1);
	finish_pool(pool);
}

MANUAL_TEST(cancel, between_periods_done_gets_the_result_of_the_last_run)
{
	struct record record = { .returns = 7 };
	const chime_id id = SCHEDULE(pool, RECORDED(&record), .delay = 10, .period = 10);

	advance(pool, 25);
	ASSERT_EQ(chime_cancel(pool, id), 0);
	advance(pool, 100);
	ASSERT_ENDED(&record, CHIME_CANCELLED, 2);
	ASSERT_EQ(record.result, 7);
	finish_pool(pool);
}

MANUAL_TEST(cancel, a_task_can_cancel_another_that_is_due_at_the_same_time)
{
	struct call call = CALL(CALL_CANCEL, .pool = pool);
	struct record first = { CALLS_IN_RUN(&call) }, second = { 0 };

	SCHEDULE(pool, RECORDED(&first), .delay = 5);
	call.id = SCHEDULE(pool, RECORDED(&second), .delay = 5);
	advance(pool, 5);
	ASSERT_EQ(result_of(&call), 0);
	ASSERT_ENDED(&second, CHIME_CANCELLED, 0);
	finish_pool(pool);
}

/* How @task ends when it is cancelled in a run that then returns @result. */
static enum chime_state end_of(int result, struct chime_task task)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct gate gate = { 0 };
	struct record record = { .run_gate = &gate, .returns = result };
	const chime_id id = hold_run(pool, &record, task);

	ASSERT_EQ(chime_cancel(pool, id), -EBUSY);
	ASSERT_EQ(chime_cancel(pool, id), -EBUSY);
	ASSERT_EQ(record.ends, 0);
	gate_open(&gate);
	EVENTUALLY(record.ends);
	finish_pool(pool);
	ASSERT_EQ(record.ends, 1);
	ASSERT_EQ(record.runs, 1);
	ASSERT_EQ(record.result, result);
	ASSERT_EQ(ON_THIS_THREAD(record.done_thread), false);
	return record.end;
}

Test(cancel, during_its_only_run_a_task_ends_by_the_result)
{
	ASSERT_EQ(end_of(1, TASK(.delay = 0)), CHIME_COMPLETED);
	ASSERT_EQ(end_of(1, TASK(.delay = 1)), CHIME_COMPLETED);
	ASSERT_EQ(end_of(-EIO, TASK(.delay = 1)), CHIME_FAILED);
}

Test(cancel, during_a_run_a_repeating_task_ends_as_cancelled)
{
	ASSERT_EQ(end_of(1, TASK(.period = 1)), CHIME_CANCELLED);
	ASSERT_EQ(end_of(1, TASK(.flags = CHIME_REUSABLE)), CHIME_CANCELLED);
	ASSERT_EQ(end_of(-EIO, TASK(.period = 1, .flags = CHIME_IGNORE_FAILURE)), CHIME_CANCELLED);
}

Test(cancel, a_failure_that_would_have_ended_the_task_anyway_wins)
{
	ASSERT_EQ(end_of(-EIO, TASK(.period = 1)), CHIME_FAILED);
	ASSERT_EQ(end_of(-EIO, TASK(.flags = CHIME_REUSABLE)), CHIME_FAILED);
}

Test(cancel, sync_waits_for_the_run_and_for_done)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct gate run = { 0 }, done = { 0 };
	struct record record = { .run_gate = &run, .done_gate = &done };
	const chime_id id = HOLD_RUN(pool, &record, .period = 1);
	struct call early = CALL(CALL_CANCEL_SYNC, .pool = pool, .id = id), late = early;

	start_blocked_call(&early);
	gate_open(&run);
	EVENTUALLY(done.arrived);
	ASSERT_EQ(chime_cancel(pool, id), -EBUSY);
	start_blocked_call(&late);
	ASSERT_EQ(early.returned, false);
	gate_open(&done);
	ASSERT_EQ(finish_call(&early), 1);
	ASSERT_EQ(finish_call(&late), 1);
	ASSERT_ENDED(&record, CHIME_CANCELLED, 1);
	finish_pool(pool);
}

Test(cancel, a_second_canceller_is_busy_while_the_first_is_in_done)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct gate done = { 0 };
	struct record record = { .done_gate = &done };
	const chime_id id = SCHEDULE(pool, RECORDED(&record), .delay = HOUR);
	struct call first = CALL(CALL_CANCEL, .pool = pool, .id = id);
	struct call second = CALL(CALL_CANCEL_SYNC, .pool = pool, .id = id);

	start_call(&first);
	EVENTUALLY(done.arrived);
	ASSERT_EQ(chime_cancel(pool, id), -EBUSY);
	ASSERT_EQ(chime_reset(pool, id, 0), -ENOENT);
	start_blocked_call(&second);
	gate_open(&done);
	ASSERT_EQ(finish_call(&first), 0);
	ASSERT_EQ(finish_call(&second), 1);
	ASSERT_ENDED(&record, CHIME_CANCELLED, 0);
	finish_pool(pool);
}

/* From a task of @from, on a plain timer of @pool. Their ids may be equal if the pools differ. */
static void assert_one_task_waits_for_another(struct chime_pool *from, struct chime_pool *pool)
{
	struct gate gate = { 0 };
	struct call call = CALL(CALL_CANCEL_SYNC, .pool = pool);
	struct record canceller = { CALLS_IN_RUN(&call) };

	call.id = accepted(chime_after(pool, 1, gate_task, &gate));
	EVENTUALLY(gate.arrived);
	accepted(chime_after(from, 1, record_run, &canceller));
	EVENTUALLY(call.begun);
	await_quiet();
	ASSERT_EQ(call.returned, false);
	gate_open(&gate);
	ASSERT_EQ(result_of(&call), 1);
	finish_pool(from);
}

Test(cancel, sync_from_one_task_waits_for_another_of_any_pool)
{
	struct chime_pool *pool = POOL(.core_workers = 2, .shards = 1);

	assert_one_task_waits_for_another(POOL(.core_workers = 2, .shards = 1), pool);
	assert_one_task_waits_for_another(pool, pool);
}

MANUAL_TEST(cancel, a_periodic_task_can_cancel_itself)
{
	struct call plain = CALL(CALL_CANCEL, .pool = pool);
	struct call sync = CALL(CALL_CANCEL_SYNC, .pool = pool);
	struct record first = { CALLS_IN_RUN(&plain) }, second = { CALLS_IN_RUN(&sync) };

	SCHEDULE(pool, RECORDED(&first), .period = 10);
	SCHEDULE(pool, RECORDED(&second), .period = 10);
	advance(pool, 100);
	ASSERT_EQ(result_of(&plain), -EBUSY);
	ASSERT_EQ(result_of(&sync), -EDEADLK);
	ASSERT_ENDED(&first, CHIME_CANCELLED, 1);
	ASSERT_ENDED(&second, CHIME_CANCELLED, 1);
	finish_pool(pool);
}

MANUAL_TEST(cancel, sync_does_not_wait_for_a_run_further_up_its_own_stack)
{
	struct call up = CALL(CALL_CANCEL_SYNC, .pool = pool);
	struct call down = CALL(CALL_CANCEL, .pool = pool);
	struct record outer = { CALLS_IN_RUN(&down) }, inner = { CALLS_IN_DONE(&up) };

	up.id = SCHEDULE(pool, RECORDED(&outer), .delay = 5, .period = 5);
	down.id = SCHEDULE(pool, RECORDED(&inner), .delay = HOUR);
	advance(pool, 100);
	ASSERT_EQ(result_of(&up), -EDEADLK);
	ASSERT_ENDED(&outer, CHIME_CANCELLED, 1);
	finish_pool(pool);
}
