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

static int on_spawn(void *levels)
{
	spawned((intptr_t)levels);
	return 0;
}

static void spawn(intptr_t levels)
{
	chime_submit(pool, on_spawn, (void *)levels);
}

#ifndef NO_GROUPS
static chime_id strands[STRANDS];

static void open_strands(void)
{
	for (int i = 0; i < STRANDS; i++) {
		strands[i] = chime_group_open(pool, &(struct chime_group){ .max_running = 1 });
		require(strands[i] > 0, "cannot open a group");
	}
}

static int on_post(void *strand)
{
	posted((intptr_t)strand);
	return 0;
}

static void post(intptr_t strand)
{
	struct chime_task task = { .run = on_post,
				   .arg = (void *)strand,
				   .group = strands[strand] };

	chime_schedule(pool, &task);
}
#endif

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
	.spawn = spawn,
#ifndef NO_GROUPS
	.open_strands = open_strands,
	.post = post,
#endif
	.stop = stop,
};
