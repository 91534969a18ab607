/* SPDX-License-Identifier: MIT */
/* A shard's queued tasks, oldest first. It is linked both ways, so a cancelled one can leave. */
#ifndef CHIME_STORE_QUEUE_H
#define CHIME_STORE_QUEUE_H

#include "store/index.h"

#pragma GCC visibility push(hidden)

/* Set in the .place of a slot that is in the queue, rather than the heap, beside who is ahead. */
#define PLACE_IN_QUEUE (UINT32_C(3) << 30)

/* The .place of a queued task that has yet to be added. No heap has it. */
#define PLACE_ARRIVING (UINT32_C(0xb) << 28)

/* [token] Slot numbers, or SLOT_NONE. */
struct queue {
	uint32_t head, tail;
};

static inline bool place_is_in_queue(uint32_t place)
{
	return (place & PLACE_IN_QUEUE) == PLACE_IN_QUEUE;
}

/* Adds a stack of arrivals, given the newest. Each one's .behind leads to the one before it. */
static inline void queue_append_all(struct queue *queue, struct index *index, uint32_t newest)
{
	uint32_t number = newest, newer = SLOT_NONE;

	while (number != SLOT_NONE) {
		struct chunk *chunk = index_chunk(index, number >> CHUNK_BITS);
		uint32_t offset = number % CHUNK_SLOTS, older = chunk->behind[offset];

		/* Slots are mostly handed out in order, so the older ones lie below. */
		__builtin_prefetch(&chunk->behind[(offset - 48) % CHUNK_SLOTS], 1);
		__builtin_prefetch(&chunk->place[(offset - 48) % CHUNK_SLOTS], 1);
		chunk->behind[offset] = newer;
		chunk->place[offset] = PLACE_IN_QUEUE | (older == SLOT_NONE ? queue->tail : older);
		newer = number;
		number = older;
	}
	if (queue->tail == SLOT_NONE)
		queue->head = newer;
	else
		index_chunk(index, queue->tail >> CHUNK_BITS)->behind[queue->tail % CHUNK_SLOTS] =
			newer;
	queue->tail = newest;
}

/* Who is ahead of the head is never read, so this touches no other slot. */
static inline void queue_remove_head(struct queue *queue, uint32_t behind)
{
	queue->head = behind;
	if (behind == SLOT_NONE)
		queue->tail = SLOT_NONE;
}

static inline void queue_remove(struct queue *queue, struct directory *directory, uint32_t number,
				uint32_t place, uint32_t behind)
{
	uint32_t ahead = place & ~PLACE_IN_QUEUE;

	if (number == queue->head) {
		queue_remove_head(queue, behind);
		return;
	}
	directory_chunk(directory, ahead)->behind[ahead % CHUNK_SLOTS] = behind;
	if (behind == SLOT_NONE)
		queue->tail = ahead;
	else
		directory_chunk(directory, behind)->place[behind % CHUNK_SLOTS] = place;
}

#pragma GCC visibility pop

#endif /* CHIME_STORE_QUEUE_H */
