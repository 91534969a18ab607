/* SPDX-License-Identifier: MIT */
#include "store/store.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Slots in an owner's hands pin their chunk, so only this many shards get one. */
#define OWNED_SHARDS CHIME_SHARDS_MAX

/* The trees' nodes, and then the tables: the levels' homes, their shards, and the store's. */
static void lay_out(struct store *store, struct event_node *nodes, uint32_t tree_size)
{
	_Atomic(struct shard *) *homes = (void *)(nodes + LEVELS * KINDS * tree_size);
	uint32_t width = store->width;
	struct shard **shards = (void *)(homes + LEVELS * width);

	memset(homes, 0, LEVELS * width * sizeof(*homes));
	store->shards = shards + LEVELS * width;
	for (uint32_t i = 0; i < LEVELS; i++) {
		struct level *level = &store->levels[i];

		*level = (struct level){ .homes = homes + i * width, .shards = shards + i * width };
		for (int kind = 0; kind < KINDS; kind++, nodes += tree_size)
			event_tree_init(&level->trees[kind], nodes, width);
	}
}

int store_init(struct store *store, uint32_t width)
{
	uint32_t tree_size = event_tree_size(width);
	size_t tables = sizeof(struct shard *) * 3 * LEVELS * width;
	size_t nodes = tree_size * LEVELS * KINDS + tables / sizeof(struct event_node) + 1;
	void *block = aligned_alloc(alignof(struct event_node), nodes * sizeof(struct event_node));

	if (!block)
		return -ENOMEM;
	if (index_init(&store->index)) {
		free(block);
		return -ENOMEM;
	}
	store->width = width;
	atomic_init(&store->deferred.stack, STACK_EMPTY);
	lay_out(store, block, tree_size);
	return 0;
}

void store_destroy(struct store *store)
{
	struct shard *shard;

	for (uint32_t i = 0; (shard = store_shard(store, i)); i++)
		shard_free(shard);
	index_destroy(&store->index);
	if (atomic_load(&store->mailbox))
		mailbox_put(atomic_load(&store->mailbox));
	free(store->levels[0].trees[0].rows[0]);
}

/* Scans find the shard before any thread can schedule into it. */
static void add_shard(struct store *store, uint32_t home, struct shard *shard)
{
	struct level *level = &store->levels[rank_of(shard->priority)];
	uint32_t position = atomic_load(&level->count);

	for (int kind = 0; kind < KINDS; kind++)
		shard->events[kind] = &level->trees[kind].rows[0][position / EVENT_FAN];
	level->shards[position] = shard;
	store->shards[atomic_load(&store->count)] = shard;
	/* These pair with every reader of the two tables. */
	atomic_fetch_add(&level->count, 1);
	atomic_fetch_add(&store->count, 1);
	atomic_fetch_or(&store->in_use, 1U << rank_of(shard->priority));
	/* Pairs with store_home(). */
	atomic_store(&level->homes[home], shard);
}

struct shard *store_make_home(struct store *store, int32_t priority)
{
	uint32_t home = (thread_number() - 1) % store->width;
	struct shard *shard;

	pthread_mutex_lock(&store->index.lock);
	shard = atomic_load(&store->levels[rank_of(priority)].homes[home]);
	if (!shard) {
		bool is_owned = atomic_load(&store->count) < OWNED_SHARDS;

		shard = shard_make(&store->index, is_owned ? home + 1 : NO_OWNER, priority);
		if (shard)
			add_shard(store, home, shard);
	}
	pthread_mutex_unlock(&store->index.lock);
	return shard;
}

bool store_is_empty(struct store *store, uint32_t *from)
{
	struct shard *shard;
	struct mailbox *mailbox = atomic_load(&store->mailbox);

	while ((shard = store_shard(store, *from)) && counts_match(&shard->counts))
		++*from;
	return !shard && (!mailbox || mailbox_is_empty(mailbox));
}

bool store_revoke_caches(struct store *store)
{
	uint32_t revoked = 0;
	struct shard *shard;

	for (uint32_t i = 0; i < OWNED_SHARDS && (shard = store_shard(store, i)); i++)
		revoked += shard_revoke_cache(shard);
	return revoked;
}
