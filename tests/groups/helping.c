/* SPDX-License-Identifier: MIT */
/* Fork and join: what a waiting worker runs, what it leaves, and waits that could never end. */
#include "groups.h"

SUITE(helping);

struct fib {
	struct chime_pool *pool;
	int n;
	enum {
		BY_TASKS,
		BY_GROUP,
		BY_NEXT,
		BY_SERIAL_GROUP,
		STYLES
	} style;
};

static int fib(void *arg)
{
	const struct fib *self = arg;
	struct chime_pool *pool = self->pool;
	struct fib halves[] = { { pool, self->n - 1, self->style },
				{ pool, self->n - 2, self->style } };
	chime_id group = 0, ids[2];
	int sum = 0;

	if (self->n < 2)
		return self->n;
	if (self->style != BY_TASKS)
		group = TRY_GROUP(pool, .flags = CHIME_KEEP,
				  .max_running = self->style == BY_SERIAL_GROUP);
	for (int i = 0; i < 2; i++)
		ids[i] = TRY_SCHEDULE(pool, fib, &halves[i], .flags = CHIME_KEEP, .group = group);
	chime_group_close(pool, group);
	if (self->style != BY_NEXT)
		chime_wait(pool, group, CHIME_FOREVER, NULL);
	for (int i = 0; i < 2; i++) {
		const chime_id id = self->style == BY_NEXT
					    ? chime_group_next(pool, group, CHIME_FOREVER)
					    : ids[i];
		int result = 0;

		chime_wait(pool, id, group ? 0 : CHIME_FOREVER, &result);
		chime_release(pool, id);
		sum += result;
	}
	chime_release(pool, group);
	return sum;
}

Test(helping, recursion_works_on_one_worker_or_more)
{
	for (int workers = 1; workers <= 4; workers *= 2) {
		struct chime_pool *pool = WORKERS(workers);

		for (int style = 0; style < STYLES; style++)
			ASSERT_EQ(result_of_task(pool, fib, &(struct fib){ pool, 14, style }), 377);
		finish_groups(pool);
	}
}

static void note_bytes(void *context, chime_id id, void *arg)
{
	static _Thread_local unsigned int runs;
	_Atomic uint64_t *peak = context;
	const struct fib *self = arg;
	struct chime_stats stats;

	(void)id;
	if (runs++ % 1024 == 0 && !chime_get_stats(self->pool, &stats) && stats.bytes > *peak)
		*peak = stats.bytes;
}

/* Its 150,000 tasks would take about 10 MB, if those that were run out of turn stayed queued. */
Test(helping, a_long_recursion_reuses_its_memory)
{
	for (int style = BY_TASKS; style <= BY_GROUP; style++) {
		_Atomic uint64_t peak = 0;
		struct chime_pool *pool =
			POOL(.max_workers = 1, .context = &peak, .before_run = note_bytes);

		ASSERT_EQ(result_of_task(pool, fib, &(struct fib){ pool, 24, style }), 46368);
		ASSERT_THAT(peak, <, 2 << 20);
		finish_groups(pool);
	}
}

/* A worker that is in a wait for @id when this returns. */
struct waiter {
	struct call call;
	struct record record;
};

static void start_waiter(struct waiter *waiter, struct chime_pool *pool, chime_id id)
{
	waiter->call = CALL(CALL_WAIT, .pool = pool, .id = id, .time = CHIME_FOREVER);
	waiter->record = (struct record){ CALLS_IN_RUN(&waiter->call) };
	SCHEDULE(pool, RECORDED(&waiter->record), .priority = CHIME_PRIORITY_MAX);
	EVENTUALLY(waiter->call.begun);
	await_quiet();
}

