/* SPDX-License-Identifier: MIT */
/* The five policies for a full queue. */
#include "behaviour.h"

SUITE(on_full);

/* One stuck worker, and a queue of two that is full. */
static struct chime_pool *pool;
static struct gate gate;
static struct record waiting[2];
static chime_id waiting_ids[2];

static void fill_pool(enum chime_on_full policy, int64_t block_timeout)
{
	pool = POOL(.max_workers = 1, .queue_capacity = 2, .on_full = policy,
		    .block_timeout = block_timeout);
	occupy_workers(pool, &gate, 1);
	for (int i = 0; i < 2; i++)
		waiting_ids[i] = SCHEDULE(pool, RECORDED(&waiting[i]), .flags = CHIME_KEEP);
}

static void assert_waiting_tasks_run(void)
{
	gate_open(&gate);
	AWAIT_END(&waiting[0], CHIME_COMPLETED, 1);
	AWAIT_END(&waiting[1], CHIME_COMPLETED, 1);
}

static struct call submission(struct record *record)
{
	return CALL(CALL_SCHEDULE, .pool = pool, .task = { RECORDED(record) });
}

static void assert_refused_after(int64_t wait)
{
	struct record record = { 0 };
	const int64_t start = real_now();

	ASSERT_EQ(TRY_SCHEDULE(pool, RECORDED(&record)), -EAGAIN);
	ASSERT_THAT(real_now() - start, >=, wait);
	ASSERT_EQ(stats_of(pool).rejected, 1);
	assert_waiting_tasks_run();
	finish_pool(pool);
	ASSERT_EQ(record.runs + record.ends, 0);
}

Test(on_full, reject_calls_no_callback)
{
	fill_pool(CHIME_FULL_REJECT, 0);
	assert_refused_after(0);
}

Test(on_full, block_gives_up_after_its_timeout)
{
	fill_pool(CHIME_FULL_BLOCK, 10 * CHIME_MS);
	assert_refused_after(10 * CHIME_MS);
}

Test(on_full, block_with_a_timeout_of_chime_zero_does_not_wait)
{
	fill_pool(CHIME_FULL_BLOCK, CHIME_ZERO);
	assert_refused_after(0);
}

/* Fills a blocking pool, and has @count callers wait for room, each to submit @record. */
static void block_callers(struct call *calls, int count, struct record *record)
{
	fill_pool(CHIME_FULL_BLOCK, 0);
	for (int i = 0; i < count; i++) {
		calls[i] = submission(record);
		start_blocked_call(&calls[i]);
	}
}

Test(on_full, block_waits_until_a_worker_makes_room)
{
	struct record record = { 0 };
	struct call calls[4];

	block_callers(calls, COUNT_OF(calls), &record);
	assert_waiting_tasks_run();
	for (int i = 0; i < COUNT_OF(calls); i++)
		accepted(finish_call(&calls[i]));
	EVENTUALLY(record.runs == COUNT_OF(calls));
	finish_pool(pool);
}

Test(on_full, a_cancel_lets_exactly_one_blocked_caller_in)
{
	struct record record = { 0 };
	struct call calls[2];

	block_callers(calls, COUNT_OF(calls), &record);
	ASSERT_EQ(chime_cancel(pool, waiting_ids[0]), 0);
	await_quiet();
	ASSERT_EQ(calls[0].returned + calls[1].returned, 1);
	ASSERT_EQ(chime_cancel(pool, waiting_ids[1]), 0);
	accepted(finish_call(&calls[0]));
	accepted(finish_call(&calls[1]));
	open_and_finish(&gate, pool);
}

Test(on_full, a_larger_maximum_lets_a_blocked_caller_in)
{
	struct record record = { 0 };
	struct call call;

	block_callers(&call, 1, &record);
	ASSERT_EQ(chime_resize(pool, 2, 2), 0);
	accepted(finish_call(&call));
	AWAIT_END(&record, CHIME_COMPLETED, 1);
	open_and_finish(&gate, pool);
}

