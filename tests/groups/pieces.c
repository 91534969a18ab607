/* SPDX-License-Identifier: MIT */
#include "pieces.h"

int meet(void *arg)
{
	struct meeting *meeting = arg;
	const int64_t until = real_now() + PATIENCE;

	meeting->entered++;
	while (meeting->entered < meeting->size) {
		if (real_now() > until)
			return -ETIMEDOUT;
		pause_for(50 * CHIME_US);
	}
	return meeting->then ? meeting->then(meeting->arg) : 0;
}

int meet_in_range(void *meeting, size_t from, size_t to)
{
	return to == from + 1 ? meet(meeting) : -ERANGE;
}

int fork_tree(void *arg)
{
	const struct tree *tree = arg;
	struct tree first = *tree, second = *tree;

	if (tree->leaves == 1)
		return tree->leaf(tree->arg);
	first.leaves = 1 + (tree->leaves - 2) * tree->first_share / 8;
	second.leaves -= first.leaves;
	return chime_fork_join(tree->pool, fork_tree, &first, fork_tree, &second);
}

int on_each_by_loop(struct chime_pool *pool, int size, chime_fn then, void *arg)
{
	return chime_parallel_for(pool, size, meet_in_range,
				  &(struct meeting){ .size = size, .then = then, .arg = arg });
}

int on_each_by_forks(struct chime_pool *pool, int size, chime_fn then, void *arg)
{
	struct meeting meeting = { .size = size, .then = then, .arg = arg };

	return fork_tree(&(struct tree){ pool, size, 4, meet, &meeting });
}

static int count_range(void *items, size_t from, size_t to)
{
	atomic_fetch_add((atomic_int *)items, (int)(to - from));
	return 0;
}

void assert_pieces_add_up(struct chime_pool *pool)
{
	atomic_int leaves = 0, items = 0;

	ASSERT_EQ(fork_tree(&(struct tree){ pool, 1000, 4, count_run, &leaves }), 0);
	ASSERT_EQ(leaves, 1000);
	ASSERT_EQ(chime_parallel_for(pool, 1000, count_range, &items), 0);
	ASSERT_EQ(items, 1000);
}
