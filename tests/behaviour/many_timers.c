/* SPDX-License-Identifier: MIT */
/* The rules hold with tens of thousands of timers, whose shard is refilled ahead of time. */
#include "behaviour.h"

#include <poll.h>

SUITE(many_timers);

#define CROWD 60000

static struct member {
	chime_id id;
	int64_t deadline; /* zero if it is cancelled */
	int runs;
} members[CROWD];

/* [run] There is only ever one thread that runs tasks. */
static struct {
	struct chime_pool *pool;
	int64_t last;
	int early, out_of_order;
} seen;

static int check_member(void *arg)
{
	struct member *member = arg;

	seen.early += chime_now(seen.pool) < member->deadline;
	seen.out_of_order += member->deadline < seen.last;
	seen.last = member->deadline;
	member->runs++;
	return 0;
}

static void move(struct member *member, int64_t deadline)
{
	member->deadline = deadline;
	if (deadline)
		ASSERT_EQ(chime_reset_at(seen.pool, member->id, deadline), 0);
	else
		ASSERT_EQ(chime_cancel(seen.pool, member->id), 0);
}

/* Arms them all within @width from @start, and then postpones, advances or cancels most. */
static void arm_crowd(struct chime_pool *pool, int64_t start, int64_t width)
{
	unsigned int seed = 1;

	seen.pool = pool;
	for (int i = 0; i < CROWD; i++) {
		members[i].deadline = start + random_below(&seed, width);
		members[i].id =
			accepted(chime_at(pool, members[i].deadline, check_member, &members[i]));
	}
	for (int i = 0; i < CROWD; i++) {
		if (i % 8 < 5)
			move(&members[i], members[i].deadline + random_below(&seed, width));
		else if (i % 8 < 7)
			move(&members[i], i % 2 ? start + random_below(&seed, width) : 0);
	}
}

static void assert_crowd_ran_in_order(void)
{
	finish_pool(seen.pool);
	for (int i = 0; i < CROWD; i++)
		ASSERT_EQ(members[i].runs, members[i].deadline != 0);
	ASSERT_EQ(seen.early, 0);
	ASSERT_EQ(seen.out_of_order, 0);
}

Test(many_timers, on_the_manual_clock_each_runs_at_its_deadline)
{
	struct chime_pool *pool = bare_pool();

	arm_crowd(pool, CHIME_SEC, CHIME_SEC);
	advance(pool, HOUR);
	ASSERT_EQ(stats_of(pool).lateness_sum, 0);
	assert_crowd_ran_in_order();
}

Test(many_timers, they_can_be_moved_while_others_expire)
{
	struct chime_pool *pool = bare_pool();
	unsigned int seed = 2;

	arm_crowd(pool, CHIME_MS, 100 * CHIME_MS);
	for (int step = 0; step < 2000; step++) {
		advance(pool, 50 * CHIME_US);
		for (int i = 0; i < 20; i++) {
			struct member *member = &members[random_below(&seed, CROWD)];
			const int64_t delay = 1 + random_below(&seed, 100 * CHIME_MS);

			if (member->deadline && !member->runs)
				move(member, i ? chime_now(pool) + delay : 0);
		}
	}
	advance(pool, HOUR);
	ASSERT_EQ(stats_of(pool).lateness_sum, 0);
	assert_crowd_ran_in_order();
}

Test(many_timers, a_worker_runs_them_in_order_and_none_early)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct gate gate = { 0 };

	occupy_workers(pool, &gate, 1);
	arm_crowd(pool, chime_now(pool) + 80 * CHIME_MS, 50 * CHIME_MS);
	gate_open(&gate);
	await_rest(pool);
	assert_crowd_ran_in_order();
}

static bool fires_within(struct chime_pool *pool, int64_t timeout)
{
	struct pollfd fd = { .fd = chime_fd(pool), .events = POLLIN };

	return poll(&fd, 1, timeout / CHIME_MS) == 1;
}

Test(many_timers, an_event_loop_runs_them_in_order_and_none_early)
{
	struct chime_pool *pool = POOL(.max_workers = CHIME_ZERO);

	arm_crowd(pool, chime_now(pool) + 80 * CHIME_MS, 50 * CHIME_MS);
	while (stats_of(pool).pending) {
		ASSERT_EQ(fires_within(pool, PATIENCE), true);
		ASSERT_THAT(chime_run(pool, 0, 0), >=, 0);
	}
	assert_crowd_ran_in_order();
}

/* Or their stale bounds would all come at once, and hide a timer that is due. */
Test(many_timers, stale_bounds_are_raised_before_their_time_comes)
{
	struct chime_pool *pool = bare_pool();

	seen.pool = pool;
	for (int i = 0; i < CROWD; i++)
		members[i].id = accepted(chime_at(pool, CHIME_SEC, do_nothing, NULL));
	for (int i = 0; i < CROWD; i++)
		move(&members[i], HOUR);
	advance(pool, CHIME_SEC - 1);
	for (int turns = 0; chime_next_deadline(pool) <= CHIME_SEC; turns++) {
		ASSERT_THAT(turns, <, CROWD);
		ASSERT_EQ(chime_run(pool, 0, 0), 0);
	}
	finish_pool(pool);
}

/* Refilling must end when no deadline is left, or the loop would spin for ever. */
Test(many_timers, an_event_loop_falls_silent_when_the_last_postponed_timers_are_parked)
{
	struct chime_pool *pool = bare_pool();

	seen.pool = pool;
	for (int i = 0; i < 5120; i++)
		accepted(chime_at(pool, CHIME_FOREVER, do_nothing, NULL));
	for (int i = 0; i < 512; i++)
		members[i].id = accepted(chime_at(pool, CHIME_MS, do_nothing, NULL));
	for (int i = 0; i < 512; i++)
		move(&members[i], 2 * CHIME_MS);
	ASSERT_EQ(chime_run(pool, 0, 0), 0);
	for (int i = 0; i < 512; i++)
		move(&members[i], CHIME_FOREVER);
	for (int turns = 0; fires_within(pool, 0); turns++) {
		ASSERT_THAT(turns, <, 1000);
		ASSERT_EQ(chime_run(pool, 0, 0), 0);
	}
	ASSERT_THAT(chime_next_deadline(pool), >, 0);
	finish_pool(pool);
}

Test(many_timers, after_a_storm_of_ever_earlier_timers_the_last_runs_and_the_worker_sleeps)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	struct record record = { 0 };
	uint64_t wakeups;

	for (int i = 0; i < 300; i++) {
		accepted(chime_after(pool, HOUR - i * CHIME_SEC, do_nothing, NULL));
		pause_for(20 * CHIME_US);
	}
	SCHEDULE(pool, RECORDED(&record), .delay = 100 * CHIME_US);
	AWAIT_END(&record, CHIME_COMPLETED, 1);
	wakeups = stats_of(pool).wakeups;
	pause_for(50 * CHIME_MS);
	ASSERT_THAT(stats_of(pool).wakeups, <=, wakeups + 3);
	finish_pool(pool);
}