static void assert_blocked_callers_are_woken_by(enum verb shutdown)
{
	struct record record = { 0 };
	struct call calls[3];

	block_callers(calls, COUNT_OF(calls), &record);
	make_call(&CALL(shutdown, .pool = pool));
	for (int i = 0; i < COUNT_OF(calls); i++)
		ASSERT_EQ(finish_call(&calls[i]), -ESHUTDOWN);
	open_and_finish(&gate, pool);
	ASSERT_EQ(record.runs + record.ends, 0);
}

Test(on_full, shutdown_wakes_blocked_callers)
{
	assert_blocked_callers_are_woken_by(CALL_SHUTDOWN);
}

Test(on_full, shutdown_now_wakes_blocked_callers)
{
	assert_blocked_callers_are_woken_by(CALL_SHUTDOWN_NOW);
}

Test(on_full, block_from_the_pools_own_worker_is_refused)
{
	struct call call;
	struct record record = { 0 }, submitter = { CALLS_IN_RUN(&call) };

	pool = POOL(.max_workers = 1, .queue_capacity = CHIME_ZERO, .on_full = CHIME_FULL_BLOCK);
	call = submission(&record);
	SCHEDULE(pool, RECORDED(&submitter));
	ASSERT_EQ(result_of(&call), -EAGAIN);
	finish_pool(pool);
}

static void submit_another(void *answer, chime_id id, struct chime_task *task)
{
	(void)id;
	*(chime_id *)answer = chime_submit(pool, task->run, task->arg);
}

Test(on_full, block_does_not_wait_for_the_place_of_the_task_being_decorated)
{
	chime_id answer = 0;

	pool = POOL(.max_workers = 1, .queue_capacity = CHIME_ZERO, .on_full = CHIME_FULL_BLOCK,
		    .decorate = submit_another, .context = &answer);
	accepted(chime_submit(pool, do_nothing, NULL));
	ASSERT_EQ(answer, -EAGAIN);
	finish_pool(pool);
}

Test(on_full, block_from_another_pools_worker_waits)
{
	struct chime_pool *other = POOL(.max_workers = 1);
	struct call call;
	struct record record = { 0 }, submitter = { CALLS_IN_RUN(&call) };

	fill_pool(CHIME_FULL_BLOCK, CHIME_FOREVER);
	call = submission(&record);
	SCHEDULE(other, RECORDED(&submitter));
	EVENTUALLY(call.begun);
	await_quiet();
	gate_open(&gate);
	accepted(result_of(&call));
	finish_pool(other);
	finish_pool(pool);
}

static void *submit_many(void *runs)
{
	for (int i = 0; i < 200; i++)
		chime_submit(pool, count_run, runs);
	return NULL;
}

Test(on_full, callers_that_block_over_and_over_all_get_through)
{
	const int64_t capacities[] = { CHIME_ZERO, 1, 8 };

	for (int i = 0; i < COUNT_OF(capacities); i++) {
		atomic_int runs = 0;

		pool = POOL(.core_workers = 2, .queue_capacity = capacities[i],
			    .on_full = CHIME_FULL_BLOCK);
		on_threads(3, submit_many, &runs);
		EVENTUALLY(runs == 3 * 200);
		finish_pool(pool);
	}
}

static atomic_int ends_by_state[CHIME_DROPPED + 1];

static void count_end(void *arg, chime_id id, enum chime_state end, int result)
{
	(void)arg;
	(void)id;
	(void)result;
	ends_by_state[end]++;
}

static void *flood(void *runs)
{
	for (int i = 0; i < 3000; i++)
		TRY_SCHEDULE(pool, .run = count_run, .arg = runs, .done = count_end);
	return NULL;
}

Test(on_full, under_a_flood_the_policies_that_never_refuse_end_every_task_once)
{
	atomic_int runs = 0;
	int sent = 0;

	for (uint32_t policy = CHIME_FULL_RUN_HERE; policy <= CHIME_FULL_DROP_OLDEST; policy++) {
		pool = POOL(.core_workers = 2, .queue_capacity = 2, .on_full = policy);
		on_threads(4, flood, &runs);
		sent += 4 * 3000;
		await_rest(pool);
		finish_pool(pool);
		ASSERT_EQ(ends_by_state[CHIME_COMPLETED], runs);
		ASSERT_EQ(ends_by_state[CHIME_DROPPED], sent - runs);
		if (policy == CHIME_FULL_RUN_HERE)
			ASSERT_EQ(runs, sent);
	}
}

