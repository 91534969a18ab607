/* SPDX-License-Identifier: MIT */
/*
 * A shard holds the tasks of one priority from one thread, its owner. If there are more threads
 * than shards, non-owners schedule into it too. Any thread adds, cancels or resets a task without
 * the lock. The lock is for taking tasks out of the timers' heap (timers.h) and the queue
 * (queue.h). Runners choose a shard by what it publishes, which may promise work too early but
 * never too late.
 *
 * [lock]: the holder of the shard's lock. [owner]: the thread whose number is .owner.
 */
#pragma once

#include "shards/event_tree.h"
#include "shards/far.h"
#include "shards/heap.h"
#include "shards/slab.h"
#include "shards/stats.h"
#include "sys/thread.h"

enum kind {
	KIND_TIMER,
	KIND_QUEUED,
	KINDS
};

/* ---- Counts ---- */

/* A count that the shard's owner adds to without a locked instruction. */
struct split_count {
	_Atomic uint64_t by_owner;  /* [any] reads; [owner] writes */
	_Atomic uint64_t by_others; /* [any] */
};

/*
 * The counts that decisions rest on. tests/model/counts.pml is the model.
 *
 * A task is counted in before any thread can see it, and out once it has ended. The thread then
 * reads the pool's mode, while whoever changes the mode then reads the counts, so one sees the
 * other. Likewise a task is added before it is pending and removed afterwards, so neither
 * difference is ever too low. A member that waits for its turn is still pending. A queued one that
 * waits at a gate is not.
 */
struct counts {
	alignas(CACHE_LINE) _Atomic uint64_t in; /* [any] */
	struct split_count added[KINDS];
	struct split_count reordered; /* resets that took a new sequence number */
	struct split_count removed[KINDS];

	alignas(CACHE_LINE) _Atomic uint64_t out; /* [any] */
	_Atomic uint64_t claimed[KINDS];	  /* [any] reads; [lock] writes; not in .removed */
	_Atomic uint64_t overdue; /* [any] due timers that have had to wait for a turn */
};

static inline uint64_t split_count_read(struct split_count *count)
{
	return atomic_load(&count->by_owner) + atomic_load(&count->by_others);
}

static inline void split_count_add(struct split_count *count, bool as_owner, uint64_t amount)
{
	if (likely(as_owner))
		count_alone(&count->by_owner, amount);
	else
		atomic_fetch_add(&count->by_others, amount);
}

/* For a task that stops being pending as in @state, but for those that count as .claimed. */
static inline void counts_remove(struct counts *counts, uint64_t state, bool as_owner)
{
	split_count_add(&counts->removed[state & TASK_QUEUED ? KIND_QUEUED : KIND_TIMER], as_owner,
			1);
}

/*
 * The sequence number of the latest task or reset. It is a sum, so that taking one costs no count
 * of its own. Calls that race may get the same, but they have no order.
 */
static inline uint64_t counts_sequence(struct counts *counts)
{
	return split_count_read(&counts->added[KIND_TIMER]) +
	       split_count_read(&counts->added[KIND_QUEUED]) + split_count_read(&counts->reordered);
}

/* How many have stopped being pending. */
static inline uint64_t counts_taken(struct counts *counts, enum kind kind)
{
	return atomic_load(&counts->claimed[kind]) + split_count_read(&counts->removed[kind]);
}

/* No fewer than were pending at some moment during the call. */
static inline uint64_t counts_pending(struct counts *counts, enum kind kind)
{
	uint64_t taken = counts_taken(counts, kind);

	return split_count_read(&counts->added[kind]) - taken;
}

/* Whether all that came in had gone out, at some moment during the call. */
static inline bool counts_match(struct counts *counts)
{
	uint64_t out = atomic_load(&counts->out);

	return out == atomic_load(&counts->in);
}

/* ---- The shard ---- */

#define NO_OWNER UINT32_MAX

#define EXPIRED_MAX 32

/* A due timer that is out of the heap, for a batch: see timers_note(). */
struct expired {
	struct heap_entry entry;
	uint32_t generation;
};

