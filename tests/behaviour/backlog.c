/* SPDX-License-Identifier: MIT */
/* The rules hold in the middle of a long backlog of short tasks, which workers take in runs. */
#include "behaviour.h"

SUITE(backlog);

#define TASKS 600

static struct record records[TASKS];
static chime_id ids[TASKS];

/* Queues the records behind stuck workers, with no .done, and then lets the workers go. */
static void release_backlog(struct chime_pool *pool, int workers)
{
	static struct gate gate;

	gate = (struct gate){ 0 };
	occupy_workers(pool, &gate, workers);
	for (int i = 0; i < TASKS; i++)
		ids[i] = accepted(chime_submit(pool, record_run, &records[i]));
	gate_open(&gate);
}

/* Holds the only worker in task @at of a backlog, and returns its pool. */
static struct chime_pool *pause_backlog(int at, struct gate *gate)
{
	struct chime_pool *pool = POOL(.max_workers = 1);

	records[at].run_gate = gate;
	release_backlog(pool, 1);
	EVENTUALLY(gate->arrived);
	return pool;
}

static void clear_records(void)
{
	for (int i = 0; i < TASKS; i++)
		records[i] = (struct record){ 0 };
}

/* Plays @scene with the worker held at several depths. The scene opens the gate. */
static void at_each_depth(void (*scene)(struct chime_pool *pool, int at, struct gate *gate))
{
	for (int at = 1; at < TASKS / 2; at = 3 * at + 1) {
		struct gate gate = { 0 };
		struct chime_pool *pool;

		clear_records();
		pool = pause_backlog(at, &gate);
		scene(pool, at, &gate);
		finish_pool(pool);
	}
}

#define PAUSED_TEST(name)                                                                          \
	static void name(struct chime_pool *pool, int at, struct gate *gate);                      \
	Test(backlog, name)                                                                        \
	{                                                                                          \
		at_each_depth(name);                                                               \
	}                                                                                          \
	static void name(struct chime_pool *pool, int at, struct gate *gate)

PAUSED_TEST(the_stats_and_the_states_are_exact)
{
	const struct chime_stats stats = stats_of(pool);

	ASSERT_EQ(stats.completed, 1 + at);
	ASSERT_EQ(stats.runs, 1 + at);
	ASSERT_EQ(stats.running, 1);
	ASSERT_EQ(stats.pending, TASKS - at - 1);
	ASSERT_EQ(stats.queued, TASKS - at - 1);
	ASSERT_EQ(chime_cancel(pool, ids[at - 1]), -ENOENT);
	ASSERT_EQ(status_of(pool, ids[at]).state, CHIME_RUNNING);
	ASSERT_EQ(status_of(pool, ids[at + 1]).state, CHIME_PENDING);
	gate_open(gate);
}

PAUSED_TEST(the_next_tasks_can_be_cancelled_and_their_slots_reused)
{
	struct record later = { 0 };

	for (int i = at + 1; i < TASKS; i += 2) {
		ASSERT_EQ(chime_cancel(pool, ids[i]), 0);
		accepted(chime_after(pool, HOUR, record_run, &later));
	}
	SCHEDULE(pool, RECORDED(&later));
	gate_open(gate);
	AWAIT_END(&later, CHIME_COMPLETED, 1);
	for (int i = at; i < TASKS; i++)
		ASSERT_EQ(records[i].runs, (i - at) % 2 == 0);
}

PAUSED_TEST(a_higher_priority_goes_next)
{
	struct record urgent = { 0 };

	SCHEDULE(pool, RECORDED(&urgent), .priority = 1, .delay = -(at % 2));
	gate_open(gate);
	await_rest(pool);
	ASSERT_EQ(urgent.order, records[at].order + 1);
}

PAUSED_TEST(a_due_timer_does_not_wait_for_the_end)
{
	struct record timer = { 0 };

	accepted(chime_at(pool, 1, record_run, &timer));
	gate_open(gate);
	await_rest(pool);
	ASSERT_THAT(timer.order, <, records[at + 100].order);
}

PAUSED_TEST(shutdown_now_drops_all_the_rest)
{
	ASSERT_EQ(chime_shutdown_now(pool, NULL, NULL), TASKS - at - 1);
	gate_open(gate);
	ASSERT_EQ(chime_await_termination(pool, PATIENCE), 0);
	ASSERT_EQ(records[at + 1].runs, 0);
}

PAUSED_TEST(a_canceller_is_woken_when_the_run_ends)
{
	struct call cancel = CALL(CALL_CANCEL_SYNC, .pool = pool, .id = ids[at]);

	start_blocked_call(&cancel);
	gate_open(gate);
	ASSERT_EQ(finish_call(&cancel), 1);
}

PAUSED_TEST(a_new_worker_takes_over_behind_the_stuck_one)
{
	ASSERT_EQ(chime_resize(pool, 1, 2), 0);
	assert_ran_in_order(&records[at], TASKS - at);
	gate_open(gate);
}

static int retry_once(struct record *record)
{
	if (record->runs == 1)
		chime_reset(record->pool, chime_self(), record->returns ? 0 : 50 * CHIME_US);
	return record->returns;
}

Test(backlog, tasks_in_it_may_fail_and_retry)
{
	for (int workers = 1; workers <= 3; workers++) {
		struct chime_pool *pool = POOL(.core_workers = workers);

		for (int i = 0; i < TASKS; i++)
			records[i] = (struct record){ .pool = pool,
						      .returns = i % 20 ? 0 : -EIO,
						      .action = i % 6 ? NULL : retry_once };
		release_backlog(pool, workers);
		await_rest(pool);
		for (int i = 0; i < TASKS; i++)
			ASSERT_EQ(records[i].runs, i % 6 ? 1 : 2);
		ASSERT_EQ(stats_of(pool).failed, TASKS / 20);
		ASSERT_EQ(stats_of(pool).runs, workers + TASKS + TASKS / 6);
		finish_pool(pool);
	}
}

Test(backlog, stuck_tasks_in_it_hold_up_none_of_the_others)
{
	unsigned int seed = 1;

	for (int round = 0; round < 40; round++) {
		struct chime_pool *pool = POOL(.core_workers = round % 2 ? 4 : 1, .max_workers = 4);
		struct gate gate = { 0 };

		clear_records();
		for (int i = 0; i < 3; i++)
			records[random_below(&seed, TASKS)].run_gate = &gate;
		release_backlog(pool, round % 4 < 2 ? 4 : 0);
		for (int i = 0; i < TASKS; i++)
			EVENTUALLY(records[i].runs == 1);
		open_and_finish(&gate, pool);
	}
}
