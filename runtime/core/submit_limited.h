/* SPDX-License-Identifier: MIT */
/* A new task's way into a pool that has limits or a .decorate hook. */
#ifndef CHIME_CORE_SUBMIT_LIMITED_H
#define CHIME_CORE_SUBMIT_LIMITED_H

#include "core/submit.h"

#pragma GCC visibility push(hidden)

/* Returns the task's id, or a negative errno. */
chime_id submit_limited(struct chime_pool *pool, struct submission submission,
			const struct chime_task *task);

#pragma GCC visibility pop

#endif /* CHIME_CORE_SUBMIT_LIMITED_H */
