/* SPDX-License-Identifier: MIT */
/* A count of the threads that are in an object, which must be waited for before it is freed. */
#ifndef CHIME_SYS_VISITORS_H
#define CHIME_SYS_VISITORS_H

#include "sys/clock.h"
#include "sys/futex.h"
#include "sys/sanitizer.h"

#pragma GCC visibility push(hidden)

#define VISITORS_AWAITED (UINT32_C(1) << 31)

struct visitors {
	_Atomic uint32_t word; /* [any] */
};

static inline void visitors_enter(struct visitors *visitors)
{
	atomic_fetch_add(&visitors->word, 1);
}

/* Waking reads nothing at the address, which may be freed by then. */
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

#pragma GCC visibility pop

#endif /* CHIME_SYS_VISITORS_H */
