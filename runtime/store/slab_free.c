/* SPDX-License-Identifier: MIT */
/* Giving slots back to a slab, and noticing the chunks that they leave empty. */
#include "store/freemap.h"

/* A chunk with no more slots in use than this is about to become empty. */
#define FEW_SLOTS 256

static void release_if_empty(struct index *index, struct chunk *chunk)
{
	if (!chunk_hold_if_empty(chunk))
		return;
	chunk_release_pages(chunk);
	free_whole_words(chunk, CHUNK_WORDS);
	chunk_set_add(index->released, chunk);
}

/* The chunk that emptied last keeps its memory, lest a steady load thrash. */
static void retain(struct shard *shard, struct chunk *chunk)
{
	struct chunk *other = atomic_exchange(&shard->slab.retained, chunk);
	_Atomic uint64_t *set = shard->index->retained;

	if (!(atomic_load(&set[chunk->number / 64]) & BIT(chunk->number % 64)))
		chunk_set_add(set, chunk);
	if (other && other != chunk)
		release_if_empty(shard->index, other);
}

static void check_for_empty(struct shard *shard, struct chunk *chunk)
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
		retain(shard, chunk);
	else if (chunk != atomic_load(&shard->slab.current) && !atomic_load(&chunk->is_sparse))
		atomic_store(&chunk->is_sparse, true);
}

/* Not for a few chunks, which are not worth a wake-up. */
static bool put_off_trim(struct slab *slab)
{
	if (atomic_load(&slab->resident) <= 3)
		return false;
	if (!atomic_load(&slab->needs_trim))
		atomic_store(&slab->needs_trim, true);
	return true;
}

void slab_free_batch(struct slot_batch *batch)
{
	struct chunk *chunk;
	struct shard *shard;
	uint64_t free;
	uint32_t word;

	if (!batch->bits)
		return;
	chunk = chunk_of(batch->base);
	shard = shard_of(batch->base);
	word = slot_offset(batch->base) / 64;
	/* Pairs with take_from_chunk(). The bits are clear, so adding them sets them. */
	free = atomic_fetch_add(&chunk->free[word], batch->bits) | batch->bits;
	batch->bits = 0;
	if (!(atomic_load(&chunk->free_words) & BIT(word)) && is_worth_taking(&shard->slab, free))
		announce_words(chunk, BIT(word));
	if (free == ALL_FREE && !(batch->keeps_memory && put_off_trim(&shard->slab)))
		check_for_empty(shard, chunk);
}

void slab_trim(struct shard *shard)
{
	struct slab *slab = &shard->slab;

	if (!atomic_load(&slab->needs_trim) || !atomic_exchange(&slab->needs_trim, false))
		return;
	for (uint32_t i = 0; i * 64 < atomic_load(&shard->index->count); i++) {
		for (uint64_t bits = atomic_load(&slab->free_chunks[i]); bits; bits &= bits - 1) {
			struct chunk *chunk = index_chunk(shard->index, i * 64 + lowest_bit(bits));

			if (atomic_load(&chunk->parts))
				check_for_empty(shard, chunk);
		}
	}
}
