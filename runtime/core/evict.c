/* SPDX-License-Identifier: MIT */
#include "core/evict.h"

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

static bool is_done_waiting(void *arg)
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
	if (!is_done_waiting(&eviction))
		eventcount_wait(&pool->admission.room, is_done_waiting, &eviction, CHIME_FOREVER);
	return request->decision == DECISION_QUEUE;
}
