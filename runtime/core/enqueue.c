/* SPDX-License-Identifier: MIT */
#include "core/enqueue.h"

#include "store/refill.h"

void enqueue_drain(struct chime_pool *pool, struct shard *shard)
{
	if (inbox_try_drain(shard))
		wake_for_all_work(pool);
}

/*
 * Wakes a worker to refill ahead of the earliest deadline. Not if that is within twice the lead:
 * the worker would clear the bound of each cancelled timer at once, and be woken again for the
 * next.
 */
void enqueue_plan_refill(struct chime_pool *pool, struct shard *shard)
{
	int64_t lead = refill_lead(shard), earliest = lead ? shard_earliest(shard) : CHIME_FOREVER;
	int64_t time = earliest - lead;

	if (earliest != CHIME_FOREVER && time < atomic_load(&shard->refill_at) &&
	    time - lead > pool_now(pool) && timers_request_refill(shard, time))
		wake_for_timer(pool, time);
}
