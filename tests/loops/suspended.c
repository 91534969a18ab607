/* SPDX-License-Identifier: MIT */
/* Suspended tasks and rates in a pool with no workers: who is woken, and who runs stopped tasks. */
#include "behaviour/request.h"
#include "loops.h"

SUITE(suspended);

#define LOOP() POOL(.max_workers = CHIME_ZERO)

Test(suspended, a_resume_or_a_stop_wakes_the_loop)
{
	struct request request = { .suspensions = 3 };
	struct bell_loop loop;
	chime_id id;

	OPEN_LOOP(&loop, .slack = HOUR);
	id = SUSPENDED(loop.pool, &request);
	for (int way = 0; way < 3; way++) {
		ASSERT_EQ(chime_before_wait(loop.pool), CHIME_FOREVER);
		if (way == 1)
			ASSERT_EQ(chime_cancel(loop.pool, id), -EBUSY);
		else
			resume(loop.pool, id);
		ASSERT_EQ(loop.wakes, way + 1);
		ASSERT_EQ(chime_before_wait(loop.pool), 0);
		ASSERT_EQ(chime_run(loop.pool, 0, 0), 1);
	}
	ASSERT_ENDED(&request.record, CHIME_COMPLETED, 4);
	finish_pool(loop.pool);
}

Test(suspended, a_resume_or_a_shutdown_makes_the_descriptor_readable)
{
	struct chime_pool *pool = LOOP();
	struct request request = { .suspensions = 2 };
	chime_id id;

	ASSERT_EQ(is_readable(pool), false);
	id = SUSPENDED(pool, &request);
	ASSERT_EQ(is_readable(pool), false);
	resume(pool, id);
	EVENTUALLY(is_readable(pool));
	ASSERT_EQ(chime_run(pool, 0, 0), 1);
	ASSERT_EQ(is_readable(pool), false);
	ASSERT_EQ(chime_shutdown_now(pool, NULL, NULL), 0);
	EVENTUALLY(is_readable(pool));
	ASSERT_EQ(chime_run(pool, 0, 0), 1);
	ASSERT_EQ(chime_run(pool, 0, 0), -ESHUTDOWN);
	finish_pool(pool);
}

static int resume_self(struct record *record)
{
	return chime_resume(record->pool, chime_self());
}

Test(suspended, one_that_is_due_again_at_once_waits_for_the_next_call)
{
	for (int way = 0; way < 4; way++) {
		struct chime_pool *pool = way / 2 ? bare_pool() : LOOP();
		struct request request = { { pool, .action = way % 2 ? resume_self : NULL },
					   .suspensions = 5,
					   .timeout = way % 2 ? HOUR : -1 };

		SCHEDULE(pool, REQUEST(&request));
		for (int runs = 1; runs <= 6; runs++) {
			ASSERT_EQ(chime_run(pool, 0, 0), 1);
			ASSERT_EQ(request.record.runs, runs);
		}
		finish_pool(pool);
	}
}

Test(suspended, a_loop_sleeps_for_timeouts_and_rates_and_drains_them)
{
	const struct chime_group limits = { .interval = CHIME_MS, .max_active = 2 };
	struct request requests[4];
	struct bell_loop loop;
	chime_id group;

	OPEN_LOOP(&loop, .name = NULL);
	group = accepted(chime_group_open(loop.pool, &limits));
	for (int i = 0; i < COUNT_OF(requests); i++) {
		requests[i] = (struct request){ .suspensions = 2, .timeout = CHIME_MS };
		SCHEDULE(loop.pool, REQUEST(&requests[i]), .group = group);
	}
	ASSERT_EQ(chime_shutdown(loop.pool, 0), 0);
	ASSERT_THAT(drain_loop(&loop), >=, 3 * COUNT_OF(requests));
	for (int i = 0; i < COUNT_OF(requests); i++)
		ASSERT_ENDED(&requests[i].record, CHIME_COMPLETED, 3);
	finish_pool(loop.pool);
}

Test(suspended, a_member_that_waits_for_a_rate_or_is_let_in_wakes_the_loop)
{
	struct bell_loop loop;
	chime_id group;

	OPEN_LOOP(&loop, .name = NULL);
	group = accepted(chime_group_open(loop.pool, &(struct chime_group){ .interval = HOUR }));
	SCHEDULE(loop.pool, do_nothing, .group = group);
	ASSERT_EQ(chime_run(loop.pool, 0, 0), 1);
	ASSERT_EQ(chime_before_wait(loop.pool), CHIME_FOREVER);
	SCHEDULE(loop.pool, do_nothing, .group = group);
	ASSERT_EQ(loop.wakes, 1);
	ASSERT_EQ(chime_run(loop.pool, 0, 0), 0);
	ASSERT_THAT(chime_before_wait(loop.pool), <=, HOUR);
	ASSERT_EQ(chime_group_set_limits(loop.pool, group, &(struct chime_group){ 0 }), 0);
	ASSERT_EQ(loop.wakes, 2);
	ASSERT_EQ(chime_run(loop.pool, 0, 0), 1);
	finish_pool(loop.pool);
}

