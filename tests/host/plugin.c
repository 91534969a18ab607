/* SPDX-License-Identifier: MIT */
/* A plugin with its own copy of chime, for plugin_host.c. */
#include <chime.h>
#include <unistd.h>

#define TIMERS 20000

bool plugin_works(void);

static int count(void *runs)
{
	++*(int *)runs;
	return 0;
}

/* Enough timers for the index to grow, so that the worker needs a grace period as it retires. */
bool plugin_works(void)
{
	static chime_id ids[TIMERS];
	struct chime_pool *pool;
	struct chime_stats stats;
	int runs = 0;

	if (chime_create(&(struct chime_config){ .max_workers = 1 }, &pool))
		return false;
	for (int i = 0; i < TIMERS; i++)
		ids[i] = chime_after(pool, 3600 * CHIME_SEC, count, &runs);
	for (int i = 0; i < TIMERS; i++)
		chime_cancel(pool, ids[i]);
	chime_submit(pool, count, &runs);
	chime_set_keep_alive(pool, 1, true);
	while (!chime_get_stats(pool, &stats) && stats.workers)
		usleep(1000);
	return !chime_destroy(pool) && runs == 1;
}
