/* SPDX-License-Identifier: MIT */
/*
 * What a shutdown drops, and when the pool terminates. tests/model/shutdown.pml is the model.
 *
 * A shutdown sets the mode and then goes through the slots. Whoever makes a task pending, or moves
 * its deadline, does so and then reads the mode. So one of the two drops it. Whoever then sees that
 * every task has been counted out closes the pool. The last worker to leave calls .terminated.
 */
#pragma once

#include "workers/pool.h"

struct held_task;

/* ---- Terminating ---- */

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

/* ---- Dropping ---- */

/* For a task that is, or is about to be, pending as in @seen. */
bool shutdown_drops(struct chime_pool *pool, uint32_t mode, struct slot *slot,
		    struct snapshot seen);

/*
 * Seizes the slot's task, as it was @seen, if @mode drops it. A suspended one is only stopped. An
 * @id of zero stands for any.
 */
bool shutdown_seize(struct chime_pool *pool, uint32_t mode, struct slot *slot, chime_id id,
		    struct held_task *task, struct snapshot *seen, struct outcome *outcome);

/* Drops the task if it is still pending, and the pool's mode says so. Closes a group. */
void shutdown_apply(struct chime_pool *pool, struct slot *slot, chime_id id);

static inline void shutdown_apply_if_shut(struct chime_pool *pool, struct slot *slot, chime_id id)
{
	racy_point();
	/* Pairs with shut_down() in api/shutdown.c. */
	if (unlikely(pool_mode(pool) & MODE_SHUT))
		shutdown_apply(pool, slot, id);
}
