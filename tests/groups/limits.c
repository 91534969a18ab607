/* SPDX-License-Identifier: MIT */
/* .max_running: ranks, limits that nest, and serial groups. */
#include "groups.h"

SUITE(limits);

Test(limits, those_that_wait_hold_no_worker)
{
	struct chime_pool *pool = WORKERS(4);
	struct gate gate = { 0 };
	const chime_id id = GROUP(pool, .max_running = 3, .flags = CHIME_KEEP);
	const chime_id inner = GROUP(pool, .group = id);

	for (int i = 0; i < 20; i++)
		SCHEDULE(pool, gate_task, &gate, .delay = i % 2, .group = i % 3 ? id : inner);
	assert_arrivals(&gate, 3);
	ASSERT_EQ(stats_of(pool).running, 3);
	ASSERT_EQ(stats_of(pool).pending, 17);
	ASSERT_EQ(result_of_task(pool, do_nothing, NULL), 0);
	gate_open(&gate);
	close_group(pool, inner);
	ASSERT_EQ(close_and_wait(pool, id), CHIME_COMPLETED);
	ASSERT_EQ(gate.arrived, 20);
	finish_groups(pool);
}

Test(limits, turns_go_by_rank_and_then_by_arrival)
{
	const int64_t ranks[] = { INT64_MIN, -1, 0, 0, 0, 7, 7, INT64_MAX };
	const int arrivals[] = { 7, 5, 2, 3, 1, 6, 4, 0 };
	struct chime_pool *pool = WORKERS(3);
	struct gate gate = { 0 };
	struct record holder = { .run_gate = &gate }, members[COUNT_OF(ranks)] = { 0 };
	const chime_id id = GROUP(pool, .max_running = 1), inner = GROUP(pool, .group = id);

	HOLD_RUN(pool, &holder, .group = id);
	for (int i = 0; i < COUNT_OF(arrivals); i++) {
		SCHEDULE(pool, RECORDED(&members[arrivals[i]]), .rank = ranks[arrivals[i]],
			 .flags = i % 2 ? CHIME_TIMER : 0, .priority = i % 3,
			 .group = i % 4 ? id : inner);
		if (i % 2)
			await_quiet(); /* a timer arrives when it is found due */
	}
	gate_open(&gate);
	assert_ran_in_order(members, COUNT_OF(members));
	finish_groups(pool);
}

Test(limits, one_that_gives_way_in_an_outer_group_stays_first_in_its_own)
{
	struct chime_pool *pool = POOL(.max_workers = CHIME_ZERO);
	struct record members[3] = { 0 };
	const chime_id outer = GROUP(pool, .max_running = 1);
	const chime_id inner = GROUP(pool, .group = outer, .max_running = 1);

	SCHEDULE(pool, RECORDED(&members[1]), .group = inner, .rank = 1);
	SCHEDULE(pool, RECORDED(&members[2]), .group = inner, .rank = 1);
	SCHEDULE(pool, RECORDED(&members[0]), .group = outer);
	while (chime_run(pool, 0, 0) > 0)
		;
	assert_ran_in_order(members, COUNT_OF(members));
	finish_groups(pool);
}

Test(limits, each_limit_of_a_nest_holds)
{
	struct chime_pool *pool = WORKERS(6);
	struct gate gates[3] = { 0 };
	const chime_id outer = GROUP(pool, .max_running = 3, .flags = CHIME_KEEP);
	const int limits[] = { 1, 5, 2 };

	for (int i = 0; i < COUNT_OF(gates); i++) {
		const chime_id inner = GROUP(pool, .group = outer, .max_running = limits[i]);

		for (int j = 0; j < 4; j++)
			SCHEDULE(pool, gate_task, &gates[i], .group = inner);
		close_group(pool, inner);
	}
	assert_arrivals(&gates[0], 1); /* its other three hold no turn of the outer group */
	assert_arrivals(&gates[1], 2);
	ASSERT_EQ(gates[2].arrived, 0);
	gate_open(&gates[0]);
	gate_open(&gates[1]);
	EVENTUALLY(gates[0].arrived + gates[1].arrived == 8);
	assert_arrivals(&gates[2], 2);
	gate_open(&gates[2]);
	ASSERT_EQ(close_and_wait(pool, outer), CHIME_COMPLETED);
	finish_groups(pool);
}