/* ---- Calls that run stopped tasks ---- */

static const enum verb helpers[] = { CALL_CANCEL_SYNC, CALL_WAIT, CALL_AWAIT, CALL_DESTROY };

/* Asks the task or group to stop, if the call will not. */
static struct call helping_call(enum verb verb, struct chime_pool *pool, chime_id id)
{
	if (verb == CALL_WAIT)
		ASSERT_EQ(chime_cancel(pool, id), -EBUSY);
	if (verb == CALL_AWAIT)
		ASSERT_THAT(chime_shutdown_now(pool, NULL, NULL), >=, 0);
	return CALL(verb, pool, id, .time = verb == CALL_WAIT ? CHIME_FOREVER : PATIENCE);
}

static void run_on_the_caller(enum verb verb, struct chime_group limits, bool in_group)
{
	struct chime_pool *pool = LOOP();
	struct request request = { .suspensions = 3, .timeout = 100 * CHIME_US };
	const chime_id group = accepted(chime_group_open(pool, &limits));
	const chime_id id = SCHEDULE(pool, REQUEST(&request), .flags = CHIME_SUSPENDED | CHIME_KEEP,
				     .group = in_group ? group : 0);
	struct record other = { 0 };
	struct call call;

	SCHEDULE(pool, RECORDED(&other));
	call = helping_call(verb, pool, in_group ? group : id);
	make_call(&call);
	ASSERT_THAT(call.result, >=, 0);
	ASSERT_ENDED(&request.record, CHIME_COMPLETED, 4);
	ASSERT_EQ(other.runs, 0);
	if (verb != CALL_DESTROY)
		finish_pool(pool);
}

Test(suspended, four_calls_run_stopped_tasks_and_nothing_else)
{
	const struct chime_group limits[] = {
		{ .flags = CHIME_KEEP },
		{ .flags = CHIME_KEEP, .max_running = 1 },
		{ .flags = CHIME_KEEP, .max_running = 1, .max_active = CHIME_ZERO },
	};

	for (int i = 0; i < COUNT_OF(helpers); i++) {
		run_on_the_caller(helpers[i], limits[0], false);
		for (int kind = 0; kind < COUNT_OF(limits); kind++)
			run_on_the_caller(helpers[i], limits[kind], true);
	}
}

Test(suspended, they_wait_for_a_resume_from_another_thread)
{
	for (int i = 0; i < COUNT_OF(helpers); i++) {
		struct chime_pool *pool = LOOP();
		struct request request = { .suspensions = 2 };
		const chime_id id = SCHEDULE(pool, REQUEST(&request), .delay = HOUR,
					     .flags = CHIME_SUSPENDED | CHIME_KEEP);
		struct call call = helping_call(helpers[i], pool, id);

		start_blocked_call(&call);
		for (int runs = 1; runs <= 2; runs++) {
			EVENTUALLY(request.record.runs == runs);
			await_quiet();
			resume(pool, id);
		}
		ASSERT_THAT(finish_call(&call), >=, 0);
		ASSERT_ENDED(&request.record, CHIME_COMPLETED, 3);
		ASSERT_THAT(pthread_equal(request.record.run_thread, call.thread), !=, 0);
		if (helpers[i] != CALL_DESTROY)
			finish_pool(pool);
	}
}

Test(suspended, they_run_one_that_is_stopped_while_they_wait)
{
	for (int way = 0; way < 4; way++) {
		struct chime_pool *pool = LOOP();
		struct request request = { 0 };
		const chime_id id = SCHEDULE(pool, REQUEST(&request), .delay = HOUR,
					     .flags = CHIME_SUSPENDED | CHIME_KEEP);
		struct call call =
			CALL(way % 2 ? CALL_WAIT : CALL_AWAIT, pool, id, .time = CHIME_FOREVER);

		ASSERT_EQ(chime_shutdown(pool, 0), 0);
		start_blocked_call(&call);
		if (way / 2)
			ASSERT_EQ(chime_cancel(pool, id), -EBUSY);
		else
			ASSERT_EQ(chime_shutdown_now(pool, NULL, NULL), 0);
		ASSERT_THAT(finish_call(&call), >=, 0);
		ASSERT_ENDED(&request.record, CHIME_COMPLETED, 1);
		finish_pool(pool);
	}
}

