/* SPDX-License-Identifier: MIT */
/* The members that wait for one group's turn, by rank and then in order. Under its lock. */
#ifndef CHIME_GROUPS_WAITERS_H
#define CHIME_GROUPS_WAITERS_H

#include "groups/node.h"

#pragma GCC visibility push(hidden)

/* *@first is the group's .waiters. Adding takes constant time, and removing O(log n) amortised. */
void waiters_add(struct chime_pool *pool, slot_ref *first, struct slot *member);
void waiters_remove(struct chime_pool *pool, slot_ref *first, struct slot *member);

#pragma GCC visibility pop

#endif /* CHIME_GROUPS_WAITERS_H */
