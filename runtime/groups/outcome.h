/* SPDX-License-Identifier: MIT */
/* How a group ends, from how its members did. Under its lock. */
#ifndef CHIME_GROUPS_OUTCOME_H
#define CHIME_GROUPS_OUTCOME_H

#include "groups/node.h"

#pragma GCC visibility push(hidden)

/* For a member in this @state. Returns whether the caller must cancel the others. */
bool group_note_outcome(struct slot *group, uint64_t state, struct outcome outcome);

struct outcome group_outcome(struct chime_pool *pool, struct slot *group);

#pragma GCC visibility pop

#endif /* CHIME_GROUPS_OUTCOME_H */
