/* SPDX-License-Identifier: MIT */
/*
 * A circular list of members, linked both ways, and known by its first. Under their group's lock.
 */
#ifndef CHIME_GROUPS_LIST_H
#define CHIME_GROUPS_LIST_H

#include "groups/node.h"

#pragma GCC visibility push(hidden)

static inline struct slot *list_last(struct chime_pool *pool, slot_ref first)
{
	return slot_at(pool, node_of(slot_at(pool, first))->prev);
}

static inline void list_append(struct chime_pool *pool, slot_ref *first, struct slot *member)
{
	struct node *node = node_of(member), *head;
	slot_ref ref = ref_of(member);

	if (!*first) {
		*first = node->prev = node->next = ref;
		return;
	}
	head = node_of(slot_at(pool, *first));
	node->next = *first;
	node->prev = head->prev;
	node_of(slot_at(pool, head->prev))->next = ref;
	head->prev = ref;
}

static inline void list_prepend(struct chime_pool *pool, slot_ref *first, struct slot *member)
{
	list_append(pool, first, member);
	*first = ref_of(member);
}

static inline void list_remove(struct chime_pool *pool, slot_ref *first, struct slot *member)
{
	struct node *node = node_of(member);
	slot_ref ref = ref_of(member);

	if (node->next == ref) {
		*first = 0;
		return;
	}
	node_of(slot_at(pool, node->prev))->next = node->next;
	node_of(slot_at(pool, node->next))->prev = node->prev;
	if (*first == ref)
		*first = node->next;
}

#pragma GCC visibility pop

#endif /* CHIME_GROUPS_LIST_H */
