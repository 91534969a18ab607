/* SPDX-License-Identifier: MIT */
/* See slab.h. To hold a chunk is to have taken all its slots, so that nobody else can use one. */
#include "shards/slab.h"

#include <errno.h>
#include <stdlib.h>

#include "shards/shard.h"

/* ---- The bitmaps ---- */

#define ALL_FREE UINT64_MAX

/* A word with fewer free slots than this is passed over, which can waste an eighth of them. */
#define WORTHWHILE_SLOTS 8

static struct slab *slab_of(struct chunk *chunk)
{
	return &atomic_load(&chunk->shard)->slab;
}

static void chunk_set_add(_Atomic uint64_t *set, struct chunk *chunk)
{
	atomic_fetch_or(&set[chunk->number / 64], BIT(chunk->number % 64));
}

/* Tells the slab that has the chunk now, which may not be the caller's. Pairs with adopt(). */
static void announce_chunk(struct chunk *chunk)
{
	chunk_set_add(slab_of(chunk)->free_chunks, chunk);
}

static void announce_words(struct chunk *chunk, uint64_t words)
{
	racy_point();
	/* Pairs with take_from_any(): it sees these words, or we set its bit again. */
	if (!atomic_fetch_or(&chunk->free_words, words))
		announce_chunk(chunk);
}

/* Taking each slot as soon as a worker frees it would bounce its cache line between the two. */
static bool is_worth_taking(struct slab *slab, uint64_t free)
{
	if (unlikely(atomic_load(&slab->is_scarce)))
		return free;
	for (int i = 1; i < WORTHWHILE_SLOTS; i++)
		free &= free - 1;
	return free;
}

/* Makes the first @count words all free. The caller has all their slots. */
static void free_whole_words(struct chunk *chunk, uint32_t count)
{
	if (!count)
		return;
	for (uint32_t word = 0; word < count; word++)
		atomic_store(&chunk->free[word], ALL_FREE);
	announce_words(chunk, ALL_FREE >> (CHUNK_WORDS - count));
}

/* ---- A chunk's memory ---- */

#define SLOT_BYTES offsetof(struct chunk, inbox_next)

static uint64_t bytes_of(uint32_t parts)
{
	return (parts & PART_SLOTS ? SLOT_BYTES : 0) +
	       (parts & PART_QUEUE ? CHUNK_SLOTS * 2 * sizeof(uint32_t) : 0) +
	       (parts & PART_DONE ? CHUNK_SLOTS * sizeof(chime_done_fn) : 0) +
	       (parts & PART_EXTRA ? CHUNK_SLOTS * sizeof(struct extra) : 0) +
	       (parts & PART_HISTORY ? CHUNK_SLOTS * sizeof(struct history) : 0) +
	       (parts & PART_NODES ? side_size(SIDE_NODES) : 0) +
	       (parts & PART_NAMES ? side_size(SIDE_NAMES) : 0);
}

bool slab_count_part(struct chunk *chunk, enum chunk_part part)
{
	if (atomic_fetch_or(&chunk->parts, part) & part)
		return false;
	atomic_fetch_add(&slab_of(chunk)->bytes, bytes_of(part));
	return true;
}

bool slab_add_side(struct chunk *chunk, enum side side)
{
	void *none = NULL, *mapped;

	if (!atomic_load(&chunk->sides[side])) {
		mapped = pages_map(side_size(side));
		if (!mapped)
			return false;
		if (!atomic_compare_exchange_strong(&chunk->sides[side], &none, mapped))
			pages_unmap(mapped, side_size(side));
	}
	slab_count_part(chunk, side_part(side));
	return true;
}

/*
 * For a caller that has taken some of the chunk's slots. A shard that has outgrown one chunk will
 * fill the next, so its pages are brought in by one call rather than 37 faults.
 */
static void chunk_bring_in(struct chunk *chunk)
{
	if (!(atomic_load(&chunk->parts) & PART_SLOTS) && slab_count_part(chunk, PART_SLOTS) &&
	    atomic_fetch_add(&slab_of(chunk)->resident, 1))
		pages_populate(chunk, offsetof(struct chunk, heap_index));
}

static bool chunk_hold_if_empty(struct chunk *chunk)
{
	uint32_t held = 0;
	uint64_t expected = ALL_FREE;

	while (held < CHUNK_WORDS &&
	       atomic_compare_exchange_strong(&chunk->free[held], &expected, 0))
		held++;
	racy_point();
	if (held < CHUNK_WORDS)
		free_whole_words(chunk, held);
	return held == CHUNK_WORDS;
}

static uint32_t highest_generation(struct chunk *chunk)
{
	uint32_t highest = chunk->base_generation;

	for (uint32_t i = 0; i < CHUNK_SLOTS; i++) {
		uint32_t generation = generation_of(task_state(&chunk->slots[i]));

		highest = generation > highest ? generation : highest;
	}
	return highest;
}

/*
 * Gives back the pages of a chunk that is held. Its slots then all go on from the highest
 * generation among them, which wastes the others' unused ones. So a chunk keeps its pages once half
 * of a slot's generations are used.
 */
