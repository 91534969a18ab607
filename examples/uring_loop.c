/* SPDX-License-Identifier: MIT */
/*
 * Timers inside an application's own io_uring loop, with no threads: the ring polls chime_fd().
 * It reads from a pipe until that has been silent for a while.
 */
#include <chime.h>
#include <errno.h>
#include <inttypes.h>
#include <liburing.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "check.h"

#define SILENCE (200 * CHIME_MS)

enum operation {
	POLL_TIMERS,
	READ_PIPE,
	CANCEL_READ
};

/* Callbacks run on the loop's thread, so they use all this, the ring too, without locks. */
struct app {
	struct io_uring ring;
	struct chime_pool *pool;
	int64_t began;
	chime_id timeout;
	int pipe[2];
	unsigned char sent, received;
};

static int64_t elapsed_ms(const struct app *app)
{
	return (chime_now(app->pool) - app->began) / CHIME_MS;
}

static void start(struct app *app, enum operation operation)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(&app->ring);

	if (operation == POLL_TIMERS)
		io_uring_prep_poll_add(sqe, (int)check(chime_fd(app->pool), "chime_fd"), POLLIN);
	else if (operation == READ_PIPE)
		io_uring_prep_read(sqe, app->pipe[0], &app->received, 1, 0);
	else
		io_uring_prep_cancel64(sqe, READ_PIPE, 0);
	io_uring_sqe_set_data64(sqe, operation);
}

/* Stands for a peer that says three things and falls silent. */
static int send_message(void *arg)
{
	struct app *app = arg;

	if (++app->sent == 3)
		chime_cancel(app->pool, chime_self());
	return (int)write(app->pipe[1], &app->sent, 1);
}

static int on_silence(void *app)
{
	start(app, CANCEL_READ);
	return 0;
}

static void on_read(struct app *app, int result)
{
	if (result == -ECANCELED) {
		printf("%4" PRId64 " ms: timed out\n", elapsed_ms(app));
		chime_shutdown(app->pool, CHIME_DROP_DELAYED);
		return;
	}
	check(result, "read");
	printf("%4" PRId64 " ms: message %d\n", elapsed_ms(app), app->received);
	check(chime_reset(app->pool, app->timeout, SILENCE), "chime_reset");
	start(app, READ_PIPE);
}

/* Handles one completion. Returns false once the pool has terminated. */
static bool turn(struct app *app)
{
	struct io_uring_cqe *cqe;
	int submitted = io_uring_submit_and_wait(&app->ring, 1);

	if (submitted != -EINTR)
		check(submitted, "io_uring_submit_and_wait");
	if (io_uring_peek_cqe(&app->ring, &cqe))
		return true;

	uint64_t operation = io_uring_cqe_get_data64(cqe);
	int result = cqe->res;

	io_uring_cqe_seen(&app->ring, cqe);
	if (operation == READ_PIPE)
		on_read(app, result);
	if (operation == POLL_TIMERS) {
		check(result, "poll");
		if (chime_run(app->pool, 0, 0) == -ESHUTDOWN)
			return false;
		start(app, POLL_TIMERS);
	}
	return true;
}

int main(void)
{
	struct app app = { 0 };
	struct chime_config config = { .max_workers = CHIME_ZERO };
	struct chime_task timeout = {
		.run = on_silence,
		.arg = &app,
		.delay = CHIME_FOREVER, /* until the first message */
		.flags = CHIME_REUSABLE,
	};

	if (pipe(app.pipe))
		err(1, "pipe");
	check(io_uring_queue_init(8, &app.ring, 0), "io_uring_queue_init");
	check(chime_create(&config, &app.pool), "chime_create");
	app.began = chime_now(app.pool);
	app.timeout = check(chime_schedule(app.pool, &timeout), "chime_schedule");
	check(chime_every(app.pool, 50 * CHIME_MS, send_message, &app), "chime_every");

	start(&app, POLL_TIMERS);
	start(&app, READ_PIPE);
	while (turn(&app))
		continue;

	io_uring_queue_exit(&app.ring);
	chime_destroy(app.pool);
	return 0;
}
