/* SPDX-License-Identifier: MIT */
#include "sys/fork.h"

#include <pthread.h>

#include "sys/rcu.h"

unsigned int fork_depth;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static int failure; /* written under once */

static void in_child(void)
{
	urcu_bp_after_fork_child();
	fork_depth++;
}

/* Without liburcu's handlers, a child's grace period could wait for a thread that is gone. */
static void install(void)
{
	failure = -pthread_atfork(urcu_bp_before_fork, urcu_bp_after_fork_parent, in_child);
}

int fork_watch(void)
{
	pthread_once(&once, install);
	return failure;
}
