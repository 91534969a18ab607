/* SPDX-License-Identifier: MIT */
/* Pools without workers: chime_run() and chime_next_deadline(). */
#include "behaviour.h"

SUITE(run);

#define CALLERS 4

static struct chime_pool *loop_pool(void)
{
	return POOL(.max_workers = CHIME_ZERO);
}

Test(run, nothing_runs_until_it_is_called_and_then_on_its_thread)
{
	const int threads = take_census("").threads;
	struct chime_pool *pool = loop_pool();
	struct record queued = { 0 }, timer = { 0 };

	SCHEDULE(pool, RECORDED(&queued));
	SCHEDULE(pool, RECORDED(&timer), .delay = -1);
	accepted(chime_after(pool, HOUR, do_nothing, NULL));
	ASSERT_EQ(take_census("").threads, threads);
	ASSERT_EQ(stats_of(pool).workers, 0);
	ASSERT_EQ(queued.runs + timer.runs, 0);
	ASSERT_EQ(chime_run(pool, 0, 0), 2);
	ASSERT_ENDED(&queued, CHIME_COMPLETED, 1);
	ASSERT_EQ(ON_THIS_THREAD(queued.run_thread) && ON_THIS_THREAD(timer.run_thread), true);
	finish_pool(pool);
}

Test(run, it_stops_at_its_limit_and_zero_means_all)
{
	struct chime_pool *pool = loop_pool();
	atomic_int runs = 0;

	for (int i = 0; i < 5000; i++)
		SCHEDULE(pool, .run = count_run, .arg = &runs, .delay = -(i % 2));
	ASSERT_EQ(chime_run(pool, 0, -1), -EINVAL);
	ASSERT_EQ(chime_run(pool, 0, 1), 1);
	ASSERT_EQ(chime_run(pool, HOUR, 99), 99);
	ASSERT_EQ(runs, 100);
	ASSERT_EQ(chime_run(pool, 0, 0), 4900);
	accepted(chime_submit(pool, count_run, &runs));
	ASSERT_EQ(chime_run(pool, HOUR, INT32_MAX), 1);
	finish_pool(pool);
}

Test(run, with_a_limit_of_one_neither_kind_of_task_starves)
{
	struct chime_pool *pool = bare_pool();
	atomic_int queued = 0, timers = 0;

	for (int i = 0; i < 200; i++) {
		accepted(chime_submit(pool, count_run, &queued));
		accepted(chime_after(pool, 0, count_run, &timers));
	}
	for (int i = 0; i < 200; i++)
		ASSERT_EQ(chime_run(pool, 0, 1), 1);
	ASSERT_THAT(queued, >, 0);
	ASSERT_THAT(timers, >, 0);
	finish_pool(pool);
}

Test(run, with_nothing_due_it_polls_or_waits_out_its_timeout_on_every_clock)
{
	for (uint32_t clock = CHIME_CLOCK_MONOTONIC; clock <= CHIME_CLOCK_MANUAL; clock++) {
		struct chime_pool *pool = POOL(.max_workers = CHIME_ZERO, .clock = clock);
		const int64_t start = real_now();

		accepted(chime_after(pool, HOUR, do_nothing, NULL));
		ASSERT_EQ(chime_cancel(pool, chime_after(pool, CHIME_MS, do_nothing, NULL)), 0);
		ASSERT_EQ(chime_run(pool, 5 * CHIME_MS, 0), 0);
		ASSERT_THAT(real_now() - start, >=, 5 * CHIME_MS);
		ASSERT_EQ(chime_run(pool, 0, 0), 0);
		ASSERT_EQ(chime_run(pool, INT64_MIN, 0), 0);
		finish_pool(pool);
	}
}

