/* SPDX-License-Identifier: MIT */
/*
 * The counts behind .max_tasks and .queue_capacity. A pool without those limits never writes them.
 *
 * The queue has room while fewer tasks are queued than its capacity plus the free workers. So a
 * task that finds a worker idle, or starts one, takes up no place, and a capacity of zero is a
 * hand-off. A member that lacks its group's turn is of no use to a worker, and always takes a
 * place.
 */
#ifndef CHIME_TASKS_ADMISSION_H
#define CHIME_TASKS_ADMISSION_H

#include "workers/pool.h"

#pragma GCC visibility push(hidden)

struct held_task;

#define LOAD_QUEUED UINT64_C(1)
#define LOAD_BUSY BIT(32)

enum decision {
	DECISION_TIMER,	   /* needs no place */
	DECISION_QUEUE,	   /* has a place in the queue */
	DECISION_EVICT,	   /* is to take over an older task's place */
	DECISION_RUN_HERE, /* these two get no place */
	DECISION_DROP,
};

struct admission_request {
	struct slot *group; /* that a queued task is to join, or NULL; set by the caller */
	chime_id group_id;
	enum decision decision;
	bool started_worker;
	bool has_no_worker; /* and none would start, so there is nothing to wait for */
};

/* Takes what a new task needs, or returns -EAGAIN or -ESHUTDOWN. May wait, or start workers. */
int admission_admit(struct chime_pool *pool, bool queued, struct admission_request *request);

/* Gives it all back, for a task that is refused after all. */
void admission_undo(struct chime_pool *pool, const struct admission_request *request);

/* @change is a sum of the LOAD_ values, each added or subtracted. */
static inline void admission_change_load(struct chime_pool *pool, uint64_t change)
{
	if (likely(!pool->is_bounded))
		return;
	atomic_fetch_add(&pool->admission.load, change);
	eventcount_signal(&pool->admission.room);
}

/* Follows a worker's last callback for a task, and comes before anyone hears that it has ended. */
static inline void worker_become_free(struct chime_pool *pool, struct worker_slot *worker)
{
	if (worker) {
		atomic_store_explicit(&worker->is_free, true, memory_order_release);
		admission_change_load(pool, -LOAD_BUSY);
	}
}

static inline void admission_release_task(struct chime_pool *pool)
{
	if (unlikely(pool->limits_tasks))
		atomic_fetch_sub(&pool->admission.tasks, 1);
}

/* CHIME_FULL_DROP_OLDEST. A bounded pool numbers its queued tasks: see shards/queue.h. */

/*
 * Gets a place in the queue, if need be by seizing the oldest task as @victim, which the caller
 * must then end. Returns false if there is nothing to drop. Waits for locks, and for tasks on their
 * way in.
 */
bool evict_for_place(struct chime_pool *pool, struct admission_request *request,
		     struct held_task *victim);

#pragma GCC visibility pop

#endif /* CHIME_TASKS_ADMISSION_H */
