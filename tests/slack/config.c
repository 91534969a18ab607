/* SPDX-License-Identifier: MIT */
/* Which values of a pool's .slack are taken, and where it has no effect. */
#include <stdlib.h>
#include <string.h>

#include "support/support.h"

SUITE(slack_config);

/* Where struct chime_config ends in 0.1.0. */
#define FIRST_SIZE (offsetof(struct chime_config, terminated) + sizeof(void (*)(void *)))

Test(slack_config, below_chime_zero_is_refused)
{
	ASSERT_EQ(try_create((struct chime_config){ .slack = CHIME_ZERO - 1 }), -EINVAL);
	ASSERT_EQ(try_create((struct chime_config){ .slack = INT64_MIN }), -EINVAL);
	ASSERT_EQ(try_create((struct chime_config){ .slack = CHIME_ZERO }), 0);
}

Test(slack_config, with_spin_it_is_refused_unless_either_is_zero)
{
	ASSERT_EQ(try_create((struct chime_config){ .slack = 1, .spin = 1 }), -EINVAL);
	ASSERT_EQ(try_create((struct chime_config){ .slack = HOUR, .spin = CHIME_US }), -EINVAL);
	ASSERT_EQ(try_create((struct chime_config){ .slack = CHIME_ZERO, .spin = CHIME_US }), 0);
	ASSERT_EQ(try_create((struct chime_config){ .slack = CHIME_MS, .spin = CHIME_ZERO }), 0);
}

Test(slack_config, the_largest_slack_and_delays_do_not_wrap)
{
	static const int64_t delays[] = { HOUR, CHIME_FOREVER - 1, CHIME_FOREVER };
	struct chime_pool *pool = POOL(.slack = CHIME_FOREVER);
	atomic_int runs = 0;

	for (int i = 0; i < COUNT_OF(delays); i++) {
		const chime_id id = accepted(chime_after(pool, delays[i], count_run, &runs));

		ASSERT_THAT(status_of(pool, id).deadline, >=, delays[i]);
		accepted(chime_at(pool, CHIME_FOREVER - i, count_run, &runs));
	}
	linger();
	finish_pool(pool);
	ASSERT_EQ(runs, 0);
}

Test(slack_config, the_manual_clock_ignores_it)
{
	static const int32_t workers[] = { CHIME_ZERO, 1 };

	for (int i = 0; i < COUNT_OF(workers); i++) {
		struct chime_pool *pool =
			POOL(.clock = CHIME_CLOCK_MANUAL, .max_workers = workers[i], .slack = HOUR);
		struct record record = { .pool = pool };
		const chime_id id = SCHEDULE(pool, RECORDED(&record), .delay = 5, .period = 10);

		ASSERT_EQ(status_of(pool, id).deadline, 5);
		advance(pool, 4);
		ASSERT_EQ(record.runs, 0);
		advance(pool, 11);
		ASSERT_EQ(chime_reset(pool, id, 3), 0);
		advance(pool, 3);
		ASSERT_EQ(record.runs, 3);
		ASSERT_EQ(record.ran_at[0], 5);
		ASSERT_EQ(record.ran_at[1], 15);
		ASSERT_EQ(record.ran_at[2], 18);
		finish_pool(pool);
	}
}

static void assert_has_no_slack(const struct chime_config *old_config)
{
	struct chime_pool *pool = NULL;
	atomic_int runs = 0;

	ASSERT_EQ(chime_create_sized(old_config, FIRST_SIZE, &pool), 0);
	accepted(chime_after(pool, CHIME_MS, count_run, &runs));
	EVENTUALLY(runs);
	finish_pool(pool);
}

/* Once with a slack just past its end, and once with nothing there, for AddressSanitizer. */
Test(slack_config, a_program_with_the_shorter_struct_has_none)
{
	const struct chime_config config = { .spin = CHIME_US, .slack = HOUR };
	void *exact = malloc(FIRST_SIZE);

	ASSERT_EQ(offsetof(struct chime_config, slack), FIRST_SIZE);
	assert_has_no_slack(&config);
	assert_has_no_slack(memcpy(exact, &config, FIRST_SIZE));
	free(exact);
}
