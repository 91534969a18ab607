/* SPDX-License-Identifier: MIT */
/*
 * A shard's counts of its tasks, grouped by who writes them.
 *
 * A task is counted in or out, and then the pool's mode is read; whoever changes the mode then
 * reads the counts. The owner does its side "lightly", with a plain store and a light fence, so the
 * other side needs pool_flush_counts(). tests/model/counts.pml is the model.
 */
#ifndef CHIME_STORE_TALLY_H
#define CHIME_STORE_TALLY_H

#include <chime.h>

#include "sys/fence.h"

#pragma GCC visibility push(hidden)

/* A task in a streak (core/streak.h) is running, or has run, completed and left in one step. */
#define STREAK_RUNNING UINT64_C(1)
#define STREAK_COMPLETED (2 * (uint64_t)CHIME_WORKERS_MAX)

struct tally {
	/* By the threads that schedule and cancel. */
	alignas(CACHE_LINE) _Atomic uint64_t entered; /* [any] before the pool's phase is checked */
	_Atomic uint64_t entered_lightly; /* [any] reads; [owner] writes; not in the above */
	_Atomic uint64_t retickets;	  /* [any] resets that took a new ticket */
	_Atomic uint64_t by_owner[2];	  /* [owner] accepted timers, queued tasks */
	_Atomic uint64_t by_guests[2];	  /* [any] likewise */
	_Atomic uint64_t vanished; /* [any] cancelled and gone in one step; in no count below */
	_Atomic uint64_t vanished_lightly; /* [any] reads; [owner] writes; not in the above */
	_Atomic uint64_t rejected;	   /* [any] */

	/* By the threads that run and end tasks. */
	alignas(CACHE_LINE) _Atomic uint64_t left; /* [any] of those entered: ended, or refused */
	_Atomic uint64_t ends[4];		   /* [any] from CHIME_COMPLETED on, before .done */
	_Atomic uint64_t runs, failed_runs, skipped_periods; /* [any] */
	_Atomic uint64_t plain_runs; /* [any] that completed their task; not in .runs or .ends */
	_Atomic uint64_t unqueued;   /* [any] queued tasks that stopped pending, unclaimed */
	_Atomic uint64_t ran_here;   /* [any] of those, the ones that their caller started */

	_Atomic uint64_t streaks;    /* [any] a sum of the STREAK_ values; in no count above */
	_Atomic uint64_t off_streak; /* [any] claimed in a streak, but ended the long way */

	alignas(CACHE_LINE) _Atomic uint64_t claimed_queued; /* [any] reads; [token] writes */
	_Atomic uint64_t lateness_sum;			     /* likewise */
	_Atomic uint64_t lateness[CHIME_LATENESS_BUCKETS];   /* likewise; counts the timer runs */
};

static inline uint64_t tally_entered(struct tally *tally)
{
	return atomic_load(&tally->entered) + atomic_load(&tally->entered_lightly);
}

static inline uint64_t tally_vanished(struct tally *tally)
{
	return atomic_load(&tally->vanished) + atomic_load(&tally->vanished_lightly);
}

/* The next ticket. It is a sum, so that a scheduling call adds to one count and not to two. */
static inline uint64_t tally_ticket(struct tally *tally)
{
	return tally_entered(tally) + atomic_load(&tally->retickets);
}

/* Counts a task in, and returns its ticket. */
static inline uint64_t tally_enter(struct tally *tally, bool lightly)
{
	uint64_t ticket;

	if (unlikely(!lightly))
		return atomic_fetch_add(&tally->entered, 1) + atomic_load(&tally->entered_lightly) +
		       atomic_load(&tally->retickets);
	ticket = tally_ticket(tally);
	count_alone(&tally->entered_lightly, 1);
	fence_light();
	return ticket;
}

static inline uint64_t tally_reticket(struct tally *tally)
{
	return atomic_fetch_add(&tally->retickets, 1) + tally_entered(tally);
}

static inline void tally_vanish_lightly(struct tally *tally)
{
	count_alone(&tally->vanished_lightly, 1);
	fence_light();
}

/* For the owner. Makes its last such count as good as a locked one, for every thread. */
static inline void tally_confirm_vanished(struct tally *tally)
{
	atomic_fetch_add(&tally->vanished_lightly, 0);
}

static inline void tally_accept(struct tally *tally, bool as_owner, bool queued)
{
	if (likely(as_owner))
		count_alone(&tally->by_owner[queued], 1);
	else
		atomic_fetch_add(&tally->by_guests[queued], 1);
}

static inline void tally_lateness(struct tally *tally, int64_t lateness)
{
	uint64_t us = (uint64_t)lateness / CHIME_US;
	unsigned int bucket = us ? highest_bit(us) + 1 : 0;
	uint64_t room =
		UINT64_MAX - atomic_load_explicit(&tally->lateness_sum, memory_order_relaxed);

	if (bucket >= CHIME_LATENESS_BUCKETS)
		bucket = CHIME_LATENESS_BUCKETS - 1;
	count_alone(&tally->lateness[bucket], 1);
	count_alone(&tally->lateness_sum, (uint64_t)lateness < room ? (uint64_t)lateness : room);
}

static inline uint64_t tally_runs(struct tally *tally)
{
	return atomic_load(&tally->runs) + atomic_load(&tally->plain_runs) +
	       atomic_load(&tally->streaks) / STREAK_COMPLETED;
}

/* Whether all that entered had left, at some moment during the call. */
static inline bool tally_is_settled(struct tally *tally)
{
	uint64_t left = atomic_load(&tally->left) + tally_vanished(tally) +
			atomic_load(&tally->streaks) / STREAK_COMPLETED;

	return left == tally_entered(tally);
}

/* Adds the shard's part to @stats. While tasks move, .pending may be too high but never too low. */
void tally_add_to(struct tally *tally, struct chime_stats *stats);

#pragma GCC visibility pop

#endif /* CHIME_STORE_TALLY_H */
