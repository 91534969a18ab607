/* SPDX-License-Identifier: MIT */
/* chime_fd() under epoll, level- and edge-triggered. */
#include "behaviour.h"

#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

SUITE(fd);

static struct chime_pool *pool;
static int epoll;

static void watch(uint32_t trigger)
{
	struct epoll_event event = { .events = EPOLLIN | trigger };

	epoll = epoll_create1(EPOLL_CLOEXEC);
	ASSERT_EQ(epoll_ctl(epoll, EPOLL_CTL_ADD, chime_fd(pool), &event), 0);
}

/* Plays @scene with each kind of trigger on each of the real clocks. */
static void in_each_loop(void (*scene)(void))
{
	for (uint32_t i = 0; i < 2 * CHIME_CLOCK_MANUAL; i++) {
		pool = POOL(.max_workers = CHIME_ZERO, .clock = i / 2);
		watch(i % 2 ? EPOLLET : 0);
		scene();
		close(epoll);
		finish_pool(pool);
	}
}

#define LOOP_TEST(name)                                                                            \
	static void name(void);                                                                    \
	Test(fd, name)                                                                             \
	{                                                                                          \
		in_each_loop(name);                                                                \
	}                                                                                          \
	static void name(void)

static bool fires_within(int64_t timeout)
{
	struct epoll_event event;

	return epoll_wait(epoll, &event, 1, timeout / CHIME_MS) == 1;
}

/* Is an event loop until @count tasks have run. Returns the number of its turns. */
static int loop_for(int count, int limit)
{
	int turns = 0;

	for (; count > 0; turns++) {
		int ran;

		ASSERT_EQ(fires_within(PATIENCE), true);
		ran = chime_run(pool, 0, limit);
		ASSERT_THAT(ran, >=, 0);
		count -= ran;
	}
	return turns;
}

/* It may fire once or twice for nothing, to have chime_run() set it right. */
static void assert_falls_silent(void)
{
	for (int turns = 0; fires_within(2 * CHIME_MS); turns++) {
		ASSERT_THAT(turns, <, 2);
		ASSERT_EQ(chime_run(pool, 0, 0), 0);
	}
}

LOOP_TEST(it_is_silent_with_nothing_due)
{
	assert_falls_silent();
	accepted(chime_after(pool, HOUR, do_nothing, NULL));
	accepted(chime_after(pool, CHIME_FOREVER, do_nothing, NULL));
	assert_falls_silent();
	ASSERT_EQ(chime_cancel(pool, chime_after(pool, CHIME_MS, do_nothing, NULL)), 0);
	assert_falls_silent();
}

LOOP_TEST(it_fires_for_each_queued_task)
{
	for (int i = 0; i < 5; i++) {
		accepted(chime_submit(pool, do_nothing, NULL));
		ASSERT_EQ(loop_for(1, 0), 1);
	}
	assert_falls_silent();
}

LOOP_TEST(it_fires_for_timers_without_spinning)
{
	for (int i = 5; i > 0; i--)
		accepted(chime_after(pool, i * CHIME_MS, do_nothing, NULL));
	ASSERT_THAT(loop_for(5, 0), <=, 10);
	assert_falls_silent();
}

LOOP_TEST(it_fires_for_each_period)
{
	accepted(chime_every(pool, CHIME_MS, do_nothing, NULL));
	ASSERT_THAT(loop_for(5, 0), <=, 15);
}

LOOP_TEST(it_follows_a_deadline_that_is_reset)
{
	const chime_id id = accepted(chime_after(pool, HOUR, do_nothing, NULL));

	assert_falls_silent();
	ASSERT_EQ(chime_reset(pool, id, CHIME_MS), 0);
	ASSERT_EQ(chime_reset(pool, id, 4 * CHIME_MS), 0);
	ASSERT_THAT(loop_for(1, 0), <=, 5);
}

