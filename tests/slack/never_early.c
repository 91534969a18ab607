/* SPDX-License-Identifier: MIT */
/*
 * With slack no timer starts early, by the kernel's clock as read before the call, or out of turn.
 */
#include <time.h>

#include "support/support.h"

SUITE(never_early);

#define THREADS 4
#define TIMERS 300 /* for each thread */
#define PERIODS 3

/* The cheap clock is used from 200 us on. */
static const int64_t slacks[] = { 1, 50 * CHIME_US, 200 * CHIME_US - 1, 200 * CHIME_US, CHIME_MS };

static const clockid_t kernel_clocks[] = {
	[CHIME_CLOCK_MONOTONIC] = CLOCK_MONOTONIC,
	[CHIME_CLOCK_BOOTTIME] = CLOCK_BOOTTIME,
	[CHIME_CLOCK_REALTIME] = CLOCK_REALTIME,
};

enum form {
	AFTER,
	WITH_DONE,
	AT,
	RESET,
	RESET_AT,
	FIXED_RATE,
	FIXED_DELAY,
	RETRY,
	FORMS
};

/* Its thread writes it before the call that lets it run; from then on only its runs touch it. */
struct timer {
	enum form form;
	int64_t delay, not_before;
	int runs_left;
};

static struct chime_pool *pool; /* these two are set while no other thread runs */
static clockid_t kernel_clock;
static atomic_int finished, early, refused; /* [any] */

static int64_t kernel_now(void)
{
	struct timespec now;

	clock_gettime(kernel_clock, &now);
	return now.tv_sec * CHIME_SEC + now.tv_nsec;
}

static void for_each_pool(int32_t workers, void (*play)(int64_t slack))
{
	for (int clock = 0; clock < COUNT_OF(kernel_clocks); clock++) {
		for (int i = 0; i < COUNT_OF(slacks); i++) {
			pool = POOL(.clock = clock, .max_workers = workers, .slack = slacks[i]);
			kernel_clock = kernel_clocks[clock];
			finished = 0;
			play(slacks[i]);
			finish_pool(pool);
			cr_assert(!early && !refused, "clock %d, slack %lld: %d early, %d refused",
				  clock, (long long)slacks[i], early, refused);
		}
	}
}

static int on_time(void *arg)
{
	struct timer *timer = arg;

	early += kernel_now() < timer->not_before;
	if (!--timer->runs_left) {
		finished++;
		return -1; /* ends a periodic task */
	}
	timer->not_before =
		(timer->form == FIXED_RATE ? timer->not_before : kernel_now()) + timer->delay;
	if (timer->form == RETRY)
		refused += chime_reset(pool, chime_self(), timer->delay) != 0;
	return 0;
}

static void on_done(void *arg, chime_id id, enum chime_state end, int result)
{
	(void)arg, (void)id, (void)end, (void)result;
}

static int64_t arm(struct timer *timer, enum form form, int64_t delay)
{
	struct chime_task task = { .run = on_time, .arg = timer, .delay = delay };
	const chime_id id =
		form == RESET || form == RESET_AT ? chime_after(pool, HOUR, on_time, timer) : 0;

	*timer = (struct timer){ form, delay, kernel_now() + delay,
				 form >= FIXED_RATE ? PERIODS : 1 };
	switch (form) {
	case AT:
		return chime_at(pool, timer->not_before, on_time, timer);
	case RESET:
		return chime_reset(pool, id, delay);
	case RESET_AT:
		return chime_reset_at(pool, id, timer->not_before);
	case WITH_DONE:
		task.done = on_done;
		return chime_schedule(pool, &task);
	case FIXED_RATE:
	case FIXED_DELAY:
		task.period = delay;
		task.flags = form == FIXED_DELAY ? CHIME_FIXED_DELAY : 0;
		return chime_schedule(pool, &task);
	default:
		return chime_after(pool, delay, on_time, timer);
	}
}

static void *arm_many(void *timers)
{
	for (int i = 0; i < TIMERS; i++)
		refused += arm((struct timer *)timers + i, i % FORMS, 1 + i * 7919 % CHIME_MS) < 0;
	return NULL;
}

static void arm_from_threads(int64_t slack)
{
	static struct timer timers[THREADS][TIMERS];
	pthread_t threads[THREADS];

	(void)slack;
	for (int i = 0; i < THREADS; i++)
		threads[i] = start_thread(arm_many, timers[i]);
	for (int i = 0; i < THREADS; i++)
		join_thread(threads[i]);
	EVENTUALLY(finished + refused == THREADS * TIMERS);
}

Test(never_early, on_workers_with_several_threads_arming)
{
	for_each_pool(2, arm_from_threads);
}

/* A sleeper's lateness would hide an error of microseconds. This loop never sleeps. */
static void arm_and_poll(int64_t slack)
{
	const int64_t give_up = real_now() + PATIENCE;
	struct timer timer;

	(void)slack;
	for (int i = 0; i < 5 * FORMS; i++) {
		/* So that the thread's last reading is of any age. */
		for (const int64_t until = real_now() + i * CHIME_US; real_now() < until;)
			continue;
		ASSERT_THAT(arm(&timer, i % FORMS, 1 + i * 3 * CHIME_US), >=, 0);
		while (finished == i) {
			ASSERT_THAT(chime_run(pool, 0, 0), >=, 0);
			ASSERT_THAT(real_now(), <, give_up);
		}
	}
}

Test(never_early, in_a_loop_that_polls)
{
	for_each_pool(CHIME_ZERO, arm_and_poll);
}

static void assert_deadline(chime_id id, int64_t earliest, int64_t slack)
{
	const int64_t deadline = status_of(pool, id).deadline;

	ASSERT_THAT(deadline, >=, earliest);
	ASSERT_THAT(deadline, <=, kernel_now() + HOUR + slack);
}

static void query_deadlines(int64_t slack)
{
	for (int i = 0; i < 2000; i++) {
		int64_t before = kernel_now();
		const chime_id id = accepted(chime_after(pool, HOUR, do_nothing, NULL));

		assert_deadline(id, before + HOUR, slack);
		before = kernel_now();
		ASSERT_EQ(chime_reset(pool, id, HOUR), 0);
		assert_deadline(id, before + HOUR, slack);
		ASSERT_EQ(chime_reset_at(pool, id, before + HOUR), 0);
		ASSERT_EQ(status_of(pool, id).deadline, before + HOUR);
		ASSERT_EQ(chime_cancel(pool, id), 0);
	}
}

Test(never_early, a_deadline_is_after_the_delay_and_within_the_slack)
{
	for_each_pool(CHIME_ZERO, query_deadlines);
}

static int in_turn(void *turn)
{
	early += *(int *)turn != finished;
	finished++;
	return 0;
}

/* Enough of them to span many readings of the clock. */
static void arm_equal_delays(int64_t slack)
{
	static int turns[3000];

	(void)slack;
	for (int i = 0; i < COUNT_OF(turns); i++) {
		turns[i] = i;
		if (i % 3)
			accepted(chime_after(pool, CHIME_MS, in_turn, &turns[i]));
		else
			SCHEDULE(pool, .run = in_turn, .arg = &turns[i], .done = on_done,
				 .delay = CHIME_MS);
	}
	EVENTUALLY(finished == COUNT_OF(turns));
}

Test(never_early, one_threads_equal_delays_keep_their_order)
{
	for_each_pool(1, arm_equal_delays);
}
