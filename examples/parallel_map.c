/* SPDX-License-Identifier: MIT */
/* A parallel map over items of uneven cost. It starts no more of them once one has failed. */
#include <chime.h>
#include <errno.h>
#include <stdio.h>

#include "check.h"

#define ITEMS 100000

/* Each index is given to one call, so the items need no lock. */
struct item {
	long long input;
	int steps; /* of the Collatz sequence from .input down to 1 */
	bool mapped;
};

static int count_steps(void *arg, size_t from, size_t to)
{
	struct item *items = arg;

	for (struct item *item = &items[from]; item < &items[to]; item++) {
		if (item->input < 1)
			return -EDOM;
		for (long long n = item->input; n > 1; n = n % 2 ? 3 * n + 1 : n / 2)
			item->steps++;
		item->mapped = true;
	}
	return 0;
}

static void map_and_report(struct chime_pool *pool, long long first)
{
	static struct item items[ITEMS];
	const struct item *longest = items;
	int error, mapped = 0;

	for (int i = 0; i < ITEMS; i++)
		items[i] = (struct item){ .input = first + i };

	/* However this ends, no thread is using the items once it has returned. */
	error = chime_parallel_for(pool, ITEMS, count_steps, items);

	for (int i = 0; i < ITEMS; i++) {
		mapped += items[i].mapped;
		if (items[i].steps > longest->steps)
			longest = &items[i];
	}
	printf("mapped %d of %d: ", mapped, ITEMS);
	if (error)
		printf("%s\n", strerror(-error));
	else
		printf("%lld takes the most steps, %d\n", longest->input, longest->steps);
}

int main(void)
{
	struct chime_pool *pool;

	check(chime_create(NULL, &pool), "chime_create");
	map_and_report(pool, 1);
	map_and_report(pool, 0); /* zero has no such sequence */
	chime_destroy(pool);
	return 0;
}
