/* SPDX-License-Identifier: MIT */
/*
 * liburcu's "bulletproof" flavour, in which threads need not register, and what fork() does to it.
 * Read sections nest. ThreadSanitizer cannot see grace periods, so it is told of them under the key
 * @domain.
 */
#ifndef CHIME_SYS_RCU_H
#define CHIME_SYS_RCU_H

#include <urcu/urcu-bp.h>

#include "sys/sanitizer.h"
#include "sys/thread.h"

#pragma GCC visibility push(hidden)

static inline void rcu_enter(void)
{
	urcu_bp_read_lock();
}

static inline void rcu_leave(void *domain)
{
#ifdef CHIME_TSAN
	__tsan_release(domain);
#endif
	(void)domain;
	urcu_bp_read_unlock();
}

/* Waits for the read sections in progress, which can take many milliseconds. */
static inline void rcu_wait(void *domain)
{
	/* liburcu sleeps in poll(), with a mutex held. */
	cancellation_hold();
	urcu_bp_synchronize_rcu();
	cancellation_release();
#ifdef CHIME_TSAN
	__tsan_acquire(domain);
#endif
	(void)domain;
}

/* ---- Telling a forked child from its parent ---- */

/* How many fork()s lie between the first pool and this process. Written only in a new child. */
extern unsigned int fork_depth;

/* Installs the handlers, unless an earlier call has. */
int fork_watch(void);

#pragma GCC visibility pop

#endif /* CHIME_SYS_RCU_H */
