/* SPDX-License-Identifier: MIT */
/* chime_suspend(), chime_resume() and CHIME_SUSPENDED, while nothing asks the task to stop. */
#include "request.h"

SUITE(suspend);

MANUAL_TEST(suspend, each_resume_gives_one_run_and_the_task_ends_once)
{
	struct request request = { .record.returns = 7, .suspensions = 3 };
	const chime_id id = SUSPENDED(pool, &request);

	for (int runs = 1; runs <= 3; runs++) {
		advance(pool, HOUR);
		ASSERT_SUSPENDED(pool, id, runs);
		ASSERT_EQ(status_of(pool, id).deadline, CHIME_FOREVER);
		ASSERT_EQ(status_of(pool, id).result, 7);
		ASSERT_EQ(request.record.ends, 0);
		resume_and_run(pool, id);
	}
	ASSERT_ENDED(&request.record, CHIME_COMPLETED, 4);
	ASSERT_EQ(request.record.id, id);
	ASSERT_EQ(request.record.result, 7);
	ASSERT_EQ(request.reason, 0);
	ASSERT_EQ(chime_resume(pool, id), -ENOENT);
	finish_pool(pool);
}

MANUAL_TEST(suspend, a_run_that_fails_ends_it_although_it_has_suspended)
{
	struct request request = { .suspensions = 9 };
	const chime_id id = SUSPENDED(pool, &request, .flags = CHIME_KEEP);
	int result = 0;

	ASSERT_EQ(chime_wait(pool, id, 0, &result), -ETIMEDOUT);
	request.record.returns = -EPIPE;
	resume_and_run(pool, id);
	ASSERT_ENDED(&request.record, CHIME_FAILED, 2);
	ASSERT_EQ(chime_wait(pool, id, 0, &result), CHIME_FAILED);
	ASSERT_EQ(result, -EPIPE);
	ASSERT_EQ(chime_resume(pool, id), -ENOENT);
	finish_pool(pool);
}

MANUAL_TEST(suspend, the_timeout_is_exact_and_a_resume_replaces_it)
{
	struct request request = { .record.pool = pool, .suspensions = 3, .timeout = 10 };
	const chime_id id = SUSPENDED(pool, &request);

	ASSERT_EQ(status_of(pool, id).deadline, 10);
	advance(pool, 0); /* until its worker has armed it, too */
	ASSERT_THAT(chime_next_deadline(pool), <=, 10);
	advance(pool, 13);
	resume(pool, id);
	advance(pool, HOUR);
	ASSERT_ENDED(&request.record, CHIME_COMPLETED, 4);
	ASSERT_EQ(request.record.ran_at[1], 10);
	ASSERT_EQ(request.record.ran_at[2], 13);
	ASSERT_EQ(request.record.ran_at[3], 23);
	finish_pool(pool);
}

static int suspend_again(struct record *record)
{
	return record->runs == 1 ? chime_suspend(*(const int64_t *)record->context) : 0;
}

MANUAL_TEST(suspend, the_last_call_in_a_run_decides_whatever_its_timeout)
{
	int64_t timeouts[] = { 0, -1, INT64_MIN, 3, 30, CHIME_FOREVER - 1 };

	advance(pool, 5);
	for (int i = 0; i < COUNT_OF(timeouts); i++) {
		struct request request = { { pool, .action = suspend_again,
					     .context = &timeouts[i] },
					   .suspensions = 1,
					   .timeout = 10 };
		const chime_id id = SCHEDULE(pool, REQUEST(&request));

		advance(pool, 100);
		chime_resume(pool, id);
		advance(pool, 0);
		ASSERT_ENDED(&request.record, CHIME_COMPLETED, 2);
		ASSERT_EQ(request.record.ran_at[1] - request.record.ran_at[0],
			  timeouts[i] < 0     ? 0
			  : timeouts[i] > 100 ? 100
					      : timeouts[i]);
	}
	finish_pool(pool);
}

Test(suspend, the_timeout_is_on_the_pools_clock_and_never_early)
{
	for (uint32_t clock = 0; clock < CHIME_CLOCK_MANUAL; clock++) {
		struct chime_pool *pool = POOL(.clock = clock, .slack = clock * 200 * CHIME_US);
		struct request request = { { .pool = pool },
					   .suspensions = 3,
					   .timeout = CHIME_MS };
		const int64_t start = chime_now(pool);

		SCHEDULE(pool, REQUEST(&request));
		AWAIT_END(&request.record, CHIME_COMPLETED, 4);
		for (int i = 1; i < 4; i++)
			ASSERT_THAT(request.record.ran_at[i] - start, >=, i * CHIME_MS);
		finish_pool(pool);
	}
}

