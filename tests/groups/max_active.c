/* SPDX-License-Identifier: MIT */
/* .max_active and .max_waiting, pausing, and chime_group_set_limits(). */
#include "starting.h"

#include <string.h>

SUITE(max_active);

MANUAL_TEST(max_active, counts_a_member_from_its_start_to_its_end)
{
	const chime_id group = GROUP(pool, .max_active = 2);
	struct request requests[5];
	chime_id ids[5];

	for (int i = 0; i < 5; i++) {
		requests[i] = (struct request){ .suspensions = 2 };
		ids[i] = SCHEDULE(pool, REQUEST(&requests[i]), .group = group);
	}
	ASSERT_MEMBERS(pool, group, 2, 3);
	resume(pool, ids[4]);
	advance(pool, HOUR);
	ASSERT_EQ(chime_wait_idle(pool, PATIENCE), 0);
	ASSERT_EQ(stats_of(pool).pending, 5);
	for (int i = 0; i < 3; i++) {
		resume_and_run(pool, ids[i]);
		ASSERT_SUSPENDED(pool, ids[i + 2], 0);
		ASSERT_MEMBERS(pool, group, 2, 3 - i);
		resume_and_run(pool, ids[i]);
		ASSERT_THAT(requests[i + 2].record.runs, >, 0);
	}
	ASSERT_MEMBERS(pool, group, 2, 0);
	ASSERT_MEMBERS(pool, ids[3], 0, 0);
	requests[3].suspensions = requests[4].suspensions = 0;
	finish_groups(pool);
}

static int enter_or_leave(struct record *record)
{
	if (record->runs == 1)
		overlap_enter(record->context);
	if (record->runs == 3)
		overlap_leave(record->context);
	return 0;
}

Test(max_active, holds_on_many_workers)
{
	static struct request requests[600];
	struct chime_pool *pool = WORKERS(4);
	const chime_id group = GROUP(pool, .max_active = 3, .max_running = 2, .flags = CHIME_KEEP);
	struct overlap overlap = { 0 };

	for (int i = 0; i < COUNT_OF(requests); i++) {
		requests[i] = (struct request){ { .action = enter_or_leave, .context = &overlap },
						.suspensions = 2,
						.timeout = 1 };
		SCHEDULE(pool, REQUEST(&requests[i]), .group = group, .delay = i % 3 * CHIME_US);
	}
	ASSERT_EQ(close_and_wait(pool, group), CHIME_COMPLETED);
	ASSERT_EQ(overlap.entries, COUNT_OF(requests));
	ASSERT_THAT(overlap.peak, <=, 3);
	finish_groups(pool);
}

MANUAL_TEST(max_active, lets_in_by_rank_and_then_in_order_and_an_inner_group_as_zero)
{
	const chime_id group = GROUP(pool, PAUSED);
	struct record records[7] = { 0 };
	chime_id inner;

	SCHEDULE(pool, RECORDED(&records[6]), .group = group, .rank = INT64_MAX, .priority = 7);
	SCHEDULE(pool, RECORDED(&records[4]), .group = group, .delay = 1);
	SCHEDULE(pool, RECORDED(&records[1]), .group = group);
	inner = GROUP(pool, .group = group);
	SCHEDULE(pool, RECORDED(&records[3]), .group = group);
	SCHEDULE(pool, RECORDED(&records[2]), .group = inner, .rank = 99);
	close_group(pool, inner);
	advance(pool, 1);
	SCHEDULE(pool, RECORDED(&records[5]), .group = group);
	SCHEDULE(pool, RECORDED(&records[0]), .group = group, .rank = INT64_MIN, .priority = -7);
	ASSERT_MEMBERS(pool, group, 0, 7);
	SET_LIMITS(pool, group, .max_active = 1);
	advance(pool, 0);
	assert_ran_in_order(records, 7);
	ASSERT_MEMBERS(pool, group, 0, 0);
	finish_groups(pool);
}

