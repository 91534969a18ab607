/* SPDX-License-Identifier: MIT */
/* A task as its program knows it. */
#ifndef CHIME_API_DESCRIBE_H
#define CHIME_API_DESCRIBE_H

#include "core/pool.h"

#pragma GCC visibility push(hidden)

/*
 * All but its group and rank, and a .done that is for another pool. Unless the caller holds the
 * task, it must check afterwards that the state is still as @seen.
 */
struct chime_task describe_task(struct slot *slot, struct snapshot seen);

#pragma GCC visibility pop

#endif /* CHIME_API_DESCRIBE_H */
