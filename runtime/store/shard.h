/* SPDX-License-Identifier: MIT */
/*
 * A shard holds the tasks of one priority from one thread, its owner, and from guests when there
 * are more threads than shards.
 *
 *   store/timers.h  far timers under a tree of bounds, and near ones in a heap
 *   store/queue.h   queued tasks
 *   store/inbox.h   requests to take a task out of the heap or the queue
 *
 * [lock]: the holder of the shard's lock. [owner]: the thread whose number is .owner.
 */
#ifndef CHIME_STORE_SHARD_H
#define CHIME_STORE_SHARD_H

#include "store/bounds.h"
#include "store/counts.h"
#include "store/event_tree.h"
#include "store/heap.h"
#include "store/slab.h"
#include "store/slot_cache.h"
#include "store/stats.h"
#include "sys/thread.h"

#pragma GCC visibility push(hidden)

#define NO_OWNER UINT32_MAX

/* [lock] See store/refill.h. */
struct timers {
	int64_t far;	  /* with the shard's .incoming, a bound on every far timer */
	int64_t window;	  /* how far the next refill looks */
	int64_t scanned;  /* the horizon of the last, if that promoted all within it */
	int64_t verified; /* a value of .far that was found to be a real timer's */
	bool unfinished;  /* the last left timers within its horizon */
	struct bounds bounds;
	struct heap heap;
};

/* [lock] Slot numbers, or SLOT_NONE. */
struct queue {
	_Atomic uint32_t head; /* [any] reads, as a hint */
	uint32_t tail;
};

enum has_queued {
	QUEUED_NO,
	QUEUED_YES,
	QUEUED_MAYBE, /* the holder is looking again; as good as a yes to readers */
};

/* A group of fields for each kind of writer, and no two groups in one cache line. */
struct shard {
	struct slot_cache cache;

	/* Read on every call, and seldom written. */
	alignas(CACHE_LINE) struct index *index; /* [fixed] */
	struct event_node *events[KINDS];	 /* [fixed] the nodes just above it */
	uint32_t owner;				 /* [fixed] */
	int32_t priority;			 /* [fixed] */
	_Atomic int64_t incoming;    /* [any] lowers; [lock] clears. The bounds' root. */
	_Atomic uint32_t has_queued; /* [any] sets; [lock] clears. enum has_queued */

	/* Stacks: see store/stack.h. [any] pushes; [lock] takes. */
	alignas(CACHE_LINE) _Atomic uint64_t arrivals;
	alignas(CACHE_LINE) _Atomic uint64_t inbox;

	alignas(CACHE_LINE) struct trylock lock;
	struct queue queue;
	_Atomic int64_t oldest; /* [any] reads; [lock] writes. The arrival of the last head seen. */
	_Atomic int64_t settled;   /* [any] reads; [lock] writes. See shard_earliest(). */
	_Atomic int64_t second;	   /* likewise; a guess at the deadline after that */
	_Atomic int64_t refill_at; /* [any] lowers; [lock] writes; a hint */
	struct timers timers;
	struct histogram lateness; /* [lock] writes */

	/*
	 * [any] raises. For chime_run(): the last sequence number of a timer that is not too new.
	 */
	_Atomic uint64_t cutoff;

	struct counts counts;
	struct stats owner_stats, shared_stats;
	alignas(CACHE_LINE) struct slab slab;
};

/* NULL if there is no memory. */
struct shard *shard_make(struct index *index, uint32_t owner, int32_t priority);
void shard_free(struct shard *shard);

static inline bool shard_is_mine(struct shard *shard)
{
	return shard->owner == thread_number_if_any;
}

static inline bool shard_is_locked(struct shard *shard)
{
	return trylock_held == &shard->lock;
}

static inline struct stats *shard_stats(struct shard *shard, bool as_owner)
{
	return as_owner ? &shard->owner_stats : &shard->shared_stats;
}

/* No timer of the shard is due before this. Two words, as in store/event_tree.h. */
static inline int64_t shard_earliest(struct shard *shard)
{
	return earliest_read(&shard->incoming, &shard->settled);
}

/* From when the shard needs a runner, for this @kind of task. */
static inline int64_t shard_next_event(struct shard *shard, enum kind kind)
{
	if (kind == KIND_QUEUED)
		return atomic_load(&shard->has_queued) ? 0 : CHIME_FOREVER;
	return time_min(shard_earliest(shard), atomic_load(&shard->refill_at));
}

/* Whether a timer is newer than the chime_run() call that set @cutoff. */
static inline bool shard_is_too_new(struct shard *shard, uint64_t cutoff, uint64_t sequence)
{
	return sequence_distance(cutoff + 1, sequence) < counts_sequence(&shard->counts) - cutoff;
}

/* Returns true if a runner was turned away meanwhile: the caller must then wake one. */
bool shard_unlock(struct shard *shard);

/* For any thread. Revokes the owner's cached slots, and counts them out. Returns how many. */
uint32_t shard_revoke_cache(struct shard *shard);

/* For the owner. Does that too, and gives the slots back to the slab. */
void shard_flush_cache(struct shard *shard);

#pragma GCC visibility pop

#endif /* CHIME_STORE_SHARD_H */
