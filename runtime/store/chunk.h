/* SPDX-License-Identifier: MIT */
/*
 * Slots come in chunks, which stay mapped for the life of the pool: a late reader always finds a
 * slot, and fails on its generation. Each field has an array of its own, so that a task pays only
 * for the pages of the fields that it uses. A chunk is aligned to its size, so a slot's address
 * leads to all the rest.
 */
#ifndef CHIME_STORE_CHUNK_H
#define CHIME_STORE_CHUNK_H

#include "store/extra.h"
#include "store/slot.h"
#include "sys/pages.h"

#pragma GCC visibility push(hidden)

#define CHUNK_BITS 12
#define CHUNK_SLOTS (1U << CHUNK_BITS)
#define CHUNK_WORDS (CHUNK_SLOTS / 64)
#define CHUNK_SIZE ((size_t)512 << 10)
#define CHUNKS_MAX (1U << (SLOT_NUMBER_BITS - CHUNK_BITS))

#define LATCHES_A_WORD 8

/* Tickets give the order of arming within a shard. They wrap, and are compared by difference. */
#define TICKET_BITS 38

struct shard;
struct stock;

/*
 * [token]: the holder of the shard's token. [stock]: see store/stock.h. [home]: any thread reads;
 * changed only for an empty chunk, so it holds still for as long as one of its slots is in use.
 */
struct chunk {
	struct slot slots[CHUNK_SLOTS];
	_Atomic uint32_t ticket[CHUNK_SLOTS]; /* [any] the low half of it */
	uint32_t next[CHUNK_SLOTS];	      /* in the inbox; the pusher's, then [token] */
	uint32_t place[CHUNK_SLOTS];	 /* [token] in the heap; or who is ahead in the queue */
	uint32_t behind[CHUNK_SLOTS];	 /* in the queue; the pusher's, then [token] */
	chime_done_fn done[CHUNK_SLOTS]; /* as slot.run */
	struct extra extra[CHUNK_SLOTS];

	/* From here on, nothing is ever given back to the system. */
	alignas(PAGES_UNIT) _Atomic(struct shard *) shard; /* [home] */
	_Atomic(struct stock *) stock;			   /* [home] the shard's */
	_Atomic uint32_t owner;				   /* [home] the shard's */
	uint32_t number;				   /* [fixed] */
	uint32_t floor;		  /* [stock] the highest generation of the slots that were zeroed */
	_Atomic bool emptying;	  /* [stock] so few are in use that none should linger */
	_Atomic bool resident;	  /* [stock] its slots take up memory */
	_Atomic bool has_extras;  /* [stock] and so do the fields that only some tasks use */
	_Atomic bool has_latches; /* [stock] they are worth setting, and worth a look; a hint */

	alignas(CACHE_LINE) _Atomic uint64_t free_words; /* [stock] which words below have a bit */
	_Atomic uint64_t highest; /* [stock] generation of any slot that has been given back */
	alignas(CACHE_LINE) _Atomic uint64_t free[CHUNK_WORDS]; /* [stock] a bit for each slot */

	/* [any] See store/latch.h. Here, most share a page with the fields that a cancel reads. */
	alignas(CACHE_LINE) _Atomic uint64_t latches[CHUNK_SLOTS / LATCHES_A_WORD];
};

_Static_assert(sizeof(struct chunk) <= CHUNK_SIZE, "a chunk fits its mapping");
_Static_assert(CHIME_TASKS_MAX == BIT(SLOT_NUMBER_BITS), "the header states the limit");

static inline struct chunk *chunk_of(struct slot *slot)
{
	return (struct chunk *)(void *)((char *)slot - (uintptr_t)slot % CHUNK_SIZE);
}

static inline uint32_t slot_offset(struct slot *slot)
{
	return (uint32_t)((uintptr_t)slot % CHUNK_SIZE / sizeof(*slot));
}

/* One of a slot's fields that live in the other arrays. */
#define slot_field(slot, array) (chunk_of(slot)->array[slot_offset(slot)])

static inline uint32_t slot_number(struct slot *slot)
{
	return chunk_of(slot)->number << CHUNK_BITS | slot_offset(slot);
}

static inline struct extra *slot_extra(struct slot *slot)
{
	return &slot_field(slot, extra);
}

/* When a timer in this state may start. */
static inline int64_t slot_due(struct slot *slot, struct view view)
{
	if (unlikely(view.state & SLOT_EXTRA))
		return extra_due(slot_extra(slot), view.deadline);
	return view.deadline;
}

static inline uint64_t with_ticket(uint64_t state, uint64_t ticket)
{
	return (state & ~SLOT_TICKET) | (ticket >> 32 << SLOT_TICKET_SHIFT & SLOT_TICKET);
}

static inline uint64_t slot_ticket(struct slot *slot, uint64_t state)
{
	return (state & SLOT_TICKET) >> SLOT_TICKET_SHIFT << 32 |
	       atomic_load_explicit(&slot_field(slot, ticket), memory_order_relaxed);
}

/* How many tickets were handed out from @from until @to. */
static inline uint64_t tickets_between(uint64_t from, uint64_t to)
{
	return (to - from) & (BIT(TICKET_BITS) - 1);
}

static inline bool ticket_is_before(uint64_t a, uint64_t b)
{
	return tickets_between(b, a) >> (TICKET_BITS - 1);
}

#pragma GCC visibility pop

#endif /* CHIME_STORE_CHUNK_H */