Test(limits, a_cancel_gives_back_every_turn_that_was_taken)
{
	struct chime_pool *pool = bare_pool();
	struct record last = { 0 };
	const chime_id outer = GROUP(pool, .max_running = 1);
	const chime_id inner = GROUP(pool, .max_running = 1, .group = outer);
	const chime_id has_outer = SCHEDULE(pool, do_nothing, .group = outer);
	const chime_id has_inner = SCHEDULE(pool, do_nothing, .group = inner);
	const chime_id has_none = SCHEDULE(pool, do_nothing, .group = inner);

	SCHEDULE(pool, RECORDED(&last), .group = inner);
	ASSERT_EQ(status_of(pool, has_none).state, CHIME_PENDING);
	ASSERT_EQ(chime_reset(pool, has_none, 1), -EINVAL);
	ASSERT_EQ(chime_try_cancel(pool, has_none), 0);
	ASSERT_EQ(chime_cancel(pool, has_inner), 0);
	ASSERT_EQ(chime_cancel(pool, has_outer), 0);
	advance(pool, 0);
	ASSERT_ENDED(&last, CHIME_COMPLETED, 1);
	ASSERT_EQ(stats_of(pool).runs, 1);
	finish_groups(pool);
}

/* With one thread, a turn that is only promised to a queued member is nobody's yet. */
Test(limits, a_cancel_calls_done_at_once_while_no_thread_has_the_turn)
{
	struct chime_pool *pool = bare_pool();
	struct record members[3] = { 0 };
	const chime_id id = GROUP(pool, .max_running = 1);
	chime_id ids[3];

	for (int i = 0; i < 3; i++)
		ids[i] = SCHEDULE(pool, RECORDED(&members[i]), .group = id);
	ASSERT_EQ(chime_cancel(pool, ids[1]), 0);
	ASSERT_ENDED(&members[1], CHIME_CANCELLED, 0);
	ASSERT_EQ(chime_cancel(pool, id), 0);
	ASSERT_ENDED(&members[0], CHIME_CANCELLED, 0);
	ASSERT_ENDED(&members[2], CHIME_CANCELLED, 0);
	finish_groups(pool);
}

Test(limits, a_cancelled_members_done_follows_on_the_thread_with_the_turn)
{
	struct chime_pool *pool = WORKERS(2);
	struct gate gate = { 0 };
	struct record holder = { .run_gate = &gate }, queued = { 0 }, timer = { 0 }, spared = { 0 };
	const chime_id id = GROUP(pool, .max_running = 1), inner = GROUP(pool, .group = id);
	struct call sync = CALL(CALL_CANCEL_SYNC, .pool = pool);

	HOLD_RUN(pool, &holder, .group = id);
	ASSERT_EQ(chime_cancel(pool, SCHEDULE(pool, do_nothing, .group = id)), 0);
	ASSERT_EQ(chime_cancel(pool, SCHEDULE(pool, RECORDED(&queued), .group = id)), -EBUSY);
	ASSERT_EQ(chime_try_cancel(pool, SCHEDULE(pool, RECORDED(&spared), .group = id)), -EBUSY);
	sync.id = SCHEDULE(pool, RECORDED(&timer), .delay = HOUR, .group = inner);
	start_blocked_call(&sync);
	ASSERT_EQ(queued.ends + timer.ends, 0);
	gate_open(&gate);
	ASSERT_EQ(finish_call(&sync), 1);
	ASSERT_ENDED(&timer, CHIME_CANCELLED, 0);
	AWAIT_END(&queued, CHIME_CANCELLED, 0);
	AWAIT_END(&spared, CHIME_COMPLETED, 1);
	ASSERT_EQ(pthread_equal(queued.done_thread, holder.run_thread) != 0, true);
	ASSERT_EQ(pthread_equal(timer.done_thread, holder.run_thread) != 0, true);
	finish_groups(pool);
}

