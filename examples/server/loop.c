/* SPDX-License-Identifier: MIT */
/* The event loop: sockets, signals and timers, all through one epoll descriptor. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "../check.h"
#include "connection.h"

/* Of events, and of timers, in one turn: a flood of either does not starve the other. */
#define BATCH 256

int loop_watch(struct server *server, int operation, int fd, uint32_t events, void *tag)
{
	struct epoll_event event = { .events = events, .data.ptr = tag };

	return epoll_ctl(server->epoll, operation, fd, &event) ? -errno : 0;
}

/* chime's workers block every signal, so this thread is the only one that has to. */
static int open_signals(void)
{
	sigset_t stop;
	int fd;

	sigemptyset(&stop);
	sigaddset(&stop, SIGTERM);
	sigaddset(&stop, SIGINT);
	pthread_sigmask(SIG_BLOCK, &stop, NULL);
	fd = signalfd(-1, &stop, SFD_CLOEXEC);
	if (fd < 0)
		err(1, "signalfd");
	return fd;
}

void loop_init(struct server *server)
{
	int timers = (int)check(chime_fd(server->timers), "chime_fd");

	server->signals = open_signals();
	server->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (server->epoll < 0)
		err(1, "epoll_create1");
	check(loop_watch(server, EPOLL_CTL_ADD, timers, EPOLLIN, &server->timers), "epoll_ctl");
	check(loop_watch(server, EPOLL_CTL_ADD, server->signals, EPOLLIN, &server->signals),
	      "epoll_ctl");
}

/* Requests that have begun are answered; their deadlines bound how long that takes. */
static void begin_stopping(struct server *server)
{
	close(server->signals);
	listener_close(server);
	server->stopping = true;
	connections_close_idle(server);
	printf("stopping\n");
}

static void turn(struct server *server)
{
	struct epoll_event events[BATCH];
	int count = epoll_wait(server->epoll, events, BATCH, -1);
	bool timers_due = false, signalled = false;

	if (count < 0 && errno != EINTR)
		err(1, "epoll_wait");
	for (int i = 0; i < count; i++) {
		void *tag = events[i].data.ptr;

		if (tag == &server->timers)
			timers_due = true;
		else if (tag == &server->signals)
			signalled = true;
		else if (tag == &server->listener)
			listener_accept(server);
		else
			connection_on_event(tag);
	}

	/* These come last, as they free connections that @events may still point to. */
	if (timers_due)
		check(chime_run(server->timers, 0, BATCH), "chime_run");
	if (signalled)
		begin_stopping(server);
}

void loop_run(struct server *server)
{
	while (!server->stopping || !LIST_EMPTY(&server->connections))
		turn(server);
	close(server->epoll);
}
