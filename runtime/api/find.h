/* SPDX-License-Identifier: MIT */
/* From a caller's id to its slot. The task may be gone again by the time that these return. */
#ifndef CHIME_API_FIND_H
#define CHIME_API_FIND_H

#include "core/callback.h"
#include "core/pool.h"

#pragma GCC visibility push(hidden)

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

/* So that a new member is refused before it waits for room, or takes another task's. */
static inline int find_open_group(struct chime_pool *pool, chime_id id, struct slot **slot)
{
	uint64_t state;
	int err = find_group(pool, id, slot, &state);

	if (err)
		return err;
	return stage_of(state) >= STAGE_ENDING ? -ENOENT : state & TASK_STOP ? -ECANCELED : 0;
}

#pragma GCC visibility pop

#endif /* CHIME_API_FIND_H */