/* [lock] See timers.h, and for refills far.c. */
struct timers {
	int64_t far;	  /* with the shard's .incoming, a bound on every far timer */
	int64_t window;	  /* how far the next refill's horizon is beyond .far */
	int64_t scanned;  /* the last refill's horizon, if it promoted all up to there */
	int64_t verified; /* a value of .far that was found to be a real timer's */
	bool unfinished;  /* the last refill left timers within its horizon */
	struct bounds bounds;
	struct heap heap;
	uint32_t expired_count;
	struct expired expired[EXPIRED_MAX];
};

/* [lock] Slot numbers, or SLOT_NONE. */
struct queue {
	_Atomic uint32_t head; /* [any] reads, as a hint */
	uint32_t tail;
};

enum has_queued {
	QUEUED_NO,
	QUEUED_YES,
	QUEUED_MAYBE, /* the holder is rechecking; as good as a yes to readers */
};

/* Fields with different kinds of writer are in different cache lines. */
struct shard {
	struct slot_cache cache;

	/* Read on every call, and seldom written. */
	alignas(CACHE_LINE) struct index *index; /* [fixed] */
	struct event_node *events[KINDS];	 /* [fixed] the nodes just above it */
	uint32_t owner;				 /* [fixed] */
	int32_t priority;			 /* [fixed] */
	_Atomic int64_t incoming;    /* [any] lowers; [lock] clears. The bounds' root. */
	_Atomic uint32_t has_queued; /* [any] sets; [lock] clears. enum has_queued */

	/* Stacks: see slots/chunk.h. [any] pushes; [lock] takes. */
	alignas(CACHE_LINE) _Atomic uint64_t arrivals;
	alignas(CACHE_LINE) _Atomic uint64_t inbox;

	alignas(CACHE_LINE) struct trylock lock;
	struct queue queue;
	_Atomic int64_t oldest; /* [any] reads; [lock] writes. The arrival of the last head seen. */
	_Atomic int64_t settled;   /* [any] reads; [lock] writes. See shard_earliest(). */
	_Atomic int64_t second;	   /* likewise; a guess at the second earliest deadline */
	_Atomic int64_t refill_at; /* [any] lowers; [lock] writes; a hint */
	struct timers timers;

	/* [any] raises. Timers with later sequence numbers are newer than a chime_run() call. */
	_Atomic uint64_t cutoff;

	struct counts counts;
	struct stats owner_stats, shared_stats;
	alignas(CACHE_LINE) struct slab slab;
};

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

/* No timer of the shard is due before this. Two words, as in event_tree.h. */
static inline int64_t shard_earliest(struct shard *shard)
{
	return earliest_read(&shard->incoming, &shard->settled);
}

/* The time from which the shard needs a runner for this @kind of task. */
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

/* Returns true if a runner found the lock held meanwhile: the caller must then wake one. */
bool shard_unlock(struct shard *shard);

/* For any thread. Revokes the owner's cached slots, and counts them out. Returns how many. */
uint32_t shard_revoke_cache(struct shard *shard);

/* For the owner. Revokes them likewise, and gives them back to the slab. */
void shard_flush_cache(struct shard *shard);

/* ---- A runner's request for a task of one shard, and the answer ---- */

struct deferred;

struct claim {
	int64_t now;
	/* Take no later deadline or arrival: it is not due, or another shard's comes first. */
	int64_t due_by;
	bool keeps_order;
	/* For chime_run(), which leaves the timers that are newer than the call; otherwise NULL. */
	struct deferred *deferred;

	struct slot *slot; /* the caller's to run, once a claim has returned true */
	uint64_t state;	   /* its new state */
	int64_t due;	   /* if it is a timer */
	bool queue_first;  /* why it returned false: the timer must not pass an older queued task */
};

/* A task as it was seen under the lock. A swap from that very state claims it, with no lock. */
struct noted_task {
	struct slot *slot;
	uint64_t state;
	int64_t due; /* if it is a timer */
};