Test(helping, an_awaited_timer_runs_when_it_is_due_and_nothing_else_does)
{
	struct chime_pool *pool = WORKERS(1);
	struct record timer = { .pool = pool }, other = { 0 };
	const chime_id id = SCHEDULE(pool, RECORDED(&timer), .delay = HOUR, .flags = CHIME_KEEP);
	struct waiter waiter;
	int64_t deadline;

	start_waiter(&waiter, pool, id);
	SCHEDULE(pool, RECORDED(&other), .priority = CHIME_PRIORITY_MAX);
	deadline = chime_now(pool) + 5 * CHIME_MS;
	ASSERT_EQ(chime_reset_at(pool, id, deadline), 0);
	ASSERT_EQ(result_of(&waiter.call), CHIME_COMPLETED);
	ASSERT_THAT(timer.ran_at[0], >=, deadline);
	EVENTUALLY(other.runs);
	ASSERT_THAT(timer.order, <, other.order);
	finish_groups(pool);
}

Test(helping, members_that_join_during_the_wait_are_run)
{
	for (int max_running = 0; max_running < 3; max_running++) {
		struct chime_pool *pool = WORKERS(1);
		struct record members[4] = { 0 }, periodic = { 0 }, other = { 0 };
		const chime_id id = GROUP(pool, .flags = CHIME_KEEP, .max_running = max_running);
		struct waiter waiter;
		chime_id inner;

		start_waiter(&waiter, pool, id);
		SCHEDULE(pool, RECORDED(&other), .group = GROUP(pool, .flags = 0));
		inner = GROUP(pool, .group = id);
		for (int i = 0; i < COUNT_OF(members); i++) {
			SCHEDULE(pool, RECORDED(&members[i]), .delay = i % 2 * CHIME_MS,
				 .group = i < 2 ? id : inner);
			AWAIT_END(&members[i], CHIME_COMPLETED, 1);
		}
		SCHEDULE(pool, RECORDED(&periodic), .period = CHIME_MS, .group = inner);
		EVENTUALLY(periodic.runs >= 3);
		ASSERT_EQ(other.runs, 0);
		ASSERT_THAT(chime_cancel_sync(pool, inner), >=, 0);
		close_group(pool, id);
		ASSERT_EQ(result_of(&waiter.call), CHIME_COMPLETED);
		finish_groups(pool);
	}
}

Test(helping, it_fires_the_timeouts_of_the_awaited_groups)
{
	struct chime_pool *pool = WORKERS(1);
	struct record first = { 0 }, second = { 0 };
	const chime_id id = GROUP(pool, .flags = CHIME_KEEP);
	const chime_id inner = GROUP(pool, WATCHED(&first), .group = id);
	struct waiter waiter;

	start_waiter(&waiter, pool, id);
	ASSERT_EQ(chime_reset(pool, inner, CHIME_MS), 0);
	AWAIT_OUTCOME(&first, CHIME_CANCELLED, -ETIMEDOUT);
	GROUP(pool, WATCHED(&second), .group = id, .timeout = CHIME_MS);
	AWAIT_OUTCOME(&second, CHIME_CANCELLED, -ETIMEDOUT);
	ASSERT_EQ(chime_reset(pool, id, CHIME_MS), 0);
	ASSERT_EQ(result_of(&waiter.call), CHIME_CANCELLED);
	ASSERT_EQ(waiter.call.task_result, -ETIMEDOUT);
	finish_groups(pool);
}

/* The other worker passes the turn on, and then sticks in a task that was queued before. */
static void get_the_turn_during_the_wait(bool in_group, uint32_t flags)
{
	struct chime_pool *pool = WORKERS(2);
	struct gate turn = { 0 }, stuck = { 0 };
	struct record holder = { .run_gate = &turn }, member = { 0 };
	const chime_id serial = GROUP(pool, .max_running = 1);
	const chime_id inner = GROUP(pool, .group = serial, .flags = CHIME_KEEP);
	struct waiter waiter;
	chime_id id;

	HOLD_RUN(pool, &holder, .group = serial);
	id = SCHEDULE(pool, RECORDED(&member), .group = inner, .flags = CHIME_KEEP | flags);
	close_group(pool, inner);
	start_waiter(&waiter, pool, in_group ? inner : id);
	ASSERT_EQ(member.runs, 0);
	SCHEDULE(pool, gate_task, &stuck, .priority = 1);
	gate_open(&turn);
	ASSERT_EQ(result_of(&waiter.call), CHIME_COMPLETED);
	gate_open(&stuck);
	finish_groups(pool);
}

