/* SPDX-License-Identifier: MIT */
/* Tasks that wait, on their own pool, for work that a limit on starting holds back. */
#include "starting.h"

SUITE(starting_waits);

/* Runs @scene as a task, on a pool's only worker and then on a loop, and asserts its result. */
static void assert_result_alone(chime_fn scene, int expected)
{
	struct chime_pool *pool = WORKERS(1);
	int result = 0;
	chime_id id;

	ASSERT_EQ(result_of_task(pool, scene, pool), expected);
	finish_groups(pool);
	pool = POOL(.max_workers = CHIME_ZERO);
	id = SCHEDULE(pool, scene, pool, .flags = CHIME_KEEP);
	ASSERT_THAT(chime_run(pool, 0, 1), >, 0);
	ASSERT_THAT(chime_wait(pool, id, 0, &result), >=, CHIME_COMPLETED);
	ASSERT_EQ(result, expected);
	finish_groups(pool);
}

static int wait_behind_a_group(void *pool)
{
	struct record end = { 0 };
	const chime_id outer = GROUP(pool, .max_active = 1);
	const chime_id inner = GROUP(pool, WATCHED(&end), .group = outer);
	const chime_id last = SCHEDULE(pool, do_nothing, NULL, .group = outer, .flags = CHIME_KEEP);

	SCHEDULE(pool, do_nothing, NULL, .group = inner);
	close_group(pool, inner);
	ASSERT_EQ(chime_wait(pool, last, CHIME_FOREVER, NULL), CHIME_COMPLETED);
	return end.ends;
}

Test(starting_waits, a_waiter_calls_the_done_of_a_group_that_is_in_its_way)
{
	assert_result_alone(wait_behind_a_group, 1);
}

enum limit {
	BY_COUNT,
	BY_RATE,
	BY_BOTH_AND_TURNS,
	LIMITS
};
enum ahead {
	TASKS,
	SUSPENDED_TASKS,
	TIMERS_IN_GROUPS,
	KINDS_AHEAD
};
enum awaited {
	TASK,
	INNER_TASK,
	INNER_GROUP,
	OWN_GROUP,
	OUTER_GROUP,
	NEXT,
	KINDS_AWAITED
};

/* [test] set before each scene */
static enum limit limit;
static enum ahead ahead;
static enum awaited awaited;

static int nap_once(void *naps)
{
	return (*(int *)naps)++ ? 0 : chime_suspend(50 * CHIME_US);
}

static void add_one_ahead(struct chime_pool *pool, chime_id group, int *naps)
{
	*naps = ahead != SUSPENDED_TASKS;
	if (ahead == TIMERS_IN_GROUPS)
		group = TRY_GROUP(pool, .group = group);
	TRY_SCHEDULE(pool, nap_once, naps, .group = group,
		     .delay = ahead == TIMERS_IN_GROUPS ? 50 * CHIME_US : 0);
	if (ahead == TIMERS_IN_GROUPS)
		chime_group_close(pool, group);
}

static int await_the_last(void *pool)
{
	static int naps[3];
	const chime_id outer = TRY_GROUP(pool, .flags = CHIME_KEEP);
	const chime_id group =
		TRY_GROUP(pool, .group = outer, .flags = CHIME_KEEP, .max_active = limit != BY_RATE,
			  .interval = limit == BY_COUNT ? 0 : 100 * CHIME_US,
			  .max_running = limit == BY_BOTH_AND_TURNS);
	chime_id ids[KINDS_AWAITED] = { [OWN_GROUP] = group, [OUTER_GROUP] = outer };

	for (int i = 0; i < COUNT_OF(naps); i++)
		add_one_ahead(pool, group, &naps[i]);
	ids[INNER_GROUP] =
		TRY_GROUP(pool, .group = group, .flags = awaited == NEXT ? 0 : CHIME_KEEP);
	ids[INNER_TASK] =
		TRY_SCHEDULE(pool, do_nothing, .group = ids[INNER_GROUP], .flags = CHIME_KEEP);
	ids[TASK] = TRY_SCHEDULE(pool, do_nothing, .group = group, .flags = CHIME_KEEP);
	for (int i = INNER_GROUP; i <= OUTER_GROUP; i++)
		chime_group_close(pool, ids[i]);
	if (awaited == NEXT)
		return chime_group_next(pool, group, CHIME_FOREVER) == ids[TASK] ? CHIME_COMPLETED
										 : -1;
	return chime_wait(pool, ids[awaited], CHIME_FOREVER, NULL);
}

static void await_in_every_way(enum limit given)
{
	limit = given;
	for (ahead = 0; ahead < KINDS_AHEAD; ahead++)
		for (awaited = 0; awaited < KINDS_AWAITED; awaited++)
			assert_result_alone(await_the_last, CHIME_COMPLETED);
}

Test(starting_waits, a_lone_runner_gets_past_max_active)
{
	await_in_every_way(BY_COUNT);
}

