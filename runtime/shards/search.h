/* SPDX-License-Identifier: MIT */
/*
 * Finding work: which shards need a runner, and which one it goes to next. All of this reads what
 * the shards publish, and takes no shard's lock. With many shards it goes through the event trees,
 * and raises the nodes under which it found nothing, so that the next search skips them.
 */
#pragma once

#include "shards/store.h"

/* ---- Going over one level's shards ---- */

/* Up to this many shards are quicker to read than the trees, which are then not searched. */
#define NARROW_SHARDS EVENT_FAN

static inline bool store_is_narrow(struct store *store)
{
	return atomic_load(&store->count) <= NARROW_SHARDS;
}

/* Goes over the shards that need a runner by .due_by, once round from .start. */
struct level_iterator {
	struct store *store;
	struct level *level;
	enum kind kind;
	int64_t due_by;
	uint32_t start;
	uint32_t next; /* begins as .start, and is left just after each shard that is returned */
	bool has_wrapped;
};

static inline struct level_iterator level_iterate(struct store *store, uint32_t level,
						  enum kind kind, int64_t due_by, uint32_t start)
{
	return (struct level_iterator){ store, &store->levels[level], kind, due_by, start, start,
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
	       shard_next_event(iterator->level->shards[at], iterator->kind) > iterator->due_by)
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

/*
 * The earliest two deadlines found so far. The caller starts .first, .second and .refill_at just
 * past the latest time of interest, and times from there on are ignored.
 */
struct earliest_two {
	bool skips_missed; /* see shard_was_missed() */
	int64_t first, second;
	struct shard *earliest; /* has .first, unless it is NULL */
	int64_t refill_at;	/* the earliest refill among the shards that were read */
	struct shard *to_refill;
};

/* Whether a runner found the shard locked, and asked the holder to offer its work again. */
static inline bool shard_was_missed(struct shard *shard)
{
	return trylock_peek(&shard->lock) & LOCK_MISSED;
}

/* Adds the level's timers to @found. */
void level_find_earliest(struct store *store, struct level *level, struct earliest_two *found);

/* ---- Scanning every level ---- */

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
	SCAN_UNMISSED, /* see shard_was_missed() */
};

struct next_event scan_next_event(struct store *store, enum scan_scope scope);

/* For a runner that has to wait for a shard: the next deadline at a level with none due by @now. */
int64_t scan_next_deadline_after(struct store *store, int64_t now);

#define ANY_PRIORITY CHIME_PRIORITY_MIN
#define NO_PRIORITY (GATE_PRIORITY + 1)

/* For each kind of task, the lowest priority that counts; and a shard that does not, or NULL. */
struct scope {
	int32_t timers, queued;
	struct shard *except;
};

#define ALL_WORK ((struct scope){ ANY_PRIORITY, ANY_PRIORITY, NULL })

int64_t scan_bound_in_trees(struct store *store, struct scope scope);

/* Nothing in the @scope needs a runner before this time. Zero if a task is queued there. */
ALWAYS_INLINE int64_t scan_bound(struct store *store, struct scope scope)
{
	const uint32_t count = atomic_load(&store->count);
	int64_t bound = CHIME_FOREVER;

	if (unlikely(count > NARROW_SHARDS))
		return scan_bound_in_trees(store, scope);
	for (struct shard **at = store->shards, **end = at + count; at != end; at++) {
		struct shard *shard = *at;

		if (scope.except && shard == scope.except)
			continue;
		if (shard->priority >= scope.queued && atomic_load(&shard->has_queued))
			return 0;
		if (shard->priority >= scope.timers)
			bound = time_min(bound, shard_next_event(shard, KIND_TIMER));
	}
	return bound;
}

/* Calls @visit for each shard that needs a runner by @due_by, until it returns true. */
bool scan_any(struct store *store, enum kind kind, int64_t due_by,
	      bool (*visit)(struct shard *shard, void *arg), void *arg);

/* Goes by the counts, as a bound may be stale. Timers due at CHIME_FOREVER may be left out. */
bool scan_has_pending(struct store *store, enum kind kind);

/* ---- Choosing (choose.c) ---- */

/* Where the round robin stands at each level. Hints, so threads that share them may race. */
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
	int64_t due_by;	     /* as in struct claim */
	bool had_rival;	     /* a task of the other kind was due too */
};

struct chooser {
	int64_t now;	  /* TIME_NONE to ask for queued tasks only */
	int64_t arrivals; /* in a FIFO pool, only queued tasks that are numbered below this count */
	bool timers_only;
	bool keeps_order; /* this is the only runner, or may be */
	bool queue_first; /* as in struct claim */
	bool may_refill;  /* ahead of time, if there is nothing else to do */
	bool owes_refill; /* even before a queued task */
	struct round_robin *round_robin;
};

/* The highest priority that has something due, or a refill. */
struct choice choose_work(struct store *store, const struct chooser *chooser);

/* Charges the @time of a run that had a rival to its kind, so that the two kinds share a runner. */
void choose_charge(struct round_robin *round_robin, const struct choice *choice, int64_t time);
