/* SPDX-License-Identifier: MIT */
/* Taking slots from a stock, and finding it more chunks. */
#include "store/freemap.h"
#include "store/latch.h"

/* One bit for each cache line of slots, and of their 4-byte fields. */
#define EVERY_2ND (ALL_FREE / 3)
#define EVERY_16TH (ALL_FREE / 0xffff)

static uint64_t take_from_word(_Atomic uint64_t *word, bool all)
{
	uint64_t seen = atomic_load(word);

	while (seen && !atomic_compare_exchange_weak(word, &seen, all ? 0 : seen & (seen - 1)))
		;
	return all ? seen : seen & -seen;
}

static void bring_in(struct stock *stock, struct chunk *chunk)
{
	uint64_t bytes;

	if (atomic_exchange(&chunk->resident, true))
		return;
	bytes = atomic_fetch_add(&stock->bytes, PLAIN_BYTES) + PLAIN_BYTES;
	atomic_store(&chunk->has_latches, bytes > CHIME_UNLATCHED_CHUNKS * PLAIN_BYTES);
	/* A shard that has outgrown one chunk will fill the next, and one call beats 44 faults. */
	if (bytes > PLAIN_BYTES)
		pages_populate(chunk, offsetof(struct chunk, behind));
}

static bool take_from_chunk(struct stock *stock, struct chunk *chunk, bool all, struct haul *haul)
{
	uint64_t words;

	while (atomic_load(&chunk->stock) == stock && (words = atomic_load(&chunk->free_words))) {
		uint32_t word = lowest_bit(words);

		racy_point();
		haul->base = &chunk->slots[word * 64];
		haul->bits = !all || is_worth_taking(stock, atomic_load(&chunk->free[word]))
				     ? take_from_word(&chunk->free[word], all)
				     : 0;
		/* Only now that we have some of its slots can the chunk not move. */
		if (haul->bits && atomic_load(&chunk->stock) != stock) {
			stock_give_all(atomic_load(&chunk->stock), haul);
			return false;
		}
		if (haul->bits) {
			if (!atomic_load(&chunk->resident))
				bring_in(stock, chunk);
			return true;
		}
		/* Pairs with stock_give_all(): we see its slot, or it sets this bit again. */
		atomic_fetch_and(&chunk->free_words, ~BIT(word));
		racy_point();
		if (is_worth_taking(stock, atomic_load(&chunk->free[word])))
			announce_words(chunk, BIT(word));
	}
	return false;
}

static bool take_from_any(struct stock *stock, bool all, struct haul *haul)
{
	uint32_t count = atomic_load(&stock->index->count);

	for (uint32_t i = 0; i * 64 < count; i++) {
		uint64_t chunks;

		while ((chunks = atomic_load(&stock->free_chunks[i]))) {
			struct chunk *chunk =
				index_chunk(stock->index, i * 64 + lowest_bit(chunks));

			if (take_from_chunk(stock, chunk, all, haul)) {
				atomic_store(&stock->current, chunk);
				atomic_store(&chunk->emptying, false);
				return true;
			}
			/* Pairs with announce_words(). */
			atomic_fetch_and(&stock->free_chunks[i], ~BIT(lowest_bit(chunks)));
			racy_point();
			if (atomic_load(&chunk->free_words))
				announce_chunk(chunk);
		}
	}
	return false;
}

/* [the index's lock] Takes all the slots of a chunk not used since it gave its memory back. */
static struct chunk *take_vacated_chunk(struct index *index)
{
	for (uint32_t i = 0; i * 64 < atomic_load(&index->count); i++) {
		uint64_t chunks;

		while ((chunks = atomic_load(&index->vacated[i]))) {
			struct chunk *chunk = index_chunk(index, i * 64 + lowest_bit(chunks));
			uint32_t held;

			atomic_fetch_and(&index->vacated[i], ~BIT(lowest_bit(chunks)));
			held = hold_whole_words(chunk);
			if (held == CHUNK_WORDS && !atomic_load(&chunk->resident)) {
				atomic_load(&chunk->stock)->chunks--;
				return chunk;
			}
			free_whole_words(chunk, held);
		}
	}
	return NULL;
}

static int add_chunk(struct stock *stock)
{
	struct chunk *chunk = NULL;
	int err = 0;

	if (stock->chunks < CHUNKS_MAX)
		err = heap_reserve(stock->heap, (stock->chunks + 1) * CHUNK_SLOTS);
	if (!err)
		chunk = take_vacated_chunk(stock->index);
	if (!err && !chunk)
		err = index_add_chunk(stock->index, &chunk);
	if (err)
		return err;
	stock->chunks++;
	atomic_store(&stock->is_scarce, false);
	atomic_store(&chunk->shard, stock->shard);
	atomic_store(&chunk->owner, stock->owner);
	atomic_store(&chunk->stock, stock);
	free_whole_words(chunk, CHUNK_WORDS);
	/* Pairs with announce_chunk(), which may have told only the stock that it came from. */
	announce_chunk(chunk);
	return 0;
}

/* With no more memory to be had, every slot counts. Pairs with is_worth_taking(). */
static void announce_every_word(struct stock *stock)
{
	atomic_store(&stock->is_scarce, true);
	for (uint32_t number = 0; number < atomic_load(&stock->index->count); number++) {
		struct chunk *chunk = index_chunk(stock->index, number);

		if (atomic_load(&chunk->stock) == stock)
			announce_words(chunk, ALL_FREE);
	}
}

static int take(struct stock *stock, bool all, struct haul *haul)
{
	struct chunk *current = atomic_load(&stock->current);
	int err = 0;

	if ((current && take_from_chunk(stock, current, all, haul)) ||
	    take_from_any(stock, all, haul))
		return 0;
	pthread_mutex_lock(&stock->index->lock);
	while (!err && !take_from_any(stock, all, haul))
		err = add_chunk(stock);
	if (err && !atomic_load(&stock->is_scarce)) {
		announce_every_word(stock);
		err = take_from_any(stock, all, haul) ? 0 : err;
	}
	pthread_mutex_unlock(&stock->index->lock);
	return err;
}

/* The workers had these lines last. Fetched together, they cost one wait rather than one each. */
static void prefetch_haul(const struct haul *haul)
{
	uint64_t any = haul->bits | haul->bits >> 1;

	for (uint64_t bits = any & EVERY_2ND; bits; bits &= bits - 1)
		__builtin_prefetch(haul->base + lowest_bit(bits), 1);
	for (uint32_t span = 2; span < 16; span *= 2)
		any |= any >> span;
	for (uint64_t bits = any & EVERY_16TH; bits; bits &= bits - 1) {
		struct slot *slot = haul->base + lowest_bit(bits);

		__builtin_prefetch(&slot_field(slot, ticket), 1);
		__builtin_prefetch(&slot_field(slot, next), 1);
		__builtin_prefetch(&slot_field(slot, place), 1);
		__builtin_prefetch(&slot_field(slot, behind), 1);
	}
}

int stock_refill(struct stock *stock)
{
	int err = take(stock, true, &stock->batch);

	if (!err)
		prefetch_haul(&stock->batch);
	return err;
}

int stock_take_as_guest(struct stock *stock, struct slot **slot)
{
	struct haul haul = { 0 };
	int err = take(stock, false, &haul);

	if (!err)
		*slot = haul.base + lowest_bit(haul.bits);
	return err;
}

void stock_note_extras(struct stock *stock, struct chunk *chunk)
{
	if (!atomic_load(&chunk->has_extras) && !atomic_exchange(&chunk->has_extras, true))
		atomic_fetch_add(&stock->bytes, EXTRA_BYTES);
}
