/* SPDX-License-Identifier: MIT */
/* libevent: locking on, precise timers, and the loop on a thread of its own. */
#include <event2/event.h>
#include <event2/event_struct.h>
#include <event2/thread.h>

#include "measure.h"

static struct event_base *base;
static pthread_t loop;
static const struct timeval *common_far, *common_near;

static void on_event(evutil_socket_t fd, short what, void *timer)
{
	(void)fd, (void)what;
	fired(timer);
}

static void *run_loop(void *arg)
{
	event_base_loop(arg, EVLOOP_NO_EXIT_ON_EMPTY);
	return NULL;
}

static void start(int workers)
{
	struct event_config *config;

	(void)workers;
	evthread_use_pthreads();
	config = event_config_new();
	event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER);
	base = event_base_new_with_config(config);
	event_config_free(config);
	require(base, "cannot create the event base");
	common_far = event_base_init_common_timeout(base, &(struct timeval){ FAR / SEC, 0 });
	common_near = event_base_init_common_timeout(base, &(struct timeval){ 0, NEAR / US });
	loop = start_thread(run_loop, base);
}

static void prepare(void *timer)
{
	evtimer_assign(timer, base, on_event, timer);
}

static void arm(void *timer, int64_t delay)
{
	struct timeval time = { delay / SEC, delay % SEC / US };

	evtimer_add(timer, &time);
}

static void cancel(void *timer)
{
	evtimer_del(timer);
}

/* A "common timeout" is libevent's O(1) queue for timers of one duration. */
static void rearm(void *timer, int64_t delay)
{
	(void)delay;
	evtimer_add(timer, common_far);
}

static void arm_near(void *timer)
{
	evtimer_add(timer, common_near);
}

static void submit(void *timer)
{
	event_active(timer, EV_TIMEOUT, 0);
}

static void stop(void)
{
	event_base_loopexit(base, NULL);
	pthread_join(loop, NULL);
}

const struct peer peer = {
	.timer_size = sizeof(struct event),
	.start = start,
	.prepare = prepare,
	.arm = arm,
	.arm_near = arm_near,
	.cancel = cancel,
	.rearm = rearm,
	.submit = submit,
	.stop = stop,
};
