/* SPDX-License-Identifier: MIT */
#include "random.h"

#include <chime.h>
#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static _Atomic uint64_t next_seed; /* [any] */
static atomic_int chaos_odds = 1;  /* [main] writes; [any] reads */

_Thread_local void (*chaos_watcher)(void);

static _Thread_local unsigned short state[3];
static _Thread_local bool seeded;

void random_seed(unsigned int seed)
{
	atomic_store_explicit(&next_seed, (uint64_t)seed << 16, memory_order_relaxed);
	seeded = false;
	below(1);
}

static void seed_thread(void)
{
	/* Seeds that are close together would otherwise start alike. */
	uint64_t seed = atomic_fetch_add_explicit(&next_seed, 1, memory_order_relaxed);

	seed *= UINT64_C(0x9e3779b97f4a7c15);
	seed ^= seed >> 29;
	memcpy(state, &seed, sizeof(state));
	seeded = true;
}

int64_t below(int64_t limit)
{
	if (!seeded)
		seed_thread();
	return (int64_t)(erand48(state) * (double)limit);
}

bool one_in(int odds)
{
	return below(odds) == 0;
}

void nap(int64_t duration)
{
	struct timespec time = { .tv_sec = duration / CHIME_SEC, .tv_nsec = duration % CHIME_SEC };

	nanosleep(&time, NULL);
}

void dawdle(void)
{
	if (one_in(16)) {
		nap(below(100 * CHIME_US));
	} else if (one_in(8)) {
		sched_yield();
	} else {
		for (volatile int64_t spins = below(1 << below(13)); spins > 0; spins--)
			continue;
	}
}

void chaos_set_odds(int odds)
{
	atomic_store_explicit(&chaos_odds, odds, memory_order_relaxed);
}

void chime_chaos(void)
{
	int saved = errno;

	if (chaos_watcher)
		chaos_watcher();
	if (one_in(atomic_load_explicit(&chaos_odds, memory_order_relaxed)))
		dawdle();
	errno = saved;
}
