/* SPDX-License-Identifier: MIT */
/* libev: one thread and no locks, so the floor for the others. */
#include <ev.h>

#include "peer.h"

static struct ev_loop *loop;

static void on_timer(struct ev_loop *from, ev_timer *timer, int events)
{
	(void)from, (void)events;
	fired(timer);
}

static void leave_loop(struct ev_loop *from, ev_timer *timer, int events)
{
	(void)timer, (void)events;
	ev_break(from, EVBREAK_ONE);
}

static void start(int workers)
{
	(void)workers;
	loop = ev_loop_new(EVFLAG_AUTO);
	require(loop, "cannot create the loop");
}

static void prepare(void *timer)
{
	ev_init((ev_timer *)timer, on_timer);
}

static void arm(void *timer, int64_t delay)
{
	ev_now_update(loop);
	ev_timer_set((ev_timer *)timer, (double)delay * 1e-9, 0);
	ev_timer_start(loop, timer);
}

static void cancel(void *timer)
{
	ev_timer_stop(loop, timer);
}

static void rearm(void *timer, int64_t delay)
{
	ev_now_update(loop);
	((ev_timer *)timer)->repeat = (double)delay * 1e-9;
	ev_timer_again(loop, timer);
}

static void run_for(int64_t duration)
{
	static ev_timer end;

	ev_init(&end, leave_loop);
	arm(&end, duration);
	ev_run(loop, 0);
}

static void stop(void)
{
	ev_loop_destroy(loop);
}

const struct peer peer = {
	.timer_size = sizeof(ev_timer),
	.start = start,
	.prepare = prepare,
	.arm = arm,
	.cancel = cancel,
	.rearm = rearm,
	.run_for = run_for,
	.stop = stop,
};
