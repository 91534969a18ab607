/* SPDX-License-Identifier: MIT */
/* An id that is given to the wrong pool all but certainly names nothing there. */
#include "host.h"

#define POOLS 8
#define TIMERS 100

SUITE(ids);

static void assert_unknown(struct chime_pool *pool, chime_id id)
{
	ASSERT_EQ(chime_query(pool, id, &(struct chime_status){ 0 }), -ENOENT);
	ASSERT_EQ(chime_reset(pool, id, 0), -ENOENT);
	ASSERT_EQ(chime_expedite(pool, id, 0), -ENOENT);
	ASSERT_EQ(chime_set_period(pool, id, 1), -ENOENT);
	ASSERT_EQ(chime_wait(pool, id, 0, NULL), -ENOENT);
	ASSERT_EQ(chime_release(pool, id), -ENOENT);
	ASSERT_EQ(chime_cancel_sync(pool, id), -ENOENT);
}

/* Every pool has the same history, which is when ids would be most alike. */
static struct chime_pool *make_busy_pool(chime_id *ids)
{
	struct chime_pool *pool = MANUAL_POOL();

	for (int i = 0; i < TIMERS; i++)
		ids[i] = SCHEDULE(pool, .run = do_nothing, .delay = HOUR, .flags = CHIME_KEEP);
	return pool;
}

Test(ids, of_one_pool_are_unknown_to_the_others)
{
	struct chime_pool *pools[POOLS];
	chime_id ids[POOLS][TIMERS];

	for (int i = 0; i < POOLS; i++)
		pools[i] = make_busy_pool(ids[i]);
	for (int i = 0; i < POOLS; i++) {
		for (int j = 0; j < TIMERS; j++)
			assert_unknown(pools[i], ids[(i + 1) % POOLS][j]);
		ASSERT_EQ(stats_of(pools[i]).pending, TIMERS);
		finish_pool(pools[i]);
	}
}

/* The second is likely to have the first one's address, and its chunks' too. */
Test(ids, of_a_destroyed_pool_are_unknown_to_the_next)
{
	chime_id old[TIMERS], fresh[TIMERS];
	struct chime_pool *pool;

	finish_pool(make_busy_pool(old));
	pool = make_busy_pool(fresh);
	for (int i = 0; i < TIMERS; i++)
		assert_unknown(pool, old[i]);
	finish_pool(pool);
}
