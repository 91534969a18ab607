/* SPDX-License-Identifier: MIT */
/*
 * The index against a list of its chunks: any id leads to the right slot or to none, while the
 * directory grows. There are two, made and destroyed at will, to test the cache of recent lookups.
 */
#include "slots/index.h"

#include "fuzz.h"

/* The directory is outgrown three times. */
#define MOST_CHUNKS 70

struct subject {
	struct index index;
	struct chunk *chunks[MOST_CHUNKS];
	uint32_t count;
};

static void begin(struct subject *subject)
{
	subject->count = 0;
	require_equal(index_init(&subject->index), 0);
}

static void add_chunks(struct subject *subject, unsigned int many)
{
	for (; many > 0 && subject->count < MOST_CHUNKS; many--) {
		struct chunk **chunk = &subject->chunks[subject->count];

		require_equal(index_add_chunk(&subject->index, chunk), 0);
		require_equal((*chunk)->number, subject->count++);
	}
}

/* Any bits at all, but mostly with a chunk's number that is in use or nearly so. */
static chime_id pick_id(const struct subject *subject)
{
	uint64_t id;

	script_read(&id, sizeof(id));
	if (!script_one_in(4)) {
		id &= ~((uint64_t)(CHUNKS_MAX - 1) << CHUNK_BITS);
		id |= (uint64_t)script_below(subject->count + 2) << CHUNK_BITS;
	}
	return (chime_id)id;
}

static void find(struct subject *subject, chime_id id)
{
	uint32_t number = (uint64_t)id % CHIME_TASKS_MAX;
	struct slot *slot = index_find(&subject->index, id);
	uint64_t state = (uint64_t)id >> SLOT_NUMBER_BITS << TASK_GENERATION_SHIFT | STAGE_PENDING;

	if (number / CHUNK_SLOTS >= subject->count) {
		require(!slot, "id %" PRId64 " leads to a chunk that does not exist", id);
		return;
	}
	require(slot == &subject->chunks[number / CHUNK_SLOTS]->slots[number % CHUNK_SLOTS],
		"id %" PRId64 " leads to the wrong slot", id);
	require_equal(slot_number(slot), number);
	require(slot == index_slot(&subject->index, number), "index_slot() disagrees");

	/* An unused slot holds no id, and one in use only its own: not one with more bits set. */
	require(!state_holds(atomic_load(&slot->state), id), "an unused slot holds an id");
	require_equal(state_holds(state, id), id_from(state, number) == id);
}

static void make_move(struct subject *subject)
{
	unsigned int move = script_below(16);

	if (move < 11) {
		find(subject, pick_id(subject));
	} else if (move < 14) {
		add_chunks(subject, 1U << script_below(6));
	} else if (move < 15) {
		index_reclaim(&subject->index);
	} else {
		index_destroy(&subject->index);
		begin(subject);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct subject subjects[2];

	script_open(data, size);
	begin(&subjects[0]);
	begin(&subjects[1]);
	while (!script_over())
		make_move(&SCRIPT_PICK(subjects));
	index_destroy(&subjects[0].index);
	index_destroy(&subjects[1].index);
	return 0;
}