MANUAL_TEST(max_active, a_timer_asks_once_when_it_is_first_due)
{
	const chime_id group = GROUP(pool, .max_active = 1);
	struct record ticks = { .pool = pool }, reused = ticks, moved = ticks;
	const chime_id ticker =
		SCHEDULE(pool, RECORDED(&ticks), .group = group, .delay = 10, .period = 10);
	const chime_id parked = SCHEDULE(pool, RECORDED(&reused), .group = group, .delay = 15,
					 .flags = CHIME_REUSABLE);
	const chime_id timer = SCHEDULE(pool, RECORDED(&moved), .group = group, .delay = 12);

	ASSERT_MEMBERS(pool, group, 0, 0);
	advance(pool, 35);
	ASSERT_EQ(ticks.runs, 3);
	ASSERT_MEMBERS(pool, group, 1, 2);
	ASSERT_EQ(chime_reset(pool, timer, 10), 0);
	ASSERT_MEMBERS(pool, group, 1, 1);
	ASSERT_EQ(chime_cancel(pool, ticker), 0);
	advance(pool, 20);
	ASSERT_EQ(reused.ran_at[0], 35);
	ASSERT_MEMBERS(pool, group, 1, 1);
	ASSERT_EQ(chime_reset(pool, parked, 0), 0);
	advance(pool, 0);
	ASSERT_EQ(reused.runs, 2);
	ASSERT_EQ(moved.runs, 0);
	ASSERT_EQ(chime_cancel(pool, parked), 0);
	advance(pool, 0);
	ASSERT_ENDED(&moved, CHIME_COMPLETED, 1);
	ASSERT_MEMBERS(pool, group, 0, 0);
	finish_groups(pool);
}

Test(max_active, a_cancel_frees_the_place_of_a_member_that_waits_or_has_not_run)
{
	for (int32_t max_running = 0; max_running < 2; max_running++) {
		struct chime_pool *pool = bare_pool();
		const chime_id group = GROUP(pool, .max_active = 1, .max_running = max_running);
		struct record records[4] = { 0 };
		chime_id ids[4];

		for (int i = 0; i < 4; i++)
			ids[i] = SCHEDULE(pool, RECORDED(&records[i]), .group = group);
		ASSERT_EQ(chime_reset(pool, ids[1], 1), -EINVAL);
		ASSERT_EQ(chime_cancel(pool, ids[1]), 0);
		ASSERT_EQ(chime_try_cancel(pool, ids[2]), 0);
		ASSERT_MEMBERS(pool, group, 1, 1);
		ASSERT_EQ(chime_cancel(pool, ids[0]), 0);
		ASSERT_MEMBERS(pool, group, 1, 0);
		advance(pool, 0);
		for (int i = 0; i < 4; i++)
			ASSERT_ENDED(&records[i], i < 3 ? CHIME_CANCELLED : CHIME_COMPLETED,
				     i == 3);
		finish_groups(pool);
	}
}

MANUAL_TEST(max_active, a_group_that_stops_lets_nobody_in)
{
	for (int way = 0; way < 3; way++) {
		struct record end = { 0 }, waiter = { 0 };
		const chime_id group = GROUP(pool, WATCHED(&end), .max_active = 1, .timeout = 10,
					     .flags = CHIME_FAIL_FAST);
		struct request first = { .suspensions = 1 };
		const chime_id id = SUSPENDED(pool, &first, .group = group);

		SCHEDULE(pool, RECORDED(&waiter), .group = group);
		first.record.returns = -EIO;
		if (way == 0)
			resume(pool, id);
		if (way == 1)
			ASSERT_THAT(chime_cancel(pool, group), >=, -EBUSY);
		advance(pool, 10);
		ASSERT_ENDED(&waiter, CHIME_CANCELLED, 0);
		ASSERT_EQ(end.result, way == 0 ? -EIO : way == 1 ? 0 : -ETIMEDOUT);
		ASSERT_EQ(end.ends, 1);
	}
	finish_groups(pool);
}

MANUAL_TEST(max_active, a_suspended_task_that_is_asked_to_stop_passes_the_limits)
{
	for (int way = 0; way < 6; way++) {
		const chime_id outer = GROUP(pool, PAUSED);
		const chime_id group = way % 2 ? GROUP(pool, .group = outer) : outer;
		struct request request = { .suspensions = 2, .timeout = 5 };
		const chime_id id = SCHEDULE(pool, REQUEST(&request), .flags = CHIME_SUSPENDED,
					     .group = group, .delay = way / 2 * 10);
		struct record other = { 0 };

		SCHEDULE(pool, RECORDED(&other), .group = group);
		advance(pool, 10);
		ASSERT_SUSPENDED(pool, id, 0);
		ASSERT_EQ(chime_cancel(pool, id), -EBUSY);
		advance(pool, 10);
		ASSERT_ENDED(&request.record, CHIME_COMPLETED, 3);
		ASSERT_EQ(request.reason, -ECANCELED);
		ASSERT_MEMBERS(pool, outer, 0, 1);
		ASSERT_EQ(chime_cancel(pool, outer), 0);
		ASSERT_ENDED(&other, CHIME_CANCELLED, 0);
	}
	finish_groups(pool);
}

