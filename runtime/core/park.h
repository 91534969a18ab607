/* SPDX-License-Identifier: MIT */
/* A runner's sleep, and the recheck that makes it safe. It has a worker slot, and is searching. */
#ifndef CHIME_CORE_PARK_H
#define CHIME_CORE_PARK_H

#include "core/runner.h"

#pragma GCC visibility push(hidden)

struct park_plan {
	int64_t first, second; /* the times that it offers to wake at */
	int64_t not_before;    /* it does not wake for either before this */
	int64_t limit;	       /* on the monotonic clock */
};

/* The caller's own reasons not to sleep, asked once no change to them can go unnoticed. */
struct recheck {
	bool (*must_stay_awake)(void *arg);
	void *arg;
};

/* The work that this runner could take. */
struct next_event park_look(struct runner *runner);

/* Sleeps until there may be work. */
void park(struct runner *runner, struct park_plan plan, struct recheck recheck);

/* Only the wait itself, while the worker slot's word is @seen. */
void park_wait(struct runner *runner, uint32_t seen, int64_t deadline, int64_t limit);

#pragma GCC visibility pop

#endif /* CHIME_CORE_PARK_H */
