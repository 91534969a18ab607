/* SPDX-License-Identifier: MIT */
/*
 * Searching the shards of one priority through its event trees. A search raises the nodes that it
 * went into for nothing, so the next one does not.
 */
#ifndef CHIME_STORE_LEVEL_H
#define CHIME_STORE_LEVEL_H

#include "store/store.h"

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

#pragma GCC visibility pop

#endif /* CHIME_STORE_LEVEL_H */
