/* SPDX-License-Identifier: MIT */
/* A connection's life. It has one timeout, which is the idle one or else the request's deadline. */
#include "connection.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

void connection_finish(struct connection *connection)
{
	permit_release(connection);
	if (connection->job)
		job_abandon(connection->job);
	connection->job = NULL;
	connection->state = FINISHED;
}

void connection_respond(struct connection *connection, enum http_status status, const char *body)
{
	permit_release(connection);
	if (connection->loop->stopping)
		connection->request.keep_alive = false;
	connection->output = http_response(&connection->request, status, body);
	if (!connection->output) {
		connection_finish(connection);
		return;
	}
	connection->output_size = strlen(connection->output);
	connection->sent = 0;
	connection->state = WRITING;
}

/* The client is told why, if its socket has room; there is no time left to wait for any. */
static void respond_at_deadline(struct connection *connection)
{
	connection->request.keep_alive = false;
	connection_respond(connection,
			   connection->job ? HTTP_GATEWAY_TIMEOUT : HTTP_REQUEST_TIMEOUT, NULL);
	if (connection->state == WRITING)
		connection_send(connection);
}

void connection_time_out(struct connection *connection)
{
	if (connection->state == IDLE)
		connection->loop->idle_timeouts++;
	else
		connection->loop->request_timeouts++;
	if (connection->state == READING || connection->state == WORKING)
		respond_at_deadline(connection);
	connection_finish(connection);
}

static void begin_request(struct connection *connection)
{
	struct loop *loop = connection->loop;

	loop->requests++;
	connection->request = (struct http_request){ 0 };
	connection->state = READING;
	connection_set_timeout(connection, loop->server->options.request_timeout);
}

static void take_request(struct connection *connection)
{
	size_t size = http_head_size(connection->input, connection->input_size);
	enum http_status status = HTTP_HEAD_TOO_LARGE;

	if (size)
		status = http_parse(connection->input, size, &connection->request);
	else if (connection->input_size < sizeof(connection->input))
		return;

	connection->state = WORKING;
	if (status == HTTP_OK)
		route(connection);
	else
		connection_respond(connection, status, NULL);

	/* What follows the head is the next request. */
	connection->input_size -= size;
	memmove(connection->input, connection->input + size, connection->input_size);
}

static void end_request(struct connection *connection)
{
	struct loop *loop = connection->loop;

	if (!connection->request.keep_alive) {
		connection_finish(connection);
		return;
	}
	free(connection->output);
	connection->output = NULL;
	connection->state = IDLE;
	connection_set_timeout(connection, loop->server->options.idle_timeout);
}

static bool has_no_request(const struct connection *connection)
{
	return connection->state == IDLE && !connection->input_size;
}

void connection_process(struct connection *connection)
{
	if (connection->loop->stopping && has_no_request(connection)) {
		connection_receive(connection); /* one may be waiting in the socket */
		if (has_no_request(connection))
			connection_finish(connection);
	}
	if (connection->state == IDLE && connection->input_size)
		begin_request(connection);
	if (connection->state == READING)
		take_request(connection);
}

void connection_on_received(struct connection *connection, ssize_t result)
{
	if (result > 0)
		connection->input_size += result;
	else if (result != -EAGAIN)
		connection_finish(connection);
}

void connection_on_sent(struct connection *connection, ssize_t result)
{
	if (result > 0)
		connection->sent += result;
	else if (result != -EAGAIN)
		connection_finish(connection);
	if (connection->sent == connection->output_size)
		end_request(connection);
}

void connection_receive(struct connection *connection)
{
	ssize_t size = recv(connection->fd, connection->input + connection->input_size,
			    sizeof(connection->input) - connection->input_size, MSG_DONTWAIT);

	connection_on_received(connection, size < 0 ? -errno : size);
}

bool connection_send(struct connection *connection)
{
	ssize_t size =
		send(connection->fd, connection->output + connection->sent,
		     connection->output_size - connection->sent, MSG_DONTWAIT | MSG_NOSIGNAL);

	connection_on_sent(connection, size < 0 ? -errno : size);
	return size > 0;
}

static void count_in(struct server *server)
{
	uint64_t open = ++server->open, peak = server->peak_open;

	server->accepted++;
	while (peak < open && !atomic_compare_exchange_weak(&server->peak_open, &peak, open))
		continue;
}

void connection_init(struct connection *connection, struct loop *loop, int fd)
{
	connection->loop = loop;
	connection->fd = fd;
	LIST_INSERT_HEAD(&loop->connections, connection, link);
	count_in(loop->server);
	connection_set_timeout(connection, loop->server->options.idle_timeout);
}

void connection_close(struct connection *connection)
{
	connection->loop->server->open--;
	LIST_REMOVE(connection, link);
	close(connection->fd);
	free(connection->output);
}

void connections_stop(struct loop *loop)
{
	struct connection *connection, *next;

	loop->stopping = true;
	for (connection = LIST_FIRST(&loop->connections); connection; connection = next) {
		next = LIST_NEXT(connection, link);
		if (connection->state == IDLE)
			connection_advance(connection);
	}
}
