/* SPDX-License-Identifier: MIT */
/* Only a suspended task ends itself: after a cancel, a shutdown or a full queue. */
#include "request.h"

SUITE(suspend_stops);

/* ---- Cancels ---- */

MANUAL_TEST(suspend_stops, only_the_first_cancel_runs_it_and_it_may_suspend_again)
{
	struct request request = { .record.returns = 4, .suspensions = 3 };
	const chime_id id = SUSPENDED(pool, &request);

	ASSERT_EQ(chime_try_cancel(pool, id), -EBUSY);
	resume_and_run(pool, id);
	ASSERT_EQ(request.reason, 0);
	for (int i = 0; i < 3; i++) {
		ASSERT_EQ(chime_cancel(pool, id), -EBUSY);
		advance(pool, HOUR);
		ASSERT_SUSPENDED(pool, id, 3);
		ASSERT_EQ(request.reason, -ECANCELED);
	}
	resume_and_run(pool, id);
	ASSERT_ENDED(&request.record, CHIME_COMPLETED, 4);
	ASSERT_EQ(request.record.result, 4);
	ASSERT_EQ(request.reason, -ECANCELED);
	ASSERT_EQ(stats_of(pool).cancelled, 0);
	finish_pool(pool);
}

MANUAL_TEST(suspend_stops, a_cancel_during_a_run_ends_the_suspension_that_follows)
{
	struct call cancel = CALL(CALL_CANCEL, pool);
	struct request request = { { pool, CALLS_IN_RUN(&cancel) },
				   .suspensions = 2,
				   .timeout = 10 };

	SCHEDULE(pool, REQUEST(&request));
	advance(pool, HOUR);
	ASSERT_EQ(cancel.result, -EBUSY);
	ASSERT_ENDED(&request.record, CHIME_COMPLETED, 3);
	ASSERT_EQ(request.record.ran_at[1], 0);
	ASSERT_EQ(request.record.ran_at[2], 10);
	finish_pool(pool);
}

static int cancel_self_and_then_suspend(struct record *record)
{
	chime_cancel(record->pool, chime_self());
	return record->runs < 3 ? chime_suspend(CHIME_FOREVER) : 0;
}

MANUAL_TEST(suspend_stops, so_does_one_that_came_before_the_call)
{
	struct record record = { pool, .action = cancel_self_and_then_suspend };
	const chime_id id = SCHEDULE(pool, RECORDED(&record));

	advance(pool, HOUR);
	ASSERT_SUSPENDED(pool, id, 2);
	resume_and_run(pool, id);
	ASSERT_ENDED(&record, CHIME_COMPLETED, 3);
	finish_pool(pool);
}

Test(suspend_stops, a_cancel_before_the_first_run_has_it_run)
{
	const int64_t delays[] = { 0, 1, HOUR, CHIME_FOREVER };
	struct chime_pool *pool = bare_pool();

	for (int i = 0; i < COUNT_OF(delays); i++) {
		struct request request = { .record.returns = -ECANCELED };
		const chime_id id = SCHEDULE(pool, REQUEST(&request), .flags = CHIME_SUSPENDED,
					     .delay = delays[i]);

		ASSERT_EQ(chime_try_cancel(pool, id), -EBUSY);
		ASSERT_EQ(chime_cancel(pool, id), -EBUSY);
		ASSERT_EQ(request.record.runs + request.record.ends, 0);
		advance(pool, 0);
		ASSERT_ENDED(&request.record, CHIME_FAILED, 1);
		ASSERT_EQ(request.reason, -ECANCELED);
	}
	finish_pool(pool);
}

static void count_stop(void *stops)
{
	count_run(stops);
}

static int hook_the_stop(struct record *record)
{
	return chime_on_stop(count_stop, record->context);
}

MANUAL_TEST(suspend_stops, a_stop_hook_lasts_for_one_run)
{
	atomic_int stops = 0;
	struct request request = { { .action = hook_the_stop, .context = &stops },
				   .suspensions = 1 };
	const chime_id id = SUSPENDED(pool, &request);

	ASSERT_EQ(chime_cancel(pool, id), -EBUSY);
	advance(pool, 0);
	ASSERT_ENDED(&request.record, CHIME_COMPLETED, 2);
	ASSERT_EQ(stops, 1); /* by the second run itself */
	finish_pool(pool);
}

