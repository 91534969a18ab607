/* SPDX-License-Identifier: MIT */
/* Reading what the shards publish, to see what to do next. It takes no shard's lock. */
#ifndef CHIME_STORE_SCAN_H
#define CHIME_STORE_SCAN_H

#include "store/level.h"

#pragma GCC visibility push(hidden)

struct next_event {
	bool queued;		/* some task is queued */
	int64_t first;		/* no timer is due before this */
	int64_t wake_at;	/* nor is a refill wanted */
	int64_t second;		/* a guess at the deadline after .wake_at */
	struct shard *earliest; /* has .first; or NULL */
};

#define NO_NEXT_EVENT                                                                              \
	((struct next_event){                                                                      \
		.first = CHIME_FOREVER, .wake_at = CHIME_FOREVER, .second = CHIME_FOREVER })

enum scan_scope {
	SCAN_ALL,
	SCAN_UNMISSED, /* leaves out the shards whose holders have been asked to offer them again */
};

struct next_event scan_next_event(struct store *store, enum scan_scope scope);

/* No level from @rank up needs a runner for this @kind of task before this time. */
static inline int64_t scan_bound(struct store *store, uint32_t rank, enum kind kind)
{
	int64_t bound = CHIME_FOREVER;

	for (uint32_t levels = atomic_load(&store->in_use) >> rank << rank; levels;
	     levels &= levels - 1)
		bound = time_min(bound,
				 level_bound(store, &store->levels[lowest_bit(levels)], kind));
	return bound;
}

/* Calls @visit for each shard that needs a runner by @limit, until it returns true. */
bool scan_any(struct store *store, enum kind kind, int64_t limit,
	      bool (*visit)(struct shard *shard, void *arg), void *arg);

/* By the counts, since a bound may be that of a cancelled task. Parked timers may be left out. */
bool scan_has_pending(struct store *store, enum kind kind);

/* Whose turn it is at each level. Hints, so threads that share them need not agree. */
struct round_robin {
	_Atomic uint32_t start[LEVELS][KINDS]; /* the first shard to ask */
	_Atomic bool queued_next[LEVELS];      /* rather than a timer, if there are both */
};

enum work {
	WORK_NONE,
	WORK_TIMER,
	WORK_QUEUED,
	WORK_REFILL,
};

struct choice {
	enum work work;
	struct shard *shard;
	int64_t limit;	/* for a timer: a later one is not due, or another shard's comes first */
	bool had_rival; /* of the other kind, whose turn it is once this one has been claimed */
};

struct scan {
	int64_t now;	    /* TIME_NONE to look for queued tasks only */
	bool keeps_order;   /* this is the only runner */
	bool before_cutoff; /* it is in chime_run() */
	bool may_refill;    /* ahead of time, if there is nothing else to do */
	bool owes_refill;   /* even before a queued task */
	struct round_robin *round_robin;
};

/* The highest priority that has something due, or a refill. */
struct choice scan_choose(struct store *store, const struct scan *scan);

/* Follows the claim. Timers and queued tasks take turns, so that neither can starve the other. */
static inline void scan_pass_turn(struct round_robin *round_robin, const struct choice *choice)
{
	if (choice->had_rival)
		atomic_store_explicit(&round_robin->queued_next[rank_of(choice->shard->priority)],
				      choice->work == WORK_TIMER, memory_order_relaxed);
}

#pragma GCC visibility pop

#endif /* CHIME_STORE_SCAN_H */
