/* SPDX-License-Identifier: MIT */
#ifndef SERVER_CONNECTION_H
#define SERVER_CONNECTION_H

#include "http.h"
#include "server.h"

enum connection_state {
	IDLE,	 /* between requests: the idle timeout runs */
	READING, /* in this state and the next two, the request's deadline runs instead */
	WORKING,
	WRITING,
	FINISHED, /* about to be closed */
};

/* Only the loop's thread touches it. */
struct connection {
	struct server *server;
	LIST_ENTRY(connection) link;
	int fd;
	uint32_t watched; /* epoll events */
	enum connection_state state;
	chime_id idle_timeout, deadline;
	struct http_request request;
	struct job *job; /* while WORKING */
	char *output;	 /* while WRITING */
	size_t output_size, sent;
	size_t input_size;
	char input[4096];
};

/* Takes over @fd. */
void connection_open(struct server *server, int fd);
void connection_on_event(struct connection *connection);
void connections_close_idle(struct server *server);

/* Sets the response. It is sent by connection_advance(), or on return from route(). */
void connection_respond(struct connection *connection, enum http_status status, const char *body);

/* Goes on until the connection has to wait. May free it. */
void connection_advance(struct connection *connection);

/* routes.c: responds to connection->request, or sets connection->job. */
void route(struct connection *connection);

#endif
