/* SPDX-License-Identifier: MIT */
/* A seat is what a worker, or a thread that waits in chime_run(), is known by and sleeps on. */
#ifndef CHIME_CREW_SEATS_H
#define CHIME_CREW_SEATS_H

#include "sys/park.h"

#pragma GCC visibility push(hidden)

#define SEAT_WORDS (CHIME_WORKERS_MAX / 64)

/* Reused, and freed only with the pool. [occupant]: the thread that has taken it. */
struct seat {
	alignas(CACHE_LINE) struct park park;
	uint32_t number;   /* [fixed] */
	int post;	   /* [occupant] see crew/idle.h */
	struct crew *crew; /* for a worker, from its starter */

	/* [any] reads; [occupant] writes. It will look for work before it runs any task. */
	alignas(CACHE_LINE) _Atomic bool is_free;
};

struct seats {
	_Atomic uint64_t extent;		       /* [any] no seat from here on exists */
	_Atomic uint64_t taken[SEAT_WORDS];	       /* [any] */
	_Atomic(struct seat *) all[CHIME_WORKERS_MAX]; /* [any] reads; the first occupant sets */
	struct seat first; /* built in, so that a lone event loop never allocates to wait */
};

/* The lowest vacant one. -ENOMEM, or -EAGAIN if all are taken. */
int seats_take(struct seats *seats, struct seat **seat);
void seats_vacate(struct seats *seats, struct seat *seat);

/* How many occupants are free, counting no further than @enough. */
uint32_t seats_count_free(struct seats *seats, uint32_t enough);

void seats_destroy(struct seats *seats);

#pragma GCC visibility pop

#endif /* CHIME_CREW_SEATS_H */
