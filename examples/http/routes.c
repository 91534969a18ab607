/* SPDX-License-Identifier: MIT */
/* What each path does. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "connection.h"

static void start_slow(struct connection *connection)
{
	const char *query = connection->request.query;
	int ms;

	if (strncmp(query, "ms=", 3) != 0 || !parse_number(query + 3, 0, INT_MAX, &ms))
		connection_respond(connection, HTTP_BAD_REQUEST,
				   "Say how long, as in /slow?ms=100\n");
	else if (job_start(connection, ms * CHIME_MS))
		connection_respond(connection, HTTP_UNAVAILABLE, NULL);
}

/* Frees @text. */
static void send_report(struct connection *connection, char *text)
{
	connection_respond(connection, text ? HTTP_OK : HTTP_INTERNAL_ERROR, text);
	free(text);
}

static void serve_within_limits(struct connection *connection, const char *path)
{
	int error = permit_take(connection);

	if (error == -EAGAIN) {
		connection->loop->limited++;
		connection_respond(connection, HTTP_TOO_MANY_REQUESTS, NULL);
	} else if (error) {
		connection_respond(connection, HTTP_UNAVAILABLE, NULL);
	} else if (!strcmp(path, "/")) {
		connection_respond(connection, HTTP_OK, "Hello from chime\n");
	} else if (!strcmp(path, "/slow")) {
		start_slow(connection);
	} else {
		connection_respond(connection, HTTP_NOT_FOUND, NULL);
	}
}

/* The reports are outside the limits, as they are wanted most when those are reached. */
void route(struct connection *connection)
{
	const char *path = connection->request.path;

	if (!strcmp(path, "/metrics"))
		send_report(connection, metrics_text(connection->loop->server));
	else if (!strcmp(path, "/dump"))
		send_report(connection, dump_text(connection->loop->server));
	else
		serve_within_limits(connection, path);
}