Test(starting_waits, a_lone_runner_gets_past_a_rate)
{
	await_in_every_way(BY_RATE);
}

Test(starting_waits, a_lone_runner_gets_past_both_in_a_serial_group)
{
	await_in_every_way(BY_BOTH_AND_TURNS);
}

/* ---- A member that waits for its own group's ---- */

static struct chime_pool *own_pool; /* [test] set before the members are scheduled */

static int await_member_of(void *group)
{
	const chime_id id = TRY_SCHEDULE(own_pool, do_nothing, .group = *(chime_id *)group,
					 .flags = CHIME_KEEP);

	return chime_wait(own_pool, id, CHIME_FOREVER, NULL);
}

static int await_new_group_in(void *group)
{
	const chime_id id = TRY_GROUP(own_pool, .group = *(chime_id *)group, .flags = CHIME_KEEP);

	TRY_SCHEDULE(own_pool, do_nothing, .group = id);
	chime_group_close(own_pool, id);
	return chime_wait(own_pool, id, CHIME_FOREVER, NULL);
}

static int await_next_of(void *group)
{
	TRY_SCHEDULE(own_pool, do_nothing, .group = *(chime_id *)group, .flags = CHIME_KEEP);
	return (int)chime_group_next(own_pool, *(chime_id *)group, CHIME_FOREVER);
}

static int await_briefly(void *group)
{
	const chime_id id = TRY_SCHEDULE(own_pool, do_nothing, .group = *(chime_id *)group,
					 .flags = CHIME_KEEP);

	return chime_wait(own_pool, id, CHIME_MS, NULL);
}

/* The result of @run, as a member of @group that is given @target. */
static int result_in(chime_id group, chime_fn run, chime_id target)
{
	const chime_id id = SCHEDULE(own_pool, run, &target, .group = group, .flags = CHIME_KEEP);
	int result = 0;

	if (config_of(own_pool).max_workers == CHIME_ZERO)
		EVENTUALLY(chime_run(own_pool, 0, 0) >= 0 &&
			   status_of(own_pool, id).state > CHIME_RUNNING);
	ASSERT_THAT(chime_wait(own_pool, id, PATIENCE, &result), >=, CHIME_COMPLETED);
	ASSERT_EQ(chime_release(own_pool, id), 0);
	return result;
}

static void on_each_pool(void (*scene)(void))
{
	const int32_t sizes[] = { 0, 1, CHIME_ZERO };

	for (int i = 0; i < COUNT_OF(sizes); i++) {
		own_pool = POOL(.max_workers = sizes[i]);
		scene();
		finish_groups(own_pool);
	}
}

static void wait_for_what_it_holds_back(void)
{
	const chime_fn waits[] = { await_member_of, await_new_group_in, await_next_of };

	for (int i = 0; i < 2 * COUNT_OF(waits); i++) {
		const chime_id tenant = GROUP(own_pool, .max_active = 1, .flags = CHIME_KEEP);
		const chime_id group = i % 2 ? GROUP(own_pool, .group = tenant) : tenant;

		ASSERT_EQ(result_in(group, waits[i / 2], tenant), -EDEADLK);
	}
}

Test(starting_waits, an_active_member_may_not_wait_for_what_its_group_holds_back)
{
	on_each_pool(wait_for_what_it_holds_back);
}

static void wait_for_what_can_start(void)
{
	const chime_id tenant = GROUP(own_pool, .max_active = 1);
	const chime_id request = GROUP(own_pool, .group = tenant);
	const chime_id roomy = GROUP(own_pool, .max_active = 2);
	const chime_id paced = GROUP(own_pool, .interval = CHIME_MS);
	const chime_id full = GROUP(own_pool, .max_active = 1);

	ASSERT_EQ(result_in(request, await_member_of, request), CHIME_COMPLETED);
	ASSERT_EQ(result_in(request, await_new_group_in, request), CHIME_COMPLETED);
	ASSERT_EQ(result_in(roomy, await_member_of, roomy), CHIME_COMPLETED);
	ASSERT_EQ(result_in(paced, await_member_of, paced), CHIME_COMPLETED);
	ASSERT_EQ(result_in(paced, await_new_group_in, paced), CHIME_COMPLETED);
	ASSERT_EQ(result_in(full, await_briefly, full), -ETIMEDOUT);
}

Test(starting_waits, but_it_may_for_its_requests_steps_for_a_rate_or_with_a_timeout)
{
	on_each_pool(wait_for_what_can_start);
}

/* The helper is no member, but cannot return to the member that it is running for. */
static int await_through_a_child(void *group)
{
	const chime_id id = TRY_SCHEDULE(own_pool, await_member_of, group, .flags = CHIME_KEEP);
	int result = 0;

	chime_wait(own_pool, id, CHIME_FOREVER, &result);
	return result;
}

