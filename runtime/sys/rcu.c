/* SPDX-License-Identifier: MIT */
#include "sys/rcu.h"

#include <pthread.h>

unsigned int fork_depth;

static _Atomic bool installed; /* [any] */

/* This thread is forking, and it was this copy of chime that took liburcu's locks. */
static THREAD_LOCAL bool holds_locks;

/*
 * Without liburcu's handlers, a child's grace period could wait for a thread that is gone. They do
 * not nest, and each plugin in a process may have its own copy of chime. The copies share nothing
 * but liburcu, so the first to be called opens a read section, which tells the others to stand by.
 */
static void before_fork(void)
{
	if (urcu_bp_read_ongoing())
		return;
	urcu_bp_before_fork();
	urcu_bp_read_lock();
	holds_locks = true;
}

static void release_locks(void (*after_fork)(void))
{
	if (!holds_locks)
		return;
	holds_locks = false;
	urcu_bp_read_unlock();
	after_fork();
}

static void in_parent(void)
{
	release_locks(urcu_bp_after_fork_parent);
}

static void in_child(void)
{
	release_locks(urcu_bp_after_fork_child);
	fork_depth++;
}

/* Threads that race here may each install the handlers, which does no harm. */
int fork_watch(void)
{
	int err = atomic_load(&installed) ? 0 : pthread_atfork(before_fork, in_parent, in_child);

	if (!err)
		atomic_store(&installed, true);
	return -err;
}
