/* SPDX-License-Identifier: MIT */
/*
 * Whether anything is going on, for chime_advance() and chime_wait_idle(). A task is neither due
 * nor running for a moment after it is claimed, so runners are counted from before the claim until
 * after the task is armed again or has ended. A worker counts whole spells of work, in its own
 * slot. Other threads share a count, as do all on the manual clock, which goes by single attempts.
 */
#ifndef CHIME_CORE_ACTIVITY_H
#define CHIME_CORE_ACTIVITY_H

#include "core/pool.h"

#pragma GCC visibility push(hidden)

static inline void activity_begin(struct chime_pool *pool)
{
	atomic_fetch_add(&pool->activity.begun, 1);
}

static inline void activity_finish(struct chime_pool *pool)
{
	atomic_fetch_add(&pool->activity.finished, 1);
	eventcount_signal(&pool->activity.progress);
}

static inline void attempt_begin(struct chime_pool *pool)
{
	if (unlikely(pool->is_manual)) {
		activity_begin(pool);
		sanitizer_acquire(&pool->manual);
	}
}

static inline void attempt_finish(struct chime_pool *pool)
{
	if (unlikely(pool->is_manual))
		activity_finish(pool);
}

/* Whoever sees one of the spell's claims sees this too. */
static inline void activity_begin_spell(struct worker_slot *slot)
{
	count_alone(&slot->spells, 1);
}

static inline void activity_end_spell(struct chime_pool *pool, struct worker_slot *slot)
{
	atomic_fetch_add(&slot->spells, 1);
	eventcount_signal(&pool->activity.progress);
}

/* Whether a task is queued, or due by @now, or a .done has been handed over. Waits for locks. */
bool activity_has_due_work(struct chime_pool *pool, int64_t now);

/* Whether, at some moment during the call, none was, and none was running or awaited its turn. */
bool activity_is_idle(struct chime_pool *pool);

#pragma GCC visibility pop

#endif /* CHIME_CORE_ACTIVITY_H */
