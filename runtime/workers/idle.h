/* SPDX-License-Identifier: MIT */
/*
 * Who sleeps until when. Up to two sleepers are timed waiters, and wake by themselves: the leader
 * at the earliest deadline, and its deputy at the one after. So the leader can run its task at
 * once, with no system call to wake another to watch the timers. The rest are followers, and sleep
 * until they are unparked.
 *
 * The handshake, which tests/model/sleep.pml checks: a producer publishes its work and then reads
 * this; a sleeper writes this and then looks at the work again.
 */
#ifndef CHIME_WORKERS_IDLE_H
#define CHIME_WORKERS_IDLE_H

#include "workers/threads.h"

#pragma GCC visibility push(hidden)

#define TIMED_WAITERS 2
#define FOLLOWER (-1)

/* The values of a worker slot's futex word. */
enum {
	WORKER_AWAKE,
	WORKER_PARKED,
	WORKER_WAKING,	 /* some waker is about to make the system call, or is stalled */
	WORKER_NOTIFIED, /* one has made it, and counts the worker as searching */
	WORKER_STATES
};

struct idle {
	/* [any] reads; the timed waiter writes. CHIME_FOREVER while there is none. */
	alignas(CACHE_LINE) _Atomic int64_t until[TIMED_WAITERS];
	_Atomic(struct worker_slot *) timed[TIMED_WAITERS]; /* [any] */

	/*
	 * [any] Threads with no task that will look for work before they sleep, so nobody need be
	 * unparked. A waker counts the thread it wakes, a moment late: this is never too high.
	 */
	alignas(CACHE_LINE) _Atomic int32_t searching;
	_Atomic uint64_t followers[WORKER_SLOT_WORDS]; /* [any] reads; each sets its own bit */

	alignas(CACHE_LINE) struct worker_slots slots;
};

void idle_init(struct idle *idle);

/* Some sleeper will wake by this time. */
static inline int64_t idle_next_wake(struct idle *idle)
{
	return time_min(atomic_load(&idle->until[0]), atomic_load(&idle->until[1]));
}

static inline bool idle_is_searching(struct idle *idle)
{
	return atomic_load(&idle->searching) > 0;
}

/*
 * Turns a searcher into a sleeper, who must then look at the work again. Returns when it is to
 * wake: at @first, or at @second if another wakes by then, or never if it is a follower.
 */
int64_t idle_enter(struct idle *idle, struct worker_slot *slot, int64_t first, int64_t second);

/* Turns it back into a searcher. */
void idle_exit(struct idle *idle, struct worker_slot *slot);

static inline uint32_t idle_words_in_use(struct idle *idle)
{
	return (uint32_t)(atomic_load(&idle->slots.extent) + 63) / 64;
}

/* May be wrong about a thread that is about to sleep, which will look again anyway. */
static inline bool idle_has_sleepers(struct idle *idle)
{
	for (uint32_t i = 0, words = idle_words_in_use(idle); i < words; i++)
		if (atomic_load(&idle->followers[i]))
			return true;
	return atomic_load(&idle->timed[0]) || atomic_load(&idle->timed[1]);
}

void idle_unpark_all(struct idle *idle);

#pragma GCC visibility pop

#endif /* CHIME_WORKERS_IDLE_H */
