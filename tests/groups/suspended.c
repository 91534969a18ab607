/* SPDX-License-Identifier: MIT */
/* A suspended member is one member for its whole life. */
#include <poll.h>

#include "behaviour/request.h"
#include "groups.h"

SUITE(suspended);

MANUAL_TEST(suspended, its_group_waits_for_it_after_a_close_or_a_cancel)
{
	for (int cancels = 0; cancels < 2; cancels++) {
		struct record end = { 0 }, timer = { 0 };
		struct request request = { .suspensions = 2 };
		const chime_id outer = GROUP(pool, WATCHED(&end));
		const chime_id inner = GROUP(pool, .group = outer);
		const chime_id id = SUSPENDED(pool, &request, .group = inner);

		SCHEDULE(pool, RECORDED(&timer), .group = inner, .delay = 5);
		close_group(pool, inner);
		close_group(pool, outer);
		if (cancels)
			ASSERT_EQ(chime_cancel(pool, outer), -EBUSY);
		else
			resume(pool, id);
		advance(pool, HOUR);
		ASSERT_SUSPENDED(pool, id, 2);
		ASSERT_EQ(timer.end, cancels ? CHIME_CANCELLED : CHIME_COMPLETED);
		ASSERT_EQ(end.ends, 0);
		resume_and_run(pool, id);
		ASSERT_ENDED(&request.record, CHIME_COMPLETED, 3);
		ASSERT_EQ(request.reason, cancels ? -ECANCELED : 0);
		ASSERT_OUTCOME(&end, timer.end, 0);
	}
	finish_groups(pool);
}

MANUAL_TEST(suspended, a_timeout_runs_it_once_and_waits_for_it)
{
	struct request started = { .record.pool = pool, .suspensions = 2 }, fresh = { 0 };
	struct record end = { 0 };
	const chime_id outer = GROUP(pool, WATCHED(&end), .timeout = 10);
	const chime_id id = SUSPENDED(pool, &started, .group = GROUP(pool, .group = outer));

	SCHEDULE(pool, REQUEST(&fresh), UNTIL_RESUMED, .group = outer);
	advance(pool, HOUR);
	ASSERT_SUSPENDED(pool, id, 2);
	ASSERT_EQ(started.record.ran_at[1], 10);
	ASSERT_EQ(started.reason, -ETIMEDOUT);
	ASSERT_ENDED(&fresh.record, CHIME_COMPLETED, 1);
	ASSERT_EQ(fresh.reason, -ETIMEDOUT);
	ASSERT_EQ(TRY_SCHEDULE(pool, do_nothing, UNTIL_RESUMED, .group = outer), -ECANCELED);
	ASSERT_EQ(chime_cancel(pool, id), -EBUSY);
	advance(pool, 0);
	ASSERT_EQ(end.ends, 0);
	resume_and_run(pool, id);
	ASSERT_ENDED(&started.record, CHIME_COMPLETED, 3);
	ASSERT_OUTCOME(&end, CHIME_CANCELLED, -ETIMEDOUT);
	finish_groups(pool);
}

MANUAL_TEST(suspended, only_its_last_run_wins_or_fails)
{
	const uint32_t flags[] = { CHIME_FIRST_WINS, CHIME_FAIL_FAST };

	for (int i = 0; i < 2; i++) {
		struct request slow = { .record.returns = 1, .suspensions = 1 }, quick = slow;
		struct record end = { 0 };
		const chime_id group = GROUP(pool, WATCHED(&end), .flags = flags[i]);
		chime_id id;

		SUSPENDED(pool, &slow, .group = group);
		id = SUSPENDED(pool, &quick, .group = group);
		close_group(pool, group);
		quick.record.returns = i ? -EIO : 2;
		resume_and_run(pool, id);
		ASSERT_OUTCOME(&end, i ? CHIME_FAILED : CHIME_COMPLETED, quick.record.returns);
		ASSERT_ENDED(&slow.record, CHIME_COMPLETED, 2);
		ASSERT_EQ(slow.reason, -ECANCELED);
	}
	finish_groups(pool);
}