Test(run, a_waiting_caller_is_woken_by_work_from_another_thread)
{
	for (int i = 0; i < 6; i++) {
		struct chime_pool *pool = loop_pool();
		struct call taker =
			CALL(CALL_RUN, .pool = pool, .time = i % 2 ? CHIME_FOREVER : HOUR);
		const chime_id far = accepted(chime_after(pool, HOUR, do_nothing, NULL));

		start_blocked_call(&taker);
		if (i / 2 == 0)
			accepted(chime_submit(pool, do_nothing, NULL));
		else if (i / 2 == 1)
			accepted(chime_after(pool, CHIME_MS, do_nothing, NULL));
		else
			ASSERT_EQ(chime_reset(pool, far, CHIME_MS), 0);
		ASSERT_EQ(finish_call(&taker), 1);
		finish_pool(pool);
	}
}

/* What @call makes due from a task's .run is run by the next chime_run(), and not by this one. */
static void assert_waits_for_next_call(struct call call)
{
	for (int manual = 0; manual < 2; manual++) {
		struct chime_pool *pool = manual ? bare_pool() : loop_pool();
		struct call own = call;
		struct record record = { CALLS_IN_RUN(&own) };

		if (manual)
			advance(pool, 100);
		own.pool = pool;
		own.task.run = do_nothing;
		if (own.id)
			own.id = accepted(chime_after(pool, HOUR, do_nothing, NULL));
		SCHEDULE(pool, RECORDED(&record), .flags = CHIME_TIMER);
		accepted(chime_after(pool, 0, do_nothing, NULL));
		ASSERT_EQ(chime_run(pool, 0, 0), 2);
		ASSERT_EQ(chime_run(pool, 0, 0), 1);
		finish_pool(pool);
	}
}

Test(run, what_a_callback_schedules_waits_for_the_next_call)
{
	assert_waits_for_next_call(CALL(CALL_SCHEDULE));
	assert_waits_for_next_call(CALL(CALL_SCHEDULE, .task.priority = 3));
	assert_waits_for_next_call(CALL(CALL_SCHEDULE, .task.flags = CHIME_TIMER));
	assert_waits_for_next_call(
		CALL(CALL_SCHEDULE, .task = { .delay = 1, .flags = CHIME_ABSOLUTE }));
}

Test(run, what_a_callback_resets_waits_for_the_next_call)
{
	assert_waits_for_next_call(CALL(CALL_RESET));
	assert_waits_for_next_call(CALL(CALL_RESET, .id = true)); /* another timer */
}

Test(run, a_task_that_never_catches_up_does_not_keep_it_from_returning)
{
	struct chime_pool *pool = loop_pool();

	SCHEDULE(pool, .run = do_nothing, .period = 1);
	ASSERT_THAT(chime_run(pool, 0, 0), >=, 1);
	finish_pool(pool);
}

Test(run, it_may_be_called_from_a_task)
{
	struct chime_pool *pool = bare_pool();
	struct call nested = CALL(CALL_RUN, .pool = pool);
	struct record outer = { CALLS_IN_RUN(&nested) }, inner = { 0 };

	SCHEDULE(pool, RECORDED(&outer));
	SCHEDULE(pool, RECORDED(&inner));
	ASSERT_EQ(chime_run(pool, 0, 0), 1);
	ASSERT_EQ(nested.result, 1);
	ASSERT_ENDED(&inner, CHIME_COMPLETED, 1);
	finish_pool(pool);
}

Test(run, after_a_shutdown_it_drains_the_pool_and_then_says_so)
{
	struct chime_pool *pool = loop_pool();
	int total = 0, ran;

	accepted(chime_submit(pool, do_nothing, NULL));
	accepted(chime_after(pool, 5 * CHIME_MS, do_nothing, NULL));
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	while ((ran = chime_run(pool, CHIME_FOREVER, 0)) > 0)
		total += ran;
	ASSERT_EQ(ran, -ESHUTDOWN);
	ASSERT_EQ(total, 2);
	ASSERT_EQ(chime_run(pool, 0, 0), -ESHUTDOWN);
	ASSERT_EQ(chime_await_termination(pool, 0), 0);
	finish_pool(pool);
}

static void start_takers(struct chime_pool *pool, struct call *takers)
{
	for (int i = 0; i < CALLERS; i++) {
		takers[i] = CALL(CALL_RUN, .pool = pool, .time = CHIME_FOREVER, .number = 1);
		start_blocked_call(&takers[i]);
	}
}

