/* SPDX-License-Identifier: MIT */
/* libuv: a loop with no locks on the calling thread, and its pool for offloaded jobs. */
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

#include "peer.h"

static uv_loop_t loop;
static uv_timer_t end; /* of run_for() */
static uv_work_t requests[JOBS];

static void start(int workers)
{
	char size[16];

	snprintf(size, sizeof(size), "%d", workers);
	setenv("UV_THREADPOOL_SIZE", size, 1);
	require(!uv_loop_init(&loop) && !uv_timer_init(&loop, &end), "cannot create the loop");
}

static void prepare(void *timer)
{
	uv_timer_init(&loop, timer);
}

/* Starting a pending timer moves it, so this serves to rearm too. */
static void start_timer(uv_timer_t *timer, uv_timer_cb callback, int64_t delay)
{
	uv_update_time(&loop);
	uv_timer_start(timer, callback, delay > 0 ? (delay + MS - 1) / MS : 0, 0);
}

static void on_timer(uv_timer_t *timer)
{
	fired(timer);
}

static void arm(void *timer, int64_t delay)
{
	start_timer(timer, on_timer, delay);
}

static void cancel(void *timer)
{
	uv_timer_stop(timer);
}

static void leave_loop(uv_timer_t *timer)
{
	uv_stop(timer->loop);
}

static void run_for(int64_t duration)
{
	start_timer(&end, leave_loop, duration);
	uv_run(&loop, UV_RUN_DEFAULT);
}

static void turn(bool may_sleep)
{
	uv_run(&loop, may_sleep ? UV_RUN_ONCE : UV_RUN_NOWAIT);
}

/* uv_run() always polls. These two are the least that it does for its timers. */
static void check_timers(void)
{
	uv_update_time(&loop);
	require(uv_backend_timeout(&loop) > 0, "a timer was due");
}

static void on_worker(uv_work_t *request)
{
	fired(request);
}

static void on_loop(uv_work_t *request, int status)
{
	require(!status, "a job did not run");
	offloaded(request - requests);
}

static void offload(intptr_t job)
{
	require(!uv_queue_work(&loop, &requests[job], on_worker, on_loop), "uv_queue_work failed");
}

/* uv_loop_close() would need each timer to be closed first. */
static void stop(void)
{
}

const struct peer peer = {
	.start = start,
	.stop = stop,
	.timer_size = sizeof(uv_timer_t),
	.prepare = prepare,
	.arm = arm,
	.cancel = cancel,
	.rearm = arm,
	.run_for = run_for,
	.turn = turn,
	.check_timers = check_timers,
	.offload = offload,
};
