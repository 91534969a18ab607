/* SPDX-License-Identifier: MIT */
/* Bounded queues, hand-off and max_tasks. */
#include "behaviour.h"

SUITE(queue);

static chime_id try_submit(struct chime_pool *pool)
{
	return chime_submit(pool, do_nothing, NULL);
}

/* Submits stuck tasks back to back, and returns how many were accepted. */
static int fill(struct chime_pool *pool, struct gate *gate)
{
	int count = 0;
	chime_id id;

	while ((id = chime_submit(pool, gate_task, gate)) > 0)
		ASSERT_THAT(++count, <, 1000);
	ASSERT_EQ(id, -EAGAIN);
	return count;
}

/* Over and over, the pool takes exactly a task a worker and @places more. Finishes the pool. */
static void assert_holds(struct chime_pool *pool, int workers, int places)
{
	for (int round = 0; round < 5; round++) {
		struct gate gate = { 0 };

		await_quiet();
		ASSERT_EQ(fill(pool, &gate), workers + places);
		EVENTUALLY(gate.arrived == workers);
		ASSERT_EQ(try_submit(pool), -EAGAIN);
		gate_open(&gate);
		await_rest(pool);
	}
	finish_pool(pool);
}

Test(queue, by_default_it_has_no_limit)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct gate gate = { 0 };
	atomic_int runs = 0;

	occupy_workers(pool, &gate, 1);
	for (int i = 0; i < 100000; i++)
		accepted(chime_submit(pool, count_run, &runs));
	ASSERT_EQ(stats_of(pool).queued, 100000);
	gate_open(&gate);
	EVENTUALLY(runs == 100000);
	finish_pool(pool);
}

Test(queue, a_task_that_starts_a_worker_or_finds_one_idle_takes_no_place)
{
	const uint32_t flags[] = { 0, CHIME_PRESTART, CHIME_QUEUE_FIRST,
				   CHIME_QUEUE_FIRST | CHIME_PRESTART };

	for (int i = 0; i < COUNT_OF(flags); i++)
		assert_holds(POOL(.core_workers = 2, .max_workers = 3, .queue_capacity = 4,
				  .flags = flags[i]),
			     3, 4);
}

Test(queue, all_priorities_share_its_capacity)
{
	struct chime_pool *pool = MANUAL_POOL(.queue_capacity = 2);

	SCHEDULE(pool, .run = do_nothing, .priority = -1);
	SCHEDULE(pool, .run = do_nothing, .priority = 1);
	ASSERT_EQ(TRY_SCHEDULE(pool, .run = do_nothing, .priority = 2), -EAGAIN);
	ASSERT_EQ(chime_run(pool, 0, 1), 1);
	accepted(try_submit(pool));
	finish_pool(pool);
}

Test(queue, timers_neither_need_nor_take_a_place)
{
	struct chime_pool *pool = MANUAL_POOL(.queue_capacity = 1);

	accepted(chime_after(pool, 0, do_nothing, NULL));
	accepted(try_submit(pool));
	accepted(chime_after(pool, 0, do_nothing, NULL));
	SCHEDULE(pool, .run = do_nothing, .flags = CHIME_TIMER);
	ASSERT_EQ(try_submit(pool), -EAGAIN);
	finish_pool(pool);
}

Test(queue, a_cancel_gives_the_place_back_at_once_while_the_workers_are_stuck)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .queue_capacity = 1, .max_tasks = 2);
	struct gate gate = { 0 };

	occupy_workers(pool, &gate, 1);
	for (int i = 0; i < 1000; i++) {
		const chime_id id = accepted(try_submit(pool));

		ASSERT_EQ(try_submit(pool), -EAGAIN);
		ASSERT_EQ(chime_cancel(pool, id), 0);
	}
	open_and_finish(&gate, pool);
}

Test(queue, a_place_is_free_before_done_is_called)
{
	for (int cancelled = 0; cancelled < 2; cancelled++) {
		struct chime_pool *pool = MANUAL_POOL(.queue_capacity = 1, .max_tasks = 1);
		struct call next = CALL(CALL_SCHEDULE, .pool = pool, .task.run = do_nothing);
		struct record record = { CALLS_IN_DONE(&next) };
		const chime_id id = SCHEDULE(pool, RECORDED(&record));

		ASSERT_EQ(cancelled ? chime_cancel(pool, id) : chime_advance(pool, 0), 0);
		accepted(result_of(&next));
		finish_pool(pool);
	}
}

