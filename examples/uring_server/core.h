/* SPDX-License-Identifier: MIT */
/* A core: a thread with its own ring, listener, connections and pool. */
#ifndef URING_SERVER_CORE_H
#define URING_SERVER_CORE_H

#include <liburing.h>
#include <pthread.h>

#include "../http/connection.h"

/* [fixed] set before any core runs   [loop] the core's thread only   [main] the main thread */
struct core {
	struct loop loop;     /* first, so that a pointer to either is one to both */
	int wake_fd;	      /* [fixed] an eventfd, for the pool's .wake */
	pthread_t thread;     /* [main] */
	struct io_uring ring; /* [loop] */
	uint64_t wakes;	      /* [loop] what the ring reads from .wake_fd */
	bool accepting;	      /* [loop] an accept is in the ring */
};

/* core.c, for the main thread. @core is zeroed, and takes over @listener. */
void core_init(struct core *core, struct server *server, int listener);
void core_start(struct core *core, int cpu); /* returns once it is serving */
void core_stop(struct core *core);	     /* returns once it has begun to stop */
void core_join(struct core *core);
void core_destroy(struct core *core); /* after its pool, which could still call .wake */

/* The rest are for the core's own thread. */

/* ring.c. @tag is a client, the address of a field of the core, or NULL to ignore the result. */
void ring_open(struct core *core);
struct io_uring_sqe *ring_sqe(struct core *core, void *tag);
void ring_cancel(struct core *core, void *tag);

/* Submits, and waits up to @timeout for a completion, in one system call. */
void ring_wait(struct core *core, int64_t timeout);

/* accept.c. accept_start() is a task's function, and @arg is the core. */
int accept_start(void *arg);
void accept_on_completion(struct core *core, const struct io_uring_cqe *cqe);
void accept_stop(struct core *core);

/* client.c */
struct client;
void client_on_completion(struct client *client, int result);

#endif
