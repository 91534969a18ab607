/* SPDX-License-Identifier: MIT */
/* The order of heap entries, and finding the first among the eight children of a node. */
#ifndef CHIME_STORE_HEAP_NODE_H
#define CHIME_STORE_HEAP_NODE_H

#include "store/heap.h"

#pragma GCC visibility push(hidden)

/* Fills the unused end of the last node, so that every node has all eight to compare. */
#define VACANT ((struct entry){ .key = BIT(63) })

/* By key, and then by the sign of the tickets' difference. */
static inline bool is_before(struct entry a, struct entry b)
{
	return a.key < b.key + ((a.tag - b.tag) >> 63);
}

static OUT_OF_LINE uint32_t first_with_ties(const struct entry *node)
{
	uint32_t first = 0;

	for (uint32_t i = 1; i < HEAP_ARITY; i++)
		if (is_before(node[i], node[first]))
			first = i;
	return first;
}

struct child {
	uint64_t key;
	uint32_t at;
};

/*
 * Keeps the one with the lower key, or returns false if they tie. Which is lower is a coin toss,
 * and on x86-64 compilers branch on it even when told so.
 */
ALWAYS_INLINE bool keep_lower(struct child *best, struct child other)
{
	bool tie;

#ifdef __x86_64__
	__asm__("cmp %[key], %[other_key]\n\t"
		"cmovb %[other_key], %[key]\n\t"
		"cmovb %[other_at], %[at]"
		: [key] "+&r"(best->key), [at] "+&r"(best->at), "=@cce"(tie)
		: [other_key] "r"(other.key), [other_at] "r"(other.at));
#else
	tie = other.key == best->key;
	*best = other.key < best->key ? other : *best;
#endif
	return likely(!tie);
}

ALWAYS_INLINE bool lowest_of_four(const struct entry *node, uint32_t from, struct child *best)
{
	*best = (struct child){ node[from].key, from };
	return keep_lower(best, (struct child){ node[from + 1].key, from + 1 }) &&
	       keep_lower(best, (struct child){ node[from + 2].key, from + 2 }) &&
	       keep_lower(best, (struct child){ node[from + 3].key, from + 3 });
}

ALWAYS_INLINE uint32_t first_of_node(const struct entry *node)
{
	struct child left, right;

	if (lowest_of_four(node, 0, &left) && lowest_of_four(node, 4, &right) &&
	    keep_lower(&left, right))
		return left.at;
	return first_with_ties(node);
}

#pragma GCC visibility pop

#endif /* CHIME_STORE_HEAP_NODE_H */
