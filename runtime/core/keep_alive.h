/* SPDX-License-Identifier: MIT */
/* Whether a worker retires, and how long it may sleep before that is asked again. */
#ifndef CHIME_CORE_KEEP_ALIVE_H
#define CHIME_CORE_KEEP_ALIVE_H

#include "core/pool.h"

#pragma GCC visibility push(hidden)

/* Private to its worker. */
struct keep_alive {
	struct chime_pool *pool;
	struct worker_slot *slot;
	int64_t idle_since; /* TIME_NONE while it has work */
	int64_t duration;   /* what it sleeps by; CHIME_FOREVER if it cannot retire */
	bool stays;	    /* it sleeps with no keep-alive, because it is needed */
	bool in_grace;	    /* a task has ended since it did, so it sleeps out one keep-alive */
};

/* Whether some worker is to leave at once, idle or not. */
static inline bool keep_alive_is_cut(struct chime_pool *pool)
{
	return unlikely(pool_mode(pool) & MODE_CLOSING || worker_set_has_surplus(&pool->workers));
}

/* Returns whether it has left the set. */
bool keep_alive_leave(struct keep_alive *keep_alive, bool idle_too_long);

/* For an idle worker: until when it may sleep, or TIME_NONE if it has retired instead. */
int64_t keep_alive_limit(struct keep_alive *keep_alive);

/* Whether that limit is out of date. */
bool keep_alive_has_changed(void *keep_alive);

#pragma GCC visibility pop

#endif /* CHIME_CORE_KEEP_ALIVE_H */
