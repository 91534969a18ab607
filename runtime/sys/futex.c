/* SPDX-License-Identifier: MIT */
/* See futex.h. */
#include "sys/futex.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

static void wait_for_bits(_Atomic uint32_t *word, uint32_t seen, int64_t until, uint32_t bits)
{
	struct timespec time = to_timespec(until);

	syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, seen,
		until == CHIME_FOREVER ? NULL : &time, NULL, bits);
}

void futex_wait(_Atomic uint32_t *word, uint32_t seen, int64_t until)
{
	wait_for_bits(word, seen, until, FUTEX_BITSET_MATCH_ANY);
}

void futex_wake(_Atomic uint32_t *word, int count)
{
	syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, count, NULL, NULL, 0);
}

bool channel_wait(struct channel channel, bool (*ready)(void *arg), void *arg, int64_t until)
{
	struct eventcount *eventcount = channel.eventcount;
	bool is_ready;

	/* Pairs with channel_signal(). */
	atomic_fetch_add(&eventcount->waiters, 1);
	for (;;) {
		uint32_t seen = atomic_load(&eventcount->signals);

		is_ready = ready(arg);
		if (is_ready || until_passed(until))
			break;
		racy_point();
		wait_for_bits(&eventcount->signals, seen, until, channel.bits);
	}
	atomic_fetch_sub(&eventcount->waiters, 1);
	return is_ready;
}

void channel_wake(struct channel channel)
{
	atomic_fetch_add(&channel.eventcount->signals, 1);
	syscall(SYS_futex, &channel.eventcount->signals, FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, NULL,
		NULL, channel.bits);
}