Test(helping, a_member_that_gets_its_turn_during_the_wait_is_run)
{
	for (int in_group = 0; in_group < 2; in_group++) {
		get_the_turn_during_the_wait(in_group, 0);
		get_the_turn_during_the_wait(in_group, CHIME_TIMER);
	}
}

Test(helping, recursion_works_on_the_manual_clock)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .clock = CHIME_CLOCK_MANUAL);

	ASSERT_EQ(result_of_task(pool, fib, &(struct fib){ pool, 8, BY_SERIAL_GROUP }), 21);
	advance(pool, 1);
	finish_groups(pool);
}

Test(helping, other_waits_run_nothing)
{
	struct chime_pool *pool = WORKERS(1), *other = WORKERS(1);
	struct gate gate = { 0 };
	struct record child = { 0 };
	struct call timed = CALL(CALL_WAIT, .pool = pool, .time = 2 * CHIME_MS), foreign, outside;
	struct record parent = { .run_gate = &gate, CALLS_IN_RUN(&timed) };
	struct record stranger = { CALLS_IN_RUN(&foreign) };

	HOLD_RUN(pool, &parent, .group = 0);
	timed.id = SCHEDULE(pool, RECORDED(&child), .flags = CHIME_KEEP);
	foreign = outside = CALL(CALL_WAIT, .pool = pool, .id = timed.id, .time = CHIME_FOREVER);
	SCHEDULE(other, RECORDED(&stranger));
	start_blocked_call(&outside);
	ASSERT_EQ(child.runs, 0);
	gate_open(&gate);
	ASSERT_EQ(result_of(&timed), -ETIMEDOUT);
	ASSERT_EQ(result_of(&foreign), CHIME_COMPLETED);
	ASSERT_EQ(finish_call(&outside), CHIME_COMPLETED);
	finish_groups(other);
	finish_groups(pool);
}

struct descent {
	struct chime_pool *pool;       /* [fixed] */
	atomic_int depth;	       /* [any] */
	_Atomic uintptr_t top, bottom; /* [any] the first and the latest frame */
};

static int descend(void *arg)
{
	struct descent *descent = arg;
	const chime_id child = TRY_SCHEDULE(descent->pool, descend, arg, .flags = CHIME_KEEP);

	descent->bottom = (uintptr_t)__builtin_frame_address(0);
	if (!descent->depth++)
		descent->top = descent->bottom;
	return chime_wait(descent->pool, child, CHIME_FOREVER, NULL);
}

Test(helping, it_stops_when_no_whole_stack_is_left)
{
	const int stack = 1 << 20;
	struct descent descent = { .pool = POOL(.max_workers = 1, .stack_size = stack) };

	SCHEDULE(descent.pool, .run = descend, .arg = &descent);
	EVENTUALLY(descent.depth);
	await_quiet();
	ASSERT_THAT(descent.top - descent.bottom, >, stack * 7 / 8);
	ASSERT_THAT(descent.top - descent.bottom, <=, stack);
	ASSERT_EQ(stats_of(descent.pool).running, descent.depth);
	ASSERT_EQ(stats_of(descent.pool).pending, 1);
	finish_groups(descent.pool);
}

static int report_stop(void *arg)
{
	(void)arg;
	return chime_stop_requested();
}

/* Returns a bit for each thing that is as it should be. */
static int wait_while_cancelled(void *pool)
{
	const chime_id self = chime_self();
	int child_was_asked = -1;

	chime_cancel(pool, self);
	chime_wait(pool, TRY_SCHEDULE(pool, report_stop, .flags = CHIME_KEEP), CHIME_FOREVER,
		   &child_was_asked);
	return (child_was_asked == 0) | (chime_self() == self) << 1 | chime_stop_requested() << 2;
}

