/* SPDX-License-Identifier: MIT */
/* Calls that race: each round must come out as one of the orders in which they could be made. */
#include "behaviour.h"

#include <stdlib.h>

SUITE(races);

#define ROUNDS 150

static struct chime_pool *ready_pool(void)
{
	return POOL(.core_workers = 2, .flags = CHIME_PRESTART);
}

static enum verb either_shutdown(int round)
{
	return round % 2 ? CALL_SHUTDOWN : CALL_SHUTDOWN_NOW;
}

static void assert_terminates(struct chime_pool *pool)
{
	ASSERT_EQ(chime_await_termination(pool, PATIENCE), 0);
	finish_pool(pool);
}

Test(races, a_periodic_task_is_reset_cancelled_and_shut_down_at_once)
{
	for (int round = 0; round < ROUNDS; round++) {
		struct chime_pool *pool = ready_pool();
		struct record record = { 0 };
		const chime_id id = SCHEDULE(pool, RECORDED(&record), .period = 30 * CHIME_US,
					     .flags = CHIME_KEEP | CHIME_FIXED_DELAY);
		struct call calls[] = {
			CALL(CALL_CANCEL, .pool = pool, .id = id),
			CALL(CALL_RESET, .pool = pool, .id = id, .time = round % 3 ? 0 : HOUR),
			CALL(CALL_WAIT, .pool = pool, .id = id, .time = CHIME_FOREVER),
			CALL(either_shutdown(round), .pool = pool),
		};

		race_calls(calls, COUNT_OF(calls), round);
		assert_terminates(pool);
		ASSERT_EQ(record.ends, 1);
		ASSERT_EQ(calls[2].result, record.end);
		ASSERT_EQ(record.end == CHIME_CANCELLED || record.end == CHIME_DROPPED, true);
		if (calls[0].result != -EBUSY)
			ASSERT_EQ(calls[0].result, record.end == CHIME_CANCELLED ? 0 : -ENOENT);
		ASSERT_EQ(calls[1].result == 0 || calls[1].result == -ENOENT ||
				  calls[1].result == -ESHUTDOWN,
			  true);
	}
}

Test(races, a_kept_task_is_dropped_from_a_full_queue_as_it_is_cancelled_and_waited_for)
{
	struct chime_pool *pool =
		MANUAL_POOL(.queue_capacity = 1, .on_full = CHIME_FULL_DROP_OLDEST);

	for (int round = 0; round < ROUNDS; round++) {
		struct record record = { 0 };
		const chime_id id = SCHEDULE(pool, RECORDED(&record), .flags = CHIME_KEEP);
		struct call calls[] = {
			CALL(CALL_CANCEL_SYNC, .pool = pool, .id = id),
			CALL(CALL_WAIT, .pool = pool, .id = id, .time = CHIME_FOREVER),
			CALL(CALL_SCHEDULE, .pool = pool, .task.run = do_nothing),
		};

		race_calls(calls, COUNT_OF(calls), round);
		ASSERT_ENDED(&record, calls[0].result ? CHIME_DROPPED : CHIME_CANCELLED, 0);
		ASSERT_EQ(calls[1].result, record.end);
		ASSERT_EQ(chime_release(pool, id), 0);
		ASSERT_EQ(chime_run(pool, 0, 0), calls[2].result > 0);
	}
	finish_pool(pool);
}

/* Schedules @task over and over, at about the time when the only worker gives up. */
static void assert_never_stranded(struct chime_config config, struct chime_task task)
{
	struct chime_pool *pool = make_pool(&config);
	unsigned int seed = 1;

	task.run = do_nothing;
	task.flags = CHIME_KEEP;
	for (int round = 0; round < 2 * ROUNDS; round++) {
		const chime_id id = accepted(chime_schedule(pool, &task));

		ASSERT_EQ(chime_wait(pool, id, PATIENCE, NULL), CHIME_COMPLETED);
		spin_for(random_below(&seed, 100 * CHIME_US));
	}
	ASSERT_EQ(stats_of(pool).peak_workers, 1);
	finish_pool(pool);
}

Test(races, the_last_worker_retires_as_a_task_arrives)
{
	struct chime_config config = { .core_workers = CHIME_ZERO, .keep_alive = 30 * CHIME_US };

	assert_never_stranded(config, TASK(.delay = 0));
	assert_never_stranded(config, TASK(.delay = 10 * CHIME_US));
	config.keep_alive = CHIME_ZERO;
	config.queue_capacity = CHIME_ZERO;
	config.on_full = CHIME_FULL_BLOCK;
	assert_never_stranded(config, TASK(.delay = 0));
}

Test(races, the_only_worker_goes_to_sleep_as_a_task_arrives)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	unsigned int seed = 1;
	atomic_int runs = 0;

	accepted(chime_after(pool, HOUR, do_nothing, NULL));
	for (int round = 1; round <= 20 * ROUNDS; round++) {
		const int64_t until = real_now() + 100 * CHIME_US;

		SCHEDULE(pool, .run = count_run, .arg = &runs, .delay = round % 2);
		/* A sleep here would always come too late for the race. */
		while (runs < round && real_now() < until)
			continue;
		EVENTUALLY(runs == round);
		spin_for(random_below(&seed, 2 * CHIME_US));
	}
	finish_pool(pool);
}

