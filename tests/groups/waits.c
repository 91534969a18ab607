/* SPDX-License-Identifier: MIT */
/* Ordinary ways for a task to wait, each of which must finish, and what is run meanwhile. */
#include "groups.h"

#include <string.h>

SUITE(waits);

struct scene {
	struct chime_pool *pool; /* [fixed] */
	chime_id group;		 /* [fixed] */
	chime_id inner;		 /* [fixed] */
	int64_t timeout;	 /* [fixed] */
	atomic_int count;	 /* [any] */
	struct overlap overlap;
};

/* The pools that most scenes are played on: the default, two with a size, and a loop. */
static const int32_t sizes[] = { 0, 1, 3, CHIME_ZERO };

/* Schedules @count requests in @group, and asserts that each returns @expected. */
static void serve(struct scene *scene, chime_fn request, int count, chime_id group, int expected)
{
	const bool is_loop = config_of(scene->pool).max_workers == CHIME_ZERO;
	chime_id ids[count];

	for (int i = 0; i < count; i++)
		ids[i] = SCHEDULE(scene->pool, request, scene, .group = group, .flags = CHIME_KEEP);
	for (int i = 0; i < count; i++) {
		int result = 0;

		while (is_loop && chime_wait(scene->pool, ids[i], 0, NULL) == -ETIMEDOUT)
			ASSERT_THAT(chime_run(scene->pool, PATIENCE, 0), >, 0);
		ASSERT_THAT(chime_wait(scene->pool, ids[i], PATIENCE, &result), >, 0);
		ASSERT_EQ(result, expected);
	}
}

/* Returns the task's result, or else the error of the call that failed. */
static int fork_and_wait(struct scene *scene, struct chime_task task)
{
	chime_id id;
	int end, result = 0;

	task.flags |= CHIME_KEEP;
	id = chime_schedule(scene->pool, &task);
	end = chime_wait(scene->pool, id, scene->timeout ? scene->timeout : CHIME_FOREVER, &result);
	chime_release(scene->pool, id);
	return id < 0 ? (int)id : end < 0 ? end : result;
}

static int leaf(void *arg)
{
	struct scene *scene = arg;

	overlap_enter(&scene->overlap);
	spin_for(20 * CHIME_US);
	overlap_leave(&scene->overlap);
	return 7;
}

static void leaf_done(void *scene, chime_id id, enum chime_state end, int result)
{
	(void)id, (void)end, (void)result;
	leaf(scene);
}

/* ---- Under limits -------------------------------------------------------- */

static int wait_behind_another(void *arg)
{
	struct scene *scene = arg;

	TRY_SCHEDULE(scene->pool, leaf, scene, leaf_done, .group = scene->group);
	return fork_and_wait(scene, TASK(leaf, scene, .group = scene->inner,
					 .flags = scene->count++ % 2 ? CHIME_TIMER : 0));
}

Test(waits, for_a_member_that_has_others_ahead_of_it)
{
	for (int i = 0; i < 4 * COUNT_OF(sizes); i++) {
		struct scene scene = { .pool = POOL(.max_workers = sizes[i / 4]) };
		const int limit = 1 + i % 2;

		scene.group = GROUP(scene.pool, .max_running = limit);
		scene.inner = i & 2 ? GROUP(scene.pool, .group = scene.group, .max_running = 1)
				    : scene.group;
		serve(&scene, wait_behind_another, 30, 0, 7);
		if (limit == 1)
			ASSERT_EQ(scene.overlap.peak, 1);
		finish_groups(scene.pool);
	}
}

/* It counts as inside only while it is not in a wait. */
static int fork_under_limit(struct scene *scene, chime_fn child, chime_id group)
{
	int result;

	leaf(scene);
	result = fork_and_wait(scene, TASK(child, scene, .group = group));
	leaf(scene);
	return result;
}

static int fork_a_leaf(void *scene)
{
	return fork_under_limit(scene, leaf, ((struct scene *)scene)->inner);
}

static int fork_twice_over(void *scene)
{
	return fork_under_limit(scene, fork_a_leaf, chime_self_group());
}

