/* SPDX-License-Identifier: MIT */
/*
 * The last few slots that a shard's owner freed, for its next tasks. A cached slot stays counted in
 * (store/counts.h), so that a cancel and the arming after it change neither count, and cost one
 * swap each. Whoever needs exact counts revokes the cached slots, and counts them out.
 */
#ifndef CHIME_STORE_SLOT_CACHE_H
#define CHIME_STORE_SLOT_CACHE_H

#include "store/task.h"

#pragma GCC visibility push(hidden)

#define SLOT_CACHE_SIZE 8

struct slot_cache {
	uint32_t count; /* [owner] */
	/* [any] reads all of them, since a stale one does no harm; [owner] writes */
	_Atomic(struct slot *) slots[SLOT_CACHE_SIZE];
};

static inline bool slot_cache_has_room(struct slot_cache *cache)
{
	return cache->count < SLOT_CACHE_SIZE;
}

/* Comes before the swap to STAGE_CACHED, so that a revoker that follows the swap finds the slot. */
static inline void slot_cache_offer(struct slot_cache *cache, struct slot *slot)
{
	atomic_store_explicit(&cache->slots[cache->count], slot, memory_order_release);
}

/* Follows that swap, with no other call on the cache in between. */
static inline void slot_cache_keep(struct slot_cache *cache)
{
	cache->count++;
}

/* The slot may have been revoked. */
static inline struct slot *slot_cache_take(struct slot_cache *cache)
{
	return atomic_load_explicit(&cache->slots[--cache->count], memory_order_relaxed);
}

#pragma GCC visibility pop

#endif /* CHIME_STORE_SLOT_CACHE_H */