MANUAL_TEST(max_active, and_so_does_one_whose_group_times_out_or_is_cancelled)
{
	for (int cancels = 0; cancels < 2; cancels++) {
		struct record end = { 0 };
		const chime_id outer = GROUP(pool, PAUSED);
		const chime_id group = GROUP(pool, WATCHED(&end), .group = outer, .timeout = 10);
		struct request request = { .suspensions = 1, .timeout = 5 };

		SCHEDULE(pool, REQUEST(&request), .flags = CHIME_SUSPENDED, .group = group);
		if (cancels)
			ASSERT_EQ(chime_cancel(pool, group), -EBUSY);
		advance(pool, 15);
		ASSERT_ENDED(&request.record, CHIME_COMPLETED, 2);
		ASSERT_OUTCOME(&end, CHIME_CANCELLED, cancels ? 0 : -ETIMEDOUT);
		ASSERT_MEMBERS(pool, outer, 0, 0);
	}
	finish_groups(pool);
}

/* ---- Inner groups ---- */

MANUAL_TEST(max_active, an_inner_group_is_one_member_and_its_own_wait_for_it)
{
	const chime_id tenant = GROUP(pool, .max_active = 1);
	const chime_id first = GROUP(pool, .group = tenant), second = GROUP(pool, .group = tenant);
	const chime_id deep = GROUP(pool, .group = GROUP(pool, .group = second), .max_active = 2);
	struct request requests[3] = { { .suspensions = 1 },
				       { .suspensions = 1 },
				       { .suspensions = 1 } };
	atomic_int runs = 0;

	for (int i = 0; i < 3; i++) {
		SCHEDULE(pool, count_run, &runs, .group = first);
		SCHEDULE(pool, count_run, &runs, .group = second, .delay = i);
		SCHEDULE(pool, REQUEST(&requests[i]), .group = deep);
	}
	SET_LIMITS(pool, deep, .max_active = 2, .max_waiting = 3);
	advance(pool, HOUR);
	ASSERT_EQ(runs, 3);
	ASSERT_MEMBERS(pool, tenant, 1, 1);
	ASSERT_MEMBERS(pool, deep, 0, 3);
	close_group(pool, first);
	advance(pool, 0);
	ASSERT_EQ(runs, 6);
	ASSERT_MEMBERS(pool, tenant, 1, 0);
	ASSERT_MEMBERS(pool, deep, 2, 1);
	ASSERT_EQ(requests[1].record.runs, 1);
	ASSERT_EQ(requests[2].record.runs, 0);
	finish_groups(pool);
}

MANUAL_TEST(max_active, an_inner_group_that_waits_can_time_out_be_cancelled_or_end_empty)
{
	const chime_id tenant = GROUP(pool, PAUSED, .flags = CHIME_KEEP);
	struct record ends[3] = { 0 }, member = { 0 };
	chime_id ids[3];

	for (int i = 0; i < 3; i++)
		ids[i] = GROUP(pool, WATCHED(&ends[i]), .group = tenant, .timeout = 10);
	SCHEDULE(pool, RECORDED(&member), .group = ids[0]);
	ASSERT_EQ(chime_cancel(pool, ids[1]), 0);
	close_group(pool, ids[2]);
	ASSERT_OUTCOME(&ends[2], CHIME_COMPLETED, 0);
	ASSERT_MEMBERS(pool, tenant, 0, 1);
	advance(pool, 10);
	ASSERT_OUTCOME(&ends[0], CHIME_CANCELLED, -ETIMEDOUT);
	ASSERT_ENDED(&member, CHIME_CANCELLED, 0);
	ASSERT_MEMBERS(pool, tenant, 0, 0);
	ASSERT_EQ(close_and_wait(pool, tenant), CHIME_FAILED);
	finish_groups(pool);
}

