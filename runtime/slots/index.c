/* SPDX-License-Identifier: MIT */
/*
 * See index.h. The flavour of RCU is liburcu's "bulletproof" one, in which threads need not
 * register. ThreadSanitizer cannot see its grace periods, and is told of them.
 *
 * A forked child makes no call to liburcu, where a thread that is gone may hold a lock or be in a
 * read section. It keeps its outgrown directories, a third as much memory again, until the pool is
 * destroyed. So chime needs none of liburcu's fork handlers, which do not nest with the program's.
 */
#include "slots/index.h"

#include <errno.h>
#include <stdlib.h>
#include <urcu/urcu-bp.h>

#include "sys/thread.h"

#define FIRST_CAPACITY 4
#define GROWTH 4

struct directory {
	struct directory *outgrown;	  /* [lock] the next one that awaits a grace period */
	uint32_t capacity;		  /* [fixed] */
	_Atomic(struct chunk *) chunks[]; /* [any] reads; [lock] fills in */
};

THREAD_LOCAL struct lookup index_recent[INDEX_RECENT];

static _Atomic uint64_t indexes_made; /* [any] */

static struct directory *index_directory(struct index *index)
{
	/* Pairs with make_room(). */
	return atomic_load_explicit(&index->directory, memory_order_acquire);
}

static struct directory *directory_make(uint32_t capacity)
{
	struct directory *directory =
		calloc(1, sizeof(*directory) + capacity * sizeof(directory->chunks[0]));

	if (directory)
		directory->capacity = capacity;
	return directory;
}

static void free_directories(struct directory *directory)
{
	while (directory) {
		struct directory *next = directory->outgrown;

		free(directory);
		directory = next;
	}
}

int index_init(struct index *index)
{
	uint64_t made = atomic_fetch_add(&indexes_made, 1) + 1;
	uint64_t random = scramble(scramble(made) + (uint64_t)clock_read(CLOCK_REALTIME));

	*index = (struct index){
		.serial = made * CHUNKS_MAX,
		.first_generation = (uint32_t)(random % (GENERATION_MAX / 8 + 1)),
		.directory = directory_make(FIRST_CAPACITY),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	return index_directory(index) ? 0 : -ENOMEM;
}

void index_destroy(struct index *index)
{
	struct directory *directory = index_directory(index);

	for (uint32_t i = 0; i < atomic_load(&index->count); i++) {
		struct chunk *chunk = atomic_load(&directory->chunks[i]);

		for (enum side side = 0; side < SIDES; side++)
			if (atomic_load(&chunk->sides[side]))
				pages_unmap(atomic_load(&chunk->sides[side]), side_size(side));
		sanitizer_remove_root(chunk, CHUNK_SIZE);
		pages_unmap(chunk, CHUNK_SIZE);
	}
	free(directory);
	free_directories(index->outgrown);
	pthread_mutex_destroy(&index->lock);
}

static int make_room(struct index *index, uint32_t count)
{
	struct directory *old = index_directory(index), *larger;

	if (count < old->capacity)
		return 0;
	if (count == CHUNKS_MAX)
		return -EAGAIN;
	larger = directory_make(count * GROWTH);
	if (!larger)
		return -ENOMEM;
	for (uint32_t i = 0; i < count; i++)
		atomic_init(&larger->chunks[i], atomic_load(&old->chunks[i]));
	/* Pairs with index_directory(): a reader sees the copy whole. */
	atomic_store(&index->directory, larger);
	old->outgrown = index->outgrown;
	index->outgrown = old;
	return 0;
}

int index_add_chunk(struct index *index, struct chunk **chunk)
{
	uint32_t number = atomic_load(&index->count);
	int err = make_room(index, number);

	if (err)
		return err;
	*chunk = pages_map_aligned(CHUNK_SIZE);
	if (!*chunk)
		return -ENOMEM;
	(*chunk)->number = number;
	(*chunk)->base_generation = index->first_generation;
	sanitizer_add_root(*chunk, CHUNK_SIZE);
	/* Pairs with index_look_up(), which may be following an id that was never handed out. */
	atomic_store(&index_directory(index)->chunks[number], *chunk);
	atomic_store(&index->count, number + 1);
	return 0;
}

void index_reclaim(struct index *index)
{
	struct directory *outgrown;

	if (fork_depth)
		return;
	pthread_mutex_lock(&index->lock);
	outgrown = index->outgrown;
	index->outgrown = NULL;
	pthread_mutex_unlock(&index->lock);
	if (!outgrown)
		return;
	/* liburcu sleeps in poll(), with a mutex held. */
	cancellation_hold();
	urcu_bp_synchronize_rcu();
	cancellation_release();
#ifdef CHIME_TSAN
	__tsan_acquire(index);
#endif
	free_directories(outgrown);
}

int index_for_each(struct index *index, int (*visit)(struct slot *slot, void *arg), void *arg)
{
	int result = 0;

	for (uint32_t word = 0; !result && word < atomic_load(&index->count) * CHUNK_WORDS;
	     word++) {
		struct slot *base = index_slot(index, word * 64);
		uint64_t used = ~atomic_load(&chunk_of(base)->free[word % CHUNK_WORDS]);

		for (; used && !result; used &= used - 1)
			result = visit(base + lowest_bit(used), arg);
	}
	return result;
}

struct chunk *index_look_up(struct index *index, uint32_t number)
{
	struct directory *directory;
	struct chunk *chunk = NULL;

	if (!fork_depth)
		urcu_bp_read_lock();
	directory = index_directory(index);
	racy_point();
	if (number < directory->capacity)
		chunk = atomic_load(&directory->chunks[number]);
#ifdef CHIME_TSAN
	__tsan_release(index);
#endif
	if (!fork_depth)
		urcu_bp_read_unlock();
	if (chunk)
		index_recent[number % INDEX_RECENT] =
			(struct lookup){ index->serial + number, chunk };
	return chunk;
}