/* ---- Resuming ---- */

Test(suspend, resumes_during_a_run_end_one_suspension)
{
	struct request request = { .suspensions = 2 };
	struct chime_pool *pool = POOL(.clock = CHIME_CLOCK_MANUAL, .max_workers = 2);
	struct gate gate = { 0 };
	chime_id id;

	request.record.run_gate = &gate;
	id = SCHEDULE(pool, REQUEST(&request));
	EVENTUALLY(gate.arrived);
	for (int i = 0; i < 3; i++)
		resume(pool, id);
	linger();
	ASSERT_EQ(request.record.runs, 1);
	gate_open(&gate);
	advance(pool, HOUR);
	ASSERT_SUSPENDED(pool, id, 2);
	finish_pool(pool);
}

static int resume_self_and_then_suspend(struct record *record)
{
	if (record->runs == 1 && chime_resume(record->pool, chime_self()))
		return -1;
	return record->runs < 3 ? chime_suspend(CHIME_FOREVER) : 0;
}

MANUAL_TEST(suspend, a_resume_before_the_call_is_remembered_too)
{
	struct record record = { pool, .action = resume_self_and_then_suspend };
	const chime_id id = SCHEDULE(pool, RECORDED(&record));

	advance(pool, HOUR);
	ASSERT_SUSPENDED(pool, id, 2);
	finish_pool(pool);
}

static int resume_self(struct record *record)
{
	return chime_resume(record->pool, chime_self());
}

MANUAL_TEST(suspend, a_resume_adds_no_run_to_a_task_that_does_not_suspend)
{
	struct record once = { pool, .action = resume_self }, ticks = once, reused = once;
	const chime_id timer = SCHEDULE(pool, RECORDED(&once), .delay = 10);
	const chime_id ticker = SCHEDULE(pool, RECORDED(&ticks), .delay = 10, .period = 10);
	const chime_id parked =
		SCHEDULE(pool, RECORDED(&reused), .delay = CHIME_FOREVER, .flags = CHIME_REUSABLE);

	resume(pool, timer);
	resume(pool, ticker);
	resume(pool, parked);
	ASSERT_EQ(status_of(pool, timer).deadline, 10);
	ASSERT_EQ(chime_reset(pool, timer, 15), 0);
	advance(pool, 25);
	ASSERT_ENDED(&once, CHIME_COMPLETED, 1);
	ASSERT_EQ(once.ran_at[0], 15);
	ASSERT_EQ(ticks.runs, 2);
	ASSERT_EQ(ticks.ran_at[1], 20);
	ASSERT_EQ(reused.runs, 0);
	ASSERT_EQ(chime_reset(pool, parked, 0), 0);
	advance(pool, 1);
	ASSERT_EQ(reused.runs, 1);
	ASSERT_EQ(chime_cancel(pool, ticker), 0);
	ASSERT_EQ(chime_cancel(pool, parked), 0);
	finish_pool(pool);
}

Test(suspend, a_resume_never_runs_it_on_the_caller_and_several_count_as_one)
{
	struct chime_pool *pool = bare_pool();
	struct request request = { .suspensions = 2 };
	const chime_id id = SUSPENDED(pool, &request);

	for (int i = 0; i < 3; i++)
		resume(pool, id);
	ASSERT_SUSPENDED(pool, id, 1);
	advance(pool, HOUR);
	ASSERT_SUSPENDED(pool, id, 2);
	finish_pool(pool);
}

Test(suspend, resumed_tasks_start_by_priority_and_then_in_order)
{
	struct chime_pool *pool = bare_pool();
	struct record records[6] = { 0 };
	chime_id ids[6];

	for (int i = 5; i >= 0; i--)
		ids[i] = SCHEDULE(pool, RECORDED(&records[i]), UNTIL_RESUMED, .priority = i == 0);
	for (int i = 1; i <= 6; i++)
		resume(pool, ids[i % 6]);
	advance(pool, 0);
	assert_ran_in_order(records, 6);
	finish_pool(pool);
}

static int yield_until_stopped(void *runs)
{
	count_run(runs);
	return chime_stop_requested() ? 0 : chime_suspend(0);
}