MANUAL_TEST(suspended, group_next_has_it_only_once_it_has_ended)
{
	struct request request = { .suspensions = 1 };
	const chime_id group = GROUP(pool, .flags = CHIME_KEEP);
	const chime_id id = SUSPENDED(pool, &request, .group = group, .flags = CHIME_KEEP);

	ASSERT_EQ(chime_group_next(pool, group, 0), -ETIMEDOUT);
	resume_and_run(pool, id);
	ASSERT_EQ(chime_group_next(pool, group, 0), id);
	ASSERT_EQ(chime_group_next(pool, group, 0), -ENOENT);
	finish_groups(pool);
}

MANUAL_TEST(suspended, a_drain_waits_for_it_and_a_stop_ends_its_group_as_dropped)
{
	struct request request = { .suspensions = 1 };
	struct record end = { 0 };
	const chime_id id = SUSPENDED(pool, &request, .group = GROUP(pool, WATCHED(&end)));

	ASSERT_EQ(chime_shutdown(pool, CHIME_DROP_DELAYED), 0);
	advance(pool, HOUR);
	ASSERT_SUSPENDED(pool, id, 1);
	ASSERT_EQ(end.ends, 0);
	finish_groups(pool);
	ASSERT_EQ(request.reason, -ESHUTDOWN);
	ASSERT_OUTCOME(&end, CHIME_DROPPED, 0);
}

MANUAL_TEST(suspended, its_groups_timeout_still_holds_in_a_drain)
{
	struct request request = { .suspensions = 1 };
	struct record end = { 0 };

	SUSPENDED(pool, &request, .group = GROUP(pool, WATCHED(&end), .timeout = 10));
	ASSERT_EQ(chime_shutdown(pool, CHIME_DROP_DELAYED), 0);
	advance(pool, 10);
	ASSERT_EQ(request.reason, -ETIMEDOUT);
	ASSERT_OUTCOME(&end, CHIME_CANCELLED, -ETIMEDOUT);
	finish_groups(pool);
}

MANUAL_TEST(suspended, it_cannot_win_after_a_stop_a_timeout_and_then_a_cancel)
{
	struct request request = { .record.returns = 7, .suspensions = 2 };
	struct record end = { 0 };
	const chime_id group = GROUP(pool, WATCHED(&end), .timeout = 10, .flags = CHIME_FIRST_WINS);
	const chime_id id = SUSPENDED(pool, &request, .group = group);

	ASSERT_EQ(chime_shutdown_now(pool, NULL, NULL), 0);
	advance(pool, 10);
	ASSERT_SUSPENDED(pool, id, 2);
	ASSERT_EQ(chime_cancel(pool, group), -EBUSY);
	resume(pool, id);
	finish_groups(pool);
	ASSERT_ENDED(&request.record, CHIME_COMPLETED, 3);
	ASSERT_OUTCOME(&end, CHIME_CANCELLED, 0);
}

static void resume_parent(struct record *child)
{
	chime_resume(child->pool, *(chime_id *)child->context);
}

/* The caller is outside a loop, in a loop's task, and on a pool's only worker. */
Test(suspended, cancel_sync_runs_a_task_outside_the_group_that_it_cancels_and_awaits)
{
	for (int way = 0; way < 3; way++) {
		struct chime_pool *pool = POOL(.max_workers = way == 2 ? 1 : CHIME_ZERO);
		chime_id id;
		struct request child = { .record = { pool, .on_end = resume_parent,
						     .context = &id } };
		struct call cancel =
			CALL(CALL_CANCEL, pool, SCHEDULE(pool, REQUEST(&child), UNTIL_RESUMED));
		struct request parent = { { CALLS_IN_RUN(&cancel) }, .suspensions = 1 };
		struct call sync = CALL(CALL_CANCEL_SYNC, pool, GROUP(pool, .name = NULL));
		struct record caller = { CALLS_IN_RUN(&sync) };

		id = SCHEDULE(pool, REQUEST(&parent), UNTIL_RESUMED, .group = sync.id);
		if (way == 0)
			make_call(&sync);
		else
			SCHEDULE(pool, RECORDED(&caller));
		if (way == 1)
			ASSERT_THAT(chime_run(pool, 0, 0), >, 0);
		ASSERT_EQ(result_of(&sync), 1);
		ASSERT_ENDED(&child.record, CHIME_COMPLETED, 1);
		ASSERT_EQ(child.reason, -ECANCELED);
		ASSERT_ENDED(&parent.record, CHIME_COMPLETED, 2);
		finish_groups(pool);
	}
}

static int count_results(struct record *record)
{
	int count = 0;

	while (chime_group_next(record->pool, *(chime_id *)record->context, CHIME_FOREVER) > 0)
		count++;
	return count;
}

