/* SPDX-License-Identifier: MIT */
/*
 * chime_run() leaves the tasks that are newer than the call. One such timer can be in the way of
 * older ones, if its deadline is further in the past. It then waits here, in neither tier, until a
 * call ends or begins. To all who ask, something is due meanwhile.
 */
#ifndef CHIME_SHARDS_STORE_H
#define CHIME_SHARDS_STORE_H

#include "shards/mailbox.h"
#include "shards/shard.h"
#include "slots/chunk.h"
#include "slots/index.h"

#pragma GCC visibility push(hidden)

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

/* These two go around a look at the shards: a timer that the look missed is in their difference. */
static inline uint64_t deferred_begin_look(struct deferred *deferred)
{
	return atomic_load(&deferred->restored);
}

static inline bool deferred_was_missed(struct deferred *deferred, uint64_t begun)
{
	return atomic_load(&deferred->pushed) != begun;
}

/*
 * All of a pool's shards: a level for each priority, each shard made when a thread first needs it.
 */

#define LEVELS (CHIME_PRIORITY_MAX - CHIME_PRIORITY_MIN + 1)

_Static_assert(CHIME_SHARDS_MAX <= THREAD_NUMBERS, "no two threads own one shard");

/* [any] reads; [the index's lock] writes */
struct level {
	_Atomic(struct shard *) *homes; /* [fixed] by thread number; NULL until it is needed */
	struct shard **shards;		/* [fixed] the same ones, in the order they were made */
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
	_Atomic(struct mailbox *)
		mailbox; /* [any] set by the first task with this pool as .done_on */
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

static inline uint32_t rank_of(int32_t priority)
{
	return (uint32_t)(priority - CHIME_PRIORITY_MIN);
}

struct shard *store_make_home(struct store *store, int32_t priority);

/* The shard that this thread owns, if there is one yet. */
static inline struct shard *store_own_shard(struct store *store, int32_t priority)
{
	uint32_t home = thread_number_if_any - 1;
	struct shard *shard;

	if (unlikely(home >= store->width))
		return NULL;
	/* Pairs with add_shard(). */
	shard = atomic_load(&store->levels[rank_of(priority)].homes[home]);
	return likely(shard && shard_is_mine(shard)) ? shard : NULL;
}

/* The shard that this thread schedules into. NULL if there is no memory for it. */
static inline struct shard *store_home(struct store *store, int32_t priority)
{
	uint32_t home = (thread_number() - 1) % store->width;
	struct shard *shard = atomic_load(&store->levels[rank_of(priority)].homes[home]);

	return likely(shard) ? shard : store_make_home(store, priority);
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

#pragma GCC visibility pop

#endif /* CHIME_SHARDS_STORE_H */
