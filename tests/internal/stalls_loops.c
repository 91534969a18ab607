/* SPDX-License-Identifier: MIT */
/* A loop's races, with one thread held at each of its racy points. */
#include "stalls.h"

SUITE(stalled_loops);

static struct chime_pool *loop, *work;
static struct record record;
static chime_id target;
static int64_t answer; /* the held call's */

static atomic_int wakes, late_wakes; /* [any] */
static atomic_bool is_destroyed;     /* [any] */

static void count_wake(void *context)
{
	(void)context;
	wakes++;
	late_wakes += is_destroyed;
}

static void open_pools(void)
{
	loop = POOL(.max_workers = CHIME_ZERO, .wake = count_wake);
	work = MANUAL_POOL(0);
	record = (struct record){ 0 };
	wakes = 0;
	is_destroyed = false;
}

static void finish_pools(void)
{
	finish_pool(loop);
	finish_pool(work);
}

static pthread_t hold(void *(*call)(void *), int point)
{
	pthread_t thread;

	stall_at(point);
	thread = start_thread(call, NULL);
	await_stall();
	return thread;
}

static void let_go(pthread_t thread)
{
	resume();
	join_thread(thread);
}

static void *go_to_sleep(void *unused)
{
	answer = chime_before_wait(loop);
	return unused;
}

STALL_TEST(stalled_loops, a_loop_on_its_way_to_sleep_sees_a_task_or_is_woken)
{
	pthread_t thread;

	open_pools();
	thread = hold(go_to_sleep, point);
	accepted(chime_submit(loop, do_nothing, NULL));
	let_go(thread);
	ASSERT_EQ(answer == 0 || wakes == 1, true);
	finish_pools();
}

static void *hand_over(void *unused)
{
	answer = chime_cancel(work, target);
	return unused;
}

STALL_TEST(stalled_loops, a_result_on_its_way_in_is_seen_or_wakes_the_loop)
{
	pthread_t thread;
	int64_t wait;

	open_pools();
	target = SCHEDULE(work, RECORDED(&record), .done_on = loop);
	thread = hold(hand_over, point);
	wait = chime_before_wait(loop);
	let_go(thread);
	ASSERT_EQ(wakes, wait != 0);
	ASSERT_EQ(chime_run(loop, 0, 0), 1);
	ASSERT_ENDED(&record, CHIME_CANCELLED, 0);
	finish_pools();
}

static void *destroy_loop(void *unused)
{
	is_destroyed = chime_destroy(loop) == 0;
	return unused;
}

STALL_TEST(stalled_loops, a_result_on_its_way_in_survives_the_loop_s_destruction)
{
	pthread_t thread, destroyer;

	open_pools();
	target = SCHEDULE(work, RECORDED(&record), .done_on = loop);
	ASSERT_EQ(chime_before_wait(loop), CHIME_FOREVER);
	thread = hold(hand_over, point);
	destroyer = start_thread(destroy_loop, NULL);
	let_go(thread);
	join_thread(destroyer);
	ASSERT_EQ(is_destroyed, true);
	ASSERT_EQ(late_wakes, 0);
	ASSERT_ENDED(&record, CHIME_CANCELLED, 0);
	finish_pool(work);
}

static void *send_task(void *unused)
{
	answer = TRY_SCHEDULE(work, RECORDED(&record), .done_on = loop);
	return unused;
}

STALL_TEST(stalled_loops, a_task_that_meets_the_loop_s_shutdown_is_refused_or_waited_for)
{
	pthread_t thread;

	open_pools();
	thread = hold(send_task, point);
	ASSERT_EQ(chime_shutdown(loop, 0), 0);
	let_go(thread);
	if (answer != -ESHUTDOWN) {
		ASSERT_EQ(chime_run(loop, 0, 0), 0);
		ASSERT_EQ(chime_cancel(work, answer), 0);
		ASSERT_EQ(chime_run(loop, 0, 0), 1);
	}
	ASSERT_EQ(chime_run(loop, 0, 0), -ESHUTDOWN);
	finish_pools();
	ASSERT_EQ(record.ends, answer > 0);
}

static void *change_target(void *unused)
{
	chime_set_period(work, target, 1);
	chime_expedite(work, target, 1);
	return unused;
}

/* A thread's next task takes the slot that it has just freed. */
STALL_TEST(stalled_loops, a_new_period_or_deadline_never_reaches_the_slot_s_next_task)
{
	pthread_t thread;
	chime_id next;

	open_pools();
	target = SCHEDULE(work, .run = do_nothing, .delay = 100, .period = 100);
	thread = hold(change_target, point);
	ASSERT_EQ(chime_cancel(work, target), 0);
	next = SCHEDULE(work, .run = do_nothing, .delay = 100, .period = 100);
	let_go(thread);
	ASSERT_EQ(status_of(work, next).deadline, 100);
	advance(work, 100);
	ASSERT_EQ(status_of(work, next).deadline, 200);
	finish_pools();
}
