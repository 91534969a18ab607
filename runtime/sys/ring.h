/* SPDX-License-Identifier: MIT */
/*
 * The io_uring back end: a futex wait and a timeout, in one io_uring_enter(). Whichever did not end
 * a sleep stays in the ring for the next. tests/model/ring.pml checks that no wake is lost.
 */
#pragma once

#include <liburing.h>

#include "sys/clock.h"

struct ring_timeout {
	int64_t deadline; /* CHIME_FOREVER if there is none in the ring */
	clockid_t clock;
	uint64_t tag;		       /* tells its completion from those of earlier ones */
	struct __kernel_timespec time; /* for the kernel to read at submission */
};

/* Belongs to the thread that opened it. */
struct ring {
	struct io_uring uring;
	_Atomic uint32_t *waits_on; /* the word of the wait that is in the ring, or NULL */
	struct ring_timeout timeout;
	unsigned int enter_flags;
	bool relative; /* in a time namespace, which absolute timeouts ignore on older kernels */
	bool broken;
};

/*
 * Whether this thread has a seccomp filter, which might kill the process for making a ring; or is
 * under valgrind, which runs no other thread while one sleeps in a ring.
 */
bool ring_is_risky(void);

/* 0, -EOPNOTSUPP if rings cannot wait on futexes here, or -EAGAIN if it could not find out. */
int ring_probe(void);

/*
 * Only on a thread of our own, and once: the kernel keeps even a closed ring until the thread
 * exits. An open ring has no descriptor.
 */
int ring_open(struct ring *ring);
void ring_close(struct ring *ring);

/*
 * As futex_wait(), but on any clock. Returns false if the caller must sleep some other way. @word
 * is the same in every call and outlives the ring, and whoever wakes it must wake all its waiters.
 */
bool ring_wait(struct ring *ring, _Atomic uint32_t *word, uint32_t seen, clockid_t clock,
	       int64_t deadline);
