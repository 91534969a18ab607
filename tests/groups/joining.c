/* SPDX-License-Identifier: MIT */
/* Opening, joining and closing a group, and what its id does in the calls for tasks. */
#include "groups.h"

SUITE(joining);

MANUAL_TEST(joining, a_group_ends_once_closed_and_empty)
{
	struct record group = { 0 }, member = { 0 };
	const chime_id id = GROUP(pool, WATCHED(&group));

	SCHEDULE(pool, do_nothing, .group = id);
	advance(pool, 1);
	ASSERT_EQ(status_of(pool, id).state, CHIME_PENDING);
	close_group(pool, GROUP(pool, .group = id));
	SCHEDULE(pool, RECORDED(&member), .delay = 5, .group = id);
	close_group(pool, id);
	close_group(pool, id);
	advance(pool, 4);
	ASSERT_EQ(group.ends, 0);
	ASSERT_EQ(status_of(pool, id).state, CHIME_PENDING);
	advance(pool, 1);
	ASSERT_ENDED(&member, CHIME_COMPLETED, 1);
	ASSERT_OUTCOME(&group, CHIME_COMPLETED, 0);
	ASSERT_EQ(group.id, id);
	finish_groups(pool);
}

MANUAL_TEST(joining, closing_an_empty_group_calls_its_done)
{
	struct record group = { 0 };

	close_group(pool, GROUP(pool, WATCHED(&group)));
	ASSERT_OUTCOME(&group, CHIME_COMPLETED, 0);
	ASSERT_EQ(ON_THIS_THREAD(group.done_thread), true);
	close_group(pool, accepted(chime_group_open(pool, NULL)));
	ASSERT_EQ(stats_of(pool).groups, 0);
	finish_groups(pool);
}

MANUAL_TEST(joining, a_closed_group_takes_members_until_it_ends)
{
	struct record group = { 0 }, late = { 0 };
	const chime_id id = GROUP(pool, WATCHED(&group), .flags = CHIME_KEEP);

	SCHEDULE(pool, do_nothing, .delay = 1, .group = id);
	close_group(pool, id);
	SCHEDULE(pool, do_nothing, .delay = 2, .group = id);
	advance(pool, 1);
	ASSERT_EQ(group.ends, 0);
	advance(pool, 1);
	ASSERT_EQ(group.ends, 1);
	ASSERT_EQ(TRY_SCHEDULE(pool, RECORDED(&late), .group = id), -ENOENT);
	ASSERT_EQ(TRY_GROUP(pool, WATCHED(&late), .group = id), -ENOENT);
	close_group(pool, id);
	finish_groups(pool);
	ASSERT_EQ(late.ends + late.runs, 0);
}

static void assert_names_nothing(struct chime_pool *pool, chime_id id)
{
	struct chime_status status;

	ASSERT_EQ(TRY_SCHEDULE(pool, do_nothing, .group = id), -ENOENT);
	ASSERT_EQ(TRY_GROUP(pool, .group = id), -ENOENT);
	ASSERT_EQ(chime_group_close(pool, id), -ENOENT);
	ASSERT_EQ(chime_group_next(pool, id, 0), -ENOENT);
	ASSERT_EQ(chime_cancel(pool, id), -ENOENT);
	ASSERT_EQ(chime_cancel_sync(pool, id), -ENOENT);
	ASSERT_EQ(chime_try_cancel(pool, id), -ENOENT);
	ASSERT_EQ(chime_reset(pool, id, 1), -ENOENT);
	ASSERT_EQ(chime_wait(pool, id, 0, NULL), -ENOENT);
	ASSERT_EQ(chime_release(pool, id), -ENOENT);
	ASSERT_EQ(chime_query(pool, id, &status), -ENOENT);
}

MANUAL_TEST(joining, a_stale_id_never_reaches_a_later_group)
{
	chime_id stale[200];

	for (int i = 0; i < COUNT_OF(stale); i++)
		close_group(pool, stale[i] = GROUP(pool, .timeout = i % 2 * HOUR));
	for (int i = 0; i < COUNT_OF(stale); i++)
		GROUP(pool, .flags = CHIME_KEEP);
	for (int i = 0; i < COUNT_OF(stale); i++)
		assert_names_nothing(pool, stale[i]);
	assert_names_nothing(pool, -EAGAIN);
	assert_names_nothing(pool, INT64_MAX);
	ASSERT_EQ(chime_group_close(pool, 0), -ENOENT);
	ASSERT_EQ(stats_of(pool).groups, COUNT_OF(stale));
	ASSERT_EQ(stats_of(pool).accepted, 0);
	finish_groups(pool);
}

