/* SPDX-License-Identifier: MIT */
/*
 * A connection with no lock. Its messages and its timer run on any worker, but as members of a
 * group that runs one at a time. One cancel closes it, and the group's .done frees it.
 */
#include <chime.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "check.h"

#define IDLE_TIMEOUT (30 * CHIME_SEC)
#define ACK_DELAY (5 * CHIME_MS)
#define MESSAGES 1000

/* [fixed] set before the first message   [group] its members and its .done only */
struct connection {
	struct chime_pool *pool;    /* [fixed] */
	chime_id group, ack_timer;  /* [fixed] */
	int received, acknowledged; /* [group] */
};

static int send_ack(void *arg)
{
	struct connection *connection = arg;

	printf("acknowledged %d more\n", connection->received - connection->acknowledged);
	connection->acknowledged = connection->received;
	return 0;
}

/* These calls fail only if the connection is being closed, and then are not needed. */
static int on_message(void *arg)
{
	struct connection *connection = arg;

	connection->received++;
	chime_expedite(connection->pool, connection->ack_timer, ACK_DELAY);
	chime_reset(connection->pool, connection->group, IDLE_TIMEOUT);
	return 0;
}

static int on_goodbye(void *arg)
{
	struct connection *connection = arg;

	send_ack(connection);
	chime_cancel(connection->pool, connection->group);
	return 0;
}

/* After the last member has ended, whether a goodbye, the timeout or a shutdown closed it. */
static void on_closed(void *arg, chime_id group, enum chime_state end, int result)
{
	struct connection *connection = arg;

	(void)group, (void)end;
	printf("closed after %d messages: %s\n", connection->received,
	       result ? strerror(-result) : "goodbye");
	free(connection);
}

/* Takes over @connection, which is zeroed. Returns its group, or a negative errno. */
static chime_id connection_open(struct chime_pool *pool, struct connection *connection)
{
	struct chime_group serial = { .done = on_closed, .arg = connection, .max_running = 1 };
	struct chime_task ack = {
		.run = send_ack,
		.arg = connection,
		.delay = CHIME_FOREVER,
		.flags = CHIME_REUSABLE,
	};
	chime_id group = chime_group_open(pool, &serial), timer;

	if (group < 0) {
		free(connection);
		return group;
	}
	connection->pool = pool;
	connection->group = ack.group = group;
	connection->ack_timer = timer = chime_schedule(pool, &ack);
	if (timer < 0) {
		chime_cancel(pool, group);
		return timer;
	}
	/* Last: from here on the connection can be freed at any time. */
	chime_reset(pool, group, IDLE_TIMEOUT);
	return group;
}

/* Safe even if @connection has been freed: its group has ended then, and refuses the task. */
static chime_id deliver(struct chime_pool *pool, chime_id group, chime_fn handler, void *connection)
{
	struct chime_task task = { .run = handler, .arg = connection, .group = group };

	return chime_schedule(pool, &task);
}

int main(void)
{
	struct chime_config config = { .core_workers = 4 };
	struct connection *connection = calloc(1, sizeof(*connection));
	struct chime_pool *pool;
	chime_id group;

	if (!connection)
		err(1, "calloc");
	check(chime_create(&config, &pool), "chime_create");
	group = check(connection_open(pool, connection), "opening the connection");

	/* This thread stands for the one that reads the sockets. */
	for (int i = 0; i < MESSAGES; i++) {
		if (i % 200 == 0)
			usleep(10000);
		check(deliver(pool, group, on_message, connection), "delivering");
	}
	check(deliver(pool, group, on_goodbye, connection), "delivering");

	chime_shutdown(pool, 0);
	check(chime_await_termination(pool, CHIME_FOREVER), "chime_await_termination");
	chime_destroy(pool);
	return 0;
}
