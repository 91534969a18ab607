/* SPDX-License-Identifier: MIT */
/* Patterns of deadlines that are hard on a store with a far tier and a near one. */
#include "behaviour.h"

#include <poll.h>

SUITE(hard_deadlines);

#define MANY 100000

static struct chime_pool *pool;
static chime_id ids[MANY];

/* [run] There is only ever one thread that runs tasks. */
static struct {
	int count, out_of_turn;
} ran;

/* @arg points to the task's place in ids[], which is also its turn. */
static int take_turn(void *arg)
{
	ran.out_of_turn += (chime_id *)arg - ids != ran.count++;
	return 0;
}

static void begin(struct chime_pool *empty)
{
	pool = empty;
	ran.count = ran.out_of_turn = 0;
}

static void arm(int turn, int64_t deadline)
{
	ids[turn] = accepted(chime_at(pool, deadline, take_turn, &ids[turn]));
}

static void arm_all(int64_t deadline)
{
	for (int i = 0; i < MANY; i++)
		arm(i, deadline);
}

static void assert_all_run_in_turn_and_on_time(void)
{
	advance(pool, 2 * HOUR);
	ASSERT_EQ(ran.count, MANY);
	ASSERT_EQ(ran.out_of_turn, 0);
	ASSERT_EQ(stats_of(pool).lateness_sum, 0);
	finish_pool(pool);
}

/* Calls chime_run() until it has nothing to do at this time. Returns how often. */
static int settle(void)
{
	int turns = 0;

	for (; chime_before_wait(pool) == 0; turns++) {
		ASSERT_THAT(turns, <, 1000);
		ASSERT_THAT(chime_run(pool, 0, 0), >=, 0);
	}
	return turns;
}

/* ---- One deadline -------------------------------------------------------- */

Test(hard_deadlines, very_many_timers_with_one_deadline_run_in_the_order_of_the_calls)
{
	for (int workers = CHIME_ZERO; workers <= 1; workers += 2) {
		begin(POOL(.clock = CHIME_CLOCK_MANUAL, .max_workers = workers));
		arm_all(HOUR);
		assert_all_run_in_turn_and_on_time();
	}
}

/* The order of the slots is then no guide. */
Test(hard_deadlines, so_do_those_that_were_reset_to_it)
{
	begin(bare_pool());
	for (int i = 0; i < MANY; i++)
		arm((int)(i * INT64_C(7919) % MANY), 2 * HOUR);
	for (int i = 0; i < MANY; i++)
		ASSERT_EQ(chime_reset_at(pool, ids[i], HOUR), 0);
	assert_all_run_in_turn_and_on_time();
}

/* A heap entry for each would add 24 bytes a timer. */
Test(hard_deadlines, timers_that_are_an_hour_away_stay_far_while_short_ones_come_and_go)
{
	unsigned int seed = 1;
	atomic_int runs = 0;
	uint64_t before;

	begin(bare_pool());
	arm_all(HOUR);
	before = stats_of(pool).bytes;
	for (int i = 0; i < 2000; i++) {
		const int64_t delay = 1 + random_below(&seed, i % 2 ? CHIME_US : CHIME_SEC);

		accepted(chime_after(pool, delay, count_run, &runs));
		settle();
		advance(pool, delay - 1);
		ASSERT_EQ(runs, i);
		advance(pool, 1);
		ASSERT_EQ(runs, i + 1);
	}
	ASSERT_THAT(stats_of(pool).bytes, <, before + MANY);
	assert_all_run_in_turn_and_on_time();
}

/* Each short one shares its leaf with long ones, which must be found again after it. */
Test(hard_deadlines, short_timers_in_the_midst_of_long_ones_all_run_on_time)
{
	const int shorts = MANY / 10;

	begin(bare_pool());
	for (int i = 0, next_long = shorts; i < MANY; i++) {
		const int turn = i % 10 ? next_long++ : i / 10 * 7919 % shorts;

		arm(turn, (turn < shorts ? CHIME_US : HOUR) + turn * 10 * CHIME_US);
	}
	assert_all_run_in_turn_and_on_time();
}

