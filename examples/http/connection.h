/* SPDX-License-Identifier: MIT */
/* A connection's state says what I/O it needs. Each server does that I/O in its own way. */
#ifndef HTTP_CONNECTION_H
#define HTTP_CONNECTION_H

#include <sys/types.h>

#include "http.h"
#include "server.h"

enum connection_state {
	IDLE,	 /* between requests: the idle timeout runs */
	READING, /* in this state and the next two, the request's deadline runs instead */
	WORKING,
	WRITING,
	FINISHED, /* it has no timeout and no job, and is about to be closed */
};

/* Only its loop's thread touches it. */
struct connection {
	struct loop *loop;
	LIST_ENTRY(connection) link;
	int fd;
	enum connection_state state;
	chime_id tenant; /* its client's group, as last looked up */
	chime_id permit; /* while WORKING: the request's place in that group */
	struct http_request request;
	struct job *job; /* while WORKING */
	char *output;	 /* while WRITING */
	size_t output_size, sent;
	size_t input_size;
	char input[4096];
};

/* ---- Each server has these, in its client.c ---- */

/* Takes over @fd. */
void connection_open(struct loop *loop, int fd);

/* Sees to the I/O that the state calls for. May free the connection. */
void connection_advance(struct connection *connection);

/* Has connection_time_out() called after @delay, and not before. */
void connection_set_timeout(struct connection *connection, int64_t delay);

/* ---- connection.c ---- */

/* @connection is zeroed. */
void connection_init(struct connection *connection, struct loop *loop, int fd);

/* Goes on as far as the input allows. No I/O may be in progress. */
void connection_process(struct connection *connection);

/* Reads what the socket has, without waiting. */
void connection_receive(struct connection *connection);

/* Writes what the socket has room for, without waiting. Returns false if it had none. */
bool connection_send(struct connection *connection);

/* For I/O that is done elsewhere. @result is a count of bytes, or a negative errno. */
void connection_on_received(struct connection *connection, ssize_t result);
void connection_on_sent(struct connection *connection, ssize_t result);

/* Sets the response, for connection_advance() to send. */
void connection_respond(struct connection *connection, enum http_status status, const char *body);

/* The idle timeout or the request's deadline has come. Makes it FINISHED. */
void connection_time_out(struct connection *connection);

/* Makes it FINISHED, from any state. */
void connection_finish(struct connection *connection);

/* Once it is FINISHED and no I/O is in progress: releases all but the struct itself. */
void connection_close(struct connection *connection);

/* Requests that have begun are answered; their deadlines bound how long that takes. */
void connections_stop(struct loop *loop);

/* ---- routes.c ---- */

/* Responds to connection->request, or starts a job that will. */
void route(struct connection *connection);

/* ---- limits.c ---- */

/* Counts the request against its client's limits. -EAGAIN past them, or another negative errno. */
int permit_take(struct connection *connection);

/* The request is no longer in flight. Does nothing if it has no permit. */
void permit_release(struct connection *connection);

/* ---- job.c ---- */

/* Sets connection->job, or returns a negative errno. */
int job_start(struct connection *connection, int64_t duration);

/* Stops the work, without waiting for it. There will be no response. */
void job_abandon(struct job *job);

#endif
