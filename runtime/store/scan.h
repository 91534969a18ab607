/* SPDX-License-Identifier: MIT */
/* Reading what the shards publish, to see what to do next. It takes no shard's lock. */
#ifndef CHIME_STORE_SCAN_H
#define CHIME_STORE_SCAN_H

#include "store/level.h"

#pragma GCC visibility push(hidden)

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

#pragma GCC visibility pop

#endif /* CHIME_STORE_SCAN_H */
