/* SPDX-License-Identifier: MIT */
/* What each shutdown does to groups and their members. */
#include "starting.h"

SUITE(shutdown);

MANUAL_TEST(shutdown, a_shutdown_closes_every_group)
{
	struct record empty = { 0 }, outer = { 0 }, ticking = { 0 }, members[3] = { 0 };
	const chime_id inner = GROUP(pool, .group = GROUP(pool, WATCHED(&outer)), .max_running = 1);

	GROUP(pool, .group = GROUP(pool, WATCHED(&empty), .timeout = HOUR));
	SCHEDULE(pool, do_nothing, .delay = 1, .period = 1,
		 .group = GROUP(pool, WATCHED(&ticking)));
	for (int i = 0; i < COUNT_OF(members); i++)
		SCHEDULE(pool, RECORDED(&members[i]), .delay = 5, .group = inner);
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	AWAIT_OUTCOME(&empty, CHIME_COMPLETED, 0);
	AWAIT_OUTCOME(&ticking, CHIME_DROPPED, 0);
	ASSERT_EQ(chime_group_open(pool, NULL), -ESHUTDOWN);
	ASSERT_EQ(TRY_SCHEDULE(pool, do_nothing, .group = inner), -ESHUTDOWN);
	ASSERT_EQ(outer.ends, 0);
	advance(pool, 5);
	assert_ran_in_order(members, COUNT_OF(members));
	ASSERT_OUTCOME(&outer, CHIME_COMPLETED, 0);
	ASSERT_EQ(chime_await_termination(pool, PATIENCE), 0);
	finish_groups(pool);
}

MANUAL_TEST(shutdown, timeouts_fire_while_the_pool_drains)
{
	struct record group = { 0 }, periodic = { 0 };
	const chime_id id = GROUP(pool, WATCHED(&group), .timeout = 5);

	SCHEDULE(pool, RECORDED(&periodic), .delay = 2, .period = 2, .group = id);
	ASSERT_EQ(chime_shutdown(pool, CHIME_DROP_DELAYED | CHIME_KEEP_PERIODIC), 0);
	ASSERT_EQ(chime_reset(pool, id, 7), 0);
	advance(pool, 7);
	ASSERT_ENDED(&periodic, CHIME_CANCELLED, 3);
	ASSERT_OUTCOME(&group, CHIME_CANCELLED, -ETIMEDOUT);
	ASSERT_EQ(chime_await_termination(pool, PATIENCE), 0);
	finish_groups(pool);
}

static void move_to_pool(void *pool, const struct chime_task *task)
{
	chime_schedule(pool, task); /* a .group would be refused there */
}

Test(shutdown, take_back_gets_the_members)
{
	struct chime_pool *pool = bare_pool(), *next = bare_pool();
	struct record outer = { 0 }, inner = { 0 }, members[4] = { 0 };
	const chime_id id = GROUP(pool, WATCHED(&inner), .max_running = 1, .timeout = HOUR,
				  .group = GROUP(pool, WATCHED(&outer)));

	for (int i = 0; i < COUNT_OF(members); i++)
		SCHEDULE(pool, RECORDED(&members[i]), .delay = i / 3, .group = id);
	ASSERT_EQ(chime_shutdown_now(pool, move_to_pool, next), COUNT_OF(members));
	ASSERT_OUTCOME(&inner, CHIME_DROPPED, 0);
	ASSERT_OUTCOME(&outer, CHIME_DROPPED, 0);
	ASSERT_EQ(stats_of(next).queued, 3);
	advance(next, 1);
	for (int i = 0; i < COUNT_OF(members); i++)
		ASSERT_ENDED(&members[i], CHIME_COMPLETED, 1);
	finish_groups(pool);
	finish_groups(next);
}

Test(shutdown, take_back_keeps_the_order_of_those_that_wait_behind_inner_groups)
{
	struct chime_pool *pool = bare_pool(), *next = bare_pool();
	const chime_id group = GROUP(pool, PAUSED);
	struct record members[6] = { 0 };

	/* By rank, which is against the order of their slots. */
	for (int i = COUNT_OF(members); i--;) {
		GROUP(pool, .group = group);
		SCHEDULE(pool, RECORDED(&members[i]), .rank = i, .group = group);
	}
	ASSERT_EQ(chime_shutdown_now(pool, move_to_pool, next), COUNT_OF(members));
	advance(next, 0);
	assert_ran_in_order(members, COUNT_OF(members));
	finish_groups(pool);
	finish_groups(next);
}

static int suspend_until_set(void *flag)
{
	return *(atomic_bool *)flag ? 0 : chime_suspend(CHIME_FOREVER);
}

MANUAL_TEST(shutdown, a_timeout_that_passes_after_shutdown_now_changes_no_outcome)
{
	struct record outer = { 0 }, inner = { 0 };
	const chime_id group =
		GROUP(pool, WATCHED(&inner), .group = GROUP(pool, WATCHED(&outer), .timeout = 5));
	atomic_bool may_end = false;
	const chime_id id = SCHEDULE(pool, suspend_until_set, &may_end, .group = group);

	advance(pool, 0);
	ASSERT_EQ(chime_shutdown_now(pool, NULL, NULL), 0);
	advance(pool, 5);
	may_end = true;
	ASSERT_EQ(chime_resume(pool, id), 0);
	advance(pool, 0);
	AWAIT_OUTCOME(&outer, CHIME_DROPPED, 0);
	ASSERT_OUTCOME(&inner, CHIME_DROPPED, 0);
	finish_groups(pool);
}

Test(shutdown, a_shutdown_treats_those_that_wait_as_due)
{
	struct chime_pool *pool = WORKERS(2);
	struct gate gate = { 0 };
	struct record holder = { .run_gate = &gate }, due = { 0 }, periodic = { 0 }, later = { 0 };
	const chime_id id = GROUP(pool, .max_running = 1);

	HOLD_RUN(pool, &holder, .group = id);
	SCHEDULE(pool, RECORDED(&periodic), .period = HOUR, .group = id);
	SCHEDULE(pool, RECORDED(&due), .flags = CHIME_TIMER, .group = id);
	SCHEDULE(pool, RECORDED(&later), .delay = HOUR, .group = id);
	await_quiet();
	ASSERT_EQ(chime_shutdown(pool, CHIME_DROP_DELAYED), 0);
	gate_open(&gate);
	ASSERT_EQ(chime_await_termination(pool, PATIENCE), 0);
	ASSERT_ENDED(&due, CHIME_COMPLETED, 1);
	ASSERT_ENDED(&periodic, CHIME_DROPPED, 0);
	ASSERT_ENDED(&later, CHIME_DROPPED, 0);
	finish_groups(pool);
}
