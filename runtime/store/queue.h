/* SPDX-License-Identifier: MIT */
/* A shard's queued tasks, oldest first. It is linked both ways, so a cancelled one can leave. */
#ifndef CHIME_STORE_QUEUE_H
#define CHIME_STORE_QUEUE_H

#include "store/index.h"

#pragma GCC visibility push(hidden)

/* [token] Slot numbers, or SLOT_NONE. */
struct queue {
	uint32_t head, tail;
};

static inline void queue_append(struct queue *queue, struct index *index, struct slot *slot)
{
	uint32_t number = slot_number(slot);

	slot_field(slot, place) = queue->tail;
	slot_field(slot, behind) = SLOT_NONE;
	if (queue->tail == SLOT_NONE) {
		queue->head = number;
	} else {
		struct slot *tail = index_slot(index, queue->tail);

		slot_field(tail, behind) = number;
	}
	queue->tail = number;
}

/* The head's link forward is never read, so taking the head touches no other slot. */
static inline void queue_remove(struct queue *queue, struct index *index, uint32_t number,
				uint32_t ahead, uint32_t behind)
{
	struct slot *neighbour;

	if (number == queue->head) {
		queue->head = behind;
		if (behind == SLOT_NONE)
			queue->tail = SLOT_NONE;
		return;
	}
	neighbour = index_slot(index, ahead);
	slot_field(neighbour, behind) = behind;
	if (behind == SLOT_NONE) {
		queue->tail = ahead;
	} else {
		neighbour = index_slot(index, behind);
		slot_field(neighbour, place) = ahead;
	}
}

#pragma GCC visibility pop

#endif /* CHIME_STORE_QUEUE_H */
