/* SPDX-License-Identifier: MIT */
/* Members under .max_tasks, a bounded queue and each policy for a full one. */
#include "groups.h"

SUITE(full_queue);

Test(full_queue, max_tasks_counts_members_and_not_groups)
{
	struct chime_pool *pool = MANUAL_POOL(.max_tasks = 2);
	const chime_id id = GROUP(pool, .max_running = 1, .timeout = HOUR, .flags = CHIME_KEEP);

	SCHEDULE(pool, do_nothing, .group = id);
	SCHEDULE(pool, do_nothing, .group = id);
	ASSERT_EQ(TRY_SCHEDULE(pool, do_nothing, .group = id), -EAGAIN);
	close_group(pool, GROUP(pool, .timeout = HOUR));
	advance(pool, 0);
	SCHEDULE(pool, do_nothing, .delay = HOUR);
	SCHEDULE(pool, do_nothing, .delay = HOUR);
	ASSERT_EQ(TRY_SCHEDULE(pool, do_nothing, .delay = 1, .group = id), -EAGAIN);
	ASSERT_EQ(close_and_wait(pool, id), CHIME_COMPLETED);
	finish_groups(pool);
}

Test(full_queue, a_member_that_waits_takes_a_place_in_the_queue)
{
	struct chime_pool *pool = MANUAL_POOL(.queue_capacity = 3);
	const chime_id id = GROUP(pool, .max_running = 1);

	for (int round = 0; round < 2; round++) {
		for (int i = 0; i < 3; i++)
			SCHEDULE(pool, do_nothing, .group = id);
		ASSERT_EQ(stats_of(pool).queued, 3);
		ASSERT_EQ(TRY_SCHEDULE(pool, do_nothing, .group = id), -EAGAIN);
		ASSERT_EQ(TRY_SCHEDULE(pool, .run = do_nothing), -EAGAIN);
		SCHEDULE(pool, do_nothing, .delay = 1, .group = id);
		advance(pool, 1);
	}
	ASSERT_EQ(stats_of(pool).completed, 8);
	finish_groups(pool);
}

Test(full_queue, a_blocked_call_joins_when_there_is_room_or_is_cancelled)
{
	for (int cancel = 0; cancel < 2; cancel++) {
		struct chime_pool *pool =
			POOL(.max_workers = 1, .queue_capacity = 1, .on_full = CHIME_FULL_BLOCK);
		struct gate gate = { 0 };
		struct record group = { 0 }, holder = { .run_gate = &gate }, blocked = { 0 };
		const chime_id id = GROUP(pool, WATCHED(&group), .max_running = 1);
		struct call join = CALL(CALL_SCHEDULE, .pool = pool,
					.task = { RECORDED(&blocked), .group = id });

		HOLD_RUN(pool, &holder, .group = id);
		SCHEDULE(pool, do_nothing, .group = id);
		start_blocked_call(&join);
		if (cancel)
			ASSERT_EQ(chime_cancel(pool, id), -EBUSY);
		gate_open(&gate);
		finish_call(&join);
		if (!cancel)
			close_group(pool, id);
		AWAIT_OUTCOME(&group, cancel ? CHIME_CANCELLED : CHIME_COMPLETED, 0);
		ASSERT_EQ(blocked.ends, join.result > 0);
		ASSERT_EQ(blocked.runs, !cancel);
		finish_groups(pool);
	}
}

Test(full_queue, run_here_never_exceeds_a_limit)
{
	struct chime_pool *pool =
		POOL(.max_workers = 1, .queue_capacity = 1, .on_full = CHIME_FULL_RUN_HERE);
	struct gate gate = { 0 };
	struct record holder = { .run_gate = &gate }, refused = { 0 }, here[2] = { 0 };
	const chime_id busy = GROUP(pool, .max_running = 1), idle = GROUP(pool, .max_running = 1);
	const chime_id inner = GROUP(pool, .max_running = 1, .group = busy, .flags = CHIME_KEEP);

	HOLD_RUN(pool, &holder, .group = busy);
	SCHEDULE(pool, .run = do_nothing);
	ASSERT_EQ(TRY_SCHEDULE(pool, RECORDED(&refused), .group = busy), -EAGAIN);
	ASSERT_EQ(TRY_SCHEDULE(pool, RECORDED(&refused), .group = inner), -EAGAIN);
	for (int i = 0; i < COUNT_OF(here); i++) {
		SCHEDULE(pool, RECORDED(&here[i]), .group = idle);
		ASSERT_ENDED(&here[i], CHIME_COMPLETED, 1);
		ASSERT_EQ(ON_THIS_THREAD(here[i].run_thread), true);
	}
	gate_open(&gate);
	await_rest(pool);
	SCHEDULE(pool, do_nothing, .group = inner);
	ASSERT_EQ(close_and_wait(pool, inner), CHIME_COMPLETED);
	ASSERT_EQ(refused.runs + refused.ends, 0);
	finish_groups(pool);
}

