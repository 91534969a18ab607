/* SPDX-License-Identifier: MIT */
/*
 * The manual clock may move only while nothing is due and nothing runs. A task is in neither state
 * for a moment after it is claimed, so each attempt is counted from before the claim until after
 * the task is armed again or has ended. Pairs with is_quiet() in api/advance.c.
 */
#ifndef CHIME_CORE_MANUAL_H
#define CHIME_CORE_MANUAL_H

#include "core/pool.h"

#pragma GCC visibility push(hidden)

static inline void attempt_begin(struct chime_pool *pool)
{
	if (unlikely(pool->is_manual))
		atomic_fetch_add(&pool->manual.begun, 1);
}

static inline void attempt_finish(struct chime_pool *pool)
{
	if (unlikely(pool->is_manual)) {
		atomic_fetch_add(&pool->manual.finished, 1);
		eventcount_signal(&pool->manual.progress);
	}
}

#pragma GCC visibility pop

#endif /* CHIME_CORE_MANUAL_H */
