/* SPDX-License-Identifier: MIT */
/*
 * The counts behind .max_tasks and .queue_capacity. A pool without those limits never writes them.
 *
 * The queue has room while fewer tasks are queued than its capacity plus the free workers. So a
 * task that finds a worker idle, or starts one, takes up no place, and a capacity of zero is a
 * hand-off.
 */
#ifndef CHIME_CORE_GATE_H
#define CHIME_CORE_GATE_H

#include "core/pool.h"

#pragma GCC visibility push(hidden)

#define LOAD_QUEUED UINT64_C(1)
#define LOAD_BUSY BIT(32)

enum verdict {
	VERDICT_TIMER,	  /* needs no place */
	VERDICT_QUEUE,	  /* has a place in the queue */
	VERDICT_EVICT,	  /* is to take over an older task's place */
	VERDICT_RUN_HERE, /* these two get no place */
	VERDICT_DROP,
};

struct admission {
	enum verdict verdict;
	bool started_worker;
	bool has_no_worker; /* and none would start, so there is nothing to wait for */
};

/* Takes what a new task needs, or returns -EAGAIN or -ESHUTDOWN. May wait, or start workers. */
int gate_admit(struct chime_pool *pool, bool queued, struct admission *admission);

/* Gives it all back, for a task that is refused after all. */
void gate_undo(struct chime_pool *pool, const struct admission *admission);

/* Takes a place in the queue if there is one. */
bool gate_try_queue(struct chime_pool *pool, struct admission *admission);

uint32_t gate_free_workers(struct chime_pool *pool);

/* Whether more are queued than fit, as when a worker that was counted on has retired. */
bool gate_is_overfull(struct chime_pool *pool);

/* @change is a sum of the LOAD_ values, each added or subtracted. */
static inline void gate_change_load(struct chime_pool *pool, uint64_t change)
{
	if (likely(!pool->is_bounded))
		return;
	atomic_fetch_add(&pool->gate.load, change);
	if (pool->config.on_full == CHIME_FULL_BLOCK)
		event_signal_one(&pool->gate.room);
	else
		event_signal(&pool->gate.room);
}

static inline void gate_release_task(struct chime_pool *pool)
{
	if (unlikely(pool->limits_tasks))
		atomic_fetch_sub(&pool->gate.tasks, 1);
}

#pragma GCC visibility pop

#endif /* CHIME_CORE_GATE_H */
