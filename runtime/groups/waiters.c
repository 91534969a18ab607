/* SPDX-License-Identifier: MIT */
/*
 * A pairing heap, as it needs no memory but the members' own. A member's .back is its parent or its
 * previous sibling. The root's is the member that was added last, under which the next is put if it
 * may be: so members of one rank form a plain list.
 */
#include "groups/waiters.h"

static struct task_node *at(struct chime_pool *pool, slot_ref ref)
{
	return as_task(slot_at(pool, ref));
}

static bool comes_before(const struct task_node *a, const struct task_node *b)
{
	return a->rank != b->rank ? a->rank < b->rank : (int32_t)(a->order - b->order) < 0;
}

static void adopt(struct chime_pool *pool, slot_ref parent, slot_ref child)
{
	struct task_node *above = at(pool, parent), *below = at(pool, child);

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
	adopt(pool, root, a ^ b ^ root);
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
	slot_ref ref = ref_of(member), last = *first ? at(pool, *first)->back : 0;

	as_task(member)->child = 0;
	if (last && !comes_before(as_task(member), at(pool, last)))
		adopt(pool, last, ref);
	else
		*first = meld(pool, *first, ref);
	at(pool, *first)->back = ref;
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
	slot_ref ref = ref_of(member), last = at(pool, *first)->back;
	slot_ref rest = ref == *first ? 0 : *first;

	if (rest)
		cut(pool, ref, as_task(member));
	*first = meld(pool, rest, meld_siblings(pool, as_task(member)->child));
	if (*first)
		at(pool, *first)->back = last == ref ? *first : last;
}