Test(hard_deadlines, each_of_ever_earlier_deadlines_becomes_the_next)
{
	begin(bare_pool());
	for (int turn = MANY - 1; turn >= 0; turn--) {
		arm(turn, (turn + 1) * CHIME_US);
		if (turn % 100 == 0)
			ASSERT_EQ(chime_run(pool, 0, 0), 0);
		ASSERT_THAT(chime_next_deadline(pool), <=, (turn + 1) * CHIME_US);
	}
	assert_all_run_in_turn_and_on_time();
}

/* ---- Postponed at once --------------------------------------------------- */

/* Leaves the clock just short of a deadline that all have been moved from. */
static void postpone_all(void)
{
	begin(bare_pool());
	arm_all(CHIME_SEC);
	settle();
	for (int i = 0; i < MANY; i++)
		ASSERT_EQ(chime_reset_at(pool, ids[i], HOUR), 0);
	advance(pool, CHIME_SEC - 1);
}

Test(hard_deadlines, an_idle_loop_clears_void_deadlines_in_a_few_turns_before_they_come)
{
	postpone_all();
	ASSERT_THAT(settle(), <=, 50);
	ASSERT_THAT(chime_next_deadline(pool), >, CHIME_SEC);
	assert_all_run_in_turn_and_on_time();
}

/* chime_advance() refills nothing ahead of time, so it must not be asked to. */
Test(hard_deadlines, a_manual_clock_that_steps_to_each_next_deadline_gets_past_void_ones)
{
	postpone_all();
	for (int steps = 0; !ran.count; steps++) {
		ASSERT_THAT(steps, <, 50);
		advance(pool, chime_next_deadline(pool) - chime_now(pool));
	}
	ASSERT_EQ(chime_now(pool), HOUR);
	assert_all_run_in_turn_and_on_time();
}

Test(hard_deadlines, a_loop_whose_queue_is_never_empty_clears_them_too)
{
	const int backlog = 1000;
	chime_id last = 0;

	postpone_all();
	for (int i = 0; i <= backlog; i++)
		last = accepted(chime_submit(pool, do_nothing, NULL));
	for (int done = 0; done < backlog; done += 10)
		ASSERT_EQ(chime_run(pool, 0, 10), 10);
	ASSERT_EQ(chime_cancel(pool, last), 0);
	ASSERT_THAT(chime_next_deadline(pool), >, CHIME_SEC);
	assert_all_run_in_turn_and_on_time();
}

static bool fd_is_readable(void)
{
	return poll(&(struct pollfd){ .fd = chime_fd(pool), .events = POLLIN }, 1, 0) == 1;
}

/* Moves the clock as a loop would sleep, and returns how often the loop is woken on the way. */
static int sleep_until(int64_t end)
{
	int wakeups = 0;

	for (int64_t next; (next = chime_next_deadline(pool)) <= end; wakeups++) {
		if (next > chime_now(pool))
			advance(pool, next - chime_now(pool));
		ASSERT_THAT(wakeups, <, 1000);
		for (int turns = 0; !turns || fd_is_readable(); turns++) {
			ASSERT_THAT(turns, <, 1000);
			ASSERT_EQ(chime_run(pool, 0, 0), 0);
		}
	}
	advance(pool, end - chime_now(pool));
	return wakeups;
}

/* Every connection is heard from once a second, so the old deadlines are 10 ms apart. */
Test(hard_deadlines, timeouts_that_keep_being_postponed_seldom_wake_an_event_loop)
{
	const int64_t timeout = 4 * CHIME_SEC, tick = 10 * CHIME_MS;
	const int periods = 5, each_tick = (int)(MANY / (CHIME_SEC / tick));
	int wakeups = 0, next = 0;

	begin(bare_pool());
	arm_all(timeout);
	while (chime_now(pool) < periods * timeout) {
		wakeups += sleep_until(chime_now(pool) + tick);
		for (int i = 0; i < each_tick; i++, next = (next + 1) % MANY)
			ASSERT_EQ(chime_reset(pool, ids[next], timeout), 0);
	}
	ASSERT_THAT(wakeups, <=, 4 * periods);
	assert_all_run_in_turn_and_on_time();
}

/* ---- A timer that arms the next ------------------------------------------ */

/* [run] read once .left is zero */
static struct {
	int64_t gap, due;
	int early;
	atomic_int left;
} chain;

