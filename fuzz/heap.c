/* SPDX-License-Identifier: MIT */
/* The heap against a sorted array, with removal by the index that is kept for each slot. */
#include "shards/heap.h"

#include <stdlib.h>
#include <string.h>

#include "fuzz.h"
#include "slots/index.h"

/* Enough to reach the third segment, and to give its memory back. */
#define CHUNKS 6
#define CAPACITY (CHUNKS * CHUNK_SLOTS)

/* Roughly in pushes. It keeps one input from taking seconds. */
#define MOST_WORK (2 * CAPACITY)

#define SCATTER_BASE (1 << 20)
#define SCATTER_RANGE (1 << 14)

struct item {
	int64_t key;
	uint64_t sequence; /* never wraps, unlike the heap's */
	uint32_t number;
};

static struct index slots;
static struct heap heap;

/* Latest first, so that the usual removal, of the top, moves nothing. */
static struct item sorted[CAPACITY];
static uint32_t count;

/* The slot numbers from @count up to @numbers_used are free again. */
static uint32_t numbers[CAPACITY];
static uint32_t numbers_used;
static uint64_t next_sequence;
static uint32_t work;
static unsigned short scatter[3];

/* ---- The array ----------------------------------------------------------- */

static uint32_t count_later(int64_t key)
{
	uint32_t low = 0;

	for (uint32_t high = count; low < high;) {
		uint32_t middle = (low + high) / 2;

		if (sorted[middle].key > key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* It has the newest sequence number, and so goes ahead of its equals in the array. */
static struct heap_entry array_insert(int64_t key, uint32_t number)
{
	uint32_t at = count_later(key);

	work += (count - at) / 256;
	memmove(&sorted[at + 1], &sorted[at], (count++ - at) * sizeof(sorted[0]));
	sorted[at] = (struct item){ key, next_sequence++, number };
	return heap_entry_make(key, sorted[at].sequence, index_slot(&slots, number));
}

static uint32_t array_remove(uint32_t at)
{
	uint32_t number = sorted[at].number;

	count--;
	work += (count - at) / 256;
	memmove(&sorted[at], &sorted[at + 1], (count - at) * sizeof(sorted[0]));
	return number;
}

/* ---- Checks -------------------------------------------------------------- */

static void check_top(void)
{
	require_equal(heap.size, count);
	require_equal(heap_first(&heap), count ? sorted[count - 1].key : CHIME_FOREVER);
	require_equal(heap_second(&heap), count > 1 ? sorted[count - 2].key : CHIME_FOREVER);
	if (!count)
		return;
	require_equal(slot_number(heap_top(&heap)->slot), sorted[count - 1].number);
	require_equal(heap_entry_sequence(heap_top(&heap)),
		      sorted[count - 1].sequence % BIT(SEQUENCE_BITS));
}

static bool contains(uint32_t number)
{
	return heap_contains(&heap, index_slot(&slots, number));
}

/* The slots that have left keep their old indexes, which now lead to other entries or to none. */
static void check_members(void)
{
	for (uint32_t i = 0; i < count; i++)
		require(contains(sorted[i].number), "slot %u is missing", sorted[i].number);
	for (uint32_t i = count; i < numbers_used; i++)
		require(!contains(numbers[i]), "slot %u is still there", numbers[i]);
	work += numbers_used / 4;
}

/* ---- Moves --------------------------------------------------------------- */

static int64_t pick_key(void)
{
	static const int64_t bases[] = { 0, 0, 0, 1 << 20, INT64_C(1) << 40, CHIME_FOREVER - 255 };
	int64_t base = SCRIPT_PICK(bases);

	return base + script_below(256);
}

static uint32_t pick_item(void)
{
	uint16_t at;

	script_read(&at, sizeof(at));
	return at % count;
}

static void push(int64_t key)
{
	uint32_t number;

	if (count == CAPACITY)
		return;
	if (count == numbers_used)
		numbers[numbers_used++] = count % CHUNKS * CHUNK_SLOTS + count / CHUNKS;
	number = numbers[count];
	require_equal(heap_reserve(&heap, count + 1), 0);
	heap_push(&heap, array_insert(key, number));
	check_top();
	work++;
}

static void forget(uint32_t at)
{
	uint32_t number = array_remove(at);

	numbers[count] = number;
	check_top();
}

static void remove_at(uint32_t at)
{
	heap_remove(&heap, index_slot(&slots, sorted[at].number));
	forget(at);
	require(!contains(numbers[count]), "slot %u is still there", numbers[count]);
}

/* The slot that was freed last is the next to be used. */
static void replace_at(uint32_t at)
{
	remove_at(at);
	push(pick_key());
}

/* Keys by the thousand, for one byte of the script. Some are equal. */
static int64_t scattered_key(void)
{
	return SCATTER_BASE - SCATTER_RANGE / 2 + nrand48(scatter) % SCATTER_RANGE;
}

/* In a large array most go near the end, as one in the middle would move half of it. */
static void push_many(uint32_t many)
{
	int64_t key = SCATTER_BASE;

	for (; many > 0 && work < MOST_WORK; many--) {
		key -= nrand48(scatter) % 2;
		push(many % 64 && count > 1000 ? key - nrand48(scatter) % 16 : scattered_key());
	}
}

static void expire_many(uint32_t many, unsigned int put_back_in_four)
{
	for (; many > 0 && count; many--, work++) {
		heap_pop(&heap);
		forget(count - 1);
		if (nrand48(scatter) % 4 < put_back_in_four)
			push(scattered_key());
	}
}

static void fill(void)
{
	push_many(1U << (script_one_in(32) ? 11 + script_below(5) : script_below(10)));
}

static void expire(void)
{
	uint32_t many = 1U << script_below(13);

	expire_many(many, script_below(5));
}

static void make_move(void)
{
	unsigned int move = script_below(64);

	if (move == 63)
		fill();
	else if (move == 62)
		expire();
	else if (move >= 60)
		check_members();
	else if (move < 32 || !count)
		push(pick_key());
	else if (move < 40)
		expire_many(1, script_below(4));
	else if (move < 50)
		remove_at(pick_item());
	else
		replace_at(pick_item());
}

/* The heap only notes its indexes in the slots, so one set of them serves for all inputs. */
static void make_slots(void)
{
	struct chunk *chunk;

	require_equal(index_init(&slots), 0);
	for (int i = 0; i < CHUNKS; i++)
		require_equal(index_add_chunk(&slots, &chunk), 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!slots.serial)
		make_slots();
	script_open(data, size);
	heap = (struct heap){ 0 };
	numbers_used = 0;
	/* So that the sequence numbers soon wrap. */
	next_sequence = BIT(SEQUENCE_BITS) - script_below(256);
	work = 0;
	script_read(scatter, sizeof(scatter));

	while (!script_over() && work < MOST_WORK)
		make_move();
	expire_many(count, 0);
	require_equal(heap_bytes(&heap), 0);
	heap_destroy(&heap);
	return 0;
}
