/* SPDX-License-Identifier: MIT */
#include <stdio.h>
#include <string.h>

#include "patterns.h"

#define USAGE                                                                                      \
	"usage: version | PATTERN PENDING THREADS\n"                                               \
	"calls:  plain spread descending expiring done periodic reset handoff (2 threads)\n"       \
	"expiry: one-shot-runs periodic-runs undisturbed postponed (1 thread)"

struct chime_pool *pool;

int count_run(void *arg)
{
	(void)arg;
	callbacks_count_one();
	return 0;
}

chime_id accepted(chime_id id)
{
	require(id > 0, "the pool refused a timer");
	return id;
}

static void print_version(void)
{
	struct chime_stats stats;

	require(!chime_get_stats(pool, &stats), "cannot read the stats");
	printf("%s on %s\n", chime_version(),
	       stats.backend == CHIME_BACKEND_URING ? "io_uring" : "futex");
}

static bool run_pattern(const char *name, int pending, int threads)
{
	return run_call_pattern(name, pending, threads) ||
	       (threads == 1 && run_expiry_pattern(name, pending));
}

int main(int argc, char **argv)
{
	struct chime_config config = { .core_workers = workers_wanted(), .flags = CHIME_PRESTART };

	callbacks_init(config.core_workers);
	require(!chime_create(&config, &pool), "cannot create the pool");
	if (argc == 2 && !strcmp(argv[1], "version"))
		print_version();
	else
		require(argc == 4 && run_pattern(argv[1], positive_number(argv[2]),
						 positive_number(argv[3])),
			USAGE);
	chime_destroy(pool);
	return 0;
}
