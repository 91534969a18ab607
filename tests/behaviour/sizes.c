/* SPDX-License-Identifier: MIT */
/* Programs built against an older or a newer header, whose structs are shorter or longer. */
#include "behaviour.h"

#include <string.h>

SUITE(sizes);

#define UNTOUCHED 0x5a

static void assert_filled(const void *start, size_t size, unsigned char value)
{
	const unsigned char *bytes = start;

	for (size_t i = 0; i < size; i++)
		ASSERT_EQ(bytes[i], value);
}

Test(sizes, a_short_config_is_extended_with_zeros)
{
	const struct chime_config config = { .max_workers = CHIME_ZERO,
					     .keep_alive = -2,
					     .flags = ~0U };
	struct chime_pool *pool = NULL;

	ASSERT_EQ(chime_create_sized(&config, offsetof(struct chime_config, keep_alive), &pool), 0);
	ASSERT_EQ(chime_run(pool, 0, 0), 0);
	finish_pool(pool);
}

Test(sizes, a_long_config_may_not_set_unknown_fields)
{
	struct {
		struct chime_config known;
		unsigned char unknown[64];
	} config = { .known.max_workers = CHIME_ZERO };
	struct chime_pool *pool = NULL;

	for (int i = 0; i < COUNT_OF(config.unknown); i++) {
		config.unknown[i] = 1;
		ASSERT_EQ(chime_create_sized(&config.known, sizeof(config), &pool), -E2BIG);
		config.unknown[i] = 0;
	}
	ASSERT_EQ(chime_create_sized(&config.known, sizeof(config), &pool), 0);
	ASSERT_EQ(chime_run(pool, 0, 0), 0);
	finish_pool(pool);
}

MANUAL_TEST(sizes, a_short_task_is_extended_with_zeros)
{
	struct record record = { .pool = pool };
	const struct chime_task task = { RECORDED(&record), .delay = 5, .period = -1,
					 .flags = ~0U };

	ASSERT_EQ(chime_schedule_sized(pool, &task, 0), -EINVAL);
	accepted(chime_schedule_sized(pool, &task, offsetof(struct chime_task, period)));
	advance(pool, HOUR);
	ASSERT_ENDED(&record, CHIME_COMPLETED, 1);
	ASSERT_EQ(record.ran_at[0], 5);
	finish_pool(pool);
}

MANUAL_TEST(sizes, a_long_task_may_not_set_unknown_fields)
{
	struct record record = { 0 };
	struct {
		struct chime_task known;
		unsigned char unknown[64];
	} task = { .known = { RECORDED(&record) } };

	for (int i = 0; i < COUNT_OF(task.unknown); i++) {
		task.unknown[i] = 1;
		ASSERT_EQ(chime_schedule_sized(pool, &task.known, sizeof(task)), -E2BIG);
		task.unknown[i] = 0;
	}
	accepted(chime_schedule_sized(pool, &task.known, sizeof(task)));
	advance(pool, 0);
	ASSERT_ENDED(&record, CHIME_COMPLETED, 1);
	finish_pool(pool);
}

MANUAL_TEST(sizes, a_status_is_written_to_its_size_and_unknown_fields_are_zeroed)
{
	const chime_id id = accepted(chime_after(pool, 5, do_nothing, NULL));
	const size_t old_size = offsetof(struct chime_status, deadline);
	struct chime_status room[2];

	memset(room, UNTOUCHED, sizeof(room));
	ASSERT_EQ(chime_query_sized(pool, id, room, old_size), 0);
	ASSERT_EQ(room[0].state, CHIME_PENDING);
	assert_filled((char *)room + old_size, sizeof(room) - old_size, UNTOUCHED);

	ASSERT_EQ(chime_query_sized(pool, id, room, sizeof(room)), 0);
	ASSERT_EQ(room[0].deadline, 5);
	assert_filled(&room[1], sizeof(room[1]), 0);
	finish_pool(pool);
}

MANUAL_TEST(sizes, stats_are_written_to_their_size_and_unknown_fields_are_zeroed)
{
	const size_t old_size = offsetof(struct chime_stats, rejected);
	struct chime_stats room[2];

	accepted(chime_after(pool, 5, do_nothing, NULL));
	memset(room, UNTOUCHED, sizeof(room));
	ASSERT_EQ(chime_get_stats_sized(pool, room, old_size), 0);
	ASSERT_EQ(room[0].accepted, 1);
	assert_filled((char *)room + old_size, sizeof(room) - old_size, UNTOUCHED);

	ASSERT_EQ(chime_get_stats_sized(pool, room, sizeof(room)), 0);
	ASSERT_EQ(room[0].pending, 1);
	assert_filled(&room[1], sizeof(room[1]), 0);
	finish_pool(pool);
}
