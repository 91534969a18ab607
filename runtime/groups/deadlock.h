/* SPDX-License-Identifier: MIT */
/* The waits that could never end, because of the callbacks that this thread is in. */
#ifndef CHIME_GROUPS_DEADLOCK_H
#define CHIME_GROUPS_DEADLOCK_H

#include "core/pool.h"

#pragma GCC visibility push(hidden)

/* For a task or group that was in the @slot a moment ago. */
bool wait_would_deadlock(struct chime_pool *pool, struct slot *slot, chime_id id);

/* Whether this thread is in a callback of one of that group's members, or of their members. */
bool is_in_member_of(struct chime_pool *pool, struct slot *group, chime_id id);

#pragma GCC visibility pop

#endif /* CHIME_GROUPS_DEADLOCK_H */
