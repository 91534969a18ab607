/* SPDX-License-Identifier: MIT */
/* The listening socket. */
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "../check.h"
#include "connection.h"

#define PAUSE (100 * CHIME_MS)

int listener_open(const char *host, int port)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST }, *found;
	char service[16];
	int fd, on = 1;

	snprintf(service, sizeof(service), "%d", port);
	if (getaddrinfo(host, service, &hints, &found))
		errx(2, "'%s' is not an IP address", host);
	fd = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
	    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) ||
	    bind(fd, found->ai_addr, found->ai_addrlen) || listen(fd, SOMAXCONN))
		err(1, "cannot listen on %s port %d", host, port);
	freeaddrinfo(found);
	return fd;
}

static int port_of(int fd)
{
	struct sockaddr_in6 address = { 0 }; /* IPv4 has its port in the same place */
	socklen_t size = sizeof(address);

	if (getsockname(fd, (struct sockaddr *)&address, &size))
		err(1, "getsockname");
	return ntohs(address.sin6_port);
}

static void watch(struct server *server, int operation, uint32_t events)
{
	check(loop_watch(server, operation, server->listener, events, &server->listener),
	      "epoll_ctl");
}

static int resume_accepting(void *server)
{
	watch(server, EPOLL_CTL_MOD, EPOLLIN);
	return 0;
}

int listener_start(struct server *server)
{
	struct chime_task resume = {
		.run = resume_accepting,
		.arg = server,
		.delay = CHIME_FOREVER,
		.flags = CHIME_REUSABLE,
	};

	server->accept_again = check(chime_schedule(server->timers, &resume), "chime_schedule");
	watch(server, EPOLL_CTL_ADD, EPOLLIN);
	return port_of(server->listener);
}

void listener_accept(struct server *server)
{
	for (int i = 0; i < SOMAXCONN; i++) {
		int fd = accept4(server->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd >= 0) {
			connection_open(server, fd);
			continue;
		}
		/* Out of descriptors or memory the socket stays readable, and the loop would spin.
		 */
		if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
			watch(server, EPOLL_CTL_MOD, 0);
			chime_reset(server->timers, server->accept_again, PAUSE);
		}
		return;
	}
}

/* Clients in the backlog may have sent a request already, so they are let in first. */
void listener_close(struct server *server)
{
	listener_accept(server);
	chime_cancel(server->timers, server->accept_again);
	close(server->listener);
}
