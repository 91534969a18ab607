/* SPDX-License-Identifier: MIT */
/* All of a pool's shards: a set for each priority, each shard made when a thread first needs it. */
#ifndef CHIME_STORE_STORE_H
#define CHIME_STORE_STORE_H

#include "store/shard.h"
#include "sys/thread.h"

#pragma GCC visibility push(hidden)

#define LEVELS (CHIME_PRIORITY_MAX - CHIME_PRIORITY_MIN + 1)

_Static_assert(CHIME_SHARDS_MAX <= THREAD_NUMBERS, "no two threads own one shard");

/* [any] reads; [the index's lock] writes */
struct level {
	_Atomic(struct shard *) *homes; /* [fixed] by thread number; NULL until it is needed */
	struct shard **shards;		/* [fixed] the same ones, in the order they were made */
	_Atomic uint32_t count;
};

struct store {
	uint32_t width;		 /* [fixed] shards a priority */
	_Atomic uint32_t in_use; /* [any] reads; [the index's lock] sets a bit for each level */
	struct level levels[LEVELS];
	struct index index;
};

int store_init(struct store *store, uint32_t width);
void store_destroy(struct store *store);

struct shard *store_make_home(struct store *store, int32_t priority, uint32_t home);

/* The shard that this thread schedules into. NULL if there is no memory for it. */
static inline struct shard *store_home(struct store *store, int32_t priority)
{
	uint32_t home = thread_number() - 1;
	struct shard *shard;

	if (unlikely(home >= store->width))
		home %= store->width;
	/* Pairs with add_shard(). */
	shard = atomic_load(&store->levels[priority - CHIME_PRIORITY_MIN].homes[home]);
	return likely(shard) ? shard : store_make_home(store, priority, home);
}

/* The shard of priority zero that this thread owns, if there is one yet. */
static inline struct shard *store_own_shard(struct store *store)
{
	uint32_t home = thread_number_if_any - 1;

	if (unlikely(home >= store->width))
		return NULL;
	return atomic_load(&store->levels[-CHIME_PRIORITY_MIN].homes[home]);
}

/* A walk over all shards, highest priority first. */
struct tour {
	struct store *store;
	uint32_t levels; /* those not yet begun */
	struct shard **next, **end;
};

static inline struct tour tour_begin(struct store *store)
{
	return (struct tour){ .store = store, .levels = atomic_load(&store->in_use) };
}

/* NULL after the last. */
static inline struct shard *tour_next(struct tour *tour)
{
	if (tour->next == tour->end) {
		struct level *level;

		if (!tour->levels)
			return NULL;
		level = &tour->store->levels[highest_bit(tour->levels)];
		tour->levels ^= 1U << highest_bit(tour->levels);
		tour->next = level->shards;
		tour->end = level->shards + atomic_load(&level->count);
	}
	return *tour->next++;
}

/* Whether each shard had no task, at some moment during the call. */
bool store_is_empty(struct store *store);

/* Adds all that the shards count to @stats. */
void store_count(struct store *store, struct chime_stats *stats);

#pragma GCC visibility pop

#endif /* CHIME_STORE_STORE_H */
