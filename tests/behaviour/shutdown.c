/* SPDX-License-Identifier: MIT */
/* chime_shutdown() and chime_await_termination(). */
#include "behaviour.h"

SUITE(shutdown);

static void assert_terminates(struct chime_pool *pool)
{
	ASSERT_EQ(chime_await_termination(pool, PATIENCE), 0);
	ASSERT_EQ(stats_of(pool).phase, CHIME_TERMINATED);
	finish_pool(pool);
}

static void assert_draining(struct chime_pool *pool)
{
	ASSERT_EQ(chime_await_termination(pool, 0), -ETIMEDOUT);
	ASSERT_EQ(stats_of(pool).phase, CHIME_DRAINING);
}

/* Whether a pending @task is dropped by a shutdown with @flags. If not, it must go on to run. */
static bool is_dropped(unsigned int flags, struct chime_task task)
{
	struct chime_pool *pool = bare_pool();
	struct record record = { 0 };
	bool dropped;

	schedule_recorded(pool, &record, task);
	ASSERT_EQ(chime_shutdown(pool, flags), 0);
	dropped = record.ends;
	advance(pool, 10);
	if (dropped)
		ASSERT_ENDED(&record, CHIME_DROPPED, 0);
	else
		ASSERT_THAT(record.runs, >, 0);
	finish_pool(pool);
	return dropped;
}

Test(shutdown, its_flags_decide_which_pending_tasks_are_dropped)
{
	for (unsigned int flags = 0; flags <= (CHIME_DROP_DELAYED | CHIME_KEEP_PERIODIC); flags++) {
		const bool delayed = flags & CHIME_DROP_DELAYED;
		const bool periodic = !(flags & CHIME_KEEP_PERIODIC);

		ASSERT_EQ(is_dropped(flags, TASK(.delay = 0)), false);
		ASSERT_EQ(is_dropped(flags, TASK(.flags = CHIME_TIMER)), false);
		ASSERT_EQ(is_dropped(flags, TASK(.flags = CHIME_REUSABLE)), false);
		ASSERT_EQ(is_dropped(flags, TASK(.delay = 1)), delayed);
		ASSERT_EQ(is_dropped(flags, TASK(.delay = 1, .priority = -3)), delayed);
		ASSERT_EQ(is_dropped(flags, TASK(.delay = 1, .flags = CHIME_REUSABLE)), delayed);
		ASSERT_EQ(is_dropped(flags, TASK(.period = 5)), periodic);
		ASSERT_EQ(is_dropped(flags, TASK(.delay = 1, .period = 5)), periodic);
		ASSERT_EQ(is_dropped(flags, TASK(.delay = CHIME_FOREVER)), true);
		ASSERT_EQ(is_dropped(flags, TASK(.delay = CHIME_FOREVER, .period = 5)), true);
	}
}

Test(shutdown, it_does_not_wait_and_the_workers_drain_the_pool)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct gate gate = { 0 };
	struct record queued = { 0 }, timer = { 0 };

	occupy_workers(pool, &gate, 1);
	SCHEDULE(pool, RECORDED(&queued));
	SCHEDULE(pool, RECORDED(&timer), .delay = 10 * CHIME_MS);
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	assert_draining(pool);
	gate_open(&gate);
	assert_terminates(pool);
	ASSERT_ENDED(&queued, CHIME_COMPLETED, 1);
	ASSERT_ENDED(&timer, CHIME_COMPLETED, 1);
}

Test(shutdown, a_draining_pool_still_starts_a_spare_for_its_timers)
{
	struct chime_pool *pool = POOL(.core_workers = 1, .max_workers = 3);
	struct gate gate = { 0 };
	chime_id ids[3];

	for (int i = 0; i < 3; i++)
		ids[i] = accepted(chime_after(pool, HOUR, gate_task, &gate));
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	for (int i = 0; i < 3; i++) {
		ASSERT_EQ(chime_reset(pool, ids[i], CHIME_MS), 0);
		EVENTUALLY(gate.arrived == i + 1);
	}
	gate_open(&gate);
	assert_terminates(pool);
}

Test(shutdown, an_empty_pool_terminates_whether_or_not_it_has_started_workers)
{
	struct chime_pool *pools[] = { make_pool(NULL), POOL(.flags = CHIME_PRESTART),
				       bare_pool() };

	for (int i = 0; i < COUNT_OF(pools); i++) {
		ASSERT_EQ(chime_shutdown(pools[i], 0), 0);
		assert_terminates(pools[i]);
	}
}

