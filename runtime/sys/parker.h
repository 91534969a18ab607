/* SPDX-License-Identifier: MIT */
/* Where one thread sleeps until another wakes it or a deadline comes: both back ends as one. */
#ifndef CHIME_SYS_PARKER_H
#define CHIME_SYS_PARKER_H

#include "sys/alarm.h"

#pragma GCC visibility push(hidden)

struct ring;

/* Outlives its sleepers, so that a slow waker touches nothing that is freed or closed. */
struct parker {
	_Atomic uint32_t word;	/* [any] the futex; its values are the caller's business */
	_Atomic bool has_alarm; /* [any] reads; the sleeper sets it, for good */
	struct alarm alarm;	/* [fixed] once has_alarm is set */
};

/*
 * Sleeps while the word is @seen, until @deadline on @clock or @limit on the monotonic clock. It
 * may return for no reason. @ring is this thread's own, or NULL for the futex back end.
 */
void parker_wait(struct parker *parker, struct ring *ring, uint32_t seen, clockid_t clock,
		 int64_t deadline, int64_t limit);

/* Follows a change to the word. */
void parker_wake(struct parker *parker);

void parker_destroy(struct parker *parker);

#pragma GCC visibility pop

#endif /* CHIME_SYS_PARKER_H */