Test(suspend_stops, cancel_sync_waits_until_it_has_ended_itself)
{
	struct chime_pool *pool = make_pool(NULL);
	struct request request = { .suspensions = 2 };
	struct call cancel = CALL(CALL_CANCEL_SYNC, pool, SUSPENDED(pool, &request));

	start_blocked_call(&cancel);
	ASSERT_SUSPENDED(pool, cancel.id, 2);
	resume(pool, cancel.id);
	ASSERT_EQ(finish_call(&cancel), 1);
	ASSERT_ENDED(&request.record, CHIME_COMPLETED, 3);
	ASSERT_EQ(pthread_equal(request.record.run_thread, cancel.thread), 0);
	finish_pool(pool);
}

Test(suspend_stops, cancel_sync_on_the_only_worker_helps_it_along)
{
	for (int64_t timeout = 0; timeout <= CHIME_MS; timeout += CHIME_MS) {
		struct chime_pool *pool = POOL(.max_workers = 1);
		struct request request = { .suspensions = 2, .timeout = timeout };
		struct call cancel = CALL(CALL_CANCEL_SYNC, pool,
					  SCHEDULE(pool, REQUEST(&request), UNTIL_RESUMED));
		struct record caller = { CALLS_IN_RUN(&cancel) };

		SCHEDULE(pool, RECORDED(&caller));
		for (int runs = 1; runs <= 2 && !timeout; runs++) {
			EVENTUALLY(request.record.runs == runs);
			await_quiet();
			resume(pool, cancel.id);
		}
		ASSERT_EQ(result_of(&cancel), 1);
		ASSERT_ENDED(&request.record, CHIME_COMPLETED, 3);
		finish_pool(pool);
	}
}

/* ---- Shutdowns ---- */

MANUAL_TEST(suspend_stops, a_graceful_shutdown_waits_for_it_as_for_a_run)
{
	struct request parked = { .suspensions = 2 },
		       timed = { { .pool = pool }, .suspensions = 2, .timeout = 10 };
	const chime_id id = SUSPENDED(pool, &parked), other = SUSPENDED(pool, &timed);

	ASSERT_EQ(chime_shutdown(pool, CHIME_DROP_DELAYED), 0);
	ASSERT_EQ(chime_reset(pool, other, 20), 0);
	advance(pool, HOUR);
	ASSERT_ENDED(&timed.record, CHIME_COMPLETED, 3);
	ASSERT_EQ(timed.record.ran_at[2], 30);
	for (int runs = 1; runs <= 2; runs++) {
		ASSERT_SUSPENDED(pool, id, runs);
		ASSERT_EQ(chime_await_termination(pool, 0), -ETIMEDOUT);
		resume_and_run(pool, id);
	}
	ASSERT_EQ(chime_await_termination(pool, PATIENCE), 0);
	ASSERT_ENDED(&parked.record, CHIME_COMPLETED, 3);
	ASSERT_EQ(parked.reason | timed.reason, 0);
	finish_pool(pool);
}

MANUAL_TEST(suspend_stops, it_stops_one_that_has_not_run_where_it_would_drop_another)
{
	struct request parked = { 0 }, early = { 0 }, late = { 0 }, reset = { 0 };
	const chime_id id = SCHEDULE(pool, REQUEST(&reset), .flags = CHIME_SUSPENDED, .delay = 9);

	SCHEDULE(pool, REQUEST(&parked), UNTIL_RESUMED);
	SCHEDULE(pool, REQUEST(&early), .flags = CHIME_SUSPENDED, .delay = 1);
	SCHEDULE(pool, REQUEST(&late), .flags = CHIME_SUSPENDED, .delay = HOUR);
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	ASSERT_EQ(chime_reset(pool, id, CHIME_FOREVER), 0);
	advance(pool, 1);
	ASSERT_ENDED(&parked.record, CHIME_COMPLETED, 1);
	ASSERT_EQ(parked.reason, -ESHUTDOWN);
	ASSERT_ENDED(&reset.record, CHIME_COMPLETED, 1);
	ASSERT_EQ(reset.reason, -ESHUTDOWN);
	ASSERT_ENDED(&early.record, CHIME_COMPLETED, 1);
	ASSERT_EQ(early.reason, 0);
	ASSERT_EQ(late.record.runs, 0);
	ASSERT_EQ(chime_shutdown(pool, CHIME_DROP_DELAYED), 0);
	ASSERT_EQ(chime_await_termination(pool, PATIENCE), 0);
	ASSERT_ENDED(&late.record, CHIME_COMPLETED, 1);
	ASSERT_EQ(late.reason, -ESHUTDOWN);
	finish_pool(pool);
}

