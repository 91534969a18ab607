/* SPDX-License-Identifier: MIT */
/* A new task's way into a pool that has limits or a .decorate hook. */
#ifndef CHIME_CORE_ADMIT_H
#define CHIME_CORE_ADMIT_H

#include "core/enter.h"

#pragma GCC visibility push(hidden)

/* Returns the task's id, or a negative errno. */
chime_id admit_task(struct chime_pool *pool, struct entrant entrant, const struct chime_task *task);

#pragma GCC visibility pop

#endif /* CHIME_CORE_ADMIT_H */
