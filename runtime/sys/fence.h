/* SPDX-License-Identifier: MIT */
/*
 * A barrier in two unequal halves, for a handshake of which one side is hot and the other rare. A
 * light fence and a heavy one order memory as two full barriers would. Two light ones do not.
 */
#ifndef CHIME_SYS_FENCE_H
#define CHIME_SYS_FENCE_H

#include "sys/base.h"

#pragma GCC visibility push(hidden)

/* Whether the kernel lets this process use them. */
bool fence_register(void);

static inline void fence_light(void)
{
	atomic_signal_fence(memory_order_seq_cst);
}

/* Interrupts every CPU that is running a thread of this process. It waits for no thread. */
void fence_heavy(void);

#pragma GCC visibility pop

#endif /* CHIME_SYS_FENCE_H */
