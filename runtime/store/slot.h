/* SPDX-License-Identifier: MIT */
/*
 * A slot holds one task. Its state and its deadline change together, in one compare-and-swap, which
 * also proves that an id is current. tests/model/slot.pml is the model of these moves:
 *
 *   FREE -> [PREPARING] -> PENDING <-> RUNNING -> [ENDING] -> [ENDED] -> [ORPHAN or SPENT] -> FREE
 *                             `--- cancel, drop ---^
 */
#ifndef CHIME_STORE_SLOT_H
#define CHIME_STORE_SLOT_H

#include "sys/clock.h"

#pragma GCC visibility push(hidden)

/* A slot's number, the low part of an id, is its chunk's number and its place in that chunk. */
#define SLOT_NUMBER_BITS 26
#define SLOT_NUMBER_MASK ((uint32_t)BIT(SLOT_NUMBER_BITS) - 1)
#define SLOT_NONE ((uint32_t)BIT(SLOT_NUMBER_BITS))

#ifndef CHIME_GENERATION_BITS
#define CHIME_GENERATION_BITS 32
#endif
#define GENERATION_MAX ((uint32_t)(BIT(CHIME_GENERATION_BITS) - 1))

enum stage {
	STAGE_FREE,	 /* in the stock, or in the hands of one thread */
	STAGE_ORPHAN,	 /* gone, and in the inbox: whoever drains it frees it */
	STAGE_SPENT,	 /* gone, and still in the queue: whoever unlinks it frees it */
	STAGE_PREPARING, /* accepted, but still with the scheduling thread */
	STAGE_PENDING,
	STAGE_RUNNING,
	STAGE_ENDING, /* its .done is in progress */
	STAGE_ENDED,  /* and kept */
};

/* The state word, from its lowest bit. The generation is its upper half. */
#define SLOT_STAGE UINT64_C(7)
#define SLOT_IN_INBOX BIT(3) /* or on its way there, pushed by whoever set this */
#define SLOT_LINKED BIT(4)   /* in the heap or the queue; only the token's holder changes it */
#define SLOT_STALE BIT(5)    /* postponed: its heap entry is too early */
#define SLOT_QUEUED BIT(6)   /* not a timer */
#define SLOT_AT_ONCE BIT(7)  /* a timer with no delay, which must not pass older queued tasks */
#define SLOT_DONE BIT(8)     /* has a .done */
#define SLOT_EXTRA BIT(9)    /* its struct extra is in use */
#define SLOT_KEEP BIT(10)
#define SLOT_STOP BIT(11)    /* cancelled while preparing or running */
#define SLOT_WAITED BIT(12)  /* someone sleeps until this word changes */
#define SLOT_AGAIN BIT(13)   /* reset during this run; the deadline is the next run's */
#define SLOT_LATCHED BIT(14) /* pending, unless its latch says otherwise; see store/latch.h */
#define SLOT_TICKET_SHIFT 15
#define SLOT_TICKET (UINT64_C(0x3f) << SLOT_TICKET_SHIFT) /* the top of its ticket */
#define SLOT_STAMP_SHIFT 21
#define SLOT_STAMP (UINT64_C(0x7ff) << SLOT_STAMP_SHIFT) /* see stamp_bound() */
#define SLOT_GENERATION_SHIFT 32

/* What describes the slot's place in its shard, and so outlasts its task. */
#define SLOT_FILING (SLOT_IN_INBOX | SLOT_LINKED | SLOT_STAMP)

__extension__ typedef unsigned __int128 slot_pair;

struct slot {
	union {
		slot_pair pair; /* [any] by slot_change() */
		struct {
			_Atomic uint64_t state;	  /* [any] reads */
			_Atomic int64_t deadline; /* [any] reads; before slack and jitter */
		};
	};
	chime_fn run; /* written before PENDING, read by whoever takes it from PENDING */
	void *arg;    /* likewise */
};

/* A copy of the pair. From ENDING on, the deadline's place holds the outcome. */
struct view {
	uint64_t state;
	int64_t deadline;
};

