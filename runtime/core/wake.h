/* SPDX-License-Identifier: MIT */
/*
 * Seeing to it that work gets a thread: one that is searching already, a sleeper, a new worker, or
 * the event loop behind chime_fd(). Each call follows the write that made the work visible, and
 * pairs with the last look that a thread takes before it sleeps, runs a task or retires.
 */
#ifndef CHIME_CORE_WAKE_H
#define CHIME_CORE_WAKE_H

#include "core/pool.h"
#include "store/filing.h"

#pragma GCC visibility push(hidden)

void wake_for_work(struct chime_pool *pool, bool queued, int64_t deadline);

static inline void wake_for_queued(struct chime_pool *pool)
{
	if (!idle_is_searching(&pool->idle) || !pool->has_workers)
		wake_for_work(pool, true, TIME_NONE);
}

/* Costs two loads when a sleeper will wake by then anyway. */
static inline void wake_for_timer(struct chime_pool *pool, int64_t due)
{
	if (unlikely(due < idle_watch(&pool->idle) || !pool->has_workers))
		wake_for_work(pool, false, due);
}

/* For whatever the shards hold. */
void wake_for_all_work(struct chime_pool *pool);

/* The same, but without the descriptor, and quick when there is nobody to wake. */
void wake_a_successor(struct chime_pool *pool);

static inline void wake_do_duty(struct chime_pool *pool, enum duty duty)
{
	if (unlikely(duty == DUTY_OFFER))
		wake_for_all_work(pool);
}

/* Has chime_fd() say anew whether there is work. */
void wake_refresh_beacon(struct chime_pool *pool);

/* After a change to the pool's mode or sizes. */
void wake_everyone(struct chime_pool *pool);

bool wake_is_due(struct chime_pool *pool, bool queued, int64_t deadline);

/* Whether @deadline needs a sleeper to wake for it, and none will. */
bool wake_is_unwatched(struct chime_pool *pool, int64_t deadline);

/* By the counts, as a published deadline may be that of a cancelled timer. */
bool wake_has_pending_timers(struct chime_pool *pool);

#pragma GCC visibility pop

#endif /* CHIME_CORE_WAKE_H */
