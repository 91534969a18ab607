/* SPDX-License-Identifier: MIT */
/* The limits that are cheap to reach. full_size.c has the others. */
#include "support/process.h"

#include <limits.h>

SUITE(limits);

Test(limits, too_many_workers_is_einval)
{
	struct chime_pool *pool = POOL(.core_workers = 1, .max_workers = CHIME_WORKERS_MAX);

	ASSERT_THAT(CHIME_WORKERS_MAX, >=, 4096);
	ASSERT_EQ(try_create((struct chime_config){ .core_workers = CHIME_WORKERS_MAX }), 0);
	ASSERT_EQ(try_create((struct chime_config){ .core_workers = CHIME_WORKERS_MAX + 1 }),
		  -EINVAL);
	ASSERT_EQ(try_create((struct chime_config){ .max_workers = CHIME_WORKERS_MAX + 1 }),
		  -EINVAL);
	ASSERT_EQ(chime_resize(pool, 1, CHIME_WORKERS_MAX + 1), -EINVAL);
	ASSERT_EQ(chime_resize(pool, INT_MAX, INT_MAX), -EINVAL);
	exercise(pool);
	finish_pool(pool);
}

static struct gate all_have_scheduled;
static atomic_int runs_of_crowd;

static void *schedule_and_stay(void *pool)
{
	chime_after(pool, CHIME_MS, count_run, &runs_of_crowd);
	gate_pass(&all_have_scheduled);
	chime_submit(pool, count_run, &runs_of_crowd);
	return NULL;
}

Test(limits, over_a_thousand_threads_can_schedule_at_once)
{
	struct chime_pool *pool = POOL(.max_workers = 2, .shards = CHIME_SHARDS_MAX);
	pthread_t threads[1100];

	for (int i = 0; i < COUNT_OF(threads); i++)
		threads[i] = start_thread(schedule_and_stay, pool);
	EVENTUALLY(all_have_scheduled.arrived == COUNT_OF(threads));
	gate_open(&all_have_scheduled);
	for (int i = 0; i < COUNT_OF(threads); i++)
		join_thread(threads[i]);
	EVENTUALLY(runs_of_crowd == 2 * COUNT_OF(threads));
	finish_pool(pool);
}

/* A process has only so many thread keys, so a pool must not take one. */
Test(limits, more_pools_than_thread_keys_can_live_at_once)
{
	struct chime_pool *pools[PTHREAD_KEYS_MAX + 1];
	atomic_int runs = 0;

	for (int i = 0; i < COUNT_OF(pools); i++) {
		pools[i] = MANUAL_POOL();
		accepted(chime_after(pools[i], 1, count_run, &runs));
	}
	for (int i = 0; i < COUNT_OF(pools); i++) {
		advance(pools[i], 1);
		ASSERT_EQ(runs, i + 1);
		finish_pool(pools[i]);
	}
}