Test(joining, bad_arguments_are_refused)
{
	struct chime_pool *pool = bare_pool();
	const chime_id group = GROUP(pool, .timeout = HOUR);
	const chime_id task = SCHEDULE(pool, do_nothing, .delay = HOUR, .flags = CHIME_KEEP);

	ASSERT_EQ(chime_group_open(NULL, NULL), -EINVAL);
	ASSERT_EQ(chime_group_close(NULL, group), -EINVAL);
	ASSERT_EQ(chime_group_next(NULL, group, 0), -EINVAL);
	ASSERT_EQ(TRY_GROUP(pool, .max_running = -1), -EINVAL);
	ASSERT_EQ(TRY_GROUP(pool, .flags = CHIME_REUSABLE), -EINVAL);
	ASSERT_EQ(TRY_GROUP(pool, .flags = 1U << 20), -EINVAL);
	ASSERT_EQ(TRY_SCHEDULE(pool, do_nothing, .flags = CHIME_FAIL_FAST), -EINVAL);
	ASSERT_EQ(TRY_SCHEDULE(pool, do_nothing, .flags = CHIME_FIRST_WINS, .group = group),
		  -EINVAL);
	ASSERT_EQ(chime_try_cancel(pool, group), -EINVAL);
	ASSERT_EQ(chime_set_period(pool, group, 1), -EINVAL);
	ASSERT_EQ(chime_group_next(pool, group, 0), -EINVAL);
	ASSERT_EQ(chime_wait(pool, group, 0, NULL), -ENOENT);
	ASSERT_EQ(chime_release(pool, group), -ENOENT);

	/* A task is no group. */
	ASSERT_THAT(TRY_SCHEDULE(pool, do_nothing, .group = task), <, 0);
	ASSERT_THAT(TRY_GROUP(pool, .group = task), <, 0);
	ASSERT_THAT(chime_group_close(pool, task), <, 0);
	ASSERT_THAT(chime_group_next(pool, task, 0), <, 0);
	ASSERT_EQ(status_of(pool, task).state, CHIME_PENDING);
	ASSERT_EQ(stats_of(pool).groups, 1);
	finish_groups(pool);
}

MANUAL_TEST(joining, a_kept_group_holds_its_outcome_until_released)
{
	const chime_id id = GROUP(pool, .flags = CHIME_KEEP),
		       early = GROUP(pool, .flags = CHIME_KEEP);
	int failure = -EIO, result = 0;

	SCHEDULE(pool, return_int, &failure, .delay = 1, .group = id);
	close_group(pool, id);
	ASSERT_EQ(chime_wait(pool, id, 0, NULL), -ETIMEDOUT);
	ASSERT_EQ(chime_wait(pool, id, CHIME_MS, NULL), -ETIMEDOUT);
	advance(pool, 1);
	ASSERT_EQ(chime_wait(pool, id, 0, &result), CHIME_FAILED);
	ASSERT_EQ(result, -EIO);
	ASSERT_EQ(status_of(pool, id).state, CHIME_FAILED);
	ASSERT_EQ(status_of(pool, id).result, -EIO);
	ASSERT_EQ(chime_cancel(pool, id), -ENOENT);
	ASSERT_EQ(chime_reset(pool, id, 1), -ENOENT);
	ASSERT_EQ(chime_release(pool, id), 0);
	assert_names_nothing(pool, id);

	ASSERT_EQ(chime_release(pool, early), 0);
	close_group(pool, early);
	assert_names_nothing(pool, early);
	finish_groups(pool);
}

Test(joining, the_groups_done_follows_the_return_of_every_members)
{
	struct chime_pool *pool = WORKERS(2);
	struct gate gate = { 0 };
	struct record group = { 0 }, slow = { .done_gate = &gate };
	const chime_id id = GROUP(pool, WATCHED(&group), .flags = CHIME_KEEP);
	struct call wait = CALL(CALL_WAIT, .pool = pool, .id = id, .time = CHIME_FOREVER);

	SCHEDULE(pool, RECORDED(&slow), .group = id);
	SCHEDULE(pool, do_nothing, .group = id);
	EVENTUALLY(gate.arrived);
	close_group(pool, id);
	start_blocked_call(&wait);
	ASSERT_EQ(group.ends, 0);
	gate_open(&gate);
	ASSERT_EQ(finish_call(&wait), CHIME_COMPLETED);
	ASSERT_EQ(group.ends, 1);
	finish_groups(pool);
}

