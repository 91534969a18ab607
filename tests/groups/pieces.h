/* SPDX-License-Identifier: MIT */
/* What the tests of chime_fork_join() and chime_parallel_for() share. */
#ifndef PIECES_H
#define PIECES_H

#include "groups.h"

/* Holds threads until @size are there at once, which shows that as many took a piece. */
struct meeting {
	int size;	    /* [test] */
	chime_fn then;	    /* [test] optional: called by each, once all have come */
	void *arg;	    /* [test] */
	atomic_int entered; /* [any] */
};

/* @arg is a meeting. Returns the result of its .then, or -ETIMEDOUT after PATIENCE. */
int meet(void *arg);
int meet_in_range(void *meeting, size_t from, size_t to);

/* Has the caller and @size - 1 workers each call @then, by a loop or by forks. */
int on_each_by_loop(struct chime_pool *pool, int size, chime_fn then, void *arg);
int on_each_by_forks(struct chime_pool *pool, int size, chime_fn then, void *arg);

/*
 * A tree of forks, each of which gives @first_share of its leaves, in eighths, to its first half.
 */
struct tree {
	struct chime_pool *pool;
	int leaves, first_share;
	chime_fn leaf;
	void *arg;
};

int fork_tree(void *arg);

/* Asserts that a tree of forks and a loop each do all their work once. */
void assert_pieces_add_up(struct chime_pool *pool);

#endif
