/* SPDX-License-Identifier: MIT */
/* A .done that a shutdown or a group's cancel calls waits for work that is yet to be reached. */
#include "starting.h"

SUITE(waits_in_done);

/* It has the first slot, and so is dropped first. */
static void drop_first(struct chime_pool *pool, struct record *record)
{
	SCHEDULE(pool, RECORDED(record), .delay = HOUR);
}

MANUAL_TEST(waits_in_done, a_done_waits_for_a_pending_task_or_an_open_group)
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

MANUAL_TEST(waits_in_done, a_done_cancels_a_suspended_member_that_is_behind_pending_ones)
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

Test(waits_in_done, a_done_cancels_a_task_that_waits_for_pending_work)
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

Test(waits_in_done, a_done_cancels_a_suspended_task_while_another_thread_runs_the_loop)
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
Test(waits_in_done, a_late_done_cannot_destroy_the_pool_whose_shutdown_calls_it)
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

static void call_done(void *context, const struct chime_task *task)
{
	(void)context;
	if (task->done)
		task->done(task->arg, 0, CHIME_DROPPED, 0);
}

Test(waits_in_done, a_dropped_member_is_not_in_the_way_of_the_one_that_it_cancels)
{
	for (int32_t limit = 1; limit <= 2; limit++) {
		struct chime_pool *pool = bare_pool();
		const chime_id group = GROUP(pool, .max_running = limit);
		struct call cancel = CALL(CALL_CANCEL_SYNC, .pool = pool);
		struct record member = { CALLS_IN_DONE(&cancel) };

		for (int i = 0; i < 2 * (limit - 1); i++)
			SCHEDULE(pool, do_nothing, .group = group);
		SCHEDULE(pool, RECORDED(&member), .group = group);
		cancel.id = SCHEDULE(pool, do_nothing, .group = group, .flags = CHIME_SUSPENDED);
		chime_shutdown_now(pool, limit == 1 ? call_done : NULL, NULL);
		ASSERT_EQ(result_of(&cancel), 1);
		finish_pool(pool);
	}
}

Test(waits_in_done, no_turn_is_lent_to_a_member_that_is_to_be_dropped)
{
	struct chime_pool *pool = bare_pool();
	const chime_id group = GROUP(pool, .max_running = 2);
	struct call stop = CALL(CALL_SHUTDOWN_NOW, .pool = pool);
	struct call wait = CALL(CALL_WAIT, .pool = pool, .time = CHIME_FOREVER);
	struct record stopper = { CALLS_IN_RUN(&stop) }, first = { CALLS_IN_DONE(&wait) },
		      last = { 0 };

	SCHEDULE(pool, RECORDED(&stopper), .priority = 1);
	SCHEDULE(pool, RECORDED(&first), .group = group);
	SCHEDULE(pool, do_nothing, .group = group);
	wait.id = SCHEDULE(pool, RECORDED(&last), .group = group, .flags = CHIME_KEEP);
	ASSERT_EQ(chime_run(pool, 0, 1), 1);
	ASSERT_EQ(result_of(&wait), CHIME_DROPPED);
	ASSERT_ENDED(&last, CHIME_DROPPED, 0);
	finish_pool(pool);
}

/* It ends only once the one at @arg has, which nothing but the shutdown stops. */
static int outlast(void *other)
{
	return ((struct record *)other)->ends ? 0 : chime_suspend(CHIME_MS);
}

Test(waits_in_done, stopped_tasks_are_run_once_the_only_runner_has_left_its_task)
{
	for (int has_worker = 0; has_worker < 2; has_worker++) {
		struct chime_pool *pool = POOL(.max_workers = has_worker ? 1 : CHIME_ZERO);
		struct call cancel = CALL(CALL_CANCEL_SYNC, .pool = pool);
		struct call loop = CALL(CALL_RUN, .pool = pool, .time = CHIME_FOREVER);
		struct call stop = CALL(CALL_SHUTDOWN_NOW, .pool = pool);
		struct gate gate = { 0 };
		struct record first = { CALLS_IN_DONE(&cancel) }, busy = { .run_gate = &gate },
			      child = { 0 };

		drop_first(pool, &first);
		cancel.id = SCHEDULE(pool, outlast, &child, UNTIL_RESUMED);
		SCHEDULE(pool, RECORDED(&child), UNTIL_RESUMED);
		if (!has_worker)
			start_blocked_call(&loop);
		hold_run(pool, &busy, TASK(0));
		start_call(&stop);
		EVENTUALLY(cancel.begun);
		if (!has_worker) {
			await_quiet();
			ASSERT_EQ(status_of(pool, cancel.id).runs, 0);
		}
		gate_open(&gate);
		ASSERT_EQ(finish_call(&stop), 1);
		ASSERT_EQ(result_of(&cancel), 1);
		if (!has_worker)
			finish_call(&loop);
		finish_pool(pool);
	}
}

