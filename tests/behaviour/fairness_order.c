/* SPDX-License-Identifier: MIT */
/* First come, first served: queued tasks across threads, and producers that wait for room. */
#include "behaviour.h"

SUITE(in_turn);

#define THREADS 6
#define CALLS 1200

static struct chime_pool *pool;
static int32_t priority;

/* The mutex makes each call happen before the next. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t each_round;
static char tickets[CALLS];
static int issued;		    /* [mutex] */
static atomic_int ran, out_of_turn; /* [any] */

static int take_turn(void *ticket)
{
	out_of_turn += (char *)ticket - tickets != ran++;
	return 0;
}

/* The barrier keeps the threads alive, each with its own shard, and mixes their calls. */
static void *submit_in_turn(void *unused)
{
	for (int i = 0; i < CALLS / THREADS; i++) {
		if (i % 20 == 0)
			pthread_barrier_wait(&each_round);
		pthread_mutex_lock(&mutex);
		TRY_SCHEDULE(pool, .run = take_turn, .arg = &tickets[issued++],
			     .priority = priority);
		pthread_mutex_unlock(&mutex);
	}
	return unused;
}

static void submit_from_many_threads(void)
{
	issued = 0;
	ran = out_of_turn = 0;
	ASSERT_EQ(pthread_barrier_init(&each_round, NULL, THREADS), 0);
	on_threads(THREADS, submit_in_turn, NULL);
	pthread_barrier_destroy(&each_round);
}

static void assert_all_run_in_turn(void)
{
	EVENTUALLY(ran == CALLS);
	ASSERT_EQ(out_of_turn, 0);
}

/* Once as a backlog, and once while the worker runs them. */
static void assert_one_worker_keeps_the_order(struct chime_pool *made)
{
	struct gate gate = { 0 };

	pool = made;
	occupy_workers(pool, &gate, 1);
	submit_from_many_threads();
	gate_open(&gate);
	assert_all_run_in_turn();
	submit_from_many_threads();
	assert_all_run_in_turn();
	finish_pool(pool);
}

Test(in_turn, one_worker_starts_queued_tasks_in_the_order_of_the_calls_across_threads)
{
	for (priority = 0; priority <= 1; priority++) {
		assert_one_worker_keeps_the_order(POOL(.max_workers = 1));
		assert_one_worker_keeps_the_order(POOL(.max_workers = 1, .shards = 2));
		assert_one_worker_keeps_the_order(POOL(.max_workers = 1, .shards = 100));
		assert_one_worker_keeps_the_order(POOL(.max_workers = 1, .queue_capacity = CALLS));
		assert_one_worker_keeps_the_order(
			POOL(.max_workers = 1, .core_workers = CHIME_ZERO, .keep_alive = CHIME_US));
	}
}

Test(in_turn, so_does_a_pool_with_no_workers_whatever_the_limit_of_a_run)
{
	for (int limit = 0; limit < 3; limit++) {
		pool = POOL(.max_workers = CHIME_ZERO);
		submit_from_many_threads();
		while (chime_run(pool, 0, limit) > 0)
			continue;
		assert_all_run_in_turn();
		finish_pool(pool);
	}
}

Test(in_turn, a_resize_that_adds_no_worker_keeps_the_order)
{
	pool = POOL(.max_workers = 1);
	ASSERT_EQ(chime_resize(pool, 0, 1), 0);
	assert_one_worker_keeps_the_order(pool);
}

Test(in_turn, workers_that_a_resize_adds_run_the_backlog_and_what_follows_it)
{
	struct gate gate = { 0 };

	pool = POOL(.max_workers = 1);
	occupy_workers(pool, &gate, 1);
	submit_from_many_threads();
	ASSERT_EQ(chime_resize(pool, 3, 3), 0);
	EVENTUALLY(ran == CALLS);
	occupy_workers(pool, &gate, 1);
	submit_from_many_threads();
	EVENTUALLY(ran == CALLS);
	open_and_finish(&gate, pool);
}

/* ---- Blocked producers --------------------------------------------------- */

#define PRODUCERS 8

static struct call calls[PRODUCERS];
static struct record records[PRODUCERS];
static struct gate gates[PRODUCERS + 1];

/* The only worker is held at gates[0], and each producer's task will be at the next. */
static void fill_the_pool(int64_t capacity)
{
	pool = POOL(.max_workers = 1, .queue_capacity = capacity, .on_full = CHIME_FULL_BLOCK);
	for (int i = 0; i <= PRODUCERS; i++)
		gates[i] = (struct gate){ 0 };
	occupy_workers(pool, &gates[0], 1);
}

static void prepare_producer(int i, int32_t its_priority)
{
	records[i] = (struct record){ .run_gate = &gates[i + 1] };
	calls[i] = CALL(CALL_SCHEDULE, .pool = pool,
			.task = recorded(&records[i], TASK(.priority = its_priority)));
}

/* Half of them arrive just as a place comes free, and their priorities rise. */
Test(in_turn, blocked_producers_are_admitted_in_the_order_in_which_they_came)
{
	fill_the_pool(CHIME_ZERO);
	for (int i = 0; i < PRODUCERS; i++)
		prepare_producer(i, i);
	for (int i = 0; i < PRODUCERS / 2; i++)
		start_blocked_call(&calls[i]);
	for (int i = 0; i < PRODUCERS; i++) {
		const int newcomer = i + PRODUCERS / 2;

		if (newcomer < PRODUCERS)
			start_call(&calls[newcomer]);
		gate_open(&gates[i]);
		await_quiet();
		for (int j = 0; j < PRODUCERS; j++)
			ASSERT_EQ(calls[j].returned, j <= i);
		accepted(finish_call(&calls[i]));
	}
	open_and_finish(&gates[PRODUCERS], pool);
}

Test(in_turn, room_for_all_of_the_line_at_once_admits_all_of_it)
{
	fill_the_pool(CHIME_ZERO);
	for (int i = 0; i < PRODUCERS; i++) {
		prepare_producer(i, 0);
		start_blocked_call(&calls[i]);
	}
	ASSERT_EQ(chime_resize(pool, 1, PRODUCERS + 1), 0);
	for (int i = 0; i < PRODUCERS; i++)
		accepted(finish_call(&calls[i]));
	for (int i = 0; i <= PRODUCERS; i++)
		gate_open(&gates[i]);
	finish_pool(pool);
}

Test(in_turn, a_shutdown_releases_the_whole_line)
{
	fill_the_pool(1);
	accepted(chime_submit(pool, do_nothing, NULL));
	for (int i = 0; i < PRODUCERS; i++) {
		prepare_producer(i, 0);
		start_blocked_call(&calls[i]);
	}
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	for (int i = 0; i < PRODUCERS; i++)
		ASSERT_EQ(finish_call(&calls[i]), -ESHUTDOWN);
	open_and_finish(&gates[0], pool);
}
