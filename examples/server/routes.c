/* SPDX-License-Identifier: MIT */
/* What each path does. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "connection.h"
#include "job.h"

static void finish_slow(void *context, bool completed)
{
	struct connection *connection = context;

	connection->job = NULL;
	connection_respond(connection, completed ? HTTP_OK : HTTP_INTERNAL_ERROR, NULL);
	connection_advance(connection);
}

static void start_slow(struct connection *connection)
{
	const char *query = connection->request.query;
	int ms;

	if (strncmp(query, "ms=", 3) != 0 || !parse_number(query + 3, 0, INT_MAX, &ms)) {
		connection_respond(connection, HTTP_BAD_REQUEST,
				   "Say how long, as in /slow?ms=100\n");
		return;
	}
	connection->job = job_start(connection->server, ms * CHIME_MS, finish_slow, connection);
	if (!connection->job)
		connection_respond(connection, HTTP_UNAVAILABLE, NULL);
}

static void send_metrics(struct connection *connection)
{
	char *text = metrics_text(connection->server);

	connection_respond(connection, text ? HTTP_OK : HTTP_INTERNAL_ERROR, text);
	free(text);
}

void route(struct connection *connection)
{
	const char *path = connection->request.path;

	if (!strcmp(path, "/"))
		connection_respond(connection, HTTP_OK, "Hello from chime\n");
	else if (!strcmp(path, "/slow"))
		start_slow(connection);
	else if (!strcmp(path, "/metrics"))
		send_metrics(connection);
	else
		connection_respond(connection, HTTP_NOT_FOUND, NULL);
}
