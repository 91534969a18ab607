/* SPDX-License-Identifier: MIT */
#include "store/inbox.h"

#include "store/queue.h"
#include "store/timers.h"

/*
 * One that has yet to arrive stays linked, and is cleared from the head of the queue in its turn.
 */
static uint64_t leave_queue(struct shard *shard, struct slot *slot, uint64_t state)
{
	return state & TASK_IN_QUEUE && queue_remove(shard, slot) ? TASK_IN_QUEUE : 0;
}

/*
 * A timer that is in the heap again may be cancelled or reset meanwhile, and is not pushed a second
 * time. The swap then fails, and the next round removes that entry too.
 */
static void take_out(struct shard *shard, struct slot *slot, struct slot_batch *freed)
{
	uint64_t state = task_state(slot);
	uint64_t links = TASK_IN_INBOX | leave_queue(shard, slot, state);

	for (;; state = task_state(slot)) {
		if (!(state & (TASK_QUEUED | TASK_IN_HEAP | TASK_DEFERRED)))
			timers_remove_void(shard, slot);
		if (task_unlink(slot, &state, links))
			break;
	}
	if (state_is_free(state))
		slab_free_soon(freed, slot, state);
}

void inbox_drain(struct shard *shard)
{
	uint32_t number = stack_take(&shard->inbox);
	struct slot_batch freed = { 0 };

	ASSERT(shard_is_locked(shard));
	/* Second, so that the queued tasks that were cancelled have arrived. */
	queue_take_arrivals(shard);
	if (number == SLOT_NONE)
		return;
	while (number != SLOT_NONE) {
		struct slot *slot = index_slot(shard->index, number);

		/* First, as the link belongs to the next pusher once the slot is taken out. */
		number = slot_field(slot, inbox_next);
		take_out(shard, slot, &freed);
	}
	slab_free_batch(&freed);
	timers_note_incoming(shard);
	timers_publish(shard);
}

bool inbox_try_drain(struct shard *shard)
{
	if (trylock_peek(&shard->lock) || !trylock_try(&shard->lock, 0))
		return false;
	inbox_drain(shard);
	return shard_unlock(shard);
}
