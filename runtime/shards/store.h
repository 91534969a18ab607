/* SPDX-License-Identifier: MIT */
/*
 * All of a pool's shards. Each priority has a level, with up to .width shards. A shard is made when
 * a thread first schedules into it, and lasts as long as the pool. The tables only grow, so any
 * thread reads them without a lock.
 */
#pragma once

#include "shards/mailbox.h"
#include "shards/shard.h"

/* ---- Deferred timers ---- */

/*
 * A chime_run() call leaves the tasks that are newer than itself. A new timer with a deadline far
 * in the past can be on top of older ones in the heap. It then waits here, in neither tier, until a
 * chime_run() call ends or begins. Meanwhile every scan reports that something is due.
 */
struct deferred {
	_Atomic uint64_t stack;		   /* [any] linked through the slots' heap indexes */
	_Atomic uint64_t pushed, restored; /* [any] */
};

/* For whoever set TASK_DEFERRED, before the shard's earliest time is raised. */
static inline void deferred_push(struct deferred *deferred, struct slot *slot)
{
	atomic_fetch_add(&deferred->pushed, 1);
	stack_push(&deferred->stack, slot_number(slot), &slot_field(slot, heap_index));
}

/* Makes them far timers again. Returns whether there were any. */
bool deferred_restore(struct deferred *deferred, struct index *index);

/* Call these before and after a scan. The second says if a deferred timer may have escaped it. */
static inline uint64_t deferred_begin_scan(struct deferred *deferred)
{
	return atomic_load(&deferred->restored);
}

static inline bool deferred_was_missed(struct deferred *deferred, uint64_t begun)
{
	return atomic_load(&deferred->pushed) != begun;
}

/* ---- The store ---- */

/* Above every task's, for the timers of groups/gate.c alone. */
#define GATE_PRIORITY (CHIME_PRIORITY_MAX + 1)
#define LEVELS (GATE_PRIORITY - CHIME_PRIORITY_MIN + 1)

_Static_assert(CHIME_SHARDS_MAX <= THREAD_NUMBERS, "no two threads own one shard");

/* [any] reads; [the index's lock] writes */
struct level {
	_Atomic(struct shard *) *by_thread; /* [fixed] each is NULL until it is needed */
	struct shard **shards;		    /* [fixed] the same ones, in the order they were made */
	_Atomic uint32_t count;
	struct event_tree trees[KINDS]; /* over .shards */
};

struct store {
	uint32_t width;		 /* [fixed] shards a priority */
	_Atomic uint32_t in_use; /* [any] reads; [the index's lock] sets a bit for each level */
	_Atomic uint32_t count;	 /* as a level's */
	struct shard **shards;	 /* [fixed] those of every level, in the order they were made */
	struct level levels[LEVELS];
	_Atomic bool is_fifo; /* [any] queued tasks start in the order of the calls; only cleared */
	_Atomic(struct mailbox *) mailbox; /* [any] set when this pool is first a .done_on */
	struct index index;
	alignas(CACHE_LINE) _Atomic int64_t arrivals; /* [any] numbers queued tasks, if need be */
	alignas(CACHE_LINE) struct deferred deferred;
};

int store_init(struct store *store, uint32_t width);
void store_destroy(struct store *store);

static inline bool store_is_fifo(struct store *store)
{
	return atomic_load_explicit(&store->is_fifo, memory_order_relaxed);
}

static inline bool store_has_completions(struct store *store)
{
	struct mailbox *mailbox = atomic_load(&store->mailbox);

	return unlikely(mailbox) && mailbox_has_work(mailbox);
}

static inline uint32_t level_of(int32_t priority)
{
	return (uint32_t)(priority - CHIME_PRIORITY_MIN);
}

struct shard *store_make_shard(struct store *store, int32_t priority);

/* The shard that this thread owns, if there is one yet. */
static inline struct shard *store_own_shard(struct store *store, int32_t priority)
{
	uint32_t place = thread_number_if_any - 1;
	struct shard *shard;

	if (unlikely(place >= store->width))
		return NULL;
	/* Pairs with add_shard(). */
	shard = atomic_load(&store->levels[level_of(priority)].by_thread[place]);
	return likely(shard && shard_is_mine(shard)) ? shard : NULL;
}

/* The shard that this thread schedules into. NULL if there is no memory for it. */
static inline struct shard *store_shard_for_caller(struct store *store, int32_t priority)
{
	uint32_t place = (thread_number() - 1) % store->width;
	struct shard *shard = atomic_load(&store->levels[level_of(priority)].by_thread[place]);

	return likely(shard) ? shard : store_make_shard(store, priority);
}

/* For a walk over all shards, on a cold path. NULL past the last. */
static inline struct shard *store_shard(struct store *store, uint32_t i)
{
	return i < atomic_load(&store->count) ? store->shards[i] : NULL;
}

/*
 * Whether each shard from *@from on had no task, and no cached slot, at some moment during the
 * call. Moves *@from past those that it found so. The mailbox must be empty too.
 */
bool store_is_empty(struct store *store, uint32_t *from);

/* Returns whether any slot was counted out. */
bool store_revoke_caches(struct store *store);
