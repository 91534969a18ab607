/* SPDX-License-Identifier: MIT */
/* Which shard a runner goes to next, and for what. See search.h. */
#include "shards/search.h"

/* The most that either kind can owe the other, so that one long run is soon forgotten. */
#define CREDIT_MAX (8 * CHIME_MS)

/* What one level has to offer of one kind. */
struct offer {
	struct shard *shard;
	int64_t due_by;
	uint32_t next; /* the position after the shard's */
};

/* Runners that need not keep the order spread out over the shards, rather than wait at one. */
static bool is_attended(struct shard *shard, const struct chooser *chooser)
{
	return !chooser->keeps_order && trylock_peek(&shard->lock) & LOCK_BY_RUNNER;
}

/* The next shard in the round robin that has a task due, and if possible no runner in it. */
ALWAYS_INLINE struct offer next_in_round(struct store *store, uint32_t level, enum kind kind,
					 const struct chooser *chooser, struct shard **to_refill)
{
	uint32_t start = atomic_load_explicit(&chooser->round_robin->start[level][kind],
					      memory_order_relaxed);
	struct level_iterator shards =
		level_iterate(store, level, kind, kind == KIND_TIMER ? chooser->now : 0, start);
	struct offer offer = { .due_by = kind == KIND_TIMER ? chooser->now : CHIME_FOREVER };
	struct shard *shard;

	while ((shard = level_next(&shards))) {
		if (shard_was_missed(shard) && !chooser->keeps_order)
			continue;
		if (kind == KIND_TIMER && shard_earliest(shard) > chooser->now) {
			*to_refill = shard;
			continue;
		}
		offer.shard = shard;
		offer.next = shards.next;
		if (!is_attended(shard, chooser))
			break;
	}
	return offer;
}

static struct offer earliest_timer(struct store *store, uint32_t level, int64_t now,
				   struct shard **to_refill)
{
	struct earliest_two found = { false, now + 1, now + 1, .refill_at = now + 1 };

	level_find_earliest(store, &store->levels[level], &found);
	if (found.to_refill && !shard_was_missed(found.to_refill))
		*to_refill = found.to_refill;
	return (struct offer){ found.earliest, time_min(found.second, now), 0 };
}

/*
 * The shard with the oldest head among the tasks numbered below @arrivals, which was read before
 * the scan. If call A happened before call B and B is below it, then A's task was in its shard
 * before the scan began, and that shard's .oldest is below B's number. So B cannot overtake A.
 */
static struct offer oldest_queued(struct store *store, uint32_t level, int64_t arrivals)
{
	struct level_iterator shards = level_iterate(store, level, KIND_QUEUED, 0, 0);
	struct offer offer = { .due_by = arrivals - 1 };
	int64_t first = arrivals;
	struct shard *shard;

	while ((shard = level_next(&shards))) {
		int64_t oldest = atomic_load(&shard->oldest);

		offer.due_by = time_min(offer.due_by, time_max(oldest, first));
		if (oldest < first) {
			first = oldest;
			offer.shard = shard;
		}
	}
	return offer;
}

static struct offer offer_timer(struct store *store, uint32_t level, const struct chooser *chooser,
				struct shard **to_refill)
{
	if (chooser->now == TIME_NONE)
		return (struct offer){ 0 };
	if (chooser->keeps_order)
		return earliest_timer(store, level, chooser->now, to_refill);
	return next_in_round(store, level, KIND_TIMER, chooser, to_refill);
}

static struct offer offer_queued(struct store *store, uint32_t level, const struct chooser *chooser)
{
	if (chooser->timers_only)
		return (struct offer){ 0 };
	if (store_is_fifo(store))
		return oldest_queued(store, level, chooser->arrivals);
	return next_in_round(store, level, KIND_QUEUED, chooser, NULL);
}

/* A runner that keeps the order must wait for a locked shard, and not go on to another. */
static void withdraw_if_missed(struct offer *offer, const struct chooser *chooser,
			       struct shard **missed)
{
	if (chooser->keeps_order && offer->shard && unlikely(shard_was_missed(offer->shard))) {
		*missed = offer->shard;
		offer->shard = NULL;
	}
}

static bool timer_goes_first(const struct chooser *chooser, uint32_t level)
{
	return !chooser->queue_first && atomic_load_explicit(&chooser->round_robin->credit[level],
							     memory_order_relaxed) >= 0;
}

static struct choice accept(const struct chooser *chooser, uint32_t level, enum kind kind,
			    struct offer offer, bool had_rival)
{
	atomic_store_explicit(&chooser->round_robin->start[level][kind], offer.next,
			      memory_order_relaxed);
	return (struct choice){ kind == KIND_TIMER ? WORK_TIMER : WORK_QUEUED, offer.shard,
				offer.due_by, had_rival };
}

struct choice choose_work(struct store *store, const struct chooser *chooser)
{
	struct shard *to_refill = NULL, *missed = NULL;

	for (uint32_t levels = atomic_load(&store->in_use); levels && !missed;
	     levels ^= 1U << highest_bit(levels)) {
		uint32_t level = highest_bit(levels);
		struct offer timer = offer_timer(store, level, chooser, &to_refill);
		struct offer queued = offer_queued(store, level, chooser);

		withdraw_if_missed(&queued, chooser, &missed);
		if (missed && chooser->queue_first)
			break;
		withdraw_if_missed(&timer, chooser, &missed);
		if (timer.shard && (!queued.shard || timer_goes_first(chooser, level)))
			return accept(chooser, level, KIND_TIMER, timer, queued.shard);
		if (queued.shard && to_refill && chooser->may_refill && chooser->owes_refill)
			break;
		if (queued.shard)
			return accept(chooser, level, KIND_QUEUED, queued, timer.shard);
	}
	if (to_refill && chooser->may_refill)
		return (struct choice){ .work = WORK_REFILL, .shard = to_refill };
	return (struct choice){ .work = WORK_NONE, .shard = missed };
}

void choose_charge(struct round_robin *round_robin, const struct choice *choice, int64_t time)
{
	_Atomic int64_t *credit = &round_robin->credit[level_of(choice->shard->priority)];
	int64_t sum = atomic_load_explicit(credit, memory_order_relaxed) +
		      (choice->work == WORK_QUEUED ? time : -time);

	atomic_store_explicit(credit, time_max(time_min(sum, CREDIT_MAX), -CREDIT_MAX),
			      memory_order_relaxed);
}
