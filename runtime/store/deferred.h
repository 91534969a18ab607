/* SPDX-License-Identifier: MIT */
/*
 * chime_run() leaves the tasks that are newer than the call. One such timer can be in the way of
 * older ones, if its deadline is further in the past. It then waits here, in neither tier, until a
 * call ends or begins. To all who ask, something is due meanwhile.
 */
#ifndef CHIME_STORE_DEFERRED_H
#define CHIME_STORE_DEFERRED_H

#include "store/index.h"
#include "store/stack.h"

#pragma GCC visibility push(hidden)

struct deferred {
	_Atomic uint64_t stack;		   /* [any] linked through the slots' heap indexes */
	_Atomic uint64_t pushed, restored; /* [any] */
};

/* For whoever set TASK_DEFERRED, before the shard's earliest time is raised. */
static inline void deferred_push(struct deferred *deferred, struct slot *slot)
{
	atomic_fetch_add(&deferred->pushed, 1);
	stack_push(&deferred->stack, slot_number(slot), &slot_field(slot, heap_index));
}

/* Makes them far timers again. Returns whether there were any. */
bool deferred_restore(struct deferred *deferred, struct index *index);

/* These two go around a look at the shards: a timer that the look missed is in their difference. */
static inline uint64_t deferred_begin_look(struct deferred *deferred)
{
	return atomic_load(&deferred->restored);
}

static inline bool deferred_was_missed(struct deferred *deferred, uint64_t begun)
{
	return atomic_load(&deferred->pushed) != begun;
}

#pragma GCC visibility pop

#endif /* CHIME_STORE_DEFERRED_H */