MANUAL_TEST(joining, a_members_done_can_add_a_successor)
{
	struct record group = { 0 }, second = { 0 };
	const chime_id id = GROUP(pool, WATCHED(&group), .max_running = 1);
	struct call join = CALL(CALL_SCHEDULE, .pool = pool,
				.task = { RECORDED(&second), .delay = 1, .group = id });
	struct record first = { CALLS_IN_DONE(&join) };

	SCHEDULE(pool, RECORDED(&first), .delay = 1, .group = id);
	close_group(pool, id);
	advance(pool, 1);
	accepted(result_of(&join));
	ASSERT_EQ(group.ends, 0);
	advance(pool, 1);
	ASSERT_ENDED(&second, CHIME_COMPLETED, 1);
	ASSERT_EQ(group.ends, 1);
	finish_groups(pool);
}

static void nest_to_the_limit(struct chime_pool *pool, int max_running, bool cancel)
{
	struct record records[CHIME_GROUP_DEPTH_MAX] = { 0 }, member = { .returns = -EIO };
	chime_id ids[CHIME_GROUP_DEPTH_MAX], inner = 0;

	for (int i = 0; i < COUNT_OF(ids); i++)
		inner = ids[i] = GROUP(pool, WATCHED(&records[i]), .group = inner,
				       .max_running = max_running);
	ASSERT_EQ(TRY_GROUP(pool, .group = inner), -EINVAL);
	SCHEDULE(pool, RECORDED(&member), .delay = 1, .group = inner);
	for (int i = 0; i < COUNT_OF(ids) && !cancel; i++)
		close_group(pool, ids[i]);
	ASSERT_EQ(records[0].ends, 0);
	if (cancel)
		ASSERT_EQ(chime_cancel(pool, ids[0]), 0);
	advance(pool, 1);
	ASSERT_ENDED(&member, cancel ? CHIME_CANCELLED : CHIME_FAILED, !cancel);
	for (int i = 0; i < COUNT_OF(ids); i++)
		ASSERT_OUTCOME(&records[i], member.end, member.result);
}

MANUAL_TEST(joining, groups_nest_64_deep)
{
	for (int max_running = 0; max_running < 3; max_running++) {
		nest_to_the_limit(pool, max_running, false);
		nest_to_the_limit(pool, max_running, true);
	}
	finish_groups(pool);
}

Test(joining, structs_of_other_sizes)
{
	struct chime_pool *pool = bare_pool();
	struct {
		struct chime_group group;
		int64_t unknown;
	} later = { .group.max_running = -1 };
	const struct chime_task old = { do_nothing, .group = -1 };

	accepted(chime_group_open_sized(pool, &later.group, offsetof(struct chime_group, timeout)));
	later.group.max_running = 1;
	accepted(chime_group_open_sized(pool, &later.group, sizeof(later)));
	later.unknown = 1;
	ASSERT_EQ(chime_group_open_sized(pool, &later.group, sizeof(later)), -E2BIG);
	accepted(chime_schedule_sized(pool, &old, offsetof(struct chime_task, group)));
	ASSERT_EQ(stats_of(pool).groups, 2);
	finish_groups(pool);
}

MANUAL_TEST(joining, periodic_and_parked_members_keep_the_group)
{
	struct record group = { 0 }, periodic = { 0 };
	const chime_id id = GROUP(pool, WATCHED(&group));
	const chime_id parked = SCHEDULE(pool, do_nothing, .flags = CHIME_REUSABLE, .group = id);

	SCHEDULE(pool, RECORDED(&periodic), .delay = 1, .period = 1, .group = id);
	close_group(pool, id);
	advance(pool, 5);
	periodic.returns = -EIO;
	advance(pool, 5);
	ASSERT_ENDED(&periodic, CHIME_FAILED, 6);
	ASSERT_EQ(group.ends, 0);
	ASSERT_EQ(chime_cancel(pool, parked), 0);
	ASSERT_OUTCOME(&group, CHIME_FAILED, -EIO);
	finish_groups(pool);
}
