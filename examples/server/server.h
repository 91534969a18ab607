/* SPDX-License-Identifier: MIT */
#ifndef SERVER_H
#define SERVER_H

#include <chime.h>
#include <sys/queue.h>

#include "options.h"

/* Only the loop's thread touches this. The workers see nothing but their jobs. */
struct server {
	struct options options;
	struct chime_pool *timers; /* has no workers: its callbacks run in the loop */
	struct chime_pool *work;   /* bounded, for what would hold the loop up */
	int epoll, signals, listener;
	chime_id accept_again; /* parked, unless accepting has been paused */
	bool stopping;
	LIST_HEAD(, connection) connections;
	struct {
		uint64_t accepted, open, peak_open;
		uint64_t requests, idle_timeouts, request_timeouts;
	} counts;
};

/* listener.c */
int listener_open(const char *host, int port); /* returns the socket */
int listener_start(struct server *server);     /* returns the port */
void listener_accept(struct server *server);
void listener_close(struct server *server);

/* loop.c */
void loop_init(struct server *server);
void loop_run(struct server *server); /* until the server has been stopped and has drained */

/* epoll_ctl(), with a negative errno. @tag is a connection, or the address of a server field. */
int loop_watch(struct server *server, int operation, int fd, uint32_t events, void *tag);

/* metrics.c: Prometheus's text format. The caller frees it; NULL if out of memory. */
char *metrics_text(const struct server *server);

#endif