Test(full_queue, drop_oldest_spares_a_member_that_waits)
{
	struct chime_pool *pool =
		POOL(.max_workers = 1, .queue_capacity = 2, .on_full = CHIME_FULL_DROP_OLDEST);
	struct gate gate = { 0 };
	struct record holder = { .run_gate = &gate }, waiting[2] = { 0 }, plain = { 0 };
	const chime_id id = GROUP(pool, .max_running = 1);

	HOLD_RUN(pool, &holder, .group = id);
	SCHEDULE(pool, RECORDED(&waiting[0]), .group = id);
	SCHEDULE(pool, RECORDED(&plain));
	SCHEDULE(pool, RECORDED(&waiting[1]), .group = id);
	ASSERT_ENDED(&plain, CHIME_DROPPED, 0);
	ASSERT_EQ(TRY_SCHEDULE(pool, .run = do_nothing), -EAGAIN);
	gate_open(&gate);
	AWAIT_END(&waiting[0], CHIME_COMPLETED, 1);
	AWAIT_END(&waiting[1], CHIME_COMPLETED, 1);
	finish_groups(pool);
}

Test(full_queue, a_dropped_members_done_waits_for_the_turn)
{
	struct chime_pool *pool =
		POOL(.max_workers = 1, .queue_capacity = 1, .on_full = CHIME_FULL_DROP_NEW);
	struct gate gate = { 0 };
	struct record group = { 0 }, holder = { .run_gate = &gate }, dropped = { 0 }, timer = { 0 };
	const chime_id id = GROUP(pool, WATCHED(&group), .max_running = 1);

	HOLD_RUN(pool, &holder, .group = id);
	SCHEDULE(pool, .run = do_nothing);
	SCHEDULE(pool, RECORDED(&dropped), .group = id);
	SCHEDULE(pool, RECORDED(&timer), .delay = HOUR, .group = id);
	ASSERT_THAT(chime_shutdown_now(pool, NULL, NULL), >=, 2);
	ASSERT_EQ(dropped.ends + timer.ends, 0);
	gate_open(&gate);
	AWAIT_OUTCOME(&group, CHIME_DROPPED, 0);
	ASSERT_ENDED(&dropped, CHIME_DROPPED, 0);
	ASSERT_ENDED(&timer, CHIME_DROPPED, 0);
	finish_groups(pool);
}

Test(full_queue, idle_workers_give_no_places_to_members_that_wait)
{
	struct chime_pool *pool =
		POOL(.core_workers = 4, .queue_capacity = 2, .flags = CHIME_PRESTART);
	struct gate gate = { 0 };
	struct record holder = { .run_gate = &gate };
	const chime_id id = GROUP(pool, .max_running = 1);
	int waiting = 0;

	HOLD_RUN(pool, &holder, .group = id);
	await_quiet();
	while (waiting < 100 && TRY_SCHEDULE(pool, do_nothing, .group = id) > 0)
		waiting++;
	gate_open(&gate);
	ASSERT_EQ(waiting, 2);
	finish_groups(pool);
}

Test(full_queue, a_refused_group_is_in_no_count)
{
	struct chime_pool *pool = bare_pool();

	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	ASSERT_EQ(chime_group_open(pool, NULL), -ESHUTDOWN);
	ASSERT_EQ(stats_of(pool).rejected, 0);
	finish_groups(pool);
}

Test(full_queue, members_that_wait_keep_no_other_task_from_an_idle_worker)
{
	struct chime_pool *pool =
		POOL(.core_workers = 2, .queue_capacity = 2, .flags = CHIME_PRESTART);
	struct gate gate = { 0 };
	struct record holder = { .run_gate = &gate };
	const chime_id id = GROUP(pool, .max_running = 1);

	HOLD_RUN(pool, &holder, .group = id);
	while (TRY_SCHEDULE(pool, do_nothing, .group = id) > 0)
		continue;
	ASSERT_EQ(result_of_task(pool, do_nothing, NULL), 0);
	open_and_finish(&gate, pool);
}