enum ender {
	BY_CANCEL,
	BY_SHUTDOWN,
	BY_SHUTDOWN_NOW,
	ENDERS
};

static void end_by(enum ender ender, struct chime_pool *pool, chime_id group)
{
	if (ender == BY_CANCEL)
		chime_cancel(pool, group);
	else if (ender == BY_SHUTDOWN)
		ASSERT_EQ(chime_shutdown(pool, 0), 0);
	else
		ASSERT_THAT(chime_shutdown_now(pool, NULL, NULL), >, 0);
}

/* The first member's .done waits for later work; or for a task of @waiters_pool that does. */
static void wait_for_later_work(enum ender ender, bool awaits_group, struct chime_pool *pool,
				struct chime_pool *waiters_pool)
{
	const chime_id group = GROUP(pool, .name = "request");
	struct call wait = CALL(CALL_WAIT, .pool = pool, .time = CHIME_FOREVER);
	struct call cancel = CALL(CALL_CANCEL_SYNC, .pool = waiters_pool);
	struct record first = { CALLS_IN_DONE(waiters_pool ? &cancel : &wait) }, later = { 0 };
	struct record waiter = { CALLS_IN_RUN(&wait) };
	chime_id inner, id;

	SCHEDULE(pool, RECORDED(&first), .delay = CHIME_FOREVER, .group = group);
	inner = GROUP(pool, .flags = CHIME_KEEP, .group = group);
	id = SCHEDULE(pool, RECORDED(&later), .delay = CHIME_FOREVER, .group = inner,
		      .flags = CHIME_KEEP);
	wait.id = awaits_group ? inner : id;
	if (waiters_pool)
		cancel.id = SCHEDULE(waiters_pool, RECORDED(&waiter));
	await_quiet();
	end_by(ender, pool, group);
	ASSERT_EQ(result_of(&wait), ender == BY_CANCEL ? CHIME_CANCELLED : CHIME_DROPPED);
	ASSERT_EQ(later.runs, 0);
	finish_pool(pool);
}

Test(waits_in_done, for_a_parked_task_or_its_group_directly_or_through_another_task)
{
	for (enum ender ender = 0; ender < ENDERS; ender++) {
		for (int awaits_group = 0; awaits_group < 2; awaits_group++) {
			struct chime_pool *pool = WORKERS(1), *other = WORKERS(1);

			wait_for_later_work(ender, awaits_group, WORKERS(1), NULL);
			wait_for_later_work(ender, awaits_group, bare_pool(), NULL);
			wait_for_later_work(ender, awaits_group, pool, pool);
			if (ender != BY_CANCEL)
				wait_for_later_work(ender, awaits_group, WORKERS(1), other);
			finish_pool(other);
		}
	}
}

Test(waits_in_done, for_a_member_that_sleeps_until_it_is_stopped_at_the_timeout)
{
	struct chime_pool *pool = WORKERS(2);
	const chime_id group = GROUP(pool, .flags = CHIME_KEEP);
	struct call wait = CALL(CALL_WAIT, .pool = pool, .time = CHIME_FOREVER);
	struct record first = { CALLS_IN_DONE(&wait) }, sleeper = { .action = sleep_until_stopped };

	SCHEDULE(pool, RECORDED(&first), .delay = HOUR, .group = group);
	wait.id = SCHEDULE(pool, RECORDED(&sleeper), .group = group, .flags = CHIME_KEEP);
	EVENTUALLY(sleeper.runs);
	await_quiet();
	ASSERT_EQ(chime_reset(pool, group, 0), 0);
	ASSERT_EQ(result_of(&wait), CHIME_FAILED);
	ASSERT_EQ(chime_wait(pool, group, PATIENCE, NULL), CHIME_CANCELLED);
	finish_pool(pool);
}
