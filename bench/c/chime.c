/* SPDX-License-Identifier: MIT */
/*
 * chime. Built with -DSPIN=ns, its workers spin that long before each deadline. Built with
 * -DSLACK=ns, the pool has that slack; only that build names the field, which 0.1.0 lacks.
 */
#include <chime.h>

#include "peer.h"

#ifndef SPIN
#define SPIN 0
#endif

static struct chime_pool *pool;

static int on_timer(void *timer)
{
	fired(timer);
	return 0;
}

static void start(int workers)
{
	struct chime_config config = { .core_workers = workers,
				       .flags = CHIME_PRESTART,
				       .spin = SPIN };

#ifdef SLACK
	config.slack = SLACK;
#endif
	require(!chime_create(&config, &pool), "cannot create the pool");
}

/* stop() checks that no task was refused. */
static void arm(void *timer, int64_t delay)
{
	*(chime_id *)timer = chime_after(pool, delay, on_timer, timer);
}

static void cancel(void *timer)
{
	require(!chime_cancel(pool, *(chime_id *)timer), "chime_cancel failed");
}

static void rearm(void *timer, int64_t delay)
{
	require(!chime_reset(pool, *(chime_id *)timer, delay), "chime_reset failed");
}

static void submit(void *timer)
{
	chime_submit(pool, on_timer, timer);
}

static void stop(void)
{
	struct chime_stats stats;

	require(!chime_get_stats(pool, &stats) && !stats.rejected, "the pool refused tasks");
	chime_destroy(pool);
}

const struct peer peer = {
	.timer_size = sizeof(chime_id),
	.start = start,
	.arm = arm,
	.cancel = cancel,
	.rearm = rearm,
	.submit = submit,
	.stop = stop,
};