Test(on_full, a_blocked_caller_does_not_get_past_max_tasks)
{
	struct record record = { 0 };
	struct call call;

	pool = POOL(.max_workers = 1, .queue_capacity = CHIME_ZERO, .max_tasks = 2,
		    .on_full = CHIME_FULL_BLOCK);
	occupy_workers(pool, &gate, 1);
	call = submission(&record);
	start_blocked_call(&call);
	for (int i = 0; i < 2; i++)
		chime_after(pool, HOUR, do_nothing, NULL);
	ASSERT_THAT(stats_of(pool).pending, <=, 1);
	gate_open(&gate);
	accepted(finish_call(&call));
	finish_pool(pool);
}

Test(on_full, run_here_runs_the_task_as_any_other_but_on_the_caller)
{
	struct call self = CALL(CALL_SELF);
	struct record record = { .returns = -EIO, CALLS_IN_RUN(&self) };
	chime_id id;

	fill_pool(CHIME_FULL_RUN_HERE, 0);
	id = SCHEDULE(pool, RECORDED(&record), .flags = CHIME_KEEP);
	ASSERT_ENDED(&record, CHIME_FAILED, 1);
	ASSERT_EQ(ON_THIS_THREAD(record.run_thread), true);
	ASSERT_EQ(self.result, id);
	ASSERT_EQ(chime_wait(pool, id, 0, NULL), CHIME_FAILED);
	ASSERT_EQ(stats_of(pool).failed, 1);
	ASSERT_EQ(stats_of(pool).queued, 2);
	assert_waiting_tasks_run();
	finish_pool(pool);
}

Test(on_full, a_task_run_here_retries_on_a_worker)
{
	struct call retry = CALL(CALL_RESET);
	struct record record = { CALLS_IN_RUN(&retry) };

	fill_pool(CHIME_FULL_RUN_HERE, 0);
	retry.pool = pool;
	SCHEDULE(pool, RECORDED(&record));
	ASSERT_EQ(record.runs, 1);
	gate_open(&gate);
	AWAIT_END(&record, CHIME_COMPLETED, 2);
	ASSERT_EQ(ON_THIS_THREAD(record.run_thread), false);
	finish_pool(pool);
}

Test(on_full, a_task_run_here_holds_up_termination_and_can_be_stopped)
{
	struct call sleep = CALL(CALL_SLEEP, .time = HOUR), call;
	struct record record = { CALLS_IN_RUN(&sleep) };

	fill_pool(CHIME_FULL_RUN_HERE, 0);
	call = submission(&record);
	start_blocked_call(&call);
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	assert_waiting_tasks_run();
	ASSERT_EQ(chime_await_termination(pool, 10 * CHIME_MS), -ETIMEDOUT);
	ASSERT_EQ(chime_shutdown_now(pool, NULL, NULL), 0);
	accepted(finish_call(&call));
	ASSERT_EQ(sleep.result, -ECANCELED);
	finish_pool(pool);
}

static int nest_and_check_self(struct record *record)
{
	const chime_id before = chime_self();
	const chime_id inner = TRY_SCHEDULE(pool, RECORDED(record->context));

	return inner > 0 && inner != before && chime_self() == before && !chime_stop_requested();
}

Test(on_full, a_task_run_here_inside_another_leaves_the_outer_one_as_it_was)
{
	struct call cancel = CALL(CALL_CANCEL);
	struct record inner = { CALLS_IN_RUN(&cancel) };
	struct record outer = { .action = nest_and_check_self, .context = &inner };

	fill_pool(CHIME_FULL_RUN_HERE, 0);
	cancel.pool = pool;
	SCHEDULE(pool, RECORDED(&outer));
	ASSERT_ENDED(&inner, CHIME_COMPLETED, 1);
	ASSERT_EQ(outer.result, true);
	open_and_finish(&gate, pool);
}

