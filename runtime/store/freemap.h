/* SPDX-License-Identifier: MIT */
/* What the files of the slab share: the bitmaps of free slots, and a chunk's memory. */
#ifndef CHIME_STORE_FREEMAP_H
#define CHIME_STORE_FREEMAP_H

#include "store/shard.h"

#pragma GCC visibility push(hidden)

#define ALL_FREE UINT64_MAX

/* A word with fewer free slots than this is passed over, which can waste an eighth of them. */
#define WORTHWHILE_SLOTS 8

static inline struct slab *slab_of(struct chunk *chunk)
{
	return &atomic_load(&chunk->shard)->slab;
}

static inline void chunk_set_add(_Atomic uint64_t *set, struct chunk *chunk)
{
	atomic_fetch_or(&set[chunk->number / 64], BIT(chunk->number % 64));
}

/* To its present slab, which the caller's may no longer be. Pairs with adopt(). */
static inline void announce_chunk(struct chunk *chunk)
{
	chunk_set_add(slab_of(chunk)->free_chunks, chunk);
}

static inline void announce_words(struct chunk *chunk, uint64_t words)
{
	racy_point();
	/* Pairs with take_from_any(): it sees these words, or we set its bit again. */
	if (!atomic_fetch_or(&chunk->free_words, words))
		announce_chunk(chunk);
}

/* Taking slots back one by one, as fast as the workers free them, would fight over every line. */
static inline bool is_worth_taking(struct slab *slab, uint64_t free)
{
	if (unlikely(atomic_load(&slab->is_scarce)))
		return free;
	for (int i = 1; i < WORTHWHILE_SLOTS; i++)
		free &= free - 1;
	return free;
}

/* Makes the first @count words all free. The caller has all their slots. */
static inline void free_whole_words(struct chunk *chunk, uint32_t count)
{
	if (!count)
		return;
	for (uint32_t word = 0; word < count; word++)
		atomic_store(&chunk->free[word], ALL_FREE);
	announce_words(chunk, ALL_FREE >> (CHUNK_WORDS - count));
}

/* Takes all of a chunk's slots, if all are free, so that nobody starts to use one. */
bool chunk_hold_if_empty(struct chunk *chunk);

/* For a chunk that is held. Gives its memory back to the system, unless it is badly worn. */
void chunk_release_pages(struct chunk *chunk);

/* For a caller with some of the chunk's slots, which may be the first since it had no memory. */
void chunk_bring_in(struct chunk *chunk);

/* [the index's lock] Gives the shard one more chunk: a new one, or one that is empty. */
int slab_add_chunk(struct shard *shard);

#pragma GCC visibility pop

#endif /* CHIME_STORE_FREEMAP_H */
