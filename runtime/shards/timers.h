/* SPDX-License-Identifier: MIT */
/*
 * A shard's timers, in two tiers. A timer starts out far: it is only in its slot, under the bounds
 * of far.h. When it is nearly due, a refill promotes it to the heap (heap.h) and sets TASK_IN_HEAP.
 * Runners claim the top of the heap, once no far timer can be due before it.
 *
 * A cancel or reset clears TASK_IN_HEAP without the lock, and a claim is a compare-and-swap that
 * needs that bit, so only one of them wins. The entry that a cancel or reset leaves is stale. The
 * lock's holder removes it when it drains the inbox (queue.h), or finds it on top.
 */
#pragma once

#include "shards/shard.h"

/* ---- For any thread ---- */

/* Follows the swap that makes a timer far or earlier. True if it has lowered .incoming. */
static inline bool timers_announce(struct shard *shard, struct slot *slot, int64_t due)
{
	bool is_earliest;

	bounds_lower(slot, due);
	/* Pairs with earliest_fold() in refill_step(). */
	is_earliest = lower_to(&shard->incoming, due);
	event_tree_lower(shard->events[KIND_TIMER], due);
	return is_earliest;
}

/* Asks for a refill by @time. Returns false if one is planned by then anyway. */
bool timers_request_refill(struct shard *shard, int64_t time);

/*
 * How long before its earliest bound a shard is refilled: a few times what promoting every slot
 * would take, or zero for a small shard. It moves in doublings, as each rise wakes a worker.
 */
static inline int64_t refill_look_ahead(struct shard *shard)
{
	uint32_t chunks = atomic_load_explicit(&shard->slab.resident, memory_order_relaxed);

	return chunks < 4 ? 0 : CHIME_MS << highest_bit(chunks);
}

/*
 * Puts the timer behind those with the same deadline, and returns the state's part of its number.
 * The swap fails if the slot has been given to another task since its id was checked.
 */
ALWAYS_INLINE uint64_t timers_renumber(struct slot *slot, chime_id id, uint64_t state)
{
	uint32_t old = atomic_load(&slot_field(slot, sequence));
	struct shard *shard = shard_of(slot);
	uint64_t sequence;

	split_count_add(&shard->counts.reordered, shard_is_mine(shard), 1);
	sequence = counts_sequence(&shard->counts);
	if (state_holds(task_state(slot), id) &&
	    atomic_compare_exchange_strong(&slot_field(slot, sequence), &old, (uint32_t)sequence))
		return sequence_as_state(sequence);
	return state & TASK_SEQUENCE;
}

/* ---- For the holder of the lock. Only the last two call timers_publish() themselves. ---- */

/* Makes the next plan for a refill cover the timers that have come in since the last refill. */
static inline void timers_note_incoming(struct shard *shard)
{
	shard->timers.far = time_min(shard->timers.far, atomic_load(&shard->incoming));
}

/* Updates the times that runners read without the lock. */
void timers_publish(struct shard *shard);

/* Removes a slot's stale entry, if it has one. It has neither TASK_IN_HEAP nor TASK_DEFERRED. */
void timers_remove_stale(struct shard *shard, struct slot *slot);

/*
 * Claims the earliest timer if it is due by the claim's .due_by. It may instead do a bounded amount
 * of work toward that, and return false. timers_publish() must follow.
 */
bool timers_claim(struct shard *shard, struct claim *claim);

/*
 * After a claim: notes up to @most more that are due, in order, for a batch. They leave the heap
 * for the shard's list of expired timers, and are as near as before to everyone else. The next
 * runner to take the lock puts those that are left back, and gives them TASK_MOVED, after which the
 * batch's claims fail.
 */
uint32_t timers_note(struct shard *shard, const struct claim *claim, struct noted_task *tasks,
		     uint32_t most);

/* The earliest timer if it is due by @due_by, however much work it takes to find. Else NULL. */
struct slot *timers_peek(struct shard *shard, int64_t due_by);

/* Does a bounded amount of the refilling that is wanted by @now. */
void timers_refill(struct shard *shard, int64_t now);
