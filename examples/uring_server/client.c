/* SPDX-License-Identifier: MIT */
/*
 * A connection is one task on its core's pool, suspended while the ring has its operation. The
 * kernel may be using its buffers then. Only its own run can end a suspended task, and that does so
 * only with no operation in the ring. So its .done can free them, whatever else has happened.
 */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "core.h"

enum operation {
	NONE,
	RECEIVE,
	SEND,
	WATCH, /* for a client that goes away while its job runs */
};

struct client {
	struct connection connection; /* first, so that a pointer to either is one to both */
	chime_id task;
	int64_t timeout; /* on the pool's clock */
	enum operation pending;
	bool completed; /* the pending operation has, with .result */
	int result;
	bool half_closed; /* it sends no more, but may still be waiting for a response */
};

static struct core *core_of(struct client *client)
{
	return (struct core *)client->connection.loop;
}

static struct io_uring_sqe *start(struct client *client, enum operation operation)
{
	client->pending = operation;
	return ring_sqe(core_of(client), client);
}

static void start_operation(struct client *client)
{
	struct connection *connection = &client->connection;

	switch (connection->state) {
	case IDLE:
	case READING:
		io_uring_prep_recv(start(client, RECEIVE), connection->fd,
				   connection->input + connection->input_size,
				   sizeof(connection->input) - connection->input_size, 0);
		break;
	case WORKING:
		/* A ring's poll always reports a half-close, so after one it would spin. */
		if (!client->half_closed)
			io_uring_prep_poll_add(start(client, WATCH), connection->fd, POLLRDHUP);
		break;
	case WRITING:
		io_uring_prep_send(start(client, SEND), connection->fd,
				   connection->output + connection->sent,
				   connection->output_size - connection->sent, MSG_NOSIGNAL);
		break;
	case FINISHED:
		break;
	}
}

static void take_result(struct client *client, int result)
{
	if (client->pending == RECEIVE)
		connection_on_received(&client->connection, result);
	else if (client->pending == SEND)
		connection_on_sent(&client->connection, result);
	else if (result < 0 || result & (POLLERR | POLLHUP))
		connection_finish(&client->connection);
	else
		client->half_closed = true;
}

/* Runs after a completion, at the timeout, and when a job or a stop has changed the state. */
static int serve(void *arg)
{
	struct client *client = arg;
	struct connection *connection = &client->connection;
	int64_t now = chime_now(connection->loop->timers);

	if (client->completed) {
		if (client->result != -ECANCELED && connection->state != FINISHED)
			take_result(client, client->result);
		client->pending = NONE;
		client->completed = false;
	}
	if (chime_stop_requested())
		connection_finish(connection);
	if (connection->state != FINISHED && now >= client->timeout)
		connection_time_out(connection);

	if (client->pending) { /* it was for the old state, and has to come back first */
		ring_cancel(core_of(client), client);
		return chime_suspend(CHIME_FOREVER);
	}
	connection_process(connection);
	start_operation(client);
	return connection->state == FINISHED ? 0 : chime_suspend(client->timeout - now);
}

static void free_client(void *client, chime_id id, enum chime_state end, int result)
{
	(void)id, (void)end, (void)result;
	connection_close(client);
	free(client);
}

void connection_advance(struct connection *connection)
{
	chime_resume(connection->loop->timers, ((struct client *)connection)->task);
}

void connection_set_timeout(struct connection *connection, int64_t delay)
{
	((struct client *)connection)->timeout = chime_now(connection->loop->timers) + delay;
}

void client_on_completion(struct client *client, int result)
{
	client->completed = true;
	client->result = result;
	connection_advance(&client->connection);
}

void connection_open(struct loop *loop, int fd)
{
	struct client *client = calloc(1, sizeof(*client));
	const struct chime_task task = {
		.run = serve, .arg = client, .done = free_client, .name = "connection"
	};

	if (!client) {
		close(fd);
		return;
	}
	connection_init(&client->connection, loop, fd);
	client->task = chime_schedule(loop->timers, &task);
	if (client->task < 0)
		free_client(client, 0, CHIME_DROPPED, 0);
}