Test(starting_waits, nor_may_a_task_that_an_active_member_runs_as_it_waits)
{
	chime_id group;

	own_pool = WORKERS(1);
	group = GROUP(own_pool, .max_active = 1);
	ASSERT_EQ(result_in(group, await_through_a_child, group), -EDEADLK);
	finish_groups(own_pool);
}

Test(starting_waits, nor_may_the_done_of_an_active_inner_group)
{
	struct chime_pool *pool = make_pool(NULL);
	const chime_id tenant = GROUP(pool, .max_active = 1);
	struct call wait = CALL(CALL_WAIT, pool, .time = CHIME_FOREVER);
	struct gate gate = { 0 };
	struct record end = { CALLS_IN_DONE(&wait) }, step = { .run_gate = &gate };
	const chime_id request = GROUP(pool, WATCHED(&end), .group = tenant);

	wait.id = SCHEDULE(pool, do_nothing, .group = tenant, .flags = CHIME_KEEP);
	HOLD_RUN(pool, &step, .group = request);
	close_group(pool, request);
	gate_open(&gate);
	ASSERT_EQ(result_of(&wait), -EDEADLK);
	finish_groups(pool);
}

/* Another member has the second turn, and the one that was let in has none. */
static int await_behind_a_borrower(void *group)
{
	chime_id inner = TRY_GROUP(own_pool, .group = *(chime_id *)group, .max_active = 1);

	TRY_SCHEDULE(own_pool, do_nothing, .group = *(chime_id *)group);
	TRY_SCHEDULE(own_pool, do_nothing, .group = inner);
	return await_member_of(&inner);
}

static void lend_to_the_member_ahead(void)
{
	const chime_id group = GROUP(own_pool, .max_running = 2);

	ASSERT_EQ(result_in(group, await_behind_a_borrower, group), CHIME_COMPLETED);
}

Test(starting_waits, a_member_lends_its_turn_to_those_ahead_of_the_awaited_one)
{
	on_each_pool(lend_to_the_member_ahead);
}

Test(starting_waits, a_wait_becomes_a_deadlock_when_the_limit_is_lowered)
{
	struct chime_pool *pool = WORKERS(2);
	chime_id group = GROUP(pool, .max_active = 2, .interval = HOUR), id;
	int result = 0;

	own_pool = pool;
	id = SCHEDULE(pool, await_member_of, &group, .group = group, .flags = CHIME_KEEP);
	EVENTUALLY(status_of(pool, group).waiting);
	await_quiet();
	SET_LIMITS(pool, group, .max_active = 1);
	ASSERT_EQ(chime_wait(pool, id, PATIENCE, &result), CHIME_FAILED);
	ASSERT_EQ(result, -EDEADLK);
	finish_groups(pool);
}

Test(starting_waits, the_only_worker_goes_on_when_another_thread_lifts_the_limit)
{
	for (int way = 0; way < 8; way++) {
		struct chime_pool *pool = WORKERS(1);
		chime_id group = GROUP(pool, .max_active = 1, .interval = way % 4 == 3 ? HOUR : 0);
		struct request first = { .suspensions = way % 4 != 3 };
		const chime_id active = SCHEDULE(pool, REQUEST(&first), .group = group);
		chime_id id;

		own_pool = pool;
		id = SCHEDULE(pool, way / 4 ? await_new_group_in : await_member_of, &group,
			      .flags = CHIME_KEEP);
		EVENTUALLY(status_of(pool, group).waiting);
		await_quiet();
		if (way % 4 == 0)
			resume(pool, active);
		else if (way % 4 == 1)
			ASSERT_EQ(chime_cancel(pool, active), -EBUSY);
		else
			SET_LIMITS(pool, group, .interval = CHIME_MS);
		ASSERT_EQ(chime_wait(pool, id, PATIENCE, NULL), CHIME_COMPLETED);
		finish_groups(pool);
	}
}

Test(starting_waits, the_only_worker_runs_those_ahead_of_a_member_that_is_let_in_as_it_waits)
{
	struct chime_pool *pool = WORKERS(1);
	const chime_id serial = GROUP(pool, .max_running = 1),
		       paused = GROUP(pool, PAUSED, .group = serial);
	struct call wait = CALL(CALL_WAIT, .pool = pool, .time = CHIME_FOREVER);
	struct gate gate = { 0 };
	struct record waiter = { CALLS_IN_RUN(&wait), .run_gate = &gate };

	hold_run(pool, &waiter, TASK(0));
	SCHEDULE(pool, do_nothing, .group = serial);
	wait.id = SCHEDULE(pool, do_nothing, .group = paused, .flags = CHIME_KEEP);
	gate_open(&gate);
	await_quiet();
	SET_LIMITS(pool, paused, .max_active = 1);
	ASSERT_EQ(result_of(&wait), CHIME_COMPLETED);
	finish_pool(pool);
}