Test(races, a_task_that_meets_a_shutdown_is_refused_run_or_dropped)
{
	for (int round = 0; round < ROUNDS; round++) {
		struct chime_pool *pool =
			round % 4 < 2 ? ready_pool() : POOL(.core_workers = CHIME_ZERO);
		struct record records[3] = { 0 };
		struct call calls[] = {
			CALL(CALL_SCHEDULE, .pool = pool, .task = { RECORDED(&records[0]) }),
			CALL(CALL_SCHEDULE, .pool = pool,
			     .task = { RECORDED(&records[1]), .delay = 1, .priority = 1 }),
			CALL(CALL_SCHEDULE, .pool = pool,
			     .task = { RECORDED(&records[2]), .delay = HOUR, .period = 1 }),
			CALL(either_shutdown(round), .pool = pool),
		};

		race_calls(calls, COUNT_OF(calls), round);
		assert_terminates(pool);
		for (int i = 0; i < COUNT_OF(records); i++) {
			ASSERT_EQ(records[i].ends, calls[i].result != -ESHUTDOWN);
			ASSERT_EQ(records[i].runs, records[i].end == CHIME_COMPLETED);
			if (i < 2 && calls[3].verb == CALL_SHUTDOWN)
				ASSERT_EQ(records[i].runs, records[i].ends);
		}
	}
}

Test(races, shutdowns_and_the_last_cancel_terminate_the_pool_once)
{
	for (int round = 0; round < ROUNDS; round++) {
		struct tally tally = { 0 };
		struct chime_pool *pool =
			POOL(TALLIED(&tally), .max_workers = round % 2 ? 1 : CHIME_ZERO);
		struct call calls[] = {
			CALL(CALL_CANCEL, .pool = pool,
			     .id = accepted(chime_after(pool, HOUR, do_nothing, NULL))),
			CALL(CALL_SHUTDOWN_NOW, .pool = pool),
			CALL(round % 3 ? CALL_SHUTDOWN : CALL_SHUTDOWN_NOW, .pool = pool),
			CALL(CALL_AWAIT, .pool = pool, .time = CHIME_FOREVER),
		};

		race_calls(calls, COUNT_OF(calls), round);
		ASSERT_EQ((calls[0].result == 0) + calls[1].result + calls[2].result, 1);
		ASSERT_EQ(calls[3].result, 0);
		ASSERT_EQ(tally.terminations, 1);
		finish_pool(pool);
		ASSERT_EQ(tally.terminations, 1);
		ASSERT_EQ(tally.stops, tally.starts);
	}
}

Test(races, a_reset_that_succeeds_beats_the_expiry)
{
	struct chime_pool *pool = ready_pool();
	unsigned int seed = 1;

	for (int round = 0; round < 20 * ROUNDS; round++) {
		struct record record = { 0 };
		const chime_id id = SCHEDULE(pool, RECORDED(&record), .delay = 5 * CHIME_US);

		spin_for(random_below(&seed, 60 * CHIME_US));
		if (chime_reset(pool, id, HOUR) == 0) {
			ASSERT_EQ(chime_cancel(pool, id), 0);
			ASSERT_ENDED(&record, CHIME_CANCELLED, 0);
		} else {
			ASSERT_THAT(chime_cancel_sync(pool, id), !=, 0);
			ASSERT_ENDED(&record, CHIME_COMPLETED, 1);
		}
	}
	finish_pool(pool);
}

/* Plain memory, so that only the pool can make each side's writes visible to the other. */
struct parcel {
	int sent, echoed, ends;
};

static int echo(void *arg)
{
	struct parcel *parcel = arg;

	parcel->echoed = parcel->sent;
	return 0;
}

static void count_end(void *arg, chime_id id, enum chime_state end, int result)
{
	(void)id;
	(void)end;
	(void)result;
	((struct parcel *)arg)->ends++;
}

Test(races, after_a_cancel_that_is_not_busy_the_argument_can_be_read_and_freed)
{
	struct chime_pool *pool = ready_pool();
	unsigned int seed = 1;

	for (int round = 1; round <= 20 * ROUNDS; round++) {
		struct parcel *parcel = malloc(sizeof(*parcel));
		chime_id id;
		int result;

		*parcel = (struct parcel){ .sent = round };
		id = SCHEDULE(pool, .run = echo, .done = count_end, .arg = parcel,
			      .delay = round % 2);
		spin_for(random_below(&seed, 40 * CHIME_US));
		result = chime_cancel(pool, id);
		if (result == -EBUSY)
			result = chime_cancel_sync(pool, id);
		ASSERT_EQ(parcel->ends, 1);
		ASSERT_EQ(parcel->echoed, result == 0 ? 0 : round);
		free(parcel);
	}
	finish_pool(pool);
}

