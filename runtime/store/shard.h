/* SPDX-License-Identifier: MIT */
/*
 * A shard holds the tasks of one priority from one thread, its owner, and from guests when there
 * are more threads than shards. Producers change a slot and push it to the inbox; the holder of the
 * token files it in the heap or the queue.
 *
 *   store/inbox.h   the producers' side: any number at once, and none waits
 *   store/filing.h  the holder makes the heap and the queue agree with the slots
 *   store/claim.h   the holder takes tasks out
 *
 * [token]: the holder of the token. [owner]: the thread whose number is .owner.
 */
#ifndef CHIME_STORE_SHARD_H
#define CHIME_STORE_SHARD_H

#include "store/latch.h"
#include "store/queue.h"
#include "store/stock.h"
#include "store/tally.h"
#include "store/token.h"

#pragma GCC visibility push(hidden)

#define SHARD_SPARES 16

/* A group of fields for each kind of writer, and no two groups in one cache line. */
struct shard {
	/* Cancelled timers, still filed, for the owner's next timers to take over. */
	uint32_t spare_count; /* [owner] */
	struct slot *tripped; /* [owner] the next one, on its way into the cache; or NULL */
	struct slot *spares[SHARD_SPARES]; /* [owner] */

	/* The newest slot's number, and above it the count. [any] pushes; [token] takes. */
	alignas(CACHE_LINE) _Atomic uint64_t inbox;
	_Atomic uint64_t arrivals; /* likewise, for new queued tasks */

	/* Read on every call, and seldom written. */
	alignas(CACHE_LINE) struct index *index; /* [fixed] */
	uint32_t owner;				 /* [fixed] */
	int32_t priority;			 /* [fixed] */
	_Atomic int64_t inbox_min;		 /* [any] lowers; [token] resets */
	_Atomic bool has_queued;		 /* [any] sets; [token] clears */
	_Atomic int64_t horizon; /* [any] reads; [token] writes. See store/sweep.h. */

	alignas(CACHE_LINE) struct token token;
	struct queue queue;	     /* [token] */
	uint32_t sweep_place;	     /* [token] */
	_Atomic int64_t heap_min;    /* [any] reads; [token] writes; never too late */
	_Atomic int64_t heap_second; /* likewise, but only a hint */
	_Atomic int64_t sweep_at;    /* likewise */
	int64_t swept;		     /* [token] the horizon before this sweep */
	bool large;		     /* [token] enough timers to need sweeps */
	struct heap heap;	     /* [token] */

	/* For chime_run(), which leaves the tasks that are newer than the call. */
	_Atomic uint64_t cutoff; /* [any] raises; the first ticket that is too new */
	_Atomic uint64_t
		spent_cutoff;	/* [any] reads; [token] writes; one that left no queued task */
	_Atomic uint32_t aside; /* [token] pushes; [any] takes. Timers that were too new. */

	struct tally tally;
	alignas(CACHE_LINE) struct stock stock;
};

#define INBOX_EMPTY ((uint64_t)SLOT_NONE)

/* NULL if there is no memory. */
struct shard *shard_make(struct index *index, uint32_t owner, int32_t priority);
void shard_free(struct shard *shard);

static inline struct shard *shard_of(struct slot *slot)
{
	return atomic_load_explicit(&chunk_of(slot)->shard, memory_order_relaxed);
}

/* No timer of the shard is due before this. */
static inline int64_t shard_earliest(struct shard *shard)
{
	/* In this order. Pairs with fold_inbox_min(), which moves it from one to the other. */
	int64_t in_inbox = atomic_load(&shard->inbox_min);

	racy_point();
	return time_min(in_inbox, atomic_load(&shard->heap_min));
}

#pragma GCC visibility pop

#endif /* CHIME_STORE_SHARD_H */
