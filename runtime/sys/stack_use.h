/* SPDX-License-Identifier: MIT */
/* How much of a worker's stack is in use. */
#ifndef CHIME_SYS_STACK_USE_H
#define CHIME_SYS_STACK_USE_H

#include "sys/base.h"

#pragma GCC visibility push(hidden)

/* Near the top of a thread that thread_start() gave this @size. */
void stack_note_top(size_t size);

/* False on any other thread, and on a stack that the program has switched to. */
bool stack_is_half_free(void);

#pragma GCC visibility pop

#endif /* CHIME_SYS_STACK_USE_H */
