/* SPDX-License-Identifier: MIT */
/*
 * After a shutdown, whoever sees that every task has been counted out closes the pool. The workers
 * then leave, and the last one out calls the hook. tests/model/shutdown.pml is the model.
 */
#ifndef CHIME_CORE_TERMINATE_H
#define CHIME_CORE_TERMINATE_H

#include "core/pool.h"

#pragma GCC visibility push(hidden)

/* Only for a pool that has been shut down. */
void terminate_if_empty(struct chime_pool *pool);

void terminate_note_slowly(struct chime_pool *pool, uint32_t mode);

/* Follows the count of a task that has gone out. */
static inline void terminate_note_leaving(struct chime_pool *pool)
{
	/* Pairs with shut_down() and ask_to_be_woken(): they see the count, or we the mode. */
	uint32_t mode = pool_mode(pool);

	if (unlikely(mode))
		terminate_note_slowly(pool, mode);
}

/* Follows the swap that cached a task's slot, and so left it counted in. */
static inline void terminate_note_caching(struct chime_pool *pool, struct shard *shard)
{
	uint32_t mode;

	racy_point();
	/* Pairs with the same two: they revoke the slot, or we see the mode. */
	mode = pool_mode(pool);
	if (likely(!mode))
		return;
	if (mode & MODE_SHUT)
		shard_revoke_cache(shard);
	terminate_note_slowly(pool, mode);
}

/* For a worker, as the last thing that it does to the pool. */
void terminate_put(struct chime_pool *pool);

#pragma GCC visibility pop

#endif /* CHIME_CORE_TERMINATE_H */
