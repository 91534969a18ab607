/* SPDX-License-Identifier: MIT */
/* chime_cancel() and chime_cancel_sync(). */
#include "core/await.h"
#include "core/end.h"
#include "core/frame.h"
#include "sys/probe.h"

/* A pending timer with nothing to call and nobody to tell. */
static bool can_vanish(uint64_t state)
{
	return (state & (SLOT_STAGE | SLOT_QUEUED | SLOT_DONE | SLOT_EXTRA | SLOT_KEEP |
			 SLOT_WAITED | SLOT_LATCHED)) == STAGE_PENDING;
}

ALWAYS_INLINE void count_vanished(struct chime_pool *pool, struct shard *shard, bool as_owner)
{
	racy_point();
	if (likely(as_owner && pool->has_fences)) {
		tally_vanish_lightly(&shard->tally);
		/* Pairs with the flushes in shut_down() and ask_for_call(). */
		if (likely(!pool_mode(pool)))
			return;
		/* Other tasks may be leaving too, and the last must see every count. */
		tally_confirm_vanished(&shard->tally);
	} else {
		atomic_fetch_add(&shard->tally.vanished, 1);
	}
	terminate_note_leaving(pool);
}

/* Ends such a timer in one step. */
ALWAYS_INLINE bool vanish(struct chime_pool *pool, struct slot *slot, uint64_t state)
{
	struct shard *shard = shard_of(slot);
	bool spare = end_can_spare(slot, state);

	if (unlikely(!slot_change_word(slot, state,
				       likely(spare) ? with_stage(state, STAGE_FREE)
						     : state_when_gone(state))))
		return false;
	gate_release_task(pool);
	if (likely(spare))
		end_keep_spare(pool, shard, slot);
	else
		end_return_slot(pool, slot, state);
	count_vanished(pool, shard, spare);
	return true;
}

/* The same, without a wait for the slot. */
static OUT_OF_LINE bool vanish_by_latch(struct chime_pool *pool, struct slot *slot, chime_id id)
{
	struct shard *shard;
	uint64_t word;

	__builtin_prefetch(slot, 1);
	word = atomic_load(latch_word(slot));
	/* In this order: the chunk keeps its home for as long as the latch holds. */
	if (!latch_holds(word, latch_shift(slot), id_generation(id)) ||
	    !end_keeps_spares_of(chunk_of(slot)))
		return false;
	shard = shard_of(slot);
	if (!latch_trip(slot, word))
		return false;
	gate_release_task(pool);
	end_keep_tripped(pool, shard, slot);
	count_vanished(pool, shard, true);
	return true;
}

static bool ask_to_stop(struct chime_pool *pool, struct slot *slot, chime_id id, struct view view)
{
	if (!slot_change_state(slot, view, view.state | SLOT_STOP))
		return false;
	if (view.state & SLOT_WAITED)
		event_signal(pool_task_event(pool, id));
	return true;
}

static OUT_OF_LINE int cancel_slowly(struct chime_pool *pool, struct slot *slot, chime_id id)
{
	for (;;) {
		struct view view = slot_read_unlatched(slot);
		enum stage stage = stage_of(view.state);

		if (!state_holds(view.state, id) || stage == STAGE_ENDED)
			return -ENOENT;
		if (stage == STAGE_PENDING) {
			if (end_pending(pool, slot, view, CHIME_CANCELLED))
				return 0;
		} else if (stage == STAGE_ENDING || ask_to_stop(pool, slot, id, view)) {
			return -EBUSY;
		}
	}
}

ALWAYS_INLINE int cancel(struct chime_pool *pool, chime_id id)
{
	struct slot *slot = index_find(&pool->store.index, id);
	uint64_t state;

	if (unlikely(!slot))
		return -ENOENT;
	/* The next timer will probably take over this slot, and so write this too. */
	__builtin_prefetch(&slot_field(slot, ticket), 1);
	if (unlikely(chunk_has_latches(chunk_of(slot))) && vanish_by_latch(pool, slot, id))
		return 0;
	state = atomic_load(&slot->state);
	if (likely(state_holds(state, id) && can_vanish(state)) && vanish(pool, slot, state))
		return 0;
	return cancel_slowly(pool, slot, id);
}

int chime_cancel(struct chime_pool *pool, chime_id id)
{
	int result = pool_check(pool);

	if (unlikely(result))
		return result;
	result = cancel(pool, id);
	PROBE3(cancel, pool, id, result);
	return result;
}

static bool has_ended(struct chime_pool *pool, uint64_t state)
{
	(void)pool;
	return stage_of(state) == STAGE_ENDED;
}

int chime_cancel_sync(struct chime_pool *pool, chime_id id)
{
	int result = chime_cancel(pool, id);

	if (result != -EBUSY)
		return result;
	if (frame_of_task(pool, id))
		return -EDEADLK;
	await_task(pool, index_find(&pool->store.index, id), id, has_ended, CHIME_FOREVER);
	return 1;
}
