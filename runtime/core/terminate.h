/* SPDX-License-Identifier: MIT */
/*
 * After a shutdown, whoever sees that every task has left closes the pool. The workers then leave,
 * and the last one out calls the hook. tests/model/shutdown.pml is the model.
 */
#ifndef CHIME_CORE_TERMINATE_H
#define CHIME_CORE_TERMINATE_H

#include "core/pool.h"

#pragma GCC visibility push(hidden)

void terminate_if_empty(struct chime_pool *pool);
void terminate_note_slowly(struct chime_pool *pool, uint32_t mode);

/* Follows the count of a task that has left. */
static inline void terminate_note_leaving(struct chime_pool *pool)
{
	/* Pairs with terminate_if_empty() and must_stay(): they see the count, or we the mode. */
	uint32_t mode = pool_mode(pool);

	if (unlikely(mode))
		terminate_note_slowly(pool, mode);
}

/* For a worker, as the last thing that it does to the pool. */
void terminate_let_go(struct chime_pool *pool);

#pragma GCC visibility pop

#endif /* CHIME_CORE_TERMINATE_H */
