/* SPDX-License-Identifier: MIT */
/* See store.h and shard.h. */
#include "shards/store.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "shards/queue.h"
#include "shards/timers.h"

#define FIRST_WINDOW CHIME_MS

THREAD_LOCAL struct trylock *trylock_held;

/* ---- One shard ---- */

/* NULL if there is no memory. */
static struct shard *shard_make(struct index *index, uint32_t owner, int32_t priority)
{
	struct shard *shard = aligned_alloc(alignof(struct shard), sizeof(*shard));

	if (!shard)
		return NULL;
	*shard = (struct shard){
		.index = index,
		.owner = owner,
		.priority = priority,
		.incoming = CHIME_FOREVER,
		.arrivals = STACK_EMPTY,
		.inbox = STACK_EMPTY,
		.queue = { SLOT_NONE, SLOT_NONE },
		.settled = CHIME_FOREVER,
		.second = CHIME_FOREVER,
		.refill_at = CHIME_FOREVER,
		.timers = { .far = CHIME_FOREVER,
			    .window = FIRST_WINDOW,
			    .scanned = TIME_NONE,
			    .verified = TIME_NONE },
		.shared_stats = { .is_shared = true },
	};
	return shard;
}

static void shard_free(struct shard *shard)
{
	slab_destroy(shard);
	heap_destroy(&shard->timers.heap);
	free(shard);
}

bool shard_unlock(struct shard *shard)
{
	uint32_t marks;

	ASSERT(shard_is_locked(shard));
	marks = trylock_release(&shard->lock);
	/*
	 * Pairs with inbox_try_drain(): it gets the lock, or we see the long inbox. One drain is
	 * enough: a producer that fills the inbox again is still at work, and will try for itself.
	 */
	if (unlikely(inbox_is_long(shard)) && trylock_try(&shard->lock, 0)) {
		inbox_drain(shard);
		marks |= trylock_release(&shard->lock);
	}
	return marks & LOCK_MISSED;
}

/* A stale entry of the cache may by now be cached in another shard, and is counted out there. */
static bool revoke_and_count_out(struct slot *slot)
{
	uint64_t state = task_state(slot);
	struct shard *shard = shard_of(slot);

	if (!task_revoke(slot, state))
		return false;
	racy_point();
	atomic_fetch_add(&shard->counts.out, 1);
	return true;
}

uint32_t shard_revoke_cache(struct shard *shard)
{
	uint32_t revoked = 0;

	for (uint32_t i = 0; i < SLOT_CACHE_SIZE; i++) {
		struct slot *slot = atomic_load(&shard->cache.slots[i]);

		revoked += slot && revoke_and_count_out(slot);
	}
	return revoked;
}

void shard_flush_cache(struct shard *shard)
{
	while (shard->cache.count) {
		struct slot *slot = slot_cache_take(&shard->cache);

		revoke_and_count_out(slot);
		slab_free(slot, task_state(slot));
	}
}

/* ---- The store ---- */

static uint32_t parents_of(uint32_t count)
{
	return (count + EVENT_FAN - 1) / EVENT_FAN;
}

/* How many nodes a tree over @width shards has. */
static uint32_t event_tree_size(uint32_t width)
{
	uint32_t size = 0;

	do
		size += width = parents_of(width);
	while (width > 1);
	return size;
}

static void event_tree_init(struct event_tree *tree, struct event_node *nodes, uint32_t width)
{
	for (uint32_t row = 0;; row++, nodes += width) {
		width = parents_of(width);
		tree->rows[row] = nodes;
		tree->top = row;
		for (uint32_t i = 0; i < width; i++)
			nodes[i] = (struct event_node){
				.incoming = CHIME_FOREVER,
				.settled = CHIME_FOREVER,
				.parent = width > 1 ? &nodes[width + i / EVENT_FAN] : NULL,
			};
		if (width == 1)
			return;
	}
}

/* Slots in an owner's hands pin their chunk, so only this many shards get one. */
#define OWNED_SHARDS CHIME_SHARDS_MAX

/* The trees' nodes, and then the tables: each level's two, and the store's .shards. */
static void lay_out(struct store *store, struct event_node *nodes, uint32_t tree_size)
{
	_Atomic(struct shard *) *by_thread = (void *)(nodes + LEVELS * KINDS * tree_size);
	uint32_t width = store->width;
	struct shard **shards = (void *)(by_thread + LEVELS * width);

	memset(by_thread, 0, LEVELS * width * sizeof(*by_thread));
	store->shards = shards + LEVELS * width;
	for (uint32_t i = 0; i < LEVELS; i++) {
		struct level *level = &store->levels[i];

		*level = (struct level){ .by_thread = by_thread + i * width,
					 .shards = shards + i * width };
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
	free(store->levels[0].trees[0].rows[0]);
}

/* In this order, so that scans find the shard before any thread can schedule into it. */
static void add_shard(struct store *store, uint32_t place, struct shard *shard)
{
	struct level *level = &store->levels[level_of(shard->priority)];
	uint32_t position = atomic_load(&level->count);

	for (int kind = 0; kind < KINDS; kind++)
		shard->events[kind] = &level->trees[kind].rows[0][position / EVENT_FAN];
	level->shards[position] = shard;
	store->shards[atomic_load(&store->count)] = shard;
	/* These pair with every reader of the two tables. */
	atomic_fetch_add(&level->count, 1);
	atomic_fetch_add(&store->count, 1);
	atomic_fetch_or(&store->in_use, 1U << level_of(shard->priority));
	/* Pairs with store_shard_for_caller(). */
	atomic_store(&level->by_thread[place], shard);
}

struct shard *store_make_shard(struct store *store, int32_t priority)
{
	uint32_t place = (thread_number() - 1) % store->width;
	struct shard *shard;

	pthread_mutex_lock(&store->index.lock);
	shard = atomic_load(&store->levels[level_of(priority)].by_thread[place]);
	if (!shard) {
		bool is_owned = atomic_load(&store->count) < OWNED_SHARDS;

		shard = shard_make(&store->index, is_owned ? place + 1 : NO_OWNER, priority);
		if (shard)
			add_shard(store, place, shard);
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

/* ---- Deferred timers ---- */

static void restore(struct slot *slot)
{
	struct shard *shard = shard_of(slot);
	struct snapshot seen;

	do
		seen.state = task_state(slot);
	while (!task_unlink(slot, &seen.state, TASK_DEFERRED));
	if (state_is_free(seen.state)) {
		slab_free(slot, seen.state);
		return;
	}
	/* Read again: refills ignored it until the unlink, and a reset may have moved it. */
	seen = task_read(slot);
	if (state_is_far(seen.state))
		timers_announce(shard, slot, task_due(slot, seen));
}

bool deferred_restore(struct deferred *deferred, struct index *index)
{
	uint64_t count = 0;

	for (uint32_t number = stack_take(&deferred->stack); number != SLOT_NONE; count++) {
		struct slot *slot = index_slot(index, number);

		number = slot_field(slot, heap_index);
		restore(slot);
	}
	if (count)
		atomic_fetch_add(&deferred->restored, count);
	return count;
}
