/* SPDX-License-Identifier: MIT */
/* .done_on, while both pools are open. */
#include "loops.h"

#define MANY 1000

SUITE(done_on);

static struct bell_loop loop;
static struct chime_pool *work;
static struct record record;

#define SEND(...) SCHEDULE(work, __VA_ARGS__, .done_on = loop.pool)

static void open_pools(struct chime_pool *pool)
{
	OPEN_LOOP(&loop, 0);
	work = pool;
}

static void finish_pools(void)
{
	ASSERT_EQ(chime_shutdown(loop.pool, 0), 0);
	ASSERT_EQ(chime_run(loop.pool, 0, 0), -ESHUTDOWN);
	finish_pool(work);
	finish_pool(loop.pool);
}

/* The task has ended, and its .done must be waiting for the loop's next turn. */
static void assert_comes_back(chime_id id, enum chime_state end, int runs)
{
	ASSERT_EQ(chime_cancel(work, id), -ENOENT);
	ASSERT_EQ(record.ends, 0);
	ASSERT_EQ(chime_run(loop.pool, 0, 0), 1);
	ASSERT_ENDED(&record, end, runs);
	ASSERT_EQ(record.id, id);
	ASSERT_EQ(record.result, runs ? record.returns : 0);
	ASSERT_EQ(is_this_thread(record.done_thread), true);
	record = (struct record){ 0 };
}

Test(done_on, a_result_or_a_failure_comes_back_and_a_wait_does_not_wait_for_it)
{
	open_pools(POOL(.max_workers = 2));
	for (int result = -1; result <= 1; result++) {
		const enum chime_state end = result < 0 ? CHIME_FAILED : CHIME_COMPLETED;
		chime_id id;

		record.returns = result;
		id = SEND(RECORDED(&record), .flags = CHIME_KEEP);
		ASSERT_EQ(chime_wait(work, id, PATIENCE, NULL), end);
		assert_comes_back(id, end, 1);
	}
	ASSERT_EQ(stats_of(loop.pool).accepted + stats_of(loop.pool).completed, 0);
	finish_pools();
}

static int wait_for_stop(struct record *unused)
{
	(void)unused;
	return chime_sleep(CHIME_FOREVER) == -ECANCELED ? 0 : -1;
}

Test(done_on, a_cancelled_task_comes_back_and_a_cancel_does_not_wait_for_it)
{
	chime_id id;

	open_pools(POOL(.max_workers = 1));
	id = SEND(RECORDED(&record), .delay = HOUR);
	ASSERT_EQ(chime_cancel(work, id), 0);
	assert_comes_back(id, CHIME_CANCELLED, 0);

	record.action = wait_for_stop;
	id = SEND(RECORDED(&record), .period = HOUR);
	EVENTUALLY(record.runs);
	ASSERT_THAT(chime_cancel_sync(work, id), >=, 0);
	assert_comes_back(id, CHIME_CANCELLED, 1);
	finish_pools();
}

Test(done_on, a_task_that_a_shutdown_drops_comes_back)
{
	chime_id periodic, delayed;

	open_pools(MANUAL_POOL(0));
	periodic = SEND(RECORDED(&record), .period = 10);
	delayed = SEND(RECORDED(&record), .delay = 100);
	advance(work, 25);
	ASSERT_EQ(chime_shutdown(work, 0), 0);
	assert_comes_back(periodic, CHIME_DROPPED, 3);
	ASSERT_EQ(chime_shutdown_now(work, NULL, NULL), 1);
	assert_comes_back(delayed, CHIME_DROPPED, 0);
	finish_pools();
}

Test(done_on, a_task_that_meets_a_full_queue_comes_back)
{
	chime_id id;

	open_pools(MANUAL_POOL(.queue_capacity = 1, .on_full = CHIME_FULL_DROP_OLDEST));
	id = SEND(RECORDED(&record));
	accepted(chime_submit(work, do_nothing, NULL));
	assert_comes_back(id, CHIME_DROPPED, 0);
	finish_pools();

	open_pools(MANUAL_POOL(.queue_capacity = 1, .on_full = CHIME_FULL_DROP_NEW));
	accepted(chime_submit(work, do_nothing, NULL));
	assert_comes_back(SEND(RECORDED(&record)), CHIME_DROPPED, 0);
	finish_pools();

	open_pools(MANUAL_POOL(.queue_capacity = 1, .on_full = CHIME_FULL_RUN_HERE));
	accepted(chime_submit(work, do_nothing, NULL));
	assert_comes_back(SEND(RECORDED(&record)), CHIME_COMPLETED, 1);
	finish_pools();
}

