/* SPDX-License-Identifier: MIT */
/* Runs the code of docs/guide/loops.md: one load on epoll, libuv, libevent and a doorbell. */
#include "loops.h"

#include <event2/event.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

#include "loops.inc"

#define TIMERS 200 /* more than one turn's limit */
#define LOOKUPS 200

SUITE(guide);

static struct chime_pool *home, *workers;
static pthread_t loop_thread, visitor;
static int64_t deadline;

/* [loop] */
static struct lookup lookups[LOOKUPS];
static int timers_run, found, missing, cancelled, wrongs;

static atomic_bool timers_are_over; /* [any] */

static int on_timer(void *unused)
{
	(void)unused;
	wrongs += !is_this_thread(loop_thread) || real_now() < deadline;
	timers_are_over = ++timers_run == TIMERS;
	return 0;
}

static void on_reply(struct lookup *lookup, int err)
{
	wrongs += !is_this_thread(loop_thread);
	found += !err && S_ISDIR(lookup->info.st_mode);
	missing += err == -ENOENT;
	cancelled += err == -ECANCELED;
}

static struct gate gate;

/* The only worker is held until both pools are draining. */
static int start_lookups_and_stop(void *unused)
{
	chime_id id = 0;

	(void)unused;
	for (int i = 0; i < LOOKUPS; i++) {
		lookups[i] = (struct lookup){ .path = i % 2 ? "" : "/", .reply = on_reply };
		id = start_lookup(workers, home, &lookups[i]);
	}
	wrongs +=
		chime_cancel(workers, id) || chime_shutdown(home, 0) || chime_shutdown(workers, 0);
	gate_open(&gate);
	return 0;
}

/* Comes to a loop that has nothing left to wake for. */
static void *visit(void *unused)
{
	while (!timers_are_over)
		pause_for(CHIME_MS);
	chime_submit(home, start_lookups_and_stop, NULL);
	return unused;
}

static struct chime_pool *load(struct chime_pool *pool)
{
	home = pool;
	workers = POOL(.max_workers = 1);
	occupy_workers(workers, &gate, 1);
	loop_thread = pthread_self();
	deadline = real_now() + 5 * CHIME_MS;
	for (int i = 0; i < TIMERS; i++)
		accepted(chime_at(home, deadline, on_timer, NULL));
	visitor = start_thread(visit, NULL);
	return pool;
}

static void assert_all_came_back(void)
{
	join_thread(visitor);
	ASSERT_EQ(stats_of(home).phase, CHIME_TERMINATED);
	ASSERT_EQ(timers_run, TIMERS);
	ASSERT_EQ(found, LOOKUPS / 2);
	ASSERT_EQ(missing, LOOKUPS / 2 - 1);
	ASSERT_EQ(cancelled, 1);
	ASSERT_EQ(wrongs, 0);
	finish_pool(home);
	finish_pool(workers);
}

Test(guide, on_epoll)
{
	const int epoll = epoll_create1(EPOLL_CLOEXEC);

	ASSERT_EQ(run_on_epoll(load(POOL(.max_workers = CHIME_ZERO)), epoll), 0);
	assert_all_came_back();
	close(epoll);
}

Test(guide, with_a_doorbell)
{
	struct loop loop = { .doorbell = eventfd(0, EFD_CLOEXEC) };

	ASSERT_EQ(create_loop_pool(&loop), 0);
	load(loop.pool);
	run_with_doorbell(&loop);
	assert_all_came_back();
	close(loop.doorbell);
}

Test(guide, in_libevent)
{
	struct event_base *base = event_base_new();
	struct watcher watcher = { .pool = load(POOL(.max_workers = CHIME_ZERO)) };

	ASSERT_EQ(add_to_libevent(base, &watcher), 0);
	ASSERT_EQ(event_base_dispatch(base), 1); /* no event is left */
	assert_all_came_back();
	event_base_free(base);
}

Test(guide, in_libuv)
{
	uv_poll_t watcher;
	uv_loop_t loop;

	ASSERT_EQ(uv_loop_init(&loop), 0);
	ASSERT_EQ(add_to_libuv(&loop, &watcher, load(POOL(.max_workers = CHIME_ZERO))), 0);
	ASSERT_EQ(uv_run(&loop, UV_RUN_DEFAULT), 0);
	assert_all_came_back();
	ASSERT_EQ(uv_loop_close(&loop), 0);
}

/* ---- libuv by the handshake, with uv_async_send() for .wake -------------- */

static uv_prepare_t before_sleep;
static uv_check_t after_sleep;
static uv_timer_t alarm_clock;

static void send_async(void *async)
{
	uv_async_send(async);
}

/* It only ends the sleep. */
static void on_alarm(uv_timer_t *timer)
{
	(void)timer;
}

static void set_alarm(uv_prepare_t *prepare)
{
	const int64_t wait = chime_before_wait(home);

	(void)prepare;
	uv_timer_start(&alarm_clock, on_alarm, wait ? wait / CHIME_MS + 1 : 0, 0);
}

static void take_turn(uv_check_t *check)
{
	if (chime_run(home, 0, 64) == -ESHUTDOWN)
		uv_stop(check->loop);
}

static void close_handle(uv_handle_t *handle, void *unused)
{
	(void)unused;
	uv_close(handle, NULL);
}

Test(guide, in_libuv_with_no_descriptor)
{
	uv_async_t async;
	uv_loop_t loop;

	ASSERT_EQ(uv_loop_init(&loop) || uv_async_init(&loop, &async, NULL) ||
			  uv_timer_init(&loop, &alarm_clock) ||
			  uv_prepare_init(&loop, &before_sleep) ||
			  uv_prepare_start(&before_sleep, set_alarm) ||
			  uv_check_init(&loop, &after_sleep) ||
			  uv_check_start(&after_sleep, take_turn),
		  0);
	load(POOL(.max_workers = CHIME_ZERO, .wake = send_async, .context = &async));
	uv_run(&loop, UV_RUN_DEFAULT);
	assert_all_came_back();
	uv_walk(&loop, close_handle, NULL);
	ASSERT_EQ(uv_run(&loop, UV_RUN_DEFAULT), 0);
	ASSERT_EQ(uv_loop_close(&loop), 0);
}
