/* SPDX-License-Identifier: MIT */
/* futex(2), and on top of it the events that blocking calls wait for. */
#ifndef CHIME_SYS_FUTEX_H
#define CHIME_SYS_FUTEX_H

#include <limits.h>

#include "sys/base.h"

#pragma GCC visibility push(hidden)

/* Sleeps while @word is @seen, until @limit on the monotonic clock. May return for no reason. */
void futex_wait(_Atomic uint32_t *word, uint32_t seen, int64_t limit);
void futex_wake(_Atomic uint32_t *word, int count);

/* Says that some condition, kept elsewhere, may have changed. */
struct event {
	_Atomic uint32_t signals; /* [any] */
	_Atomic uint32_t waiters; /* [any] */
};

/*
 * Calls @ready after every signal until it returns true, or returns false at @limit. The last
 * thing that a woken waiter does is to call @ready, so event_signal_one() is never wasted.
 */
bool event_wait(struct event *event, bool (*ready)(void *arg), void *arg, int64_t limit);

/* Follows the change to the condition. */
static inline void event_signal_some(struct event *event, int count)
{
	/* Pairs with event_wait(): we see the waiter, or it sees the change. */
	if (atomic_load(&event->waiters)) {
		atomic_fetch_add(&event->signals, 1);
		futex_wake(&event->signals, count);
	}
}

static inline void event_signal(struct event *event)
{
	event_signal_some(event, INT_MAX);
}

static inline void event_signal_one(struct event *event)
{
	event_signal_some(event, 1);
}

#pragma GCC visibility pop

#endif /* CHIME_SYS_FUTEX_H */
