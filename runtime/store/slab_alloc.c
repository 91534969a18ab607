/* SPDX-License-Identifier: MIT */
/* Taking slots from a slab. */
#include "store/freemap.h"

/* One bit for each cache line of slots, and of their 4-byte fields. */
#define EVERY_2ND (ALL_FREE / 3)
#define EVERY_16TH (ALL_FREE / 0xffff)

/* In this file, @all asks for all of a word's free slots, and not just for one. */
static uint64_t take_from_word(_Atomic uint64_t *word, bool all)
{
	uint64_t seen = atomic_load(word);

	while (seen && !atomic_compare_exchange_weak(word, &seen, all ? 0 : seen & (seen - 1)))
		;
	return all ? seen : seen & -seen;
}

static bool take_from_chunk(struct shard *shard, struct chunk *chunk, bool all,
			    struct slot_batch *batch)
{
	uint64_t words;

	while (atomic_load(&chunk->shard) == shard && (words = atomic_load(&chunk->free_words))) {
		uint32_t word = lowest_bit(words);

		racy_point();
		batch->base = &chunk->slots[word * 64];
		batch->bits = !all || is_worth_taking(&shard->slab, atomic_load(&chunk->free[word]))
				      ? take_from_word(&chunk->free[word], all)
				      : 0;
		/* Only now that we have some of its slots can the chunk not move. */
		if (batch->bits && atomic_load(&chunk->shard) != shard) {
			slab_free_batch(batch);
			return false;
		}
		if (batch->bits) {
			raise_to(&chunk->branches_used,
				 word * 64 / (LEAF_SLOTS * BRANCH_LEAVES) + 1);
			chunk_bring_in(chunk);
			return true;
		}
		/* Pairs with slab_free_batch(): we see its slot, or it sets this bit again. */
		atomic_fetch_and(&chunk->free_words, ~BIT(word));
		racy_point();
		if (is_worth_taking(slab_of(chunk), atomic_load(&chunk->free[word])))
			announce_words(chunk, BIT(word));
	}
	return false;
}

static bool take_from_any(struct shard *shard, bool all, struct slot_batch *batch)
{
	uint32_t count = atomic_load(&shard->index->count);
	struct slab *slab = &shard->slab;

	for (uint32_t i = 0; i * 64 < count; i++) {
		uint64_t chunks;

		while ((chunks = atomic_load(&slab->free_chunks[i]))) {
			struct chunk *chunk =
				index_chunk(shard->index, i * 64 + lowest_bit(chunks));

			if (take_from_chunk(shard, chunk, all, batch)) {
				atomic_store(&slab->current, chunk);
				atomic_store(&chunk->is_sparse, false);
				return true;
			}
			/* Pairs with announce_words(). */
			atomic_fetch_and(&slab->free_chunks[i], ~BIT(lowest_bit(chunks)));
			racy_point();
			if (atomic_load(&chunk->free_words))
				announce_chunk(chunk);
		}
	}
	return false;
}

/* With no more memory to be had, every slot counts. Pairs with is_worth_taking(). */
static void announce_every_word(struct shard *shard)
{
	struct bound_group *group = atomic_load(&shard->timers.bounds.groups);

	atomic_store(&shard->slab.is_scarce, true);
	for (; group; group = group->next)
		for (uint64_t bits = atomic_load(&group->members); bits; bits &= bits - 1)
			announce_words(group->chunks[lowest_bit(bits)], ALL_FREE);
}

static int take(struct shard *shard, bool all, struct slot_batch *batch)
{
	struct chunk *current = atomic_load(&shard->slab.current);
	int err = 0;

	if ((current && take_from_chunk(shard, current, all, batch)) ||
	    take_from_any(shard, all, batch))
		return 0;
	pthread_mutex_lock(&shard->index->lock);
	while (!err && !take_from_any(shard, all, batch))
		err = slab_add_chunk(shard);
	if (err && !atomic_load(&shard->slab.is_scarce)) {
		announce_every_word(shard);
		err = take_from_any(shard, all, batch) ? 0 : err;
	}
	pthread_mutex_unlock(&shard->index->lock);
	return err;
}

/* The workers had these lines last. Fetched together, they cost one wait rather than one each. */
static void prefetch_batch(const struct slot_batch *batch)
{
	uint64_t any = batch->bits | batch->bits >> 1;
	bool queues = atomic_load(&chunk_of(batch->base)->parts) & PART_QUEUE;

	for (uint64_t bits = any & EVERY_2ND; bits; bits &= bits - 1)
		__builtin_prefetch(batch->base + lowest_bit(bits), 1);
	for (uint32_t span = 2; span < 16; span *= 2)
		any |= any >> span;
	for (uint64_t bits = any & EVERY_16TH; bits; bits &= bits - 1) {
		struct slot *slot = batch->base + lowest_bit(bits);

		__builtin_prefetch(&slot_field(slot, sequence), 1);
		if (queues)
			__builtin_prefetch(&slot_field(slot, queue_prev), 1);
	}
}

int slab_refill(struct shard *shard)
{
	int err = take(shard, true, &shard->slab.batch);

	if (!err)
		prefetch_batch(&shard->slab.batch);
	return err;
}

int slab_alloc_as_guest(struct shard *shard, struct slot **slot)
{
	struct slot_batch batch = { 0 };
	int err = take(shard, false, &batch);

	if (!err)
		*slot = batch.base + lowest_bit(batch.bits);
	return err;
}
