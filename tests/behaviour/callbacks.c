/* SPDX-License-Identifier: MIT */
/* Calling into the library from each kind of callback. */
#include "behaviour.h"

SUITE(callbacks);

/* Those that belong to one task come first. */
enum place {
	IN_RUN,
	IN_BEFORE_RUN,
	IN_AFTER_RUN,
	IN_DONE,
	IN_DONE_CANCELLED,
	IN_DONE_DROPPED,
	IN_DECORATE,
	IN_TAKE_BACK,
	IN_WORKER_START,
	IN_WORKER_STOP,
	IN_TERMINATED,
	PLACES,
};

/* The call to make, once, in the chosen place. */
static enum place chosen;
static struct call probe;
static atomic_bool probed;

static void visit(enum place place, chime_id id)
{
	if (place != chosen || atomic_exchange(&probed, true))
		return;
	probe.id = id;
	make_call(&probe);
}

static int on_run(void *arg)
{
	(void)arg;
	visit(IN_RUN, chime_self());
	return 0;
}

static void on_before_run(void *context, chime_id id, void *arg)
{
	(void)context;
	(void)arg;
	visit(IN_BEFORE_RUN, id);
}

static void on_after_run(void *context, chime_id id, void *arg, int result)
{
	(void)context;
	(void)arg;
	(void)result;
	visit(IN_AFTER_RUN, id);
}

static void on_done(void *arg, chime_id id, enum chime_state end, int result)
{
	(void)arg;
	(void)result;
	if (end == CHIME_COMPLETED)
		visit(IN_DONE, id);
	else
		visit(end == CHIME_CANCELLED ? IN_DONE_CANCELLED : IN_DONE_DROPPED, id);
}

static void on_decorate(void *context, chime_id id, struct chime_task *task)
{
	(void)context;
	(void)task;
	visit(IN_DECORATE, id);
}

static void on_take_back(void *context, const struct chime_task *task)
{
	(void)context;
	(void)task;
	visit(IN_TAKE_BACK, 0);
}

static void on_worker_start(void *context)
{
	(void)context;
	visit(IN_WORKER_START, 0);
}

static void on_worker_stop(void *context)
{
	(void)context;
	visit(IN_WORKER_STOP, 0);
}

static void on_terminated(void *context)
{
	(void)context;
	visit(IN_TERMINATED, 0);
}

#define VISITOR .run = on_run, .done = on_done, .flags = CHIME_KEEP

/* Passes through every place. The steps after the probe may fail, if that shut the pool down. */
static void live_a_life(struct chime_pool *pool)
{
	ASSERT_THAT(chime_wait(pool, SCHEDULE(pool, VISITOR), PATIENCE, NULL), >, 0);
	chime_cancel(pool, TRY_SCHEDULE(pool, VISITOR, .delay = 1));
	TRY_SCHEDULE(pool, VISITOR, .delay = 1, .period = 1);
	TRY_SCHEDULE(pool, .run = do_nothing, .delay = 1);
	chime_shutdown(pool, 0);
	chime_shutdown_now(pool, on_take_back, NULL);
	finish_pool(pool);
}

/* Returns the result of @verb on @target, or else on the pool itself, when called from @place. */
static int64_t call_from(enum place place, enum verb verb, struct chime_pool *target)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .clock = CHIME_CLOCK_MANUAL, .shards = 1,
				       .decorate = on_decorate, .before_run = on_before_run,
				       .after_run = on_after_run, .worker_start = on_worker_start,
				       .worker_stop = on_worker_stop, .terminated = on_terminated);

	chosen = place;
	probed = false;
	probe = CALL(verb, .pool = target ? target : pool, .time = CHIME_FOREVER, .number = 1,
		     .task.run = do_nothing);
	live_a_life(pool);
	ASSERT_EQ(probe.returned, true);
	return probe.result;
}

static void expect_up_to(enum place last, enum verb verb, int64_t expected)
{
	for (enum place place = 0; place <= last; place++) {
		const int64_t result = call_from(place, verb, NULL);

		cr_expect_eq(result, expected, "place %d got %lld", place, (long long)result);
	}
}

Test(callbacks, await_termination_refuses_to_deadlock)
{
	expect_up_to(IN_TERMINATED, CALL_AWAIT, -EDEADLK);
}

