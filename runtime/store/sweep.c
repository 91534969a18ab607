/* SPDX-License-Identifier: MIT */
#include "store/sweep.h"

#include "store/filing.h"

/* How many entries a step looks at. */
#define STEP 64

/* The time allowed for correcting one entry: a few times what it takes. */
#define NS_AN_ENTRY 512

static int64_t horizon_of(struct shard *shard)
{
	return atomic_load_explicit(&shard->horizon, memory_order_relaxed);
}

static void set_horizon(struct shard *shard, int64_t horizon)
{
	atomic_store_explicit(&shard->horizon, horizon, memory_order_relaxed);
}

/* Long enough to correct the whole heap. It grows in big steps, as each one wakes a worker. */
static int64_t lead_time(struct shard *shard)
{
	return (int64_t)NS_AN_ENTRY << ((highest_bit(shard->heap.size | 1) | 1) + 1);
}

int64_t sweep_plan_large(struct shard *shard)
{
	int64_t unswept;

	if (!shard->large || shard->heap.size < SWEEP_SMALL) {
		shard->large = !shard->large;
		shard->sweep_place = HEAP_NOWHERE;
		set_horizon(shard, shard->large ? CHIME_FOREVER : TIME_NONE);
		return CHIME_FOREVER;
	}
	/* With only parked timers left, no runner reads the clock, so none would take the next
	 * step. */
	if (heap_first(&shard->heap) == CHIME_FOREVER)
		shard->sweep_place = HEAP_NOWHERE;
	if (shard->sweep_place != HEAP_NOWHERE)
		return 0;
	unswept = time_max(horizon_of(shard), heap_first(&shard->heap));
	return unswept == CHIME_FOREVER ? CHIME_FOREVER : time_max(unswept - lead_time(shard), 0);
}

/* Gathers the next slots first, so that their cache misses overlap. */
static uint32_t gather(struct shard *shard, struct slot **slots)
{
	struct directory *directory = index_directory(shard->index);
	int64_t horizon = horizon_of(shard);
	uint32_t count = 0;

	for (uint32_t step = 0; step < STEP; step++) {
		struct entry *entry;

		shard->sweep_place = heap_walk(&shard->heap, shard->sweep_place, horizon);
		if (shard->sweep_place == HEAP_NOWHERE)
			break;
		entry = heap_at(&shard->heap, shard->sweep_place);
		if ((int64_t)entry->key <= shard->swept)
			continue;
		slots[count] = directory_slot(directory, entry_number(entry));
		__builtin_prefetch(slots[count], 1);
		__builtin_prefetch(&slot_field(slots[count], place), 1);
		__builtin_prefetch(&slot_field(slots[count], ticket));
		count++;
	}
	return count;
}

void sweep_step(struct shard *shard, int64_t now)
{
	struct slot *slots[STEP];
	uint32_t count;

	if (sweep_plan(shard) > now)
		return;
	if (shard->sweep_place == HEAP_NOWHERE) {
		shard->swept = horizon_of(shard);
		set_horizon(shard, time_add(now, 2 * lead_time(shard)));
	}
	rcu_enter();
	heap_finish(&shard->heap);
	count = gather(shard, slots);
	for (uint32_t i = 0; i < count; i++) {
		heap_finish(&shard->heap);
		filing_correct(shard, slots[i],
			       heap_find(&shard->heap, slot_number(slots[i]),
					 slot_field(slots[i], place)));
	}
	rcu_leave(shard->index);
}
