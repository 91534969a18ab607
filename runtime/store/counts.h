/* SPDX-License-Identifier: MIT */
/*
 * The counts of a shard that decisions rest on. tests/model/counts.pml is the model.
 *
 * A task is counted in before any thread can see it, and out once it has ended. Either is followed
 * by a look at the pool's mode, and whoever changes the mode then reads the counts. In the same way
 * it is added before it is pending and removed afterwards, so that neither difference is too low.
 * A member that waits for its turn is still pending.
 */
#ifndef CHIME_STORE_COUNTS_H
#define CHIME_STORE_COUNTS_H

#include "sys/base.h"

#pragma GCC visibility push(hidden)

enum kind {
	KIND_TIMER,
	KIND_QUEUED,
	KINDS
};

/* A count that the shard's owner adds to without a locked instruction. */
struct split_count {
	_Atomic uint64_t by_owner;  /* [any] reads; [owner] writes */
	_Atomic uint64_t by_others; /* [any] */
};

struct counts {
	alignas(CACHE_LINE) _Atomic uint64_t in; /* [any] */
	struct split_count added[KINDS];
	struct split_count reordered; /* resets that took a new sequence number */
	struct split_count removed[KINDS];

	alignas(CACHE_LINE) _Atomic uint64_t out; /* [any] */
	_Atomic uint64_t claimed[KINDS];	  /* [any] reads; [lock] writes; not in .removed */
	_Atomic uint64_t
		overdue; /* [any] timers that are due, and have had to wait for their turn */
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

#pragma GCC visibility pop

#endif /* CHIME_STORE_COUNTS_H */
