/* SPDX-License-Identifier: MIT */
/*
 * Who sleeps until when. Up to two sleepers hold a post, and wake by themselves at a deadline: the
 * leader at the earliest, and its deputy at the one after. So the leader can run its task at once,
 * with no system call to hand the watch over. The rest are followers, and sleep until called.
 *
 * The handshake, which tests/model/sleep.pml checks: a producer publishes its work and then reads
 * this; a sleeper writes this and then looks at the work again.
 */
#ifndef CHIME_CREW_IDLE_H
#define CHIME_CREW_IDLE_H

#include "crew/seats.h"

#pragma GCC visibility push(hidden)

#define POSTS 2
#define NO_POST (-1)

/* The values of a seat's futex word. */
enum {
	SEAT_AWAKE,
	SEAT_ASLEEP,
	SEAT_CALLED
};

struct idle {
	/* [any] reads; a post's holder writes. CHIME_FOREVER while it is vacant. */
	alignas(CACHE_LINE) _Atomic int64_t until[POSTS];
	_Atomic(struct seat *) holders[POSTS]; /* [any] */

	/*
	 * [any] Threads with no task that will look for work before they sleep, so nobody need be
	 * called. A caller counts the thread it wakes, a moment late: this is never too high.
	 */
	alignas(CACHE_LINE) _Atomic int32_t searching;
	_Atomic uint64_t followers[SEAT_WORDS]; /* [any] reads; each sets its own bit */

	alignas(CACHE_LINE) struct seats seats;
};

void idle_init(struct idle *idle);

/* Some sleeper will wake by this time. */
static inline int64_t idle_watch(struct idle *idle)
{
	return time_min(atomic_load(&idle->until[0]), atomic_load(&idle->until[1]));
}

static inline bool idle_is_searching(struct idle *idle)
{
	return atomic_load(&idle->searching) > 0;
}

/*
 * Turns a searcher into a sleeper, who must then look at the work again. Returns when it is to
 * wake: at @first or @second if that is unwatched and a post is vacant, or else never.
 */
int64_t idle_lie_down(struct idle *idle, struct seat *seat, int64_t first, int64_t second);

/* Turns it back into a searcher. */
void idle_get_up(struct idle *idle, struct seat *seat);

/* May be wrong about a thread that is lying down, which will look again anyway. */
bool idle_has_sleepers(struct idle *idle);

/* Wakes one sleeper, if there is any: for a timer the holder of a post, if there is a choice. */
bool idle_call_one(struct idle *idle, bool for_timer);

void idle_call_all(struct idle *idle);

#pragma GCC visibility pop

#endif /* CHIME_CREW_IDLE_H */