Test(helping, the_waiter_and_the_awaited_keep_their_own_stop_requests)
{
	struct chime_pool *pool = WORKERS(1);

	ASSERT_EQ(result_of_task(pool, wait_while_cancelled, pool), 7);
	finish_groups(pool);
}

/* What a member of @group gets from a wait for @id, in its run or its .done. */
static int64_t wait_as_member(struct chime_pool *pool, chime_id group, chime_id id, bool in_done)
{
	struct call wait = CALL(CALL_WAIT, .pool = pool, .id = id, .time = CHIME_FOREVER);
	struct record run = { CALLS_IN_RUN(&wait) }, done = { CALLS_IN_DONE(&wait) };

	SCHEDULE(pool, RECORDED(in_done ? &done : &run), .group = group);
	EVENTUALLY(run.ends || done.ends);
	return result_of(&wait);
}

Test(helping, a_wait_that_could_never_end_is_refused)
{
	struct chime_pool *pool = WORKERS(2);
	const chime_id outer = GROUP(pool, .flags = CHIME_KEEP, .max_running = 1);
	const chime_id own = GROUP(pool, .flags = CHIME_KEEP, .group = outer);
	const chime_id sibling = GROUP(pool, .flags = CHIME_KEEP, .group = outer);
	const chime_id timer =
		SCHEDULE(pool, do_nothing, .delay = HOUR, .flags = CHIME_KEEP, .group = sibling);
	const chime_id ended = SCHEDULE(pool, do_nothing, .flags = CHIME_KEEP, .group = own);

	for (int in_done = 0; in_done < 2; in_done++) {
		ASSERT_EQ(wait_as_member(pool, own, own, in_done), -EDEADLK);
		ASSERT_EQ(wait_as_member(pool, own, outer, in_done), -EDEADLK);
		ASSERT_EQ(wait_as_member(pool, own, timer, in_done), -EDEADLK);
		ASSERT_EQ(wait_as_member(pool, own, sibling, in_done), -EDEADLK);
		ASSERT_EQ(wait_as_member(pool, own, ended, in_done), CHIME_COMPLETED);
	}
	finish_groups(pool);
}

static int next_of_own_group(struct record *record)
{
	return (int)chime_group_next(record->pool, *(chime_id *)record->context, CHIME_FOREVER);
}

Test(helping, next_refuses_to_wait_for_the_caller_or_its_turn)
{
	struct chime_pool *pool = WORKERS(2);

	for (int serial = 0; serial < 2; serial++) {
		chime_id id = GROUP(pool, .flags = CHIME_KEEP, .max_running = serial);
		struct record member = { .pool = pool,
					 .action = next_of_own_group,
					 .context = &id };

		if (serial)
			SCHEDULE(pool, do_nothing, .delay = HOUR, .flags = CHIME_KEEP, .group = id);
		SCHEDULE(pool, RECORDED(&member), .flags = serial ? 0 : CHIME_KEEP, .group = id);
		AWAIT_OUTCOME(&member, CHIME_FAILED, -EDEADLK);
	}
	finish_groups(pool);
}

MANUAL_TEST(helping, a_groups_done_cannot_wait_for_it_or_for_the_pool)
{
	const enum verb verbs[] = { CALL_WAIT, CALL_CANCEL_SYNC, CALL_AWAIT, CALL_DESTROY };

	for (int i = 0; i < COUNT_OF(verbs); i++) {
		struct call call = CALL(verbs[i], .pool = pool, .time = CHIME_FOREVER);
		struct record group = { CALLS_IN_DONE(&call) };

		close_group(pool, GROUP(pool, WATCHED(&group), .flags = CHIME_KEEP));
		ASSERT_EQ(result_of(&call), -EDEADLK);
	}
	finish_groups(pool);
}

static void leave_as_it_is(void *context, chime_id id, struct chime_task *task)
{
	(void)context;
	(void)id;
	(void)task;
}

