/* SPDX-License-Identifier: MIT */
/*
 * For LeakSanitizer. It exits with tasks pending, whose .arg only the pools point to, and that is
 * no leak. Given the name of a way for a task to end, it leaks that task's .arg instead.
 */
#include <chime.h>
#include <pthread.h>
#include <string.h>

#include "check.h"

#define HOUR (3600 * CHIME_SEC)
#define LEAK 1234

static struct chime_pool *workers, *loop, *other_loop;

/* Neither frees its argument. */
static int run(void *arg)
{
	return !arg;
}

static void done(void *arg, chime_id id, enum chime_state end, int result)
{
	(void)arg, (void)id, (void)end, (void)result;
}

static chime_id schedule(struct chime_pool *pool, size_t size, struct chime_task task)
{
	chime_id id;

	task.run = run;
	task.arg = malloc(size);
	id = chime_schedule(pool, &task);
	CHECK(id > 0);
	return id;
}

static void leak(const char *how)
{
	const struct chime_task queued = { 0 }, far = { .delay = HOUR };

	if (strcmp(how, "ran") == 0) {
		schedule(loop, LEAK, queued);
	} else if (strcmp(how, "cancelled") == 0) {
		CHECK(!chime_cancel(loop, schedule(loop, LEAK, far)));
	} else if (strcmp(how, "kept") == 0) {
		schedule(loop, LEAK, (struct chime_task){ .flags = CHIME_KEEP });
	} else if (strcmp(how, "handed-over") == 0) {
		schedule(other_loop, LEAK, (struct chime_task){ .done = done, .done_on = loop });
		CHECK(chime_run(other_loop, 0, 0) == 1);
	} else {
		CHECK(strcmp(how, "dropped") == 0);
		schedule(other_loop, LEAK, far);
		CHECK(chime_shutdown_now(other_loop, NULL, NULL) == 1);
	}
	CHECK(chime_run(loop, 0, 0) >= 0);
}

/* Several chunks of timers, a queued task, and a .done that has been handed over but not called. */
static void leave_pending(void)
{
	const struct chime_task returns = { .done = done, .done_on = loop, .flags = CHIME_KEEP };

	for (int i = 0; i < 10000; i++)
		schedule(workers, 8, (struct chime_task){ .delay = HOUR, .priority = i % 2 });
	schedule(workers, 8, (struct chime_task){ .delay = HOUR, .done = done, .done_on = loop });
	schedule(loop, 8, (struct chime_task){ .priority = -1 });
	CHECK(chime_wait(workers, schedule(workers, 8, returns), HOUR, NULL) == CHIME_COMPLETED);
}

/* On a thread that exits, so that no stale pointer is left on a stack. */
static void *play(void *how)
{
	if (how)
		leak(how);
	else
		leave_pending();
	return NULL;
}

int main(int argc, char **argv)
{
	const struct chime_config no_workers = { .max_workers = CHIME_ZERO };
	pthread_t thread;

	CHECK(!chime_create(NULL, &workers));
	CHECK(!chime_create(&no_workers, &loop) && !chime_create(&no_workers, &other_loop));
	CHECK(!pthread_create(&thread, NULL, play, argc > 1 ? argv[1] : NULL));
	return pthread_join(thread, NULL);
}
