/* SPDX-License-Identifier: MIT */
#include "core/activity.h"

#include "core/enqueue.h"

struct look {
	struct chime_pool *pool;
	int64_t now;
};

/* A bound that a cancelled task left behind must not be waited for: it may have no worker. */
static bool is_really_due(struct shard *shard, void *arg)
{
	struct look *look = arg;
	bool due;

	trylock_wait(&shard->lock);
	due = queue_peek(shard, 0) || timers_peek(shard, look->now);
	wake_unlock(look->pool, shard);
	return due;
}

bool activity_has_due_work(struct chime_pool *pool, int64_t now)
{
	struct look look = { pool, time_min(now, TIME_LAST) };
	struct store *store = &pool->store;

	return store_has_completions(store) ||
	       scan_any(store, KIND_QUEUED, 0, is_really_due, &look) ||
	       scan_any(store, KIND_TIMER, look.now, is_really_due, &look);
}

/* A sum that grows whenever a runner begins or finishes. Zero if one is at work. */
static uint64_t count_rests(struct chime_pool *pool)
{
	struct worker_slots *slots = &pool->idle.slots;
	uint64_t sum = atomic_load(&pool->activity.finished);

	if (sum != atomic_load(&pool->activity.begun))
		return 0;
	for (uint32_t i = 0; i < atomic_load(&slots->extent); i++) {
		struct worker_slot *slot = atomic_load(&slots->all[i]);
		uint64_t spells = slot ? atomic_load(&slot->spells) : 0;

		if (spells % 2)
			return 0;
		sum += spells;
	}
	return sum + 1;
}

/* By the counts, as members that wait for their turn are in no shard's heap or queue. */
static bool has_backlog(struct store *store)
{
	struct shard *shard;

	for (uint32_t i = 0; (shard = store_shard(store, i)); i++)
		if (counts_pending(&shard->counts, KIND_QUEUED) ||
		    atomic_load(&shard->counts.overdue))
			return true;
	return false;
}

bool activity_is_idle(struct chime_pool *pool)
{
	uint64_t rests = count_rests(pool);

	return rests && !has_backlog(&pool->store) &&
	       !activity_has_due_work(pool, pool_now(pool)) && count_rests(pool) == rests;
}
