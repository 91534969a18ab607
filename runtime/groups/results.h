/* SPDX-License-Identifier: MIT */
/*
 * Kept members, which stay on a list of their kept group's from their end until they are asked for.
 */
#ifndef CHIME_GROUPS_RESULTS_H
#define CHIME_GROUPS_RESULTS_H

#include "groups/lock.h"

#pragma GCC visibility push(hidden)

/*
 * The first of them; -ENOENT if none is left; or zero, and then the group's channel gets the news.
 */
chime_id group_take_ended(struct chime_pool *pool, struct slot *group, chime_id id);

/* Comes before the state word loses TASK_KEEP. Fails if the group has been released already. */
bool group_release(struct chime_pool *pool, struct slot *group, chime_id id);

/* In place of task_release(). */
bool member_release(struct chime_pool *pool, struct slot *member, chime_id id, uint64_t *state);

#pragma GCC visibility pop

#endif /* CHIME_GROUPS_RESULTS_H */
