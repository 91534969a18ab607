/* SPDX-License-Identifier: MIT */
#include "store/survey.h"

static bool is_in_scope(struct shard *shard, enum survey_scope scope)
{
	return scope == SURVEY_ALL || !(token_peek(&shard->token) & TOKEN_MISSED);
}

/* Keeps the lowest two times. Returns whether @time is the lowest. */
static bool rank_time(int64_t *first, int64_t *second, int64_t time)
{
	if (time >= *first) {
		*second = time_min(*second, time);
		return false;
	}
	*second = *first;
	*first = time;
	return true;
}

struct outlook survey_outlook(struct store *store, enum survey_scope scope)
{
	struct outlook outlook = { .first = CHIME_FOREVER, .second = CHIME_FOREVER };
	struct tour tour = tour_begin(store);
	int64_t sweep_at = CHIME_FOREVER;
	struct shard *shard;

	while ((shard = tour_next(&tour))) {
		if (!is_in_scope(shard, scope))
			continue;
		outlook.queued |= atomic_load(&shard->has_queued);
		if (rank_time(&outlook.first, &outlook.second, shard_earliest(shard)))
			outlook.earliest = shard;
		/* Read second: a timer is set aside before the heap's earliest time is raised. */
		if (unlikely(atomic_load(&shard->aside) != SLOT_NONE))
			rank_time(&outlook.first, &outlook.second, 0);
		outlook.second = time_min(outlook.second, atomic_load(&shard->heap_second));
		sweep_at = time_min(sweep_at, atomic_load(&shard->sweep_at));
	}
	outlook.wake_at = outlook.first;
	rank_time(&outlook.wake_at, &outlook.second, sweep_at);
	return outlook;
}

int64_t survey_rival_above(struct store *store, uint32_t rank)
{
	struct tour tour = tour_begin(store);
	int64_t first = CHIME_FOREVER;
	struct shard *shard;

	tour.levels &= ~1U << rank;
	while ((shard = tour_next(&tour)))
		first = atomic_load(&shard->has_queued) ? TIME_NONE
							: time_min(first, shard_earliest(shard));
	return first;
}

/* What one level has to offer. */
struct findings {
	int64_t first, second;
	struct shard *earliest, *queued, *to_sweep;
	struct shard *unattended; /* has a timer due, and no runner in it */
	uint32_t queues;	  /* how many shards have queued tasks */
	uint32_t next_queue;	  /* the position after that of .queued */
};

static bool offers_queued(struct shard *shard, const struct search *search)
{
	return atomic_load(&shard->has_queued) &&
	       !(search->before_cutoff &&
		 atomic_load(&shard->spent_cutoff) == atomic_load(&shard->cutoff));
}

/* Runners that need not keep the order spread out over the shards, rather than wait at one. */
static bool is_attended(struct shard *shard, const struct search *search)
{
	return search->scope != SURVEY_ALL && token_peek(&shard->token) & TOKEN_BY_RUNNER;
}

static struct findings survey_level(struct level *level, uint32_t at, const struct search *search)
{
	struct findings found = { .first = CHIME_FOREVER, .second = CHIME_FOREVER };
	uint32_t count = atomic_load(&level->count);

	for (uint32_t i = 0; i < count; i++) {
		struct shard *shard;
		int64_t earliest;

		at = at < count ? at : 0;
		shard = level->shards[at++];
		if (!is_in_scope(shard, search->scope))
			continue;
		earliest = shard_earliest(shard);
		if (rank_time(&found.first, &found.second, earliest))
			found.earliest = shard;
		if (earliest <= search->now && !found.unattended && !is_attended(shard, search))
			found.unattended = shard;
		if (offers_queued(shard, search) &&
		    (!found.queues++ || is_attended(found.queued, search))) {
			found.queued = shard;
			found.next_queue = at;
		}
		if (unlikely(atomic_load(&shard->sweep_at) <= search->now))
			found.to_sweep = shard;
	}
	return found;
}

/* Timers and queued tasks take turns, so that neither kind can starve the other. */
static bool is_queues_turn(_Atomic bool *queued_next)
{
	bool queued = atomic_load_explicit(queued_next, memory_order_relaxed);

	atomic_store_explicit(queued_next, !queued, memory_order_relaxed);
	return queued;
}

struct choice survey_choose(struct store *store, const struct search *search)
{
	struct choice choice = { .work = WORK_NONE };
	struct turns *turns = search->turns;

	for (uint32_t levels = atomic_load(&store->in_use); levels;) {
		uint32_t rank = highest_bit(levels);
		uint32_t at = atomic_load_explicit(&turns->queue[rank], memory_order_relaxed);
		struct findings found = survey_level(&store->levels[rank], at, search);
		bool due = found.earliest && found.first <= search->now;

		choice.saw_timers |= found.earliest != NULL;
		if (choice.saw_timers && search->now == TIME_NONE)
			break;
		if (found.queued && (!due || is_queues_turn(&turns->queued_next[rank]))) {
			if (found.queues > 1)
				atomic_store_explicit(&turns->queue[rank], found.next_queue,
						      memory_order_relaxed);
			return (struct choice){ WORK_QUEUED, found.queued, 0, choice.saw_timers };
		}
		if (due && found.unattended && is_attended(found.earliest, search))
			return (struct choice){ WORK_TIMER, found.unattended, search->now, true };
		if (due)
			return (struct choice){ WORK_TIMER, found.earliest,
						time_min(search->now, found.second), true };
		if (found.to_sweep)
			choice = (struct choice){ WORK_SWEEP, found.to_sweep, 0, true };
		levels ^= 1U << rank;
	}
	return choice;
}
