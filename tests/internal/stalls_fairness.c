/* SPDX-License-Identifier: MIT */
/*
 * A thread that is held anywhere in its call neither stops other threads' work nor loses its turn.
 */
#include "stalls.h"

#include <poll.h>

SUITE(frozen);

/* ---- Wakers -------------------------------------------------------------- */

static void *serve_blocking(void *pool)
{
	while (chime_run(pool, CHIME_FOREVER, 0) >= 0)
		continue;
	return NULL;
}

/* Gives this thread its shard and its chunk now, as a held thread may have the index's mutex. */
static struct chime_pool *warmed(struct chime_pool *pool)
{
	accepted(chime_at(pool, CHIME_FOREVER, do_nothing, NULL));
	return pool;
}

static void assert_runs(struct chime_pool *pool, int64_t delay)
{
	atomic_int runs = 0;

	SCHEDULE(pool, .run = count_run, .arg = &runs, .delay = delay);
	EVENTUALLY(runs);
}

/* With a queued task and a timer on either side. */
static void pass_a_held_producer(struct chime_pool *pool, int point)
{
	for (int kinds = 0; kinds < 4; kinds++) {
		struct call call = CALL(CALL_SCHEDULE, .pool = pool,
					.task = { .run = do_nothing, .delay = kinds & 1 });

		start_stalled_alone(&call, point);
		assert_runs(pool, kinds & 2 ? CHIME_MS : 0);
		accepted(finish_stalled(&call));
	}
}

STALL_TEST(frozen, work_reaches_the_workers_past_a_producer_that_was_waking_one)
{
	for (int workers = 1; workers <= 2; workers++) {
		struct chime_pool *pool =
			warmed(POOL(.core_workers = workers, .max_workers = workers,
				    .flags = CHIME_PRESTART));

		pass_a_held_producer(pool, point);
		finish_pool(pool);
	}
}

STALL_TEST(frozen, and_a_thread_that_sleeps_in_chime_run)
{
	struct chime_pool *pool = warmed(POOL(.max_workers = CHIME_ZERO));
	const pthread_t loop = start_thread(serve_blocking, pool);

	pass_a_held_producer(pool, point);
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	join_thread(loop);
	finish_pool(pool);
}

STALL_TEST(frozen, and_a_loop_that_polls_the_descriptor)
{
	for (int kinds = 0; kinds < 4; kinds++) {
		struct chime_pool *pool = warmed(POOL(.max_workers = CHIME_ZERO));
		struct pollfd fd = { .fd = chime_fd(pool), .events = POLLIN };
		struct call call =
			CALL(CALL_SCHEDULE, .pool = pool,
			     .task = { .run = do_nothing, .delay = kinds & 1 ? HOUR : 0 });
		atomic_int runs = 0;

		start_stalled(&call, point);
		SCHEDULE(pool, .run = count_run, .arg = &runs, .delay = kinds & 2 ? CHIME_MS : 0);
		while (!runs) {
			ASSERT_EQ(poll(&fd, 1, PATIENCE / CHIME_MS), 1);
			ASSERT_THAT(chime_run(pool, 0, 0), >=, 0);
		}
		accepted(finish_stalled(&call));
		finish_pool(pool);
	}
}

static struct gate second_stall;
static int second_points_left; /* [second] once it has started */
static _Thread_local bool is_second;

static void hold_the_second(void)
{
	if (is_second && --second_points_left == 0)
		gate_pass(&second_stall);
}

static void *submit_as_second(void *pool)
{
	is_second = true;
	chime_submit(pool, do_nothing, NULL);
	return NULL;
}

/* Returns whether the second was held. */
static bool overlap_two_wakers(struct chime_pool *pool, int first_point, int second_point)
{
	struct call first = CALL(CALL_SCHEDULE, .pool = pool, .task.run = do_nothing);
	pthread_t second;

	second_stall = (struct gate){ 0 };
	second_points_left = second_point;
	start_stalled_alone(&first, first_point);
	second = start_thread(submit_as_second, pool);
	accepted(finish_stalled(&first));
	assert_runs(pool, 0);
	gate_open(&second_stall);
	join_thread(second);
	return second_stall.arrived;
}

/* The worker may have run and gone back to sleep between the two. All share one shard's chunk. */
STALL_TEST(frozen, a_slow_waker_does_not_vouch_for_a_later_one_that_is_held)
{
	struct chime_pool *pool = warmed(POOL(.max_workers = 1, .shards = 1));

	watch_points(hold_the_second);
	for (int second_point = 1; overlap_two_wakers(pool, point, second_point); second_point++)
		continue;
	watch_points(NULL);
	finish_pool(pool);
}

/* ---- The order of calls -------------------------------------------------- */

#define OTHER_SHARDS 8

static pthread_barrier_t all_have_shards;

static void *take_a_shard(void *pool)
{
	chime_at(pool, CHIME_FOREVER, do_nothing, NULL);
	pthread_barrier_wait(&all_have_shards);
	return NULL;
}

/* This thread's shard is under another node of the event tree, so a scan has points before it. */
static struct chime_pool *pool_of_many_shards(void)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .shards = 100);

	/* First, so that this thread's number is none of theirs. */
	SCHEDULE(pool, .run = do_nothing, .priority = -1);
	ASSERT_EQ(pthread_barrier_init(&all_have_shards, NULL, OTHER_SHARDS), 0);
	on_threads(OTHER_SHARDS, take_a_shard, pool);
	pthread_barrier_destroy(&all_have_shards);
	return warmed(pool);
}

