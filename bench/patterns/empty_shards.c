/* SPDX-License-Identifier: MIT */
/* Short timers in a pool where threads that have exited left an empty shard at each priority. */
#include <stdlib.h>

#include "patterns.h"

static pthread_barrier_t all_used; /* so that no thread inherits the shard of one that exited */

/* The priorities are centred on zero, which the short timers have. */
static void *use_shards(void *arg)
{
	int priorities = *(const int *)arg;

	for (int i = 0; i < priorities; i++) {
		struct chime_task task = { .run = count_run,
					   .delay = FAR,
					   .priority = i - priorities / 2 };

		require(!chime_cancel(pool, accepted(chime_schedule(pool, &task))),
			"chime_cancel failed");
	}
	pthread_barrier_wait(&all_used);
	return NULL;
}

void empty_shards(int priorities, int threads)
{
	require(priorities <= CHIME_PRIORITY_MAX - CHIME_PRIORITY_MIN + 1,
		"there are not that many priorities");
	require(threads <= CHIME_SHARDS_MAX, "a pool cannot have that many shards");

	pthread_t *users = allocate(threads, sizeof(*users));

	recreate_pool((struct chime_config){ .shards = threads });
	pthread_barrier_init(&all_used, NULL, threads);
	for (int i = 0; i < threads; i++)
		users[i] = start_thread(use_shards, &priorities);
	for (int i = 0; i < threads; i++)
		pthread_join(users[i], NULL);
	free(users);
	short_timers();
}
