/* SPDX-License-Identifier: MIT */
/* A callback of chime_shutdown_now() waits for work that the shutdown has yet to come to. */
#include "starting.h"

SUITE(shutdown_waits);

/* It has the first slot, and so is dropped first. */
static void drop_first(struct chime_pool *pool, struct record *record)
{
	SCHEDULE(pool, RECORDED(record), .delay = HOUR);
}

MANUAL_TEST(shutdown_waits, a_done_waits_for_a_pending_task_or_an_open_group)
{
	struct call waits[2] = { CALL(CALL_WAIT, .pool = pool, .time = CHIME_FOREVER),
				 CALL(CALL_WAIT, .pool = pool, .time = CHIME_FOREVER) };
	struct record first[2] = { { CALLS_IN_DONE(&waits[0]) }, { CALLS_IN_DONE(&waits[1]) } };
	struct record task = { 0 }, member = { 0 };
	struct request request = { .suspensions = 1 };

	drop_first(pool, &first[0]);
	drop_first(pool, &first[1]);
	waits[0].id = SCHEDULE(pool, RECORDED(&task), .delay = HOUR, .flags = CHIME_KEEP);
	waits[1].id = GROUP(pool, .flags = CHIME_KEEP, .group = GROUP(pool, .name = "outer"));
	SCHEDULE(pool, RECORDED(&member), .group = GROUP(pool, PAUSED, .group = waits[1].id));
	SUSPENDED(pool, &request, .group = waits[1].id);
	ASSERT_EQ(chime_destroy(pool), 0);
	ASSERT_EQ(result_of(&waits[0]), CHIME_DROPPED);
	ASSERT_EQ(result_of(&waits[1]), CHIME_DROPPED);
	ASSERT_ENDED(&task, CHIME_DROPPED, 0);
	ASSERT_ENDED(&member, CHIME_DROPPED, 0);
	ASSERT_EQ(request.reason, -ESHUTDOWN);
}

MANUAL_TEST(shutdown_waits, a_done_cancels_a_suspended_member_that_is_behind_pending_ones)
{
	struct call cancel = CALL(CALL_CANCEL_SYNC, .pool = pool);
	struct record first = { CALLS_IN_DONE(&cancel) }, members[3] = { 0 };
	struct record busy = { .action = sleep_until_stopped };
	struct request request = { .suspensions = 1 };
	chime_id group;

	drop_first(pool, &first);
	group = GROUP(pool, .max_running = 1);
	cancel.id = SUSPENDED(pool, &request, .group = group);
	if (stats_of(pool).workers) {
		SCHEDULE(pool, RECORDED(&busy));
		EVENTUALLY(busy.runs);
	}
	for (int i = 0; i < COUNT_OF(members); i++)
		SCHEDULE(pool, RECORDED(&members[i]), .group = group);
	ASSERT_EQ(chime_destroy(pool), 0);
	ASSERT_EQ(result_of(&cancel), 1);
	for (int i = 0; i < COUNT_OF(members); i++)
		ASSERT_ENDED(&members[i], CHIME_DROPPED, 0);
}

Test(shutdown_waits, a_done_cancels_a_task_that_waits_for_pending_work)
{
	for (int way = 0; way < 4; way++) {
		const bool awaits_group = way % 2, waits_first = way / 2;
		struct chime_pool *pool = WORKERS(1);
		struct call cancel = CALL(CALL_CANCEL_SYNC, .pool = pool);
		struct call wait = CALL(CALL_WAIT, .pool = pool, .time = CHIME_FOREVER);
		struct call destroy = CALL(CALL_DESTROY, .pool = pool);
		struct gate gate = { 0 };
		struct record first = { CALLS_IN_DONE(&cancel) }, child = { 0 };
		struct record parent = { CALLS_IN_RUN(&wait), .run_gate = &gate };
		chime_id group, id;

		drop_first(pool, &first);
		cancel.id = hold_run(pool, &parent, TASK(0));
		group = GROUP(pool, .flags = CHIME_KEEP);
		id = SCHEDULE(pool, RECORDED(&child), .delay = waits_first ? CHIME_FOREVER : 0,
			      .group = group, .flags = CHIME_KEEP);
		wait.id = awaits_group ? group : id;
		if (waits_first)
			gate_open(&gate);
		await_quiet();
		start_call(&destroy);
		await_quiet();
		gate_open(&gate);
		ASSERT_EQ(finish_call(&destroy), 0);
		ASSERT_EQ(result_of(&cancel), 1);
		ASSERT_EQ(result_of(&wait), CHIME_DROPPED);
		ASSERT_ENDED(&child, CHIME_DROPPED, 0);
	}
}

Test(shutdown_waits, a_done_cancels_a_suspended_task_while_another_thread_runs_the_loop)
{
	struct chime_pool *pool = POOL(.max_workers = CHIME_ZERO);
	struct call cancel = CALL(CALL_CANCEL_SYNC, .pool = pool);
	struct call loop = CALL(CALL_RUN, .pool = pool, .time = CHIME_FOREVER);
	struct record first = { CALLS_IN_DONE(&cancel) };
	struct request request = { 0 };

	drop_first(pool, &first);
	cancel.id = SCHEDULE(pool, REQUEST(&request), UNTIL_RESUMED);
	start_blocked_call(&loop);
	ASSERT_EQ(chime_shutdown_now(pool, NULL, NULL), 1);
	ASSERT_EQ(result_of(&cancel), 1);
	ASSERT_EQ(finish_call(&loop), -ESHUTDOWN);
	finish_pool(pool);
}

/* The second task ends during the first one's .done, so the closing thread makes a late call. */
Test(shutdown_waits, a_late_done_cannot_destroy_the_pool_whose_shutdown_calls_it)
{
	struct chime_pool *source = bare_pool(), *target = bare_pool();
	struct call destroy = CALL(CALL_DESTROY, .pool = target);
	struct call closer = CALL(CALL_SHUTDOWN_NOW, .pool = target);
	struct gate gate = { 0 };
	struct record first = { .done_gate = &gate }, second = { CALLS_IN_DONE(&destroy) };

	SCHEDULE(source, RECORDED(&first), .done_on = target);
	SCHEDULE(source, RECORDED(&second), .done_on = target, .delay = 1);
	advance(source, 0);
	start_blocked_call(&closer);
	advance(source, 1);
	gate_open(&gate);
	finish_call(&closer);
	ASSERT_EQ(result_of(&destroy), -EDEADLK);
	finish_pool(source);
	finish_pool(target);
}