Test(suspend, one_that_keeps_yielding_starves_nobody)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct record queued = { 0 }, timer = { 0 };
	atomic_int runs[2] = { 0 };

	for (int i = 0; i < 2; i++) {
		accepted(chime_submit(pool, yield_until_stopped, &runs[i]));
		EVENTUALLY(runs[i] > 100);
	}
	SCHEDULE(pool, RECORDED(&queued));
	SCHEDULE(pool, RECORDED(&timer), .delay = CHIME_MS);
	AWAIT_END(&queued, CHIME_COMPLETED, 1);
	AWAIT_END(&timer, CHIME_COMPLETED, 1);
	finish_pool(pool);
}

Test(suspend, a_stale_id_touches_nothing)
{
	struct chime_pool *pool = bare_pool();
	chime_id stale[100];
	atomic_int runs = 0;

	for (int i = 0; i < COUNT_OF(stale); i++) {
		stale[i] = SCHEDULE(pool, do_nothing, UNTIL_RESUMED);
		resume_and_run(pool, stale[i]);
	}
	for (int i = 0; i < 2 * COUNT_OF(stale); i++)
		SCHEDULE(pool, count_run, &runs, UNTIL_RESUMED);
	for (int i = 0; i < COUNT_OF(stale); i++)
		ASSERT_EQ(chime_resume(pool, stale[i]), -ENOENT);
	ASSERT_EQ(chime_resume(pool, 0), -ENOENT);
	ASSERT_EQ(chime_resume(pool, -EAGAIN), -ENOENT);
	ASSERT_EQ(chime_resume(pool, INT64_MAX), -ENOENT);
	advance(pool, HOUR);
	ASSERT_EQ(runs, 0);
	finish_pool(pool);
	ASSERT_EQ(runs, 2 * COUNT_OF(stale));
}

/* ---- Where it is refused ---- */

static void suspend_in_done(struct record *record)
{
	int *results = record->context;

	results[0] = chime_suspend(0);
	results[1] = chime_resume(record->pool, record->id);
}

MANUAL_TEST(suspend, is_refused_outside_a_run_and_for_tasks_that_repeat)
{
	int results[2] = { 0 };
	struct record plain = { pool, .on_end = suspend_in_done, .context = results };
	struct request periodic = { .suspensions = 1 }, reusable = periodic;

	ASSERT_EQ(chime_suspend(0), -EINVAL);
	ASSERT_EQ(chime_resume(NULL, 1), -EINVAL);
	ASSERT_EQ(chime_resume(pool, accepted(chime_group_open(pool, NULL))), -EINVAL);
	ASSERT_EQ(TRY_SCHEDULE(pool, do_nothing, .flags = CHIME_SUSPENDED, .period = 1), -EINVAL);
	ASSERT_EQ(TRY_SCHEDULE(pool, do_nothing, .flags = CHIME_SUSPENDED | CHIME_REUSABLE),
		  -EINVAL);
	SCHEDULE(pool, RECORDED(&plain));
	SCHEDULE(pool, REQUEST(&periodic), .period = 1);
	SCHEDULE(pool, REQUEST(&reusable), .flags = CHIME_REUSABLE);
	advance(pool, 5);
	ASSERT_EQ(results[0], -EINVAL);
	ASSERT_EQ(results[1], -ENOENT);
	ASSERT_EQ(periodic.record.result, -EINVAL);
	ASSERT_EQ(reusable.record.result, -EINVAL);
	finish_pool(pool);
}

struct hook_log {
	atomic_int befores, afters, refusals; /* [any] */
};

static void log_before(void *context, chime_id id, void *arg)
{
	struct hook_log *log = context;

	(void)id, (void)arg;
	log->befores++;
	log->refusals += chime_suspend(0) == -EINVAL;
}

static void log_after(void *context, chime_id id, void *arg, int result)
{
	struct hook_log *log = context;

	(void)id, (void)arg, (void)result;
	log->afters++;
	log->refusals += chime_suspend(0) == -EINVAL;
}

Test(suspend, the_hooks_see_each_run_and_cannot_suspend_it)
{
	struct hook_log log = { 0 };
	struct chime_pool *pool =
		MANUAL_POOL(.context = &log, .before_run = log_before, .after_run = log_after);
	struct request request = { .suspensions = 2, .timeout = 1 };

	SCHEDULE(pool, REQUEST(&request));
	advance(pool, HOUR);
	ASSERT_ENDED(&request.record, CHIME_COMPLETED, 3);
	ASSERT_EQ(log.befores, 3);
	ASSERT_EQ(log.afters, 3);
	ASSERT_EQ(log.refusals, 6);
	finish_pool(pool);
}