/* The leaves are in the requests' group, in one inside it, or in one beside it. */
Test(waits, a_member_lends_its_turn_and_the_limit_holds)
{
	for (int i = 0; i < 3 * 5; i++) {
		struct scene scene = { .pool = POOL(.max_workers = i < 12 ? sizes[i / 3] : 8) };
		const chime_id outer = GROUP(scene.pool, .max_running = 3);
		const chime_id own = GROUP(scene.pool, .group = outer, .max_running = 2 + i % 3);

		scene.inner = i % 3 == 0 ? own
					 : GROUP(scene.pool, .group = i % 3 == 1 ? own : outer,
						 .max_running = 2);
		serve(&scene, fork_twice_over, 24, own, 7);
		ASSERT_THAT(scene.overlap.peak, <=, i % 3 ? 3 : 2);
		ASSERT_EQ(scene.overlap.entries, 24 * 5);
		finish_groups(scene.pool);
	}
}

static int fork_a_group(void *arg)
{
	struct scene *scene = arg;
	const chime_id group = TRY_GROUP(scene->pool, .group = chime_self_group(),
					 .flags = CHIME_KEEP, .max_running = scene->count++ % 3);
	int taken = 0;

	for (int i = 0; i < 4; i++)
		TRY_SCHEDULE(scene->pool, leaf, scene, .group = group, .flags = CHIME_KEEP,
			     .delay = i % 2 * 100 * CHIME_US);
	chime_group_close(scene->pool, group);
	for (int i = 0; i < 2; i++)
		taken += chime_group_next(scene->pool, group, CHIME_FOREVER) > 0;
	taken += chime_wait(scene->pool, group, CHIME_FOREVER, NULL) == CHIME_COMPLETED;
	leaf(scene);
	return taken;
}

Test(waits, for_a_group_of_tasks_and_timers_with_or_without_a_limit_around)
{
	for (int i = 0; i < 2 * COUNT_OF(sizes); i++) {
		struct scene scene = { .pool = POOL(.max_workers = sizes[i / 2]) };

		serve(&scene, fork_a_group, 12, GROUP(scene.pool, .max_running = i % 2 * 2), 3);
		ASSERT_EQ(scene.overlap.entries, 12 * 5);
		if (i % 2)
			ASSERT_THAT(scene.overlap.peak, <=, 2);
		finish_groups(scene.pool);
	}
}

Test(waits, a_serial_turn_is_never_lent)
{
	for (int i = 0; i < COUNT_OF(sizes); i++) {
		struct scene scene = { .pool = POOL(.max_workers = sizes[i]) };

		scene.group = GROUP(scene.pool, .max_running = 1);
		scene.inner = GROUP(scene.pool, .group = scene.group, .max_running = 4);
		serve(&scene, fork_a_leaf, 3, scene.inner, -EDEADLK);
		ASSERT_EQ(scene.overlap.peak, 1);
		finish_groups(scene.pool);
	}
}

/* ---- With a timeout ------------------------------------------------------ */

Test(waits, with_a_timeout_they_finish_on_a_default_pool)
{
	struct scene scene = { .pool = make_pool(NULL), .timeout = PATIENCE };

	serve(&scene, fork_twice_over, 20, 0, 7);
	finish_groups(scene.pool);
}

Test(waits, and_run_nothing_on_a_loop)
{
	struct scene scene = { .pool = POOL(.max_workers = CHIME_ZERO), .timeout = CHIME_MS };

	serve(&scene, fork_a_leaf, 1, 0, -ETIMEDOUT);
	finish_groups(scene.pool);
}

/* ---- Stacks -------------------------------------------------------------- */

static int descend(void *arg)
{
	struct scene *scene = arg;

	return --scene->count ? fork_and_wait(scene, TASK(descend, .arg = scene)) : 7;
}

Test(waits, fifty_thousand_deep)
{
	struct scene scene = { .pool = make_pool(NULL), .count = 50000 };

	serve(&scene, descend, 1, 0, 7);
	ASSERT_EQ(scene.count, 0);
	finish_groups(scene.pool);
}

static int note_refusal(void *arg)
{
	struct scene *scene = arg;
	const int result = fork_and_wait(scene, TASK(note_refusal, .arg = scene));

	scene->count++;
	return result;
}

Test(waits, a_loop_refuses_when_half_its_stack_is_used)
{
	struct scene scene = { .pool = POOL(.max_workers = CHIME_ZERO), .count = 100 };

	serve(&scene, descend, 1, 0, 7);
	serve(&scene, note_refusal, 1, 0, -EDEADLK);
	ASSERT_THAT(scene.count, >, 100);
	finish_groups(scene.pool);
}

#define STACK (256 << 10)

static __attribute__((noinline)) int use_nearly_all_the_stack(void)
{
	char room[STACK - (32 << 10)];

	memset(room, 7, sizeof(room));
	__asm__ volatile("" : : "r"(room) : "memory");
	return room[0];
}

