/* SPDX-License-Identifier: MIT */
/* Callbacks that call back into the cancel that they were called from. */
#include "groups.h"

SUITE(reentry);

#define MEMBERS 400

struct connection {
	struct chime_pool *pool;
	chime_id group;
	int ends, refusals, depth, deepest;
};

static void close_on_any_end(void *arg, chime_id id, enum chime_state end, int result)
{
	struct connection *conn = arg;

	(void)id, (void)end, (void)result;
	conn->ends++;
	if (++conn->depth > conn->deepest)
		conn->deepest = conn->depth;
	conn->refusals += chime_cancel(conn->pool, conn->group) == -EBUSY;
	conn->depth--;
}

static void cancel_from_each_done(int max_running, bool are_groups)
{
	struct chime_pool *pool = bare_pool();
	struct record record = { 0 };
	struct connection conn = { .pool = pool };
	chime_id last = 0;

	conn.group = GROUP(pool, WATCHED(&record), .max_running = max_running);
	for (int i = 0; i < MEMBERS; i++)
		last = are_groups ? GROUP(pool, close_on_any_end, &conn, .group = conn.group)
				  : SCHEDULE(pool, do_nothing, &conn, close_on_any_end, HOUR,
					     .group = conn.group);
	ASSERT_EQ(chime_cancel(pool, last), 0);
	ASSERT_EQ(conn.ends, MEMBERS);
	ASSERT_EQ(conn.refusals, MEMBERS);
	ASSERT_EQ(conn.deepest, 2);
	ASSERT_OUTCOME(&record, CHIME_CANCELLED, 0);
	finish_groups(pool);
}

Test(reentry, members_that_each_cancel_their_group_do_not_nest)
{
	for (int max_running = 0; max_running <= 2; max_running++) {
		cancel_from_each_done(max_running, false);
		cancel_from_each_done(max_running, true);
	}
}

struct stopped {
	struct chime_pool *pool;
	chime_id awaited[3]; /* the task, its group, and a member that needs its turn */
	int results[3];
	struct gate gate;
};

static void wait_for_each(void *arg)
{
	struct stopped *stopped = arg;

	for (int i = 0; i < COUNT_OF(stopped->awaited); i++)
		stopped->results[i] = chime_wait(stopped->pool, stopped->awaited[i], 0, NULL);
	gate_open(&stopped->gate);
}

static int block_until_stopped(void *arg)
{
	struct stopped *stopped = arg;

	chime_on_stop(wait_for_each, stopped);
	gate_pass(&stopped->gate);
	return 0;
}

Test(reentry, a_stop_cannot_wait_for_the_run_that_waits_for_it)
{
	struct chime_pool *pool = WORKERS(1);
	struct stopped stopped = { .pool = pool };
	const chime_id group = GROUP(pool, .max_running = 1, .flags = CHIME_KEEP);

	stopped.awaited[0] =
		SCHEDULE(pool, block_until_stopped, &stopped, .flags = CHIME_KEEP, .group = group);
	stopped.awaited[1] = group;
	stopped.awaited[2] = SCHEDULE(pool, do_nothing, .flags = CHIME_KEEP, .group = group);
	EVENTUALLY(stopped.gate.arrived);
	ASSERT_EQ(chime_cancel(pool, stopped.awaited[0]), -EBUSY);
	for (int i = 0; i < COUNT_OF(stopped.results); i++)
		ASSERT_EQ(stopped.results[i], -EDEADLK);
	ASSERT_EQ(close_and_wait(pool, group), CHIME_COMPLETED);
	finish_groups(pool);
}

static void make_both_calls(struct record *record)
{
	struct call *calls = record->context;

	make_call(&calls[0]);
	make_call(&calls[1]);
}

static void cancel_one_whose_done_schedules(bool is_group)
{
	struct chime_pool *pool =
		POOL(.max_workers = 1, .queue_capacity = 1, .on_full = CHIME_FULL_BLOCK);
	const chime_id group = GROUP(pool, .max_running = 1);
	struct call calls[2];
	struct record record = { .on_end = make_both_calls, .context = calls };
	const chime_id member =
		is_group ? GROUP(pool, WATCHED(&record), .group = group)
			 : SCHEDULE(pool, RECORDED(&record), .delay = HOUR, .group = group);

	calls[0] = calls[1] =
		CALL(CALL_SCHEDULE, .pool = pool, .task = TASK(do_nothing, .group = group));
	ASSERT_EQ(chime_cancel(pool, member), 0);
	ASSERT_THAT(calls[0].result, >, 0);
	ASSERT_EQ(calls[1].result, -EAGAIN);
	finish_groups(pool);
}

Test(reentry, the_thread_with_the_turn_does_not_block_behind_those_that_wait_for_it)
{
	cancel_one_whose_done_schedules(false);
	cancel_one_whose_done_schedules(true);
}

struct turn {
	struct chime_pool *pool;
	int64_t timeout;
	int ends, ran;
	struct record successor;
};

/* The first .done runs the loop, which meets the other member before the cancel does. */
static void run_and_then_schedule(void *arg, chime_id id, enum chime_state end, int result)
{
	struct turn *turn = arg;

	(void)id, (void)result;
	ASSERT_EQ(end, CHIME_CANCELLED);
	if (turn->ends++) {
		SCHEDULE(turn->pool, RECORDED(&turn->successor), .flags = CHIME_TIMER);
		return;
	}
	turn->ran = chime_run(turn->pool, turn->timeout, 0);
	ASSERT_EQ(turn->ends, 2);
}

static void run_during_a_cancel(int64_t timeout, int expected)
{
	struct turn turn = { .pool = bare_pool(), .timeout = timeout };
	const chime_id group = GROUP(turn.pool, .flags = 0);

	for (int i = 0; i < 2; i++)
		SCHEDULE(turn.pool, do_nothing, &turn, run_and_then_schedule, .group = group);
	ASSERT_EQ(chime_cancel(turn.pool, group), 0);
	ASSERT_EQ(turn.ran, expected);
	ASSERT_EQ(turn.successor.ends, expected);
	ASSERT_EQ(chime_run(turn.pool, 0, 0), 1 - expected);
	ASSERT_ENDED(&turn.successor, CHIME_COMPLETED, 1);
	finish_groups(turn.pool);
}

Test(reentry, a_run_that_has_only_ended_cancelled_members_goes_on_waiting_for_a_task)
{
	run_during_a_cancel(0, 0);
	run_during_a_cancel(PATIENCE, 1);
}

static void call_on_another_thread(struct record *record)
{
	start_call(record->context);
	finish_call(record->context);
}

Test(reentry, a_cancel_during_a_displaced_members_done_reaches_the_newcomer)
{
	struct chime_pool *pool = POOL(.max_workers = CHIME_ZERO, .queue_capacity = 1,
				       .on_full = CHIME_FULL_DROP_OLDEST);
	struct record group = { 0 }, newcomer = { 0 };
	const chime_id id = GROUP(pool, WATCHED(&group), .max_running = 1);
	struct call cancel = CALL(CALL_CANCEL, .pool = pool, .id = id);
	struct record displaced = { .on_end = call_on_another_thread, .context = &cancel };

	SCHEDULE(pool, RECORDED(&displaced), .group = id);
	SCHEDULE(pool, RECORDED(&newcomer), .group = id);
	ASSERT_EQ(cancel.result, -EBUSY);
	ASSERT_ENDED(&displaced, CHIME_DROPPED, 0);
	ASSERT_ENDED(&newcomer, CHIME_CANCELLED, 0);
	ASSERT_OUTCOME(&group, CHIME_CANCELLED, 0);
	finish_groups(pool);
}
