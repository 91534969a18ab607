/* SPDX-License-Identifier: MIT */
/* A plugin with its own copy of chime, for plugin_host.c. */
#include <chime.h>

bool plugin_works(void);

static int count(void *runs)
{
	++*(int *)runs;
	return 0;
}

/* Enough timers for the index to grow, so that destroying the pool takes a grace period. */
bool plugin_works(void)
{
	struct chime_pool *pool;
	int runs = 0;

	if (chime_create(&(struct chime_config){ .max_workers = 1 }, &pool))
		return false;
	for (int i = 0; i < 80000; i++)
		chime_after(pool, 3600 * CHIME_SEC, count, &runs);
	chime_submit(pool, count, &runs);
	chime_shutdown(pool, CHIME_DROP_DELAYED);
	chime_await_termination(pool, CHIME_FOREVER);
	return !chime_destroy(pool) && runs == 1;
}
