/* SPDX-License-Identifier: MIT */
/* Bad arguments and stale ids. */
#include "behaviour.h"

SUITE(arguments);

#define ASSERT_REFUSED(pool, ...)                                                                  \
	ASSERT_EQ(TRY_SCHEDULE(pool, .run = do_nothing, __VA_ARGS__), -EINVAL)

static void assert_calls_by_id_fail(struct chime_pool *pool, chime_id id, int err)
{
	struct chime_status status;

	ASSERT_EQ(chime_cancel(pool, id), err);
	ASSERT_EQ(chime_cancel_sync(pool, id), err);
	ASSERT_EQ(chime_reset(pool, id, 1), err);
	ASSERT_EQ(chime_reset_at(pool, id, 1), err);
	ASSERT_EQ(chime_wait(pool, id, CHIME_FOREVER, NULL), err);
	ASSERT_EQ(chime_release(pool, id), err);
	ASSERT_EQ(chime_query(pool, id, &status), err);
}

static void assert_names_nothing(struct chime_pool *pool, chime_id id)
{
	assert_calls_by_id_fail(pool, id, -ENOENT);
}

Test(arguments, a_null_pool_is_refused)
{
	struct chime_stats stats;

	ASSERT_EQ(chime_create(NULL, NULL), -EINVAL);
	ASSERT_REFUSED(NULL, .delay = 1);
	ASSERT_EQ(chime_submit(NULL, do_nothing, NULL), -EINVAL);
	ASSERT_EQ(chime_after(NULL, 1, do_nothing, NULL), -EINVAL);
	ASSERT_EQ(chime_at(NULL, 1, do_nothing, NULL), -EINVAL);
	ASSERT_EQ(chime_every(NULL, 1, do_nothing, NULL), -EINVAL);
	assert_calls_by_id_fail(NULL, 1, -EINVAL);
	ASSERT_EQ(chime_run(NULL, 0, 0), -EINVAL);
	ASSERT_EQ(chime_fd(NULL), -EINVAL);
	ASSERT_EQ(chime_next_deadline(NULL), -EINVAL);
	ASSERT_EQ(chime_now(NULL), -EINVAL);
	ASSERT_EQ(chime_advance(NULL, 1), -EINVAL);
	ASSERT_EQ(chime_resize(NULL, 1, 1), -EINVAL);
	ASSERT_EQ(chime_set_keep_alive(NULL, 1, false), -EINVAL);
	ASSERT_EQ(chime_get_stats(NULL, &stats), -EINVAL);
	ASSERT_EQ(chime_shutdown(NULL, 0), -EINVAL);
	ASSERT_EQ(chime_shutdown_now(NULL, NULL, NULL), -EINVAL);
	ASSERT_EQ(chime_await_termination(NULL, 0), -EINVAL);
}

MANUAL_TEST(arguments, other_null_pointers_are_refused)
{
	const chime_id id = accepted(chime_after(pool, 1, do_nothing, NULL));

	ASSERT_EQ(chime_schedule(pool, NULL), -EINVAL);
	ASSERT_EQ(TRY_SCHEDULE(pool, .run = NULL), -EINVAL);
	ASSERT_EQ(chime_submit(pool, NULL, NULL), -EINVAL);
	ASSERT_EQ(chime_after(pool, 1, NULL, NULL), -EINVAL);
	ASSERT_EQ(chime_at(pool, 1, NULL, NULL), -EINVAL);
	ASSERT_EQ(chime_every(pool, 1, NULL, NULL), -EINVAL);
	ASSERT_EQ(chime_query(pool, id, NULL), -EINVAL);
	ASSERT_EQ(chime_get_stats(pool, NULL), -EINVAL);
	finish_pool(pool);
}

MANUAL_TEST(arguments, task_fields_out_of_range_are_refused)
{
	ASSERT_REFUSED(pool, .period = -1);
	ASSERT_REFUSED(pool, .delay = 1, .slack = -1);
	ASSERT_REFUSED(pool, .delay = 1, .jitter = -1);
	ASSERT_REFUSED(pool, .priority = CHIME_PRIORITY_MAX + 1);
	ASSERT_REFUSED(pool, .priority = CHIME_PRIORITY_MIN - 1);
	ASSERT_REFUSED(pool, .priority = INT32_MIN);
	ASSERT_REFUSED(pool, .flags = CHIME_FIRST_WINS << 1);
	ASSERT_REFUSED(pool, .flags = 1U << 31);
	ASSERT_EQ(chime_every(pool, -1, do_nothing, NULL), -EINVAL);
	ASSERT_EQ(chime_every(pool, 0, do_nothing, NULL), -EINVAL);
	ASSERT_EQ(stats_of(pool).accepted, 0);
	finish_pool(pool);
}