Test(done_on, a_refused_task_is_not_heard_of_and_keeps_no_room)
{
	open_pools(MANUAL_POOL(.queue_capacity = 1));
	accepted(chime_submit(work, do_nothing, NULL));
	ASSERT_EQ(TRY_SCHEDULE(work, RECORDED(&record), .done_on = loop.pool), -EAGAIN);
	ASSERT_EQ(TRY_SCHEDULE(work, RECORDED(&record), .period = -1, .done_on = loop.pool),
		  -EINVAL);
	ASSERT_EQ(chime_shutdown(loop.pool, 0), 0);
	ASSERT_EQ(TRY_SCHEDULE(work, RECORDED(&record), .delay = 1, .done_on = loop.pool),
		  -ESHUTDOWN);
	ASSERT_EQ(stats_of(work).rejected, 2);
	finish_pools();
	ASSERT_EQ(record.runs + record.ends, 0);
}

Test(done_on, the_limits_of_the_target_do_not_apply)
{
	atomic_int ends = 0, runs = 0;

	work = MANUAL_POOL(0);
	OPEN_LOOP(&loop, .max_tasks = 1, .queue_capacity = 1, .on_full = CHIME_FULL_DROP_OLDEST);
	accepted(chime_submit(loop.pool, count_run, &runs));
	for (int i = 0; i < MANY; i++)
		SEND(do_nothing, &ends, count_done);
	advance(work, 0);
	ASSERT_EQ(chime_run(loop.pool, 0, 0), MANY + 1);
	ASSERT_EQ(ends, MANY);
	ASSERT_EQ(runs, 1);
	finish_pools();
}

static atomic_int in_order;

static void expect_number(void *arg, chime_id id, enum chime_state end, int result)
{
	(void)id, (void)end, (void)result;
	in_order += *(int *)arg == in_order;
}

/* They are armed last first, and end on two threads. */
static void end_in_order(struct chime_pool *target)
{
	static int numbers[MANY];
	static chime_id ids[MANY];

	for (int i = MANY; i--;) {
		numbers[i] = i;
		ids[i] = SCHEDULE(work, .run = do_nothing, .arg = &numbers[i],
				  .done = expect_number, .delay = i + 1, .done_on = target);
	}
	for (int i = 0; i < MANY; i += 10) {
		ASSERT_EQ(chime_cancel(work, ids[i]), 0);
		advance(work, 10);
	}
}

Test(done_on, many_results_share_one_wake_up_and_keep_their_order)
{
	open_pools(POOL(.clock = CHIME_CLOCK_MANUAL, .max_workers = 1));
	ASSERT_EQ(is_readable(loop.pool), false);
	ASSERT_EQ(chime_before_wait(loop.pool), CHIME_FOREVER);
	end_in_order(loop.pool);
	ASSERT_EQ(loop.wakes, 1);
	for (int i = 0; i < MANY; i += 100) {
		const int64_t deadline = chime_next_deadline(loop.pool);

		ASSERT_EQ(is_readable(loop.pool), true);
		ASSERT_EQ(chime_before_wait(loop.pool), 0);
		ASSERT_THAT(deadline, <=, chime_now(loop.pool));
		ASSERT_EQ(chime_run(loop.pool, 0, 100), 100);
		ASSERT_EQ(in_order, i + 100);
	}
	ASSERT_EQ(is_readable(loop.pool), false);
	finish_pools();
}

Test(done_on, a_target_with_one_worker_keeps_their_order)
{
	struct chime_pool *target = POOL(.max_workers = 1);

	work = POOL(.clock = CHIME_CLOCK_MANUAL, .max_workers = 1);
	end_in_order(target);
	ASSERT_EQ(chime_shutdown(target, 0), 0);
	ASSERT_EQ(chime_await_termination(target, PATIENCE), 0);
	ASSERT_EQ(in_order, MANY);
	finish_pool(target);
	finish_pool(work);
}

Test(done_on, a_target_keeps_its_last_worker_until_the_call_is_made)
{
	struct chime_pool *target = POOL(.core_workers = CHIME_ZERO, .keep_alive = 1);

	work = MANUAL_POOL(0);
	SCHEDULE(work, RECORDED(&record), .done_on = target);
	linger();
	advance(work, 0);
	AWAIT_END(&record, CHIME_COMPLETED, 1);
	ASSERT_EQ(is_this_thread(record.done_thread), false);
	EVENTUALLY(stats_of(target).workers == 0);
	finish_pool(target);
	finish_pool(work);
}

Test(done_on, calls_that_block_are_spread_over_the_workers_of_the_target)
{
	struct chime_pool *target = POOL(.core_workers = 1, .max_workers = 3);
	struct record records[3] = { 0 };
	struct gate gate = { 0 };

	work = MANUAL_POOL(0);
	for (int i = 0; i < COUNT_OF(records); i++) {
		records[i].done_gate = &gate;
		SCHEDULE(work, RECORDED(&records[i]), .done_on = target);
	}
	advance(work, 0);
	EVENTUALLY(gate.arrived == COUNT_OF(records));
	gate_open(&gate);
	finish_pool(target);
	finish_pool(work);
}