/* ---- Starting out suspended ---- */

MANUAL_TEST(suspend, the_flag_makes_the_delay_a_timeout)
{
	struct record waits = { .pool = pool }, resumed = waits, absolute = waits;
	chime_id id;

	advance(pool, 5);
	SCHEDULE(pool, RECORDED(&waits), .flags = CHIME_SUSPENDED, .delay = 10);
	SCHEDULE(pool, RECORDED(&absolute), .flags = CHIME_SUSPENDED | CHIME_ABSOLUTE, .delay = 10);
	id = SCHEDULE(pool, RECORDED(&resumed), .flags = CHIME_SUSPENDED, .delay = 10);
	advance(pool, 2);
	ASSERT_SUSPENDED(pool, id, 0);
	resume(pool, id);
	advance(pool, HOUR);
	ASSERT_ENDED(&resumed, CHIME_COMPLETED, 1);
	ASSERT_EQ(resumed.ran_at[0], 7);
	ASSERT_EQ(absolute.ran_at[0], 10);
	ASSERT_EQ(waits.ran_at[0], 15);
	finish_pool(pool);
}

Test(suspend, with_no_delay_the_flag_makes_a_queued_task)
{
	struct chime_pool *pool = MANUAL_POOL(.queue_capacity = 2);
	struct record records[2] = { 0 };
	const chime_id id = SCHEDULE(pool, RECORDED(&records[0]), .flags = CHIME_SUSPENDED);

	SCHEDULE(pool, RECORDED(&records[1]));
	ASSERT_EQ(TRY_SCHEDULE(pool, do_nothing, .flags = CHIME_SUSPENDED), -EAGAIN);
	resume(pool, id);
	ASSERT_EQ(stats_of(pool).queued, 2);
	ASSERT_EQ(status_of(pool, id).deadline, -1);
	advance(pool, 0);
	assert_ran_in_order(records, 2);
	ASSERT_ENDED(&records[0], CHIME_COMPLETED, 1);
	finish_pool(pool);
}

/* ---- Resets, slack and jitter ---- */

MANUAL_TEST(suspend, resets_move_the_timeout)
{
	struct request request = { .record.pool = pool, .suspensions = 4, .timeout = 10 };
	const chime_id id = SUSPENDED(pool, &request);

	ASSERT_EQ(chime_reset(pool, id, 30), 0);
	advance(pool, 30);
	ASSERT_EQ(chime_reset_at(pool, id, 32), 0);
	advance(pool, 2);
	ASSERT_EQ(chime_expedite(pool, id, 50), 0);
	ASSERT_EQ(status_of(pool, id).deadline, 42);
	ASSERT_EQ(chime_expedite(pool, id, 1), 0);
	advance(pool, 1);
	ASSERT_EQ(chime_set_period(pool, id, 1), -EINVAL);
	ASSERT_EQ(chime_reset(pool, id, CHIME_FOREVER), 0);
	advance(pool, 100);
	ASSERT_EQ(chime_try_cancel(pool, id), -EBUSY);
	resume_and_run(pool, id);
	ASSERT_ENDED(&request.record, CHIME_COMPLETED, 5);
	ASSERT_EQ(request.record.ran_at[1], 30);
	ASSERT_EQ(request.record.ran_at[2], 32);
	ASSERT_EQ(request.record.ran_at[3], 33);
	ASSERT_EQ(request.record.ran_at[4], 133);
	finish_pool(pool);
}

static int expedite_after_first_run(struct record *record)
{
	const int64_t *delay = record->context;

	return record->runs == 1 ? chime_expedite(record->pool, chime_self(), *delay) : 0;
}

Test(suspend, a_run_that_expedites_itself_never_puts_off_its_timeout)
{
	for (int is_sooner = 0; is_sooner < 2; is_sooner++) {
		struct chime_pool *pool = bare_pool();
		int64_t delay = is_sooner ? 3 : 50;
		struct request request = { { pool, .action = expedite_after_first_run,
					     .context = &delay },
					   .suspensions = 1,
					   .timeout = 10 };

		SUSPENDED(pool, &request);
		advance(pool, 100);
		ASSERT_ENDED(&request.record, CHIME_COMPLETED, 2);
		ASSERT_EQ(request.record.ran_at[1], is_sooner ? 3 : 10);
		finish_pool(pool);
	}
}

