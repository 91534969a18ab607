/* SPDX-License-Identifier: MIT */
/* .done_on, while either pool is shut down or destroyed. */
#include "loops.h"

SUITE(done_on_shutdown);

static struct bell_loop loop;
static struct chime_pool *work;

#define SEND(...) SCHEDULE(work, __VA_ARGS__, .done_on = loop.pool)

static int take_a_while(void *unused)
{
	(void)unused;
	return chime_sleep(20 * CHIME_MS);
}

/* Neither a chime_submit() nor a chime_reset() from .done could reach this loop. */
Test(done_on_shutdown, a_loop_that_is_draining_waits_for_its_result)
{
	struct record record = { 0 };

	OPEN_LOOP(&loop, 0);
	work = make_pool(NULL);
	SEND(take_a_while, &record, record_done);
	ASSERT_EQ(chime_shutdown(loop.pool, 0), 0);
	while (chime_run(loop.pool, CHIME_FOREVER, 0) >= 0)
		;
	ASSERT_ENDED(&record, CHIME_COMPLETED, 0);
	ASSERT_EQ(is_this_thread(record.done_thread), true);
	finish_pool(loop.pool);
	finish_pool(work);
}

Test(done_on_shutdown, a_periodic_or_parked_task_keeps_the_loop_until_it_is_ended)
{
	struct record periodic = { 0 }, parked = { 0 };
	chime_id id;

	OPEN_LOOP(&loop, 0);
	work = MANUAL_POOL(0);
	id = SEND(RECORDED(&periodic), .period = 1);
	SEND(RECORDED(&parked), .delay = CHIME_FOREVER);
	ASSERT_EQ(chime_shutdown(loop.pool, CHIME_DROP_DELAYED), 0);
	ASSERT_EQ(chime_cancel(work, id), 0);
	ASSERT_EQ(chime_run(loop.pool, 0, 0), 1);
	ASSERT_EQ(chime_run(loop.pool, 0, 0), 0);
	ASSERT_EQ(chime_before_wait(loop.pool), CHIME_FOREVER);
	ASSERT_EQ(stats_of(loop.pool).phase, CHIME_DRAINING);
	ASSERT_EQ(chime_shutdown(work, 0), 0);
	ASSERT_EQ(drain_loop(&loop), 1);
	ASSERT_ENDED(&periodic, CHIME_CANCELLED, 0);
	ASSERT_ENDED(&parked, CHIME_DROPPED, 0);
	finish_pool(loop.pool);
	finish_pool(work);
}

static void keep_task(void *context, const struct chime_task *task)
{
	*(struct chime_task *)context = *task;
}

Test(done_on_shutdown, a_task_that_is_taken_back_has_its_done_and_lets_the_loop_go)
{
	struct record record = { 0 };
	struct chime_task taken = { 0 };

	OPEN_LOOP(&loop, 0);
	work = MANUAL_POOL(0);
	SEND(RECORDED(&record));
	ASSERT_EQ(chime_shutdown(loop.pool, 0), 0);
	ASSERT_EQ(chime_before_wait(loop.pool), CHIME_FOREVER);
	ASSERT_EQ(chime_shutdown_now(work, keep_task, &taken), 1);
	ASSERT_EQ(loop.wakes, 1);
	ASSERT_EQ(drain_loop(&loop), 0);
	ASSERT_EQ(taken.done == record_done && !taken.done_on, true);
	ASSERT_EQ(record.ends, 0);
	finish_pool(loop.pool);
	finish_pool(work);
}

Test(done_on_shutdown, shutdown_now_on_the_loop_makes_the_calls_and_later_ones_stay_at_home)
{
	struct record early = { 0 }, late = { 0 };
	struct chime_task taken = { 0 };

	OPEN_LOOP(&loop, 0);
	work = POOL(.clock = CHIME_CLOCK_MANUAL, .max_workers = 1);
	SEND(RECORDED(&early));
	SEND(RECORDED(&late), .delay = 1);
	advance(work, 0);
	ASSERT_EQ(chime_shutdown_now(loop.pool, keep_task, &taken), 0);
	ASSERT_EQ(!taken.run, true);
	ASSERT_ENDED(&early, CHIME_COMPLETED, 1);
	ASSERT_EQ(is_this_thread(early.done_thread), true);
	ASSERT_EQ(chime_run(loop.pool, 0, 0), -ESHUTDOWN);
	finish_pool(loop.pool);
	advance(work, 1);
	ASSERT_ENDED(&late, CHIME_COMPLETED, 1);
	ASSERT_EQ(pthread_equal(late.done_thread, late.run_thread), true);
	finish_pool(work);
}

