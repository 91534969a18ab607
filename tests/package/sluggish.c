/* SPDX-License-Identifier: MIT */
/* Something for a tracer to find: on the only worker, a slow callback makes another one late. */
#include <chime.h>

#include "check.h"

static int held_up_callback(void *arg)
{
	(void)arg;
	return 0;
}

static int slow_callback(void *pool)
{
	chime_after(pool, 0, held_up_callback, NULL);
	return chime_sleep(5 * CHIME_MS);
}

int main(void)
{
	const struct chime_config config = { .max_workers = 1 };
	struct chime_pool *pool;

	CHECK(chime_create(&config, &pool) == 0);
	CHECK(chime_every(pool, 50 * CHIME_MS, slow_callback, pool) > 0);
	puts("running");
	fflush(stdout);
	while (getchar() != EOF)
		continue;
	return chime_destroy(pool);
}
