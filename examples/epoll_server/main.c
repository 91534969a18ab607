/* SPDX-License-Identifier: MIT */
/* A keep-alive HTTP server with one epoll loop, which polls chime_fd(). */
#include <stdio.h>

#include "loop.h"

int main(int argc, char **argv)
{
	struct options options = options_parse(argc, argv, 0);
	int listener = listener_open(options.address, options.port, false);
	struct epoll_loop loop;
	struct server server;

	server_init(&server, options);
	loop_init(&loop, &server, listener);
	printf("listening on %s port %d\n", options.address, listener_port(listener));
	loop_run(&loop);
	server_destroy(&server);
	return 0;
}