Test(suspend, a_reset_loses_no_resume_and_no_stop)
{
	struct chime_pool *pool = bare_pool();
	struct request request = { .suspensions = 3 };
	const chime_id id = SUSPENDED(pool, &request);

	resume(pool, id);
	ASSERT_EQ(chime_reset(pool, id, HOUR), -EBUSY);
	advance(pool, 0);
	ASSERT_EQ(chime_cancel(pool, id), -EBUSY);
	ASSERT_THAT(chime_reset(pool, id, HOUR), <, 0);
	advance(pool, 0);
	ASSERT_SUSPENDED(pool, id, 3);
	ASSERT_EQ(chime_reset(pool, id, 5), 0);
	advance(pool, 5);
	ASSERT_ENDED(&request.record, CHIME_COMPLETED, 4);
	finish_pool(pool);
}

static int retry_after_second_run(struct record *record)
{
	if (record->runs != 2)
		return 0;
	chime_reset(record->pool, chime_self(), 20);
	return -EAGAIN;
}

MANUAL_TEST(suspend, a_resumed_task_can_retry_and_is_then_a_timer)
{
	struct request retries = { { pool, .action = retry_after_second_run },
				   .suspensions = 1,
				   .timeout = 10 };
	struct request cancelled = retries;
	const chime_id id = SUSPENDED(pool, &retries), other = SUSPENDED(pool, &cancelled);

	advance(pool, 15);
	resume(pool, id);
	ASSERT_EQ(chime_cancel(pool, other), 0);
	ASSERT_ENDED(&cancelled.record, CHIME_CANCELLED, 2);
	advance(pool, HOUR);
	ASSERT_ENDED(&retries.record, CHIME_COMPLETED, 3);
	ASSERT_EQ(retries.record.ran_at[2], 30);
	finish_pool(pool);
}

static int reset_self(struct record *record)
{
	return record->runs < 3 ? chime_reset(record->pool, chime_self(), 20) : 0;
}

MANUAL_TEST(suspend, its_own_reset_moves_the_timeout_and_leaves_it_suspended)
{
	struct request request = { { pool, .action = reset_self },
				   .suspensions = 2,
				   .timeout = 10 };
	const chime_id id = SUSPENDED(pool, &request);

	advance(pool, 25);
	ASSERT_EQ(chime_try_cancel(pool, id), -EBUSY);
	resume_and_run(pool, id);
	ASSERT_ENDED(&request.record, CHIME_COMPLETED, 3);
	ASSERT_EQ(request.record.ran_at[1], 20);
	finish_pool(pool);
}

MANUAL_TEST(suspend, jitter_puts_off_each_timeout)
{
	struct request request = { { .pool = pool },
				   .suspensions = RECORDED_RUNS - 1,
				   .timeout = 1000 };
	const int64_t *ran_at = request.record.ran_at;

	SCHEDULE(pool, REQUEST(&request), .jitter = 100);
	advance(pool, HOUR);
	ASSERT_ENDED(&request.record, CHIME_COMPLETED, RECORDED_RUNS);
	for (int i = 1; i < RECORDED_RUNS; i++) {
		ASSERT_THAT(ran_at[i] - ran_at[i - 1], >=, 1000);
		ASSERT_THAT(ran_at[i] - ran_at[i - 1], <=, 1100);
	}
	ASSERT_THAT(ran_at[RECORDED_RUNS - 1] - ran_at[0], >, (RECORDED_RUNS - 1) * 1000);
	finish_pool(pool);
}

Test(suspend, no_slack_or_jitter_puts_off_a_resume_or_a_stop)
{
	for (int kind = 0; kind < 3; kind++) {
		struct chime_pool *pool = POOL(.slack = kind == 0 ? 100 * HOUR : 0);
		struct request request = { .suspensions = 2, .timeout = HOUR };
		const chime_id id = SCHEDULE(pool, REQUEST(&request), .flags = CHIME_SUSPENDED,
					     .delay = HOUR, .slack = kind == 1 ? 100 * HOUR : 0,
					     .jitter = kind == 2 ? 100 * HOUR : 0);

		for (int runs = 1; runs <= 2; runs++) {
			await_quiet();
			resume(pool, id);
			EVENTUALLY(request.record.runs == runs);
		}
		await_quiet();
		ASSERT_EQ(chime_cancel(pool, id), -EBUSY);
		AWAIT_END(&request.record, CHIME_COMPLETED, 3);
		finish_pool(pool);
	}
}

