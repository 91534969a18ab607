/* SPDX-License-Identifier: MIT */
/* CHIME_FULL_DROP_OLDEST. A bounded pool numbers its queued tasks: see store/queue.h. */
#ifndef CHIME_CORE_EVICT_H
#define CHIME_CORE_EVICT_H

#include "core/end.h"

#pragma GCC visibility push(hidden)

/*
 * Gets a place in the queue, if need be by seizing the oldest task as @victim, which the caller
 * must then end. Returns false if there is nothing to drop. Waits for locks, and for tasks on their
 * way in.
 */
bool evict_for_place(struct chime_pool *pool, struct admission_request *request,
		     struct held_task *victim);

#pragma GCC visibility pop

#endif /* CHIME_CORE_EVICT_H */
