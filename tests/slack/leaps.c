/* SPDX-License-Identifier: MIT */
/*
 * A whole pool, whose clock leaps while the processor's counter does not. To the library that is a
 * counter which stood still, or restarted where it had been.
 */
#include <time.h>

#include "support/support.h"

SUITE(slack_leaps);

static _Atomic time_t shifts[CLOCK_BOOTTIME + 1]; /* [any] seconds */

int __real_clock_gettime(clockid_t clock, struct timespec *now);
int __wrap_clock_gettime(clockid_t clock, struct timespec *now);

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
	const int err = __real_clock_gettime(clock, now);

	if (clock >= 0 && clock < COUNT_OF(shifts))
		now->tv_sec += shifts[clock == CLOCK_MONOTONIC_COARSE ? CLOCK_MONOTONIC : clock];
	return err;
}

static void leap_between_calls(enum chime_clock clock, clockid_t kernel_clock)
{
	struct chime_pool *pool =
		POOL(.clock = clock, .max_workers = CHIME_ZERO, .slack = CHIME_MS);

	for (int i = 0; i < 100; i++) {
		chime_id id;
		int64_t before;

		accepted(chime_after(pool, HOUR, do_nothing, NULL));
		shifts[kernel_clock] += 2 * HOUR / CHIME_SEC;
		before = chime_now(pool);
		id = accepted(chime_after(pool, HOUR, do_nothing, NULL));
		ASSERT_THAT(status_of(pool, id).deadline, >=, before + HOUR);
		ASSERT_EQ(chime_run(pool, 0, 0), 1);

		shifts[kernel_clock]++;
		before = chime_now(pool);
		ASSERT_EQ(chime_reset(pool, id, HOUR), 0);
		ASSERT_THAT(status_of(pool, id).deadline, >=, before + HOUR);
		ASSERT_EQ(chime_cancel(pool, id), 0);
	}
	finish_pool(pool);
}

Test(slack_leaps, a_delay_counts_from_after_a_leap_of_the_monotonic_clock)
{
	leap_between_calls(CHIME_CLOCK_MONOTONIC, CLOCK_MONOTONIC);
}

Test(slack_leaps, a_delay_counts_from_after_a_suspend)
{
	leap_between_calls(CHIME_CLOCK_BOOTTIME, CLOCK_BOOTTIME);
}

Test(slack_leaps, a_delay_counts_from_after_a_step_of_the_wall_clock)
{
	leap_between_calls(CHIME_CLOCK_REALTIME, CLOCK_REALTIME);
}
