/* SPDX-License-Identifier: MIT */
/*
 * Where a task's fields are. Slots come in chunks, which stay mapped for the life of the pool, so a
 * reader with a stale id always finds a slot, and fails on its generation. Each field outside the
 * slot has an array of its own in the chunk, so a task pays only for the pages of the fields that
 * it uses. A chunk is aligned to its size, so a slot's address leads to all the rest.
 */
#pragma once

#include "slots/state.h"
#include "sys/clock.h"
#include "sys/pages.h"

/* ---- Extras: what only some tasks need ---- */

/*
 * [any] reads, even through a stale id, and then rechecks the slot's state. The thread that
 * schedules the task writes them.
 */
struct extra {
	union {
		word_pair pair; /* so that a new period cannot reach the slot's next task */
		struct {
			_Atomic int64_t period;
			_Atomic uint32_t generation;
			_Atomic uint32_t flags; /* enum chime_task_flag, then the jitter's seed */
		};
	};
	_Atomic int64_t slack; /* negated where the clock ignores it */
	union {
		_Atomic int64_t jitter;
		_Atomic int64_t queued_at; /* with CHIME_MEASURE, for a task with no other extras */
		_Atomic(struct gate *) gate; /* for a group: see groups/gate.c */
	};
};

#define EXTRA_FLAG_BITS 8

/* For a task that can run more than once. [any] reads, as above; whoever runs it writes. */
struct history {
	_Atomic uint64_t runs;
	_Atomic int32_t result;
	_Atomic uint32_t dropped; /* [any] its generation, if stopped in place of a drop */
};

/* The release and acquire keep a reader's recheck of the state after its reads here. */
#define extra_get(extra, field) atomic_load_explicit(&(extra)->field, memory_order_acquire)
#define extra_set(extra, field, value)                                                             \
	atomic_store_explicit(&(extra)->field, value, memory_order_release)

static inline bool extra_repeats(struct extra *extra)
{
	return extra_get(extra, period) || extra_get(extra, flags) & CHIME_REUSABLE;
}

void extra_init(struct extra *extra, const struct chime_task *task, uint32_t generation,
		uint32_t seed);

/* For any thread. Fails if the period has just changed, or the extras are not that generation's. */
bool extra_change_period(struct extra *extra, uint32_t generation, int64_t period);

/* @deadline after jitter and slack. Always the same for one task, so it need not be stored. */
int64_t extra_due(struct extra *extra, int64_t deadline);

/* ---- Chunks ---- */

#define CHUNK_BITS 12
#define CHUNK_SLOTS (1U << CHUNK_BITS)
#define CHUNK_WORDS (CHUNK_SLOTS / 64)
#define CHUNK_SIZE ((size_t)512 << 10)
#define CHUNKS_MAX (1U << (SLOT_NUMBER_BITS - CHUNK_BITS))

/* The lowest two rows of the tree in shards/far.h. */
#define LEAF_SLOTS 8
#define BRANCH_LEAVES 16
#define CHUNK_LEAVES (CHUNK_SLOTS / LEAF_SLOTS)
#define CHUNK_BRANCHES (CHUNK_LEAVES / BRANCH_LEAVES)

/* The parts of a chunk that take up memory, for the statistics. */
enum chunk_part {
	PART_SLOTS = 1 << 0,
	PART_QUEUE = 1 << 1,
	PART_DONE = 1 << 2,
	PART_EXTRA = 1 << 3,
	PART_NODES = 1 << 4,
	PART_NAMES = 1 << 5,
	PART_HISTORY = 1 << 6,
};

struct shard;
struct bundle;

/* What groups keep for each slot, in a mapping that only the chunks with a need for it have. */
struct node;
#define NODE_SIZE ((size_t)64)

/* Likewise for names. A task with no name writes none, so each says which task it was for. */
struct name {
	_Atomic(const char *) text; /* as slot.run */
	_Atomic uint32_t generation;
};

