/* SPDX-License-Identifier: MIT */
/*
 * Postponing a timer leaves its heap entry too early. In a small heap such entries are corrected as
 * they reach the top. In a large one a million could get there at once, and bury a timer that is
 * due, so they are corrected ahead of time, in short steps.
 *
 * A sweep corrects the entries up to the shard's horizon, and timers due by then are no longer
 * postponed lazily. A large heap in which nothing is postponed has its horizon at CHIME_FOREVER,
 * and needs no sweeps. All this serves punctuality only: an entry that is missed is still corrected
 * at the top.
 *
 * For the holder of the token.
 */
#ifndef CHIME_STORE_SWEEP_H
#define CHIME_STORE_SWEEP_H

#include "store/shard.h"

#pragma GCC visibility push(hidden)

#define SWEEP_LARGE 4096
#define SWEEP_SMALL 1024

int64_t sweep_plan_large(struct shard *shard);

/* When sweep_step() should next be called. */
static inline int64_t sweep_plan(struct shard *shard)
{
	if (likely(!shard->large && shard->heap.size < SWEEP_LARGE))
		return CHIME_FOREVER;
	return sweep_plan_large(shard);
}

static inline void sweep_allow_postponing(struct shard *shard)
{
	if (atomic_load_explicit(&shard->horizon, memory_order_relaxed) == CHIME_FOREVER)
		atomic_store_explicit(&shard->horizon, TIME_NONE, memory_order_relaxed);
}

void sweep_step(struct shard *shard, int64_t now);

#pragma GCC visibility pop

#endif /* CHIME_STORE_SWEEP_H */