static void chunk_release_pages(struct chunk *chunk)
{
	uint32_t highest;

	if (!atomic_load(&chunk->parts))
		return;
	highest = highest_generation(chunk);
	if (highest > GENERATION_MAX / 2)
		return;
	chunk->base_generation = highest;
	if (!pages_release(chunk, offsetof(struct chunk, shard)))
		return;
	for (enum side side = 0; side < SIDES; side++)
		if (atomic_load(&chunk->parts) & side_part(side))
			pages_release(atomic_load(&chunk->sides[side]), side_size(side));
	atomic_fetch_sub(&slab_of(chunk)->resident, 1);
	atomic_fetch_sub(&slab_of(chunk)->bytes, bytes_of(atomic_exchange(&chunk->parts, 0)));
}

/* ---- Freeing slots, and noticing the chunks that they leave empty ---- */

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

/* Returns false for a small slab, whose pages are not worth a later wake-up. */
static bool put_off_trim(struct slab *slab)
{
	if (atomic_load(&slab->resident) <= 3)
		return false;
	if (!atomic_load(&slab->needs_trim))
		atomic_store(&slab->needs_trim, true);
	return true;
}

void slab_free_mask(struct slot_mask *mask)
{
	struct chunk *chunk;
	struct shard *shard;
	uint64_t free;
	uint32_t word;

	if (!mask->bits)
		return;
	chunk = chunk_of(mask->base);
	shard = shard_of(mask->base);
	word = slot_offset(mask->base) / 64;
	/* Pairs with take_from_chunk(). The bits are clear, so adding them sets them. */
	free = atomic_fetch_add(&chunk->free[word], mask->bits) | mask->bits;
	mask->bits = 0;
	if (!(atomic_load(&chunk->free_words) & BIT(word)) && is_worth_taking(&shard->slab, free))
		announce_words(chunk, BIT(word));
	if (free == ALL_FREE && !(mask->keeps_memory && put_off_trim(&shard->slab)))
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

/* ---- Finding a slab one more chunk, under the index's lock ---- */

/* The shard's bundle for the chunk @number, made if need be. NULL if there is no memory. */
static struct bundle *bounds_bundle_for(struct bounds *bounds, uint32_t number)
{
	struct bundle *bundle = atomic_load(&bounds->bundles);

	while (bundle && bundle->number != number / BUNDLE_CHUNKS)
		bundle = bundle->next;
	if (bundle)
		return bundle;
	bundle = calloc(1, sizeof(*bundle));
	if (!bundle)
		return NULL;
	bundle->number = number / BUNDLE_CHUNKS;
	bundle->next = atomic_load(&bounds->bundles);
	atomic_store(&bounds->bundles, bundle);
	return bundle;
}

void slab_destroy(struct shard *shard)
{
	struct bundle *bundle = atomic_load(&shard->timers.bounds.bundles), *next;

	for (; bundle; bundle = next) {
		next = bundle->next;
		free(bundle);
	}
}

static void bounds_link(struct bundle *bundle, struct chunk *chunk)
{
	uint32_t place = chunk->number % BUNDLE_CHUNKS;

	if (!bundle->chunks[place])
		bundle->chunks[place] = chunk;
	atomic_store(&chunk->bundle, bundle);
	atomic_fetch_or(&bundle->linked, BIT(place));
}

/* A pass that is in progress may still be in the chunk. */
static void bounds_unlink(struct chunk *chunk)
{
	atomic_fetch_and(&atomic_load(&chunk->bundle)->linked, ~BIT(chunk->number % BUNDLE_CHUNKS));
}

/* For a chunk that is held. */
static void adopt(struct shard *shard, struct bundle *bundle, struct chunk *chunk)
{
	shard->slab.chunks++;
	atomic_store(&shard->slab.is_scarce, false);
	bounds_link(bundle, chunk);
	atomic_store(&chunk->shard, shard);
	free_whole_words(chunk, CHUNK_WORDS);
	/* Pairs with announce_chunk(), which may have told only the slab that it came from. */
	announce_chunk(chunk);
}

/*
 * Takes a chunk that is held out of its shard. A pass over that shard's bounds may still be in the
 * chunk, and would clear the next shard's leaves. So the lock must be seen free after the unlink.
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
		bounds_link(atomic_load(&chunk->bundle), chunk);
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
	struct bundle *bundle;
	enum takeover result;

	if (!chunk_hold_if_empty(chunk))
		return IN_USE;
	if (last_resort)
		chunk_release_pages(chunk);
	result = atomic_load(&chunk->parts) ? IN_USE : LATER;
	if (result == LATER && (bundle = bounds_bundle_for(&shard->timers.bounds, chunk->number)) &&
	    detach(chunk, last_resort)) {
		adopt(shard, bundle, chunk);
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
	struct bundle *bundle;
	struct chunk *chunk;
	int err;

	if (number == CHUNKS_MAX)
		return -EAGAIN;
	bundle = bounds_bundle_for(&shard->timers.bounds, number);
	err = bundle ? index_add_chunk(shard->index, &chunk) : -ENOMEM;
	if (!err)
		adopt(shard, bundle, chunk);
	return err;
}

/* Gives the shard a chunk that is empty, or a new one. */
static int slab_add_chunk(struct shard *shard)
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

/* ---- Taking slots ---- */

/* One bit for each cache line of slots, and of their 4-byte fields. */
#define EVERY_2ND (ALL_FREE / 3)
#define EVERY_16TH (ALL_FREE / 0xffff)

/* From here on, @all asks for all of a word's free slots, and not just for one. */
static uint64_t take_from_word(_Atomic uint64_t *word, bool all)
{
	uint64_t seen = atomic_load(word);

	while (seen && !atomic_compare_exchange_weak(word, &seen, all ? 0 : seen & (seen - 1)))
		;
	return all ? seen : seen & -seen;
}

static bool take_from_chunk(struct shard *shard, struct chunk *chunk, bool all,
			    struct slot_mask *mask)
{
	uint64_t words;

	while (atomic_load(&chunk->shard) == shard && (words = atomic_load(&chunk->free_words))) {
		uint32_t word = lowest_bit(words);

		racy_point();
		mask->base = &chunk->slots[word * 64];
		mask->bits = !all || is_worth_taking(&shard->slab, atomic_load(&chunk->free[word]))
				     ? take_from_word(&chunk->free[word], all)
				     : 0;
		/* Only now that we have some of its slots can the chunk not move. */
		if (mask->bits && atomic_load(&chunk->shard) != shard) {
			slab_free_mask(mask);
			return false;
		}
		if (mask->bits) {
			raise_to(&chunk->branches_used,
				 word * 64 / (LEAF_SLOTS * BRANCH_LEAVES) + 1);
			chunk_bring_in(chunk);
			return true;
		}
		/* Pairs with slab_free_mask(): we see its slot, or it sets this bit again. */
		atomic_fetch_and(&chunk->free_words, ~BIT(word));
		racy_point();
		if (is_worth_taking(slab_of(chunk), atomic_load(&chunk->free[word])))
			announce_words(chunk, BIT(word));
	}
	return false;
}

static bool take_from_any(struct shard *shard, bool all, struct slot_mask *mask)
{
	uint32_t count = atomic_load(&shard->index->count);
	struct slab *slab = &shard->slab;

	for (uint32_t i = 0; i * 64 < count; i++) {
		uint64_t chunks;

		while ((chunks = atomic_load(&slab->free_chunks[i]))) {
			struct chunk *chunk =
				index_chunk(shard->index, i * 64 + lowest_bit(chunks));

			if (take_from_chunk(shard, chunk, all, mask)) {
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
	struct bundle *bundle = atomic_load(&shard->timers.bounds.bundles);

	atomic_store(&shard->slab.is_scarce, true);
	for (; bundle; bundle = bundle->next)
		for (uint64_t bits = atomic_load(&bundle->linked); bits; bits &= bits - 1)
			announce_words(bundle->chunks[lowest_bit(bits)], ALL_FREE);
}

static int take(struct shard *shard, bool all, struct slot_mask *mask)
{
	struct chunk *current = atomic_load(&shard->slab.current);
	int err = 0;

	if ((current && take_from_chunk(shard, current, all, mask)) ||
	    take_from_any(shard, all, mask))
		return 0;
	pthread_mutex_lock(&shard->index->lock);
	while (!err && !take_from_any(shard, all, mask))
		err = slab_add_chunk(shard);
	if (err && !atomic_load(&shard->slab.is_scarce)) {
		announce_every_word(shard);
		err = take_from_any(shard, all, mask) ? 0 : err;
	}
	pthread_mutex_unlock(&shard->index->lock);
	return err;
}

/* The workers had these lines last. Fetched together, they cost one wait rather than one each. */
static void prefetch_slots(const struct slot_mask *mask)
{
	uint64_t any = mask->bits | mask->bits >> 1;
	bool queues = atomic_load(&chunk_of(mask->base)->parts) & PART_QUEUE;

	for (uint64_t bits = any & EVERY_2ND; bits; bits &= bits - 1)
		__builtin_prefetch(mask->base + lowest_bit(bits), 1);
	for (uint32_t span = 2; span < 16; span *= 2)
		any |= any >> span;
	for (uint64_t bits = any & EVERY_16TH; bits; bits &= bits - 1) {
		struct slot *slot = mask->base + lowest_bit(bits);

		__builtin_prefetch(&slot_field(slot, sequence), 1);
		if (queues)
			__builtin_prefetch(&slot_field(slot, queue_prev), 1);
	}
}

int slab_refill(struct shard *shard)
{
	int err = take(shard, true, &shard->slab.in_hand);

	if (!err)
		prefetch_slots(&shard->slab.in_hand);
	return err;
}

int slab_alloc_as_non_owner(struct shard *shard, struct slot **slot)
{
	struct slot_mask mask = { 0 };
	int err = take(shard, false, &mask);

	if (!err)
		*slot = mask.base + lowest_bit(mask.bits);
	return err;
}