Test(limits, no_member_runs_during_a_cancels_done)
{
	struct chime_pool *pool = WORKERS(2);
	struct gate gate = { 0 };
	struct record cancelled = { .done_gate = &gate }, next = { 0 };
	const chime_id id = GROUP(pool, .max_running = 1);
	struct call cancel = CALL(CALL_CANCEL, .pool = pool);

	cancel.id = SCHEDULE(pool, RECORDED(&cancelled), .delay = HOUR, .group = id);
	start_blocked_call(&cancel);
	SCHEDULE(pool, RECORDED(&next), .group = id);
	await_quiet();
	ASSERT_EQ(next.runs, 0);
	gate_open(&gate);
	ASSERT_EQ(finish_call(&cancel), 0);
	AWAIT_END(&next, CHIME_COMPLETED, 1);
	finish_groups(pool);
}

/* Each of @count runs in @outer waits for a serial member, during another one's .done. */
static void wait_during_a_cancels_done(struct chime_pool *pool, chime_id outer, int count)
{
	const chime_id serial = GROUP(pool, .max_running = 1, .group = outer);
	struct gate start = { 0 }, gate = { 0 };
	struct record waiters[2], cancelled = { .done_gate = &gate };
	struct call waits[2], cancel = CALL(CALL_CANCEL, pool);

	for (int i = 0; i < count; i++) {
		waits[i] = CALL(CALL_WAIT, pool, .time = CHIME_FOREVER);
		waiters[i] = (struct record){ .run_gate = &start, CALLS_IN_RUN(&waits[i]) };
		HOLD_RUN(pool, &waiters[i], .group = outer);
	}
	if (!outer)
		SCHEDULE(pool, do_nothing, .group = serial);
	waits[0].id = waits[1].id =
		SCHEDULE(pool, do_nothing, .group = serial, .flags = CHIME_KEEP);
	cancel.id = SCHEDULE(pool, RECORDED(&cancelled), .group = serial);
	start_blocked_call(&cancel);
	gate_open(&start);
	EVENTUALLY(waits[0].begun && waits[count - 1].begun);
	await_quiet();
	ASSERT_EQ(waits[0].returned, false);
	gate_open(&gate);
	ASSERT_EQ(finish_call(&cancel), 0);
	for (int i = 0; i < count; i++)
		ASSERT_EQ(result_of(&waits[i]), CHIME_COMPLETED);
	finish_groups(pool);
}

Test(limits, the_only_worker_runs_the_member_ahead_once_a_cancels_done_returns)
{
	wait_during_a_cancels_done(WORKERS(1), 0, 1);
}

Test(limits, waiting_members_lend_their_turns_once_a_cancels_done_returns)
{
	struct chime_pool *pool = make_pool(NULL);

	wait_during_a_cancels_done(pool, GROUP(pool, .max_running = 2), 2);
}

MANUAL_TEST(limits, the_thread_with_the_turn_cancels_at_once)
{
	struct record timer = { 0 };
	const chime_id id = GROUP(pool, .max_running = 1);
	struct call cancel = CALL(CALL_CANCEL, .pool = pool);
	struct record member = { CALLS_IN_RUN(&cancel) };

	cancel.id = SCHEDULE(pool, RECORDED(&timer), .delay = HOUR, .group = id);
	SCHEDULE(pool, RECORDED(&member), .group = id);
	advance(pool, 0);
	ASSERT_EQ(result_of(&cancel), 0);
	ASSERT_ENDED(&timer, CHIME_CANCELLED, 0);
	finish_groups(pool);
}

Test(limits, a_timer_that_is_reset_gives_up_its_place)
{
	struct chime_pool *pool = WORKERS(2);
	struct gate gate = { 0 };
	struct record holder = { .run_gate = &gate }, timer = { 0 }, behind = { 0 };
	const chime_id id = GROUP(pool, .max_running = 1);
	chime_id waiting;

	HOLD_RUN(pool, &holder, .group = id);
	waiting = SCHEDULE(pool, RECORDED(&timer), .flags = CHIME_TIMER, .group = id);
	await_quiet();
	SCHEDULE(pool, RECORDED(&behind), .group = id);
	ASSERT_EQ(status_of(pool, waiting).state, CHIME_PENDING);
	ASSERT_EQ(chime_reset(pool, waiting, HOUR), 0);
	ASSERT_THAT(status_of(pool, waiting).deadline, >, chime_now(pool) + HOUR / 2);
	gate_open(&gate);
	AWAIT_END(&behind, CHIME_COMPLETED, 1);
	await_quiet();
	ASSERT_EQ(timer.runs, 0);
	ASSERT_EQ(chime_reset(pool, waiting, 0), 0);
	AWAIT_END(&timer, CHIME_COMPLETED, 1);
	finish_groups(pool);
}

