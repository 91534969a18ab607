/* SPDX-License-Identifier: MIT */
/* The rows of docs/porting.md in which the obvious translation is the wrong one. */
#include "support/support.h"

SUITE(porting);

/* What cancel(false) means in Java: the run in progress is the last. */
Test(porting, only_a_plain_cancel_ends_a_periodic_task_that_is_running)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct gate gates[2] = { 0 };
	struct record tried = { .run_gate = &gates[0] }, cancelled = { .run_gate = &gates[1] };
	chime_id id = SCHEDULE(pool, RECORDED(&cancelled), .period = CHIME_MS);

	EVENTUALLY(gates[1].arrived);
	ASSERT_EQ(chime_cancel(pool, id), -EBUSY);
	gate_open(&gates[1]);
	AWAIT_END(&cancelled, CHIME_CANCELLED, 1);

	id = SCHEDULE(pool, RECORDED(&tried), .period = CHIME_MS);
	EVENTUALLY(gates[0].arrived);
	ASSERT_EQ(chime_try_cancel(pool, id), -EBUSY);
	gate_open(&gates[0]);
	EVENTUALLY(tried.runs > 2);
	finish_pool(pool);
}

Test(porting, a_new_period_counts_from_now_only_with_a_reset)
{
	struct chime_pool *pool = MANUAL_POOL();
	struct record timer = { .pool = pool };
	const chime_id id = SCHEDULE(pool, RECORDED(&timer), .delay = 100, .period = 100);

	advance(pool, 5);
	ASSERT_EQ(chime_set_period(pool, id, 10), 0);
	ASSERT_EQ(status_of(pool, id).deadline, 100);
	ASSERT_EQ(chime_reset(pool, id, 10), 0);
	advance(pool, 20);
	ASSERT_EQ(timer.runs, 2);
	ASSERT_EQ(timer.ran_at[0], 15);
	ASSERT_EQ(timer.ran_at[1], 25);
	finish_pool(pool);
}

Test(porting, zero_is_written_another_way)
{
	struct chime_pool *pool =
		POOL(.core_workers = CHIME_ZERO, .max_workers = 1, .keep_alive = CHIME_ZERO);
	struct chime_pool *full = MANUAL_POOL(.queue_capacity = 1);
	const chime_id never = chime_group_open(full, &(struct chime_group){ .flags = CHIME_KEEP });
	const chime_id at_once =
		chime_group_open(full, &(struct chime_group){ .timeout = -1, .flags = CHIME_KEEP });

	accepted(chime_submit(pool, do_nothing, NULL));
	EVENTUALLY(stats_of(pool).workers == 0);
	finish_pool(pool);

	accepted(chime_submit(full, do_nothing, NULL));
	ASSERT_EQ(TRY_SCHEDULE(full, .run = do_nothing, .delay = 0), -EAGAIN);
	SCHEDULE(full, .run = do_nothing, .flags = CHIME_TIMER);
	accepted(chime_after(full, 0, do_nothing, NULL));
	advance(full, HOUR);
	ASSERT_EQ(status_of(full, never).state, CHIME_PENDING);
	ASSERT_EQ(status_of(full, at_once).result, -ETIMEDOUT);
	finish_pool(full);
}

/* Returns how often a member ran that was pending when another failed. */
static int runs_after_a_failure(uint32_t flags)
{
	struct chime_pool *pool = MANUAL_POOL();
	const chime_id group =
		chime_group_open(pool, &(struct chime_group){ .flags = flags | CHIME_KEEP });
	struct record first = { .returns = -EIO }, second = { 0 };

	SCHEDULE(pool, RECORDED(&first), .group = group);
	SCHEDULE(pool, RECORDED(&second), .group = group);
	ASSERT_EQ(chime_group_close(pool, group), 0);
	advance(pool, 0);
	ASSERT_EQ(status_of(pool, group).result, -EIO);
	ASSERT_EQ(second.ends, 1);
	finish_pool(pool);
	return second.runs;
}

Test(porting, fail_fast_leaves_out_what_an_errgroup_would_run)
{
	ASSERT_EQ(runs_after_a_failure(CHIME_FAIL_FAST), 0);
	ASSERT_EQ(runs_after_a_failure(0), 1);
}

Test(porting, the_counts_and_the_deadline_of_a_running_timer)
{
	struct chime_pool *pool =
		POOL(.max_workers = 1, .queue_capacity = 1, .on_full = CHIME_FULL_RUN_HERE);
	struct gate gate = { 0 };
	const chime_id id = accepted(chime_after(pool, 1, gate_task, &gate));
	struct chime_stats stats;

	EVENTUALLY(gate.arrived);
	ASSERT_EQ(status_of(pool, id).deadline, CHIME_FOREVER);
	accepted(chime_after(pool, HOUR, do_nothing, NULL));
	accepted(chime_submit(pool, do_nothing, NULL));
	accepted(chime_submit(pool, do_nothing, NULL));
	stats = stats_of(pool);
	ASSERT_EQ(stats.queued, 1);
	ASSERT_EQ(stats.pending, 2);
	ASSERT_EQ(stats.runs, 1);
	ASSERT_EQ(stats.runs + stats.running + stats.pending, 4);
	gate_open(&gate);
	finish_pool(pool);
}

static chime_id awaited; /* set before the task that waits for it is scheduled */

static int wait_once_stopped(struct record *record)
{
	chime_sleep(CHIME_FOREVER);
	return chime_wait(record->pool, awaited, 5 * CHIME_MS, NULL);
}

Test(porting, a_stop_request_does_not_end_a_wait)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct record waiter = { .pool = pool, .action = wait_once_stopped };
	chime_id id;

	awaited = SCHEDULE(pool, .run = do_nothing, .delay = HOUR, .flags = CHIME_KEEP);
	id = SCHEDULE(pool, RECORDED(&waiter));
	EVENTUALLY(waiter.runs);
	ASSERT_EQ(chime_cancel_sync(pool, id), 1);
	ASSERT_EQ(waiter.result, -ETIMEDOUT);
	finish_pool(pool);
}