/* Comparing the shards' heads would miss the earlier task, in a shard that was already read. */
STALL_TEST(frozen, a_worker_that_is_slow_to_look_still_starts_tasks_in_the_order_of_the_calls)
{
	for (int own = 0; own < 2; own++) {
		struct chime_pool *pool = pool_of_many_shards();
		struct record records[3] = { 0 };

		stall_at(point);
		accepted(chime_submit(pool, do_nothing, NULL));
		await_stall();
		for (int i = 0; i < COUNT_OF(records); i++) {
			struct call call = CALL(CALL_SCHEDULE, .pool = pool,
						.task = { RECORDED(&records[i]) });

			if (i % 2 == own) {
				make_call(&call);
			} else {
				start_call(&call);
				finish_call(&call);
			}
		}
		resume();
		assert_ran_in_order(records, COUNT_OF(records));
		finish_pool(pool);
	}
}

/* A task that queues a backlog, waits at a gate, and then queues one more. */
struct parent {
	struct chime_pool *pool;
	struct gate gate;
	chime_id victims[INBOX_LIMIT];
	struct record children[3];
};

static int queue_children(void *arg)
{
	struct parent *parent = arg;

	for (int i = 0; i < INBOX_LIMIT; i++)
		parent->victims[i] = chime_submit(parent->pool, do_nothing, NULL);
	for (int i = 0; i < COUNT_OF(parent->children); i++) {
		if (i == COUNT_OF(parent->children) - 1)
			gate_pass(&parent->gate);
		TRY_SCHEDULE(parent->pool, RECORDED(&parent->children[i]));
	}
	return 0;
}

static int queue_parent_in_the_worker_s_shard(void *parent)
{
	return chime_submit(((struct parent *)parent)->pool, queue_children, parent) < 0;
}

/*
 * The last cancel moves the backlog to the queue. Meanwhile the newest task looks like the only
 * one.
 */
static void submit_during_a_splice(struct chime_pool *pool, int point)
{
	struct parent parent = { .pool = pool };
	struct call cancel = CALL(CALL_CANCEL, .pool = pool);

	accepted(chime_submit(pool, queue_parent_in_the_worker_s_shard, &parent));
	EVENTUALLY(parent.gate.arrived);
	for (int i = 0; i < INBOX_LIMIT - 1; i++)
		ASSERT_EQ(chime_cancel(pool, parent.victims[i]), 0);
	cancel.id = parent.victims[INBOX_LIMIT - 1];
	start_stalled_alone(&cancel, point);
	gate_open(&parent.gate);
	finish_stalled(&cancel);
	assert_ran_in_order(parent.children, COUNT_OF(parent.children));
	finish_pool(pool);
}

STALL_TEST(frozen, the_only_worker_runs_no_successor_ahead_of_older_tasks)
{
	for (int made_for = 1; made_for <= 2; made_for++) {
		for (int capacity = 0; capacity <= 100; capacity += 100) {
			struct chime_pool *pool = POOL(.core_workers = 1, .max_workers = made_for,
						       .queue_capacity = capacity);

			ASSERT_EQ(chime_resize(pool, 1, 1), 0);
			submit_during_a_splice(pool, point);
		}
	}
}

/* ---- Blocked producers --------------------------------------------------- */

STALL_TEST(frozen, a_newcomer_does_not_take_the_place_of_a_blocked_producer_that_is_slow_to_wake)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .queue_capacity = 1, .shards = 1,
				       .on_full = CHIME_FULL_BLOCK);
	struct call first = CALL(CALL_SCHEDULE, .pool = pool, .task.run = do_nothing);
	struct call newcomer = first;
	struct gate gate = { 0 };
	chime_id filler;

	occupy_workers(pool, &gate, 1);
	filler = accepted(chime_submit(pool, do_nothing, NULL));
	start_blocked_call(&first);
	stall_at(point);
	ASSERT_EQ(chime_cancel(pool, filler), 0);
	await_stall();
	start_blocked_call(&newcomer);
	accepted(finish_stalled(&first));
	gate_open(&gate);
	accepted(finish_call(&newcomer));
	finish_pool(pool);
}

/* Whether or not the held one has joined the line yet, which then must be left empty. */
STALL_TEST(frozen, producers_time_out_behind_one_that_is_held)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .queue_capacity = 1, .shards = 1,
				       .on_full = CHIME_FULL_BLOCK, .block_timeout = CHIME_MS);
	struct call first = CALL(CALL_SCHEDULE, .pool = pool, .task.run = do_nothing);
	struct call others[3] = { first, first, first };
	struct gate gate = { 0 };
	chime_id filler;

	occupy_workers(pool, &gate, 1);
	filler = accepted(chime_submit(pool, do_nothing, NULL));
	start_stalled_alone(&first, point);
	ASSERT_EQ(chime_submit(pool, do_nothing, NULL), -EAGAIN);
	race_calls(others, COUNT_OF(others), point);
	for (int i = 0; i < COUNT_OF(others); i++)
		ASSERT_EQ(others[i].result, -EAGAIN);
	ASSERT_EQ(finish_stalled(&first), -EAGAIN);
	ASSERT_EQ(chime_cancel(pool, filler), 0);
	accepted(chime_submit(pool, do_nothing, NULL));
	open_and_finish(&gate, pool);
}
