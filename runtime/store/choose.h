/* SPDX-License-Identifier: MIT */
/* Which shard a runner goes to next, and for what. */
#ifndef CHIME_STORE_CHOOSE_H
#define CHIME_STORE_CHOOSE_H

#include "store/level.h"

#pragma GCC visibility push(hidden)

/* Whose turn it is at each level. Hints, so threads that share them need not agree. */
struct round_robin {
	_Atomic uint32_t start[LEVELS][KINDS]; /* the first shard to ask */
	_Atomic bool task_next;		       /* rather than a .done from another pool */
	_Atomic int64_t credit[LEVELS];	       /* the time that queued tasks owe to timers */
};

enum work {
	WORK_NONE,
	WORK_TIMER,
	WORK_QUEUED,
	WORK_REFILL,
};

struct choice {
	enum work work;
	struct shard *shard; /* with WORK_NONE, one that it must wait for, or NULL */
	int64_t limit;	     /* as in struct claim */
	bool had_rival;	     /* a task of the other kind was due too */
};

struct chooser {
	int64_t now;	  /* TIME_NONE to look for queued tasks only */
	int64_t arrivals; /* in a FIFO pool, only queued tasks that are numbered below this count */
	bool keeps_order; /* this is the only runner, or may be */
	bool queue_first; /* as in struct claim */
	bool may_refill;  /* ahead of time, if there is nothing else to do */
	bool owes_refill; /* even before a queued task */
	struct round_robin *round_robin;
};

/* The highest priority that has something due, or a refill. */
struct choice choose_work(struct store *store, const struct chooser *chooser);

/* Follows a run that had a rival, and took @time. So the two kinds share a runner's time. */
void choose_charge(struct round_robin *round_robin, const struct choice *choice, int64_t time);

#pragma GCC visibility pop

#endif /* CHIME_STORE_CHOOSE_H */