/* The usual idle timeout: it comes due during a request, which then postpones it. */
Test(limits, a_timer_that_has_been_given_its_turn_can_still_be_reset)
{
	struct chime_pool *pool = bare_pool();
	struct record timer = { .pool = pool }, behind = { 0 };
	const chime_id id = GROUP(pool, .max_running = 1);
	chime_id waiting;

	SCHEDULE(pool, do_nothing, .group = id);
	waiting =
		SCHEDULE(pool, RECORDED(&timer), .flags = CHIME_TIMER, .priority = 1, .group = id);
	ASSERT_EQ(chime_run(pool, 0, 1), 1);
	SCHEDULE(pool, RECORDED(&behind), .group = id);
	ASSERT_EQ(chime_reset(pool, waiting, 10), 0);
	advance(pool, 0);
	ASSERT_EQ(behind.runs, 1);
	advance(pool, 10);
	ASSERT_ENDED(&timer, CHIME_COMPLETED, 1);
	ASSERT_EQ(timer.ran_at[0], 10);
	finish_groups(pool);
}

MANUAL_TEST(limits, a_task_that_repeats_takes_a_turn_for_each_run)
{
	struct record one = { .pool = pool }, two = { .pool = pool };
	const chime_id id = GROUP(pool, .max_running = 1);

	SCHEDULE(pool, RECORDED(&one), .delay = 2, .period = 2, .group = id);
	SCHEDULE(pool, RECORDED(&two), .delay = 3, .period = 3, .group = id);
	advance(pool, 12);
	ASSERT_EQ(one.runs, 6);
	ASSERT_EQ(two.runs, 4);
	ASSERT_EQ(one.ran_at[5], 12);
	ASSERT_EQ(two.ran_at[3], 12);
	finish_groups(pool);
}

struct feeder {
	struct chime_pool *pool;
	chime_id group;
	_Atomic bool stops;
};

static int feed_own_group(void *arg)
{
	struct feeder *feeder = arg;

	if (!feeder->stops)
		SCHEDULE(feeder->pool, feed_own_group, feeder, .group = feeder->group);
	return 0;
}

Test(limits, a_busy_serial_group_starves_no_other)
{
	struct chime_pool *pool = WORKERS(1);
	struct feeder feeder = { pool, .group = GROUP(pool, .max_running = 1) };
	struct record other[3] = { 0 }, plain = { 0 }, timer = { 0 };
	const chime_id second = GROUP(pool, .max_running = 1);

	for (int i = 0; i < 2; i++)
		SCHEDULE(pool, feed_own_group, &feeder, .group = feeder.group);
	for (int i = 0; i < COUNT_OF(other); i++)
		SCHEDULE(pool, RECORDED(&other[i]), .group = second);
	SCHEDULE(pool, RECORDED(&plain));
	SCHEDULE(pool, RECORDED(&timer), .delay = CHIME_MS);
	assert_ran_in_order(other, COUNT_OF(other));
	EVENTUALLY(plain.runs && timer.runs);
	feeder.stops = true;
	ASSERT_EQ(chime_wait_idle(pool, CHIME_FOREVER), 0);
	finish_groups(pool);
}

Test(limits, an_inner_groups_done_takes_the_turn_as_any_members_does)
{
	struct chime_pool *pool = WORKERS(2);
	struct gate gate = { 0 };
	struct record holder = { .run_gate = &gate }, closed = { 0 }, expired = { 0 };
	const chime_id id = GROUP(pool, .max_running = 1);

	HOLD_RUN(pool, &holder, .group = id);
	close_group(pool, GROUP(pool, WATCHED(&closed), .group = id));
	GROUP(pool, WATCHED(&expired), .group = id, .timeout = -1);
	await_quiet();
	ASSERT_EQ(closed.ends + expired.ends, 0);
	gate_open(&gate);
	AWAIT_OUTCOME(&closed, CHIME_COMPLETED, 0);
	AWAIT_OUTCOME(&expired, CHIME_CANCELLED, -ETIMEDOUT);
	finish_groups(pool);
}

