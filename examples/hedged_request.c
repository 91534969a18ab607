/* SPDX-License-Identifier: MIT */
/*
 * A hedged request: if one replica is slow to answer, ask another too, and take the first answer.
 */
#include <chime.h>
#include <inttypes.h>
#include <stdio.h>

#include "check.h"

#define REPLICAS 3

struct replica {
	int number;
	int64_t ask_after, latency;
};

static struct chime_pool *pool;
static int64_t began;

static void say(const struct replica *replica, const char *what)
{
	printf("%4" PRId64 " ms: replica %d %s\n", (chime_now(pool) - began) / CHIME_MS,
	       replica->number, what);
}

/* The sleep stands for a call. A real one would use chime_on_stop() to get out of its read. */
static int ask(void *arg)
{
	const struct replica *replica = arg;
	int error;

	say(replica, "is asked");
	error = chime_sleep(replica->latency);
	say(replica, error ? "is given up" : "answers");
	return error ? error : replica->number;
}

/* Returns the first answer, or a negative errno. By then no task is using @replicas. */
static int hedge(struct replica replicas[REPLICAS], int64_t timeout)
{
	struct chime_group race = { .timeout = timeout, .flags = CHIME_FIRST_WINS | CHIME_KEEP };
	chime_id group = chime_group_open(pool, &race);
	int result;

	if (group < 0)
		return (int)group;
	for (int i = 0; i < REPLICAS; i++) {
		struct chime_task task = {
			.run = ask,
			.arg = &replicas[i],
			.delay = replicas[i].ask_after,
			.group = group,
		};

		/* Either the race is over already, or it is run by those that have joined. */
		if (chime_schedule(pool, &task) < 0)
			break;
	}
	chime_group_close(pool, group);
	check(chime_wait(pool, group, CHIME_FOREVER, &result), "chime_wait");
	chime_release(pool, group);
	return result;
}

int main(void)
{
	/* A worker for each call, and one for the timeout. */
	struct chime_config config = { .core_workers = REPLICAS + 1 };
	struct replica replicas[REPLICAS] = {
		{ .number = 1, .ask_after = 0, .latency = 60 * CHIME_SEC }, /* has a bad day */
		{ .number = 2, .ask_after = 50 * CHIME_MS, .latency = 10 * CHIME_MS },
		{ .number = 3, .ask_after = 20 * CHIME_SEC, .latency = 10 * CHIME_MS },
	};
	int winner;

	check(chime_create(&config, &pool), "chime_create");
	began = chime_now(pool);
	winner = (int)check(hedge(replicas, 30 * CHIME_SEC), "the request");
	say(&replicas[winner - 1], "has won");
	chime_destroy(pool);
	return 0;
}
