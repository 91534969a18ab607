/* SPDX-License-Identifier: MIT */
/*
 * How many workers there are and may be; starting their threads, and joining them. Only a thread
 * that exists is counted, so nobody relies on one that fails to start. Each thread is joined by the
 * next to exit, and the last by chime_destroy().
 */
#pragma once

#include <pthread.h>

#include "sys/thread.h"
#include "workers/record.h"

#pragma GCC visibility push(hidden)

/* A worker's life. It ends with worker_set_leave() and worker_set_put(). */
typedef void (*worker_fn)(struct runner_record *record);

/* [lock]: written under the lock, which is never held across a callback. */
struct worker_set {
	_Atomic uint32_t count;	    /* [any] reads; [lock] */
	_Atomic uint32_t floor;	    /* [any] reads; [lock] each task starts a worker up to this */
	_Atomic uint32_t core, max; /* [any] reads; [lock] */
	_Atomic int64_t keep_alive; /* [any] reads; [lock] */
	_Atomic bool core_timeout;  /* [any] reads; [lock] */

	alignas(CACHE_LINE) pthread_mutex_t lock;
	_Atomic int64_t retry_at; /* [any] reads; [lock] no start is tried before this */
	uint32_t peak;		  /* [lock] */
	bool closed;		  /* [lock] no more may start */
	bool has_unjoined;	  /* [lock] */
	pthread_t unjoined;	  /* [lock] the last to exit, who joins the one before */
	_Atomic uint32_t
		references;	   /* [any] one for each thread, and one until the set is closed */
	worker_fn body;		   /* [fixed] */
	size_t stack_size;	   /* [fixed] */
	bool uring_by_name;	   /* [fixed] its workers make rings even under a seccomp filter */
	struct thread_attrs attrs; /* [fixed] */
};

/* On the thread whose attributes the workers are to have. */
void worker_set_init(struct worker_set *set, worker_fn body, const struct chime_config *config);

/* Joins the last thread. */
void worker_set_destroy(struct worker_set *set);

void worker_set_change_sizes(struct worker_set *set, uint32_t core, uint32_t max);
void worker_set_change_keep_alive(struct worker_set *set, int64_t keep_alive, bool core_too);

static inline bool worker_set_is_below(struct worker_set *set, _Atomic uint32_t *most)
{
	return atomic_load(&set->count) < atomic_load(most);
}

/*
 * Starts a worker if there are fewer than @most, and with @unless_free only if none is free.
 * Returns 1 if it did, 0 if there was no need, or a negative errno. While starts keep failing, a
 * set that has a worker answers most calls with -EAGAIN, without trying.
 */
int worker_set_start(struct worker_set *set, _Atomic uint32_t *most, bool unless_free);

/* Whether an idle worker could retire once its keep-alive is up. */
static inline bool worker_set_can_shrink(struct worker_set *set)
{
	return atomic_load(&set->core_timeout) ||
	       atomic_load(&set->count) > atomic_load(&set->core);
}

static inline bool worker_set_has_surplus(struct worker_set *set)
{
	return atomic_load(&set->count) > atomic_load(&set->max);
}

/*
 * Uncounts a worker and vacates its record, if the set is closed or too large, or if the worker is
 * @idle_too_long and may retire. In that last case @is_needed, called once it has been uncounted,
 * can keep it after all.
 */
bool worker_set_leave(struct worker_set *set, struct runner_record *record, bool idle_too_long,
		      bool (*is_needed)(struct chime_pool *pool));

/* No worker starts after this. */
void worker_set_close(struct worker_set *set);

/*
 * For a worker after its last hook, and for whoever closed the set: drops its reference. True for
 * the last of them.
 */
static inline bool worker_set_put(struct worker_set *set)
{
	return atomic_fetch_sub(&set->references, 1) == 1;
}

/*
 * For a worker, before worker_set_put(): has itself joined, by the next to exit or
 * worker_set_destroy().
 */
void worker_set_reap(struct worker_set *set);

/* Exact: it leaves no worker out that is only considering whether to retire. */
uint32_t worker_set_size(struct worker_set *set);

void worker_set_count(struct worker_set *set, struct chime_stats *stats);

/* Fills in the settings that can change. */
void worker_set_describe(struct worker_set *set, struct chime_config *config);

/* A surplus worker is about to retire, and so is left out. */
static inline int64_t worker_set_reliable(struct worker_set *set)
{
	return time_min(atomic_load(&set->count), atomic_load(&set->max));
}

#pragma GCC visibility pop
