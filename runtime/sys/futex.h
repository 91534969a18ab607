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

/* Part of an eventcount: a signal wakes the sleepers whose bits it shares. */
struct channel {
	struct eventcount *eventcount;
	uint32_t bits;
};

/* Calls @ready after every signal until it returns true, or returns false at @limit. */
bool channel_wait(struct channel channel, bool (*ready)(void *arg), void *arg, int64_t limit);

void channel_wake(struct channel channel);

/* Follows the change to the condition. */
static inline void channel_signal(struct channel channel)
{
	/* Pairs with channel_wait(): we see the waiter, or it sees the change. */
	if (atomic_load(&channel.eventcount->waiters))
		channel_wake(channel);
}

static inline bool eventcount_wait(struct eventcount *eventcount, bool (*ready)(void *arg),
				   void *arg, int64_t limit)
{
	return channel_wait((struct channel){ eventcount, UINT32_MAX }, ready, arg, limit);
}

static inline void eventcount_signal(struct eventcount *eventcount)
{
	channel_signal((struct channel){ eventcount, UINT32_MAX });
}

#pragma GCC visibility pop

#endif /* CHIME_SYS_FUTEX_H */
