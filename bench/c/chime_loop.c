/* SPDX-License-Identifier: MIT */
/*
 * chime in an epoll loop: a pool with no workers, and another for offloaded jobs. The loop watches
 * chime_fd(), or, built with -DWAKE, an eventfd of its own that .wake writes to.
 */
#include <chime.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "peer.h"

#define LIMIT 64 /* of one chime_run() */

static struct chime_pool *loop, *pool;
static int epoll, watched;

#ifdef WAKE
static void wake(void *context)
{
	(void)context;
	eventfd_write(watched, 1);
}

static void create_loop(void)
{
	struct chime_config config = { .max_workers = CHIME_ZERO, .wake = wake };

	require(!chime_create(&config, &loop), "cannot create the loop's pool");
	watched = eventfd(0, EFD_CLOEXEC);
}

static int timeout_ms(void)
{
	int64_t wait = chime_before_wait(loop);

	return wait == CHIME_FOREVER ? -1 : (int)((wait + MS - 1) / MS);
}
#else
static void create_loop(void)
{
	struct chime_config config = { .max_workers = CHIME_ZERO };

	require(!chime_create(&config, &loop), "cannot create the loop's pool");
	watched = chime_fd(loop);
}

static int timeout_ms(void)
{
	return -1;
}
#endif

/* Edge-triggered, so that the eventfd need not be read. */
static void start(int workers)
{
	struct chime_config config = { .core_workers = workers, .flags = CHIME_PRESTART };
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };

	require(!chime_create(&config, &pool), "cannot create the pool");
	create_loop();
	epoll = epoll_create1(EPOLL_CLOEXEC);
	require(!epoll_ctl(epoll, EPOLL_CTL_ADD, watched, &event), "cannot watch the loop's pool");
}

static int on_run(void *arg)
{
	fired(arg);
	return 0;
}

static void arm(void *timer, int64_t delay)
{
	require(chime_after(loop, delay, on_run, timer) > 0, "the pool refused a timer");
}

/* Polls even when there is work, as a loop with sockets must, and as libuv does. */
static void turn(bool may_sleep)
{
	struct epoll_event event;
	int timeout = timeout_ms();

	epoll_wait(epoll, &event, 1, may_sleep ? timeout : 0);
	chime_run(loop, 0, LIMIT);
}

static void check_timers(void)
{
	timeout_ms();
	require(!chime_run(loop, 0, LIMIT), "a timer was due");
}

#ifndef NO_DONE_ON
static void on_done(void *job, chime_id id, enum chime_state end, int result)
{
	(void)id, (void)result;
	require(end == CHIME_COMPLETED, "a job did not run");
	offloaded((intptr_t)job);
}

static void offload(intptr_t job)
{
	struct chime_task task = {
		.run = on_run, .arg = (void *)job, .done = on_done, .done_on = loop
	};

	require(chime_schedule(pool, &task) > 0, "the pool refused a job");
}
#endif

static void stop(void)
{
	chime_destroy(pool);
	chime_destroy(loop);
}

const struct peer peer = {
	.start = start,
	.stop = stop,
	.timer_size = sizeof(chime_id),
	.arm = arm,
	.turn = turn,
	.check_timers = check_timers,
#ifndef NO_DONE_ON
	.offload = offload,
#endif
};
