/* SPDX-License-Identifier: MIT */
#ifndef EPOLL_SERVER_LOOP_H
#define EPOLL_SERVER_LOOP_H

#include "../http/connection.h"

/* Only the main thread touches it. */
struct epoll_loop {
	struct loop loop; /* first, so that a pointer to either is one to both */
	int epoll, signals;
};

/* Takes over @listener. */
void loop_init(struct epoll_loop *self, struct server *server, int listener);

/* Returns once the server has been stopped, and the loop's pool has terminated. */
void loop_run(struct epoll_loop *self);

/* epoll_ctl(), with a negative errno. @tag is a client, or the address of a field of the loop. */
int loop_watch(struct loop *loop, int operation, int fd, uint32_t events, void *tag);

/* client.c */
struct client;
void client_on_event(struct client *client);

#endif
