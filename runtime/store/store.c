/* SPDX-License-Identifier: MIT */
#include "store/store.h"

#include <errno.h>
#include <stdlib.h>

int store_init(struct store *store, uint32_t width)
{
	_Atomic(struct shard *) *homes;
	struct shard **shards;

	store->width = width;
	/* Both tables of every level, in one block. */
	homes = calloc(2 * LEVELS * width, sizeof(*homes));
	if (!homes)
		return -ENOMEM;
	if (index_init(&store->index)) {
		free(homes);
		return -ENOMEM;
	}
	shards = (struct shard **)(void *)(homes + LEVELS * width);
	for (uint32_t i = 0; i < LEVELS; i++)
		store->levels[i] =
			(struct level){ .homes = homes + i * width, .shards = shards + i * width };
	return 0;
}

void store_destroy(struct store *store)
{
	struct tour tour = tour_begin(store);
	struct shard *shard;

	while ((shard = tour_next(&tour)))
		shard_free(shard);
	index_destroy(&store->index);
	free(store->levels[0].homes);
}

/* Tours find the shard before any thread can schedule into it. */
static void add_shard(struct store *store, uint32_t rank, uint32_t home, struct shard *shard)
{
	struct level *level = &store->levels[rank];

	level->shards[atomic_load(&level->count)] = shard;
	/* Pairs with tour_next(). */
	atomic_fetch_add(&level->count, 1);
	atomic_fetch_or(&store->in_use, 1U << rank);
	/* Pairs with store_home(). */
	atomic_store(&level->homes[home], shard);
}

struct shard *store_make_home(struct store *store, int32_t priority, uint32_t home)
{
	uint32_t rank = (uint32_t)(priority - CHIME_PRIORITY_MIN);
	struct shard *shard;

	pthread_mutex_lock(&store->index.lock);
	shard = atomic_load(&store->levels[rank].homes[home]);
	if (!shard) {
		shard = shard_make(&store->index, home + 1, priority);
		if (shard)
			add_shard(store, rank, home, shard);
	}
	pthread_mutex_unlock(&store->index.lock);
	return shard;
}

bool store_is_empty(struct store *store)
{
	struct tour tour = tour_begin(store);
	struct shard *shard;

	while ((shard = tour_next(&tour)))
		if (!tally_is_settled(&shard->tally))
			return false;
	return true;
}

void store_count(struct store *store, struct chime_stats *stats)
{
	struct tour tour = tour_begin(store);
	struct shard *shard;

	while ((shard = tour_next(&tour))) {
		tally_add_to(&shard->tally, stats);
		stats->bytes += atomic_load(&shard->stock.bytes);
	}
}