Test(queue, hand_off_accepts_only_while_a_worker_is_free_or_can_be_started)
{
	assert_holds(POOL(.core_workers = 1, .max_workers = 3, .queue_capacity = CHIME_ZERO), 3, 0);
	assert_holds(POOL(.core_workers = 1, .max_workers = 3, .queue_capacity = CHIME_ZERO,
			  .flags = CHIME_QUEUE_FIRST),
		     3, 0);
}

Test(queue, a_worker_that_waits_for_a_timer_is_free_for_a_hand_off)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .queue_capacity = CHIME_ZERO);
	struct gate gate = { 0 };

	accepted(chime_after(pool, HOUR, do_nothing, NULL));
	await_quiet();
	ASSERT_EQ(fill(pool, &gate), 1);
	EVENTUALLY(gate.arrived);
	accepted(chime_after(pool, 0, do_nothing, NULL));
	open_and_finish(&gate, pool);
}

Test(queue, a_worker_that_runs_a_timer_is_not_free_for_a_hand_off)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .queue_capacity = CHIME_ZERO);
	struct gate gate = { 0 };

	accepted(chime_after(pool, CHIME_MS, gate_task, &gate));
	EVENTUALLY(gate.arrived);
	ASSERT_EQ(try_submit(pool), -EAGAIN);
	open_and_finish(&gate, pool);
}

Test(queue, cancelled_hand_offs_leave_the_count_of_free_workers_right)
{
	struct chime_pool *pool = POOL(.core_workers = 2, .queue_capacity = CHIME_ZERO);

	for (int i = 0; i < 2000; i++)
		chime_cancel(pool, try_submit(pool));
	await_rest(pool);
	assert_holds(pool, 2, 0);
}

Test(queue, max_tasks_counts_running_and_pending_tasks_whatever_on_full_says)
{
	for (uint32_t policy = CHIME_FULL_REJECT; policy <= CHIME_FULL_DROP_OLDEST; policy++) {
		struct chime_pool *pool = POOL(.max_workers = 1, .max_tasks = 3,
					       .queue_capacity = 1, .on_full = policy);
		struct gate gate = { 0 };
		struct record refused = { 0 };

		occupy_workers(pool, &gate, 1);
		accepted(try_submit(pool));
		accepted(chime_after(pool, CHIME_FOREVER, do_nothing, NULL));
		ASSERT_EQ(TRY_SCHEDULE(pool, RECORDED(&refused)), -EAGAIN);
		ASSERT_EQ(TRY_SCHEDULE(pool, RECORDED(&refused), .delay = 1), -EAGAIN);
		ASSERT_EQ(stats_of(pool).dropped, 0);
		open_and_finish(&gate, pool);
		ASSERT_EQ(refused.runs + refused.ends, 0);
	}
}

Test(queue, max_tasks_counts_a_periodic_task_once_and_a_kept_outcome_not_at_all)
{
	struct chime_pool *pool = MANUAL_POOL(.max_tasks = 2);

	accepted(chime_every(pool, 1, do_nothing, NULL));
	for (int i = 0; i < 5; i++) {
		SCHEDULE(pool, .run = do_nothing, .flags = CHIME_KEEP);
		ASSERT_EQ(try_submit(pool), -EAGAIN);
		advance(pool, 3);
	}
	finish_pool(pool);
}

Test(queue, a_task_refused_by_the_queue_keeps_no_place_in_max_tasks)
{
	struct chime_pool *pool = MANUAL_POOL(.queue_capacity = 1, .max_tasks = 2);

	accepted(try_submit(pool));
	for (int i = 0; i < 5; i++)
		ASSERT_EQ(try_submit(pool), -EAGAIN);
	accepted(chime_after(pool, 1, do_nothing, NULL));
	finish_pool(pool);
}

Test(queue, max_tasks_of_chime_zero_accepts_nothing)
{
	struct chime_pool *pool = MANUAL_POOL(.max_tasks = CHIME_ZERO);

	ASSERT_EQ(try_submit(pool), -EAGAIN);
	finish_pool(pool);
}

static void *submit_many(void *pool)
{
	for (int i = 0; i < 2000; i++)
		try_submit(pool);
	return NULL;
}

static uint64_t accepted_from_many_threads(struct chime_pool *pool)
{
	struct chime_stats stats;

	on_threads(4, submit_many, pool);
	stats = stats_of(pool);
	ASSERT_EQ(stats.accepted + stats.rejected, 4 * 2000);
	finish_pool(pool);
	return stats.accepted;
}

Test(queue, both_limits_are_exact_across_threads)
{
	ASSERT_EQ(accepted_from_many_threads(MANUAL_POOL(.queue_capacity = 5001, .shards = 4)),
		  5001);
	ASSERT_EQ(accepted_from_many_threads(MANUAL_POOL(.max_tasks = 5001, .shards = 4)), 5001);
}
