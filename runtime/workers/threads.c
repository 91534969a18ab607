/* SPDX-License-Identifier: MIT */
#include "workers/threads.h"

#include <errno.h>

#include "sys/thread.h"
#include "workers/pool.h"

/*
 * A start that fails costs as much as a hundred calls. So after a burst of failures there is one
 * try an interval, by the first call that comes. Calls that come less often than that always try.
 */
#define RETRY_INTERVAL CHIME_MS
#define RETRY_BURST 8

void worker_set_init(struct worker_set *set, worker_fn body, const struct chime_config *config)
{
	*set = (struct worker_set){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.references = 1,
		.body = body,
		.stack_size = config->stack_size,
	};
	if (config->max_workers)
		thread_attrs_capture(&set->attrs, config->flags & CHIME_KEEP_SIGMASK);
}

void worker_set_destroy(struct worker_set *set)
{
	if (set->has_unjoined)
		thread_join(set->unjoined);
	pthread_mutex_destroy(&set->lock);
}

void worker_set_change_sizes(struct worker_set *set, uint32_t core, uint32_t max)
{
	pthread_mutex_lock(&set->lock);
	atomic_store(&set->core, core);
	atomic_store(&set->max, max);
	atomic_store(&set->floor, core || !max ? core : 1);
	atomic_store(&set->retry_at, 0);
	pthread_mutex_unlock(&set->lock);
}

void worker_set_change_keep_alive(struct worker_set *set, int64_t keep_alive, bool core_too)
{
	pthread_mutex_lock(&set->lock);
	atomic_store(&set->keep_alive, keep_alive);
	atomic_store(&set->core_timeout, core_too);
	pthread_mutex_unlock(&set->lock);
}

static void *thread_main(void *arg)
{
	struct runner_record *record = arg;
	struct worker_set *set = &record->pool->workers;

	/* For good: a cancelled worker would take its task and its place in the count with it. */
	cancellation_hold();
	thread_attrs_adopt(&set->attrs);
	/* Waits until the starter has counted this thread, and set its affinity. */
	pthread_mutex_lock(&set->lock);
	pthread_mutex_unlock(&set->lock);
	set->body(record);
	return NULL;
}

/* Callers that were already waiting for the lock fail too, and must not lengthen the pause. */
static void note_failed_start(struct worker_set *set)
{
	int64_t now = clock_read(CLOCK_MONOTONIC);
	int64_t from = time_max(atomic_load(&set->retry_at), now - RETRY_BURST * RETRY_INTERVAL);

	atomic_store(&set->retry_at, time_min(from, now) + RETRY_INTERVAL);
}

/* With no worker at all a call must try, as it would otherwise have to refuse its task. */
static bool is_backing_off(struct worker_set *set)
{
	return !until_passed(atomic_load(&set->retry_at)) && atomic_load(&set->count);
}

static int start_locked(struct worker_set *set)
{
	struct runner_record *record;
	pthread_t thread;
	uint32_t workers;
	int err = set->closed ? -ESHUTDOWN : records_take(pool_of_workers(set), &record);

	if (err)
		return err;
	if (thread_start(&thread, set->stack_size, thread_main, record)) {
		records_vacate(record);
		note_failed_start(set);
		return -EAGAIN;
	}
	thread_attrs_give(&set->attrs, thread);
	atomic_store(&set->retry_at, 0);
	atomic_fetch_or(&record->status, RECORD_WORKER);
	atomic_fetch_add(&set->references, 1);
	workers = atomic_fetch_add(&set->count, 1) + 1;
	if (workers > set->peak)
		set->peak = workers;
	return 1;
}

int worker_set_start(struct worker_set *set, _Atomic uint32_t *most, bool unless_free)
{
	int result = 0;

	if (is_backing_off(set))
		return worker_set_is_below(set, most) ? -EAGAIN : 0;
	pthread_mutex_lock(&set->lock);
	if (worker_set_is_below(set, most) &&
	    !(unless_free && records_count_free(&pool_of_workers(set)->records, 1)))
		result = start_locked(set);
	pthread_mutex_unlock(&set->lock);
	if (result > 0)
		pool_signal_room(pool_of_workers(set));
	return result;
}

bool worker_set_leave(struct worker_set *set, struct runner_record *record, bool idle_too_long,
		      bool (*is_needed)(struct chime_pool *pool))
{
	bool must, leaves;

	pthread_mutex_lock(&set->lock);
	must = set->closed || worker_set_has_surplus(set);
	leaves = must || (idle_too_long && worker_set_can_shrink(set));
	if (leaves) {
		/*
		 * Pairs with submit_count_in(): it sees one worker fewer, or @is_needed its task.
		 */
		atomic_fetch_sub(&set->count, 1);
		racy_point();
		leaves = must || !is_needed(record->pool);
		if (leaves)
			records_vacate(record);
		else
			atomic_fetch_add(&set->count, 1);
	}
	pthread_mutex_unlock(&set->lock);
	return leaves;
}

void worker_set_close(struct worker_set *set)
{
	pthread_mutex_lock(&set->lock);
	set->closed = true;
	pthread_mutex_unlock(&set->lock);
}

void worker_set_reap(struct worker_set *set)
{
	pthread_t previous;
	bool has_previous;

	pthread_mutex_lock(&set->lock);
	previous = set->unjoined;
	has_previous = set->has_unjoined;
	set->unjoined = pthread_self();
	set->has_unjoined = true;
	pthread_mutex_unlock(&set->lock);
	if (has_previous)
		thread_join(previous);
}

uint32_t worker_set_size(struct worker_set *set)
{
	struct chime_stats stats;

	worker_set_count(set, &stats);
	return stats.workers;
}

void worker_set_count(struct worker_set *set, struct chime_stats *stats)
{
	pthread_mutex_lock(&set->lock);
	stats->workers = atomic_load(&set->count);
	stats->peak_workers = set->peak;
	pthread_mutex_unlock(&set->lock);
}

void worker_set_describe(struct worker_set *set, struct chime_config *config)
{
	pthread_mutex_lock(&set->lock);
	config->core_workers = (int32_t)atomic_load(&set->core);
	config->max_workers = (int32_t)atomic_load(&set->max);
	config->keep_alive = atomic_load(&set->keep_alive);
	config->flags &= ~(uint32_t)CHIME_CORE_TIMEOUT;
	config->flags |= atomic_load(&set->core_timeout) ? CHIME_CORE_TIMEOUT : 0;
	pthread_mutex_unlock(&set->lock);
}
