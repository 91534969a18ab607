/* SPDX-License-Identifier: MIT */
/*
 * Steps of the wall clock, and suspends. A test may not do either to its machine, so this program
 * shifts what clock_gettime() tells the library. That shows which clock a pool reads; it cannot
 * show that the kernel wakes a sleeping worker.
 */
#include "support/support.h"

#include <time.h>

SUITE(clock_steps);

#define DAY (24 * 3600)

static _Atomic time_t wall_shift, boot_shift; /* [any] seconds */

int __real_clock_gettime(clockid_t clock, struct timespec *now);
int __wrap_clock_gettime(clockid_t clock, struct timespec *now);

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
	const int err = __real_clock_gettime(clock, now);

	if (clock == CLOCK_REALTIME)
		now->tv_sec += wall_shift;
	if (clock == CLOCK_BOOTTIME)
		now->tv_sec += boot_shift;
	return err;
}

static int runs_after_jump(enum chime_clock clock, _Atomic time_t *shift)
{
	struct chime_pool *pool = POOL(.clock = clock, .max_workers = CHIME_ZERO);
	int runs;

	accepted(chime_after(pool, HOUR, do_nothing, NULL));
	*shift += DAY;
	runs = chime_run(pool, 0, 0);
	finish_pool(pool);
	return runs;
}

Test(clock_steps, only_a_realtime_pool_follows_the_wall_clock)
{
	ASSERT_EQ(runs_after_jump(CHIME_CLOCK_MONOTONIC, &wall_shift), 0);
	ASSERT_EQ(runs_after_jump(CHIME_CLOCK_BOOTTIME, &wall_shift), 0);
	ASSERT_EQ(runs_after_jump(CHIME_CLOCK_REALTIME, &wall_shift), 1);
}

Test(clock_steps, a_boottime_pool_counts_a_suspend_and_a_monotonic_one_does_not)
{
	ASSERT_EQ(runs_after_jump(CHIME_CLOCK_MONOTONIC, &boot_shift), 0);
	ASSERT_EQ(runs_after_jump(CHIME_CLOCK_BOOTTIME, &boot_shift), 1);
}

Test(clock_steps, a_step_back_makes_a_due_timer_of_a_realtime_pool_wait_again)
{
	struct chime_pool *pool = POOL(.clock = CHIME_CLOCK_REALTIME, .max_workers = CHIME_ZERO);

	for (int i = 0; i < 2; i++)
		accepted(chime_at(pool, chime_now(pool), do_nothing, NULL));
	ASSERT_EQ(chime_run(pool, 0, 1), 1);
	wall_shift -= DAY;
	ASSERT_EQ(chime_run(pool, 0, 0), 0);
	wall_shift += DAY;
	ASSERT_EQ(chime_run(pool, 0, 0), 1);
	finish_pool(pool);
}

Test(clock_steps, the_workers_of_a_monotonic_pool_ignore_steps_either_way)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct record far = { 0 };

	SCHEDULE(pool, RECORDED(&far), .delay = HOUR);
	for (time_t shift = -DAY; shift <= DAY; shift += 2 * DAY) {
		struct record near = { .pool = pool };
		const int64_t start = real_now();

		SCHEDULE(pool, RECORDED(&near), .delay = 10 * CHIME_MS);
		wall_shift = shift;
		AWAIT_END(&near, CHIME_COMPLETED, 1);
		ASSERT_THAT(near.ran_at[0] - start, >=, 10 * CHIME_MS);
	}
	ASSERT_EQ(far.runs, 0);
	finish_pool(pool);
}
