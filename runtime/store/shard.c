/* SPDX-License-Identifier: MIT */
#include "store/shard.h"

#include <stdlib.h>

#include "store/inbox.h"

#define FIRST_WINDOW CHIME_MS

THREAD_LOCAL struct trylock *trylock_held;

struct shard *shard_make(struct index *index, uint32_t owner, int32_t priority)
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

void shard_free(struct shard *shard)
{
	bounds_destroy(&shard->timers.bounds);
	heap_destroy(&shard->timers.heap);
	free(shard);
}

bool shard_unlock(struct shard *shard)
{
	uint32_t marks;

	ASSERT(shard_is_locked(shard));
	marks = trylock_release(&shard->lock);
	/*
	 * Pairs with inbox_try_drain(): it gets the lock, or we see the inbox. Once is enough,
	 * since a producer that fills it again during this drain is still at work, and will try for
	 * itself.
	 */
	if (unlikely(inbox_is_long(shard)) && trylock_try(&shard->lock, 0)) {
		inbox_drain(shard);
		marks |= trylock_release(&shard->lock);
	}
	return marks & LOCK_MISSED;
}

/* A stale entry of the cache may by now be cached in another shard, and is counted out there. */
static bool revoke(struct slot *slot)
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

		revoked += slot && revoke(slot);
	}
	return revoked;
}

void shard_flush_cache(struct shard *shard)
{
	while (shard->cache.count) {
		struct slot *slot = slot_cache_take(&shard->cache);

		revoke(slot);
		slab_free(slot, task_state(slot));
	}
}
