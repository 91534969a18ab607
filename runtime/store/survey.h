/* SPDX-License-Identifier: MIT */
/* Reading what the shards publish, to see what to do next. It writes nothing to any of them. */
#ifndef CHIME_STORE_SURVEY_H
#define CHIME_STORE_SURVEY_H

#include "store/store.h"

#pragma GCC visibility push(hidden)

struct outlook {
	bool queued;		/* some task is queued */
	int64_t first;		/* no timer is due before this */
	int64_t wake_at;	/* nor is a sweep */
	int64_t second;		/* a guess at the deadline after .wake_at */
	struct shard *earliest; /* has .first; or NULL */
};

enum survey_scope {
	SURVEY_ALL,
	SURVEY_UNMARKED, /* leaves out the shards whose holders have been asked to offer them */
};

struct outlook survey_outlook(struct store *store, enum survey_scope scope);

int64_t survey_rival_above(struct store *store, uint32_t rank);

/* From when anything may have a claim to go before the queued tasks of the level @rank. */
static inline int64_t survey_rival(struct store *store, uint32_t rank)
{
	struct level *level = &store->levels[rank];
	int64_t first = CHIME_FOREVER;

	if (unlikely(atomic_load(&store->in_use) >> rank > 1))
		first = survey_rival_above(store, rank);
	for (uint32_t i = atomic_load(&level->count); i--;)
		first = time_min(first, shard_earliest(level->shards[i]));
	return first;
}

/* Whose turn it is at each level. Hints, so threads that share them need not agree. */
struct turns {
	_Atomic uint32_t queue[LEVELS];	  /* the first shard to ask for a queued task */
	_Atomic bool queued_next[LEVELS]; /* rather than a timer, if there are both */
};

enum work {
	WORK_NONE,
	WORK_TIMER,
	WORK_QUEUED,
	WORK_SWEEP,
};

struct choice {
	enum work work;
	struct shard *shard;
	int64_t limit;	 /* for a timer: a later one is not due, or another shard's comes first */
	bool saw_timers; /* so the time matters */
};

struct search {
	int64_t now; /* TIME_NONE to look for queued tasks only */
	enum survey_scope scope;
	bool before_cutoff;
	struct turns *turns;
};

/* The highest priority that has something due; failing that, a sweep. */
struct choice survey_choose(struct store *store, const struct search *search);

#pragma GCC visibility pop

#endif /* CHIME_STORE_SURVEY_H */