/* A stopped task makes the waiter look for others, while this thread's cancel ends members. */
Test(suspended, group_next_loses_no_result_while_it_looks_for_stopped_tasks)
{
	const int members = 500;
	struct chime_pool *pool = WORKERS(1);
	chime_id group = GROUP(pool, .flags = CHIME_KEEP);
	struct request stopped = { .suspensions = 1 };
	struct record waiter = { pool, .action = count_results, .context = &group };

	ASSERT_EQ(chime_cancel(pool, SUSPENDED(pool, &stopped)), -EBUSY);
	AWAIT_END(&stopped.record, CHIME_COMPLETED, 2);
	for (int i = 0; i < members; i++)
		SCHEDULE(pool, do_nothing, .delay = HOUR, .group = group, .flags = CHIME_KEEP);
	SCHEDULE(pool, RECORDED(&waiter));
	EVENTUALLY(waiter.runs);
	ASSERT_EQ(chime_cancel(pool, group), 0);
	AWAIT_OUTCOME(&waiter, CHIME_COMPLETED, members);
	finish_groups(pool);
}

/* ---- Under .max_running ---- */

static void count_taken(void *taken, const struct chime_task *task)
{
	(void)task;
	count_run(taken);
}

Test(suspended, it_gives_up_its_turn_and_needs_it_again_however_it_is_woken)
{
	for (int way = 0; way < 5; way++) {
		struct chime_pool *pool = WORKERS(2);
		const chime_id group = GROUP(pool, .max_running = 1);
		struct request request = { .suspensions = 1 };
		const chime_id id = SUSPENDED(pool, &request, .group = group);
		struct gate gate = { 0 };
		struct record holder = { .run_gate = &gate };
		atomic_int taken = 0;

		HOLD_RUN(pool, &holder, .group = group);
		if (way == 0)
			ASSERT_EQ(chime_reset(pool, id, 0), 0);
		if (way == 1 || way == 4)
			resume(pool, id);
		if (way == 2)
			ASSERT_EQ(chime_cancel(pool, group), -EBUSY);
		await_quiet();
		if (way >= 3)
			ASSERT_EQ(chime_shutdown_now(pool, count_taken, &taken), 0);
		ASSERT_EQ(chime_cancel(pool, id), -EBUSY);
		await_quiet();
		ASSERT_SUSPENDED(pool, id, 1);
		gate_open(&gate);
		AWAIT_END(&request.record, CHIME_COMPLETED, 2);
		ASSERT_EQ(taken, 0);
		finish_groups(pool);
	}
}

static int yield_in_turn(struct record *record)
{
	overlap_enter(record->context);
	spin_for(2 * CHIME_US);
	overlap_leave(record->context);
	return 0;
}

Test(suspended, no_two_runs_of_a_serial_group_overlap)
{
	struct chime_pool *pool = WORKERS(4);
	const chime_id group = GROUP(pool, .max_running = 1, .flags = CHIME_KEEP);
	struct overlap overlap = { 0 };
	struct request requests[8];

	for (int i = 0; i < COUNT_OF(requests); i++) {
		requests[i] = (struct request){ { .action = yield_in_turn, .context = &overlap },
						.suspensions = 199,
						.timeout = i % 2 ? -1 : 1 };
		SCHEDULE(pool, REQUEST(&requests[i]), .group = group);
	}
	ASSERT_EQ(close_and_wait(pool, group), CHIME_COMPLETED);
	ASSERT_EQ(overlap.entries, 200 * COUNT_OF(requests));
	ASSERT_EQ(overlap.peak, 1);
	finish_groups(pool);
}

Test(suspended, a_member_that_holds_the_only_turn_cannot_wait_for_it)
{
	struct chime_pool *pool = WORKERS(2);
	const chime_id group = GROUP(pool, .max_running = 1);
	struct request request = { .suspensions = 1 };
	struct call cancel =
		CALL(CALL_CANCEL_SYNC, pool, SUSPENDED(pool, &request, .group = group));
	struct record caller = { CALLS_IN_RUN(&cancel) };

	SCHEDULE(pool, RECORDED(&caller), .group = group);
	ASSERT_EQ(result_of(&cancel), -EDEADLK);
	AWAIT_END(&request.record, CHIME_COMPLETED, 2);
	finish_groups(pool);
}

