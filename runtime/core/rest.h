/* SPDX-License-Identifier: MIT */
/* A runner's sleep, and the last look that makes it safe. It has a seat, and is searching. */
#ifndef CHIME_CORE_REST_H
#define CHIME_CORE_REST_H

#include "core/runner.h"

#pragma GCC visibility push(hidden)

struct bedtime {
	int64_t first, second; /* the deadlines that it offers to watch */
	int64_t not_before;    /* it does not wake for either before this */
	int64_t limit;	       /* on the monotonic clock */
};

/* Asked once it is too late for a change to the pool to go unnoticed. */
struct vigil {
	bool (*must_stay_up)(void *arg);
	void *arg;
};

/* The work that this runner could take. */
struct outlook rest_look(struct runner *runner);

/* Sleeps until there may be work. */
void rest_sleep(struct runner *runner, struct bedtime bedtime, struct vigil vigil);

/* Only the wait itself, while the seat's word is @seen. */
void rest_park(struct runner *runner, uint32_t seen, int64_t deadline, int64_t limit);

#pragma GCC visibility pop

#endif /* CHIME_CORE_REST_H */