Test(suspended, await_termination_runs_one_that_gets_its_turn_from_a_dropped_member)
{
	struct chime_pool *pool = LOOP();
	const chime_id group =
		accepted(chime_group_open(pool, &(struct chime_group){ .max_running = 1 }));
	struct gate gate = { 0 };
	struct record ahead = { .done_gate = &gate };
	struct request request = { 0 };
	struct call await = CALL(CALL_AWAIT, pool, .time = CHIME_FOREVER);
	struct call stop = CALL(CALL_SHUTDOWN_NOW, pool);
	chime_id id;

	SCHEDULE(pool, RECORDED(&ahead), .group = group);
	id = SCHEDULE(pool, REQUEST(&request), .group = group, .flags = CHIME_SUSPENDED);
	ASSERT_EQ(chime_cancel(pool, id), -EBUSY);
	start_blocked_call(&await);
	start_blocked_call(&stop);
	ASSERT_EQ(request.record.runs, 0);
	gate_open(&gate);
	ASSERT_EQ(finish_call(&stop), 1);
	ASSERT_EQ(finish_call(&await), 0);
	ASSERT_ENDED(&ahead, CHIME_DROPPED, 0);
	ASSERT_ENDED(&request.record, CHIME_COMPLETED, 1);
	finish_pool(pool);
}

Test(suspended, only_the_loops_own_thread_runs_the_member_whose_turn_it_needs)
{
	for (int is_foreign = 0; is_foreign < 2; is_foreign++) {
		struct chime_pool *pool = LOOP();
		const chime_id group =
			chime_group_open(pool, &(struct chime_group){ .max_running = 1 });
		struct request request = { .suspensions = 1 };
		struct call cancel =
			CALL(CALL_CANCEL_SYNC, pool, SUSPENDED(pool, &request, .group = group));
		struct record ahead = { 0 };

		SCHEDULE(pool, RECORDED(&ahead), .group = group);
		if (is_foreign) {
			start_blocked_call(&cancel);
			ASSERT_EQ(chime_run(pool, 0, 1), 1);
			finish_call(&cancel);
		} else {
			make_call(&cancel);
		}
		ASSERT_EQ(cancel.result, 1);
		ASSERT_EQ(is_this_thread(ahead.run_thread), true);
		ASSERT_ENDED(&request.record, CHIME_COMPLETED, 2);
		finish_pool(pool);
	}
}

Test(suspended, no_other_wait_runs_one)
{
	struct chime_pool *pool = LOOP();
	struct request stopped = { .suspensions = 1 }, resumed = stopped;
	const chime_id id = SUSPENDED(pool, &stopped, .flags = CHIME_KEEP);
	struct call wait = CALL(CALL_WAIT, pool, id, .time = CHIME_FOREVER);

	resume(pool, SUSPENDED(pool, &resumed));
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	ASSERT_EQ(chime_await_termination(pool, CHIME_MS), -ETIMEDOUT);
	ASSERT_EQ(chime_cancel(pool, id), -EBUSY);
	ASSERT_EQ(chime_wait(pool, id, CHIME_MS, NULL), -ETIMEDOUT);
	start_blocked_call(&wait); /* This thread was the last in chime_run(). */
	ASSERT_EQ(stopped.record.runs + resumed.record.runs, 2);
	ASSERT_EQ(chime_wait(pool, id, CHIME_FOREVER, NULL), CHIME_COMPLETED);
	ASSERT_EQ(finish_call(&wait), CHIME_COMPLETED);
	ASSERT_EQ(is_this_thread(stopped.record.run_thread), true);
	ASSERT_EQ(resumed.record.runs, 1);
	finish_pool(pool);
}

Test(suspended, none_does_while_another_thread_is_in_chime_run)
{
	for (int i = 0; helpers[i] != CALL_DESTROY; i++) {
		struct chime_pool *pool = LOOP();
		struct request request = { .suspensions = 1 };
		const chime_id id = SUSPENDED(pool, &request, .flags = CHIME_KEEP);
		struct call run = CALL(CALL_RUN, pool, .number = 1), call;
		struct gate gate = { 0 };

		accepted(chime_submit(pool, gate_task, &gate));
		start_blocked_call(&run);
		call = helping_call(helpers[i], pool, id);
		start_blocked_call(&call);
		ASSERT_EQ(request.record.runs, 1);
		gate_open(&gate);
		ASSERT_EQ(finish_call(&run), 1);
		/* The loop has gone, and left it to the call, unless that is a wait. */
		if (helpers[i] == CALL_WAIT)
			ASSERT_EQ(chime_run(pool, 0, 0), 1);
		ASSERT_THAT(finish_call(&call), >=, 0);
		ASSERT_ENDED(&request.record, CHIME_COMPLETED, 2);
		finish_pool(pool);
	}
}

Test(suspended, await_termination_keeps_its_timeout_while_a_stopped_task_yields)
{
	struct chime_pool *pool = LOOP();
	struct request request = { .suspensions = INT32_MAX, .timeout = -1 };

	SUSPENDED(pool, &request);
	ASSERT_EQ(chime_shutdown_now(pool, NULL, NULL), 0);
	ASSERT_EQ(chime_await_termination(pool, CHIME_MS), -ETIMEDOUT);
	request.suspensions = 0;
	finish_pool(pool);
}
