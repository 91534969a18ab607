/* SPDX-License-Identifier: MIT */
/* Tasks with CHIME_REUSABLE. */
#include "behaviour.h"

SUITE(reusable);

MANUAL_TEST(reusable, it_parks_after_each_run_until_it_is_reset)
{
	struct record record = { .pool = pool };
	const chime_id id = SCHEDULE(pool, RECORDED(&record), .delay = 5, .flags = CHIME_REUSABLE);

	for (int i = 0; i < 4; i++) {
		advance(pool, 100);
		ASSERT_EQ(record.runs, i + 1);
		ASSERT_EQ(record.ran_at[i], 100 * i + 5);
		ASSERT_EQ(status_of(pool, id).state, CHIME_PENDING);
		ASSERT_EQ(status_of(pool, id).deadline, CHIME_FOREVER);
		ASSERT_EQ(chime_reset(pool, id, 5), 0);
	}
	ASSERT_EQ(record.ends, 0);
	finish_pool(pool);
}

MANUAL_TEST(reusable, a_parked_one_can_be_cancelled)
{
	struct record record = { .returns = 7 };
	const chime_id id = SCHEDULE(pool, RECORDED(&record), .flags = CHIME_REUSABLE);

	advance(pool, 0);
	ASSERT_EQ(chime_cancel(pool, id), 0);
	ASSERT_ENDED(&record, CHIME_CANCELLED, 1);
	ASSERT_EQ(record.result, 7);
	finish_pool(pool);
}

MANUAL_TEST(reusable, a_failure_ends_it_unless_failures_are_ignored)
{
	struct record strict = { .returns = -EIO }, lenient = { .returns = -EIO };
	const chime_id ends = SCHEDULE(pool, RECORDED(&strict), .flags = CHIME_REUSABLE);
	const chime_id stays =
		SCHEDULE(pool, RECORDED(&lenient), .flags = CHIME_REUSABLE | CHIME_IGNORE_FAILURE);

	advance(pool, 0);
	ASSERT_ENDED(&strict, CHIME_FAILED, 1);
	ASSERT_EQ(chime_reset(pool, ends, 1), -ENOENT);
	ASSERT_EQ(chime_reset(pool, stays, 1), 0);
	advance(pool, 1);
	ASSERT_EQ(lenient.runs, 2);
	finish_pool(pool);
}

Test(reusable, resets_during_a_run_make_one_more_run_at_the_last_of_them)
{
	struct chime_pool *pool = POOL(.core_workers = 2, .clock = CHIME_CLOCK_MANUAL);
	struct gate gate = { 0 };
	struct record record = { .pool = pool, .run_gate = &gate };
	const chime_id id = HOLD_RUN(pool, &record, .flags = CHIME_REUSABLE);

	ASSERT_EQ(chime_reset(pool, id, 0), 0);
	ASSERT_EQ(chime_reset(pool, id, 90), 0);
	ASSERT_EQ(chime_reset(pool, id, 40), 0);
	gate_open(&gate);
	advance(pool, HOUR);
	ASSERT_EQ(record.runs, 2);
	ASSERT_EQ(record.ran_at[1], 40);
	finish_pool(pool);
}

struct mailbox {
	atomic_int posted, seen; /* [any] */
};

static int read_mailbox(void *arg)
{
	struct mailbox *mailbox = arg;

	mailbox->seen = mailbox->posted;
	return 0;
}

Test(reusable, no_reset_is_lost_to_a_run_that_is_starting_or_ending)
{
	struct chime_pool *pool = POOL(.core_workers = 2, .flags = CHIME_PRESTART);
	struct mailbox mailbox = { 0 };
	const chime_id id =
		SCHEDULE(pool, .run = read_mailbox, .arg = &mailbox, .flags = CHIME_REUSABLE);

	for (int round = 0; round < 200; round++) {
		for (int i = 0; i <= 5 * round; i++) {
			mailbox.posted++;
			ASSERT_EQ(chime_reset(pool, id, 0), 0);
		}
		EVENTUALLY(mailbox.seen == mailbox.posted);
	}
	finish_pool(pool);
}
