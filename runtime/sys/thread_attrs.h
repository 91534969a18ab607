/* SPDX-License-Identifier: MIT */
/*
 * A new thread inherits from whichever thread starts it. These are the attributes of the thread
 * that made a pool, for its workers to have instead.
 */
#ifndef CHIME_SYS_THREAD_ATTRS_H
#define CHIME_SYS_THREAD_ATTRS_H

#include <sched.h>

#include "sys/thread.h"

#pragma GCC visibility push(hidden)

/* As wide as Linux can be built for. Empty if it could not be read. */
struct affinity {
	cpu_set_t sets[8192 / CPU_SETSIZE];
};

/* Each is negative if it could not be read. */
struct scheduling {
	int policy;
	int priority;
	int weight; /* 20 less the nice value, as the kernel returns it */
};

/* Every field is [fixed]. */
struct thread_attrs {
	struct affinity affinity;
	struct scheduling scheduling;
	sigset_t blocked;
};

/* The calling thread's. Without @keep_sigmask, of its mask only the profiling signals count. */
void thread_attrs_capture(struct thread_attrs *attrs, bool keep_sigmask);

/*
 * The starter calls the first, and then the new thread the second. They change only what differs,
 * since sandboxes often forbid the calls that do, and what the kernel refuses stays as inherited.
 */
void thread_attrs_give(const struct thread_attrs *attrs, pthread_t thread);
void thread_attrs_adopt(const struct thread_attrs *attrs);

#pragma GCC visibility pop

#endif /* CHIME_SYS_THREAD_ATTRS_H */