Test(races, of_two_cancels_and_of_two_releases_one_wins)
{
	struct chime_pool *pool = ready_pool();

	for (int round = 0; round < ROUNDS; round++) {
		struct record record = { 0 };
		const chime_id id =
			SCHEDULE(pool, RECORDED(&record), .delay = HOUR, .flags = CHIME_KEEP);
		struct call calls[4];

		for (int i = 0; i < COUNT_OF(calls); i++)
			calls[i] = CALL(i % 2 ? CALL_RELEASE : CALL_CANCEL_SYNC, .pool = pool,
					.id = id);
		race_calls(calls, COUNT_OF(calls), round);
		ASSERT_EQ((calls[0].result == 0) + (calls[2].result == 0), 1);
		ASSERT_EQ(calls[1].result + calls[3].result, -ENOENT);
		ASSERT_ENDED(&record, CHIME_CANCELLED, 0);
		ASSERT_EQ(chime_wait(pool, id, 0, NULL), -ENOENT);
	}
	finish_pool(pool);
}

Test(races, a_blocked_caller_meets_room_and_a_shutdown_at_once)
{
	for (int round = 0; round < ROUNDS; round++) {
		struct chime_pool *pool =
			POOL(.max_workers = 1, .queue_capacity = 1, .on_full = CHIME_FULL_BLOCK);
		struct gate gate = { 0 };
		struct record record = { 0 };
		struct call calls[] = {
			CALL(CALL_SCHEDULE, .pool = pool, .task = { RECORDED(&record) }),
			CALL(CALL_CANCEL, .pool = pool),
			CALL(either_shutdown(round), .pool = pool),
		};

		occupy_workers(pool, &gate, 1);
		calls[1].id = accepted(chime_submit(pool, do_nothing, NULL));
		race_calls(calls, COUNT_OF(calls), round);
		gate_open(&gate);
		assert_terminates(pool);
		ASSERT_EQ(record.ends, calls[0].result != -ESHUTDOWN);
	}
}

Test(races, a_pool_shrinks_and_grows_as_tasks_arrive)
{
	struct chime_pool *pool = ready_pool();

	for (int round = 0; round < ROUNDS; round++) {
		atomic_int runs = 0;
		struct call calls[] = {
			CALL(CALL_SCHEDULE, .pool = pool,
			     .task = { .run = count_run, .arg = &runs }),
			CALL(CALL_SCHEDULE, .pool = pool,
			     .task = { .run = count_run, .arg = &runs, .delay = 50 * CHIME_US }),
			CALL(CALL_RESIZE, .pool = pool, .number = round % 2 ? 1 : 4),
		};

		race_calls(calls, COUNT_OF(calls), round);
		EVENTUALLY(runs == 2);
	}
	ASSERT_THAT(stats_of(pool).peak_workers, <=, 4);
	finish_pool(pool);
}

Test(races, a_cancel_reaches_a_task_that_is_just_going_to_sleep)
{
	struct chime_pool *pool = ready_pool();
	unsigned int seed = 1;

	for (int round = 0; round < 5 * ROUNDS; round++) {
		struct call sleep = CALL(CALL_SLEEP, .time = PATIENCE);
		struct record record = { CALLS_IN_RUN(&sleep) };
		const chime_id id = SCHEDULE(pool, RECORDED(&record));

		spin_for(random_below(&seed, 60 * CHIME_US));
		if (chime_cancel_sync(pool, id) != 0)
			ASSERT_EQ(sleep.result, -ECANCELED);
	}
	finish_pool(pool);
}

Test(races, a_pool_is_destroyed_as_its_tasks_retry_and_its_workers_come_and_go)
{
	for (int round = 0; round < ROUNDS; round++) {
		struct tally tally = { 0 };
		struct chime_pool *pool = POOL(TALLIED(&tally), .core_workers = CHIME_ZERO,
					       .max_workers = 3, .keep_alive = CHIME_ZERO);
		struct call retry = CALL(CALL_RESET, .pool = pool, .time = round % 2 * HOUR);
		struct record retrier = { CALLS_IN_RUN(&retry) }, plain = { 0 };

		SCHEDULE(pool, RECORDED(&retrier));
		SCHEDULE(pool, RECORDED(&plain), .delay = 1);
		spin_for(round * CHIME_US);
		ASSERT_EQ(chime_destroy(pool), 0);
		ASSERT_EQ(retrier.ends + plain.ends, 2);
		ASSERT_EQ(tally.terminations, 1);
		ASSERT_EQ(tally.stops, tally.starts);
	}
}

Test(races, a_pool_is_destroyed_while_the_thread_that_shut_it_down_is_still_returning)
{
	for (int round = 0; round < 2 * ROUNDS; round++) {
		struct chime_pool *pool = round % 4 < 2 ? ready_pool() : bare_pool();
		struct call shutdown = CALL(either_shutdown(round), .pool = pool);

		start_call(&shutdown);
		ASSERT_EQ(chime_await_termination(pool, PATIENCE), 0);
		ASSERT_EQ(chime_destroy(pool), 0);
		ASSERT_EQ(finish_call(&shutdown), 0);
	}
}
