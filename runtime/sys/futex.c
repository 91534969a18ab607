/* SPDX-License-Identifier: MIT */
#include "sys/futex.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sys/clock.h"

void futex_wait(_Atomic uint32_t *word, uint32_t seen, int64_t limit)
{
	struct timespec until = to_timespec(limit);

	syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, seen,
		limit == CHIME_FOREVER ? NULL : &until, NULL, FUTEX_BITSET_MATCH_ANY);
}

void futex_wake(_Atomic uint32_t *word, int count)
{
	syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, count, NULL, NULL, 0);
}

bool eventcount_wait(struct eventcount *event, bool (*ready)(void *arg), void *arg, int64_t limit)
{
	bool is_ready;

	/* Pairs with eventcount_signal_some(). */
	atomic_fetch_add(&event->waiters, 1);
	for (;;) {
		uint32_t seen = atomic_load(&event->signals);

		is_ready = ready(arg);
		if (is_ready || limit_passed(limit))
			break;
		racy_point();
		futex_wait(&event->signals, seen, limit);
	}
	atomic_fetch_sub(&event->waiters, 1);
	return is_ready;
}
