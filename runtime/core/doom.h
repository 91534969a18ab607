/* SPDX-License-Identifier: MIT */
/*
 * Which tasks a shutdown drops. It sets the mode and then goes through the slots. Whoever makes a
 * task pending, or moves its deadline, does the reverse. So one of the two drops it.
 */
#ifndef CHIME_CORE_DOOM_H
#define CHIME_CORE_DOOM_H

#include "core/pool.h"

#pragma GCC visibility push(hidden)

/* For a task that is, or is about to be, pending as in @view. */
bool doom_applies(struct chime_pool *pool, uint32_t mode, struct slot *slot, struct view view);

/* Drops the task if it is still pending, and doomed. */
void doom_check(struct chime_pool *pool, struct slot *slot, chime_id id);

static inline void doom_check_if_shut(struct chime_pool *pool, struct slot *slot, chime_id id)
{
	racy_point();
	/* Pairs with shut_down() in api/shutdown.c. */
	if (unlikely(pool_mode(pool) & MODE_SHUT))
		doom_check(pool, slot, id);
}

#pragma GCC visibility pop

#endif /* CHIME_CORE_DOOM_H */
