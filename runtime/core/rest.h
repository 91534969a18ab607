/* SPDX-License-Identifier: MIT */
/* What a runner does when it has nothing to run. It has a seat, and counts as searching. */
#ifndef CHIME_CORE_REST_H
#define CHIME_CORE_REST_H

#include "core/runner.h"

#pragma GCC visibility push(hidden)

/* Asked once it is too late for a change to the pool to go unnoticed. */
struct vigil {
	bool (*must_stay_up)(void *arg);
	void *arg;
};

/* Sleeps until there may be work, or until @limit on the monotonic clock. */
void rest_sleep(struct runner *runner, int64_t limit, struct vigil vigil);

/* Watches for a few microseconds, which is cheaper than being woken. True if there is work. */
bool rest_linger(struct runner *runner);

#define CROWDED 32

/* Tasks so short that the workers mostly get in each other's way are run faster by fewer. */
static inline bool rest_is_crowded(struct runner *runner)
{
	return unlikely(runner->crowding > CROWDED);
}

/* Steps back for a moment. Nobody need wake it, and it is back in time if the others get stuck. */
void rest_nap(struct runner *runner);

#pragma GCC visibility pop

#endif /* CHIME_CORE_REST_H */