enum side {
	SIDE_NODES,
	SIDE_NAMES,
	SIDES
};

static inline enum chunk_part side_part(enum side side)
{
	return side == SIDE_NODES ? PART_NODES : PART_NAMES;
}

static inline size_t side_size(enum side side)
{
	return CHUNK_SLOTS * (side == SIDE_NODES ? NODE_SIZE : sizeof(struct name));
}

union done {
	_Atomic(chime_done_fn) call;
	_Atomic(struct completion *) completion; /* with TASK_DONE_ON */
};

/*
 * [lock]: the holder of the shard's lock. [slab]: see shards/slab.h. [empty]: any thread reads;
 * written only while the chunk is empty, so it is stable while any of its slots is in use.
 */
struct chunk {
	struct slot slots[CHUNK_SLOTS];
	_Atomic uint32_t sequence[CHUNK_SLOTS];	  /* [any] the low half of it */
	_Atomic int64_t leaves[CHUNK_LEAVES];	  /* [any] lowers; [lock] clears */
	uint32_t heap_index[CHUNK_SLOTS];	  /* [lock] or the link of a deferred timer */
	uint32_t inbox_next[CHUNK_SLOTS];	  /* the pusher's, then [lock] */
	_Atomic uint32_t queue_prev[CHUNK_SLOTS]; /* [lock] reads; the pusher writes, then [lock] */
	uint32_t queue_next[CHUNK_SLOTS];	  /* [lock] */
	union done done[CHUNK_SLOTS];		  /* as slot.run */
	struct extra extra[CHUNK_SLOTS];
	struct history history[CHUNK_SLOTS];

	/* From here on, nothing is ever given back to the system. */
	alignas(PAGES_UNIT) _Atomic(struct shard *) shard; /* [empty] */
	_Atomic(struct bundle *) bundle;		   /* [empty] */
	_Atomic(void *) sides[SIDES];			   /* [any] sets each once */
	uint32_t number;				   /* [fixed] */
	uint32_t base_generation; /* [slab] the highest generation of the slots that were zeroed */
	_Atomic uint32_t parts;	  /* [slab] enum chunk_part */
	_Atomic uint64_t branches_used; /* [slab] no slot under a later branch was ever taken */
	_Atomic bool is_sparse; /* [slab] so few slots are in use that none should be cached */

	alignas(CACHE_LINE) _Atomic int64_t branches[CHUNK_BRANCHES]; /* as .leaves */

	alignas(CACHE_LINE) _Atomic uint64_t free_words; /* [slab] which words below have a bit */
	alignas(CACHE_LINE) _Atomic uint64_t free[CHUNK_WORDS]; /* [slab] a bit for each slot */
};

_Static_assert(sizeof(struct chunk) <= CHUNK_SIZE, "a chunk fits its mapping");
_Static_assert(CHIME_TASKS_MAX == BIT(SLOT_NUMBER_BITS), "the header states the limit");

