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
	uint64_t pending = 0;
	struct shard *shard;

	for (uint32_t i = 0; (shard = store_shard(&pool->store, i)); i++)
		pending += counts_pending(&shard->counts, KIND_TIMER) +
			   counts_pending(&shard->counts, KIND_QUEUED);
	for (uint64_t i = 0; i < pending && i < CHIME_WORKERS_MAX; i++)
		if (worker_set_start(&pool->workers, &pool->workers.core, false) <= 0)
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
	if (max_workers > 1)
		atomic_store(&pool->store.is_fifo, false);
	worker_set_change_sizes(&pool->workers, (uint32_t)core_workers, (uint32_t)max_workers);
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
	worker_set_change_keep_alive(&pool->workers, keep_alive, core_too);
	wake_everyone(pool);
	return 0;
}
