/* SPDX-License-Identifier: MIT */
/* The io_uring back end: a futex wait and its timeout, in one io_uring_enter(). */
#ifndef CHIME_SYS_RING_H
#define CHIME_SYS_RING_H

#include <liburing.h>

#include "sys/clock.h"

#pragma GCC visibility push(hidden)

/* Belongs to the thread that opened it. */
struct ring {
	struct io_uring uring;
	unsigned int enter_flags;
	bool relative; /* in a time namespace, which absolute timeouts ignore on older kernels */
	bool broken;
};

/* 0, -EOPNOTSUPP if rings cannot wait on futexes here, or -EAGAIN if it could not find out. */
int ring_probe(void);

/* Only on a thread of our own: closing a ring interrupts its creator's system calls. */
int ring_open(struct ring *ring);
void ring_close(struct ring *ring);

/* As futex_wait(), but on any clock. Returns false once the kernel refuses the ring. */
bool ring_wait(struct ring *ring, _Atomic uint32_t *word, uint32_t seen, clockid_t clock,
	       int64_t deadline);

#pragma GCC visibility pop

#endif /* CHIME_SYS_RING_H */
