/* SPDX-License-Identifier: MIT */
/* The end of a task: its counts, its .done, its waiters, and the return of its slot. */
#ifndef CHIME_CORE_END_H
#define CHIME_CORE_END_H

#include "core/gate.h"
#include "core/post.h"
#include "core/terminate.h"

#pragma GCC visibility push(hidden)

/* A task that this thread has to itself, having moved it out of PENDING or PREPARING. */
struct held {
	struct slot *slot;
	chime_id id;
	uint64_t state; /* as it was taken */
	int64_t due;	/* if it is a timer */
};

static inline struct held held_from(struct slot *slot, uint64_t state, int64_t due)
{
	return (struct held){ slot, id_from(state, slot_number(slot)), state, due };
}

/* Moves a task that is not running to ENDING. Fails if @view is out of date. */
bool end_seize(struct slot *slot, struct view view, enum chime_state end, struct held *held,
	       struct outcome *outcome);

/* Counts a seized task out of the queue, if it was in it. */
static inline void end_unqueue(struct chime_pool *pool, const struct held *held, bool had_place)
{
	if (!(held->state & SLOT_QUEUED))
		return;
	atomic_fetch_add(&shard_of(held->slot)->tally.unqueued, 1);
	if (had_place)
		gate_change_load(pool, -LOAD_QUEUED);
}

/* The steps of an end, in order. The task is in ENDING by now, if it has a .done. */
static inline void end_count(struct chime_pool *pool, const struct held *held,
			     struct outcome outcome)
{
	gate_release_task(pool);
	atomic_fetch_add(&shard_of(held->slot)->tally.ends[outcome.end - CHIME_COMPLETED], 1);
}

void end_call_done(struct chime_pool *pool, const struct held *held, struct outcome outcome);
void end_complete(struct chime_pool *pool, const struct held *held, struct outcome outcome);

/* The last that is done for a task. The pool may close from here on. */
static inline void end_count_out(struct chime_pool *pool, struct shard *shard)
{
	racy_point();
	atomic_fetch_add(&shard->tally.left, 1);
	terminate_note_leaving(pool);
}

/* end_count(), end_call_done() and end_complete(). */
void end_task(struct chime_pool *pool, const struct held *held, struct outcome outcome);

/* Seizes a pending task and ends it. Fails if @view is out of date. */
bool end_pending(struct chime_pool *pool, struct slot *slot, struct view view,
		 enum chime_state end);

/* The state of a slot whose task is gone, on its way back to the stock. */
static inline uint64_t state_when_gone(uint64_t state)
{
	state &= ~(SLOT_KEEP | SLOT_WAITED);
	if (state & (SLOT_LINKED | SLOT_IN_INBOX))
		return with_stage(state, STAGE_ORPHAN) | SLOT_IN_INBOX;
	return with_stage(state, STAGE_FREE);
}

/* Follows the change from @before to state_when_gone(). */
void end_return_slot(struct chime_pool *pool, struct slot *slot, uint64_t before);

static inline bool end_keeps_spares_of(struct chunk *chunk)
{
	return atomic_load_explicit(&chunk->owner, memory_order_relaxed) == thread_number_if_any &&
	       !atomic_load_explicit(&chunk->emptying, memory_order_relaxed);
}

/* Whether this thread may keep the slot, filed as it is, for its own next timer. */
static inline bool end_can_spare(struct slot *slot, uint64_t state)
{
	return end_keeps_spares_of(chunk_of(slot)) && !(state & SLOT_QUEUED) &&
	       generation_of(state) != GENERATION_MAX;
}

/* For the shard's owner. */
void end_flush_spares(struct chime_pool *pool, struct shard *shard);

/* Follows the change to FREE. The slot's deadline must be no earlier than its heap entry's key. */
static inline void end_keep_spare(struct chime_pool *pool, struct shard *shard, struct slot *slot)
{
	if (unlikely(shard->spare_count == SHARD_SPARES))
		end_flush_spares(pool, shard);
	shard->spares[shard->spare_count++] = slot;
}

/* Follows latch_trip(). The slot that was tripped before this one is in the cache by now. */
static inline void end_keep_tripped(struct chime_pool *pool, struct shard *shard, struct slot *slot)
{
	struct slot *before = shard->tripped;

	shard->tripped = slot;
	if (before) {
		latch_undo(before);
		end_keep_spare(pool, shard, before);
	}
}

#pragma GCC visibility pop

#endif /* CHIME_CORE_END_H */
