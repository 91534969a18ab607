/* SPDX-License-Identifier: MIT */
/* Whether a worker retires, and how long it may sleep before that is asked again. */
#ifndef CHIME_CORE_TENURE_H
#define CHIME_CORE_TENURE_H

#include "core/pool.h"

#pragma GCC visibility push(hidden)

/* Private to its worker. */
struct tenure {
	struct chime_pool *pool;
	struct seat *seat;
	int64_t idle_since; /* TIME_NONE while it has work */
	int64_t keep_alive; /* what it sleeps by; CHIME_FOREVER if it cannot retire */
	bool stays;	    /* it sleeps with no keep-alive, because it is needed */
	bool in_grace;	    /* a task has ended since it did, so it sleeps out one keep-alive */
};

/* Whether some worker is to leave at once, idle or not. */
static inline bool tenure_is_cut(struct chime_pool *pool)
{
	return unlikely(pool_mode(pool) & MODE_CLOSING || crew_has_surplus(&pool->crew));
}

/* Returns whether it has left the crew. */
bool tenure_leave(struct tenure *tenure, bool idle_too_long);

/* For an idle worker: until when it may sleep, or TIME_NONE if it has retired instead. */
int64_t tenure_limit(struct tenure *tenure);

/* Whether that limit is out of date. */
bool tenure_has_changed(void *tenure);

#pragma GCC visibility pop

#endif /* CHIME_CORE_TENURE_H */
