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

static int have_another_thread_cancel(struct record *record)
{
	start_call(record->context);
	ASSERT_EQ(finish_call(record->context), -EBUSY);
	return -EIO;
}

static void make_the_call(struct record *record)
{
	make_call(record->context);
}

/*
 * The end of the first member leaves its thread with the cancelled one's .done to call. Before
 * that comes a .done that the stopped loop cannot take: an inner group's, or a swept member's.
 */
static void wait_for_an_owed_done(enum verb verb, bool fails_fast)
{
	struct chime_pool *pool = bare_pool(), *loop = bare_pool();
	struct call cancel, wait;
	struct record first = { .action = have_another_thread_cancel, .context = &cancel };
	struct record waiter = { .on_end = make_the_call, .context = &wait };
	struct record group = { 0 }, owed = { 0 };
	const chime_id serial = GROUP(pool, WATCHED(&group), .done_on = loop, .max_running = 1,
				      .flags = fails_fast ? CHIME_FAIL_FAST : 0);
	const chime_id joined =
		fails_fast ? serial
			   : GROUP(pool, WATCHED(&waiter), .done_on = loop, .group = serial);
	const chime_id id = SCHEDULE(pool, RECORDED(&owed), .delay = HOUR, .group = serial,
				     .flags = CHIME_KEEP);

	SCHEDULE(pool, RECORDED(&first), .group = joined);
	if (fails_fast)
		SCHEDULE(pool, RECORDED(&waiter), .done_on = loop, .delay = HOUR, .group = serial);
	close_group(pool, joined);
	cancel = CALL(CALL_CANCEL, .pool = pool, .id = id);
	wait = CALL(verb, .pool = pool, .id = id, .time = PATIENCE);
	ASSERT_THAT(chime_shutdown_now(loop, NULL, NULL), >=, 0);
	ASSERT_EQ(chime_run(pool, 0, 0), 1);
	ASSERT_EQ(wait.result, -EDEADLK);
	ASSERT_ENDED(&owed, CHIME_CANCELLED, 0);
	ASSERT_EQ(chime_release(pool, id), 0);
	finish_groups(pool);
	finish_groups(loop);
}

Test(done_on, a_call_made_in_place_cannot_wait_for_a_done_that_its_thread_owes)
{
	for (int fails_fast = 0; fails_fast <= 1; fails_fast++) {
		wait_for_an_owed_done(CALL_WAIT, fails_fast);
		wait_for_an_owed_done(CALL_CANCEL_SYNC, fails_fast);
	}
}
