/* SPDX-License-Identifier: MIT */
/* What the tests of pools in event loops share. */
#ifndef LOOPS_H
#define LOOPS_H

#include "support/process.h"

#include <semaphore.h>

/* A pool with no workers, and what its .wake has seen. */
struct bell_loop {
	struct chime_pool *pool;
	struct gate *wake_gate; /* [test] optional: holds .wake, once counted */
	atomic_int wakes;	/* [any] */
	sem_t bell;
};

/* Takes designated fields of the config, as POOL() does. */
#define OPEN_LOOP(loop, ...) open_loop(loop, (struct chime_config){ __VA_ARGS__ })
void open_loop(struct bell_loop *loop, struct chime_config config);

/* chime_before_wait(), and the sleep that it allows. Asserts that PATIENCE is enough. */
void sleep_in_loop(struct bell_loop *loop);

/* Takes turns and sleeps until the pool has terminated. Returns the sum of what they ran. */
int drain_loop(struct bell_loop *loop);

bool is_readable(struct chime_pool *pool);

static inline bool is_this_thread(pthread_t thread)
{
	return pthread_equal(thread, pthread_self());
}

/* A .done that adds one to the atomic_int @arg. */
void count_done(void *arg, chime_id id, enum chime_state end, int result);

#endif
