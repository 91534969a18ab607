/* SPDX-License-Identifier: MIT */
/* Putting off pthread_cancel() while one of our calls runs a callback or a cancellation point. */
#ifndef CHIME_SYS_CANCELLATION_H
#define CHIME_SYS_CANCELLATION_H

#include <pthread.h>

#include "sys/base.h"

#pragma GCC visibility push(hidden)

/* Holds nest, and only the outermost costs a locked instruction each way. */
extern THREAD_LOCAL struct cancellation {
	int holds;
	int state; /* before the first */
} cancellation;

static inline void cancellation_hold(void)
{
	if (!cancellation.holds++)
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation.state);
}

static inline void cancellation_release(void)
{
	if (!--cancellation.holds)
		pthread_setcancelstate(cancellation.state, NULL);
}

#pragma GCC visibility pop

#endif /* CHIME_SYS_CANCELLATION_H */
