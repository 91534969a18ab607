/* SPDX-License-Identifier: MIT */
/* Cancelling a group, its timeout, and chime_try_cancel(). */
#include "groups.h"

SUITE(cancel);

MANUAL_TEST(cancel, ends_members_of_every_kind_and_no_others)
{
	struct record group = { 0 }, outer = { 0 }, members[4] = { 0 }, sibling = { 0 };
	const chime_id parent = GROUP(pool, WATCHED(&outer));
	const chime_id id = GROUP(pool, WATCHED(&group), .group = parent);

	SCHEDULE(pool, RECORDED(&members[0]), .delay = 5, .group = id);
	SCHEDULE(pool, RECORDED(&members[1]), .delay = 5, .period = 5, .group = id);
	SCHEDULE(pool, RECORDED(&members[2]), .delay = CHIME_FOREVER, .group = id);
	SCHEDULE(pool, RECORDED(&members[3]), .delay = 5, .group = GROUP(pool, .group = id));
	SCHEDULE(pool, RECORDED(&sibling), .delay = 5, .group = parent);
	close_group(pool, parent);
	ASSERT_EQ(chime_cancel(pool, id), 0);
	for (int i = 0; i < COUNT_OF(members); i++)
		ASSERT_ENDED(&members[i], CHIME_CANCELLED, 0);
	ASSERT_OUTCOME(&group, CHIME_CANCELLED, 0);
	ASSERT_EQ(chime_cancel(pool, id), -ENOENT);
	advance(pool, 5);
	ASSERT_ENDED(&sibling, CHIME_COMPLETED, 1);
	ASSERT_OUTCOME(&outer, CHIME_COMPLETED, 0);
	finish_groups(pool);
}

Test(cancel, a_running_member_is_asked_to_stop_and_ends_the_group)
{
	struct chime_pool *pool = WORKERS(1);
	struct gate gate = { 0 };
	struct call asked = CALL(CALL_STOP_REQUESTED);
	struct record group = { 0 }, member = { .run_gate = &gate, CALLS_IN_RUN(&asked) };
	const chime_id id = GROUP(pool, WATCHED(&group)), inner = GROUP(pool, .group = id);
	struct call sync = CALL(CALL_CANCEL_SYNC, .pool = pool, .id = id);

	HOLD_RUN(pool, &member, .group = inner);
	ASSERT_EQ(chime_cancel(pool, id), -EBUSY);
	ASSERT_EQ(chime_cancel(pool, id), -EBUSY);
	ASSERT_EQ(TRY_SCHEDULE(pool, do_nothing, .group = id), -ECANCELED);
	ASSERT_EQ(TRY_SCHEDULE(pool, do_nothing, .group = inner), -ECANCELED);
	ASSERT_EQ(chime_reset(pool, id, HOUR), -ENOENT);
	ASSERT_EQ(status_of(pool, id).state, CHIME_PENDING);
	start_blocked_call(&sync);
	gate_open(&gate);
	ASSERT_EQ(finish_call(&sync), 1);
	ASSERT_EQ(result_of(&asked), true);
	ASSERT_OUTCOME(&group, CHIME_CANCELLED, 0);
	ASSERT_EQ(pthread_equal(group.done_thread, member.run_thread) != 0, true);
	finish_groups(pool);
}

MANUAL_TEST(cancel, a_member_can_cancel_its_own_group)
{
	for (int sync = 0; sync < 2; sync++) {
		struct record group = { 0 }, other = { 0 };
		const chime_id id = GROUP(pool, WATCHED(&group), .max_running = 1);
		struct call call =
			CALL(sync ? CALL_CANCEL_SYNC : CALL_CANCEL, .pool = pool, .id = id);
		struct record member = { CALLS_IN_RUN(&call) };

		SCHEDULE(pool, RECORDED(&other), .delay = HOUR, .group = id);
		SCHEDULE(pool, RECORDED(&member), .delay = 1, .period = 1, .group = id);
		advance(pool, 5);
		ASSERT_EQ(result_of(&call), sync ? -EDEADLK : -EBUSY);
		ASSERT_ENDED(&member, CHIME_CANCELLED, 1);
		ASSERT_ENDED(&other, CHIME_CANCELLED, 0);
		ASSERT_OUTCOME(&group, CHIME_CANCELLED, 0);
	}
	finish_groups(pool);
}

MANUAL_TEST(cancel, a_timeout_fires_at_its_deadline)
{
	struct record group = { 0 }, member = { 0 }, never = { 0 }, at_once = { 0 };
	chime_id id;

	advance(pool, 100);
	id = GROUP(pool, WATCHED(&group), .timeout = 10);
	ASSERT_EQ(status_of(pool, id).deadline, 110);
	ASSERT_THAT(chime_next_deadline(pool), <=, 110);
	ASSERT_EQ(status_of(pool, GROUP(pool, WATCHED(&never))).deadline, CHIME_FOREVER);
	GROUP(pool, WATCHED(&never), .timeout = CHIME_FOREVER);
	GROUP(pool, WATCHED(&at_once), .timeout = -1);
	SCHEDULE(pool, RECORDED(&member), .delay = 4, .period = 4, .group = id);
	advance(pool, 0);
	ASSERT_OUTCOME(&at_once, CHIME_CANCELLED, -ETIMEDOUT);
	advance(pool, 9);
	ASSERT_EQ(group.ends, 0);
	advance(pool, 1);
	ASSERT_ENDED(&member, CHIME_CANCELLED, 2);
	ASSERT_OUTCOME(&group, CHIME_CANCELLED, -ETIMEDOUT);
	advance(pool, HOUR);
	ASSERT_EQ(never.ends, 0);
	finish_groups(pool);
}

