/* SPDX-License-Identifier: MIT */
/* A thread-per-core HTTP server on io_uring. The main thread only starts and stops the cores. */
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "core.h"

/* Returns the port: if any free one will do, the first listener chooses for all. */
static int init_cores(struct server *server, struct core *cores)
{
	int port = server->options.port;

	for (int i = 0; i < server->options.cores; i++) {
		int listener = listener_open(server->options.address, port, true);

		port = listener_port(listener);
		core_init(&cores[i], server, listener);
	}
	return port;
}

/* With more cores than CPUs, it goes round again. */
static void start_cores(struct core *cores, int count, const cpu_set_t *usable)
{
	for (int i = 0, cpu = 0; i < count; cpu = (cpu + 1) % CPU_SETSIZE)
		if (CPU_ISSET(cpu, usable))
			core_start(&cores[i++], cpu);
}

static void stop_cores(struct core *cores, int count)
{
	for (int i = 0; i < count; i++)
		core_stop(&cores[i]);
	printf("stopping\n");
	for (int i = 0; i < count; i++)
		core_join(&cores[i]);
}

/* The cores inherit the mask, so these signals are left for sigwait(). */
static void block_stop_signals(sigset_t *stop)
{
	sigemptyset(stop);
	sigaddset(stop, SIGTERM);
	sigaddset(stop, SIGINT);
	pthread_sigmask(SIG_BLOCK, stop, NULL);
}

int main(int argc, char **argv)
{
	struct server server;
	struct core *cores;
	cpu_set_t usable;
	sigset_t stop;
	int count, port, received;

	if (sched_getaffinity(0, sizeof(usable), &usable))
		err(1, "sched_getaffinity");
	server_init(&server, options_parse(argc, argv, CPU_COUNT(&usable)));
	count = server.options.cores;
	cores = calloc(count, sizeof(*cores));
	if (!cores)
		err(1, "calloc");
	port = init_cores(&server, cores);
	block_stop_signals(&stop);
	start_cores(cores, count, &usable);
	printf("listening on %s port %d\n", server.options.address, port);

	sigwait(&stop, &received);

	stop_cores(cores, count);
	server_destroy(&server);
	for (int i = 0; i < count; i++)
		core_destroy(&cores[i]);
	free(cores);
	return 0;
}
