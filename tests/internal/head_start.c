/* SPDX-License-Identifier: MIT */
/* What a worker does just before a deadline: waking ahead of it. */
#include "behaviour/behaviour.h"
#include "sys/parker.h"

SUITE(head_start);

#define WAKEUPS 16000

/* Learns from delays spread evenly over @floor to twice that. Returns how many came too soon. */
static int learn(int64_t *head_start, int64_t floor)
{
	int too_soon = 0;

	for (int64_t i = 0; i < WAKEUPS; i++) {
		const int64_t delay = floor + i * 7919 % floor;

		too_soon += delay < *head_start;
		*head_start = head_start_after(*head_start, delay);
	}
	return too_soon;
}

Test(head_start, it_follows_the_floor_of_the_delays_up_and_down)
{
	const int64_t floors[] = { 10 * CHIME_US, 40 * CHIME_US, 5 * CHIME_US };
	int64_t head_start = 0;

	for (int i = 0; i < COUNT_OF(floors); i++) {
		ASSERT_THAT(learn(&head_start, floors[i]), <=, WAKEUPS / 15);
		ASSERT_THAT(head_start, >=, floors[i] - 2 * CHIME_US);
		ASSERT_THAT(head_start, <=, floors[i] * 3 / 2);
	}
}

Test(head_start, it_stays_between_zero_and_50_us)
{
	int64_t head_start = 0;

	ASSERT_EQ(learn(&head_start, CHIME_MS), 0);
	ASSERT_EQ(head_start, 50 * CHIME_US);
	ASSERT_EQ(head_start_after(1, 0), 0);
}

static void assert_in_time_and_in_few_wakeups(int64_t spin)
{
	static struct record records[600];
	struct chime_pool *pool = POOL(.max_workers = 1, .spin = spin);
	const int64_t start = chime_now(pool) + 10 * CHIME_MS, gap = 300 * CHIME_US;

	for (int i = 0; i < COUNT_OF(records); i++) {
		records[i] = (struct record){ .pool = pool };
		SCHEDULE(pool, RECORDED(&records[i]), .delay = start + i * gap,
			 .flags = CHIME_ABSOLUTE);
	}
	for (int i = 0; i < COUNT_OF(records); i++) {
		AWAIT_END(&records[i], CHIME_COMPLETED, 1);
		ASSERT_THAT(records[i].ran_at[0], >=, start + i * gap);
	}
	ASSERT_THAT(stats_of(pool).wakeups, <=, COUNT_OF(records) * 9 / 8);
	finish_pool(pool);
}

Test(head_start, waking_too_soon_is_rare_and_starts_no_timer_early)
{
	assert_in_time_and_in_few_wakeups(0);
	assert_in_time_and_in_few_wakeups(2 * CHIME_US);
}

static _Atomic int64_t awaited;
static atomic_bool asked_ahead;

void __real_parker_wait(struct parker *parker, struct ring *ring, uint32_t seen, clockid_t clock,
			int64_t deadline, int64_t limit);

void __wrap_parker_wait(struct parker *parker, struct ring *ring, uint32_t seen, clockid_t clock,
			int64_t deadline, int64_t limit)
{
	const int64_t due = awaited;

	if (deadline < due && deadline >= due - HEAD_START_MAX)
		asked_ahead = true;
	__real_parker_wait(parker, ring, seen, clock, deadline, limit);
}

Test(head_start, a_worker_comes_to_ask_for_its_wakeup_ahead_of_the_deadline)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	const int64_t give_up = chime_now(pool) + PATIENCE;

	while (!asked_ahead) {
		struct record timer = { 0 };

		awaited = chime_now(pool) + 500 * CHIME_US;
		ASSERT_THAT(awaited, <, give_up);
		SCHEDULE(pool, RECORDED(&timer), .delay = awaited, .flags = CHIME_ABSOLUTE);
		AWAIT_END(&timer, CHIME_COMPLETED, 1);
	}
	finish_pool(pool);
}