Test(limits, the_thread_with_the_turn_cannot_wait_for_a_done_that_is_to_follow)
{
	struct chime_pool *pool = WORKERS(1);
	struct gate gate = { 0 };
	struct call sync = CALL(CALL_CANCEL_SYNC, .pool = pool);
	struct record holder = { .run_gate = &gate, CALLS_IN_RUN(&sync) }, timer = { 0 };
	const chime_id id = GROUP(pool, .max_running = 1);

	sync.id = SCHEDULE(pool, RECORDED(&timer), .delay = HOUR, .group = id);
	HOLD_RUN(pool, &holder, .group = id);
	ASSERT_EQ(chime_cancel(pool, sync.id), -EBUSY);
	gate_open(&gate);
	ASSERT_EQ(result_of(&sync), -EDEADLK);
	AWAIT_END(&timer, CHIME_CANCELLED, 0);
	finish_groups(pool);
}

MANUAL_TEST(limits, a_member_that_retries_gives_up_its_turn_and_has_not_failed)
{
	struct call retry = CALL(CALL_RESET, .pool = pool, .time = 5);
	struct record group = { 0 }, member = { CALLS_IN_RUN(&retry), .returns = -EIO },
		      next = { 0 };
	const chime_id id =
		GROUP(pool, WATCHED(&group), .max_running = 1, .flags = CHIME_FAIL_FAST);

	SCHEDULE(pool, RECORDED(&member), .group = id);
	SCHEDULE(pool, RECORDED(&next), .group = id);
	close_group(pool, id);
	advance(pool, 4);
	ASSERT_ENDED(&next, CHIME_COMPLETED, 1);
	member.returns = 0;
	advance(pool, 1);
	ASSERT_ENDED(&member, CHIME_COMPLETED, 2);
	ASSERT_OUTCOME(&group, CHIME_COMPLETED, 0);
	finish_groups(pool);
}

Test(limits, those_that_wait_do_not_grow_the_pool)
{
	for (int capacity = 0; capacity <= 100; capacity += 100) {
		struct chime_pool *pool =
			POOL(.core_workers = 1, .max_workers = 16, .queue_capacity = capacity);
		struct gate gate = { 0 };
		const chime_id id = GROUP(pool, .max_running = 1);

		for (int i = 0; i < 12; i++) {
			SCHEDULE(pool, gate_task, &gate, .group = id);
			await_quiet();
		}
		assert_arrivals(&gate, 1);
		ASSERT_THAT(stats_of(pool).peak_workers, <=, 2); /* one watches the timers */
		open_and_finish(&gate, pool);
	}
}

struct stale_head {
	struct chime_pool *pool;
	struct record newcomer;
	chime_id head;
};

static int schedule_two(void *arg)
{
	struct stale_head *stale = arg;

	SCHEDULE(stale->pool, RECORDED(&stale->newcomer), .priority = 1);
	stale->head = SCHEDULE(stale->pool, .run = do_nothing);
	return 0;
}

static int cancel_the_head(void *arg)
{
	struct stale_head *stale = arg;

	ASSERT_EQ(chime_cancel(stale->pool, stale->head), 0);
	return 0;
}

/* Its turn puts the member behind a newer task, which is cancelled. The timer must wait for it. */
Test(limits, a_member_that_gets_its_turn_lets_no_newer_task_into_a_chime_run)
{
	struct chime_pool *pool = bare_pool();
	struct stale_head stale = { .pool = pool };
	struct record member = { 0 }, timer = { 0 };
	const chime_id group = GROUP(pool, .max_running = 1);

	SCHEDULE(pool, schedule_two, &stale, .group = group);
	SCHEDULE(pool, RECORDED(&member), .group = group);
	SCHEDULE(pool, .run = cancel_the_head, .arg = &stale);
	SCHEDULE(pool, RECORDED(&timer), .flags = CHIME_TIMER);
	ASSERT_EQ(chime_run(pool, 0, 0), 4);
	ASSERT_THAT(member.order, <, timer.order);
	ASSERT_EQ(stale.newcomer.runs, 0);
	ASSERT_EQ(chime_run(pool, 0, 0), 1);
	ASSERT_ENDED(&stale.newcomer, CHIME_COMPLETED, 1);
	finish_groups(pool);
}
