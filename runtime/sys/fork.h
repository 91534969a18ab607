/* SPDX-License-Identifier: MIT */
/* Telling a forked child from its parent. */
#ifndef CHIME_SYS_FORK_H
#define CHIME_SYS_FORK_H

#include "sys/base.h"

#pragma GCC visibility push(hidden)

/* How many fork()s lie between the first pool and this process. Written only in a new child. */
extern unsigned int fork_depth;

/* Installs the handlers, unless an earlier call has. */
int fork_watch(void);

#pragma GCC visibility pop

#endif /* CHIME_SYS_FORK_H */
