/* SPDX-License-Identifier: MIT */
/*
 * futex(2), and three ways to block that are built on it: eventcounts, in-flight counts and wait
 * queues. A wake reads nothing at its address, so it is safe after the word has been freed. Hence
 * every sleeper must expect wakes that were not meant for it.
 */
#ifndef CHIME_SYS_FUTEX_H
#define CHIME_SYS_FUTEX_H

#include <limits.h>
#include <pthread.h>

#include "sys/clock.h"
#include "sys/sanitizer.h"

#pragma GCC visibility push(hidden)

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

/* ---- In-flight counts: the threads that are in an object, which is not freed until they leave
 * ---- */

#define VISITORS_AWAITED (UINT32_C(1) << 31)

struct visitors {
	_Atomic uint32_t word; /* [any] */
};

static inline void visitors_enter(struct visitors *visitors)
{
	atomic_fetch_add(&visitors->word, 1);
}

static inline void visitors_leave(struct visitors *visitors)
{
	sanitizer_release(visitors);
	if (unlikely(atomic_fetch_sub(&visitors->word, 1) == VISITORS_AWAITED + 1))
		futex_wake(&visitors->word, INT_MAX);
}

static inline void visitors_await(struct visitors *visitors)
{
	uint32_t seen;

	atomic_fetch_or(&visitors->word, VISITORS_AWAITED);
	while ((seen = atomic_load(&visitors->word)) != VISITORS_AWAITED)
		futex_wait(&visitors->word, seen, CHIME_FOREVER);
	sanitizer_acquire(visitors);
}

/* ---- Wait queues: only the first thread is let through, and any can give up its place ---- */

/* On its thread's stack. */
struct waiter {
	struct waiter *prev, *next; /* [lock] */
	_Atomic uint32_t is_first;  /* [any] reads; [lock] sets. A futex. */
};

struct wait_queue {
	_Atomic(struct waiter *) last; /* [any] reads; [lock] writes */
	pthread_mutex_t lock;
};

void wait_queue_init(struct wait_queue *queue);

static inline bool wait_queue_is_empty(struct wait_queue *queue)
{
	return !atomic_load(&queue->last);
}

/* Returns true once @waiter is first, or false at @until. Either way it must then leave. */
bool wait_queue_enter(struct wait_queue *queue, struct waiter *waiter, int64_t until);
void wait_queue_leave(struct wait_queue *queue, struct waiter *waiter);

#pragma GCC visibility pop

#endif /* CHIME_SYS_FUTEX_H */
