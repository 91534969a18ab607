/* SPDX-License-Identifier: MIT */
/* Making a pool: defaults, back ends, and configs that are refused. */
#include "behaviour.h"

#include <sched.h>

SUITE(create);

#define ASSERT_REFUSED(...) ASSERT_EQ(try_create((struct chime_config){ __VA_ARGS__ }), -EINVAL)

/* Asserts that the pool runs @width stuck tasks at once, and no more. Finishes the pool. */
static void assert_width(struct chime_pool *pool, int width)
{
	struct gate gate = { 0 };

	for (int i = 0; i < width + 2; i++)
		accepted(chime_submit(pool, gate_task, &gate));
	assert_arrivals(&gate, width);
	open_and_finish(&gate, pool);
}

Test(create, a_null_config_makes_a_working_pool)
{
	struct chime_pool *pool = make_pool(NULL);
	struct record record = { 0 };

	SCHEDULE(pool, RECORDED(&record), .delay = CHIME_MS);
	AWAIT_END(&record, CHIME_COMPLETED, 1);
	ASSERT_EQ(ON_THIS_THREAD(record.run_thread), false);
	finish_pool(pool);
}

Test(create, the_default_core_is_at_least_two_and_no_more_than_the_cpus)
{
	struct chime_pool *pool = POOL(.flags = CHIME_PRESTART);
	const int workers = stats_of(pool).workers;
	cpu_set_t cpus;

	ASSERT_EQ(sched_getaffinity(0, sizeof(cpus), &cpus), 0);
	ASSERT_THAT(workers, >=, 2);
	ASSERT_THAT(workers, <=, CPU_COUNT(&cpus) > 2 ? CPU_COUNT(&cpus) : 2);
	finish_pool(pool);
}

Test(create, the_default_core_is_at_most_the_maximum)
{
	assert_width(POOL(.max_workers = 1, .flags = CHIME_PRESTART), 1);
}

Test(create, the_default_maximum_is_the_core_and_at_least_one)
{
	assert_width(POOL(.core_workers = 3), 3);
	assert_width(POOL(.core_workers = CHIME_ZERO), 1);
}

Test(create, any_number_of_shards_works)
{
	const uint32_t counts[] = { 1, 2, 3, 7, 64 };

	for (int i = 0; i < COUNT_OF(counts); i++)
		assert_width(POOL(.core_workers = 3, .shards = counts[i]), 3);
}

Test(create, a_backend_in_the_config_overrides_the_environment)
{
	struct chime_pool *pool = POOL(.backend = CHIME_BACKEND_FUTEX);

	ASSERT_EQ(stats_of(pool).backend, CHIME_BACKEND_FUTEX);
	finish_pool(pool);
}

Test(create, io_uring_by_name_is_given_or_refused_and_never_swapped)
{
	const struct chime_config config = { .backend = CHIME_BACKEND_URING };
	struct chime_pool *pool = NULL;
	const int err = chime_create(&config, &pool);

	if (err == -EOPNOTSUPP && backend_under_test() != CHIME_BACKEND_URING)
		return;
	ASSERT_EQ(err, 0);
	ASSERT_EQ(stats_of(pool).backend, CHIME_BACKEND_URING);
	finish_pool(pool);
}

Test(create, a_pool_without_workers_reports_futex)
{
	struct chime_pool *pool = POOL(.max_workers = CHIME_ZERO);

	ASSERT_EQ(stats_of(pool).backend, CHIME_BACKEND_FUTEX);
	finish_pool(pool);
}

Test(create, values_below_chime_zero_are_refused)
{
	ASSERT_REFUSED(.core_workers = -2);
	ASSERT_REFUSED(.max_workers = -2);
	ASSERT_REFUSED(.keep_alive = -2);
	ASSERT_REFUSED(.queue_capacity = -2);
	ASSERT_REFUSED(.max_tasks = -2);
	ASSERT_REFUSED(.block_timeout = -2);
	ASSERT_REFUSED(.spin = -2);
	ASSERT_REFUSED(.stall_after = -2);
	ASSERT_REFUSED(.keep_alive = INT64_MIN);
}

Test(create, chime_zero_and_the_largest_numbers_are_allowed)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .keep_alive = CHIME_ZERO,
				       .spin = CHIME_ZERO, .block_timeout = CHIME_ZERO);

	assert_width(pool, 1);
	pool = POOL(.max_workers = 1, .keep_alive = INT64_MAX, .block_timeout = INT64_MAX,
		    .queue_capacity = INT64_MAX, .max_tasks = INT64_MAX);
	assert_width(pool, 1);
}

Test(create, unknown_flags_and_choices_are_refused)
{
	ASSERT_REFUSED(.flags = CHIME_GROW_ON_BLOCK << 1);
	ASSERT_REFUSED(.flags = 1U << 31);
	ASSERT_REFUSED(.on_full = CHIME_FULL_DROP_OLDEST + 1);
	ASSERT_REFUSED(.clock = CHIME_CLOCK_MANUAL + 1);
	ASSERT_REFUSED(.backend = CHIME_BACKEND_FUTEX + 1);
	ASSERT_REFUSED(.reserved = 1);
}

Test(create, a_core_above_the_maximum_is_refused)
{
	ASSERT_REFUSED(.core_workers = 3, .max_workers = 2);
	ASSERT_REFUSED(.core_workers = 1, .max_workers = CHIME_ZERO);
}

Test(create, a_stack_too_small_is_refused)
{
	ASSERT_REFUSED(.stack_size = 1);
	ASSERT_REFUSED(.stack_size = 4096);
}

Test(create, a_pool_without_workers_has_no_hand_off_and_cannot_block)
{
	ASSERT_REFUSED(.max_workers = CHIME_ZERO, .queue_capacity = CHIME_ZERO);
	ASSERT_REFUSED(.max_workers = CHIME_ZERO, .queue_capacity = 1, .on_full = CHIME_FULL_BLOCK);
}

Test(create, the_config_is_copied)
{
	struct chime_config config = { .max_workers = 1 };
	struct chime_pool *pool = make_pool(&config);

	config.max_workers = 3;
	assert_width(pool, 1);
}
