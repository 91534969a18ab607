/* SPDX-License-Identifier: MIT */
/* The event loop: sockets, signals and chime_fd(), all through one epoll descriptor. */
#include "loop.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "../check.h"

/* Of events, and of timers, in one turn: a flood of either does not starve the other. */
#define BATCH 256

int loop_watch(struct loop *loop, int operation, int fd, uint32_t events, void *tag)
{
	struct epoll_event event = { .events = events, .data.ptr = tag };

	return epoll_ctl(((struct epoll_loop *)loop)->epoll, operation, fd, &event) ? -errno : 0;
}

static void watch_listener(struct loop *loop, int operation, uint32_t events)
{
	check(loop_watch(loop, operation, loop->listener, events, &loop->listener), "epoll_ctl");
}

static int resume_accepting(void *loop)
{
	watch_listener(loop, EPOLL_CTL_MOD, EPOLLIN);
	return 0;
}

static void accept_clients(struct loop *loop)
{
	if (listener_pause(loop, listener_accept(loop)))
		watch_listener(loop, EPOLL_CTL_MOD, 0);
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

void loop_init(struct epoll_loop *self, struct server *server, int listener)
{
	struct loop *loop = &self->loop;
	int timers;

	server_add_loop(server, loop, NULL);
	listener_init(loop, listener, resume_accepting);
	timers = (int)check(chime_fd(loop->timers), "chime_fd");
	self->signals = open_signals();
	self->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (self->epoll < 0)
		err(1, "epoll_create1");
	check(loop_watch(loop, EPOLL_CTL_ADD, timers, EPOLLIN, &loop->timers), "epoll_ctl");
	check(loop_watch(loop, EPOLL_CTL_ADD, self->signals, EPOLLIN, &self->signals), "epoll_ctl");
	watch_listener(loop, EPOLL_CTL_ADD, EPOLLIN);
}

static void begin_stopping(struct epoll_loop *self)
{
	close(self->signals);
	listener_close(&self->loop);
	connections_stop(&self->loop);
	printf("stopping\n");
}

static void turn(struct epoll_loop *self)
{
	struct loop *loop = &self->loop;
	struct epoll_event events[BATCH];
	int count = epoll_wait(self->epoll, events, BATCH, -1);
	bool chime_ready = false, signalled = false;

	if (count < 0 && errno != EINTR)
		err(1, "epoll_wait");
	for (int i = 0; i < count; i++) {
		void *tag = events[i].data.ptr;

		if (tag == &loop->timers)
			chime_ready = true;
		else if (tag == &self->signals)
			signalled = true;
		else if (tag == &loop->listener)
			accept_clients(loop);
		else
			client_on_event(tag);
	}

	/* These come last, as they free clients that @events may still point to. */
	if (chime_ready)
		check(chime_run(loop->timers, 0, BATCH), "chime_run");
	if (signalled)
		begin_stopping(self);
}

void loop_run(struct epoll_loop *self)
{
	struct loop *loop = &self->loop;
	int result;

	while (!loop->stopping || !LIST_EMPTY(&loop->connections))
		turn(self);
	close(self->epoll);

	/* The pool terminates once the last abandoned job has come back to be freed. */
	check(chime_shutdown(loop->timers, 0), "chime_shutdown");
	while ((result = chime_run(loop->timers, CHIME_FOREVER, 0)) != -ESHUTDOWN)
		check(result, "chime_run");
}
