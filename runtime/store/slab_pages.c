/* SPDX-License-Identifier: MIT */
/* A chunk's memory: counting it as it comes into use, and giving it back to the system. */
#include "store/freemap.h"

#define SLOT_BYTES offsetof(struct chunk, inbox_next)

static uint64_t bytes_of(uint32_t parts)
{
	return (parts & PART_SLOTS ? SLOT_BYTES : 0) +
	       (parts & PART_QUEUE ? CHUNK_SLOTS * 2 * sizeof(uint32_t) : 0) +
	       (parts & PART_DONE ? CHUNK_SLOTS * sizeof(chime_done_fn) : 0) +
	       (parts & PART_EXTRA ? CHUNK_SLOTS * sizeof(struct extra) : 0) +
	       (parts & PART_NODES ? CHUNK_NODES_SIZE : 0);
}

bool slab_count_part(struct chunk *chunk, enum chunk_part part)
{
	if (atomic_fetch_or(&chunk->parts, part) & part)
		return false;
	atomic_fetch_add(&slab_of(chunk)->bytes, bytes_of(part));
	return true;
}

bool slab_add_nodes(struct chunk *chunk)
{
	struct node *none = NULL, *nodes;

	if (!atomic_load(&chunk->nodes)) {
		nodes = pages_map(CHUNK_NODES_SIZE);
		if (!nodes)
			return false;
		if (!atomic_compare_exchange_strong(&chunk->nodes, &none, nodes))
			pages_unmap(nodes, CHUNK_NODES_SIZE);
	}
	slab_count_part(chunk, PART_NODES);
	return true;
}

/* A shard that has outgrown one chunk will fill the next, and one call beats 37 faults. */
void chunk_bring_in(struct chunk *chunk)
{
	if (!(atomic_load(&chunk->parts) & PART_SLOTS) && slab_count_part(chunk, PART_SLOTS) &&
	    atomic_fetch_add(&slab_of(chunk)->resident, 1))
		pages_populate(chunk, offsetof(struct chunk, heap_index));
}

bool chunk_hold_if_empty(struct chunk *chunk)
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
	uint32_t highest = chunk->floor;

	for (uint32_t i = 0; i < CHUNK_SLOTS; i++) {
		uint32_t generation = generation_of(task_state(&chunk->slots[i]));

		highest = generation > highest ? generation : highest;
	}
	return highest;
}

/*
 * Zeroed slots all go on from the highest generation among them, which wastes the others' unused
 * ones. So a chunk that is half worn keeps its memory instead.
 */
void chunk_release_pages(struct chunk *chunk)
{
	uint32_t highest;

	if (!atomic_load(&chunk->parts))
		return;
	highest = highest_generation(chunk);
	if (highest > GENERATION_MAX / 2)
		return;
	chunk->floor = highest;
	if (!pages_release(chunk, offsetof(struct chunk, shard)))
		return;
	if (atomic_load(&chunk->parts) & PART_NODES)
		pages_release(atomic_load(&chunk->nodes), CHUNK_NODES_SIZE);
	atomic_fetch_sub(&slab_of(chunk)->resident, 1);
	atomic_fetch_sub(&slab_of(chunk)->bytes, bytes_of(atomic_exchange(&chunk->parts, 0)));
}