Test(full_queue, a_blocked_producer_feeds_a_serial_group)
{
	for (int capacity = CHIME_ZERO; capacity <= 1; capacity += 2) {
		struct chime_pool *pool =
			POOL(.core_workers = 3, .queue_capacity = capacity,
			     .on_full = CHIME_FULL_BLOCK, .block_timeout = PATIENCE);
		const chime_id id = GROUP(pool, .max_running = 1, .flags = CHIME_KEEP);
		atomic_int runs = 0;

		for (int i = 0; i < 300; i++)
			SCHEDULE(pool, count_run, &runs, .group = id);
		ASSERT_EQ(close_and_wait(pool, id), CHIME_COMPLETED);
		ASSERT_EQ(runs, 300);
		finish_groups(pool);
	}
}

/* ---- A group that takes no more members says so before the queue is asked - */

enum cause {
	CANCELLED,
	TIMED_OUT,
	FAILED_FAST,
	WON,
	CAUSES
};

/* One of its members is running, so it cannot end yet. */
static void stop_group(struct chime_pool *pool, chime_id group, enum cause cause)
{
	static int failure = -EIO;

	if (cause == CANCELLED)
		ASSERT_EQ(chime_cancel(pool, group), -EBUSY);
	else if (cause == TIMED_OUT)
		ASSERT_EQ(chime_reset(pool, group, 1), 0);
	else
		SCHEDULE(pool, cause == WON ? do_nothing : return_int, &failure, .group = group);
}

static int outlast_the_stop(struct record *record)
{
	sleep_until_stopped(record);
	gate_pass(record->context);
	return 0;
}

/* On another thread, so that a call that blocks fails the test. */
static void assert_refused(struct chime_pool *pool, chime_id group, int error)
{
	struct record refused = { 0 };
	struct call join =
		CALL(CALL_SCHEDULE, .pool = pool, .task = { RECORDED(&refused), .group = group });

	start_call(&join);
	ASSERT_EQ(finish_call(&join), error);
	ASSERT_EQ(refused.runs + refused.ends, 0);
}

static void join_a_stopped_group(struct chime_config config, enum cause cause)
{
	struct chime_pool *pool = make_pool(&config);
	struct gate member_gate = { 0 }, gate = { 0 };
	struct record member = { .action = outlast_the_stop, .context = &member_gate };
	struct record queued = { 0 };
	const chime_id outer =
		GROUP(pool, .flags = cause == WON ? CHIME_FIRST_WINS : CHIME_FAIL_FAST);
	const chime_id inner = GROUP(pool, .group = outer),
		       ended = GROUP(pool, .flags = CHIME_KEEP);

	close_group(pool, ended);
	SCHEDULE(pool, RECORDED(&member), .group = inner);
	EVENTUALLY(member.runs);
	stop_group(pool, outer, cause);
	EVENTUALLY(member_gate.arrived);
	await_quiet();
	occupy_workers(pool, &gate, 1);
	SCHEDULE(pool, RECORDED(&queued));

	assert_refused(pool, outer, -ECANCELED);
	assert_refused(pool, inner, -ECANCELED);
	assert_refused(pool, ended, -ENOENT);
	ASSERT_EQ(stats_of(pool).rejected, 0);

	gate_open(&member_gate);
	gate_open(&gate);
	AWAIT_END(&queued, CHIME_COMPLETED, 1);
	ASSERT_EQ(chime_release(pool, ended), 0);
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	finish_groups(pool);
}

Test(full_queue, a_group_that_cancels_its_members_refuses_at_once_under_every_policy)
{
	for (enum cause cause = 0; cause < CAUSES; cause++)
		for (unsigned int policy = 0; policy <= CHIME_FULL_DROP_OLDEST; policy++)
			join_a_stopped_group((struct chime_config){ .max_workers = 2,
								    .queue_capacity = 1,
								    .on_full = policy },
					     cause);
}

Test(full_queue, and_says_why_in_a_pool_that_is_at_max_tasks)
{
	for (enum cause cause = 0; cause < CAUSES; cause++)
		join_a_stopped_group((struct chime_config){ .max_workers = 2, .max_tasks = 3 },
				     cause);
}