MANUAL_TEST(max_active, limits_nest_to_the_greatest_depth_without_a_deadlock)
{
	const chime_id top = GROUP(pool, PAUSED, .max_running = 1, .flags = CHIME_KEEP);
	chime_id group = top;
	atomic_int runs = 0;

	for (int depth = 1; depth < CHIME_GROUP_DEPTH_MAX; depth++) {
		const chime_id inner = GROUP(pool, .group = group, .max_active = depth % 2,
					     .max_running = depth % 3, .interval = depth % 5);

		SCHEDULE(pool, count_run, &runs, .group = inner);
		SCHEDULE(pool, count_run, &runs, .group = group);
		close_group(pool, inner);
		group = inner;
	}
	advance(pool, 1000);
	ASSERT_EQ(runs, 0);
	SET_LIMITS(pool, top, .max_active = 1);
	advance(pool, 1000);
	ASSERT_EQ(runs, 2 * (CHIME_GROUP_DEPTH_MAX - 1));
	ASSERT_EQ(close_and_wait(pool, top), CHIME_COMPLETED);
	finish_groups(pool);
}

MANUAL_TEST(max_active, one_that_waits_to_start_holds_no_turn)
{
	const chime_id serial = GROUP(pool, .max_running = 1);
	struct record held = { 0 }, other = { 0 };

	SCHEDULE(pool, RECORDED(&held), .group = GROUP(pool, .group = serial, PAUSED));
	SCHEDULE(pool, RECORDED(&other), .group = serial, .rank = 1);
	advance(pool, 0);
	ASSERT_ENDED(&other, CHIME_COMPLETED, 1);
	finish_groups(pool);
	ASSERT_ENDED(&held, CHIME_DROPPED, 0);
}

/* ---- .max_waiting, and the pool's own limits ---- */

Test(max_active, max_waiting_refuses_queued_tasks_and_groups_under_every_policy)
{
	for (uint32_t on_full = 0; on_full <= CHIME_FULL_DROP_OLDEST + 1; on_full++) {
		struct chime_pool *pool = POOL(.max_workers = 1, .on_full = on_full % 5,
					       .queue_capacity = on_full < 5 ? 2 : 0);
		const chime_id group = GROUP(pool, PAUSED, .max_waiting = 2);
		const chime_id id = SCHEDULE(pool, do_nothing, .group = group);
		struct record refused = { 0 };

		GROUP(pool, .group = group);
		ASSERT_EQ(TRY_SCHEDULE(pool, RECORDED(&refused), .group = group), -EAGAIN);
		ASSERT_EQ(TRY_SCHEDULE(pool, RECORDED(&refused), .group = group,
				       .flags = CHIME_SUSPENDED, .rank = -1),
			  -EAGAIN);
		ASSERT_EQ(TRY_GROUP(pool, WATCHED(&refused), .group = group, .interval = 1),
			  -EAGAIN);
		ASSERT_EQ(stats_of(pool).rejected, 2);
		ASSERT_EQ(stats_of(pool).groups, 2);
		ASSERT_EQ(chime_cancel(pool, id), 0);
		SCHEDULE(pool, do_nothing, .group = group);
		SCHEDULE(pool, do_nothing, .group = group, .flags = CHIME_TIMER);
		EVENTUALLY(status_of(pool, group).waiting == 3);
		finish_groups(pool);
		ASSERT_EQ(refused.runs + refused.ends, 0);
	}
}

Test(max_active, with_no_room_to_wait_a_member_starts_at_once_or_is_refused)
{
	struct chime_pool *pool = bare_pool();
	const chime_id group = GROUP(pool, .max_active = 2, .max_waiting = CHIME_ZERO);

	for (int round = 0; round < 3; round++) {
		const chime_id inner = GROUP(pool, .group = group);

		SCHEDULE(pool, do_nothing, .group = group);
		ASSERT_EQ(TRY_SCHEDULE(pool, do_nothing, .group = group), -EAGAIN);
		ASSERT_EQ(TRY_GROUP(pool, .group = group), -EAGAIN);
		SCHEDULE(pool, do_nothing, .group = inner);
		close_group(pool, inner);
		advance(pool, 0);
	}
	ASSERT_EQ(stats_of(pool).completed, 6);
	finish_groups(pool);
}

