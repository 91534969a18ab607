/* SPDX-License-Identifier: MIT */
/*
 * Moving timers from the far tier to the heap, and raising the stale bounds on the way. A refill is
 * needed when a bound has come; the rest serves punctuality, and spares wake-ups. For the holder of
 * the shard's lock, unless it says otherwise.
 */
#ifndef CHIME_STORE_REFILL_H
#define CHIME_STORE_REFILL_H

#include "store/shard.h"

#pragma GCC visibility push(hidden)

/* One bounded pass from the earliest bound on. Returns how many leaves it visited. */
uint32_t refill_step(struct shard *shard, int64_t now);

/* When a runner with nothing better to do should take the next step. */
int64_t refill_wanted_at(struct shard *shard);

/* For any thread. How long before its earliest bound a shard is refilled: zero for a small one. */
static inline int64_t refill_lead(struct shard *shard)
{
	uint32_t chunks = atomic_load_explicit(&shard->slab.resident, memory_order_relaxed);

	/*
	 * A few times what promoting every slot takes. It changes seldom, as each rise wakes a
	 * worker.
	 */
	return chunks < 4 ? 0 : CHIME_MS << highest_bit(chunks);
}

#pragma GCC visibility pop

#endif /* CHIME_STORE_REFILL_H */