Test(suspend, nor_does_its_own_put_off_a_timeout_once_it_has_been_asked_to_stop)
{
	for (int kind = 0; kind < 2; kind++) {
		struct chime_pool *pool = POOL(0);
		struct request request = { .suspensions = 2, .timeout = 1 };

		SCHEDULE(pool, REQUEST(&request), UNTIL_RESUMED, .slack = kind ? 0 : 100 * HOUR,
			 .jitter = kind ? 100 * HOUR : 0);
		ASSERT_EQ(chime_destroy(pool), 0);
		ASSERT_ENDED(&request.record, CHIME_COMPLETED, 3);
	}
}

/* ---- To the rest of the pool it is pending ---- */

MANUAL_TEST(suspend, it_is_counted_once_and_as_pending)
{
	struct request request = { .suspensions = 2 };
	const chime_id id = SUSPENDED(pool, &request);
	struct chime_stats stats;

	resume_and_run(pool, id);
	ASSERT_EQ(chime_wait_idle(pool, PATIENCE), 0);
	stats = stats_of(pool);
	ASSERT_EQ(stats.accepted, 1);
	ASSERT_EQ(stats.pending, 1);
	ASSERT_EQ(stats.runs, 2);
	ASSERT_EQ(stats.queued + stats.running + stats.completed + stats.longest_elapsed, 0);
	ASSERT_EQ(status_of(pool, id).thread, 0);
	resume_and_run(pool, id);
	stats = stats_of(pool);
	ASSERT_EQ(stats.completed, 1);
	ASSERT_EQ(stats.pending, 0);
	ASSERT_EQ(stats.runs, 3);
	finish_pool(pool);
}

static void note_stall(void *stalled, chime_id id)
{
	*(_Atomic chime_id *)stalled = id;
}

/* Its run may be reported too, on a busy machine; its suspension, which is older, may not. */
Test(suspend, it_is_no_stall)
{
	_Atomic chime_id stalled = 0;
	struct chime_pool *pool =
		POOL(.context = &stalled, .on_stall = note_stall, .stall_after = 5 * CHIME_MS);
	struct request request = { .suspensions = 1 };

	SUSPENDED(pool, &request);
	await_quiet();
	stalled = 0;
	linger();
	linger();
	ASSERT_EQ(stalled, 0);
	finish_pool(pool);
}

Test(suspend, it_gives_up_its_worker_and_finds_one_after_a_long_rest)
{
	struct chime_pool *pool =
		POOL(.core_workers = CHIME_ZERO, .max_workers = 1, .keep_alive = CHIME_MS);
	struct request requests[3] = { { .suspensions = 1 },
				       { .suspensions = 1 },
				       { .suspensions = 1 } };
	chime_id ids[3];

	for (int i = 0; i < 3; i++)
		ids[i] = SUSPENDED(pool, &requests[i]);
	linger();
	for (int i = 0; i < 3; i++) {
		resume(pool, ids[i]);
		AWAIT_END(&requests[i].record, CHIME_COMPLETED, 2);
	}
	EVENTUALLY(stats_of(pool).workers == 0);
	finish_pool(pool);
}

static int suspend_and_await_child(struct record *record)
{
	if (record->runs > 1)
		return 0;
	return chime_wait(record->pool,
			  TRY_SCHEDULE(record->pool, REQUEST(record->context), .flags = CHIME_KEEP),
			  CHIME_FOREVER, NULL);
}

Test(suspend, a_waiting_worker_runs_it_and_each_keeps_its_own_suspension)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct request child = { .suspensions = 2, .timeout = CHIME_MS };
	struct request parent = { { pool, .action = suspend_and_await_child, .context = &child },
				  .suspensions = 1 };
	const chime_id id = SUSPENDED(pool, &parent);

	ASSERT_ENDED(&child.record, CHIME_COMPLETED, 3);
	ASSERT_EQ(status_of(pool, id).result, CHIME_COMPLETED);
	ASSERT_EQ(status_of(pool, id).deadline, CHIME_FOREVER);
	finish_pool(pool);
}