static int use_stack_at_each_depth(void *arg)
{
	struct scene *scene = arg;
	char room[20 << 10];

	memset(room, use_nearly_all_the_stack(), sizeof(room));
	__asm__ volatile("" : : "r"(room) : "memory");
	return --scene->count ? fork_and_wait(scene, TASK(use_stack_at_each_depth, .arg = scene))
			      : room[0];
}

Test(waits, what_a_waiter_runs_has_a_whole_stack)
{
	struct scene scene = { .pool = POOL(.stack_size = STACK), .count = 100 };

	serve(&scene, use_stack_at_each_depth, 1, 0, 7);
	finish_groups(scene.pool);
}

/* ---- What a waiter leaves alone ------------------------------------------ */

static _Thread_local bool is_waiting;

static void note_whether_in_a_wait(struct record *group)
{
	*(int *)group->context = is_waiting ? -1 : 1;
}

static int wait_for_the_last_member(void *arg)
{
	struct scene *scene = arg;
	const chime_id id =
		TRY_SCHEDULE(scene->pool, leaf, scene, .group = scene->inner, .flags = CHIME_KEEP);
	int end;

	chime_group_close(scene->pool, scene->inner);
	chime_group_close(scene->pool, scene->group);
	is_waiting = true;
	end = chime_wait(scene->pool, scene->count ? scene->inner : id, CHIME_FOREVER, NULL);
	is_waiting = false;
	return end;
}

Test(waits, the_done_of_a_group_around_the_awaited_work_is_left_to_the_pool)
{
	for (int i = 0; i < 2 * COUNT_OF(sizes); i++) {
		struct scene scene = { .pool = POOL(.max_workers = sizes[i / 2]), .count = i % 2 };
		int place = 0;
		struct record outer = { .on_end = note_whether_in_a_wait, .context = &place };

		scene.group = GROUP(scene.pool, WATCHED(&outer));
		scene.inner = GROUP(scene.pool, .group = scene.group, .flags = CHIME_KEEP);
		serve(&scene, wait_for_the_last_member, 1, 0, CHIME_COMPLETED);
		if (sizes[i / 2] == CHIME_ZERO)
			chime_run(scene.pool, 0, 0);
		AWAIT_OUTCOME(&outer, CHIME_COMPLETED, 0);
		ASSERT_EQ(place, 1);
		finish_groups(scene.pool);
	}
}

/* The timeout is brought forward only here, so that it cannot pass before this run starts. */
static int wait_until_the_timeout(void *arg)
{
	struct scene *scene = arg;
	const chime_id inner = TRY_GROUP(scene->pool, .group = scene->group, .flags = CHIME_KEEP);
	const chime_id timer =
		TRY_SCHEDULE(scene->pool, do_nothing, .delay = HOUR,
			     .group = scene->count ? inner : scene->group, .flags = CHIME_KEEP);

	chime_group_close(scene->pool, inner);
	chime_reset(scene->pool, scene->group, CHIME_MS);
	return chime_wait(scene->pool, scene->count ? inner : timer, CHIME_FOREVER, NULL);
}

Test(waits, the_timeout_of_a_group_around_the_awaited_work_ends_them)
{
	for (int i = 0; i < 2 * COUNT_OF(sizes); i++) {
		struct scene scene = { .pool = POOL(.max_workers = sizes[i / 2]), .count = i % 2 };
		struct record outer = { 0 };

		scene.group = GROUP(scene.pool, WATCHED(&outer), .timeout = HOUR);
		serve(&scene, wait_until_the_timeout, 1, scene.group, CHIME_CANCELLED);
		AWAIT_OUTCOME(&outer, CHIME_CANCELLED, -ETIMEDOUT);
		finish_groups(scene.pool);
	}
}

/* The slow member ends only once the quick one's result has been taken. */
static int take_the_first_answer(void *arg)
{
	struct scene *scene = arg;
	const chime_id group = TRY_GROUP(scene->pool, .flags = CHIME_KEEP);
	const bool slow_is_first = scene->count++ % 2;
	struct gate gate = { 0 };
	chime_id ids[2], first;

	for (int i = 0; i < 2; i++)
		ids[i] = TRY_SCHEDULE(scene->pool, i == slow_is_first ? do_nothing : gate_task,
				      &gate, .group = group, .flags = CHIME_KEEP);
	chime_group_close(scene->pool, group);
	first = chime_group_next(scene->pool, group, CHIME_FOREVER);
	gate_open(&gate);
	chime_wait(scene->pool, group, CHIME_FOREVER, NULL);
	return first == ids[slow_is_first];
}