Test(done_on_shutdown, a_target_does_not_terminate_during_a_call)
{
	struct chime_pool *target = POOL(.max_workers = 1);
	struct gate gate = { 0 };
	struct record record = { .done_gate = &gate };

	work = MANUAL_POOL(0);
	SCHEDULE(work, RECORDED(&record), .done_on = target);
	finish_pool(work);
	EVENTUALLY(gate.arrived);
	ASSERT_EQ(chime_shutdown_now(target, NULL, NULL), 0);
	ASSERT_EQ(chime_await_termination(target, CHIME_MS), -ETIMEDOUT);
	gate_open(&gate);
	finish_pool(target);
	ASSERT_ENDED(&record, CHIME_DROPPED, 0);
}

/* ---- After the loop has gone --------------------------------------------- */

static atomic_int inside, overlaps, replies;

static void reply(void *unused, chime_id id, enum chime_state end, int result)
{
	(void)unused, (void)id, (void)end, (void)result;
	overlaps += inside++ > 0;
	pause_for(20 * CHIME_US);
	inside--;
	replies++;
}

Test(done_on_shutdown, calls_for_a_loop_that_is_destroyed_do_not_overlap)
{
	struct chime_pool *target = MANUAL_POOL();
	struct chime_pool *pools[] = { POOL(.core_workers = 2), POOL(.core_workers = 2) };

	for (int i = 0; i < 400; i++)
		SCHEDULE(pools[i % 2], do_nothing, NULL, reply, .delay = i * 50 * CHIME_US,
			 .done_on = target);
	ASSERT_EQ(chime_destroy(target), 0);
	EVENTUALLY(replies >= 200);
	finish_pool(pools[0]);
	finish_pool(pools[1]);
	ASSERT_EQ(replies, 400);
	ASSERT_EQ(overlaps, 0);
}

static atomic_bool work_is_destroyed;

static void *destroy_work(void *unused)
{
	work_is_destroyed = !chime_destroy(work);
	return unused;
}

Test(done_on_shutdown, a_call_that_waits_behind_another_holds_up_only_its_pool_s_destruction)
{
	struct chime_pool *target = MANUAL_POOL(), *other = POOL(.max_workers = 1);
	struct gate gate = { 0 };
	struct record first = { .done_gate = &gate }, second = { 0 };
	chime_id ids[2];
	pthread_t destroyer;

	work = MANUAL_POOL(0);
	ids[0] = SCHEDULE(other, RECORDED(&first), .delay = HOUR, .done_on = target);
	ids[1] = SCHEDULE(work, RECORDED(&second), .delay = HOUR, .done_on = target);
	finish_pool(target);
	ASSERT_EQ(chime_reset(other, ids[0], 0), 0);
	EVENTUALLY(gate.arrived);
	ASSERT_EQ(chime_cancel_sync(work, ids[1]), 0);
	destroyer = start_thread(destroy_work, NULL);
	linger();
	ASSERT_EQ(second.ends + work_is_destroyed, 0);
	gate_open(&gate);
	join_thread(destroyer);
	ASSERT_ENDED(&second, CHIME_CANCELLED, 0);
	finish_pool(other);
}

static int run_until_stopped(struct record *unused)
{
	(void)unused;
	return chime_sleep(CHIME_FOREVER);
}

static void destroy_work_from_done(struct record *unused)
{
	destroy_work(unused);
}

Test(done_on_shutdown, a_call_that_the_loop_s_destruction_makes_may_destroy_the_other_pool)
{
	struct chime_pool *target = MANUAL_POOL();
	struct record handed_over = { .on_end = destroy_work_from_done },
		      late = { .action = run_until_stopped };

	work = POOL(.max_workers = 1);
	SCHEDULE(work, RECORDED(&handed_over), .done_on = target);
	SCHEDULE(work, RECORDED(&late), .done_on = target);
	EVENTUALLY(late.runs);
	finish_pool(target);
	ASSERT_EQ(work_is_destroyed, true);
	ASSERT_ENDED(&late, CHIME_FAILED, 1);
}

/* ---- Every order --------------------------------------------------------- */

/* A pool goes through some of these, in this order, and always through the last. */
enum step {
	SHUTDOWN,
	SHUTDOWN_NOW,
	DESTROY,
	STEPS
};

static void take_step(struct chime_pool *pool, enum step step)
{
	if (step == SHUTDOWN)
		ASSERT_EQ(chime_shutdown(pool, 0), 0);
	else if (step == SHUTDOWN_NOW)
		ASSERT_THAT(chime_shutdown_now(pool, NULL, NULL), >=, 0);
	else
		ASSERT_EQ(chime_destroy(pool), 0);
}