Test(on_full, drop_new_accepts_the_task_and_drops_it)
{
	struct record record = { 0 };
	chime_id id;

	fill_pool(CHIME_FULL_DROP_NEW, 0);
	id = SCHEDULE(pool, RECORDED(&record), .flags = CHIME_KEEP);
	ASSERT_ENDED(&record, CHIME_DROPPED, 0);
	ASSERT_EQ(record.id, id);
	ASSERT_EQ(chime_wait(pool, id, 0, NULL), CHIME_DROPPED);
	ASSERT_EQ(stats_of(pool).dropped, 1);
	ASSERT_EQ(stats_of(pool).rejected, 0);
	assert_waiting_tasks_run();
	finish_pool(pool);
}

Test(on_full, drop_oldest_drops_a_kept_task_and_wakes_its_waiter)
{
	struct record record = { 0 };
	struct call waiter;

	fill_pool(CHIME_FULL_DROP_OLDEST, 0);
	waiter = CALL(CALL_WAIT, .pool = pool, .id = waiting_ids[0], .time = CHIME_FOREVER);
	start_blocked_call(&waiter);
	SCHEDULE(pool, RECORDED(&record));
	ASSERT_ENDED(&waiting[0], CHIME_DROPPED, 0);
	ASSERT_EQ(finish_call(&waiter), CHIME_DROPPED);
	ASSERT_EQ(stats_of(pool).queued, 2);
	gate_open(&gate);
	AWAIT_END(&record, CHIME_COMPLETED, 1);
	ASSERT_ENDED(&waiting[1], CHIME_COMPLETED, 1);
	finish_pool(pool);
}

Test(on_full, drop_oldest_leaves_the_newest_and_all_timers)
{
	struct record records[100] = { 0 }, timer = { 0 };

	pool = MANUAL_POOL(.queue_capacity = 10, .on_full = CHIME_FULL_DROP_OLDEST);
	SCHEDULE(pool, RECORDED(&timer), .flags = CHIME_TIMER);
	for (int i = 0; i < 100; i++)
		SCHEDULE(pool, RECORDED(&records[i]));
	advance(pool, 0);
	for (int i = 0; i < 90; i++)
		ASSERT_ENDED(&records[i], CHIME_DROPPED, 0);
	assert_ran_in_order(&records[90], 10);
	ASSERT_ENDED(&timer, CHIME_COMPLETED, 1);
	finish_pool(pool);
}

Test(on_full, drop_oldest_finds_a_task_of_another_thread_and_priority)
{
	struct record old = { 0 }, new = { 0 };
	struct call call;

	pool = MANUAL_POOL(.queue_capacity = 1, .on_full = CHIME_FULL_DROP_OLDEST, .shards = 4);
	SCHEDULE(pool, RECORDED(&old), .priority = 3);
	call = submission(&new);
	start_call(&call);
	accepted(finish_call(&call));
	ASSERT_ENDED(&old, CHIME_DROPPED, 0);
	ASSERT_EQ(chime_run(pool, 0, 0), 1);
	finish_pool(pool);
}

Test(on_full, drop_oldest_with_nothing_to_drop_is_refused)
{
	pool = POOL(.max_workers = 1, .queue_capacity = CHIME_ZERO,
		    .on_full = CHIME_FULL_DROP_OLDEST);
	occupy_workers(pool, &gate, 1);
	ASSERT_EQ(chime_submit(pool, do_nothing, NULL), -EAGAIN);
	open_and_finish(&gate, pool);
}

Test(on_full, no_policy_applies_after_a_shutdown)
{
	for (uint32_t policy = CHIME_FULL_REJECT; policy <= CHIME_FULL_DROP_OLDEST; policy++) {
		struct record record = { 0 };

		gate = (struct gate){ 0 };
		fill_pool(policy, 0);
		ASSERT_EQ(chime_shutdown(pool, 0), 0);
		ASSERT_EQ(TRY_SCHEDULE(pool, RECORDED(&record)), -ESHUTDOWN);
		ASSERT_EQ(stats_of(pool).dropped, 0);
		open_and_finish(&gate, pool);
		ASSERT_EQ(record.runs + record.ends, 0);
	}
}
