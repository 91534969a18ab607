/* SPDX-License-Identifier: MIT */
/* The bitmaps of free slots, as stock_take.c and stock_give.c both change them. */
#ifndef CHIME_STORE_FREEMAP_H
#define CHIME_STORE_FREEMAP_H

#include "store/stock.h"

#pragma GCC visibility push(hidden)

#define ALL_FREE UINT64_MAX

/* A word with fewer free slots than this is passed over, which can waste an eighth of them. */
#define WORTHWHILE_SLOTS 8

/* For the stats: what a chunk's tasks take up, with their heap entries. */
#define PLAIN_BYTES (offsetof(struct chunk, behind) + CHUNK_SLOTS * sizeof(struct entry))
#define EXTRA_BYTES (CHUNK_SLOTS * (sizeof(chime_done_fn) + sizeof(struct extra)))

/* To its present stock, which the caller's may no longer be. Pairs with add_chunk(). */
static inline void announce_chunk(struct chunk *chunk)
{
	struct stock *stock = atomic_load(&chunk->stock);

	atomic_fetch_or(&stock->free_chunks[chunk->number / 64], BIT(chunk->number % 64));
}

static inline void announce_words(struct chunk *chunk, uint64_t words)
{
	racy_point();
	/* Pairs with take_from_any(): it sees these words, or we set its bit again. */
	if (!atomic_fetch_or(&chunk->free_words, words))
		announce_chunk(chunk);
}

/* Taking slots back one by one, as fast as the workers free them, would fight over every line. */
static inline bool is_worth_taking(struct stock *stock, uint64_t free)
{
	if (unlikely(atomic_load(&stock->is_scarce)))
		return free;
	for (int i = 1; i < WORTHWHILE_SLOTS; i++)
		free &= free - 1;
	return free;
}

/* Takes the words from the first on while they are all free, and returns how many it took. */
static inline uint32_t hold_whole_words(struct chunk *chunk)
{
	uint32_t held = 0;
	uint64_t expected = ALL_FREE;

	while (held < CHUNK_WORDS &&
	       atomic_compare_exchange_strong(&chunk->free[held], &expected, 0))
		held++;
	racy_point();
	return held;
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

#pragma GCC visibility pop

#endif /* CHIME_STORE_FREEMAP_H */