MANUAL_TEST(arguments, combinations_that_make_no_sense_are_refused)
{
	ASSERT_REFUSED(pool, .period = 1, .flags = CHIME_REUSABLE);
	ASSERT_REFUSED(pool, .delay = 1, .flags = CHIME_FIXED_DELAY);
	ASSERT_REFUSED(pool, .delay = 1, .flags = CHIME_SKIP_MISSED);
	ASSERT_REFUSED(pool, .period = 1, .flags = CHIME_FIXED_DELAY | CHIME_SKIP_MISSED);
	ASSERT_REFUSED(pool, .delay = 1, .flags = CHIME_IGNORE_FAILURE);
	finish_pool(pool);
}

MANUAL_TEST(arguments, a_refused_task_gets_no_callback)
{
	struct record record = { 0 };

	ASSERT_EQ(TRY_SCHEDULE(pool, RECORDED(&record), .period = -1), -EINVAL);
	advance(pool, HOUR);
	finish_pool(pool);
	ASSERT_EQ(record.runs + record.ends, 0);
}

MANUAL_TEST(arguments, an_unknown_shutdown_flag_leaves_the_pool_open)
{
	ASSERT_EQ(chime_shutdown(pool, CHIME_KEEP_PERIODIC << 1), -EINVAL);
	ASSERT_EQ(stats_of(pool).phase, CHIME_ACCEPTING);
	finish_pool(pool);
}

Test(arguments, calls_for_another_kind_of_pool_are_refused)
{
	struct chime_pool *with = POOL(.max_workers = 1), *without = bare_pool();

	ASSERT_EQ(chime_run(with, 0, 0), -EINVAL);
	ASSERT_EQ(chime_fd(with), -EINVAL);
	ASSERT_EQ(chime_resize(without, 1, 1), -EINVAL);
	ASSERT_EQ(chime_set_keep_alive(without, 1, false), -EINVAL);
	finish_pool(with);
	finish_pool(without);
}

MANUAL_TEST(arguments, ids_that_were_never_given_name_nothing)
{
	assert_names_nothing(pool, 0);
	assert_names_nothing(pool, -EAGAIN);
	assert_names_nothing(pool, INT64_MIN);
	assert_names_nothing(pool, INT64_MAX);
	for (int bit = 0; bit < 63; bit++)
		assert_names_nothing(pool, INT64_C(1) << bit);
	finish_pool(pool);
}

MANUAL_TEST(arguments, an_id_with_one_bit_wrong_names_nothing)
{
	const chime_id id = SCHEDULE(pool, .run = do_nothing, .delay = 5, .flags = CHIME_KEEP);

	for (int bit = 0; bit < 64; bit++)
		assert_names_nothing(pool, (chime_id)(id ^ (UINT64_C(1) << bit)));
	ASSERT_EQ(status_of(pool, id).deadline, 5);
	finish_pool(pool);
}

MANUAL_TEST(arguments, a_stale_id_never_reaches_a_later_task)
{
	chime_id stale[500];
	atomic_int runs = 0;

	for (int i = 0; i < COUNT_OF(stale); i++) {
		stale[i] = accepted(chime_after(pool, 1, do_nothing, NULL));
		if (i % 2)
			ASSERT_EQ(chime_cancel(pool, stale[i]), 0);
	}
	advance(pool, 1);
	for (int i = 0; i < COUNT_OF(stale); i++)
		SCHEDULE(pool, .run = count_run, .arg = &runs, .delay = 5, .flags = CHIME_KEEP);
	for (int i = 0; i < COUNT_OF(stale); i++)
		assert_names_nothing(pool, stale[i]);
	advance(pool, 5);
	ASSERT_EQ(runs, COUNT_OF(stale));
	finish_pool(pool);
}

MANUAL_TEST(arguments, an_id_may_be_passed_after_termination)
{
	const chime_id id = accepted(chime_after(pool, 1, do_nothing, NULL));

	ASSERT_EQ(chime_shutdown_now(pool, NULL, NULL), 1);
	ASSERT_EQ(chime_await_termination(pool, PATIENCE), 0);
	assert_names_nothing(pool, id);
	finish_pool(pool);
}