Test(done_on, a_thread_that_waits_in_chime_run_is_woken)
{
	open_pools(POOL(.max_workers = 1));
	SEND(RECORDED(&record), .delay = 2 * CHIME_MS);
	ASSERT_EQ(chime_run(loop.pool, PATIENCE, 0), 1);
	ASSERT_ENDED(&record, CHIME_COMPLETED, 1);
	finish_pools();
}

Test(done_on, advancing_a_manual_target_makes_the_calls_or_waits_for_them)
{
	const int32_t workers[] = { CHIME_ZERO, 2 };

	work = MANUAL_POOL(0);
	for (int i = 0; i < COUNT_OF(workers); i++) {
		struct chime_pool *target =
			POOL(.clock = CHIME_CLOCK_MANUAL, .max_workers = workers[i]);
		atomic_int ends = 0;

		for (int n = 0; n < MANY; n++)
			SCHEDULE(work, do_nothing, &ends, count_done, .done_on = target);
		advance(target, HOUR);
		advance(work, 0);
		advance(target, 0);
		ASSERT_EQ(ends, MANY);
		finish_pool(target);
	}
	finish_pool(work);
}

static void replace_done(void *context, chime_id id, struct chime_task *task)
{
	(void)id;
	task->done = task->done ? NULL : record_done;
	task->arg = context;
	task->done_on = NULL; /* which is not the hook's to change */
}

Test(done_on, it_is_the_done_that_decorate_leaves_that_comes_back)
{
	chime_id id;

	open_pools(MANUAL_POOL(.decorate = replace_done, .context = &record));
	id = SEND(.run = record_run);
	advance(work, 0);
	assert_comes_back(id, CHIME_COMPLETED, 1);
	SEND(RECORDED(&record));
	advance(work, 0);
	ASSERT_EQ(chime_run(loop.pool, 0, 0), 1);
	ASSERT_EQ(record.ends, 0);
	finish_pools();
}

Test(done_on, a_pool_may_be_its_own_target)
{
	chime_id id;

	OPEN_LOOP(&loop, 0);
	work = loop.pool;
	id = SEND(RECORDED(&record), .delay = HOUR);
	ASSERT_EQ(chime_cancel(work, id), 0);
	assert_comes_back(id, CHIME_CANCELLED, 0);
	id = SEND(RECORDED(&record));
	ASSERT_EQ(chime_shutdown(work, 0), 0);
	ASSERT_EQ(chime_run(work, 0, 0), 1);
	assert_comes_back(id, CHIME_COMPLETED, 1);
	ASSERT_EQ(chime_run(work, 0, 0), -ESHUTDOWN);
	finish_pool(work);
}

static int answers[3];

static void look_around(struct record *unused)
{
	(void)unused;
	answers[0] = chime_destroy(loop.pool);
	answers[1] = chime_await_termination(loop.pool, 0);
	answers[2] = chime_destroy(work);
}

Test(done_on, the_call_is_a_callback_of_the_target_and_not_of_the_task_s_pool)
{
	open_pools(POOL(.max_workers = 1));
	record.on_end = look_around;
	SEND(RECORDED(&record));
	ASSERT_EQ(chime_run(loop.pool, PATIENCE, 0), 1);
	ASSERT_EQ(answers[0], -EDEADLK);
	ASSERT_EQ(answers[1], -EDEADLK);
	ASSERT_EQ(answers[2], 0);
	finish_pool(loop.pool);
}

static void use_the_parent_s_loop(void)
{
	struct chime_pool *own = MANUAL_POOL(0);

	ASSERT_EQ(TRY_SCHEDULE(own, RECORDED(&record), .done_on = loop.pool), -ECHILD);
	ASSERT_EQ(TRY_SCHEDULE(work, RECORDED(&record), .done_on = own), -ECHILD);
	ASSERT_EQ(chime_before_wait(loop.pool), -ECHILD);
	ASSERT_EQ(chime_run(loop.pool, 0, 0), -ECHILD);
	ASSERT_EQ(chime_destroy(loop.pool), -ECHILD);
	ASSERT_EQ(chime_expedite(work, 1, 0), -ECHILD);
	ASSERT_EQ(chime_set_period(work, 1, 1), -ECHILD);
	ASSERT_EQ(record.ends, 0);
	finish_pool(own);
}

Test(done_on, a_child_of_fork_makes_none_of_its_parent_s_calls)
{
	chime_id id;

	open_pools(MANUAL_POOL(0));
	id = SEND(RECORDED(&record));
	advance(work, 0);
	in_child(use_the_parent_s_loop);
	assert_comes_back(id, CHIME_COMPLETED, 1);
	finish_pools();
}