static void count_taken(void *taken, const struct chime_task *task)
{
	(void)task;
	count_run(taken);
}

/* Two that have run and four that have not, among ordinary tasks, behind a busy worker. */
static void shut_down_now(chime_return_fn take_back)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	const int64_t delays[] = { 0, 1, HOUR, CHIME_FOREVER };
	struct request requests[6] = { [4].suspensions = 1, [5].suspensions = 1 };
	struct gate gate = { 0 };
	atomic_int taken = 0, runs = 0;
	const chime_id resumed = SUSPENDED(pool, &requests[4]);

	SUSPENDED(pool, &requests[5]);
	occupy_workers(pool, &gate, 1);
	resume(pool, resumed);
	for (int i = 0; i < COUNT_OF(delays); i++) {
		SCHEDULE(pool, REQUEST(&requests[i]), .flags = CHIME_SUSPENDED, .delay = delays[i]);
		SCHEDULE(pool, count_run, &runs, .delay = delays[i]);
	}
	ASSERT_EQ(chime_shutdown_now(pool, take_back, &taken), COUNT_OF(delays));
	ASSERT_EQ(taken, take_back ? COUNT_OF(delays) : 0);
	ASSERT_EQ(stats_of(pool).pending, COUNT_OF(requests));
	ASSERT_EQ(chime_shutdown_now(pool, take_back, &taken), 0);
	gate_open(&gate);
	for (int i = 0; i < COUNT_OF(requests); i++) {
		AWAIT_END(&requests[i].record, CHIME_COMPLETED, 1 + requests[i].suspensions);
		ASSERT_EQ(requests[i].reason, -ESHUTDOWN);
		ASSERT_EQ(ON_THIS_THREAD(requests[i].record.run_thread), false);
	}
	ASSERT_EQ(runs, 0);
	finish_pool(pool);
}

Test(suspend_stops, shutdown_now_neither_drops_it_nor_takes_it_back)
{
	shut_down_now(NULL);
	shut_down_now(count_taken);
}

MANUAL_TEST(suspend_stops, it_goes_on_suspending_in_a_pool_that_is_stopping)
{
	struct request request = { .record.pool = pool, .suspensions = 4, .timeout = 10 };
	const chime_id id = SUSPENDED(pool, &request);

	ASSERT_EQ(chime_shutdown_now(pool, NULL, NULL), 0);
	advance(pool, 12);
	ASSERT_EQ(stats_of(pool).phase, CHIME_STOPPING);
	resume(pool, id);
	advance(pool, HOUR);
	ASSERT_ENDED(&request.record, CHIME_COMPLETED, 5);
	ASSERT_EQ(request.record.ran_at[1], 0);
	ASSERT_EQ(request.record.ran_at[2], 10);
	ASSERT_EQ(request.record.ran_at[3], 12);
	ASSERT_EQ(request.record.ran_at[4], 22);
	finish_pool(pool);
}

MANUAL_TEST(suspend_stops, taking_others_back_does_not_lose_a_stopped_tasks_timeout)
{
	struct request request = { .record.pool = pool, .suspensions = 2, .timeout = 10 };
	const chime_id id = SUSPENDED(pool, &request);
	atomic_int taken = 0;

	ASSERT_EQ(chime_cancel(pool, id), -EBUSY);
	advance(pool, 1);
	for (int i = 0; i < 2; i++) {
		ASSERT_EQ(chime_shutdown_now(pool, count_taken, &taken), 0);
		advance(pool, 1);
	}
	advance(pool, HOUR);
	ASSERT_ENDED(&request.record, CHIME_COMPLETED, 3);
	ASSERT_THAT(request.record.ran_at[2], <=, 10);
	finish_pool(pool);
}

