/* SPDX-License-Identifier: MIT */
/*
 * How long a runner with nothing to run waits, and how. Everything here only saves CPU time or
 * system calls: plain rest_sleep() on the published deadlines would be just as correct.
 */
#ifndef CHIME_CORE_PACE_H
#define CHIME_CORE_PACE_H

#include "core/rest.h"

#pragma GCC visibility push(hidden)

#define CROWDED 32

/* Sleeps until there may be work, or until @limit on the monotonic clock. */
void pace_sleep(struct runner *runner, int64_t limit, struct vigil vigil);

/* Watches for a few microseconds, which is cheaper than being woken. True if there is work. */
bool pace_linger(struct runner *runner);

/* Tasks so short that the workers mostly get in each other's way are run faster by fewer. */
static inline bool pace_is_crowded(struct runner *runner)
{
	return unlikely(runner->crowding > CROWDED);
}

/* Steps back for a moment. Nobody need wake it, and it is soon back if the others get stuck. */
void pace_nap(struct runner *runner);

#pragma GCC visibility pop

#endif /* CHIME_CORE_PACE_H */
