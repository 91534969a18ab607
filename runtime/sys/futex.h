/* SPDX-License-Identifier: MIT */
/*
 * futex(2), and two ways to block that are built on it: eventcounts and in-flight counts.
 * A wake reads nothing at its address, so it is safe after the word has been freed. Hence
 * every sleeper must expect wakes that were not meant for it.
 */
#pragma once

#include <limits.h>
#include <pthread.h>

#include "sys/clock.h"
#include "sys/sanitizer.h"

/* Sleeps while @word is @seen, but not past @until. May return for no reason. */
void futex_wait(_Atomic uint32_t *word, uint32_t seen, int64_t until);
void futex_wake(_Atomic uint32_t *word, int count);

/* ---- Eventcounts ---- */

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

/* Calls @ready after every signal until it returns true, or returns false at @until. */
bool channel_wait(struct channel channel, bool (*ready)(void *arg), void *arg, int64_t until);

void channel_wake(struct channel channel);

/* Call it after changing the condition. */
static inline void channel_signal(struct channel channel)
{
	/* Pairs with channel_wait(): we see the waiter, or it sees the change. */
	if (atomic_load(&channel.eventcount->waiters))
		channel_wake(channel);
}

static inline bool eventcount_wait(struct eventcount *eventcount, bool (*ready)(void *arg),
				   void *arg, int64_t until)
{
	return channel_wait((struct channel){ eventcount, UINT32_MAX }, ready, arg, until);
}

static inline void eventcount_signal(struct eventcount *eventcount)
{
	channel_signal((struct channel){ eventcount, UINT32_MAX });
}

/* ---- In-flight counts: the threads in an object, which is not freed until they leave ---- */

#define IN_FLIGHT_AWAITED (UINT32_C(1) << 31)

struct in_flight {
	_Atomic uint32_t word; /* [any] */
};

static inline void in_flight_enter(struct in_flight *in_flight)
{
	atomic_fetch_add(&in_flight->word, 1);
}

static inline void in_flight_leave(struct in_flight *in_flight)
{
	sanitizer_release(in_flight);
	if (unlikely(atomic_fetch_sub(&in_flight->word, 1) == IN_FLIGHT_AWAITED + 1))
		futex_wake(&in_flight->word, INT_MAX);
}

static inline void in_flight_await(struct in_flight *in_flight)
{
	uint32_t seen;

	atomic_fetch_or(&in_flight->word, IN_FLIGHT_AWAITED);
	while ((seen = atomic_load(&in_flight->word)) != IN_FLIGHT_AWAITED)
		futex_wait(&in_flight->word, seen, CHIME_FOREVER);
	sanitizer_acquire(in_flight);
}
