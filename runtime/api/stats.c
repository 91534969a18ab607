/* SPDX-License-Identifier: MIT */
/* chime_get_stats(). */
#include "api/sized.h"
#include "core/pool.h"

static enum chime_phase phase_of(uint32_t mode)
{
	if (mode & MODE_TERMINATED)
		return CHIME_TERMINATED;
	if (mode & MODE_STOP)
		return CHIME_STOPPING;
	return mode & MODE_SHUT ? CHIME_DRAINING : CHIME_ACCEPTING;
}

int chime_get_stats_sized(struct chime_pool *pool, struct chime_stats *stats, size_t size)
{
	struct chime_stats counted = { 0 };
	int err = stats ? pool_check(pool) : -EINVAL;

	if (err)
		return err;
	counted.phase = phase_of(pool_mode(pool));
	counted.backend = pool->config.backend;
	counted.wakeups = atomic_load(&pool->wakeups);
	counted.rejected = atomic_load(&pool->rejected);
	crew_count(&pool->crew, &counted);
	store_count(&pool->store, &counted);
	sized_write(stats, size, &counted, sizeof(counted));
	return 0;
}
