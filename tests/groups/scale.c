/* SPDX-License-Identifier: MIT */
/* Bytes, and loads that quadratic time would not finish within PATIENCE. */
#include "groups.h"
#include "support/process.h"

SUITE(scale);

#define OPEN_GROUPS 200000
#define MEMBERS 100000

Test(scale, an_open_group_takes_under_128_bytes, .init = skip_if_sanitized)
{
	struct chime_pool *pool = WORKERS(1);
	const int64_t before = resident_bytes();

	for (int i = 0; i < OPEN_GROUPS; i++)
		GROUP(pool, .max_running = 1, .timeout = HOUR + i);
	ASSERT_EQ(stats_of(pool).groups, OPEN_GROUPS);
	ASSERT_THAT(stats_of(pool).bytes, <=, OPEN_GROUPS * 128);
	ASSERT_THAT(resident_bytes() - before, <=, OPEN_GROUPS * 128);
	ASSERT_THAT(stats_of(pool).bytes, >, (resident_bytes() - before) / 2);
	finish_groups(pool);
}

static int64_t bytes_of_timers(bool in_group)
{
	struct chime_pool *pool = bare_pool();
	const chime_id id = GROUP(pool, .flags = 0);
	int64_t bytes;

	for (int i = 0; i < MEMBERS / 2; i++)
		SCHEDULE(pool, do_nothing, .delay = HOUR, .group = in_group ? id : 0);
	bytes = (int64_t)stats_of(pool).bytes;
	finish_groups(pool);
	return bytes / (MEMBERS / 2);
}

Test(scale, a_member_takes_64_bytes_more)
{
	/* Memory comes 4,096 tasks at a time, which adds up to a twelfth here. */
	ASSERT_THAT(bytes_of_timers(true) - bytes_of_timers(false), <=, 64 + 64 / 12 + 1);
}

Test(scale, a_cancel_takes_time_in_the_groups_own_members)
{
	static chime_id ids[MEMBERS / 2];
	struct chime_pool *pool = bare_pool();
	const chime_id outer = GROUP(pool, .max_running = 1);
	const int64_t start = real_now();

	for (int i = 0; i < COUNT_OF(ids); i++) {
		ids[i] = GROUP(pool, .group = outer);
		SCHEDULE(pool, do_nothing, .group = ids[i], .rank = i % 1000);
	}
	for (int i = 0; i < COUNT_OF(ids); i++)
		ASSERT_EQ(chime_cancel(pool, ids[i * 7 % COUNT_OF(ids)]), 0);
	ASSERT_EQ(stats_of(pool).cancelled, COUNT_OF(ids));
	ASSERT_THAT(real_now() - start, <, PATIENCE);
	finish_groups(pool);
}

/* [turn] the serial group's members */
static int64_t ranks[MEMBERS];
static int64_t last_rank; /* [turn] */
static int inversions;	  /* [turn] */

static int check_rank(void *rank)
{
	inversions += *(int64_t *)rank < last_rank;
	last_rank = *(int64_t *)rank;
	return 0;
}

static int await_ranked_members(void *pool)
{
	const chime_id id = TRY_GROUP(pool, .max_running = 1, .flags = CHIME_KEEP);
	unsigned int seed = 1;

	for (int i = 0; i < MEMBERS; i++) {
		ranks[i] = i ? random_below(&seed, MEMBERS) : 0; /* the first does not wait */
		TRY_SCHEDULE(pool, check_rank, &ranks[i], .group = id, .rank = ranks[i]);
	}
	chime_group_close(pool, id);
	return chime_wait(pool, id, CHIME_FOREVER, NULL);
}

Test(scale, a_worker_awaits_many_members_with_random_ranks)
{
	struct chime_pool *pool = WORKERS(1);

	ASSERT_EQ(result_of_task(pool, await_ranked_members, pool), CHIME_COMPLETED);
	ASSERT_EQ(stats_of(pool).completed, MEMBERS + 1);
	ASSERT_EQ(inversions, 0);
	finish_groups(pool);
}

/* Timers that are far off lie on both sides of the members that can run. */
static int take_many_results(void *pool)
{
	const chime_id id = TRY_GROUP(pool, .flags = CHIME_KEEP);
	int taken = 0;

	for (int i = 0; i < MEMBERS; i++) {
		const bool is_far = i < MEMBERS / 4 || i >= MEMBERS * 3 / 4;

		TRY_SCHEDULE(pool, do_nothing, .group = id, .delay = is_far ? HOUR : 0,
			     .flags = is_far ? 0 : CHIME_KEEP);
	}
	while (taken < MEMBERS / 2 &&
	       !chime_release(pool, chime_group_next(pool, id, CHIME_FOREVER)))
		taken++;
	return taken;
}

Test(scale, a_worker_takes_many_results_one_by_one)
{
	struct chime_pool *pool = WORKERS(1);

	ASSERT_EQ(result_of_task(pool, take_many_results, pool), MEMBERS / 2);
	finish_groups(pool);
}