Test(helping, recursion_works_with_bounds_and_hooks)
{
	const struct chime_config configs[] = {
		{ .max_workers = 1, .max_tasks = 1000 },
		{ .max_workers = 2, .queue_capacity = 1000 },
		{ .max_workers = 2, .queue_capacity = 2, .on_full = CHIME_FULL_RUN_HERE },
		{ .max_workers = 2, .decorate = leave_as_it_is, .flags = CHIME_MEASURE },
	};

	for (int i = 0; i < COUNT_OF(configs); i++) {
		struct chime_pool *pool = make_pool(&configs[i]);
		const int styles = configs[i].on_full ? BY_SERIAL_GROUP : STYLES;

		for (int style = 0; style < styles; style++)
			ASSERT_EQ(result_of_task(pool, fib, &(struct fib){ pool, 14, style }), 377);
		finish_groups(pool);
	}
}

static int await_timers_one_by_one(void *pool)
{
	struct chime_stats stats;

	for (int i = 0; i < 60000; i++) {
		const chime_id id =
			TRY_SCHEDULE(pool, do_nothing, .flags = CHIME_KEEP | CHIME_TIMER);

		chime_wait(pool, id, CHIME_FOREVER, NULL);
		chime_release(pool, id);
	}
	return chime_get_stats(pool, &stats) ? -1 : (int)stats.bytes;
}

Test(helping, timers_that_are_run_out_of_turn_give_their_memory_back)
{
	struct chime_pool *pool = WORKERS(1);
	const int bytes = result_of_task(pool, await_timers_one_by_one, pool);

	ASSERT_THAT(bytes, >, 0);
	ASSERT_THAT(bytes, <, 2 << 20);
	finish_groups(pool);
}

static void open_gate(void *gate)
{
	gate_open(gate);
}

static int help_with_a_stop(struct record *record)
{
	const chime_id child =
		TRY_SCHEDULE(record->pool, gate_task, record->context, .flags = CHIME_KEEP);

	chime_on_stop(open_gate, record->context);
	return chime_wait(record->pool, child, CHIME_FOREVER, NULL);
}

Test(helping, the_waiters_stop_is_called_while_it_runs_other_work)
{
	struct chime_pool *pool = WORKERS(1);
	struct gate gate = { 0 };
	struct record parent = { .pool = pool, .action = help_with_a_stop, .context = &gate };
	const chime_id id = SCHEDULE(pool, RECORDED(&parent));

	EVENTUALLY(gate.arrived);
	ASSERT_EQ(chime_cancel(pool, id), -EBUSY);
	AWAIT_OUTCOME(&parent, CHIME_COMPLETED, CHIME_COMPLETED);
	finish_groups(pool);
}

Test(helping, a_waiting_worker_carries_on_while_the_pool_drains)
{
	struct chime_pool *pool = WORKERS(1);
	const chime_id id = GROUP(pool, .flags = CHIME_KEEP, .max_running = 1);
	const chime_id timer = SCHEDULE(pool, do_nothing, .delay = HOUR, .group = id);
	struct waiter waiter;

	start_waiter(&waiter, pool, id);
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	ASSERT_EQ(chime_reset(pool, timer, CHIME_MS), 0);
	ASSERT_EQ(result_of(&waiter.call), CHIME_COMPLETED);
	finish_groups(pool);
}

static int wait_for_a_timer(void *pool)
{
	const chime_id timer = SCHEDULE(pool, do_nothing, .flags = CHIME_TIMER | CHIME_KEEP);

	return chime_wait(pool, timer, CHIME_FOREVER, NULL);
}

Test(helping, a_task_that_its_caller_runs_helps_too)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .queue_capacity = CHIME_ZERO,
				       .on_full = CHIME_FULL_RUN_HERE);
	struct gate gate = { 0 };
	int result;

	occupy_workers(pool, &gate, 1);
	ASSERT_EQ(chime_wait(pool, SCHEDULE(pool, wait_for_a_timer, pool, .flags = CHIME_KEEP), 0,
			     &result),
		  CHIME_COMPLETED);
	ASSERT_EQ(result, CHIME_COMPLETED);
	open_and_finish(&gate, pool);
}
