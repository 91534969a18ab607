/* SPDX-License-Identifier: MIT */
/* A loop's listening socket. */
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <unistd.h>

#include "../check.h"
#include "connection.h"

#define PAUSE (100 * CHIME_MS)

static int turn_on(int fd, int level, int option)
{
	int on = 1;

	return setsockopt(fd, level, option, &on, sizeof(on));
}

int listener_open(const char *host, int port, bool shared)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST }, *found;
	char service[16];
	int fd;

	snprintf(service, sizeof(service), "%d", port);
	if (getaddrinfo(host, service, &hints, &found))
		errx(2, "'%s' is not an IP address", host);
	fd = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || turn_on(fd, SOL_SOCKET, SO_REUSEADDR) ||
	    (shared && turn_on(fd, SOL_SOCKET, SO_REUSEPORT)) ||
	    turn_on(fd, IPPROTO_TCP, TCP_NODELAY) || bind(fd, found->ai_addr, found->ai_addrlen) ||
	    listen(fd, SOMAXCONN)) {
		int error = errno;

		freeaddrinfo(found);
		errx(1, "cannot listen on %s port %d: %s", host, port, strerror(error));
	}
	freeaddrinfo(found);
	return fd;
}

int listener_port(int listener)
{
	struct sockaddr_in6 address = { 0 }; /* IPv4 has its port in the same place */
	socklen_t size = sizeof(address);

	if (getsockname(listener, (struct sockaddr *)&address, &size))
		err(1, "getsockname");
	return ntohs(address.sin6_port);
}

void listener_init(struct loop *loop, int listener, chime_fn resume)
{
	struct chime_task task = {
		.run = resume,
		.arg = loop,
		.delay = CHIME_FOREVER,
		.flags = CHIME_REUSABLE,
		.name = "accept again",
	};

	loop->listener = listener;
	loop->accept_again = check(chime_schedule(loop->timers, &task), "chime_schedule");
}

int listener_accept(struct loop *loop)
{
	for (int i = 0; i < SOMAXCONN; i++) {
		int fd = accept4(loop->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd < 0)
			return errno;
		connection_open(loop, fd);
	}
	return 0;
}

/* Out of descriptors or memory, the next attempt would fail at once, and the loop would spin. */
bool listener_pause(struct loop *loop, int error)
{
	if (error != EMFILE && error != ENFILE && error != ENOBUFS && error != ENOMEM)
		return false;
	loop->accept_pauses++;
	chime_reset(loop->timers, loop->accept_again, PAUSE);
	return true;
}

/* Clients in the backlog may have sent a request already, so they are let in first. */
void listener_close(struct loop *loop)
{
	listener_accept(loop);
	chime_cancel(loop->timers, loop->accept_again);
	close(loop->listener);
	loop->listener = -1;
}