Test(max_active, those_that_wait_take_no_place_in_the_queue_and_need_none)
{
	for (uint32_t on_full = 0; on_full <= CHIME_FULL_DROP_OLDEST; on_full++) {
		struct chime_pool *pool =
			POOL(.max_workers = 1, .queue_capacity = 2, .on_full = on_full);
		const chime_id group = GROUP(pool, PAUSED);
		struct gate gates[2] = { 0 };
		atomic_int runs = 0;

		occupy_workers(pool, &gates[0], 1);
		for (int i = 0; i < 20; i++)
			SCHEDULE(pool, count_run, &runs, .group = i == 5 || i == 10 ? 0 : group);
		ASSERT_MEMBERS(pool, group, 0, 18);
		SET_LIMITS(pool, group, .max_active = 9);
		ASSERT_EQ(runs, 0);
		gate_open(&gates[0]);
		EVENTUALLY(runs == 20);

		occupy_workers(pool, &gates[1], 1);
		ASSERT_EQ(chime_set_on_full(pool, CHIME_FULL_REJECT, 0), 0);
		SCHEDULE(pool, .run = do_nothing);
		SCHEDULE(pool, do_nothing, .group = group);
		ASSERT_EQ(TRY_SCHEDULE(pool, do_nothing, .group = group), -EAGAIN);
		ASSERT_MEMBERS(pool, group, 1, 0);
		open_and_finish(&gates[1], pool);
	}
}

Test(max_active, those_that_end_while_they_wait_leave_the_queue_as_it_was)
{
	struct chime_pool *pool =
		MANUAL_POOL(.queue_capacity = 1, .max_tasks = 4, .on_full = CHIME_FULL_DROP_OLDEST);
	const chime_id group = GROUP(pool, PAUSED);
	const chime_id id = SCHEDULE(pool, do_nothing, .group = group);
	struct record oldest = { 0 };

	SCHEDULE(pool, do_nothing, .group = group, .flags = CHIME_SUSPENDED);
	SCHEDULE(pool, RECORDED(&oldest));
	SCHEDULE(pool, .run = do_nothing);
	ASSERT_ENDED(&oldest, CHIME_DROPPED, 0);
	SCHEDULE(pool, do_nothing, .group = group);
	ASSERT_EQ(TRY_SCHEDULE(pool, do_nothing, .group = group), -EAGAIN);
	ASSERT_EQ(chime_cancel(pool, id), 0);
	ASSERT_EQ(chime_cancel(pool, group), -EBUSY);
	advance(pool, 0);
	ASSERT_EQ(chime_set_on_full(pool, CHIME_FULL_REJECT, 0), 0);
	SCHEDULE(pool, .run = do_nothing);
	ASSERT_EQ(chime_submit(pool, do_nothing, NULL), -EAGAIN);
	finish_groups(pool);
}

Test(max_active, one_that_is_cancelled_as_it_waits_makes_no_room_during_its_done)
{
	struct chime_pool *pool = MANUAL_POOL(.queue_capacity = 1);
	const chime_id group = GROUP(pool, PAUSED);

	SCHEDULE(pool, .run = do_nothing);
	for (int way = 0; way < 3; way++) {
		struct call call = CALL(CALL_SCHEDULE, .pool = pool, .task.run = do_nothing);
		struct record member = { CALLS_IN_DONE(&call) };
		const chime_id id = SCHEDULE(pool, RECORDED(&member), .group = group);

		ASSERT_EQ(way ? chime_cancel(pool, way == 1 ? id : group)
			      : chime_try_cancel(pool, id),
			  0);
		ASSERT_EQ(result_of(&call), -EAGAIN);
	}
	advance(pool, 0);
	SCHEDULE(pool, .run = do_nothing);
	ASSERT_EQ(chime_submit(pool, do_nothing, NULL), -EAGAIN);
	finish_groups(pool);
}

