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
		if (is_ready || limit_passed(until))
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

void wait_queue_init(struct wait_queue *queue)
{
	*queue = (struct wait_queue){ .lock = PTHREAD_MUTEX_INITIALIZER };
}

bool wait_queue_enter(struct wait_queue *queue, struct waiter *waiter, int64_t until)
{
	pthread_mutex_lock(&queue->lock);
	*waiter = (struct waiter){ .prev = atomic_load(&queue->last) };
	if (waiter->prev)
		waiter->prev->next = waiter;
	else
		atomic_store(&waiter->is_first, true);
	atomic_store(&queue->last, waiter);
	pthread_mutex_unlock(&queue->lock);
	while (!atomic_load(&waiter->is_first) && !limit_passed(until))
		futex_wait(&waiter->is_first, false, until);
	return atomic_load(&waiter->is_first);
}

void wait_queue_leave(struct wait_queue *queue, struct waiter *waiter)
{
	_Atomic uint32_t *to_wake = NULL;

	pthread_mutex_lock(&queue->lock);
	if (waiter->next)
		waiter->next->prev = waiter->prev;
	else
		atomic_store(&queue->last, waiter->prev);
	if (waiter->prev) {
		waiter->prev->next = waiter->next;
	} else if (waiter->next) {
		to_wake = &waiter->next->is_first;
		atomic_store(to_wake, true);
	}
	pthread_mutex_unlock(&queue->lock);
	if (to_wake)
		futex_wake(to_wake, 1);
}
