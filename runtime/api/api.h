/* SPDX-License-Identifier: MIT */
/* What the public calls share. Each checks its arguments here, so the layers below trust theirs. */
#pragma once

#include <chime.h>
#include <errno.h>
#include <string.h>

#include "workers/callback.h"
#include "workers/pool.h"

/* ---- From an id to its slot. The task may be gone again by the time that these return. ---- */

/* Checks the pool too. */
static inline int find_task(struct chime_pool *pool, chime_id id, struct slot **slot,
			    uint64_t *state)
{
	int err = pool_check(pool);

	if (err)
		return err;
	*slot = index_find(&pool->store.index, id);
	if (!*slot)
		return -ENOENT;
	*state = task_state(*slot);
	if (state_holds(*state, id))
		return 0;
	sanitizer_acquire(task_sync_key(*slot, id));
	return -ENOENT;
}

/* -EINVAL for a task's id. */
static inline int find_group(struct chime_pool *pool, chime_id id, struct slot **slot,
			     uint64_t *state)
{
	int err = find_task(pool, id, slot, state);

	return err || *state & TASK_GROUP ? err : -EINVAL;
}

/* ---- Structs come with their size, so that programs and libraries of different ages agree ---- */

/* A field of a caller's struct, which is zero if that is too short to have it. */
#define sized_field(theirs, size, field)                                                           \
	((size) >= offsetof(__typeof__(*(theirs)), field) + sizeof((theirs)->field)                \
		 ? (theirs)->field                                                                 \
		 : 0)

/* Whether every field is either whole or absent, so that sized_field() can read it in place. */
static inline bool size_is_plain(size_t their_size, size_t our_size)
{
	return their_size <= our_size && their_size % sizeof(int64_t) == 0;
}

/* Extends a short struct with zeros. -E2BIG if a longer one has anything set beyond ours. */
static inline int sized_read(void *ours, size_t our_size, const void *theirs, size_t their_size)
{
	const unsigned char *bytes = theirs;

	for (size_t i = our_size; i < their_size; i++)
		if (bytes[i])
			return -E2BIG;
	memset(ours, 0, our_size);
	memcpy(ours, theirs, their_size < our_size ? their_size : our_size);
	return 0;
}

static inline void sized_write(void *theirs, size_t their_size, const void *ours, size_t our_size)
{
	memset(theirs, 0, their_size);
	memcpy(theirs, ours, their_size < our_size ? their_size : our_size);
}

/* ---- api/config.c ---- */

/* What a resolved .queue_capacity or .max_tasks is when there is no limit. */
#define CONFIG_NO_LIMIT INT64_MAX

/* Afterwards every number means itself. The back end may still be CHIME_BACKEND_AUTO. */
int config_resolve(struct chime_config *config, unsigned int cpus);

/* The reverse: writes the zeros, and the absent limits, as chime_create() takes them. */
void config_unresolve(struct chime_config *config);

/* ---- api/inspect.c ---- */

/*
 * All but its group and rank, and a .done that is for another pool. Unless the caller holds the
 * task, it must check afterwards that the state is still as @seen.
 */
struct chime_task describe_task(struct slot *slot, struct snapshot seen);
