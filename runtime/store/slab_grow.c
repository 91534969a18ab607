/* SPDX-License-Identifier: MIT */
/* Finding a slab one more chunk, under the index's lock. tests/model/chunk.pml is the model. */
#include <errno.h>

#include "store/freemap.h"

/* The caller has all the chunk's slots. */
static void adopt(struct shard *shard, struct bound_group *group, struct chunk *chunk)
{
	shard->slab.chunks++;
	atomic_store(&shard->slab.is_scarce, false);
	bounds_link(group, chunk);
	atomic_store(&chunk->shard, shard);
	free_whole_words(chunk, CHUNK_WORDS);
	/* Pairs with announce_chunk(), which may have told only the slab that it came from. */
	announce_chunk(chunk);
}

/*
 * Takes a chunk that is held out of its shard. A pass over that shard's bounds may be in it, and
 * would clear leaves that were the next shard's. So it leaves only once the lock has been seen
 * free.
 */
static bool detach(struct chunk *chunk, bool may_wait)
{
	struct shard *shard = atomic_load(&chunk->shard);

	/* Pairs with collect_chunks_of(): we see the lock held, or the pass sees the chunk gone. */
	bounds_unlink(chunk);
	racy_point();
	if (may_wait) {
		trylock_await_release(&shard->lock);
	} else if (trylock_peek(&shard->lock)) {
		bounds_link(atomic_load(&chunk->group), chunk);
		return false;
	}
	shard->slab.chunks--;
	return true;
}

enum takeover {
	TAKEN,
	IN_USE,
	LATER,
};

/* As a @last_resort it also takes a chunk that has kept its memory, and waits for its shard. */
static enum takeover take_over(struct shard *shard, struct chunk *chunk, bool last_resort)
{
	struct bound_group *group;
	enum takeover result;

	if (!chunk_hold_if_empty(chunk))
		return IN_USE;
	if (last_resort)
		chunk_release_pages(chunk);
	result = atomic_load(&chunk->parts) ? IN_USE : LATER;
	if (result == LATER && (group = bounds_group_for(&shard->timers.bounds, chunk->number)) &&
	    detach(chunk, last_resort)) {
		adopt(shard, group, chunk);
		return TAKEN;
	}
	free_whole_words(chunk, CHUNK_WORDS);
	return result;
}

/* Stops at the first chunk whose shard is busy, as the next are likely to be that shard's too. */
static bool take_over_one_of(struct shard *shard, _Atomic uint64_t *set, bool last_resort)
{
	struct index *index = shard->index;

	for (uint32_t i = 0; i * 64 < atomic_load(&index->count); i++) {
		for (uint64_t bits = atomic_load(&set[i]); bits; bits &= bits - 1) {
			struct chunk *chunk = index_chunk(index, i * 64 + lowest_bit(bits));
			enum takeover result;

			atomic_fetch_and(&set[i], ~BIT(lowest_bit(bits)));
			result = take_over(shard, chunk, last_resort);
			if (result == LATER)
				chunk_set_add(set, chunk);
			if (result != IN_USE)
				return result == TAKEN;
		}
	}
	return false;
}

static int map_new(struct shard *shard)
{
	uint32_t number = atomic_load(&shard->index->count);
	struct bound_group *group;
	struct chunk *chunk;
	int err;

	if (number == CHUNKS_MAX)
		return -EAGAIN;
	group = bounds_group_for(&shard->timers.bounds, number);
	err = group ? index_add_chunk(shard->index, &chunk) : -ENOMEM;
	if (!err)
		adopt(shard, group, chunk);
	return err;
}

int slab_add_chunk(struct shard *shard)
{
	struct index *index = shard->index;
	int err = shard->slab.chunks < CHUNKS_MAX ? 0 : -EAGAIN;

	if (!err)
		err = heap_reserve(&shard->timers.heap, (shard->slab.chunks + 1) * CHUNK_SLOTS);
	if (err || take_over_one_of(shard, index->released, false))
		return err;
	err = map_new(shard);
	if (err && (take_over_one_of(shard, index->released, true) ||
		    take_over_one_of(shard, index->retained, true)))
		return 0;
	return err;
}
