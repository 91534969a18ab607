/* SPDX-License-Identifier: MIT */
/* When workers start, and what they are like. */
#include "behaviour.h"

#include <string.h>

SUITE(growth);

/* The number of workers once the pool has done all that it is going to. */
static int settled_workers(struct chime_pool *pool)
{
	await_quiet();
	return stats_of(pool).workers;
}

Test(growth, each_accepted_task_starts_a_worker_up_to_the_core)
{
	for (int timers = 0; timers < 2; timers++) {
		struct chime_pool *pool = POOL(.core_workers = 3, .max_workers = 6);

		ASSERT_EQ(settled_workers(pool), 0);
		for (int i = 1; i <= 6; i++) {
			SCHEDULE(pool, .run = do_nothing, .delay = timers ? HOUR : 0);
			ASSERT_EQ(settled_workers(pool), i < 3 ? i : 3);
		}
		finish_pool(pool);
	}
}

Test(growth, prestart_starts_the_core_and_no_more)
{
	struct chime_pool *pool =
		POOL(.core_workers = 3, .max_workers = 6, .flags = CHIME_PRESTART);

	ASSERT_EQ(stats_of(pool).workers, 3);
	ASSERT_EQ(settled_workers(pool), 3);
	finish_pool(pool);
}

Test(growth, the_pool_grows_to_the_maximum_before_tasks_wait)
{
	struct chime_pool *pool = POOL(.core_workers = 1, .max_workers = 4);
	struct gate gate = { 0 };

	for (int i = 1; i <= 6; i++) {
		accepted(chime_submit(pool, gate_task, &gate));
		assert_arrivals(&gate, i < 4 ? i : 4);
		ASSERT_EQ(stats_of(pool).workers, gate.arrived);
	}
	open_and_finish(&gate, pool);
}

Test(growth, a_burst_grows_the_pool_as_far_as_it_needs)
{
	for (int timers = 0; timers < 2; timers++) {
		struct chime_pool *pool =
			POOL(.core_workers = 1, .max_workers = 8, .flags = CHIME_PRESTART);
		struct gate gate = { 0 };

		for (int i = 0; i < 8; i++)
			SCHEDULE(pool, .run = gate_task, .arg = &gate, .delay = timers * CHIME_MS);
		EVENTUALLY(gate.arrived == 8);
		open_and_finish(&gate, pool);
	}
}

Test(growth, queue_first_fills_the_core_then_the_queue_then_the_maximum)
{
	struct chime_pool *pool = POOL(.core_workers = 2, .max_workers = 4, .queue_capacity = 2,
				       .flags = CHIME_QUEUE_FIRST);
	const int workers[] = { 1, 2, 2, 2, 3, 4 }, queued[] = { 0, 0, 1, 2, 2, 2 };
	struct gate gate = { 0 };

	for (int i = 0; i < COUNT_OF(workers); i++) {
		accepted(chime_submit(pool, gate_task, &gate));
		assert_arrivals(&gate, workers[i]);
		ASSERT_EQ(stats_of(pool).workers, workers[i]);
		ASSERT_EQ(stats_of(pool).queued, queued[i]);
	}
	ASSERT_EQ(chime_submit(pool, gate_task, &gate), -EAGAIN);
	open_and_finish(&gate, pool);
}

Test(growth, queue_first_with_no_limit_stays_at_the_core_or_at_one)
{
	const int cores[] = { 1, CHIME_ZERO };

	for (int i = 0; i < COUNT_OF(cores); i++) {
		struct chime_pool *pool = POOL(.core_workers = cores[i], .max_workers = 4,
					       .flags = CHIME_QUEUE_FIRST);
		struct gate gate = { 0 };

		for (int task = 0; task < 20; task++)
			accepted(chime_submit(pool, gate_task, &gate));
		ASSERT_EQ(settled_workers(pool), 1);
		gate_open(&gate);
		await_rest(pool);
		ASSERT_EQ(stats_of(pool).peak_workers, 1);
		finish_pool(pool);
	}
}

Test(growth, n_due_tasks_start_on_n_idle_workers)
{
	struct chime_pool *pool = POOL(.core_workers = 6, .flags = CHIME_PRESTART);

	for (int round = 0; round < 30; round++) {
		const int64_t deadline = chime_now(pool) + CHIME_MS;
		struct gate gate = { 0 };

		/* All timers, all queued, or some of each; at one priority or at several. */
		for (int i = 0; i < 6; i++) {
			const bool timer = i < 3 * (round % 3);

			SCHEDULE(pool, .run = gate_task, .arg = &gate,
				 .delay = timer ? deadline : 0, .flags = timer ? CHIME_ABSOLUTE : 0,
				 .priority = round % 2 * i);
		}
		EVENTUALLY(gate.arrived == 6);
		gate_open(&gate);
		await_rest(pool);
	}
	finish_pool(pool);
}

static const struct chime_config with_room_for_a_spare[] = {
	{ .core_workers = 3, .flags = CHIME_PRESTART },
	{ .core_workers = 1, .max_workers = 3 },
	{ .core_workers = 1, .max_workers = 3, .flags = CHIME_QUEUE_FIRST },
	{ .core_workers = CHIME_ZERO, .max_workers = 3, .keep_alive = CHIME_US },
};

