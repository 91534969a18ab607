/* SPDX-License-Identifier: MIT */
/*
 * A connection's life, and its two timers. Their callbacks run on the loop's thread, so after a
 * chime_cancel() from there the connection can be freed at once.
 */
#include "connection.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "job.h"

/* Cancelling a timer that has ended, or was never armed, does no harm. */
static void connection_close(struct connection *connection)
{
	struct server *server = connection->server;

	chime_cancel(server->timers, connection->idle_timeout);
	chime_cancel(server->timers, connection->deadline);
	if (connection->job)
		job_abandon(connection->job);
	close(connection->fd);
	LIST_REMOVE(connection, link);
	server->counts.open--;
	free(connection->output);
	free(connection);
}

void connection_respond(struct connection *connection, enum http_status status, const char *body)
{
	if (connection->server->stopping)
		connection->request.keep_alive = false;
	connection->output = http_response(&connection->request, status, body);
	connection->output_size = connection->output ? strlen(connection->output) : 0;
	connection->sent = 0;
	connection->state = connection->output ? WRITING : FINISHED;
}

static ssize_t send_some(struct connection *connection)
{
	return send(connection->fd, connection->output + connection->sent,
		    connection->output_size - connection->sent, MSG_NOSIGNAL);
}

static int on_idle_timeout(void *arg)
{
	struct connection *connection = arg;

	connection->server->counts.idle_timeouts++;
	connection_close(connection);
	return 0;
}

/* The client is told why, if its socket has room; there is no time left to wait for any. */
static int on_deadline(void *arg)
{
	struct connection *connection = arg;

	connection->server->counts.request_timeouts++;
	connection->request.keep_alive = false;
	if (connection->state != WRITING)
		connection_respond(connection,
				   connection->job ? HTTP_GATEWAY_TIMEOUT : HTTP_REQUEST_TIMEOUT,
				   NULL);
	if (connection->state == WRITING)
		send_some(connection);
	connection_close(connection);
	return 0;
}

/* The steps of connection_advance(). Each returns false if the connection has to wait. */

static bool begin_request(struct connection *connection)
{
	struct server *server = connection->server;

	if (!connection->input_size) {
		if (server->stopping)
			connection->state = FINISHED;
		return false;
	}
	server->counts.requests++;
	chime_reset(server->timers, connection->idle_timeout, CHIME_FOREVER);
	connection->deadline = chime_after(server->timers, server->options.request_timeout,
					   on_deadline, connection);
	connection->request = (struct http_request){ 0 };
	connection->state = connection->deadline > 0 ? READING : FINISHED;
	return true;
}

static bool take_request(struct connection *connection)
{
	size_t size = http_head_size(connection->input, connection->input_size);
	enum http_status status = HTTP_HEAD_TOO_LARGE;

	if (size)
		status = http_parse(connection->input, size, &connection->request);
	else if (connection->input_size < sizeof(connection->input))
		return false;

	connection->state = WORKING;
	if (status == HTTP_OK)
		route(connection);
	else
		connection_respond(connection, status, NULL);

	/* What follows the head is the next request. */
	connection->input_size -= size;
	memmove(connection->input, connection->input + size, connection->input_size);
	return true;
}

static void end_request(struct connection *connection)
{
	struct server *server = connection->server;

	free(connection->output);
	connection->output = NULL;
	chime_cancel(server->timers, connection->deadline);
	chime_reset(server->timers, connection->idle_timeout, server->options.idle_timeout);
	connection->state = connection->request.keep_alive ? IDLE : FINISHED;
}

static bool send_response(struct connection *connection)
{
	ssize_t sent = send_some(connection);

	if (sent < 0) {
		if (errno != EAGAIN)
			connection->state = FINISHED;
		return false;
	}
	connection->sent += sent;
	if (connection->sent == connection->output_size)
		end_request(connection);
	return true;
}

static bool step(struct connection *connection)
{
	switch (connection->state) {
	case IDLE:
		return begin_request(connection);
	case READING:
		return take_request(connection);
	case WRITING:
		return send_response(connection);
	default:
		return false;
	}
}

static int watch(struct connection *connection)
{
	static const uint32_t awaited[] = {
		[IDLE] = EPOLLIN, [READING] = EPOLLIN, [WORKING] = 0, [WRITING] = EPOLLOUT
	};
	uint32_t events = awaited[connection->state];

	if (events == connection->watched)
		return 0;
	connection->watched = events;
	return loop_watch(connection->server, EPOLL_CTL_MOD, connection->fd, events, connection);
}

void connection_advance(struct connection *connection)
{
	while (step(connection))
		continue;
	if (connection->state == FINISHED || watch(connection))
		connection_close(connection);
}

static void receive(struct connection *connection)
{
	ssize_t size = recv(connection->fd, connection->input + connection->input_size,
			    sizeof(connection->input) - connection->input_size, 0);

	if (size > 0)
		connection->input_size += size;
	else if (!size || errno != EAGAIN)
		connection->state = FINISHED;
}

void connection_on_event(struct connection *connection)
{
	if (connection->state == IDLE || connection->state == READING)
		receive(connection);
	else if (connection->state == WORKING) /* nothing is watched, so the socket has failed */
		connection->state = FINISHED;
	connection_advance(connection);
}

void connection_open(struct server *server, int fd)
{
	struct connection *connection = calloc(1, sizeof(*connection));

	if (!connection) {
		close(fd);
		return;
	}
	connection->server = server;
	connection->fd = fd;
	connection->watched = EPOLLIN;
	LIST_INSERT_HEAD(&server->connections, connection, link);
	server->counts.accepted++;
	if (++server->counts.open > server->counts.peak_open)
		server->counts.peak_open = server->counts.open;

	connection->idle_timeout = chime_after(server->timers, server->options.idle_timeout,
					       on_idle_timeout, connection);
	if (connection->idle_timeout < 0 ||
	    loop_watch(server, EPOLL_CTL_ADD, fd, EPOLLIN, connection))
		connection_close(connection);
}

/* Each gets a last read, in case a request is waiting in its socket. */
void connections_close_idle(struct server *server)
{
	struct connection *connection, *next;

	for (connection = LIST_FIRST(&server->connections); connection; connection = next) {
		next = LIST_NEXT(connection, link);
		if (connection->state == IDLE)
			connection_on_event(connection);
	}
}
