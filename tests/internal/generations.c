/* SPDX-License-Identifier: MIT */
/* Built with so few generations that slots wear out at once. An id must still name one task. */
#include "support/process.h"

#include "knobs/knobs.h"

#include <stdlib.h>

#define TASKS 300000

SUITE(generations);

#define GENERATION_BITS 3

static chime_id ids[TASKS];

static int compare_ids(const void *a, const void *b)
{
	const chime_id left = *(const chime_id *)a, right = *(const chime_id *)b;

	return (left > right) - (left < right);
}

/* All of ids[] have ended. None may repeat, or reach the tasks that come after them. */
static void assert_unique_and_stale(struct chime_pool *pool)
{
	const int later = 1000;

	qsort(ids, TASKS, sizeof(ids[0]), compare_ids);
	/* The state word has room for more, so a slot that failed to retire would not repeat. */
	ASSERT_THAT(ids[TASKS - 1] / CHIME_TASKS_MAX, <, 1 << generation_bits);
	for (int i = 1; i < TASKS; i++)
		ASSERT_THAT(ids[i - 1], <, ids[i]);
	for (int i = 0; i < later; i++)
		accepted(chime_after(pool, HOUR, do_nothing, NULL));
	for (int i = 0; i < TASKS; i++) {
		ASSERT_EQ(chime_reset(pool, ids[i], 0), -ENOENT);
		ASSERT_EQ(chime_cancel(pool, ids[i]), -ENOENT);
	}
	ASSERT_EQ(stats_of(pool).pending, later);
	finish_pool(pool);
}

static void cancel_in_bursts(int burst)
{
	struct chime_pool *pool;

	generation_bits = GENERATION_BITS;
	pool = MANUAL_POOL();
	for (int start = 0; start < TASKS; start += burst) {
		for (int i = start; i < start + burst; i++)
			ids[i] = accepted(chime_after(pool, HOUR, do_nothing, NULL));
		for (int i = start; i < start + burst; i++)
			ASSERT_EQ(chime_cancel(pool, ids[i]), 0);
	}
	assert_unique_and_stale(pool);
}

Test(generations, run_out_one_slot_at_a_time)
{
	cancel_in_bursts(1);
}

/* Between bursts the chunks give their pages back, and with them each slot's generation. */
Test(generations, run_out_in_chunks_that_are_emptied)
{
	cancel_in_bursts(TASKS / 15);
}

Test(generations, run_out_while_workers_free_the_slots)
{
	struct chime_pool *pool;

	generation_bits = GENERATION_BITS;
	pool = POOL(.max_workers = 2, .queue_capacity = 1000, .on_full = CHIME_FULL_BLOCK);
	for (int i = 0; i < TASKS; i++)
		ids[i] = accepted(chime_submit(pool, do_nothing, NULL));
	EVENTUALLY(stats_of(pool).completed == TASKS);
	assert_unique_and_stale(pool);
}
