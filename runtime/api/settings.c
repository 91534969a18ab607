/* SPDX-License-Identifier: MIT */
/* Reading and changing the settings of a live pool. */
#include "api/config.h"
#include "api/sized.h"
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
	if (keep_alive < 0)
		return -EINVAL;
	worker_set_change_keep_alive(&pool->workers, keep_alive, core_too);
	wake_everyone(pool);
	return 0;
}

int chime_prestart(struct chime_pool *pool, int count)
{
	int err = count < 0 ? -EINVAL : check_workers(pool), started = 0;

	if (err)
		return err;
	if (pool_mode(pool) & MODE_SHUT)
		return -ESHUTDOWN;
	/* Workers may be retiring as fast as they start. */
	count = (int)time_min(count, atomic_load(&pool->workers.core));
	while (started < count &&
	       (err = worker_set_start(&pool->workers, &pool->workers.core, false)) > 0)
		started++;
	eventcount_signal(&pool->admission.room);
	return started ? started : err;
}

int chime_set_on_full(struct chime_pool *pool, enum chime_on_full on_full, int64_t block_timeout)
{
	int err = on_full == CHIME_FULL_BLOCK ? check_workers(pool) : pool_check(pool);

	if (err)
		return err;
	if ((unsigned int)on_full > CHIME_FULL_DROP_OLDEST)
		return -EINVAL;
	/* First, so that no call blocks by the new policy and an old timeout. */
	atomic_store(&pool->admission.block_timeout, time_max(block_timeout, 0));
	atomic_store(&pool->admission.on_full, on_full);
	return 0;
}

int chime_get_config_sized(struct chime_pool *pool, struct chime_config *config, size_t size)
{
	int err = config ? pool_check(pool) : -EINVAL;
	struct chime_config now;

	if (err)
		return err;
	now = pool->config;
	now.on_full = atomic_load(&pool->admission.on_full);
	now.block_timeout = atomic_load(&pool->admission.block_timeout);
	worker_set_describe(&pool->workers, &now);
	config_unresolve(&now);
	sized_write(config, size, &now, sizeof(now));
	return 0;
}
