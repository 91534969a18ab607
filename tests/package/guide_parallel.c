/* SPDX-License-Identifier: MIT */
/* Runs the code of the guide's page on parallel loops, and checks its claims. */
#include <chime.h>

#include "check.h"

#include <errno.h>

#include "parallel.inc"

#define COUNT 30000

static const char *texts[COUNT];
static long numbers[COUNT];

static void parsing(struct chime_pool *pool)
{
	for (int i = 0; i < COUNT; i++) {
		texts[i] = i % 2 ? "17" : "-4";
		numbers[i] = 0;
	}
	CHECK(parse_all(pool, texts, numbers, 0) == 0 && numbers[0] == 0);
	CHECK(parse_all(pool, texts, numbers, COUNT) == 0);
	for (int i = 0; i < COUNT; i++)
		CHECK(numbers[i] == (i % 2 ? 17 : -4));
	texts[COUNT - 2] = "four";
	CHECK(parse_all(pool, texts, numbers, COUNT) == -EINVAL);
}

static void summing(struct chime_pool *pool)
{
	static struct tree nodes[COUNT];
	struct sum sum = { .pool = pool, .tree = nodes };

	for (int i = 0; i < COUNT; i++) {
		nodes[i].value = i;
		nodes[i].left = 2 * i + 1 < COUNT ? &nodes[2 * i + 1] : NULL;
		nodes[i].right = 2 * i + 2 < COUNT ? &nodes[2 * i + 2] : NULL;
	}
	CHECK(sum_tree(&sum) == 0 && sum.total == (long)COUNT * (COUNT - 1) / 2);
}

static int parse_when_cancelled(void *pool)
{
	chime_cancel(pool, chime_self());
	return parse_all(pool, texts, numbers, COUNT);
}

int main(void)
{
	struct chime_task task = { .run = parse_when_cancelled, .flags = CHIME_KEEP };
	struct chime_pool *pool;
	int result;

	CHECK(chime_create(NULL, &pool) == 0);
	parsing(pool);
	summing(pool);
	task.arg = pool;
	CHECK(chime_wait(pool, chime_schedule(pool, &task), CHIME_FOREVER, &result) > 0);
	CHECK(result == -ECANCELED);
	CHECK(chime_shutdown(pool, 0) == 0);
	parsing(pool);
	summing(pool);
	chime_destroy(pool);
	return 0;
}
