/* SPDX-License-Identifier: MIT */
/*
 * A shard's timers, in two tiers. A far one stays in its slot, under the tree of shards/far.h.
 * One that is nearly due is promoted to the heap (shards/timers.h), and is claimed from there.
 */
#ifndef CHIME_SHARDS_TIMERS_H
#define CHIME_SHARDS_TIMERS_H

#include "shards/shard.h"

#pragma GCC visibility push(hidden)

/*
 * For any thread, after the swap that made a timer far or earlier. Returns whether it is the
 * earliest that has come in since the last refill.
 */
static inline bool timers_announce(struct shard *shard, struct slot *slot, int64_t due)
{
	bool is_earliest;

	bounds_lower(slot, due);
	/* Pairs with earliest_fold() in refill_step(). */
	is_earliest = lower_to(&shard->incoming, due);
	event_tree_lower(shard->events[KIND_TIMER], due);
	return is_earliest;
}

/* For any thread. Asks for a refill by @time. Returns false if one is planned by then anyway. */
bool timers_request_refill(struct shard *shard, int64_t time);

/* ---- For the holder of the lock. All but the first three publish what they change. ---- */

/* So that the next plan for a refill covers the timers that have come in since the last. */
static inline void timers_note_incoming(struct shard *shard)
{
	shard->timers.far = time_min(shard->timers.far, atomic_load(&shard->incoming));
}

void timers_publish(struct shard *shard);

/*
 * Removes the heap entry, if there is one, of a slot that has neither TASK_IN_HEAP nor a deferral.
 */
void timers_remove_void(struct shard *shard, struct slot *slot);

/*
 * Claims the earliest timer if it is due by the limit. It may instead do a bounded amount of work
 * toward that, and return false.
 */
bool timers_claim(struct shard *shard, struct claim *claim);

/* The earliest timer if it is due by @limit, however much work it takes to find. Else NULL. */
struct slot *timers_peek(struct shard *shard, int64_t limit);

/* Does a bounded amount of the refilling that is wanted by @now. */
void timers_refill(struct shard *shard, int64_t now);

/* Promotes the timer that is due at @deadline, and fetches what claiming it will touch. */
void timers_warm_up(struct shard *shard, int64_t deadline);

/*
 * Moving timers from the far tier to the heap, and raising the stale bounds on the way. A refill is
 * needed when a bound has come; the rest serves punctuality, and spares wake-ups. For the holder of
 * the shard's lock, unless it says otherwise.
 */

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

#endif /* CHIME_SHARDS_TIMERS_H */