Test(max_active, a_member_that_a_full_queue_runs_or_drops_keeps_to_it)
{
	struct chime_pool *pool = MANUAL_POOL(.queue_capacity = 1, .on_full = CHIME_FULL_DROP_NEW);
	const chime_id group = GROUP(pool, .max_active = 1);
	struct request here = { .suspensions = 1 }, next = { 0 };
	chime_id id;

	SCHEDULE(pool, .run = do_nothing);
	SCHEDULE(pool, do_nothing, .group = group);
	ASSERT_EQ(stats_of(pool).dropped, 1);
	ASSERT_MEMBERS(pool, group, 0, 0);
	ASSERT_EQ(chime_set_on_full(pool, CHIME_FULL_RUN_HERE, 0), 0);
	id = SCHEDULE(pool, REQUEST(&here), .group = group);
	ASSERT_SUSPENDED(pool, id, 1);
	SCHEDULE(pool, REQUEST(&next), .group = group);
	ASSERT_MEMBERS(pool, group, 1, 1);
	resume_and_run(pool, id);
	ASSERT_ENDED(&next.record, CHIME_COMPLETED, 1);
	finish_groups(pool);
}

Test(max_active, a_caller_that_blocks_for_room_goes_on_when_its_group_is_paused)
{
	struct chime_pool *pool =
		POOL(.max_workers = 1, .queue_capacity = CHIME_ZERO, .on_full = CHIME_FULL_BLOCK);
	const chime_id group = GROUP(pool, .max_active = 1);
	struct record record = { 0 };
	struct call call = CALL(CALL_SCHEDULE, pool, .task = { RECORDED(&record), .group = group });
	struct gate gate = { 0 };

	occupy_workers(pool, &gate, 1);
	start_blocked_call(&call);
	SET_LIMITS(pool, group, PAUSED);
	accepted(finish_call(&call));
	SET_LIMITS(pool, group, .max_active = 1);
	gate_open(&gate);
	AWAIT_END(&record, CHIME_COMPLETED, 1);
	finish_groups(pool);
}

static void open_the_group(void *context, chime_id id, struct chime_task *task)
{
	(void)id;
	TRY_LIMITS(*(struct chime_pool **)context, task->group, .max_active = 1);
}

Test(max_active, a_member_can_be_let_in_during_its_decorate)
{
	struct chime_pool *pool =
		MANUAL_POOL(.context = &pool, .decorate = open_the_group, .queue_capacity = 1);
	const chime_id group = GROUP(pool, PAUSED);
	atomic_int runs = 0;

	for (int i = 0; i < 3; i++)
		SCHEDULE(pool, count_run, &runs, .group = group);
	ASSERT_MEMBERS(pool, group, 1, 2);
	advance(pool, 0);
	ASSERT_EQ(runs, 3);
	finish_groups(pool);
}

/* ---- Changing the limits ---- */

MANUAL_TEST(max_active, new_limits_hold_at_once_and_started_members_go_on)
{
	const chime_id group = GROUP(pool, .max_active = 1);
	struct request requests[6];
	chime_id ids[6];

	for (int i = 0; i < 6; i++) {
		requests[i] = (struct request){ .suspensions = 1 };
		ids[i] = SCHEDULE(pool, REQUEST(&requests[i]), .group = group);
	}
	SET_LIMITS(pool, group, .max_active = 3, .timeout = -1, .max_running = -1, .flags = ~0U);
	advance(pool, 0);
	ASSERT_MEMBERS(pool, group, 3, 3);
	SET_LIMITS(pool, group, .max_active = 2, .max_waiting = 1);
	ASSERT_EQ(TRY_SCHEDULE(pool, do_nothing, .group = group), -EAGAIN);
	resume_and_run(pool, ids[0]);
	ASSERT_MEMBERS(pool, group, 2, 3);
	SET_LIMITS(pool, group, PAUSED);
	resume_and_run(pool, ids[1]);
	resume_and_run(pool, ids[2]);
	ASSERT_MEMBERS(pool, group, 0, 3);
	SET_LIMITS(pool, group, .max_active = 0);
	ASSERT_MEMBERS(pool, group, 3, 0);
	SET_LIMITS(pool, group, .max_active = 3);
	SCHEDULE(pool, do_nothing, .group = group);
	ASSERT_MEMBERS(pool, group, 3, 1);
	advance(pool, 0);
	finish_groups(pool);
}