LOOP_TEST(it_fires_again_when_a_limit_left_work)
{
	for (int i = 0; i < 20; i++)
		SCHEDULE(pool, .run = do_nothing, .delay = -(i % 2));
	ASSERT_EQ(loop_for(20, 1), 20);
	assert_falls_silent();
}

LOOP_TEST(it_fires_again_for_what_a_callback_scheduled_or_reset)
{
	struct call submit = CALL(CALL_SCHEDULE, .pool = pool, .task.run = do_nothing);
	struct call retry = CALL(CALL_RESET, .pool = pool);
	struct record submitter = { CALLS_IN_RUN(&submit) }, retrier = { CALLS_IN_RUN(&retry) };

	SCHEDULE(pool, RECORDED(&submitter));
	ASSERT_EQ(loop_for(2, 0), 2);
	SCHEDULE(pool, RECORDED(&retrier));
	ASSERT_EQ(loop_for(2, 0), 2);
}

LOOP_TEST(it_fires_at_termination)
{
	const chime_id id = accepted(chime_after(pool, HOUR, do_nothing, NULL));

	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	assert_falls_silent();
	ASSERT_EQ(chime_cancel(pool, id), 0);
	ASSERT_EQ(fires_within(PATIENCE), true);
	ASSERT_EQ(chime_run(pool, 0, 0), -ESHUTDOWN);
}

LOOP_TEST(it_fires_after_the_call_that_ran_the_last_task)
{
	accepted(chime_after(pool, CHIME_MS, do_nothing, NULL));
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	loop_for(1, 0);
	ASSERT_EQ(fires_within(PATIENCE), true);
	ASSERT_EQ(chime_run(pool, 0, 0), -ESHUTDOWN);
}

#define TRICKLE 500

static void *trickle(void *arg)
{
	unsigned int seed = 1;

	for (int i = 0; i < TRICKLE; i++) {
		TRY_SCHEDULE(pool, .run = do_nothing,
			     .delay = i % 2 * random_below(&seed, 50 * CHIME_US));
		spin_for(random_below(&seed, 10 * CHIME_US));
	}
	return arg;
}

LOOP_TEST(no_work_from_other_threads_is_missed)
{
	const pthread_t first = start_thread(trickle, NULL), second = start_thread(trickle, NULL);

	loop_for(2 * TRICKLE, 3);
	join_thread(first);
	join_thread(second);
	ASSERT_EQ(stats_of(pool).completed, 2 * TRICKLE);
}

Test(fd, it_covers_what_was_scheduled_before_it_was_first_asked_for)
{
	for (int64_t delay = 0; delay <= CHIME_MS; delay += CHIME_MS) {
		pool = POOL(.max_workers = CHIME_ZERO);
		SCHEDULE(pool, .run = do_nothing, .delay = delay);
		watch(EPOLLET);
		ASSERT_EQ(chime_fd(pool), chime_fd(pool));
		loop_for(1, 0);
		finish_pool(pool);
	}
}

Test(fd, it_is_readable_if_first_asked_for_after_termination)
{
	pool = bare_pool();
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	watch(0);
	ASSERT_EQ(fires_within(PATIENCE), true);
	finish_pool(pool);
}

Test(fd, on_the_manual_clock_real_time_does_not_make_it_fire)
{
	pool = bare_pool();
	watch(0);
	accepted(chime_after(pool, 1, do_nothing, NULL));
	assert_falls_silent();
	accepted(chime_after(pool, 0, do_nothing, NULL));
	ASSERT_EQ(loop_for(1, 0), 1);
	finish_pool(pool);
}

Test(fd, with_no_descriptor_to_spare_it_fails_and_can_be_asked_again)
{
	struct rlimit usual, none;
	int fd;

	pool = bare_pool();
	ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
	none = (struct rlimit){ .rlim_max = usual.rlim_max };
	ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &none), 0);
	fd = chime_fd(pool);
	ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
	ASSERT_EQ(fd, -EMFILE);
	watch(0);
	accepted(chime_submit(pool, do_nothing, NULL));
	loop_for(1, 0);
	finish_pool(pool);
}