static void finish_takers(struct call *takers, int expected)
{
	for (int i = 0; i < CALLERS; i++)
		ASSERT_EQ(finish_call(&takers[i]), expected);
	finish_pool(takers->pool);
}

Test(run, termination_wakes_every_caller)
{
	struct chime_pool *pool = loop_pool();
	const chime_id id = accepted(chime_after(pool, HOUR, do_nothing, NULL));
	struct call takers[CALLERS];

	start_takers(pool, takers);
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	ASSERT_EQ(chime_cancel(pool, id), 0);
	finish_takers(takers, -ESHUTDOWN);
}

Test(run, n_tasks_start_on_n_waiting_callers)
{
	for (int kind = 0; kind < 3; kind++) {
		struct chime_pool *pool = loop_pool();
		struct call takers[CALLERS];
		struct gate gate = { 0 };

		start_takers(pool, takers);
		/* Queued, due together, or due one after another. */
		for (int i = 0; i < CALLERS; i++)
			SCHEDULE(pool, .run = gate_task, .arg = &gate,
				 .delay = (kind == 2 ? i + 1 : kind) * CHIME_MS);
		EVENTUALLY(gate.arrived == CALLERS);
		gate_open(&gate);
		finish_takers(takers, 1);
	}
}

Test(run, a_caller_that_times_out_leaves_the_timers_to_another)
{
	struct chime_pool *pool = loop_pool();
	struct call brief = CALL(CALL_RUN, .pool = pool, .time = 20 * CHIME_MS);
	struct call patient = CALL(CALL_RUN, .pool = pool, .time = CHIME_FOREVER, .number = 1);
	struct record record = { 0 };

	start_call(&brief);
	EVENTUALLY(brief.begun);
	await_quiet();
	start_blocked_call(&patient);
	SCHEDULE(pool, RECORDED(&record), .delay = 40 * CHIME_MS);
	AWAIT_END(&record, CHIME_COMPLETED, 1);
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	finish_call(&brief);
	finish_call(&patient);
	finish_pool(pool);
}

static atomic_int taken;

/* The callers poll, poll with a timeout, and wait, with different limits. */
static void *take_until_terminated(void *pool)
{
	static atomic_int callers;
	const int64_t timeouts[CALLERS] = { 0, 50 * CHIME_US, CHIME_FOREVER, CHIME_FOREVER };
	const int me = callers++ % CALLERS;

	for (int ran; (ran = chime_run(pool, timeouts[me], me)) >= 0;)
		taken += ran;
	return NULL;
}

Test(run, many_callers_run_each_task_once)
{
	struct chime_pool *pool = loop_pool();
	static atomic_int runs[20000];
	pthread_t threads[CALLERS];

	for (int i = 0; i < CALLERS; i++)
		threads[i] = start_thread(take_until_terminated, pool);
	for (int i = 0; i < COUNT_OF(runs); i++)
		SCHEDULE(pool, .run = count_run, .arg = &runs[i],
			 .delay = i % 2 * (i % 2000) * CHIME_US);
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	ASSERT_EQ(chime_await_termination(pool, PATIENCE), 0);
	for (int i = 0; i < CALLERS; i++)
		join_thread(threads[i]);
	ASSERT_EQ(taken, COUNT_OF(runs));
	for (int i = 0; i < COUNT_OF(runs); i++)
		ASSERT_EQ(runs[i], 1);
	finish_pool(pool);
}

MANUAL_TEST(run, the_next_deadline_is_never_late)
{
	chime_id id;

	ASSERT_EQ(chime_next_deadline(pool), CHIME_FOREVER);
	id = accepted(chime_at(pool, 500, do_nothing, NULL));
	ASSERT_THAT(chime_next_deadline(pool), <=, 500);
	SCHEDULE(pool, .run = do_nothing, .delay = 300, .priority = -4);
	ASSERT_THAT(chime_next_deadline(pool), <=, 300);
	ASSERT_EQ(chime_reset_at(pool, id, 100), 0);
	ASSERT_THAT(chime_next_deadline(pool), <=, 100);
	advance(pool, 100);
	ASSERT_THAT(chime_next_deadline(pool), <=, 300);
	finish_pool(pool);
}