MANUAL_TEST(cancel, a_reset_sets_moves_and_removes_the_timeout)
{
	struct record group = { 0 };
	const chime_id id = GROUP(pool, WATCHED(&group));

	ASSERT_EQ(chime_reset(pool, id, 10), 0);
	advance(pool, 9);
	ASSERT_EQ(chime_reset(pool, id, 10), 0);
	advance(pool, 9);
	ASSERT_EQ(chime_reset(pool, id, CHIME_FOREVER), 0);
	advance(pool, 82);
	ASSERT_EQ(chime_reset_at(pool, id, 500), 0);
	ASSERT_EQ(chime_expedite(pool, id, 1000), 0);
	ASSERT_EQ(status_of(pool, id).deadline, 500);
	ASSERT_EQ(chime_expedite(pool, id, 10), 0);
	advance(pool, 9);
	ASSERT_EQ(group.ends, 0);
	advance(pool, 1);
	ASSERT_OUTCOME(&group, CHIME_CANCELLED, -ETIMEDOUT);
	finish_groups(pool);
}

MANUAL_TEST(cancel, a_group_that_ends_takes_its_timeout_with_it)
{
	struct record group = { 0 };

	close_group(pool, GROUP(pool, WATCHED(&group), .timeout = HOUR));
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	ASSERT_EQ(chime_await_termination(pool, PATIENCE), 0);
	ASSERT_OUTCOME(&group, CHIME_COMPLETED, 0);
	finish_groups(pool);
}

static int poll_until_stopped(struct record *record)
{
	(void)record;
	while (!chime_stop_requested())
		pause_for(100 * CHIME_US);
	return -ECANCELED;
}

/* The only worker is in the member, two groups down, when the timeout is set. */
static void time_out_without_a_worker(int (*action)(struct record *record), int64_t first)
{
	struct chime_pool *pool = WORKERS(1);
	struct record group = { 0 }, member = { .action = action };
	const chime_id id = GROUP(pool, WATCHED(&group), .timeout = first);
	int64_t start;

	SCHEDULE(pool, RECORDED(&member), .group = GROUP(pool, .group = id, .timeout = HOUR));
	EVENTUALLY(member.runs);
	if (action == sleep_until_stopped)
		await_quiet();
	start = real_now();
	ASSERT_EQ(chime_reset(pool, id, 5 * CHIME_MS), 0);
	AWAIT_OUTCOME(&member, CHIME_FAILED, -ECANCELED);
	ASSERT_THAT(real_now() - start, >=, 5 * CHIME_MS);
	AWAIT_OUTCOME(&group, CHIME_CANCELLED, -ETIMEDOUT);
	finish_groups(pool);
}

Test(cancel, a_member_sees_the_timeout_without_a_free_worker)
{
	time_out_without_a_worker(poll_until_stopped, HOUR);
	time_out_without_a_worker(sleep_until_stopped, HOUR);
	time_out_without_a_worker(sleep_until_stopped, 0);
}

static int set_timeout_and_sleep(struct record *record)
{
	chime_reset(record->pool, *(chime_id *)record->context, CHIME_MS);
	return chime_sleep(HOUR);
}

Test(cancel, a_sleep_ends_at_a_timeout_that_was_set_before_it)
{
	struct chime_pool *pool = WORKERS(1);
	struct record group = { 0 };
	chime_id id = GROUP(pool, WATCHED(&group));
	struct record member = { .pool = pool, .action = set_timeout_and_sleep, .context = &id };

	SCHEDULE(pool, RECORDED(&member), .group = id);
	close_group(pool, id);
	AWAIT_OUTCOME(&member, CHIME_FAILED, -ECANCELED);
	AWAIT_OUTCOME(&group, CHIME_CANCELLED, -ETIMEDOUT);
	finish_groups(pool);
}

Test(cancel, a_timeout_starts_a_worker)
{
	struct chime_pool *pool =
		POOL(.core_workers = CHIME_ZERO, .max_workers = 1, .keep_alive = 1);
	struct record first = { 0 }, second = { 0 };
	chime_id id;

	GROUP(pool, WATCHED(&first), .timeout = CHIME_MS);
	AWAIT_OUTCOME(&first, CHIME_CANCELLED, -ETIMEDOUT);
	EVENTUALLY(stats_of(pool).workers == 0);
	id = GROUP(pool, WATCHED(&second));
	await_quiet();
	ASSERT_EQ(chime_reset(pool, id, CHIME_MS), 0);
	AWAIT_OUTCOME(&second, CHIME_CANCELLED, -ETIMEDOUT);
	finish_groups(pool);
}

Test(cancel, try_cancel_ends_a_pending_task_and_leaves_a_running_one_alone)
{
	struct chime_pool *pool = WORKERS(1);
	struct gate gate = { 0 };
	struct call asked = CALL(CALL_STOP_REQUESTED);
	struct record running = { .run_gate = &gate, CALLS_IN_RUN(&asked) }, pending[2] = { 0 };
	const chime_id id = HOLD_RUN(pool, &running, .period = CHIME_MS);

	for (int i = 0; i < COUNT_OF(pending); i++) {
		ASSERT_EQ(chime_try_cancel(pool, SCHEDULE(pool, RECORDED(&pending[i]), .delay = i)),
			  0);
		ASSERT_ENDED(&pending[i], CHIME_CANCELLED, 0);
		ASSERT_EQ(chime_try_cancel(pool, pending[i].id), -ENOENT);
	}
	ASSERT_EQ(chime_try_cancel(NULL, id), -EINVAL);
	ASSERT_EQ(chime_try_cancel(pool, id), -EBUSY);
	gate_open(&gate);
	ASSERT_EQ(result_of(&asked), false);
	EVENTUALLY(running.runs > 2);
	finish_groups(pool);
}
