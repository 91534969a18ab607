/* SPDX-License-Identifier: MIT */
#include "tasks/admission.h"

#include "tasks/end.h"
#include "tasks/members.h"
#include "workers/callback.h"
#include "workers/wake.h"

static int64_t queued_in(uint64_t load)
{
	return (int64_t)(load % LOAD_BUSY);
}

/* A surplus worker is about to retire, and so does not count. */
static int64_t workers_to_count_on(struct chime_pool *pool)
{
	return time_min(atomic_load(&pool->workers.count), atomic_load(&pool->workers.max));
}

static int64_t free_of(int64_t workers, uint64_t load)
{
	return time_max(workers - (int64_t)(load / LOAD_BUSY), 0);
}

struct backlog {
	int64_t unserved; /* queued tasks that lack only a worker; below zero, spare workers */
	int64_t places;	  /* that are taken: by those, and by the members that lack their turn */
};

static struct backlog backlog_of(struct chime_pool *pool, int64_t workers, uint64_t load)
{
	int64_t lacking = time_min(atomic_load(&pool->admission.lacking_turn), queued_in(load));
	int64_t unserved = queued_in(load) - lacking - free_of(workers, load);

	return (struct backlog){ unserved, lacking + time_max(unserved, 0) };
}

static uint32_t admission_free_workers(struct chime_pool *pool)
{
	return (uint32_t)free_of(workers_to_count_on(pool), atomic_load(&pool->admission.load));
}

bool admission_is_overfull(struct chime_pool *pool)
{
	struct backlog backlog;

	if (!pool->is_bounded)
		return false;
	backlog = backlog_of(pool, workers_to_count_on(pool), atomic_load(&pool->admission.load));
	return backlog.unserved > 0 && backlog.places > pool->config.queue_capacity;
}

static bool take_place(struct chime_pool *pool, int64_t workers, int64_t capacity, bool may_start)
{
	uint64_t load = atomic_load(&pool->admission.load);

	do {
		struct backlog backlog = backlog_of(pool, workers, load);

		if (backlog.places >= capacity && !(may_start && backlog.unserved < 0))
			return false;
	} while (!atomic_compare_exchange_weak(&pool->admission.load, &load, load + LOAD_QUEUED));
	return true;
}

/*
 * Starts workers up to @limit until there is a place; another thread may get to each one first.
 * Both questions go by one reading of their number, or a worker that retired in between would be
 * neither free nor replaceable.
 */
static bool take_place_or_grow(struct chime_pool *pool, int64_t capacity, _Atomic uint32_t *limit,
			       struct admission_request *request)
{
	for (;;) {
		int64_t workers = workers_to_count_on(pool);
		int started;

		racy_point();
		if (take_place(pool, workers, capacity, true))
			return true;
		if (workers >= atomic_load(limit))
			return false;
		started = worker_set_start(&pool->workers, limit, false);
		request->has_no_worker = started < 0 && !worker_set_size(&pool->workers);
		if (started < 0)
			return take_place(pool, worker_set_size(&pool->workers), capacity, true);
		if (started) {
			request->started_worker = true;
			eventcount_signal(&pool->admission.room);
		}
	}
}

/* Takes a place in the queue if there is one. */
static bool admission_try_queue(struct chime_pool *pool, struct admission_request *request)
{
	struct worker_set *set = &pool->workers;
	_Atomic uint32_t *before_queueing =
		pool->config.flags & CHIME_QUEUE_FIRST ? &set->floor : &set->max;

	if (request->group && pool->groups->must_wait(request->group, request->group_id)) {
		if (!take_place(pool, workers_to_count_on(pool), pool->config.queue_capacity,
				false))
			return false;
	} else if (!take_place_or_grow(pool, 0, before_queueing, request) &&
		   !take_place_or_grow(pool, pool->config.queue_capacity, &set->max, request)) {
		return false;
	}
	request->decision = DECISION_QUEUE;
	return true;
}

static bool take_task(struct chime_pool *pool)
{
	int64_t tasks;

	if (!pool->limits_tasks)
		return true;
	tasks = atomic_load(&pool->admission.tasks);
	while (tasks < pool->config.max_tasks)
		if (atomic_compare_exchange_weak(&pool->admission.tasks, &tasks, tasks + 1))
			return true;
	return false;
}

struct blocked {
	struct chime_pool *pool;
	struct admission_request *request;
};

static bool is_done_waiting(void *arg)
{
	struct blocked *blocked = arg;

	return pool_mode(blocked->pool) & MODE_SHUT ||
	       admission_try_queue(blocked->pool, blocked->request) ||
	       blocked->request->has_no_worker;
}

/* Such a caller could be waiting for itself. */
static bool may_block(struct chime_pool *pool)
{
	return callback_worker_pool != pool && !callback_holds_a_place(pool);
}

