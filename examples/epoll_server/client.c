/* SPDX-License-Identifier: MIT */
/*
 * A connection's I/O, done whenever epoll says that its socket is ready. Its timer runs on the
 * loop's thread, so after a chime_cancel() from there the connection can be freed at once.
 */
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "loop.h"

struct client {
	struct connection connection; /* first, so that a pointer to either is one to both */
	uint32_t watched;	      /* epoll events */
	chime_id timer;
};

static int watch(struct client *client)
{
	static const uint32_t awaited[] = {
		[IDLE] = EPOLLIN, [READING] = EPOLLIN, [WORKING] = 0, [WRITING] = EPOLLOUT
	};
	struct connection *connection = &client->connection;
	uint32_t events = awaited[connection->state];

	if (events == client->watched)
		return 0;
	client->watched = events;
	return loop_watch(connection->loop, EPOLL_CTL_MOD, connection->fd, events, client);
}

void connection_advance(struct connection *connection)
{
	struct client *client = (struct client *)connection;

	do {
		connection_process(connection);
	} while (connection->state == WRITING && connection_send(connection));

	if (connection->state != FINISHED && watch(client))
		connection_finish(connection);
	if (connection->state == FINISHED) {
		chime_cancel(connection->loop->timers, client->timer);
		connection_close(connection);
		free(client);
	}
}

static int on_timeout(void *connection)
{
	connection_time_out(connection);
	connection_advance(connection);
	return 0;
}

void connection_set_timeout(struct connection *connection, int64_t delay)
{
	struct client *client = (struct client *)connection;
	struct chime_pool *timers = connection->loop->timers;

	if (client->timer)
		chime_reset(timers, client->timer, delay);
	else if ((client->timer = chime_after(timers, delay, on_timeout, connection)) < 0)
		connection_finish(connection);
}

void client_on_event(struct client *client)
{
	struct connection *connection = &client->connection;

	if (connection->state == IDLE || connection->state == READING)
		connection_receive(connection);
	else if (connection->state == WORKING) /* nothing is watched, so the socket has failed */
		connection_finish(connection);
	connection_advance(connection);
}

void connection_open(struct loop *loop, int fd)
{
	struct client *client = calloc(1, sizeof(*client));

	if (!client) {
		close(fd);
		return;
	}
	connection_init(&client->connection, loop, fd);
	client->watched = EPOLLIN;
	if (loop_watch(loop, EPOLL_CTL_ADD, fd, EPOLLIN, client))
		connection_finish(&client->connection);
	connection_advance(&client->connection);
}
