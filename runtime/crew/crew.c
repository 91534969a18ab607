/* SPDX-License-Identifier: MIT */
#include "crew/crew.h"

#include <errno.h>

#include "sys/thread.h"

void crew_init(struct crew *crew, struct seats *seats, crew_body body, size_t stack_size)
{
	*crew = (struct crew){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.ties = 1,
		.seats = seats,
		.body = body,
		.stack_size = stack_size,
	};
}

void crew_destroy(struct crew *crew)
{
	if (crew->has_unjoined)
		pthread_join(crew->unjoined, NULL);
	pthread_mutex_destroy(&crew->lock);
}

void crew_set_sizes(struct crew *crew, uint32_t core, uint32_t max)
{
	pthread_mutex_lock(&crew->lock);
	atomic_store(&crew->core, core);
	atomic_store(&crew->max, max);
	atomic_store(&crew->floor, core || !max ? core : 1);
	pthread_mutex_unlock(&crew->lock);
}

void crew_set_keep_alive(struct crew *crew, int64_t keep_alive, bool core_too)
{
	pthread_mutex_lock(&crew->lock);
	atomic_store(&crew->keep_alive, keep_alive);
	atomic_store(&crew->core_timeout, core_too);
	pthread_mutex_unlock(&crew->lock);
}

static void *thread_main(void *arg)
{
	struct seat *seat = arg;
	struct crew *crew = seat->crew;

	/* Waits until the starter has counted this thread. */
	pthread_mutex_lock(&crew->lock);
	pthread_mutex_unlock(&crew->lock);
	crew->body(crew, seat);
	return NULL;
}

/* Only a thread that really exists is counted, so nobody relies on one that fails to start. */
static int start_locked(struct crew *crew)
{
	struct seat *seat;
	pthread_t thread;
	uint32_t workers;
	int err = crew->closed ? -ESHUTDOWN : seats_take(crew->seats, &seat);

	if (err)
		return err;
	seat->crew = crew;
	if (thread_start(&thread, crew->stack_size, thread_main, seat)) {
		seats_vacate(crew->seats, seat);
		return -EAGAIN;
	}
	atomic_store(&seat->is_free, true);
	atomic_fetch_add(&crew->ties, 1);
	workers = atomic_fetch_add(&crew->workers, 1) + 1;
	if (workers > crew->peak)
		crew->peak = workers;
	return 1;
}

int crew_start(struct crew *crew, _Atomic uint32_t *limit, bool unless_free)
{
	int result = 0;

	pthread_mutex_lock(&crew->lock);
	if (crew_is_below(crew, limit) && !(unless_free && seats_count_free(crew->seats, 1)))
		result = start_locked(crew);
	pthread_mutex_unlock(&crew->lock);
	return result;
}

bool crew_leave(struct crew *crew, struct seat *seat, bool idle_too_long,
		bool (*is_needed)(struct crew *crew))
{
	bool must, leaves;

	pthread_mutex_lock(&crew->lock);
	must = crew->closed || crew_has_surplus(crew);
	leaves = must || (idle_too_long && crew_can_shrink(crew));
	if (leaves) {
		/* Pairs with enter_count(): it sees one worker fewer, or @is_needed its task. */
		atomic_fetch_sub(&crew->workers, 1);
		racy_point();
		leaves = must || !is_needed(crew);
		if (leaves)
			seats_vacate(crew->seats, seat);
		else
			atomic_fetch_add(&crew->workers, 1);
	}
	pthread_mutex_unlock(&crew->lock);
	return leaves;
}

void crew_close(struct crew *crew)
{
	pthread_mutex_lock(&crew->lock);
	crew->closed = true;
	pthread_mutex_unlock(&crew->lock);
}

void crew_hand_in(struct crew *crew)
{
	pthread_t previous;
	bool has_previous;

	pthread_mutex_lock(&crew->lock);
	previous = crew->unjoined;
	has_previous = crew->has_unjoined;
	crew->unjoined = pthread_self();
	crew->has_unjoined = true;
	pthread_mutex_unlock(&crew->lock);
	if (has_previous)
		pthread_join(previous, NULL);
}

uint32_t crew_size(struct crew *crew)
{
	struct chime_stats stats;

	crew_count(crew, &stats);
	return stats.workers;
}

void crew_count(struct crew *crew, struct chime_stats *stats)
{
	pthread_mutex_lock(&crew->lock);
	stats->workers = atomic_load(&crew->workers);
	stats->peak_workers = crew->peak;
	pthread_mutex_unlock(&crew->lock);
}
