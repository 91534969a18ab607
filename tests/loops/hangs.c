/* SPDX-License-Identifier: MIT */
/* What could leave a loop deaf or spinning: a slow producer, a stepped clock, and nested turns. */
#include "support/support.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

SUITE(hangs);

static struct chime_pool *pool;
static atomic_int runs;			    /* [any] */
static _Atomic time_t wall_shift;	    /* [any] seconds */
static _Thread_local struct gate *set_gate; /* holds this thread once it has set a timerfd */

int __real_timerfd_settime(int fd, int flags, const struct itimerspec *to, struct itimerspec *old);
int __wrap_timerfd_settime(int fd, int flags, const struct itimerspec *to, struct itimerspec *old);
int __real_clock_gettime(clockid_t clock, struct timespec *now);
int __wrap_clock_gettime(clockid_t clock, struct timespec *now);

int __wrap_timerfd_settime(int fd, int flags, const struct itimerspec *to, struct itimerspec *old)
{
	const int err = __real_timerfd_settime(fd, flags, to, old);

	if (set_gate)
		gate_pass(set_gate);
	return err;
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
	const int err = __real_clock_gettime(clock, now);

	if (clock == CLOCK_REALTIME)
		now->tv_sec += wall_shift;
	return err;
}

static void *arm_slowly(void *gate)
{
	set_gate = gate;
	chime_after(pool, 50 * CHIME_MS, count_run, &runs);
	return NULL;
}

static void take_turns_until(int epoll, int count)
{
	struct epoll_event event;

	while (runs < count) {
		ASSERT_EQ(epoll_wait(epoll, &event, 1, PATIENCE / CHIME_MS), 1);
		ASSERT_THAT(chime_run(pool, 0, 0), >=, 0);
	}
}

Test(hangs, an_edge_that_is_spent_before_its_timer_s_call_returns_hides_no_later_timer)
{
	struct epoll_event edge = { .events = EPOLLIN | EPOLLET };
	const int epoll = epoll_create1(EPOLL_CLOEXEC);
	struct gate gate = { 0 };
	pthread_t producer;

	pool = POOL(.max_workers = CHIME_ZERO);
	ASSERT_EQ(epoll_ctl(epoll, EPOLL_CTL_ADD, chime_fd(pool), &edge), 0);
	producer = start_thread(arm_slowly, &gate);
	take_turns_until(epoll, 1);
	gate_open(&gate);
	join_thread(producer);
	accepted(chime_after(pool, CHIME_MS, count_run, &runs));
	take_turns_until(epoll, 2);
	finish_pool(pool);
	close(epoll);
}

Test(hangs, a_loop_may_sleep_after_the_wall_clock_has_stepped_back)
{
	pool = POOL(.max_workers = CHIME_ZERO, .clock = CHIME_CLOCK_REALTIME);
	accepted(chime_submit(pool, do_nothing, NULL));
	ASSERT_EQ(chime_run(pool, 0, 0), 1);
	wall_shift = -2 * HOUR / CHIME_SEC;
	accepted(chime_after(pool, HOUR, do_nothing, NULL));
	ASSERT_THAT(chime_before_wait(pool), >, 0);
	finish_pool(pool);
}

/* The inner turn admits the timer to the outer one, but not the queued task that it must follow. */
static int take_an_inner_turn(void *last)
{
	chime_submit(pool, count_run, &runs);
	chime_schedule(pool, &(struct chime_task){ RECORDED((struct record *)last) });
	chime_schedule(pool, &(struct chime_task){ RECORDED((struct record *)last + 1),
						   .flags = CHIME_TIMER });
	return chime_run(pool, 0, 1);
}

Test(hangs, a_turn_ends_and_keeps_the_order_after_a_task_has_taken_one_of_its_own)
{
	struct record last[2] = { 0 };

	pool = MANUAL_POOL();
	accepted(chime_submit(pool, take_an_inner_turn, last));
	while (chime_run(pool, 0, 0) > 0)
		;
	ASSERT_EQ(runs, 1);
	ASSERT_ENDED(&last[0], CHIME_COMPLETED, 1);
	ASSERT_ENDED(&last[1], CHIME_COMPLETED, 1);
	ASSERT_THAT(last[0].order, <, last[1].order);
	finish_pool(pool);
}