Test(suspended, the_only_worker_runs_those_of_a_group_that_it_cancels_or_awaits)
{
	for (int way = 0; way < 4; way++) {
		struct chime_pool *pool = WORKERS(1);
		const chime_id group = GROUP(pool, .max_running = way / 2, .flags = CHIME_KEEP);
		struct call call = CALL(way % 2 ? CALL_WAIT : CALL_CANCEL_SYNC, pool, group,
					.time = CHIME_FOREVER);
		struct record caller = { CALLS_IN_RUN(&call) };
		struct request requests[3];
		chime_id ids[3];

		for (int i = 0; i < 3; i++) {
			requests[i] = (struct request){ .suspensions = 2, .timeout = CHIME_MS };
			ids[i] = SCHEDULE(pool, REQUEST(&requests[i]), UNTIL_RESUMED,
					  .group = group);
		}
		close_group(pool, group);
		SCHEDULE(pool, RECORDED(&caller));
		EVENTUALLY(call.begun);
		for (int i = 0; i < 3 && way % 2; i++)
			resume(pool, ids[i]);
		ASSERT_EQ(result_of(&call), way % 2 ? CHIME_COMPLETED : 1);
		for (int i = 0; i < 3; i++)
			ASSERT_ENDED(&requests[i].record, CHIME_COMPLETED, 3);
		finish_groups(pool);
	}
}

/* When it is asked to stop it cancels its child, and it ends only after that has. */
static struct family {
	struct chime_pool *pool;
	chime_id parent, child;
	atomic_bool child_has_ended;
} family;

static int run_parent(void *unused)
{
	(void)unused;
	chime_cancel(family.pool, family.child);
	return family.child_has_ended ? 0 : chime_suspend(CHIME_FOREVER);
}

static int run_child(void *unused)
{
	(void)unused;
	family.child_has_ended = true;
	return chime_resume(family.pool, family.parent);
}

static void start_family(struct chime_pool *pool)
{
	family = (struct family){ pool, SCHEDULE(pool, run_parent, UNTIL_RESUMED),
				  .child = SCHEDULE(pool, run_child, UNTIL_RESUMED) };
}

Test(suspended, a_waiter_leaves_no_stopped_task_to_another_waiter)
{
	struct chime_pool *pool = bare_pool();
	struct gate gate = { 0 };
	struct request request = { .record.run_gate = &gate };
	struct call other = CALL(CALL_CANCEL_SYNC, .pool = pool,
				 .id = SCHEDULE(pool, REQUEST(&request), UNTIL_RESUMED));

	start_family(pool);
	start_blocked_call(&other);
	ASSERT_EQ(chime_cancel_sync(pool, family.parent), 1);
	gate_open(&gate);
	ASSERT_EQ(finish_call(&other), 1);
	finish_pool(pool);
}

Test(suspended, nor_to_a_caller_that_runs_its_own_task)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .queue_capacity = CHIME_ZERO,
				       .on_full = CHIME_FULL_RUN_HERE);
	struct gate gates[2] = { 0 };
	struct call cancel = CALL(CALL_CANCEL_SYNC, .pool = pool);
	struct record canceller = { CALLS_IN_RUN(&cancel), .run_gate = &gates[0] };
	struct record here = { .run_gate = &gates[1] };
	struct call producer = CALL(CALL_SCHEDULE, .pool = pool, .task = { RECORDED(&here) });

	start_family(pool);
	cancel.id = family.parent;
	HOLD_RUN(pool, &canceller, .flags = CHIME_TIMER);
	start_blocked_call(&producer);
	gate_open(&gates[0]);
	ASSERT_EQ(result_of(&cancel), 1);
	gate_open(&gates[1]);
	accepted(finish_call(&producer));
	finish_pool(pool);
}

Test(suspended, a_resume_does_not_wait_for_a_slack_that_is_older_than_the_clock)
{
	struct chime_pool *pool = POOL(.max_workers = CHIME_ZERO, .slack = CHIME_FOREVER / 2);
	struct pollfd loop = { chime_fd(pool), .events = POLLIN };
	const chime_id id = SCHEDULE(pool, do_nothing, UNTIL_RESUMED);

	ASSERT_EQ(poll(&loop, 1, 0), 0);
	resume(pool, id);
	ASSERT_EQ(poll(&loop, 1, 0), 1);
	ASSERT_EQ(chime_run(pool, 0, 0), 1);
	finish_pool(pool);
}