Test(waits, next_runs_no_member_while_a_worker_can)
{
	for (int workers = 0; workers <= 8; workers += 8) {
		struct scene scene = { .pool = POOL(.max_workers = workers) };

		for (int round = 0; round < 100; round++)
			serve(&scene, take_the_first_answer, 1, 0, true);
		finish_groups(scene.pool);
	}
}

Test(waits, nor_does_a_wait_run_a_groups_timer_or_the_member_ahead)
{
	struct chime_pool *pool = WORKERS(3);
	struct record waiter = { 0 }, timer = { 0 }, ahead = { 0 };
	struct call call = CALL(CALL_WAIT, .pool = pool, .time = CHIME_FOREVER);
	struct gate gate = { 0 };
	struct record holder = { .run_gate = &gate };
	const chime_id serial = GROUP(pool, .max_running = 1);

	call.id = GROUP(pool, .group = serial, .flags = CHIME_KEEP);
	HOLD_RUN(pool, &holder, .group = serial);
	SCHEDULE(pool, RECORDED(&ahead), .group = serial);
	SCHEDULE(pool, do_nothing, .group = call.id);
	waiter = (struct record){ CALLS_IN_RUN(&call) };
	SCHEDULE(pool, RECORDED(&waiter));
	await_quiet();
	gate_open(&gate);
	AWAIT_END(&ahead, CHIME_COMPLETED, 1);
	await_quiet();
	SCHEDULE(pool, RECORDED(&timer), .delay = CHIME_MS, .group = call.id);
	close_group(pool, call.id);
	ASSERT_EQ(result_of(&call), CHIME_COMPLETED);
	ASSERT_EQ(pthread_equal(ahead.run_thread, waiter.run_thread), 0);
	ASSERT_EQ(pthread_equal(timer.run_thread, waiter.run_thread), 0);
	finish_groups(pool);
}

/* A look at every member for each run would be two thousand million looks. */
Test(waits, a_timer_that_comes_due_costs_a_waiter_no_look_at_the_other_members)
{
	for (int workers = 1; workers <= 2; workers++) {
		struct chime_pool *pool = WORKERS(workers);
		const chime_id group = GROUP(pool, .flags = CHIME_KEEP);
		struct call call =
			CALL(CALL_WAIT, .pool = pool, .id = group, .time = CHIME_FOREVER);
		struct record waiter = { CALLS_IN_RUN(&call) };
		atomic_int runs = 0;

		for (int i = 0; i < 100000; i++)
			SCHEDULE(pool, do_nothing, .delay = HOUR + i, .group = group);
		SCHEDULE(pool, RECORDED(&waiter));
		EVENTUALLY(call.begun);
		SCHEDULE(pool, count_run, &runs, .period = CHIME_US, .group = group);
		EVENTUALLY(runs >= 20000);
		chime_cancel(pool, group);
		ASSERT_EQ(result_of(&call), CHIME_CANCELLED);
		finish_groups(pool);
	}
}

/* ---- Callers that wait for room ------------------------------------------ */

Test(waits, a_caller_whose_group_is_full_holds_up_no_other)
{
	struct chime_pool *pool = POOL(.core_workers = 4, .queue_capacity = 2,
				       .on_full = CHIME_FULL_BLOCK, .flags = CHIME_PRESTART);
	struct gate gate = { 0 };
	struct record holder = { .run_gate = &gate };
	const chime_id slow = GROUP(pool, .max_running = 1);
	const chime_id others[] = { 0, GROUP(pool, .flags = 0), GROUP(pool, .max_running = 1) };
	struct call first =
		CALL(CALL_SCHEDULE, .pool = pool, .task = { do_nothing, .group = slow });

	HOLD_RUN(pool, &holder, .group = slow);
	for (int i = 0; i < 2; i++)
		SCHEDULE(pool, do_nothing, .group = slow);
	start_blocked_call(&first);
	for (int i = 0; i < COUNT_OF(others); i++) {
		struct record record = { 0 };
		struct call call = CALL(CALL_SCHEDULE, .pool = pool,
					.task = { RECORDED(&record), .group = others[i] });

		start_call(&call);
		accepted(finish_call(&call));
		AWAIT_END(&record, CHIME_COMPLETED, 1);
	}
	ASSERT_EQ(first.returned, false);
	gate_open(&gate);
	accepted(finish_call(&first));
	finish_groups(pool);
}
