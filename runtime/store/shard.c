/* SPDX-License-Identifier: MIT */
#include "store/shard.h"

#include <stdlib.h>

struct shard *shard_make(struct index *index, uint32_t owner, int32_t priority)
{
	struct shard *shard = aligned_alloc(alignof(struct shard), sizeof(*shard));

	if (!shard)
		return NULL;
	*shard = (struct shard){
		.inbox = INBOX_EMPTY,
		.arrivals = INBOX_EMPTY,
		.index = index,
		.owner = owner,
		.priority = priority,
		.inbox_min = CHIME_FOREVER,
		.horizon = TIME_NONE,
		.queue = { SLOT_NONE, SLOT_NONE },
		.sweep_place = HEAP_NOWHERE,
		.heap_min = CHIME_FOREVER,
		.heap_second = CHIME_FOREVER,
		.sweep_at = CHIME_FOREVER,
		.heap = { .index = index },
		.spent_cutoff = UINT64_MAX,
		.aside = SLOT_NONE,
		.stock = { .index = index, .heap = &shard->heap, .shard = shard, .owner = owner },
	};
	return shard;
}

void shard_free(struct shard *shard)
{
	heap_destroy(&shard->heap);
	free(shard);
}