/* One that has been handed over, one that is running, and the four kinds that are pending. */
static void send_one_of_each(struct record *records, struct chime_pool *target)
{
	records[1].action = run_until_stopped;
	SCHEDULE(work, RECORDED(&records[0]), .done_on = target);
	SCHEDULE(work, RECORDED(&records[1]), .done_on = target);
	EVENTUALLY(records[1].runs);
	SCHEDULE(work, RECORDED(&records[2]), .done_on = target);
	SCHEDULE(work, RECORDED(&records[3]), .delay = HOUR, .done_on = target);
	SCHEDULE(work, RECORDED(&records[4]), .period = HOUR, .done_on = target);
	SCHEDULE(work, RECORDED(&records[5]), .delay = CHIME_FOREVER, .done_on = target);
}

/* Bit n of @order says whose the nth step is. A bit of @skipped leaves out a pool's step. */
static void stop_in_order(struct chime_pool *target, unsigned int order, unsigned int skipped)
{
	struct record records[6] = { 0 };
	struct chime_pool *pools[2] = { work = POOL(.max_workers = 1), target };
	enum step next[2] = { SHUTDOWN, SHUTDOWN };

	send_one_of_each(records, target);
	for (int n = 0; n < 2 * STEPS; n++) {
		const unsigned int whose = order >> n & 1;
		const enum step step = next[whose]++;

		if (step == DESTROY || !(skipped >> (whose * DESTROY + step) & 1))
			take_step(pools[whose], step);
	}
	ASSERT_ENDED(&records[0], CHIME_COMPLETED, 1);
	ASSERT_ENDED(&records[1], CHIME_FAILED, 1);
	for (int i = 2; i < COUNT_OF(records); i++)
		ASSERT_ENDED(&records[i], CHIME_DROPPED, 0);
}

static void stop_in_every_order(int32_t workers)
{
	for (unsigned int order = 0; order < 1 << 2 * STEPS; order++)
		for (unsigned int skipped = 0; skipped < 1 << 2 * DESTROY; skipped++)
			if (__builtin_popcount(order) == STEPS)
				stop_in_order(POOL(.max_workers = workers), order, skipped);
}

Test(done_on_shutdown, in_every_order_a_loop_s_calls_are_made_once)
{
	stop_in_every_order(CHIME_ZERO);
}

Test(done_on_shutdown, in_every_order_the_calls_of_a_target_with_workers_are_made_once)
{
	stop_in_every_order(1);
}

/* ---- Races --------------------------------------------------------------- */

#define ROUNDS 200
#define TASKS 40

static atomic_int late_wakes;

static void note_wake(void *is_destroyed)
{
	late_wakes += *(atomic_bool *)is_destroyed;
}

Test(done_on_shutdown, a_loop_that_is_destroyed_as_results_arrive_is_not_touched_afterwards)
{
	static atomic_bool is_destroyed[ROUNDS];
	static atomic_int ends[ROUNDS][TASKS];

	work = POOL(.core_workers = 2);
	for (int round = 0; round < ROUNDS; round++) {
		struct chime_pool *target = POOL(.max_workers = CHIME_ZERO, .wake = note_wake,
						 .context = &is_destroyed[round]);

		for (int i = 0; i < TASKS; i++) {
			SCHEDULE(work, do_nothing, &ends[round][i], count_done,
				 .delay = i * CHIME_US * (round % 8), .done_on = target);
			ASSERT_THAT(chime_run(target, 0, 0), >=, 0);
			ASSERT_THAT(chime_before_wait(target), >=, 0);
		}
		ASSERT_EQ(chime_destroy(target), 0);
		is_destroyed[round] = true;
	}
	finish_pool(work);
	ASSERT_EQ(late_wakes, 0);
	for (int i = 0; i < ROUNDS * TASKS; i++)
		ASSERT_EQ(ends[i / TASKS][i % TASKS], 1);
}

static atomic_int sent, returned;

static void *send_until_refused(void *unused)
{
	while (sent < 100 * TASKS &&
	       TRY_SCHEDULE(work, do_nothing, &returned, count_done, .done_on = loop.pool) > 0)
		sent++;
	return unused;
}

Test(done_on_shutdown, a_task_that_races_with_the_loop_s_shutdown_is_refused_or_comes_back)
{
	work = POOL(.core_workers = 1);
	for (int round = 0; round < ROUNDS / 8; round++) {
		pthread_t sender;
		int calls;

		OPEN_LOOP(&loop, 0);
		sent = returned = 0;
		sender = start_thread(send_until_refused, NULL);
		sleep_in_loop(&loop);
		ASSERT_EQ(chime_shutdown(loop.pool, 0), 0);
		calls = drain_loop(&loop);
		join_thread(sender);
		ASSERT_EQ(calls, sent);
		ASSERT_EQ(returned, sent);
		finish_pool(loop.pool);
	}
	finish_pool(work);
}
