/* SPDX-License-Identifier: MIT */
/*
 * How long a runner with nothing to run waits, and how. Everything here only saves CPU time or
 * system calls: a plain park() on the published deadlines would be just as correct.
 */
#ifndef CHIME_CORE_IDLE_POLICY_H
#define CHIME_CORE_IDLE_POLICY_H

#include "core/park.h"

#pragma GCC visibility push(hidden)

#define CONTENDED 32

/* Sleeps until there may be work, or until @limit on the monotonic clock. */
void idle_policy_sleep(struct runner *runner, int64_t limit, struct recheck recheck);

/* Spins for a few microseconds, which is cheaper than being woken. True if there is work. */
bool idle_policy_linger(struct runner *runner);

/* Tasks so short that the workers mostly get in each other's way are run faster by fewer. */
static inline bool idle_policy_is_contended(struct runner *runner)
{
	return unlikely(runner->contention > CONTENDED);
}

/* Sleeps for a moment. Nobody need wake it, and it is soon back if the others get stuck. */
void idle_policy_back_off(struct runner *runner);

#pragma GCC visibility pop

#endif /* CHIME_CORE_IDLE_POLICY_H */
