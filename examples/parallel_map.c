/* SPDX-License-Identifier: MIT */
/* A parallel map that fails fast: the first item to fail cancels the rest. */
#include <chime.h>
#include <errno.h>
#include <stdio.h>

#include "check.h"

#define ITEMS 10000
#define GOOD_ITEMS 20 /* the one after these is bad */

/* Its task has it to itself until the group has ended. */
struct item {
	int input, output;
	bool mapped;
};

/* The sleep stands for slow work, which should watch chime_stop_requested(). */
static int square(void *arg)
{
	struct item *item = arg;
	int error = item->input < 0 ? -EDOM : chime_sleep(10 * CHIME_MS);

	if (error)
		return error;
	item->output = item->input * item->input;
	item->mapped = true;
	return 0;
}

/* Returns zero, or the first failure. Either way, no task is using @items any more. */
static int map(struct chime_pool *pool, chime_fn function, struct item *items, int count)
{
	struct chime_group batch = {
		.max_running = 4, /* the other workers stay free for other work */
		.flags = CHIME_FAIL_FAST | CHIME_KEEP,
	};
	chime_id group = chime_group_open(pool, &batch), id = 0;
	int end, result;

	if (group < 0)
		return (int)group;
	for (int i = 0; i < count && id >= 0; i++) {
		struct chime_task task = { .run = function, .arg = &items[i], .group = group };

		id = chime_schedule(pool, &task);
	}

	/* -ECANCELED and -ENOENT say that an item has failed already: the group has its result. */
	if (id < 0 && id != -ECANCELED && id != -ENOENT)
		chime_cancel(pool, group);
	chime_group_close(pool, group);
	end = (int)check(chime_wait(pool, group, CHIME_FOREVER, &result), "chime_wait");
	chime_release(pool, group);
	return end == CHIME_FAILED || id >= 0 ? result : (int)id;
}

static void map_and_report(struct chime_pool *pool, int count)
{
	static struct item items[ITEMS];
	int error, mapped = 0;
	long long sum = 0;

	for (int i = 0; i < count; i++)
		items[i] = (struct item){ .input = i == GOOD_ITEMS ? -1 : i };
	error = map(pool, square, items, count);
	for (int i = 0; i < count; i++) {
		mapped += items[i].mapped;
		sum += items[i].output;
	}
	if (error)
		printf("mapped %d of %d: %s\n", mapped, count, strerror(-error));
	else
		printf("mapped %d of %d: the sum is %lld\n", mapped, count, sum);
}

int main(void)
{
	struct chime_config config = { .core_workers = 8 };
	struct chime_pool *pool;

	check(chime_create(&config, &pool), "chime_create");
	map_and_report(pool, GOOD_ITEMS);
	map_and_report(pool, ITEMS);
	chime_destroy(pool);
	return 0;
}
