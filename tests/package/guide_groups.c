/* SPDX-License-Identifier: MIT */
/* Runs the code of the guide's page on groups, and checks its claims. */
#include <chime.h>

#include "check.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "groups.inc"

static struct chime_pool *pool_of(struct chime_config config)
{
	struct chime_pool *pool;

	CHECK(chime_create(&config, &pool) == 0);
	return pool;
}

static struct connection *new_connection(struct chime_pool *pool)
{
	struct connection *conn = malloc(sizeof(*conn));

	CHECK(conn);
	*conn = (struct connection){ .pool = pool, .fd = open("/dev/null", O_RDONLY | O_CLOEXEC) };
	CHECK(conn->fd >= 0);
	return conn;
}

static bool is_open(int fd)
{
	return fcntl(fd, F_GETFD) >= 0;
}

static void a_connection_times_out(void)
{
	struct chime_pool *pool = pool_of(
		(struct chime_config){ .clock = CHIME_CLOCK_MANUAL, .max_workers = CHIME_ZERO });
	struct connection *conn = new_connection(pool);
	const int fd = conn->fd;
	const chime_id group = open_connection(conn);

	CHECK(chime_advance(pool, 29 * CHIME_SEC) == 0);
	CHECK(on_readable(pool, group, conn) > 0);
	CHECK(chime_advance(pool, 29 * CHIME_SEC) == 0);
	CHECK(is_open(fd) && conn->requests == 1);
	CHECK(chime_advance(pool, CHIME_SEC) == 0);
	CHECK(!is_open(fd));
	CHECK(on_readable(pool, group, conn) == -ENOENT);
	chime_destroy(pool);
}

/* The sanitizer sees to it that the connection is freed once, and not used afterwards. */
static void a_busy_connection_is_closed(void)
{
	struct chime_pool *pool = pool_of((struct chime_config){ .core_workers = 4 });
	struct connection *conn = new_connection(pool);
	const chime_id group = open_connection(conn);
	chime_id late;

	for (int i = 0; i < 1000; i++)
		CHECK(on_readable(pool, group, conn) > 0);
	CHECK(chime_wait_idle(pool, CHIME_FOREVER) == 0);
	CHECK(conn->requests == 1000);
	for (int i = 0; i < 1000; i++)
		CHECK(on_readable(pool, group, conn) > 0);
	chime_cancel(pool, group);
	late = on_readable(pool, group, conn);
	CHECK(late == -ENOENT || late == -ECANCELED);
	chime_destroy(pool);
}

static int double_it(void *item)
{
	int *number = item;

	return *number < 0 ? *number : (*number *= 2);
}

static void results(void)
{
	struct chime_pool *pool = pool_of((struct chime_config){ .core_workers = 2 });
	const chime_id group = chime_group_open(pool, &(struct chime_group){ .flags = CHIME_KEEP });
	struct chime_task task = { .run = double_it, .flags = CHIME_KEEP, .group = group };
	int items[] = { 1, -EIO, 3, 5 };

	for (int i = 0; i < 4; i++) {
		task.arg = &items[i];
		CHECK(chime_schedule(pool, &task) > 0);
	}
	CHECK(chime_group_close(pool, group) == 0);
	CHECK(sum_results(pool, group) == 18);
	CHECK(chime_release(pool, group) == 0);
	chime_destroy(pool);
}

int main(void)
{
	a_connection_times_out();
	a_busy_connection_is_closed();
	results();
	return 0;
}
