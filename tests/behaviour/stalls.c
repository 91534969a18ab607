/* SPDX-License-Identifier: MIT */
/*
 * Races whose windows are too narrow to meet by chance. Each scene is played once for every racy
 * point that another thread passes, with that thread held there while the test makes its move.
 */
#include "stalls.h"

#include <poll.h>

SUITE(stalls);

/* INBOX_LIMIT: the change to a shard with which its producer takes the token, to tidy. */
#define CHANGES_TO_TIDY 64

static _Thread_local bool is_test_thread;
static atomic_int points_left; /* [any] until a thread is held */
static struct gate stall;

void chime_chaos(void)
{
	const int saved = errno;

	if (!is_test_thread && points_left > 0 && --points_left == 0)
		gate_pass(&stall);
	errno = saved;
}

struct shard;
void __real_queue_take_arrivals(struct shard *shard);

/* One more point: between finding the queue empty and saying so. */
void __wrap_queue_take_arrivals(struct shard *shard)
{
	__real_queue_take_arrivals(shard);
	chime_chaos();
}

void stall_at(int point)
{
	await_quiet();
	stall = (struct gate){ 0 };
	points_left = point;
}

void await_stall(void)
{
	await_quiet();
	points_left = 0;
}

void resume(void)
{
	await_quiet();
	gate_open(&stall);
}

void at_each_point(void (*scene)(int point))
{
	int point = 0;

	is_test_thread = true;
	do
		scene(++point);
	while (stall.arrived);
	ASSERT_THAT(point, >, 1);
}

static void assert_a_task_runs_despite_the_stall(struct chime_pool *pool)
{
	atomic_int runs = 0;

	await_stall();
	accepted(chime_submit(pool, count_run, &runs));
	resume();
	EVENTUALLY(runs);
}

static void meet_a_worker_on_its_round(int point, enum chime_clock clock)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .clock = clock);

	accepted(chime_after(pool, HOUR, do_nothing, NULL));
	stall_at(point);
	accepted(chime_submit(pool, do_nothing, NULL));
	assert_a_task_runs_despite_the_stall(pool);
	finish_pool(pool);
}

STALL_TEST(stalls, a_task_reaches_the_only_worker_anywhere_between_two_sleeps)
{
	meet_a_worker_on_its_round(point, CHIME_CLOCK_MONOTONIC);
}

STALL_TEST(stalls, a_task_reaches_a_worker_that_sleeps_by_the_boot_clock)
{
	meet_a_worker_on_its_round(point, CHIME_CLOCK_BOOTTIME);
}

STALL_TEST(stalls, a_retiring_worker_passes_on_the_task_that_counted_on_it)
{
	struct chime_pool *pool = POOL(.core_workers = 2, .max_workers = 2);
	struct gate gate = { 0 };

	occupy_workers(pool, &gate, 2);
	gate_open(&gate);
	stall_at(point);
	ASSERT_EQ(chime_resize(pool, 1, 1), 0);
	assert_a_task_runs_despite_the_stall(pool);
	finish_pool(pool);
}

STALL_TEST(stalls, a_hand_off_is_accepted_though_the_free_worker_retires_meanwhile)
{
	struct chime_pool *pool =
		POOL(.max_workers = 1, .queue_capacity = CHIME_ZERO, .flags = CHIME_PRESTART);
	atomic_int runs = 0;
	struct call call =
		CALL(CALL_SCHEDULE, .pool = pool, .task = { .run = count_run, .arg = &runs });

	stall_at(point);
	start_call(&call);
	await_stall();
	ASSERT_EQ(chime_set_keep_alive(pool, 1, true), 0);
	resume();
	accepted(finish_call(&call));
	EVENTUALLY(runs);
	finish_pool(pool);
}

static void start_far_timer(struct call *call, struct chime_pool *pool, int point)
{
	*call = CALL(CALL_SCHEDULE, .pool = pool, .task = { .run = do_nothing, .delay = 2 * HOUR });
	stall_at(point);
	start_call(call);
}

