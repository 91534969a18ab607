/* SPDX-License-Identifier: MIT */
#include "sys/wait_queue.h"

#include "sys/clock.h"
#include "sys/futex.h"

void wait_queue_init(struct wait_queue *queue)
{
	*queue = (struct wait_queue){ .lock = PTHREAD_MUTEX_INITIALIZER };
}

bool wait_queue_enter(struct wait_queue *queue, struct waiter *waiter, int64_t limit)
{
	pthread_mutex_lock(&queue->lock);
	*waiter = (struct waiter){ .prev = atomic_load(&queue->last) };
	if (waiter->prev)
		waiter->prev->next = waiter;
	else
		atomic_store(&waiter->is_first, true);
	atomic_store(&queue->last, waiter);
	pthread_mutex_unlock(&queue->lock);
	while (!atomic_load(&waiter->is_first) && !limit_passed(limit))
		futex_wait(&waiter->is_first, false, limit);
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
	/* Waking reads nothing at the address, whose thread may have gone on by now. */
	if (to_wake)
		futex_wake(to_wake, 1);
}
