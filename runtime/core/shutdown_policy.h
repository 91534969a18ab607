/* SPDX-License-Identifier: MIT */
/*
 * Which tasks a shutdown drops. It sets the mode and then goes through the slots. Whoever makes a
 * task pending, or moves its deadline, does the reverse. So one of the two drops it.
 */
#ifndef CHIME_CORE_SHUTDOWN_POLICY_H
#define CHIME_CORE_SHUTDOWN_POLICY_H

#include "core/end.h"

#pragma GCC visibility push(hidden)

/* For a task that is, or is about to be, pending as in @seen. */
bool shutdown_drops(struct chime_pool *pool, uint32_t mode, struct slot *slot,
		    struct snapshot seen);

/* Seizes the slot's task, as it was @seen, if @mode drops it. An @id of zero stands for any. */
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

#pragma GCC visibility pop

#endif /* CHIME_CORE_SHUTDOWN_POLICY_H */