Test(suspend_stops, a_done_that_the_shutdown_calls_may_wait_for_it)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct request request = { .suspensions = 1 };
	struct call cancel = CALL(CALL_CANCEL_SYNC, pool);
	struct record dropped = { CALLS_IN_DONE(&cancel) };

	SCHEDULE(pool, RECORDED(&dropped), .delay = HOUR);
	cancel.id = SUSPENDED(pool, &request);
	ASSERT_EQ(chime_shutdown_now(pool, NULL, NULL), 1);
	ASSERT_EQ(cancel.result == 1 || cancel.result == -ENOENT, true);
	ASSERT_ENDED(&request.record, CHIME_COMPLETED, 2);
	finish_pool(pool);
}

/* ---- Full queues ---- */

Test(suspend_stops, running_again_is_never_refused)
{
	for (uint32_t on_full = 0; on_full <= CHIME_FULL_DROP_OLDEST; on_full++) {
		struct chime_pool *pool = POOL(.max_workers = 1, .queue_capacity = 1,
					       .max_tasks = 3, .on_full = on_full);
		struct request request = { .suspensions = 1 };
		const chime_id id = SUSPENDED(pool, &request);
		struct record queued = { 0 };
		struct gate gate = { 0 };

		occupy_workers(pool, &gate, 1);
		SCHEDULE(pool, RECORDED(&queued));
		ASSERT_EQ(chime_after(pool, HOUR, do_nothing, NULL), -EAGAIN);
		resume(pool, id);
		ASSERT_SUSPENDED(pool, id, 1);
		gate_open(&gate);
		AWAIT_END(&request.record, CHIME_COMPLETED, 2);
		AWAIT_END(&queued, CHIME_COMPLETED, 1);
		ASSERT_EQ(request.reason, 0);
		finish_pool(pool);
	}
}

/* Asserts that the queue has exactly one place, as it had at first. */
static void assert_one_place(struct chime_pool *pool)
{
	ASSERT_EQ(chime_set_on_full(pool, CHIME_FULL_REJECT, 0), 0);
	SCHEDULE(pool, .run = do_nothing);
	ASSERT_EQ(chime_submit(pool, do_nothing, NULL), -EAGAIN);
}

Test(suspend_stops, a_policy_that_would_drop_it_asks_it_to_stop)
{
	for (uint32_t on_full = CHIME_FULL_DROP_NEW; on_full <= CHIME_FULL_DROP_OLDEST; on_full++) {
		struct chime_pool *pool = MANUAL_POOL(.queue_capacity = 1, .on_full = on_full);
		struct request requests[3] = { 0 };
		const int spared = on_full == CHIME_FULL_DROP_NEW ? 0 : 2;

		for (int i = 0; i < 3; i++)
			SCHEDULE(pool, REQUEST(&requests[i]), .flags = CHIME_SUSPENDED);
		ASSERT_EQ(stats_of(pool).pending, 3);
		ASSERT_EQ(stats_of(pool).queued, 1);
		advance(pool, 0);
		for (int i = 0; i < 3; i++) {
			ASSERT_ENDED(&requests[i].record, CHIME_COMPLETED, 1);
			ASSERT_EQ(requests[i].reason, i == spared ? 0 : -ESHUTDOWN);
		}
		ASSERT_EQ(stats_of(pool).dropped, 0);
		assert_one_place(pool);
		finish_pool(pool);
	}
}

Test(suspend_stops, one_that_its_caller_ran_goes_on_in_the_pool)
{
	for (uint32_t flags = 0; flags <= CHIME_SUSPENDED; flags += CHIME_SUSPENDED) {
		struct chime_pool *pool = POOL(.max_workers = 1, .queue_capacity = CHIME_ZERO,
					       .on_full = CHIME_FULL_RUN_HERE);
		struct request request = { .suspensions = 1 };
		struct gate gate = { 0 };
		chime_id id;

		occupy_workers(pool, &gate, 1);
		id = SCHEDULE(pool, REQUEST(&request), .flags = flags);
		ASSERT_SUSPENDED(pool, id, 1);
		ASSERT_EQ(ON_THIS_THREAD(request.record.run_thread), true);
		resume(pool, id);
		gate_open(&gate);
		AWAIT_END(&request.record, CHIME_COMPLETED, 2);
		ASSERT_EQ(ON_THIS_THREAD(request.record.run_thread), false);
		finish_pool(pool);
	}
}

