/* SPDX-License-Identifier: MIT */
/* futex(2), and on top of it the eventcounts that blocking calls wait for. */
#ifndef CHIME_SYS_FUTEX_H
#define CHIME_SYS_FUTEX_H

#include <limits.h>

#include "sys/base.h"

#pragma GCC visibility push(hidden)

/* Sleeps while @word is @seen, until @limit on the monotonic clock. May return for no reason. */
void futex_wait(_Atomic uint32_t *word, uint32_t seen, int64_t limit);
void futex_wake(_Atomic uint32_t *word, int count);

/* Says that some condition, kept elsewhere, may have changed. */
struct eventcount {
	_Atomic uint32_t signals; /* [any] */
	_Atomic uint32_t waiters; /* [any] */
};

/*
 * Calls @ready after every signal until it returns true, or returns false at @limit. The last
 * thing that a woken waiter does is to call @ready, so eventcount_signal_one() is never wasted.
 */
bool eventcount_wait(struct eventcount *event, bool (*ready)(void *arg), void *arg, int64_t limit);

/* Follows the change to the condition. */
static inline void eventcount_signal_some(struct eventcount *event, int count)
{
	/* Pairs with eventcount_wait(): we see the waiter, or it sees the change. */
	if (atomic_load(&event->waiters)) {
		atomic_fetch_add(&event->signals, 1);
		futex_wake(&event->signals, count);
	}
}

static inline void eventcount_signal(struct eventcount *event)
{
	eventcount_signal_some(event, INT_MAX);
}

static inline void eventcount_signal_one(struct eventcount *event)
{
	eventcount_signal_some(event, 1);
}

#pragma GCC visibility pop

#endif /* CHIME_SYS_FUTEX_H */
