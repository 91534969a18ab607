/* SPDX-License-Identifier: MIT */
/*
 * A pool's threads: how many there are and may be, starting them, and joining them. Only a thread
 * that exists is counted, so nobody relies on one that fails to start. Each worker is joined by the
 * next to exit, and the last by chime_destroy().
 *
 * Under CHIME_GROW_ON_BLOCK, .max is the core plus the workers that are blocked, and moves with
 * them. The rest of the pool sees only a pool that is resized: it starts a worker when there is
 * work and room, and a surplus worker leaves. That one "stands by", uncounted, and is the next to
 * be started. So is the worker for overdue timers uncounted, so that no producer relies on it.
 * tests/model/monitor.pml is the model.
 */
#pragma once

#include <pthread.h>

#include "sys/thread.h"
#include "workers/record.h"

struct thread_bodies {
	void (*worker)(struct runner_record *record); /* ends with worker_set_put() */
	void (*monitor)(struct chime_pool *pool);
};

/* [lock]: written under the lock, which is never held across a callback. */
struct worker_set {
	_Atomic uint32_t count;	    /* [any] reads; [lock] */
	_Atomic uint32_t floor;	    /* [any] reads; [lock] each task starts a worker up to this */
	_Atomic uint32_t core, max; /* [any] reads; [lock] */
	_Atomic int64_t keep_alive; /* [any] reads; [lock] */
	_Atomic bool core_timeout;  /* [any] reads; [lock] */

	bool grows_on_block; /* [fixed] */

	alignas(CACHE_LINE) pthread_mutex_t lock;
	_Atomic int64_t retry_at; /* [any] reads; [lock] no start is tried before this */
	uint32_t ceiling;	  /* [lock] .max_workers, of which the uncounted ones are part */
	uint32_t waiting, asleep; /* [lock] blocked: by their own word, and by the monitor's */
	uint32_t uncounted, peak; /* [lock] */
	struct runner_record *standby; /* [lock] a stack */
	uint32_t for_timers;	       /* [lock] those of the uncounted that have DUTY_TIMERS */
	bool closed;		       /* [lock] no more may start */
	bool has_unjoined;	       /* [lock] */
	pthread_t unjoined;	       /* [lock] the last to exit, who joins the one before */
	_Atomic uint32_t references;   /* [any] one a worker, and one until the set is closed */

	_Atomic uint32_t monitor_orders; /* [any] a futex */
	bool has_monitor, monitor_runs; /* [lock] a thread to join; which has not decided to exit */
	_Atomic bool bars_monitor;	/* [any] reads; [lock] the pool is terminating */
	struct in_flight reports;	/* the monitor's calls of .on_stall */
	pthread_t monitor;		/* [lock] */

	struct thread_bodies bodies; /* [fixed] */
	size_t stack_size;	     /* [fixed] twice .stack_size, for a task run inside a wait */
	bool uring_by_name;	   /* [fixed] its workers make rings even under a seccomp filter */
	struct thread_attrs attrs; /* [fixed] */
};

/* On the thread whose attributes the workers are to have. */
void worker_set_init(struct worker_set *set, struct thread_bodies bodies,
		     const struct chime_config *config);

/* Joins the last worker, and the monitor. */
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
 * Uncounts a worker if the set is closed or too large, or if the worker is @idle_too_long and may
 * retire. In that last case @is_needed, called once it has been uncounted, can keep it after all.
 * DUTY_EXIT has vacated its record.
 */
enum duty worker_set_leave(struct worker_set *set, struct runner_record *record, bool idle_too_long,
			   bool (*is_needed)(struct chime_pool *pool));

/* For the worker for timers, when none is due. It stands by afterwards. */
void worker_set_end_timers(struct worker_set *set, struct runner_record *record);

/* For a new worker, or one that stands by. DUTY_EXIT has vacated its record. */
enum duty worker_set_await_duty(struct worker_set *set, struct runner_record *record);

/* A worker begins or ends a wait in a chime call. */
void worker_set_note_waiting(struct worker_set *set, bool waits);

/* ---- The monitor ---- */

/* Wakes it, or starts it. Returns false if it cannot. */
bool worker_set_rouse_monitor(struct worker_set *set);

/* For the monitor: how many workers it has found asleep outside chime. */
void worker_set_note_asleep(struct worker_set *set, uint32_t asleep);

/* For the monitor: has an uncounted worker run the due timers, if all that do so are @blocked. */
void worker_set_start_for_timers(struct worker_set *set, uint32_t blocked);

/* For such a worker: whether it still fits under .max_workers. */
bool worker_set_has_room(struct worker_set *set);

/* Whether an idle monitor is to exit: it is barred, or has no workers and no news since @orders. */
bool worker_set_dismisses_monitor(struct worker_set *set, uint32_t orders);

/* Before .terminated. Waits for a call of .on_stall, unless that is the caller. */
void worker_set_bar_monitor(struct worker_set *set);

/* ---- The end ---- */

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

/* Before worker_set_put(): has this worker joined by the next to exit, or worker_set_destroy(). */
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
