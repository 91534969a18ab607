/* SPDX-License-Identifier: MIT */
/* A line of threads, of which only the first is let through. Any of them can give up its place. */
#ifndef CHIME_SYS_WAIT_QUEUE_H
#define CHIME_SYS_WAIT_QUEUE_H

#include <pthread.h>

#include "sys/base.h"

#pragma GCC visibility push(hidden)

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

/* Returns true once @waiter is first, or false at @limit. Either way it must then leave. */
bool wait_queue_enter(struct wait_queue *queue, struct waiter *waiter, int64_t limit);
void wait_queue_leave(struct wait_queue *queue, struct waiter *waiter);

#pragma GCC visibility pop

#endif /* CHIME_SYS_WAIT_QUEUE_H */