Test(suspend_stops, its_caller_blocks_or_is_refused_as_for_a_queued_task)
{
	struct chime_pool *pool =
		POOL(.max_workers = 1, .queue_capacity = 1, .on_full = CHIME_FULL_BLOCK);
	struct request request = { 0 };
	struct call call =
		CALL(CALL_SCHEDULE, pool, .task = { REQUEST(&request), .flags = CHIME_SUSPENDED });
	struct gate gate = { 0 };

	occupy_workers(pool, &gate, 1);
	SCHEDULE(pool, .run = do_nothing);
	start_blocked_call(&call);
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	ASSERT_EQ(finish_call(&call), -ESHUTDOWN);
	open_and_finish(&gate, pool);
	ASSERT_EQ(request.record.runs + request.record.ends, 0);
}

/* ---- .decorate and .done_on ---- */

struct meddler {
	struct chime_pool *pool;
	int (*call)(struct chime_pool *pool, chime_id id);
	int result;
};

static void meddle(void *context, chime_id id, struct chime_task *task)
{
	struct meddler *meddler = context;

	(void)task;
	meddler->result = meddler->call(meddler->pool, id);
}

static int stop_the_pool(struct chime_pool *pool, chime_id id)
{
	(void)id;
	return (int)chime_shutdown_now(pool, NULL, NULL);
}

static void meddle_in_decorate(struct meddler meddler, int result, int reason)
{
	for (int i = 0; i < 4; i++) {
		struct request request = { .suspensions = 1, .timeout = 10 };

		meddler.pool =
			POOL(.clock = CHIME_CLOCK_MANUAL, .max_workers = i % 2 ? 1 : CHIME_ZERO,
			     .context = &meddler, .decorate = meddle);
		SCHEDULE(meddler.pool, REQUEST(&request), .flags = CHIME_SUSPENDED,
			 .delay = i / 2 * HOUR);
		ASSERT_EQ(meddler.result, result);
		advance(meddler.pool, 9);
		ASSERT_EQ(request.record.runs, 1);
		ASSERT_EQ(request.reason, reason);
		advance(meddler.pool, 1);
		ASSERT_ENDED(&request.record, CHIME_COMPLETED, 2);
		finish_pool(meddler.pool);
	}
}

Test(suspend_stops, a_resume_or_a_stop_during_decorate_is_not_lost)
{
	meddle_in_decorate((struct meddler){ .call = chime_resume }, 0, 0);
	meddle_in_decorate((struct meddler){ .call = chime_cancel }, -EBUSY, -ECANCELED);
	meddle_in_decorate((struct meddler){ .call = stop_the_pool }, 0, -ESHUTDOWN);
}

static void redirect(void *request, chime_id id, struct chime_task *task)
{
	(void)id;
	((struct request *)request)->suspensions++;
	*task = TASK(REQUEST(request));
}

Test(suspend_stops, it_is_decorated_once_for_all_its_runs)
{
	struct request request = { .timeout = 1 };
	struct chime_pool *pool = MANUAL_POOL(.context = &request, .decorate = redirect);

	SCHEDULE(pool, .run = do_nothing);
	advance(pool, 10);
	ASSERT_ENDED(&request.record, CHIME_COMPLETED, 2);
	finish_pool(pool);
}

MANUAL_TEST(suspend_stops, its_done_on_pool_drains_only_after_its_last_run)
{
	struct chime_pool *loop = bare_pool();
	struct request request = { .suspensions = 2 };
	const chime_id id = SUSPENDED(pool, &request, .done_on = loop);

	ASSERT_EQ(chime_shutdown(loop, 0), 0);
	ASSERT_EQ(chime_cancel(pool, id), -EBUSY);
	advance(pool, 0);
	ASSERT_EQ(chime_run(loop, 0, 0), 0);
	resume_and_run(pool, id);
	ASSERT_EQ(request.record.ends, 0);
	ASSERT_EQ(chime_run(loop, 0, 0), 1);
	ASSERT_ENDED(&request.record, CHIME_COMPLETED, 3);
	ASSERT_EQ(chime_run(loop, 0, 0), -ESHUTDOWN);
	finish_pool(pool);
	finish_pool(loop);
}
