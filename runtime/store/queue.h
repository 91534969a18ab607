/* SPDX-License-Identifier: MIT */
/* A shard's queued tasks, oldest first. It is linked both ways, so a cancelled one can leave. */
#ifndef CHIME_STORE_QUEUE_H
#define CHIME_STORE_QUEUE_H

#include "store/index.h"

#pragma GCC visibility push(hidden)

/* Set in the .place of a slot that is in the queue, rather than the heap, beside who is ahead. */
#define PLACE_IN_QUEUE (UINT32_C(3) << 30)

/* [token] Slot numbers, or SLOT_NONE. */
struct queue {
	uint32_t head, tail;
};

static inline bool place_is_in_queue(uint32_t place)
{
	return (place & PLACE_IN_QUEUE) == PLACE_IN_QUEUE;
}

static inline void queue_append(struct queue *queue, struct directory *directory, uint32_t number)
{
	struct chunk *chunk = directory_chunk(directory, number);

	chunk->place[number % CHUNK_SLOTS] = PLACE_IN_QUEUE | queue->tail;
	chunk->behind[number % CHUNK_SLOTS] = SLOT_NONE;
	if (queue->tail == SLOT_NONE)
		queue->head = number;
	else
		directory_chunk(directory, queue->tail)->behind[queue->tail % CHUNK_SLOTS] = number;
	queue->tail = number;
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