static int arm_next(void *arg)
{
	const int64_t now = chime_now(pool);

	chain.early += now < chain.due;
	chain.due = now + chain.gap;
	if (chain.left > 1)
		chime_after(pool, chain.gap, arm_next, arg);
	chain.left--;
	return 0;
}

static void start_chain(struct chime_pool *empty, int links, int64_t gap)
{
	begin(empty);
	chain.gap = gap;
	chain.due = chime_now(pool) + gap;
	chain.left = links;
	accepted(chime_after(pool, gap, arm_next, NULL));
}

static void finish_chain(void)
{
	EVENTUALLY(chain.left == 0);
	ASSERT_EQ(chain.early, 0);
	finish_pool(pool);
}

Test(hard_deadlines, a_chain_of_timers_keeps_time_and_takes_no_more_memory)
{
	static const int64_t gaps[] = { 1, CHIME_MS, HOUR };
	const int links = 10000;

	for (int i = 0; i < COUNT_OF(gaps); i++) {
		uint64_t before;

		start_chain(bare_pool(), links, gaps[i]);
		before = stats_of(pool).bytes;
		advance(pool, links * gaps[i] - 1);
		ASSERT_EQ(chain.left, 1);
		ASSERT_EQ(stats_of(pool).bytes, before);
		advance(pool, 1);
		finish_chain();
	}
}

Test(hard_deadlines, a_chain_with_no_delay_gets_one_link_a_turn)
{
	start_chain(bare_pool(), 100, 0);
	while (chain.left)
		ASSERT_EQ(chime_run(pool, 0, 0), 1);
	finish_chain();
}

Test(hard_deadlines, a_chain_costs_a_worker_about_one_wakeup_a_link)
{
	const int links = 300;

	start_chain(POOL(.max_workers = 1), links, 200 * CHIME_US);
	EVENTUALLY(chain.left == 0);
	ASSERT_THAT(stats_of(pool).wakeups, <=, links * 3 / 2);
	finish_chain();
}

/* ---- A flood of one past deadline ---------------------------------------- */

#define PAST 1
#define MOST_BACKLOG 10000

static struct {
	bool cancels;	       /* [fixed] each timer at once */
	atomic_bool stops;     /* [any] */
	atomic_int arms, runs; /* [any] */
	pthread_t thread;
} flood;

static void *pour(void *unused)
{
	for (const int64_t until = real_now() + 2 * PATIENCE; !flood.stops && real_now() < until;) {
		if (flood.cancels) {
			chime_cancel(pool, chime_at(pool, PAST, count_run, &flood.runs));
			flood.arms++;
		} else if (flood.arms - flood.runs < MOST_BACKLOG) {
			chime_at(pool, PAST, count_run, &flood.runs);
			flood.arms++;
		}
	}
	return unused;
}

static void start_flood(struct chime_pool *empty, bool cancels)
{
	begin(empty);
	flood.cancels = cancels;
	flood.stops = false;
	flood.arms = flood.runs = 0;
	flood.thread = start_thread(pour, NULL);
	EVENTUALLY(flood.arms > 1000);
}

static void finish_flood(void)
{
	flood.stops = true;
	join_thread(flood.thread);
	finish_pool(pool);
}

/* Only in a pool with no workers does chime_run() do anything. */
static void assert_gets_through(struct chime_task task)
{
	for (int i = 0; i < 5; i++) {
		struct record record = { 0 };

		schedule_recorded(pool, &record, task);
		EVENTUALLY((chime_run(pool, 0, 0), record.ends));
		ASSERT_ENDED(&record, CHIME_COMPLETED, 1);
	}
}

/* A later deadline waits its turn behind real timers on a worker, but not behind cancelled ones. */
Test(hard_deadlines, a_flood_of_equal_past_deadlines_starves_nobody)
{
	for (int i = 0; i < 4; i++) {
		const bool has_worker = i & 1, cancels = i & 2;

		start_flood(POOL(.max_workers = has_worker ? 1 : CHIME_ZERO, .shards = 1), cancels);
		assert_gets_through(TASK(.delay = PAST, .flags = CHIME_ABSOLUTE));
		assert_gets_through(TASK(.delay = 0));
		if (cancels || !has_worker)
			assert_gets_through(TASK(.delay = CHIME_US));
		if (!cancels)
			EVENTUALLY(flood.runs > 1000);
		finish_flood();
	}
}
