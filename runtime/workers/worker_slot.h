/* SPDX-License-Identifier: MIT */
/*
 * A worker slot is what a worker, or a thread that waits in chime_run(), is known by and sleeps on.
 */
#ifndef CHIME_WORKERS_WORKER_SLOT_H
#define CHIME_WORKERS_WORKER_SLOT_H

#include "store/stats.h"
#include "sys/parker.h"

#pragma GCC visibility push(hidden)

#define WORKER_SLOT_WORDS (CHIME_WORKERS_MAX / 64)

/* Reused, and freed only with the pool. [occupant]: the thread that has taken it. */
struct worker_slot {
	alignas(CACHE_LINE) struct parker parker;
	uint32_t number;	  /* [fixed] */
	_Atomic uint32_t wakings; /* [any] numbers each WORKER_WAKING */
	int timed_waiter;	/* [occupant] which one it is while it sleeps: see workers/idle.h */
	struct worker_set *set; /* for a worker, from its starter */

	/* [any] reads; [occupant] writes. It will look for work before it runs any task. */
	alignas(CACHE_LINE) _Atomic bool is_free;

	/* [any] reads; [occupant] writes. Odd while it claims and runs: see core/activity.h. */
	_Atomic uint64_t spells;

	struct stats stats; /* of the workers that have had it */
	struct histogram timings[TIMINGS];
};

struct worker_slots {
	_Atomic uint64_t extent;		   /* [any] no slot from here on exists */
	_Atomic uint64_t taken[WORKER_SLOT_WORDS]; /* [any] */
	_Atomic(struct worker_slot *)
		all[CHIME_WORKERS_MAX]; /* [any] reads; the first occupant sets */
	struct parker_alarms alarms;
	struct worker_slot first; /* built in, so that a lone event loop never allocates to wait */
};

/* The lowest vacant one. -ENOMEM, or -EAGAIN if all are taken. */
int worker_slots_take(struct worker_slots *slots, struct worker_slot **slot);
void worker_slots_vacate(struct worker_slots *slots, struct worker_slot *slot);

/* How many occupants are free, counting no further than @enough. */
uint32_t worker_slots_count_free(struct worker_slots *slots, uint32_t enough);

void worker_slots_destroy(struct worker_slots *slots);

#pragma GCC visibility pop

#endif /* CHIME_WORKERS_WORKER_SLOT_H */
