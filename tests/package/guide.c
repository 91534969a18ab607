/* SPDX-License-Identifier: MIT */
/* Runs the code of the guide's pages, each extracted into a .inc file, and checks its claims. */
#include <chime.h>

#include "check.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tasks.inc"

#include "pools.inc"

static struct chime_pool *manual_pool(void)
{
	const struct chime_config config = { .clock = CHIME_CLOCK_MANUAL };
	struct chime_pool *pool;

	CHECK(chime_create(&config, &pool) == 0);
	return pool;
}

static struct chime_stats stats_of(struct chime_pool *pool)
{
	struct chime_stats stats;

	CHECK(chime_get_stats(pool, &stats) == 0);
	return stats;
}

/* LeakSanitizer sees to it that each line is freed: printed, cancelled, dropped or refused. */
static void who_frees_arg(void)
{
	struct chime_pool *pool = manual_pool();

	CHECK(print_later(pool, "printed", CHIME_SEC) > 0);
	CHECK(chime_cancel(pool, print_later(pool, "cancelled", CHIME_SEC)) == 0);
	CHECK(print_later(pool, "dropped", 2 * CHIME_SEC) > 0);
	chime_advance(pool, CHIME_SEC);
	CHECK(chime_shutdown_now(pool, NULL, NULL) == 1);
	CHECK(print_later(pool, "refused", CHIME_SEC) == -ESHUTDOWN);
	CHECK(stats_of(pool).completed == 1);
	chime_destroy(pool);
}

static void idle_timeout(void)
{
	struct connection *conn = calloc(1, sizeof(*conn));
	struct chime_pool *pool = manual_pool();
	int ends[2];
	char byte;

	CHECK(conn && socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	conn->fd = ends[0];
	CHECK(on_accept(pool, conn));
	chime_advance(pool, 29 * CHIME_SEC);
	CHECK(on_request(pool, conn));
	chime_advance(pool, 29 * CHIME_SEC);
	CHECK(read(conn->fd, &byte, 1) == -1);
	chime_advance(pool, CHIME_SEC);
	CHECK(read(conn->fd, &byte, 1) == 0);
	CHECK(!on_request(pool, conn));

	CHECK(on_accept(pool, conn));
	close_connection(pool, conn);
	CHECK(stats_of(pool).cancelled == 1);
	close(ends[1]);
	chime_destroy(pool);
}

static void flushing(void)
{
	struct chime_pool *pool = manual_pool();
	int runs = 0;
	const struct chime_task task = {
		.run = count, .arg = &runs, .delay = CHIME_FOREVER, .flags = CHIME_REUSABLE
	};
	const chime_id flush = chime_schedule(pool, &task);

	for (int i = 0; i < 3; i++) {
		chime_advance(pool, i ? 4 * CHIME_MS : 0);
		CHECK(flush_soon(pool, flush, false) == 0);
	}
	chime_advance(pool, 2 * CHIME_MS - 1);
	CHECK(runs == 0);
	chime_advance(pool, 1);
	CHECK(runs == 1);
	chime_advance(pool, CHIME_SEC);
	CHECK(runs == 1 && flush_soon(pool, flush, true) == 0);
	chime_advance(pool, 0);
	CHECK(runs == 2);
	chime_destroy(pool);
}

static void changing_the_period(void)
{
	struct chime_pool *pool = manual_pool();
	int runs = 0;
	const chime_id id = chime_every(pool, 20, count, &runs);

	CHECK(chime_set_period(pool, id, 50) == 0);
	for (int i = 0; i < 3; i++) {
		chime_advance(pool, 20 + i * 50 - 1 - chime_now(pool));
		CHECK(runs == i);
		chime_advance(pool, 1);
		CHECK(runs == i + 1);
	}
	chime_destroy(pool);
}

/* The table under "Repeating", as far as the deadlines that a run from 10 to 35 leaves. */
static int64_t deadline_after_a_stall(uint32_t flags)
{
	const struct chime_config config = { .max_workers = CHIME_ZERO,
					     .clock = CHIME_CLOCK_MANUAL };
	int runs = 0;
	const struct chime_task task = {
		.run = count,
		.arg = &runs,
		.delay = 10,
		.period = 10,
		.flags = flags | CHIME_ABSOLUTE,
	};
	struct chime_status status;
	struct chime_pool *pool;
	chime_id id;

	CHECK(chime_create(&config, &pool) == 0);
	chime_advance(pool, 35);
	id = chime_schedule(pool, &task);
	CHECK(chime_run(pool, 0, 1) == 1 && chime_query(pool, id, &status) == 0);
	chime_destroy(pool);
	return status.deadline;
}

static void repeating(void)
{
	CHECK(deadline_after_a_stall(0) == 20);
	CHECK(deadline_after_a_stall(CHIME_SKIP_MISSED) == 40);
	CHECK(deadline_after_a_stall(CHIME_FIXED_DELAY) == 45);
}

static void results_and_bounds(void)
{
	struct chime_pool *pool;
	int runs = 6, accepted = 0;

	CHECK(create_bounded_pool(&pool) == 0);
	CHECK(call_with_timeout(pool, count, &runs, CHIME_FOREVER) == 7);
	CHECK(call_with_timeout(pool, wait_for_file, ".", CHIME_FOREVER) == 0);
	CHECK(call_with_timeout(pool, wait_for_file, "absent", CHIME_MS) == -ETIMEDOUT);
	CHECK(chime_after(pool, 3600 * CHIME_SEC, count, &runs) > 0);
	stop_gracefully(pool);
	CHECK(runs == 7);

	CHECK(create_bounded_pool(&pool) == 0);
	while (accepted < 1000 && chime_submit(pool, wait_for_file, "absent") > 0)
		accepted++;
	CHECK(accepted == 16 + 100);
	chime_destroy(pool);
}

static void stopping_a_read(void)
{
	struct chime_pool *pool;
	int fds[2];

	CHECK(create_bounded_pool(&pool) == 0);
	CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, fds) == 0);
	CHECK(write(fds[1], "x", 1) == 1);
	CHECK(call_with_timeout(pool, read_byte, &fds[0], CHIME_FOREVER) == 'x');
	CHECK(call_with_timeout(pool, read_byte, &fds[0], 20 * CHIME_MS) == -ETIMEDOUT);
	chime_destroy(pool);
	close(fds[0]);
	close(fds[1]);
}

int main(void)
{
	who_frees_arg();
	idle_timeout();
	flushing();
	repeating();
	changing_the_period();
	results_and_bounds();
	stopping_a_read();
	CHECK(hourly_runs_in_a_day() == 24);
	return 0;
}
