/* SPDX-License-Identifier: MIT */
/*
 * Tasks that make tasks, which rayon/src/main.rs mirrors, and tasks that take turns. The first pass
 * of each workload warms up.
 */
#include "workloads.h"

#define TREE_LEVELS 22
#define CHAIN_LINKS 2000000
#define POSTS_A_STRAND 1000

static int children; /* of a task; set before the first is spawned */

/* Only the task that has a strand's turn touches its count: a lost update shows an overlap. */
static struct {
	_Alignas(64) int64_t runs;
} strands[STRANDS];

void spawned(intptr_t levels)
{
	for (int i = 0; levels > 1 && i < children; i++)
		peer.spawn(levels - 1);
	callbacks_count_one();
}

static void time_spawning(intptr_t levels, int64_t tasks)
{
	for (int pass = 0; pass < 2; pass++) {
		int64_t wall = now_ns();

		peer.spawn(levels);
		await_more(tasks);
		if (pass)
			report("wall_ns", (double)(now_ns() - wall) / (double)tasks);
	}
}

/* Each task submits two more. */
void tree(void)
{
	children = 2;
	time_spawning(TREE_LEVELS, (INT64_C(1) << TREE_LEVELS) - 1);
}

/* Each task submits the next. */
void chain(void)
{
	children = 1;
	time_spawning(CHAIN_LINKS, CHAIN_LINKS);
}

void posted(intptr_t strand)
{
	strands[strand].runs++;
	callbacks_count_one();
}

/* One thread posts empty tasks to each strand in turn. */
void strand(void)
{
	const int64_t tasks = STRANDS * POSTS_A_STRAND;

	peer.open_strands();
	for (int pass = 0; pass < 2; pass++) {
		int64_t wall = now_ns();

		for (int64_t i = 0; i < tasks; i++)
			peer.post(i % STRANDS);
		await_more(tasks);
		if (pass)
			report("wall_ns", (double)(now_ns() - wall) / (double)tasks);
	}
	for (int i = 0; i < STRANDS; i++)
		require(strands[i].runs == 2 * POSTS_A_STRAND, "two tasks of a strand overlapped");
}