MANUAL_TEST(shutdown, nothing_new_is_accepted_from_tasks_either)
{
	struct record refused = { 0 };
	struct call call = CALL(CALL_SCHEDULE, .pool = pool, .task = { RECORDED(&refused) });
	struct record record = { CALLS_IN_RUN(&call) };

	SCHEDULE(pool, RECORDED(&record), .delay = 5);
	ASSERT_EQ(chime_shutdown(pool, CHIME_KEEP_PERIODIC), 0);
	ASSERT_EQ(chime_submit(pool, record_run, &refused), -ESHUTDOWN);
	ASSERT_EQ(chime_after(pool, 1, record_run, &refused), -ESHUTDOWN);
	ASSERT_EQ(chime_at(pool, 1, record_run, &refused), -ESHUTDOWN);
	ASSERT_EQ(chime_every(pool, 1, record_run, &refused), -ESHUTDOWN);
	advance(pool, 5);
	ASSERT_EQ(result_of(&call), -ESHUTDOWN);
	assert_terminates(pool);
	ASSERT_EQ(refused.runs + refused.ends, 0);
}

MANUAL_TEST(shutdown, a_pending_timer_can_still_be_reset)
{
	struct record record = { .pool = pool };
	const chime_id id = SCHEDULE(pool, RECORDED(&record), .delay = 10);

	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	for (int i = 0; i < 5; i++) {
		advance(pool, 9);
		ASSERT_EQ(chime_reset(pool, id, 10), 0);
	}
	assert_draining(pool);
	advance(pool, 10);
	ASSERT_EQ(record.ran_at[0], 55);
	assert_terminates(pool);
}

MANUAL_TEST(shutdown, a_task_that_becomes_parked_is_dropped)
{
	struct record reset = { 0 }, reusable = { 0 }, periodic = { 0 };
	const chime_id id = SCHEDULE(pool, RECORDED(&reset), .delay = 10);

	SCHEDULE(pool, RECORDED(&reusable), .delay = 10, .flags = CHIME_REUSABLE);
	SCHEDULE(pool, RECORDED(&periodic), .delay = 10, .period = CHIME_FOREVER);
	ASSERT_EQ(chime_shutdown(pool, CHIME_KEEP_PERIODIC), 0);
	ASSERT_EQ(chime_reset(pool, id, CHIME_FOREVER), 0);
	advance(pool, 10);
	assert_terminates(pool);
	ASSERT_ENDED(&reset, CHIME_DROPPED, 0);
	ASSERT_ENDED(&reusable, CHIME_DROPPED, 1);
	ASSERT_ENDED(&periodic, CHIME_DROPPED, 1);
}

/* How @task ends when @shutdown comes during a run, which cannot be reset and returns @result. */
static enum chime_state end_of(enum verb shutdown, int result, struct chime_task task)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct gate gate = { 0 };
	struct call retry = CALL(CALL_RESET, .pool = pool);
	struct record record = { .run_gate = &gate, .returns = result, CALLS_IN_RUN(&retry) };
	const chime_id id = hold_run(pool, &record, task);
	const bool repeats = task.period || task.flags & CHIME_REUSABLE;

	make_call(&CALL(shutdown, .pool = pool));
	if (repeats)
		ASSERT_EQ(chime_reset(pool, id, 0), -ESHUTDOWN);
	gate_open(&gate);
	assert_terminates(pool);
	ASSERT_EQ(retry.result, -ESHUTDOWN);
	ASSERT_EQ(record.runs, 1);
	ASSERT_EQ(record.ends, 1);
	ASSERT_EQ(record.result, result);
	return record.end;
}

Test(shutdown, a_run_in_progress_is_the_last_after_either_shutdown)
{
	for (enum verb verb = CALL_SHUTDOWN; verb <= CALL_SHUTDOWN_NOW; verb++) {
		ASSERT_EQ(end_of(verb, 1, TASK(.delay = 0)), CHIME_COMPLETED);
		ASSERT_EQ(end_of(verb, -EIO, TASK(.delay = 1)), CHIME_FAILED);
		ASSERT_EQ(end_of(verb, 1, TASK(.period = 1)), CHIME_DROPPED);
		ASSERT_EQ(end_of(verb, 1, TASK(.flags = CHIME_REUSABLE)), CHIME_DROPPED);
		ASSERT_EQ(end_of(verb, -EIO, TASK(.period = 1)), CHIME_FAILED);
		ASSERT_EQ(end_of(verb, -EIO, TASK(.period = 1, .flags = CHIME_IGNORE_FAILURE)),
			  CHIME_DROPPED);
	}
}

/* Runs of a reusable task that was reset during its first, and then saw a shutdown with @flags. */
static int runs_after_earlier_reset(unsigned int flags)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .clock = CHIME_CLOCK_MANUAL);
	struct gate gate = { 0 };
	struct record record = { .run_gate = &gate };

	ASSERT_EQ(chime_reset(pool, HOLD_RUN(pool, &record, .flags = CHIME_REUSABLE), 5), 0);
	ASSERT_EQ(chime_shutdown(pool, flags), 0);
	gate_open(&gate);
	advance(pool, 5);
	assert_terminates(pool);
	return record.runs;
}