Test(callbacks, destroy_refuses_to_deadlock_and_does_nothing)
{
	expect_up_to(IN_TERMINATED, CALL_DESTROY, -EDEADLK);
}

Test(callbacks, advance_refuses_to_deadlock)
{
	expect_up_to(IN_TERMINATED, CALL_ADVANCE, -EDEADLK);
}

Test(callbacks, a_task_cannot_wait_for_itself)
{
	expect_up_to(IN_DECORATE, CALL_WAIT, -EDEADLK);
}

Test(callbacks, a_task_cannot_wait_for_its_own_cancellation)
{
	expect_up_to(IN_DONE_DROPPED, CALL_CANCEL_SYNC, -EDEADLK);
}

Test(callbacks, a_task_is_busy_to_its_own_cancel)
{
	expect_up_to(IN_DONE_DROPPED, CALL_CANCEL, -EBUSY);
}

Test(callbacks, only_run_has_a_self)
{
	for (enum place place = 0; place < PLACES; place++)
		ASSERT_EQ(call_from(place, CALL_SELF, NULL) != 0, place == IN_RUN);
}

Test(callbacks, each_may_schedule_until_the_shutdown)
{
	for (enum place place = 0; place < PLACES; place++) {
		const int64_t result = call_from(place, CALL_SCHEDULE, NULL);

		if (place == IN_DONE_DROPPED || place == IN_TAKE_BACK || place >= IN_WORKER_STOP)
			ASSERT_EQ(result, -ESHUTDOWN);
		else
			accepted(result);
	}
}

/* These calls take the pool's locks, go through its shards or wait for a grace period. */
Test(callbacks, none_holds_a_lock_or_a_read_section)
{
	expect_up_to(IN_TERMINATED, CALL_RESIZE, 0);
	expect_up_to(IN_TERMINATED, CALL_SHUTDOWN, 0);
	for (enum place place = 0; place < PLACES; place++)
		ASSERT_THAT(call_from(place, CALL_SHUTDOWN_NOW, NULL), >=, 0);
}

Test(callbacks, each_may_destroy_another_pool)
{
	for (enum place place = 0; place < PLACES; place++)
		ASSERT_EQ(call_from(place, CALL_DESTROY, POOL(.flags = CHIME_PRESTART)), 0);
}

Test(callbacks, a_stuck_done_holds_up_no_other_task_of_its_shard)
{
	struct chime_pool *pool = POOL(.core_workers = 2, .shards = 1);
	struct gate gate = { 0 };
	struct record ran = { .done_gate = &gate }, cancelled = { .done_gate = &gate };
	struct record other = { 0 };
	struct call cancel = CALL(CALL_CANCEL, .pool = pool);

	SCHEDULE(pool, RECORDED(&ran), .delay = 1);
	cancel.id = SCHEDULE(pool, RECORDED(&cancelled), .delay = HOUR);
	start_call(&cancel);
	EVENTUALLY(gate.arrived == 2);
	SCHEDULE(pool, RECORDED(&other), .delay = CHIME_MS);
	AWAIT_END(&other, CHIME_COMPLETED, 1);
	gate_open(&gate);
	finish_call(&cancel);
	finish_pool(pool);
}

Test(callbacks, the_done_of_a_task_dropped_for_room_may_schedule_and_shut_down)
{
	const enum verb verbs[] = { CALL_SCHEDULE, CALL_SHUTDOWN_NOW };

	for (int i = 0; i < COUNT_OF(verbs); i++) {
		struct chime_pool *pool =
			MANUAL_POOL(.queue_capacity = 1, .on_full = CHIME_FULL_DROP_OLDEST);
		struct call call = CALL(verbs[i], .pool = pool, .task.run = do_nothing);
		struct record old = { CALLS_IN_DONE(&call) }, new = { 0 };
		chime_id id;

		SCHEDULE(pool, RECORDED(&old));
		id = TRY_SCHEDULE(pool, RECORDED(&new));
		ASSERT_THAT(result_of(&call), >=, 0);
		ASSERT_THAT(stats_of(pool).queued, <=, 1);
		finish_pool(pool);
		ASSERT_EQ(new.ends, id > 0);
	}
}
