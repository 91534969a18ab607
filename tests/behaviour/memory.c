/* SPDX-License-Identifier: MIT */
/* The memory that tasks hold, as the stats report it. */
#include "behaviour.h"

SUITE(memory);

#define MANY 300000

static chime_id ids[MANY];

static void schedule_many(struct chime_pool *pool, int64_t delay)
{
	for (int i = 0; i < MANY; i++)
		ids[i] = SCHEDULE(pool, .run = do_nothing, .delay = delay);
}

static void *cancel_many(void *pool)
{
	for (int i = 0; i < MANY; i++)
		chime_cancel(pool, ids[i]);
	return NULL;
}

Test(memory, a_plain_timer_takes_at_most_64_bytes_and_a_share_of_a_chunk)
{
	struct chime_pool *pool = bare_pool();

	schedule_many(pool, HOUR);
	ASSERT_THAT(stats_of(pool).bytes / MANY, >=, 2 * sizeof(void *));
	ASSERT_THAT(stats_of(pool).bytes / MANY, <=, 72);
	finish_pool(pool);
}

static void assert_cancelling_frees(struct chime_pool *pool, int64_t delay)
{
	uint64_t peak;

	schedule_many(pool, delay);
	peak = stats_of(pool).bytes;
	on_threads(1, cancel_many, pool);
	ASSERT_THAT(stats_of(pool).bytes, <, peak / 4);
	for (int i = 0; i < MANY; i++)
		ASSERT_EQ(chime_cancel(pool, SCHEDULE(pool, .run = do_nothing, .delay = delay)), 0);
	ASSERT_THAT(stats_of(pool).bytes, <, peak / 4);
}

Test(memory, cancelled_timers_give_it_back_while_the_workers_sleep)
{
	struct chime_pool *pool = POOL(.max_workers = 1);

	accepted(chime_after(pool, HOUR, do_nothing, NULL));
	await_quiet();
	assert_cancelling_frees(pool, 2 * HOUR);
	finish_pool(pool);
}

Test(memory, cancelled_tasks_give_it_back_while_the_workers_are_stuck)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct gate gate = { 0 };

	occupy_workers(pool, &gate, 1);
	assert_cancelling_frees(pool, HOUR);
	assert_cancelling_frees(pool, 0);
	open_and_finish(&gate, pool);
}

Test(memory, resets_take_none)
{
	struct chime_pool *pool = bare_pool();
	const chime_id id = accepted(chime_after(pool, HOUR, do_nothing, NULL));
	const uint64_t before = stats_of(pool).bytes;

	for (int i = 0; i < MANY; i++)
		ASSERT_EQ(chime_reset(pool, id, HOUR - i), 0);
	ASSERT_THAT(stats_of(pool).bytes, <, before + MANY);
	finish_pool(pool);
}

Test(memory, released_outcomes_give_it_back)
{
	struct chime_pool *pool = bare_pool();
	uint64_t peak;

	for (int i = 0; i < MANY; i++)
		ids[i] = SCHEDULE(pool, .run = do_nothing, .flags = CHIME_KEEP);
	peak = stats_of(pool).bytes;
	ASSERT_EQ(chime_run(pool, 0, 0), MANY);
	for (int i = 0; i < MANY; i++)
		ASSERT_EQ(chime_release(pool, ids[i]), 0);
	ASSERT_THAT(stats_of(pool).bytes, <, peak / 4);
	finish_pool(pool);
}

Test(memory, ids_stay_stale_after_it_has_been_given_back_and_taken_again)
{
	struct chime_pool *pool = bare_pool();

	schedule_many(pool, HOUR);
	cancel_many(pool);
	for (int i = 0; i < MANY; i++)
		accepted(chime_after(pool, HOUR, do_nothing, NULL));
	for (int i = 0; i < MANY; i++)
		ASSERT_EQ(chime_cancel(pool, ids[i]), -ENOENT);
	finish_pool(pool);
}