/* Only the first in line looks for room. */
static void wait_in_line(struct chime_pool *pool, struct admission_request *request)
{
	int64_t limit = limit_after(atomic_load(&pool->admission.block_timeout));
	struct blocked blocked = { pool, request };
	struct waiter waiter;

	if (wait_queue_enter(&pool->admission.blocked, &waiter, limit))
		eventcount_wait(&pool->admission.room, is_done_waiting, &blocked, limit);
	wait_queue_leave(&pool->admission.blocked, &waiter);
}

/* A blocked caller is not yet a task, and so does not count toward .max_tasks meanwhile. */
static bool block(struct chime_pool *pool, struct admission_request *request)
{
	admission_release_task(pool);
	if (may_block(pool))
		wait_in_line(pool, request);
	if (request->decision != DECISION_QUEUE)
		return false;
	if (take_task(pool))
		return true;
	admission_change_load(pool, -LOAD_QUEUED);
	return false;
}

static bool admit_to_full_queue(struct chime_pool *pool, struct admission_request *request)
{
	switch (atomic_load(&pool->admission.on_full)) {
	case CHIME_FULL_BLOCK:
		return block(pool, request);
	case CHIME_FULL_RUN_HERE:
		request->decision = DECISION_RUN_HERE;
		return true;
	case CHIME_FULL_DROP_NEW:
		request->decision = DECISION_DROP;
		return true;
	case CHIME_FULL_DROP_OLDEST:
		request->decision = DECISION_EVICT;
		return true;
	default:
		admission_release_task(pool);
		return false;
	}
}

static bool admit(struct chime_pool *pool, bool queued, struct admission_request *request)
{
	if (!take_task(pool))
		return false;
	if (!queued || !pool->is_bounded) {
		request->decision = queued ? DECISION_QUEUE : DECISION_TIMER;
		return true;
	}
	if (unlikely(!wait_queue_is_empty(&pool->admission.blocked)) &&
	    atomic_load(&pool->admission.on_full) == CHIME_FULL_BLOCK && may_block(pool))
		return block(pool, request);
	return admission_try_queue(pool, request) || admit_to_full_queue(pool, request);
}

int admission_admit(struct chime_pool *pool, bool queued, struct admission_request *request)
{
	if (admit(pool, queued, request))
		return 0;
	return pool_mode(pool) & MODE_SHUT ? -ESHUTDOWN : -EAGAIN;
}

void admission_undo(struct chime_pool *pool, const struct admission_request *request)
{
	if (request->decision == DECISION_QUEUE)
		admission_change_load(pool, -LOAD_QUEUED);
	admission_release_task(pool);
}

struct eviction {
	struct chime_pool *pool;
	struct admission_request *request;
	struct held_task *victim;
	struct slot *oldest; /* so far; or NULL */
	struct snapshot seen;
};

/* The first few are passed over if there are free workers, as those tasks are as good as theirs. */
static bool consider(struct shard *shard, void *arg)
{
	struct eviction *eviction = arg;
	struct snapshot seen = { 0 };
	struct slot *slot;

	trylock_wait(&shard->lock);
	slot = queue_peek(shard, admission_free_workers(eviction->pool));
	if (slot)
		seen = task_read(slot);
	wake_unlock(eviction->pool, shard);
	if (slot && (!eviction->oldest || seen.deadline < eviction->seen.deadline)) {
		eviction->oldest = slot;
		eviction->seen = seen;
	}
	return false;
}

/* The victim's place is not given back, so no other thread can take it first. */
static bool seize_oldest(struct eviction *eviction)
{
	struct held_task task = held_task(eviction->oldest, eviction->seen.state);

	if (!state_is_queued(task.state) ||
	    !end_seize(eviction->pool, &task, eviction->seen.deadline,
		       (struct outcome){ .end = CHIME_DROPPED }, false))
		return false;
	*eviction->victim = task;
	eviction->request->decision = DECISION_QUEUE;
	return true;
}

static bool has_place(struct eviction *eviction)
{
	while (!admission_try_queue(eviction->pool, eviction->request)) {
		eviction->oldest = NULL;
		scan_any(&eviction->pool->store, KIND_QUEUED, 0, consider, eviction);
		if (!eviction->oldest)
			return false;
		if (seize_oldest(eviction))
			break;
	}
	return true;
}

/*
 * Those in .decorate, or that wait for their turn, could take for ever, and wait for this thread.
 */
static bool may_wait(struct chime_pool *pool)
{
	return !pool->config.decorate && !atomic_load(&pool->admission.has_limited);
}

static bool is_done_evicting(void *arg)
{
	struct eviction *eviction = arg;

	return has_place(eviction) || !may_wait(eviction->pool);
}

bool evict_for_place(struct chime_pool *pool, struct admission_request *request,
		     struct held_task *victim)
{
	struct eviction eviction = { .pool = pool, .request = request, .victim = victim };

	if (!pool->config.queue_capacity)
		return false;
	/*
	 * Other threads may be adding or taking out all that is queued. They signal when they have.
	 */
	if (!is_done_evicting(&eviction))
		eventcount_wait(&pool->admission.room, is_done_evicting, &eviction, CHIME_FOREVER);
	return request->decision == DECISION_QUEUE;
}