Test(max_active, senseless_limits_are_refused_and_change_nothing)
{
	const struct chime_group bad[] = {
		{ .max_active = -2 },
		{ .max_active = INT32_MIN },
		{ .max_active = 9, .max_waiting = -2 },
		{ .max_waiting = 1 },
		{ .max_waiting = CHIME_ZERO },
		{ .max_active = 9, .interval = -1 },
		{ .interval = INT64_MIN },
		{ .interval = 1, .burst = -1 },
		{ .max_active = 9, .burst = 1 },
		{ .max_active = 9, .reserved = 1 },
	};
	struct chime_pool *pool = bare_pool();
	const chime_id group = GROUP(pool, PAUSED, .max_waiting = 1);

	SCHEDULE(pool, do_nothing, .group = group);
	for (int i = 0; i < COUNT_OF(bad); i++) {
		ASSERT_EQ(chime_group_open(pool, &bad[i]), -EINVAL);
		ASSERT_EQ(chime_group_set_limits(pool, group, &bad[i]), -EINVAL);
		advance(pool, HOUR);
		ASSERT_MEMBERS(pool, group, 0, 1);
		ASSERT_EQ(TRY_SCHEDULE(pool, do_nothing, .group = group), -EAGAIN);
	}
	ASSERT_EQ(stats_of(pool).groups, 1);
	finish_groups(pool);
}

Test(max_active, only_a_live_group_that_was_opened_with_limits_takes_new_ones)
{
	struct chime_pool *pool = bare_pool();
	const chime_id kept = GROUP(pool, .max_active = 1, .flags = CHIME_KEEP);
	const chime_id inner = GROUP(pool, .group = kept);

	ASSERT_EQ(chime_group_set_limits(pool, kept, NULL), -EINVAL);
	ASSERT_EQ(TRY_LIMITS(NULL, kept, PAUSED), -EINVAL);
	ASSERT_EQ(TRY_LIMITS(pool, inner, PAUSED), -EINVAL);
	ASSERT_EQ(TRY_LIMITS(pool, GROUP(pool, .max_running = 1), PAUSED), -EINVAL);
	ASSERT_EQ(TRY_LIMITS(pool, SCHEDULE(pool, .run = do_nothing), PAUSED), -EINVAL);
	ASSERT_EQ(TRY_LIMITS(pool, 0, PAUSED), -ENOENT);
	ASSERT_EQ(chime_cancel(pool, kept), 0);
	ASSERT_EQ(TRY_LIMITS(pool, kept, PAUSED), -ENOENT);
	ASSERT_MEMBERS(pool, kept, 0, 0);
	ASSERT_EQ(chime_release(pool, kept), 0);
	for (int i = 0; i < 4; i++)
		GROUP(pool, .max_active = 1);
	ASSERT_EQ(TRY_LIMITS(pool, kept, PAUSED), -ENOENT);
	ASSERT_EQ(TRY_LIMITS(pool, inner, PAUSED), -ENOENT);
	finish_groups(pool);
}

Test(max_active, structs_of_other_sizes_work)
{
	struct chime_pool *pool = bare_pool();
	const size_t no_limits = offsetof(struct chime_group, max_active);
	struct chime_group given[2] = { { .max_active = 1, .interval = -1 } };
	const chime_id plain = accepted(chime_group_open_sized(pool, given, no_limits));
	const chime_id group = accepted(
		chime_group_open_sized(pool, given, offsetof(struct chime_group, interval)));
	struct chime_status status = { .active = 77, .waiting = 77 };

	ASSERT_EQ(TRY_LIMITS(pool, plain, PAUSED), -EINVAL);
	for (int i = 0; i < 3; i++)
		SCHEDULE(pool, do_nothing, .group = group);
	ASSERT_EQ(chime_query_sized(pool, group, &status, offsetof(struct chime_status, elapsed)),
		  0);
	ASSERT_EQ(status.active + status.waiting, 2 * 77);
	given[0] = given[1] = (struct chime_group){ .max_active = 2 };
	ASSERT_EQ(chime_group_set_limits_sized(pool, group, given, sizeof(given)), -E2BIG);
	ASSERT_MEMBERS(pool, group, 1, 2);
	memset(&given[1], 0, sizeof(given[1]));
	ASSERT_EQ(chime_group_set_limits_sized(pool, group, given, sizeof(given)), 0);
	ASSERT_MEMBERS(pool, group, 2, 1);
	finish_groups(pool);
}

/* ---- Shutdowns ---- */

