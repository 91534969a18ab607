/* SPDX-License-Identifier: MIT */
/*
 * A shard's free slots, as a tree of bitmaps: which chunks have any, which words of a chunk, and
 * which slots of a word. Whoever makes a level worth a look sets the bit above it. Whoever finds a
 * level empty clears the bit above it and then looks again. The lowest chunks are used first, so
 * that after a burst the others drain and their memory can go back. Such a chunk then goes to
 * whichever shard next needs one, so that the pool's room is never stuck where it was first used.
 *
 * [stock]: any thread, through the functions here. [owner]: the one thread that owns the shard.
 */
#ifndef CHIME_STORE_STOCK_H
#define CHIME_STORE_STOCK_H

#include "store/heap.h"

#pragma GCC visibility push(hidden)

/* Some of the 64 slots of one word. */
struct haul {
	struct slot *base;
	uint64_t bits;
	uint32_t generation; /* the highest among them, when they are given back */
	bool keeps_memory;   /* until stock_trim(), as a backlog tends to come again */
};

struct stock {
	struct haul batch; /* [owner] taken in one go, and not yet used */

	alignas(CACHE_LINE) struct index *index; /* [fixed] */
	struct heap *heap;			 /* [fixed] has room for every slot */
	struct shard *shard;			 /* [fixed] */
	uint32_t owner;				 /* [fixed] */
	uint32_t chunks;			 /* [the index's lock] */
	_Atomic(struct chunk *) current;	 /* [stock] where slots are being taken from */
	_Atomic(struct chunk *) resting;	 /* [stock] empty, but its memory is kept */
	_Atomic uint64_t bytes;			 /* [stock] */
	_Atomic bool needs_trim;		 /* [stock] */
	_Atomic bool is_scarce; /* [stock] reads; [the index's lock] no chunk could be added */
	_Atomic uint64_t free_chunks[CHUNKS_MAX / 64]; /* [stock] */
};

/* These return -ENOMEM, or -EAGAIN when the pool has all the slots that it can. */
int stock_refill(struct stock *stock);
int stock_take_as_guest(struct stock *stock, struct slot **slot);

static inline int stock_take_as_owner(struct stock *stock, struct slot **slot)
{
	if (unlikely(!stock->batch.bits)) {
		int err = stock_refill(stock);

		if (err)
			return err;
	}
	*slot = stock->batch.base + lowest_bit(stock->batch.bits);
	stock->batch.bits &= stock->batch.bits - 1;
	return 0;
}

void stock_give_all(struct stock *stock, struct haul *haul);

/*
 * Adds a slot that holds no task and is filed nowhere to @haul, for stock_give_all(). If its
 * generations are used up, it retires instead.
 */
static inline void stock_give_soon(struct stock *stock, struct haul *haul, struct slot *slot,
				   uint64_t state)
{
	uint32_t bit = slot_offset(slot) % 64;

	if (unlikely(generation_of(state) == GENERATION_MAX))
		return;
	if (haul->bits && haul->base != slot - bit)
		stock_give_all(stock, haul);
	if (generation_of(state) > haul->generation)
		haul->generation = generation_of(state);
	haul->base = slot - bit;
	haul->bits |= BIT(bit);
}

static inline void stock_give(struct stock *stock, struct slot *slot, uint64_t state)
{
	struct haul haul = { 0 };

	stock_give_soon(stock, &haul, slot, state);
	stock_give_all(stock, &haul);
}

/* Gives back the memory that hauls have kept. */
void stock_trim(struct stock *stock);

/* Counts the memory of the fields that only some tasks use. */
void stock_note_extras(struct stock *stock, struct chunk *chunk);

#pragma GCC visibility pop

#endif /* CHIME_STORE_STOCK_H */
