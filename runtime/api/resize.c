/* SPDX-License-Identifier: MIT */
/* Changing the number of workers, and their keep-alive, on a live pool. */
#include "core/wake.h"

static int check_workers(struct chime_pool *pool)
{
	int err = pool_check(pool);

	return !err && !pool->has_workers ? -EINVAL : err;
}

/* One for each task that waits, as if it had been scheduled now. */
static void start_core_workers(struct chime_pool *pool)
{
	struct chime_stats stats = { 0 };

	store_count(&pool->store, &stats);
	for (uint64_t i = 0; i < stats.pending && i < CHIME_WORKERS_MAX; i++)
		if (crew_start(&pool->crew, &pool->crew.core, false) <= 0)
			break;
}

int chime_resize(struct chime_pool *pool, int core_workers, int max_workers)
{
	int err = check_workers(pool);

	if (err)
		return err;
	if (core_workers < 0 || max_workers < 1 || core_workers > max_workers ||
	    max_workers > CHIME_WORKERS_MAX)
		return -EINVAL;
	crew_set_sizes(&pool->crew, (uint32_t)core_workers, (uint32_t)max_workers);
	start_core_workers(pool);
	wake_everyone(pool);
	wake_for_all_work(pool);
	return 0;
}

int chime_set_keep_alive(struct chime_pool *pool, int64_t keep_alive, bool core_too)
{
	int err = check_workers(pool);

	if (err)
		return err;
	if (keep_alive <= 0)
		return -EINVAL;
	crew_set_keep_alive(&pool->crew, keep_alive, core_too);
	wake_everyone(pool);
	return 0;
}
