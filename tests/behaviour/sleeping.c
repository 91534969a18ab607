/* SPDX-License-Identifier: MIT */
/* How seldom workers wake, and spinning. */
#include "behaviour.h"

#include <time.h>

SUITE(sleeping);

#define NAME "sleeper"
#define WATCH (120 * CHIME_MS)

/* The kernel shows a thread as asleep just before it switches it out, and may preempt it there. */
#define LATE_SWITCHES 2

/* Asks the kernel as well as the stats, which would not show a wake-up that they miss. */
static void assert_stays_asleep(struct chime_pool *pool)
{
	uint64_t wakeups;
	long switches;

	await_quiet();
	wakeups = stats_of(pool).wakeups;
	switches = take_census(NAME).switches;
	pause_for(WATCH);
	ASSERT_THAT(take_census(NAME).threads, >, 0);
	ASSERT_THAT(take_census(NAME).switches, <=, switches + LATE_SWITCHES);
	ASSERT_EQ(stats_of(pool).wakeups, wakeups);
	finish_pool(pool);
}

Test(sleeping, an_empty_pool_wakes_neither_for_keep_alive_nor_to_spin)
{
	assert_stays_asleep(POOL(.name = NAME, .core_workers = 3, .keep_alive = 30 * CHIME_MS,
				 .spin = CHIME_FOREVER, .flags = CHIME_PRESTART));
}

Test(sleeping, far_and_parked_timers_wake_nobody_on_any_clock)
{
	for (uint32_t clock = CHIME_CLOCK_MONOTONIC; clock <= CHIME_CLOCK_MANUAL; clock++) {
		struct chime_pool *pool =
			POOL(.name = NAME, .core_workers = 2, .clock = clock, .spin = CHIME_MS);

		accepted(chime_after(pool, clock == CHIME_CLOCK_MANUAL ? 1 : HOUR, do_nothing,
				     NULL));
		accepted(chime_after(pool, CHIME_FOREVER, do_nothing, NULL));
		assert_stays_asleep(pool);
	}
}

Test(sleeping, the_last_worker_of_a_pool_with_no_core_does_not_keep_waking)
{
	struct chime_pool *pool = POOL(.core_workers = CHIME_ZERO, .keep_alive = CHIME_MS);
	uint64_t wakeups;

	accepted(chime_after(pool, HOUR, do_nothing, NULL));
	await_quiet();
	wakeups = stats_of(pool).wakeups;
	pause_for(WATCH);
	/* It may look once, when its keep-alive runs out. */
	ASSERT_THAT(stats_of(pool).wakeups, <=, wakeups + 1);
	finish_pool(pool);
}

Test(sleeping, timers_later_than_the_earliest_wake_nobody)
{
	struct chime_pool *pool = POOL(.name = NAME, .core_workers = 2, .flags = CHIME_PRESTART);
	long switches;

	accepted(chime_after(pool, HOUR, do_nothing, NULL));
	await_quiet();
	switches = take_census(NAME).switches;
	for (int i = 0; i < 1000; i++) {
		const chime_id id = accepted(chime_after(pool, HOUR, do_nothing, NULL));

		ASSERT_EQ(i % 2 ? chime_cancel(pool, id) : chime_reset(pool, id, 2 * HOUR), 0);
	}
	await_quiet();
	ASSERT_THAT(take_census(NAME).switches, <=, switches + LATE_SWITCHES);
	finish_pool(pool);
}

/* Wake-ups while a thousand deadlines pass that @verb has made void. */
static uint64_t wakeups_for_void_deadlines(enum verb verb, int64_t spin)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .spin = spin);
	const int64_t lead = spin ? WATCH / 4 : 1; /* so that a sleep comes before the first spin */
	struct gate gate = { 0 };
	struct record last = { 0 };
	chime_id ids[1000];
	uint64_t wakeups;

	/* The worker is held, so that none can expire however slow this thread is. */
	occupy_workers(pool, &gate, 1);
	for (int i = 0; i < COUNT_OF(ids); i++)
		ids[i] = accepted(chime_after(pool, lead + WATCH / 1000 * i, do_nothing, NULL));
	for (int i = 0; i < COUNT_OF(ids); i++) {
		struct call call = CALL(verb, .pool = pool, .id = ids[i], .time = HOUR);

		make_call(&call);
		ASSERT_EQ(call.result, 0);
	}
	SCHEDULE(pool, RECORDED(&last), .delay = lead + WATCH);
	gate_open(&gate);
	AWAIT_END(&last, CHIME_COMPLETED, 1);
	wakeups = stats_of(pool).wakeups;
	finish_pool(pool);
	return wakeups;
}

Test(sleeping, a_thousand_cancelled_deadlines_cost_a_few_wakeups)
{
	ASSERT_THAT(wakeups_for_void_deadlines(CALL_CANCEL, 0), <=, 20);
	ASSERT_THAT(wakeups_for_void_deadlines(CALL_CANCEL, 200 * CHIME_US), <=, 20);
}

Test(sleeping, a_thousand_postponed_deadlines_cost_a_few_wakeups)
{
	ASSERT_THAT(wakeups_for_void_deadlines(CALL_RESET, 0), <=, 20);
	ASSERT_THAT(wakeups_for_void_deadlines(CALL_RESET, 200 * CHIME_US), <=, 20);
}

Test(sleeping, slack_merges_the_wakeups_of_nearby_timers)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	const int64_t start = chime_now(pool) + 10 * CHIME_MS;
	atomic_int runs = 0;

	for (int i = 0; i < 200; i++)
		SCHEDULE(pool, .run = count_run, .arg = &runs, .delay = start + i * 500 * CHIME_US,
			 .slack = 50 * CHIME_MS, .flags = CHIME_ABSOLUTE);
	EVENTUALLY(runs == 200);
	ASSERT_THAT(stats_of(pool).wakeups, <=, 20);
	finish_pool(pool);
}

Test(sleeping, a_lone_timer_does_not_wake_every_idle_worker)
{
	struct chime_pool *pool = POOL(.core_workers = 12, .flags = CHIME_PRESTART);
	uint64_t wakeups;

	await_quiet();
	wakeups = stats_of(pool).wakeups;
	for (int i = 0; i < 10; i++) {
		accepted(chime_after(pool, CHIME_MS, do_nothing, NULL));
		await_rest(pool);
	}
	ASSERT_THAT(stats_of(pool).wakeups - wakeups, <=, 10 * 4);
	finish_pool(pool);
}

static int64_t cpu_time_of_other_threads(void)
{
	const int64_t all = read_clock(CLOCK_PROCESS_CPUTIME_ID);

	return all - read_clock(CLOCK_THREAD_CPUTIME_ID);
}

static void await_spinning(void)
{
	const int64_t before = cpu_time_of_other_threads();

	EVENTUALLY(cpu_time_of_other_threads() - before > 5 * CHIME_MS);
}

Test(sleeping, within_spin_of_a_deadline_a_worker_spins_and_still_takes_work)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .spin = 2 * HOUR);
	struct record far = { 0 }, queued = { 0 }, timer = { 0 };

	SCHEDULE(pool, RECORDED(&far), .delay = HOUR);
	await_spinning();
	SCHEDULE(pool, RECORDED(&queued));
	AWAIT_END(&queued, CHIME_COMPLETED, 1);
	await_spinning();
	SCHEDULE(pool, RECORDED(&timer), .delay = CHIME_MS);
	AWAIT_END(&timer, CHIME_COMPLETED, 1);
	await_spinning();
	finish_pool(pool);
	ASSERT_ENDED(&far, CHIME_DROPPED, 0);
}
