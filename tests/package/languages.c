/* SPDX-License-Identifier: MIT */
/* Both C99 and C++17. Calls each inline function, and expects the version that it is given. */
#include <chime.h>

#include "check.h"

#include <string.h>

static int answer(void *arg)
{
	(void)arg;
	return 42;
}

int main(int argc, char **argv)
{
	static struct chime_config config;
	static struct chime_task task;
	struct chime_status status;
	struct chime_stats stats;
	struct chime_pool *pool;
	chime_id id;

	CHECK(argc == 2 && strcmp(chime_version(), argv[1]) == 0);
	config.core_workers = CHIME_ZERO;
	CHECK(chime_create(&config, &pool) == 0);

	task.run = answer;
	task.delay = CHIME_MS;
	task.flags = CHIME_TIMER | CHIME_KEEP;
	id = chime_schedule(pool, &task);
	CHECK(chime_wait(pool, id, CHIME_FOREVER, NULL) == CHIME_COMPLETED);
	CHECK(chime_query(pool, id, &status) == 0 && status.result == 42);
	CHECK(chime_get_stats(pool, &stats) == 0 && stats.accepted == 1);
	return chime_destroy(pool);
}
