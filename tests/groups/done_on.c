/* SPDX-License-Identifier: MIT */
/* Groups and members whose .done is called on another pool. */
#include "groups.h"

SUITE(done_on);

Test(done_on, a_members_is_null_or_its_groups)
{
	struct chime_pool *pool = bare_pool(), *loop = bare_pool(), *other = bare_pool();
	struct record record = { 0 };
	const chime_id plain = GROUP(pool, .flags = 0),
		       id = GROUP(pool, WATCHED(&record), .done_on = loop);

	ASSERT_EQ(TRY_SCHEDULE(pool, RECORDED(&record), .group = plain, .done_on = loop), -EINVAL);
	ASSERT_EQ(TRY_SCHEDULE(pool, RECORDED(&record), .group = id, .done_on = other), -EINVAL);
	ASSERT_EQ(TRY_GROUP(pool, WATCHED(&record), .group = id, .done_on = other), -EINVAL);
	ASSERT_EQ(chime_shutdown(other, 0), 0);
	ASSERT_EQ(chime_run(other, 0, 0), -ESHUTDOWN);
	ASSERT_EQ(TRY_GROUP(pool, WATCHED(&record), .done_on = other), -ESHUTDOWN);
	ASSERT_EQ(stats_of(pool).groups, 2);
	finish_groups(pool);
	finish_groups(loop);
	finish_groups(other);
	ASSERT_OUTCOME(&record, CHIME_DROPPED, 0);
}

Test(done_on, the_group_has_ended_once_the_calls_are_handed_over)
{
	struct chime_pool *pool = WORKERS(2), *loop = bare_pool();
	struct record group = { 0 }, members[2] = { 0 }, local = { 0 };
	const chime_id id = GROUP(pool, WATCHED(&group), .done_on = loop, .max_running = 1,
				  .flags = CHIME_KEEP);

	SCHEDULE(pool, RECORDED(&members[0]), .group = id, .done_on = loop);
	SCHEDULE(pool, RECORDED(&members[1]), .group = id, .done_on = loop);
	SCHEDULE(pool, RECORDED(&local), .group = id);
	ASSERT_EQ(chime_shutdown(loop, 0), 0);
	ASSERT_EQ(close_and_wait(pool, id), CHIME_COMPLETED);
	ASSERT_EQ(local.ends, 1);
	finish_groups(pool);
	for (int i = 0; i < COUNT_OF(members); i++) {
		ASSERT_EQ(members[i].ends + group.ends, 0);
		ASSERT_EQ(chime_run(loop, 0, 1), 1);
		ASSERT_ENDED(&members[i], CHIME_COMPLETED, 1);
	}
	while (chime_run(loop, PATIENCE, 0) > 0)
		continue;
	ASSERT_OUTCOME(&group, CHIME_COMPLETED, 0);
	ASSERT_EQ(group.id, id);
	ASSERT_EQ(ON_THIS_THREAD(group.done_thread), true);
	finish_groups(loop);
}

/* @between is the .done of a group between the member and the watched one. */
static void hold_a_members_call(bool nested, chime_done_fn between, bool stop_target)
{
	struct chime_pool *pool = WORKERS(1), *target = WORKERS(3);
	struct gate gate = { 0 };
	struct record group = { 0 }, inner = { 0 }, member = { .done_gate = &gate };
	const chime_id id = GROUP(pool, WATCHED(&group), .done_on = target, .flags = CHIME_KEEP);
	const chime_id joined =
		nested ? GROUP(pool, .done = between, .arg = &inner, .done_on = target, .group = id)
		       : id;

	SCHEDULE(pool, RECORDED(&member), .group = joined, .done_on = target);
	EVENTUALLY(gate.arrived);
	if (stop_target)
		ASSERT_THAT(chime_shutdown_now(target, NULL, NULL), >=, 0);
	close_group(pool, joined);
	ASSERT_EQ(close_and_wait(pool, id), CHIME_COMPLETED);
	await_quiet();
	ASSERT_EQ(group.ends + inner.ends, 0);
	gate_open(&gate);
	AWAIT_OUTCOME(&group, CHIME_COMPLETED, 0);
	ASSERT_EQ(inner.ends, between != NULL);
	finish_groups(pool);
	finish_groups(target);
}

Test(done_on, the_groups_call_waits_for_its_members_on_a_pool_with_several_threads)
{
	for (int stop_target = 0; stop_target < 2; stop_target++) {
		hold_a_members_call(false, NULL, stop_target);
		hold_a_members_call(true, record_done, stop_target);
		hold_a_members_call(true, NULL, stop_target);
	}
}

Test(done_on, a_call_that_is_handed_over_needs_no_turn)
{
	struct chime_pool *pool = WORKERS(1), *loop = bare_pool();
	struct gate gate = { 0 };
	struct record group = { 0 }, holder = { .run_gate = &gate }, member = { 0 };
	const chime_id id = GROUP(pool, WATCHED(&group), .done_on = loop, .max_running = 1);

	HOLD_RUN(pool, &holder, .group = id);
	ASSERT_EQ(
		chime_cancel(pool, SCHEDULE(pool, RECORDED(&member), .group = id, .done_on = loop)),
		0);
	ASSERT_EQ(chime_run(loop, 0, 0), 1);
	ASSERT_ENDED(&member, CHIME_CANCELLED, 0);
	open_and_finish(&gate, pool);
	finish_groups(loop);
	ASSERT_EQ(group.ends, 1);
}
