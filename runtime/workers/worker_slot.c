/* SPDX-License-Identifier: MIT */
#include "workers/worker_slot.h"

#include <errno.h>
#include <stdlib.h>

static void give_back(struct worker_slots *slots, uint32_t number)
{
	atomic_fetch_and(&slots->taken[number / 64], ~BIT(number % 64));
}

int worker_slots_take(struct worker_slots *slots, struct worker_slot **slot)
{
	int number = bitmap_take_lowest(slots->taken, WORKER_SLOT_WORDS);

	if (number < 0)
		return -EAGAIN;
	*slot = atomic_load(&slots->all[number]);
	if (*slot)
		return 0;
	*slot = number ? aligned_alloc(alignof(struct worker_slot), sizeof(struct worker_slot))
		       : &slots->first;
	if (!*slot) {
		give_back(slots, (uint32_t)number);
		return -ENOMEM;
	}
	**slot =
		(struct worker_slot){ .parker.alarms = &slots->alarms, .number = (uint32_t)number };
	(*slot)->stats.timings = (*slot)->timings;
	atomic_store(&slots->all[number], *slot);
	raise_to(&slots->extent, (uint64_t)number + 1);
	return 0;
}

void worker_slots_vacate(struct worker_slots *slots, struct worker_slot *slot)
{
	atomic_store(&slot->is_free, false);
	give_back(slots, slot->number);
}

uint32_t worker_slots_count_free(struct worker_slots *slots, uint32_t enough)
{
	uint64_t extent = atomic_load(&slots->extent);
	uint32_t count = 0;

	for (uint32_t i = 0; i < extent && count < enough; i++) {
		struct worker_slot *slot = atomic_load(&slots->all[i]);

		count += slot && atomic_load(&slot->is_free);
	}
	return count;
}

void worker_slots_destroy(struct worker_slots *slots)
{
	for (uint32_t i = 0; i < atomic_load(&slots->extent); i++) {
		struct worker_slot *slot = atomic_load(&slots->all[i]);

		if (slot != &slots->first)
			free(slot);
	}
	parker_alarms_close(&slots->alarms);
}