/* The chunk of a slot, or of any other part of it. */
static inline struct chunk *chunk_of(void *part)
{
	return (struct chunk *)(void *)((char *)part - (uintptr_t)part % CHUNK_SIZE);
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

static inline struct history *slot_history(struct slot *slot)
{
	return &slot_field(slot, history);
}

/* The name of the task that is, or was, in this @state. NULL if it has none. */
static inline const char *slot_name(struct slot *slot, uint64_t state)
{
	struct name *name = atomic_load(&chunk_of(slot)->sides[SIDE_NAMES]);
	const char *text = name ? task_get(name[slot_offset(slot)].text) : NULL;

	return text && task_get(name[slot_offset(slot)].generation) == generation_of(state) ? text
											    : NULL;
}

static inline chime_id slot_id(struct slot *slot, uint64_t state)
{
	return id_from(state, slot_number(slot));
}

/* Valid while the slot is in use: read it before a transition that may free the slot. */
static inline struct shard *shard_of(struct slot *slot)
{
	return atomic_load_explicit(&chunk_of(slot)->shard, memory_order_relaxed);
}

/* ---- When a timer is due ---- */

/* When a timer in this state may start. */
static inline int64_t task_due(struct slot *slot, struct snapshot seen)
{
	if (unlikely(seen.state & TASK_SPREAD))
		return extra_due(slot_extra(slot), seen.deadline);
	return seen.deadline;
}

/* When a timer's next run may start. During a periodic task's run, that is a forecast. */
static inline int64_t task_next_due(struct slot *slot, struct snapshot seen)
{
	struct extra *extra = slot_extra(slot);
	enum stage stage = stage_of(seen.state);

	if (stage < STAGE_RUNNING || (stage == STAGE_RUNNING && seen.state & TASK_AGAIN))
		return task_due(slot, seen);
	if (stage > STAGE_RUNNING || !(seen.state & TASK_EXTRA) || !extra_get(extra, period))
		return CHIME_FOREVER;
	seen.deadline = time_add(seen.deadline, extra_get(extra, period));
	return task_due(slot, seen);
}

/* ---- Sequence numbers ---- */

/* They give the order of arming within a shard. They wrap, so differences are compared. */
#define SEQUENCE_BITS 38

/* The part of a sequence number that goes in the state word. */
static inline uint64_t sequence_as_state(uint64_t sequence)
{
	return sequence >> 32 << TASK_SEQUENCE_SHIFT & TASK_SEQUENCE;
}

static inline uint64_t task_sequence(struct slot *slot, uint64_t state)
{
	return (state & TASK_SEQUENCE) >> TASK_SEQUENCE_SHIFT << 32 |
	       atomic_load_explicit(&slot_field(slot, sequence), memory_order_relaxed);
}

/* How many numbers were handed out from @from until @to. */
static inline uint64_t sequence_distance(uint64_t from, uint64_t to)
{
	return (to - from) & (BIT(SEQUENCE_BITS) - 1);
}

static inline bool sequence_is_before(uint64_t a, uint64_t b)
{
	return sequence_distance(b, a) >> (SEQUENCE_BITS - 1);
}

/* ---- Stacks of slots ---- */

/*
 * A lock-free stack is one word: the newest slot's number, and above it the length. Pushes may race
 * with each other and with a taker, who only ever takes the whole stack.
 */
#define STACK_EMPTY ((uint64_t)SLOT_NONE)
#define STACK_LENGTH_SHIFT 32

static inline uint32_t stack_length(uint64_t stack)
{
	return (uint32_t)(stack >> STACK_LENGTH_SHIFT);
}

static inline uint32_t stack_newest(uint64_t stack)
{
	return (uint32_t)stack;
}

/* The caller has linked the slot @number to the newest of *@seen. A failure updates *@seen. */
static inline bool stack_try_push(_Atomic uint64_t *stack, uint64_t *seen, uint32_t number)
{
	uint64_t length = (uint64_t)stack_length(*seen) + 1;

	racy_point();
	return atomic_compare_exchange_weak(stack, seen, length << STACK_LENGTH_SHIFT | number);
}

/* Returns the new length. */
static inline uint32_t stack_push(_Atomic uint64_t *stack, uint32_t number, uint32_t *link)
{
	uint64_t seen = atomic_load_explicit(stack, memory_order_relaxed);

	do
		*link = stack_newest(seen);
	while (!stack_try_push(stack, &seen, number));
	racy_point();
	return stack_length(seen) + 1;
}

/* Returns the newest slot's number, or SLOT_NONE. */
static inline uint32_t stack_take(_Atomic uint64_t *stack)
{
	if (atomic_load(stack) == STACK_EMPTY)
		return SLOT_NONE;
	return stack_newest(atomic_exchange(stack, STACK_EMPTY));
}
