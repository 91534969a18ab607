/* SPDX-License-Identifier: MIT */
/*
 * .max_tasks and .queue_capacity. A pool without them writes none of these counts.
 *
 * The queue has room while fewer tasks are queued than its capacity plus the free workers. So a
 * task that finds a worker idle, or starts one, takes up none of the capacity, and a capacity of
 * zero is a hand-off. A member that lacks its turn is of no use to a worker, and goes by the
 * capacity alone.
 *
 * The number queued is the places ever taken less those ever freed. Runners count the latter in
 * their own records, and a producer adds those up only when it reaches the ceiling that the last
 * sum allowed. So while there is room, the two share no cache line. tests/model/admission.pml is
 * the model.
 */
#pragma once

#include "workers/pool.h"

struct held_task;

enum decision {
	DECISION_NONE,	   /* a timer, which needs no place */
	DECISION_QUEUE,	   /* has a place in the queue */
	DECISION_EVICT,	   /* is to take over an older task's place */
	DECISION_RUN_HERE, /* these two get no place */
	DECISION_DROP,
};

struct admission_request {
	struct slot *group; /* that the task is to join, or NULL */
	chime_id group_id;

	enum decision decision;
	bool started_worker;
	bool has_no_worker; /* and none would start, so there is nothing to wait for */
	bool lacks_turn;    /* when it last asked for a place */
};

/* Counts one more task toward .max_tasks, or fails. */
static inline bool admission_take_task(struct chime_pool *pool)
{
	int64_t tasks;

	if (likely(!pool->limits_tasks))
		return true;
	tasks = atomic_load(&pool->admission.tasks);
	while (tasks < pool->config.max_tasks)
		if (atomic_compare_exchange_weak(&pool->admission.tasks, &tasks, tasks + 1))
			return true;
	return false;
}

static inline void admission_free_task(struct chime_pool *pool)
{
	if (unlikely(pool->limits_tasks))
		atomic_fetch_sub(&pool->admission.tasks, 1);
}

/* For a queued task that leaves in any other way than by runner_become_busy(). */
static inline void admission_free_place(struct chime_pool *pool)
{
	if (likely(!pool->is_bounded))
		return;
	atomic_fetch_add(&pool->admission.freed, 1);
	pool_signal_room(pool);
}

/* For a member that its gate lets in, which cannot be refused. Returns true. */
static inline bool admission_force_place(struct chime_pool *pool)
{
	if (pool->is_bounded)
		atomic_fetch_add(&pool->admission.taken, 1);
	return true;
}

/* Takes what a new task needs, if there is surely room. Otherwise it changes nothing. */
ALWAYS_INLINE bool admission_try(struct chime_pool *pool, bool queued)
{
	struct admission *admission = &pool->admission;
	uint64_t taken;

	if (unlikely(!admission_take_task(pool)))
		return false;
	if (!queued || !pool->is_bounded)
		return true;
	taken = atomic_load(&admission->taken);
	while (taken < atomic_load(&admission->ceiling) && !atomic_load(&admission->last_blocked))
		if (atomic_compare_exchange_weak(&admission->taken, &taken, taken + 1))
			return true;
	admission_free_task(pool);
	return false;
}

/* After that has failed: applies .on_full, and may wait or start workers. Or a negative errno. */
int admission_decide(struct chime_pool *pool, bool queued, struct admission_request *request);

/* Gives it all back, for a task that is refused after all. */
void admission_undo(struct chime_pool *pool, enum decision decision);

/*
 * For DECISION_EVICT: gets a place, if need be by seizing the oldest task as @victim, which the
 * caller must then end. -EAGAIN if there is nothing to drop. Waits for locks, and for tasks on
 * their way in.
 */
int admission_evict(struct chime_pool *pool, struct admission_request *request,
		    struct held_task *victim);
