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

static bool has_place(void *arg)
{
	struct eviction *eviction = arg;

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

bool evict_for_place(struct chime_pool *pool, struct admission_request *request,
		     struct held_task *victim)
{
	struct eviction eviction = { .pool = pool, .request = request, .victim = victim };

	if (!pool->config.queue_capacity)
		return false;
	if (has_place(&eviction))
		return true;
	/*
	 * The queue is full of tasks that other threads are adding or taking out, and they signal
	 * when they have. But one in .decorate could take for ever, and be this thread's own.
	 */
	return !pool->config.decorate &&
	       eventcount_wait(&pool->admission.room, has_place, &eviction, CHIME_FOREVER);
}