Test(run, a_queued_task_makes_the_next_deadline_now_or_sooner)
{
	struct chime_pool *pool = bare_pool();

	advance(pool, 100);
	accepted(chime_submit(pool, do_nothing, NULL));
	ASSERT_THAT(chime_next_deadline(pool), <=, 100);
	ASSERT_THAT(chime_next_deadline(pool), >=, 0);
	finish_pool(pool);
}

Test(run, once_it_has_left_nothing_pending_the_next_deadline_is_never)
{
	struct chime_pool *pool = loop_pool();
	static chime_id ids[5000];

	for (int i = 0; i < COUNT_OF(ids); i++)
		ids[i] = SCHEDULE(pool, .run = do_nothing, .delay = HOUR + i, .priority = i % 2);
	accepted(chime_after(pool, 0, do_nothing, NULL));
	ASSERT_EQ(chime_run(pool, 0, 0), 1);
	for (int i = 0; i < COUNT_OF(ids); i++)
		ASSERT_EQ(chime_cancel(pool, ids[i]), 0);
	ASSERT_EQ(chime_run(pool, 0, 0), 0);
	ASSERT_EQ(chime_next_deadline(pool), CHIME_FOREVER);
	accepted(chime_after(pool, 0, do_nothing, NULL));
	ASSERT_EQ(chime_run(pool, 0, 1), 1);
	ASSERT_EQ(chime_next_deadline(pool), CHIME_FOREVER);
	finish_pool(pool);
}

Test(run, a_loop_that_sleeps_until_the_next_deadline_does_not_spin)
{
	struct chime_pool *pool = loop_pool();
	int ran = 0;

	for (int i = 1; i <= 5; i++) {
		const chime_id id = accepted(chime_after(pool, CHIME_US, do_nothing, NULL));

		ASSERT_EQ(chime_reset(pool, id, 2 * i * CHIME_MS), 0);
	}
	for (int turns = 0; ran < 5; turns++) {
		const int64_t wait = chime_next_deadline(pool) - chime_now(pool);

		ASSERT_THAT(turns, <, 30);
		ASSERT_THAT(wait, <=, 10 * CHIME_MS);
		pause_for(wait > 0 ? wait : 0);
		ran += chime_run(pool, 0, 0);
	}
	finish_pool(pool);
}

Test(run, a_run_on_another_thread_is_nothing_pending)
{
	struct chime_pool *pool = loop_pool();
	struct call other = CALL(CALL_RUN, .pool = pool);
	struct gate gate = { 0 };

	accepted(chime_submit(pool, gate_task, &gate));
	start_blocked_call(&other);
	ASSERT_EQ(chime_cancel(pool, chime_after(pool, HOUR, do_nothing, NULL)), 0);
	ASSERT_EQ(chime_run(pool, 0, 0), 0);
	ASSERT_EQ(chime_next_deadline(pool), CHIME_FOREVER);
	gate_open(&gate);
	finish_call(&other);
	finish_pool(pool);
}

Test(run, a_timer_that_waits_for_the_next_call_is_still_due_to_other_threads)
{
	struct chime_pool *pool = bare_pool();
	struct call other = CALL(CALL_RUN, .pool = pool);
	struct call arm = CALL(CALL_SCHEDULE, .pool = pool,
			       .task = { .run = do_nothing, .delay = 1, .flags = CHIME_ABSOLUTE });
	struct record armer = { CALLS_IN_RUN(&arm) };
	struct gate gate = { 0 };

	advance(pool, 100);
	accepted(chime_at(pool, 50, record_run, &armer));
	accepted(chime_at(pool, 60, gate_task, &gate));
	start_blocked_call(&other);
	ASSERT_THAT(chime_next_deadline(pool), <=, 1);
	ASSERT_EQ(chime_run(pool, 0, 0), 1);
	gate_open(&gate);
	ASSERT_EQ(finish_call(&other), 2);
	finish_pool(pool);
}
