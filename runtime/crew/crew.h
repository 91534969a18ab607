/* SPDX-License-Identifier: MIT */
/* How many workers there are and may be; starting their threads, and joining them. */
#ifndef CHIME_CREW_CREW_H
#define CHIME_CREW_CREW_H

#include <pthread.h>

#include "crew/seats.h"

#pragma GCC visibility push(hidden)

struct crew;

/* A worker's life. It is passed its seat, and ends with crew_leave() and crew_let_go(). */
typedef void (*crew_body)(struct crew *crew, struct seat *seat);

/* [lock]: written under the lock, which is never held across a callback. */
struct crew {
	_Atomic uint32_t workers;   /* [any] reads; [lock] */
	_Atomic uint32_t floor;	    /* [any] reads; [lock] each task starts a worker up to this */
	_Atomic uint32_t core, max; /* [any] reads; [lock] */
	_Atomic int64_t keep_alive; /* [any] reads; [lock] */
	_Atomic bool core_timeout;  /* [any] reads; [lock] */

	alignas(CACHE_LINE) pthread_mutex_t lock;
	uint32_t peak;	       /* [lock] */
	bool closed;	       /* [lock] no more may start */
	bool has_unjoined;     /* [lock] */
	pthread_t unjoined;    /* [lock] the last to exit, who joins the one before */
	_Atomic uint32_t ties; /* [any] one for each thread, and one until the crew is closed */
	struct seats *seats;   /* [fixed] */
	crew_body body;	       /* [fixed] */
	size_t stack_size;     /* [fixed] */
};

void crew_init(struct crew *crew, struct seats *seats, crew_body body, size_t stack_size);

/* Joins the last thread. */
void crew_destroy(struct crew *crew);

void crew_set_sizes(struct crew *crew, uint32_t core, uint32_t max);
void crew_set_keep_alive(struct crew *crew, int64_t keep_alive, bool core_too);

static inline bool crew_is_below(struct crew *crew, _Atomic uint32_t *limit)
{
	return atomic_load(&crew->workers) < atomic_load(limit);
}

/*
 * Starts a worker if there are fewer than @limit, and with @unless_free only if none is free.
 * Returns 1 if it did, 0 if there was no need, or a negative errno.
 */
int crew_start(struct crew *crew, _Atomic uint32_t *limit, bool unless_free);

/* Whether an idle worker could retire once its keep-alive is up. */
static inline bool crew_can_shrink(struct crew *crew)
{
	return atomic_load(&crew->core_timeout) ||
	       atomic_load(&crew->workers) > atomic_load(&crew->core);
}

static inline bool crew_has_surplus(struct crew *crew)
{
	return atomic_load(&crew->workers) > atomic_load(&crew->max);
}

/*
 * Uncounts a worker and vacates its seat, if the crew is closed or too large, or if the worker is
 * @idle_too_long and may retire. In that last case @is_needed, called once it has been uncounted,
 * can keep it after all.
 */
bool crew_leave(struct crew *crew, struct seat *seat, bool idle_too_long,
		bool (*is_needed)(struct crew *crew));

/* No worker starts after this. */
void crew_close(struct crew *crew);

/* For a worker after its last hook, and for whoever closed the crew. True for the last of them. */
static inline bool crew_let_go(struct crew *crew)
{
	return atomic_fetch_sub(&crew->ties, 1) == 1;
}

/* For a worker, before crew_let_go(): has itself joined, by the next to exit or crew_destroy(). */
void crew_hand_in(struct crew *crew);

/* Exact: it leaves no worker out that is only considering whether to retire. */
uint32_t crew_size(struct crew *crew);

void crew_count(struct crew *crew, struct chime_stats *stats);

#pragma GCC visibility pop

#endif /* CHIME_CREW_CREW_H */
