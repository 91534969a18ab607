/* SPDX-License-Identifier: MIT */
#include "store/deferred.h"

#include "store/timers.h"

static void restore(struct slot *slot)
{
	struct shard *shard = shard_of(slot);
	struct snapshot seen;

	do
		seen.state = task_state(slot);
	while (!task_unlink(slot, &seen.state, TASK_DEFERRED));
	if (state_is_free(seen.state)) {
		slab_free(slot, seen.state);
		return;
	}
	/* After the swap, as a reset until then was hidden from the refills. */
	seen = task_read(slot);
	if (state_is_far(seen.state))
		timers_announce(shard, slot, task_due(slot, seen));
}

bool deferred_restore(struct deferred *deferred, struct index *index)
{
	uint64_t count = 0;

	for (uint32_t number = stack_take(&deferred->stack); number != SLOT_NONE; count++) {
		struct slot *slot = index_slot(index, number);

		number = slot_field(slot, heap_index);
		restore(slot);
	}
	if (count)
		atomic_fetch_add(&deferred->restored, count);
	return count;
}
