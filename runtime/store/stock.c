/* SPDX-License-Identifier: MIT */
#include "store/stock.h"

#define ALL_FREE UINT64_MAX
/* One bit for each cache line of slots, and of their 4-byte fields. */
#define EVERY_2ND (ALL_FREE / 3)
#define EVERY_16TH (ALL_FREE / 0xffff)

/* A chunk with no more slots in use than this is about to become empty. */
#define FEW_SLOTS 256

/* A word with fewer free slots than this is passed over, which can waste an eighth of them. */
#define WORTHWHILE_SLOTS 8

/* For the stats: what a chunk's tasks take up, with their heap entries. */
#define PLAIN_BYTES (offsetof(struct chunk, behind) + CHUNK_SLOTS * sizeof(struct entry))
#define EXTRA_BYTES (CHUNK_SLOTS * (sizeof(chime_done_fn) + sizeof(struct extra)))

/* To its present stock, which the caller's may no longer be. Pairs with add_chunk(). */
static void announce_chunk(struct chunk *chunk)
{
	struct stock *stock = atomic_load(&chunk->stock);

	atomic_fetch_or(&stock->free_chunks[chunk->number / 64], BIT(chunk->number % 64));
}

static void announce_words(struct chunk *chunk, uint64_t words)
{
	racy_point();
	/* Pairs with take_from_any(): it sees these words, or we set the bit after it cleared it.
	 */
	if (!atomic_fetch_or(&chunk->free_words, words))
		announce_chunk(chunk);
}

/* Taking slots back one by one, as fast as the workers free them, would fight over every line. */
static bool is_worth_taking(struct stock *stock, uint64_t free)
{
	if (unlikely(atomic_load(&stock->is_scarce)))
		return free;
	for (int i = 1; i < WORTHWHILE_SLOTS; i++)
		free &= free - 1;
	return free;
}

/* Takes the words from the first on while they are all free, and returns how many it took. */
static uint32_t hold_whole_words(struct chunk *chunk)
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
static void free_whole_words(struct chunk *chunk, uint32_t count)
{
	if (!count)
		return;
	for (uint32_t word = 0; word < count; word++)
		atomic_store(&chunk->free[word], ALL_FREE);
	announce_words(chunk, ALL_FREE >> (CHUNK_WORDS - count));
}

/* ---- Taking ---- */

static uint64_t take_from_word(_Atomic uint64_t *word, bool all)
{
	uint64_t seen = atomic_load(word);

	while (seen && !atomic_compare_exchange_weak(word, &seen, all ? 0 : seen & (seen - 1)))
		;
	return all ? seen : seen & -seen;
}

/* A shard that has outgrown one chunk will fill the next, and one call is cheaper than 44 faults.
 */
static void bring_in(struct stock *stock, struct chunk *chunk)
{
	if (!atomic_exchange(&chunk->resident, true) &&
	    atomic_fetch_add(&stock->bytes, PLAIN_BYTES) >= PLAIN_BYTES)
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

/* [the index's lock] Takes all the slots of a chunk that is unused since it gave its memory back.
 */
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
	for (uint64_t bits = haul->bits & EVERY_2ND; bits; bits &= bits - 1)
		__builtin_prefetch(haul->base + lowest_bit(bits), 1);
	for (uint64_t bits = haul->bits & EVERY_16TH; bits; bits &= bits - 1) {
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

/* ---- Giving back ---- */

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