Test(growth, stuck_timers_delay_no_timer_that_was_pending)
{
	for (int i = 0; i < COUNT_OF(with_room_for_a_spare); i++) {
		struct chime_pool *pool = make_pool(&with_room_for_a_spare[i]);
		struct gate gate = { 0 };
		struct record record = { 0 };

		accepted(chime_after(pool, 3 * CHIME_MS, gate_task, &gate));
		accepted(chime_after(pool, 6 * CHIME_MS, gate_task, &gate));
		SCHEDULE(pool, RECORDED(&record), .delay = 9 * CHIME_MS);
		AWAIT_END(&record, CHIME_COMPLETED, 1);
		open_and_finish(&gate, pool);
	}
}

Test(growth, a_stuck_queued_task_delays_no_timer_armed_or_reset_after_it)
{
	for (int i = 0; i < 2 * COUNT_OF(with_room_for_a_spare); i++) {
		struct chime_pool *pool = make_pool(&with_room_for_a_spare[i / 2]);
		struct gate gate = { 0 };
		struct record record = { 0 };
		const chime_id parked =
			i % 2 ? SCHEDULE(pool, RECORDED(&record), .delay = CHIME_FOREVER) : 0;

		occupy_workers(pool, &gate, 1);
		if (parked)
			ASSERT_EQ(chime_reset(pool, parked, CHIME_MS), 0);
		else
			SCHEDULE(pool, RECORDED(&record), .delay = CHIME_MS);
		AWAIT_END(&record, CHIME_COMPLETED, 1);
		open_and_finish(&gate, pool);
	}
}

Test(growth, the_last_idle_worker_starts_a_spare_before_it_runs_a_task)
{
	const uint32_t flags[] = { 0, CHIME_QUEUE_FIRST };

	for (int i = 0; i < COUNT_OF(flags); i++) {
		struct chime_pool *pool =
			POOL(.core_workers = 1, .max_workers = 4, .flags = flags[i]);
		struct gate gate = { 0 };

		accepted(chime_after(pool, HOUR, do_nothing, NULL));
		ASSERT_EQ(settled_workers(pool), 1);
		occupy_workers(pool, &gate, 1);
		ASSERT_EQ(settled_workers(pool), 2);
		open_and_finish(&gate, pool);
	}
}

Test(growth, the_name_is_copied_and_begins_each_thread_name)
{
	char name[] = "%s-billing";
	struct chime_pool *pool = POOL(.name = name, .core_workers = 3);
	struct gate gate = { 0 };

	memset(name, 'x', strlen(name));
	occupy_workers(pool, &gate, 3);
	ASSERT_EQ(take_census("%s-billing").threads, 3);
	open_and_finish(&gate, pool);
}

Test(growth, a_name_too_long_for_a_thread_is_cut)
{
	struct chime_pool *pool = POOL(.name = "a-name-far-longer-than-linux-allows");
	struct gate gate = { 0 };

	occupy_workers(pool, &gate, 1);
	ASSERT_EQ(take_census("a-name-far").threads, 1);
	open_and_finish(&gate, pool);
}

static void *measure_stack(void *size)
{
	pthread_attr_t attributes;

	if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
		pthread_attr_getstacksize(&attributes, size);
		pthread_attr_destroy(&attributes);
	}
	return NULL;
}

static int measure_worker_stack(void *size)
{
	measure_stack(size);
	return 0;
}

static size_t worker_stack(uint64_t asked)
{
	struct chime_pool *pool = POOL(.stack_size = asked);
	size_t size = 0;

	accepted(chime_submit(pool, measure_worker_stack, &size));
	await_rest(pool);
	finish_pool(pool);
	return size;
}

/* So that a waiter can give a whole one to the task that it runs. */
Test(growth, a_worker_has_twice_the_stack_asked_for_or_that_of_any_thread)
{
	const size_t small = 256 << 10, large = 64 << 20;
	size_t usual = 0;

	on_threads(1, measure_stack, &usual);
	ASSERT_THAT(worker_stack(0), >=, 2 * usual);
	ASSERT_THAT(worker_stack(0), <=, 2 * usual + small);
	ASSERT_THAT(worker_stack(small), >=, 2 * small);
	ASSERT_THAT(worker_stack(small), <=, 4 * small);
	ASSERT_THAT(worker_stack(large), >=, 2 * large);
}

Test(growth, with_a_stack_that_no_thread_can_have_nothing_is_accepted)
{
	struct chime_config config = { .stack_size = UINT64_C(1) << 60 };
	struct chime_pool *pool = make_pool(&config);
	struct record record = { 0 };

	ASSERT_EQ(TRY_SCHEDULE(pool, RECORDED(&record)), -EAGAIN);
	ASSERT_EQ(TRY_SCHEDULE(pool, RECORDED(&record), .delay = 1), -EAGAIN);
	ASSERT_EQ(stats_of(pool).rejected, 2);
	finish_pool(pool);
	ASSERT_EQ(record.runs + record.ends, 0);
	config.flags = CHIME_PRESTART;
	ASSERT_EQ(chime_create(&config, &pool), -EAGAIN);
}