Test(shutdown, a_run_promised_before_it_counts_as_a_delayed_timer)
{
	ASSERT_EQ(runs_after_earlier_reset(0), 2);
	ASSERT_EQ(runs_after_earlier_reset(CHIME_DROP_DELAYED), 1);
}

MANUAL_TEST(shutdown, a_kept_periodic_task_goes_on_until_it_is_cancelled)
{
	struct call own = CALL(CALL_RESET, .pool = pool, .time = 50);
	struct record record = { CALLS_IN_RUN(&own) };
	const chime_id id = SCHEDULE(pool, RECORDED(&record), .delay = 10, .period = 10);

	ASSERT_EQ(chime_shutdown(pool, CHIME_KEEP_PERIODIC), 0);
	advance(pool, 100);
	ASSERT_EQ(result_of(&own), 0);
	assert_draining(pool);
	ASSERT_EQ(chime_cancel(pool, id), 0);
	assert_terminates(pool);
	ASSERT_ENDED(&record, CHIME_CANCELLED, 6);
}

MANUAL_TEST(shutdown, a_later_call_can_drop_more)
{
	struct record periodic = { 0 }, timer = { 0 };

	SCHEDULE(pool, RECORDED(&periodic), .delay = 1, .period = 1);
	SCHEDULE(pool, RECORDED(&timer), .delay = HOUR);
	ASSERT_EQ(chime_shutdown(pool, CHIME_KEEP_PERIODIC), 0);
	ASSERT_EQ(chime_shutdown(pool, CHIME_KEEP_PERIODIC), 0);
	ASSERT_EQ(periodic.ends + timer.ends, 0);
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	ASSERT_ENDED(&periodic, CHIME_DROPPED, 0);
	assert_draining(pool);
	ASSERT_EQ(chime_shutdown(pool, CHIME_DROP_DELAYED), 0);
	assert_terminates(pool);
	ASSERT_ENDED(&timer, CHIME_DROPPED, 0);
}

Test(shutdown, a_later_call_cannot_drop_less)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct gate gate = { 0 };
	struct record record = { .run_gate = &gate };

	HOLD_RUN(pool, &record, .period = 1);
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	ASSERT_EQ(chime_shutdown(pool, CHIME_KEEP_PERIODIC), 0);
	gate_open(&gate);
	assert_terminates(pool);
	ASSERT_ENDED(&record, CHIME_DROPPED, 1);
}

Test(shutdown, the_phases_only_go_forward_and_each_call_may_be_repeated)
{
	struct tally tally = { 0 };
	struct chime_pool *pool = POOL(TALLIED(&tally));
	struct gate gate = { 0 };

	occupy_workers(pool, &gate, 1);
	ASSERT_EQ(stats_of(pool).phase, CHIME_ACCEPTING);
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	assert_draining(pool);
	for (uint32_t phase = CHIME_STOPPING; phase <= CHIME_TERMINATED; phase++) {
		for (int i = 0; i < 2; i++) {
			ASSERT_EQ(chime_shutdown_now(pool, NULL, NULL), 0);
			ASSERT_EQ(chime_shutdown(pool, 0), 0);
			ASSERT_EQ(stats_of(pool).phase, phase);
		}
		gate_open(&gate);
		ASSERT_EQ(chime_await_termination(pool, PATIENCE), 0);
	}
	finish_pool(pool);
	ASSERT_EQ(tally.terminations, 1);
}

Test(shutdown, cancelling_the_last_task_terminates_the_pool_and_wakes_every_waiter)
{
	struct chime_pool *pool = POOL(.core_workers = 3, .flags = CHIME_PRESTART);
	const chime_id id = accepted(chime_after(pool, HOUR, do_nothing, NULL));
	struct call waiters[3];

	for (int i = 0; i < COUNT_OF(waiters); i++) {
		waiters[i] = CALL(CALL_AWAIT, .pool = pool, .time = CHIME_FOREVER - i);
		start_blocked_call(&waiters[i]);
		ASSERT_EQ(chime_shutdown(pool, 0), 0);
	}
	ASSERT_EQ(chime_cancel(pool, id), 0);
	for (int i = 0; i < COUNT_OF(waiters); i++)
		ASSERT_EQ(finish_call(&waiters[i]), 0);
	ASSERT_EQ(chime_await_termination(pool, 0), 0);
	finish_pool(pool);
}

MANUAL_TEST(shutdown, await_times_out_in_real_time_and_shuts_nothing_down)
{
	const int64_t start = real_now();

	ASSERT_EQ(chime_await_termination(pool, 5 * CHIME_MS), -ETIMEDOUT);
	ASSERT_THAT(real_now() - start, >=, 5 * CHIME_MS);
	ASSERT_EQ(chime_await_termination(pool, INT64_MIN), -ETIMEDOUT);
	ASSERT_EQ(stats_of(pool).phase, CHIME_ACCEPTING);
	finish_pool(pool);
}
