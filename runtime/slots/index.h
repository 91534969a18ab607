/* SPDX-License-Identifier: MIT */
/*
 * The index leads from an id, or a slot's number, to the slot. It is a directory of chunks that is
 * read under RCU, and replaced by a larger copy when it fills up. A chunk never moves or leaves it.
 */
#pragma once

#include <pthread.h>

#include "slots/chunk.h"

struct index {
	uint64_t serial; /* [fixed] never used by another index; a multiple of CHUNKS_MAX */
	uint32_t first_generation; /* [fixed] at random, so that two pools issue different ids */
	_Atomic(struct directory *) directory; /* [any] reads under RCU; [lock] replaces */
	_Atomic uint32_t count;		       /* [any] reads; [lock] writes */
	pthread_mutex_t lock;		       /* taken only to get memory */
	struct directory *outgrown;	       /* [lock] */

	/* [any] sets; [lock] clears. Chunks that were empty, and so may be had by another shard. */
	_Atomic uint64_t released[CHUNKS_MAX / 64]; /* gave their memory back */
	_Atomic uint64_t retained[CHUNKS_MAX / 64]; /* kept it */
};

/* A thread's latest lookups. A chunk never moves, so they need no read section to stay true. */
#define INDEX_RECENT 8
struct lookup {
	uint64_t key; /* the index's serial plus the chunk's number */
	struct chunk *chunk;
};
extern THREAD_LOCAL struct lookup index_recent[INDEX_RECENT];

int index_init(struct index *index);

/* Unmaps the chunks too. */
void index_destroy(struct index *index);

/* [lock] Maps a chunk with no shard or free slots yet. -EAGAIN at CHUNKS_MAX, or -ENOMEM. */
int index_add_chunk(struct index *index, struct chunk **chunk);

/* Frees the outgrown directories after a grace period, which can take many milliseconds. */
void index_reclaim(struct index *index);

/* Calls @visit until it returns non-zero, for at least every slot that is in use throughout. */
int index_for_each(struct index *index, int (*visit)(struct slot *slot, void *arg), void *arg);

/* NULL if there is no such chunk. */
struct chunk *index_look_up(struct index *index, uint32_t number);

static inline struct chunk *index_chunk(struct index *index, uint32_t number)
{
	struct lookup *recent = &index_recent[number % INDEX_RECENT];

	if (likely(recent->key == index->serial + number))
		return recent->chunk;
	return index_look_up(index, number);
}

/* The slot that @id would be in, or NULL. Its state says whether the id is current. */
static inline struct slot *index_find(struct index *index, chime_id id)
{
	struct chunk *chunk = index_chunk(index, ((uint32_t)id & SLOT_NUMBER_MASK) >> CHUNK_BITS);

	return likely(chunk) ? &chunk->slots[(uint32_t)id % CHUNK_SLOTS] : NULL;
}

/* For a number that is known to be in use. */
static inline struct slot *index_slot(struct index *index, uint32_t number)
{
	return &index_chunk(index, number >> CHUNK_BITS)->slots[number % CHUNK_SLOTS];
}