/* The halves may come from different moments, until slot_change() has confirmed them. */
static inline struct view slot_read(struct slot *slot)
{
	struct view view;

	view.state = atomic_load(&slot->state);
	view.deadline = atomic_load(&slot->deadline);
	return view;
}

static inline slot_pair view_as_pair(struct view view)
{
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
	return (slot_pair)(uint64_t)view.deadline << 64 | view.state;
#else
	return (slot_pair)view.state << 64 | (uint64_t)view.deadline;
#endif
}

/* A full barrier. Not C11's, which gcc sends to libatomic, where it may take a lock. */
static inline bool slot_change(struct slot *slot, struct view from, struct view to)
{
	racy_point();
	return __sync_bool_compare_and_swap(&slot->pair, view_as_pair(from), view_as_pair(to));
}

static inline bool slot_change_state(struct slot *slot, struct view from, uint64_t state)
{
	return slot_change(slot, from, (struct view){ state, from.deadline });
}

/* Cheaper, for a move that does not depend on the deadline. */
static inline bool slot_change_word(struct slot *slot, uint64_t from, uint64_t to)
{
	racy_point();
	return atomic_compare_exchange_strong(&slot->state, &from, to);
}

static inline enum stage stage_of(uint64_t state)
{
	return (enum stage)(state & SLOT_STAGE);
}

static inline uint64_t with_stage(uint64_t state, enum stage stage)
{
	return (state & ~SLOT_STAGE) | stage;
}

static inline uint32_t generation_of(uint64_t state)
{
	return (uint32_t)(state >> SLOT_GENERATION_SHIFT);
}

static inline chime_id id_from(uint64_t state, uint32_t number)
{
	return (chime_id)generation_of(state) << SLOT_NUMBER_BITS | number;
}

/* Beyond any slot's, if @id is negative. */
static inline uint64_t id_generation(chime_id id)
{
	return (uint64_t)id >> SLOT_NUMBER_BITS;
}

/* Whether the task that @id names is in this state, and so not gone. */
static inline bool state_holds(uint64_t state, chime_id id)
{
	return generation_of(state) == id_generation(id) && stage_of(state) >= STAGE_PREPARING;
}

static inline bool state_is_queued(uint64_t state)
{
	return (state & (SLOT_STAGE | SLOT_QUEUED)) == (STAGE_PENDING | SLOT_QUEUED);
}

static inline bool state_is_pending_timer(uint64_t state)
{
	return (state & (SLOT_STAGE | SLOT_QUEUED)) == STAGE_PENDING;
}

/*
 * A stamp is a few bits of the key of a slot's heap entry, rounded up. It lets a producer see that
 * the entry is early enough for a new deadline, without a look at the heap.
 */
#define STAMP_UNIT_BITS 24

static inline uint64_t stamp_units(int64_t time)
{
	return ((uint64_t)time + BIT(STAMP_UNIT_BITS) - 1) >> STAMP_UNIT_BITS;
}

static inline uint64_t with_stamp(uint64_t state, int64_t key)
{
	return (state & ~SLOT_STAMP) | (stamp_units(key) << SLOT_STAMP_SHIFT & SLOT_STAMP);
}

/* A time that the key does not exceed, given one (@due) that it is known not to exceed. */
static inline uint64_t stamp_bound(uint64_t state, int64_t due)
{
	uint64_t units = stamp_units(due);
	uint64_t back = (units - (state >> SLOT_STAMP_SHIFT)) & (SLOT_STAMP >> SLOT_STAMP_SHIFT);

	return (units - back) << STAMP_UNIT_BITS;
}

struct outcome {
	int32_t result; /* of the last run */
	uint8_t end;	/* enum chime_state */
	bool ran;
};

static inline int64_t outcome_pack(struct outcome outcome)
{
	return (int64_t)outcome.ran << 40 | (int64_t)outcome.end << 32 | (uint32_t)outcome.result;
}

static inline struct outcome outcome_unpack(int64_t packed)
{
	return (struct outcome){ (int32_t)packed, (uint8_t)(packed >> 32), packed >> 40 & 1 };
}

#pragma GCC visibility pop

#endif /* CHIME_STORE_SLOT_H */
