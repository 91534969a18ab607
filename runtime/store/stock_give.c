/* SPDX-License-Identifier: MIT */
/* Giving slots back to a stock, and the memory of emptied chunks to the system. */
#include "store/freemap.h"

/* A chunk with no more slots in use than this is about to become empty. */
#define FEW_SLOTS 256

/*
 * Zeroed slots all go on from the highest generation among them, which wastes the others' unused
 * ones. So a chunk that is half worn keeps its memory instead.
 */
static void release_pages(struct chunk *chunk)
{
	struct stock *stock = atomic_load(&chunk->stock);
	uint32_t highest = (uint32_t)atomic_load(&chunk->highest);

	if (highest > GENERATION_MAX / 2)
		return;
	chunk->floor = highest;
	pages_release(chunk, offsetof(struct chunk, shard));
	if (atomic_exchange(&chunk->resident, false))
		atomic_fetch_sub(&stock->bytes, PLAIN_BYTES);
	if (atomic_exchange(&chunk->has_extras, false))
		atomic_fetch_sub(&stock->bytes, EXTRA_BYTES);
}

/* Takes every slot first, so that nobody starts to use one meanwhile. */
static void release_if_empty(struct index *index, struct chunk *chunk)
{
	uint32_t held = hold_whole_words(chunk);

	if (held == CHUNK_WORDS)
		release_pages(chunk);
	free_whole_words(chunk, held);
	if (held == CHUNK_WORDS)
		atomic_fetch_or(&index->vacated[chunk->number / 64], BIT(chunk->number % 64));
}

/* The chunk that emptied last keeps its memory, lest a steady load thrash. */
static void put_to_rest(struct stock *stock, struct chunk *chunk)
{
	struct chunk *other = atomic_exchange(&stock->resting, chunk);

	if (other && other != chunk)
		release_if_empty(stock->index, other);
}

static void check_for_empty(struct stock *stock, struct chunk *chunk)
{
	uint32_t used = 0;

	for (uint32_t word = CHUNK_WORDS; word-- && used <= FEW_SLOTS;) {
		uint64_t free = atomic_load(&chunk->free[word]);

		if (free != ALL_FREE)
			used += (uint32_t)__builtin_popcountll(~free);
	}
	if (used > FEW_SLOTS)
		return;
	if (!used)
		put_to_rest(stock, chunk);
	else if (chunk != atomic_load(&stock->current) && !atomic_load(&chunk->emptying))
		atomic_store(&chunk->emptying, true);
}

/* Not for a chunk or two, which would stay anyway and are not worth a wake-up. */
static bool put_off_trim(struct stock *stock)
{
	if (atomic_load(&stock->bytes) <= 2 * (PLAIN_BYTES + EXTRA_BYTES))
		return false;
	if (!atomic_load(&stock->needs_trim))
		atomic_store(&stock->needs_trim, true);
	return true;
}

void stock_give_all(struct stock *stock, struct haul *haul)
{
	struct chunk *chunk;
	uint64_t before;
	uint32_t word;

	if (!haul->bits)
		return;
	chunk = chunk_of(haul->base);
	word = slot_offset(haul->base) / 64;
	raise_to(&chunk->highest, haul->generation);
	/* Pairs with take_from_chunk(). The bits are clear, so adding them sets them. */
	before = atomic_fetch_add(&chunk->free[word], haul->bits);
	if (!(atomic_load(&chunk->free_words) & BIT(word)) &&
	    is_worth_taking(stock, before | haul->bits))
		announce_words(chunk, BIT(word));
	if ((before | haul->bits) == ALL_FREE && !(haul->keeps_memory && put_off_trim(stock)))
		check_for_empty(stock, chunk);
	haul->bits = 0;
	haul->generation = 0;
}

void stock_trim(struct stock *stock)
{
	if (!atomic_exchange(&stock->needs_trim, false))
		return;
	for (uint32_t i = 0; i * 64 < atomic_load(&stock->index->count); i++) {
		for (uint64_t bits = atomic_load(&stock->free_chunks[i]); bits; bits &= bits - 1) {
			struct chunk *chunk = index_chunk(stock->index, i * 64 + lowest_bit(bits));

			if (atomic_load(&chunk->resident))
				check_for_empty(stock, chunk);
		}
	}
}
