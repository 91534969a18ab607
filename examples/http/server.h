/* SPDX-License-Identifier: MIT */
/* What both servers are made of: event loops, and one pool of workers behind them. */
#ifndef HTTP_SERVER_H
#define HTTP_SERVER_H

#include <chime.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "options.h"

/* [fixed] set before any loop runs   [loop] that loop's thread only   [any] any thread */

struct loop {
	struct server *server;	   /* [fixed] */
	struct loop *next;	   /* [fixed] */
	struct chime_pool *timers; /* [fixed] has no workers: its callbacks run in the loop */
	int listener;		   /* [loop] -1 once it is closed */
	chime_id accept_again;	   /* [loop] parked, unless accepting has been paused */
	bool stopping;		   /* [loop] */
	LIST_HEAD(, connection) connections; /* [loop] */
	/* [loop] counts; [any] reads, for /metrics */
	_Atomic uint64_t requests, limited, idle_timeouts, request_timeouts, accept_pauses;
};

struct server {
	struct options options;	 /* [fixed] */
	struct chime_pool *work; /* [fixed] bounded, for what would hold a loop up */
	struct loop *loops;	 /* [fixed] a list */
	_Atomic uint64_t accepted, open, peak_open; /* [any] connections */
	_Atomic uint64_t stalls;		    /* [any] */
	pthread_mutex_t tenants_lock;
	void *tenants; /* [tenants_lock] a tsearch() tree, by address */
};

/* server.c. These end the program if they fail. */
void server_init(struct server *server, struct options options);

/* Makes the loop's pool. @wake, which may be NULL, is its .wake, and is given @loop. */
void server_add_loop(struct server *server, struct loop *loop, void (*wake)(void *loop));

/* Once every loop's pool has terminated: drains the work, and destroys all the pools. */
void server_destroy(struct server *server);

/* listener.c. With @shared, other sockets can have the same port, and each gets some clients. */
int listener_open(const char *host, int port, bool shared);
int listener_port(int listener);

/* Sets the loop's listener, and parks the timer that calls @resume, with @loop, after a pause. */
void listener_init(struct loop *loop, int listener, chime_fn resume);

/* Lets in the clients that are waiting. Returns the errno that ended that, or zero. */
int listener_accept(struct loop *loop);

/* Whether accepting must pause after the errno @error. If so, the timer has been set. */
bool listener_pause(struct loop *loop, int error);
void listener_close(struct loop *loop);

/* metrics.c: Prometheus's text format. The caller frees it; NULL if out of memory. */
char *metrics_text(const struct server *server);

/* dump.c: chime_dump() of every pool. The caller frees it; NULL after a failure. */
char *dump_text(const struct server *server);

#endif