MANUAL_TEST(max_active, it_holds_while_the_pool_drains)
{
	const chime_id group = GROUP(pool, .max_active = 1);
	struct request first = { .suspensions = 1 };
	const chime_id id = SUSPENDED(pool, &first, .group = group);
	atomic_int runs = 0;

	SCHEDULE(pool, count_run, &runs, .group = group);
	SCHEDULE(pool, count_run, &runs, .group = group, .delay = 1);
	SCHEDULE(pool, count_run, &runs, .group = GROUP(pool, .group = group));
	advance(pool, 1);
	ASSERT_EQ(chime_shutdown(pool, CHIME_DROP_DELAYED), 0);
	advance(pool, HOUR);
	ASSERT_MEMBERS(pool, group, 1, 3);
	resume_and_run(pool, id);
	ASSERT_EQ(runs, 3);
	ASSERT_EQ(chime_await_termination(pool, PATIENCE), 0);
	finish_groups(pool);
}

static void drain_paused_group(struct chime_pool *pool, bool pauses_first)
{
	struct record end = { 0 }, dropped[4] = { 0 };
	const chime_id group = GROUP(pool, WATCHED(&end), .max_active = 1);
	struct request active = { .suspensions = 1 }, fresh[2] = { 0 };
	const chime_id id = SUSPENDED(pool, &active, .group = group);
	const chime_id inner = GROUP(pool, .group = group);

	for (int i = 0; i < 4; i++)
		SCHEDULE(pool, RECORDED(&dropped[i]), .group = i % 2 ? inner : group,
			 .delay = i / 2 * 10);
	for (int i = 0; i < 2; i++)
		SCHEDULE(pool, REQUEST(&fresh[i]), .flags = CHIME_SUSPENDED, .group = group,
			 .delay = i * 10);
	if (pauses_first)
		SET_LIMITS(pool, group, PAUSED);
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	if (!pauses_first)
		SET_LIMITS(pool, group, PAUSED);
	ASSERT_EQ(dropped[0].ends + dropped[1].ends, 2);
	advance(pool, 10);
	for (int i = 0; i < 4; i++) {
		ASSERT_ENDED(&dropped[i], CHIME_DROPPED, 0);
		ASSERT_ENDED(&fresh[i % 2].record, CHIME_COMPLETED, 1);
		ASSERT_EQ(fresh[i % 2].reason, -ESHUTDOWN);
	}
	resume_and_run(pool, id);
	ASSERT_EQ(active.reason, 0);
	ASSERT_EQ(chime_await_termination(pool, PATIENCE), 0);
	ASSERT_OUTCOME(&end, CHIME_DROPPED, 0);
	finish_groups(pool);
}

MANUAL_TEST(max_active, a_shutdown_drops_what_waits_in_a_paused_group)
{
	drain_paused_group(pool, true);
}

MANUAL_TEST(max_active, so_does_a_pause_while_the_pool_drains)
{
	drain_paused_group(pool, false);
}

MANUAL_TEST(max_active, and_what_is_paused_behind_another_limit)
{
	const chime_id outer = GROUP(pool, .interval = 10);
	struct record dropped = { 0 };

	SCHEDULE(pool, do_nothing, .group = outer);
	SCHEDULE(pool, RECORDED(&dropped), .group = GROUP(pool, .group = outer, PAUSED));
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	advance(pool, 10);
	ASSERT_ENDED(&dropped, CHIME_DROPPED, 0);
	ASSERT_EQ(chime_await_termination(pool, PATIENCE), 0);
	finish_groups(pool);
}

static void run_taken(void *unused, const struct chime_task *task)
{
	(void)unused;
	task->run(task->arg);
}

MANUAL_TEST(max_active, those_that_wait_are_taken_back_in_their_order)
{
	const chime_id group = GROUP(pool, PAUSED);
	struct record records[6] = { 0 };
	struct request suspended = { 0 };

	for (int i = 0; i < 6; i++) {
		const int place = (i + 3) % 6;

		SCHEDULE(pool, RECORDED(&records[place]), .group = group, .rank = place / 3);
		if (i == 3)
			SCHEDULE(pool, REQUEST(&suspended), .flags = CHIME_SUSPENDED,
				 .group = group);
	}
	ASSERT_EQ(chime_shutdown_now(pool, run_taken, NULL), 6);
	assert_ran_in_order(records, 6);
	finish_groups(pool);
	ASSERT_ENDED(&suspended.record, CHIME_COMPLETED, 1);
}
