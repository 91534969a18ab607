/* SPDX-License-Identifier: MIT */
/*
 * A connection's I/O, through the ring. It has at most one operation there, which may be using its
 * buffers. So when a timer or a job changes its state, that operation is cancelled, and the
 * connection goes on, or is freed, only once the completion has come.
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
	enum operation pending;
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

void connection_advance(struct connection *connection)
{
	struct client *client = (struct client *)connection;

	if (client->pending) {
		ring_cancel(core_of(client), client);
		return;
	}
	connection_process(connection);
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
		connection_close(connection);
		free(client);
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

void client_on_completion(struct client *client, int result)
{
	if (result != -ECANCELED && client->connection.state != FINISHED)
		take_result(client, result);
	client->pending = NONE;
	connection_advance(&client->connection);
}

void connection_open(struct loop *loop, int fd)
{
	struct client *client = calloc(1, sizeof(*client));

	if (!client) {
		close(fd);
		return;
	}
	connection_init(&client->connection, loop, fd);
	connection_advance(&client->connection);
}
