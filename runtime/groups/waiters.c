/* SPDX-License-Identifier: MIT */
/*
 * The members that wait for a turn or at a gate, by rank and then in order. It is a pairing heap,
 * as that needs no memory but the members' own. A member's .back is its parent or its previous
 * sibling. The root's is the member that was added last, under which the next is put if it may be:
 * so members of one rank form a plain list. All of this is under the group's lock.
 */
#include "groups/group.h"

ALWAYS_INLINE struct task_node *at(struct chime_pool *pool, slot_ref ref)
{
	struct node *node = node_at(pool, ref);

	return unlikely(node->marks & MARK_GROUP) ? &gate_of(slot_at(pool, ref))->entry
						  : &node->as_task;
}

static bool comes_before(const struct task_node *a, const struct task_node *b)
{
	return a->rank != b->rank ? a->rank < b->rank : (int32_t)(a->order - b->order) < 0;
}

ALWAYS_INLINE void adopt(struct chime_pool *pool, slot_ref parent, struct task_node *above,
			 slot_ref child, struct task_node *below)
{
	below->back = parent;
	below->sibling = above->child;
	if (above->child)
		at(pool, above->child)->back = child;
	above->child = child;
}

/* Returns the root, whose .back and .sibling mean nothing. */
static slot_ref meld(struct chime_pool *pool, slot_ref a, slot_ref b)
{
	slot_ref root;

	if (!a || !b)
		return a | b;
	root = comes_before(at(pool, b), at(pool, a)) ? b : a;
	adopt(pool, root, at(pool, root), a ^ b ^ root, at(pool, a ^ b ^ root));
	return root;
}

/* Melds siblings in pairs from the first, and then the pairs from the last. */
static slot_ref meld_siblings(struct chime_pool *pool, slot_ref next)
{
	slot_ref pairs = 0, root = 0;

	while (next) {
		slot_ref a = next, b = at(pool, a)->sibling, pair;

		next = b ? at(pool, b)->sibling : 0;
		pair = meld(pool, a, b);
		at(pool, pair)->sibling = pairs;
		pairs = pair;
	}
	while (pairs) {
		slot_ref pair = pairs;

		pairs = at(pool, pair)->sibling;
		root = meld(pool, root, pair);
	}
	return root;
}

void waiters_add(struct chime_pool *pool, slot_ref *first, struct slot *member)
{
	slot_ref ref = ref_of(member);
	struct task_node *node = at(pool, ref), *root = *first ? at(pool, *first) : NULL;
	struct task_node *last = root ? at(pool, root->back) : NULL;

	node->child = 0;
	if (last && !comes_before(node, last)) {
		adopt(pool, root->back, last, ref, node);
	} else {
		*first = meld(pool, *first, ref);
		root = at(pool, *first);
	}
	root->back = ref;
}

static void cut(struct chime_pool *pool, slot_ref ref, const struct task_node *node)
{
	struct task_node *back = at(pool, node->back);

	*(back->child == ref ? &back->child : &back->sibling) = node->sibling;
	if (node->sibling)
		at(pool, node->sibling)->back = node->back;
}

void waiters_remove(struct chime_pool *pool, slot_ref *first, struct slot *member)
{
	slot_ref ref = ref_of(member), rest = ref == *first ? 0 : *first;
	struct task_node *node = at(pool, ref);
	slot_ref last = rest ? at(pool, rest)->back : node->back;
	struct task_node *next = node->child ? at(pool, node->child) : NULL;

	if (likely(!rest && next && !next->sibling)) {
		*first = node->child;
	} else {
		if (rest)
			cut(pool, ref, node);
		*first = meld(pool, rest, meld_siblings(pool, node->child));
		next = *first ? at(pool, *first) : NULL;
	}
	if (next)
		next->back = last == ref ? *first : last;
}
