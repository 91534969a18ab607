/* SPDX-License-Identifier: MIT */
/*
 * Searching the shards of one priority through its event trees. A search raises the nodes that it
 * went into for nothing, so the next one does not.
 */
#ifndef CHIME_SHARDS_SEARCH_H
#define CHIME_SHARDS_SEARCH_H

#include "shards/store.h"

#pragma GCC visibility push(hidden)

/* So few shards are read as quickly as the nodes above them, which are then left alone. */
#define NARROW_SHARDS EVENT_FAN

static inline bool store_is_narrow(struct store *store)
{
	return atomic_load(&store->count) <= NARROW_SHARDS;
}

/* Goes over the shards that need a runner by .limit, once round from .start. */
struct level_iterator {
	struct store *store;
	struct level *level;
	enum kind kind;
	int64_t limit;
	uint32_t start;
	uint32_t next; /* begins as .start, and is left just after each shard that is returned */
	bool has_wrapped;
};

static inline struct level_iterator level_iterate(struct store *store, uint32_t rank,
						  enum kind kind, int64_t limit, uint32_t start)
{
	return (struct level_iterator){ store, &store->levels[rank], kind, limit, start, start,
					false };
}

/* The position of the first such shard from .next on, or else the number of shards or more. */
uint32_t level_search_tree(struct level_iterator iterator);

ALWAYS_INLINE uint32_t level_search(const struct level_iterator *iterator, uint32_t end)
{
	uint32_t at = iterator->next;

	if (unlikely(!store_is_narrow(iterator->store)))
		return at < end ? level_search_tree(*iterator) : at;
	while (at < end &&
	       shard_next_event(iterator->level->shards[at], iterator->kind) > iterator->limit)
		at++;
	return at;
}

/* NULL after the last. */
ALWAYS_INLINE struct shard *level_next(struct level_iterator *iterator)
{
	for (;;) {
		uint32_t end = iterator->has_wrapped ? iterator->start
						     : atomic_load(&iterator->level->count);
		uint32_t at = level_search(iterator, end);

		if (at < end) {
			iterator->next = at + 1;
			return iterator->level->shards[at];
		}
		if (iterator->has_wrapped)
			return NULL;
		iterator->has_wrapped = true;
		iterator->next = 0;
	}
}

/* The earliest two deadlines so far. Later ones than these begin as are not looked for. */
struct ranking {
	bool skips_missed; /* shards whose holders have been asked to offer them again */
	int64_t first, second;
	struct shard *earliest; /* has .first, unless it is NULL */
	int64_t refill_at;	/* the earliest, of the shards that could have had either */
	struct shard *to_refill;
};

static inline bool shard_was_missed(struct shard *shard)
{
	return trylock_peek(&shard->lock) & LOCK_MISSED;
}

/* Adds the level's timers to @ranking. */
void level_rank(struct store *store, struct level *level, struct ranking *ranking);

/* Reading what the shards publish, to see what to do next. It takes no shard's lock. */

struct next_event {
	bool queued;		/* some task is queued, or a .done has been handed over */
	int64_t first;		/* no timer is due before this */
	int64_t wake_at;	/* nor is a refill wanted */
	int64_t second;		/* a guess at the deadline after .wake_at */
	struct shard *earliest; /* has .first; or NULL */
};

#define NO_NEXT_EVENT                                                                              \
	((struct next_event){                                                                      \
		.first = CHIME_FOREVER, .wake_at = CHIME_FOREVER, .second = CHIME_FOREVER })

enum scan_scope {
	SCAN_ALL,
	SCAN_UNMISSED, /* leaves out the shards whose holders have been asked to offer them again */
};

struct next_event scan_next_event(struct store *store, enum scan_scope scope);

/* For a runner that has to wait for a shard: the next deadline at a level with none due by @now. */
int64_t scan_next_deadline_after(struct store *store, int64_t now);

/* No level from @rank up needs a runner for this @kind of task before this time. */
ALWAYS_INLINE int64_t scan_bound(struct store *store, uint32_t rank, enum kind kind)
{
	uint32_t levels = atomic_load(&store->in_use) >> rank << rank;
	uint32_t count = atomic_load(&store->count);
	int64_t bound = CHIME_FOREVER;

	if (likely(count <= NARROW_SHARDS)) {
		for (uint32_t i = 0; levels && i < count; i++)
			if (!rank || rank_of(store->shards[i]->priority) >= rank)
				bound = time_min(bound, shard_next_event(store->shards[i], kind));
		return bound;
	}
	for (; levels; levels &= levels - 1)
		bound = time_min(bound, event_node_time(event_tree_root(
						&store->levels[lowest_bit(levels)].trees[kind])));
	return bound;
}

/* Calls @visit for each shard that needs a runner by @limit, until it returns true. */
bool scan_any(struct store *store, enum kind kind, int64_t limit,
	      bool (*visit)(struct shard *shard, void *arg), void *arg);

/* Whether a shard other than @own needs a runner by @limit. */
bool scan_any_other(struct store *store, enum kind kind, int64_t limit, struct shard *own);

/* By the counts, since a bound may be that of a cancelled task. Parked timers may be left out. */
bool scan_has_pending(struct store *store, enum kind kind);

/* Which shard a runner goes to next, and for what. */

/* Whose turn it is at each level. Hints, so threads that share them need not agree. */
struct round_robin {
	_Atomic uint32_t start[LEVELS][KINDS]; /* the first shard to ask */
	_Atomic bool task_next;		       /* rather than a .done from another pool */
	_Atomic int64_t credit[LEVELS];	       /* the time that queued tasks owe to timers */
};

enum work {
	WORK_NONE,
	WORK_TIMER,
	WORK_QUEUED,
	WORK_REFILL,
};

struct choice {
	enum work work;
	struct shard *shard; /* with WORK_NONE, one that it must wait for, or NULL */
	int64_t limit;	     /* as in struct claim */
	bool had_rival;	     /* a task of the other kind was due too */
};

struct chooser {
	int64_t now;	  /* TIME_NONE to look for queued tasks only */
	int64_t arrivals; /* in a FIFO pool, only queued tasks that are numbered below this count */
	bool keeps_order; /* this is the only runner, or may be */
	bool queue_first; /* as in struct claim */
	bool may_refill;  /* ahead of time, if there is nothing else to do */
	bool owes_refill; /* even before a queued task */
	struct round_robin *round_robin;
};

/* The highest priority that has something due, or a refill. */
struct choice choose_work(struct store *store, const struct chooser *chooser);

/* Follows a run that had a rival, and took @time. So the two kinds share a runner's time. */
void choose_charge(struct round_robin *round_robin, const struct choice *choice, int64_t time);

#pragma GCC visibility pop

#endif /* CHIME_SHARDS_SEARCH_H */