/* Has another thread make the change that fills the inbox of the pool's only shard. */
static void start_tidying(struct call *call, struct chime_pool *pool, int point)
{
	for (int i = 1; i < CHANGES_TO_TIDY; i++)
		accepted(chime_after(pool, HOUR, do_nothing, NULL));
	start_far_timer(call, pool, point);
}

STALL_TEST(stalls, a_producer_that_tidies_calls_back_the_worker_that_it_kept_out)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .shards = 1);
	struct record filed = { 0 };
	struct call call;

	/* The first deadline is filed beforehand, so that the producer has no other news. */
	accepted(chime_after(pool, HOUR / 2, do_nothing, NULL));
	SCHEDULE(pool, RECORDED(&filed), .delay = 1);
	AWAIT_END(&filed, CHIME_COMPLETED, 1);
	await_quiet();
	start_tidying(&call, pool, point);
	assert_a_task_runs_despite_the_stall(pool);
	accepted(finish_call(&call));
	finish_pool(pool);
}

STALL_TEST(stalls, the_next_deadline_is_never_late_while_timers_are_being_filed)
{
	struct chime_pool *pool = MANUAL_POOL(.shards = 1);
	struct call call;

	start_tidying(&call, pool, point);
	await_stall();
	ASSERT_THAT(chime_next_deadline(pool), <=, chime_now(pool) + HOUR);
	resume();
	accepted(finish_call(&call));
	finish_pool(pool);
}

STALL_TEST(stalls, a_slow_producer_does_not_put_off_the_descriptor)
{
	struct chime_pool *pool = POOL(.max_workers = CHIME_ZERO, .shards = 1);
	struct pollfd fd = { .fd = chime_fd(pool), .events = POLLIN };
	struct call call;

	/* Maps the shard's chunk, which the producer would do holding a mutex. */
	accepted(chime_at(pool, CHIME_FOREVER, do_nothing, NULL));
	start_far_timer(&call, pool, point);
	await_stall();
	accepted(chime_after(pool, 10 * CHIME_MS, do_nothing, NULL));
	resume();
	accepted(finish_call(&call));
	ASSERT_EQ(poll(&fd, 1, PATIENCE / CHIME_MS), 1);
	finish_pool(pool);
}

static void note_id(void *context, chime_id id, struct chime_task *task)
{
	(void)task;
	*(_Atomic chime_id *)context = id;
}

/* Claiming a timer drains the inbox. */
static void drain(struct chime_pool *pool)
{
	accepted(chime_after(pool, 0, do_nothing, NULL));
	ASSERT_THAT(chime_run(pool, 0, 0), >=, 1);
}

/* The low bits of an id are the number of its slot, and the lowest free slots are taken first. */
static bool is_slot_used_again(struct chime_pool *pool, chime_id id)
{
	for (int i = 0; i < 1024; i++) {
		const chime_id later = accepted(chime_submit(pool, do_nothing, NULL));

		ASSERT_EQ(chime_run(pool, 0, 0), 1);
		if (later % CHIME_TASKS_MAX == id % CHIME_TASKS_MAX)
			return true;
	}
	return false;
}

/* Only .decorate can tell another thread the id so early. */
STALL_TEST(stalls, a_task_cancelled_on_its_way_to_the_queue_gives_its_slot_back)
{
	_Atomic chime_id noted = 0;
	struct chime_pool *pool = MANUAL_POOL(.shards = 1, .decorate = note_id, .context = &noted);
	struct call call = CALL(CALL_SCHEDULE, .pool = pool, .task = { .run = do_nothing });
	chime_id id;

	drain(pool);
	stall_at(point);
	start_call(&call);
	await_stall();
	chime_cancel(pool, noted);
	drain(pool);
	resume();
	id = accepted(finish_call(&call));
	drain(pool);
	ASSERT_EQ(is_slot_used_again(pool, id), true);
	finish_pool(pool);
}
