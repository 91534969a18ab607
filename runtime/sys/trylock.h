/* SPDX-License-Identifier: MIT */
/*
 * A shard's lock. Its holder does a bounded amount of work, and runs no callback. A hot path never
 * waits for it: it sets a mark in the word, and the holder acts on the mark when it lets go.
 */
#pragma once

#include "sys/futex.h"

enum trylock_bit {
	LOCK_HELD = 1 << 0,
	LOCK_BY_RUNNER = 1 << 1, /* to claim a task, rather than to drain the inbox */
	LOCK_MISSED = 1 << 2,	 /* a runner passed the shard over: offer its work again */
	LOCK_WAITED = 1 << 3,	 /* a cold path sleeps on the word */
};

struct trylock {
	_Atomic uint32_t word; /* [any] */
};

/* The one that this thread holds. Kept only for the assertions. */
extern THREAD_LOCAL struct trylock *trylock_held;

static inline void trylock_note_held(struct trylock *lock)
{
	(void)lock;
#ifdef CHIME_ASSERTIONS
	ASSERT(!lock != !trylock_held);
	trylock_held = lock;
#endif
}

static inline bool trylock_holds_any(void)
{
	return trylock_held;
}

static inline uint32_t trylock_peek(struct trylock *lock)
{
	return atomic_load(&lock->word);
}

/* @as is LOCK_BY_RUNNER or zero. */
static inline bool trylock_try(struct trylock *lock, uint32_t as)
{
	uint32_t free = 0;

	if (!atomic_compare_exchange_strong(&lock->word, &free, LOCK_HELD | as))
		return false;
	trylock_note_held(lock);
	return true;
}

/* Returns false if the lock is free. Otherwise trylock_release() is sure to return @mark. */
static inline bool trylock_mark(struct trylock *lock, uint32_t mark)
{
	uint32_t seen = trylock_peek(lock);

	while (seen && !(seen & mark) &&
	       !atomic_compare_exchange_weak(&lock->word, &seen, seen | mark))
		;
	return seen;
}

static inline bool trylock_try_or_mark(struct trylock *lock, uint32_t as, uint32_t mark)
{
	while (!trylock_mark(lock, mark))
		if (trylock_try(lock, as))
			return true;
	return false;
}

/* Sleeps until the hold that is in progress, if there is one, has ended. For cold paths. */
static inline void trylock_await_release(struct trylock *lock)
{
	uint32_t seen;

	if (trylock_mark(lock, LOCK_WAITED))
		while ((seen = trylock_peek(lock)) & LOCK_WAITED)
			futex_wait(&lock->word, seen, CHIME_FOREVER);
}

/* For cold paths. */
static inline void trylock_wait(struct trylock *lock)
{
	while (!trylock_try(lock, 0))
		trylock_await_release(lock);
}

/* Returns the marks. */
static inline uint32_t trylock_release(struct trylock *lock)
{
	uint32_t marks;

	trylock_note_held(NULL);
	racy_point();
	marks = atomic_exchange(&lock->word, 0);
	if (unlikely(marks & LOCK_WAITED))
		futex_wake(&lock->word, INT_MAX);
	return marks;
}
