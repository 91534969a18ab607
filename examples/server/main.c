/* SPDX-License-Identifier: MIT */
/* A keep-alive HTTP server on epoll. This file makes its two pools, and winds them down. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>

#include "../check.h"
#include "server.h"

static void allow_many_connections(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		err(1, "getrlimit");
	limit.rlim_cur = limit.rlim_max;
	if (setrlimit(RLIMIT_NOFILE, &limit))
		err(1, "setrlimit");
}

static void create_pools(struct server *server)
{
	/* A timeout may be a millisecond late: the loop wakes less often, and arming is cheaper. */
	struct chime_config timers = { .max_workers = CHIME_ZERO, .slack = CHIME_MS };
	struct chime_config work = {
		.name = "http-work",
		.core_workers = server->options.workers,
		.queue_capacity = server->options.queue ? server->options.queue : CHIME_ZERO,
		.on_full = CHIME_FULL_REJECT,
	};

	check(chime_create(&timers, &server->timers), "chime_create");
	check(chime_create(&work, &server->work), "chime_create");
}

static void print_balance(const char *name, struct chime_pool *pool)
{
	struct chime_stats stats;

	check(chime_get_stats(pool, &stats), "chime_get_stats");
	printf("%s: accepted %" PRIu64 ", ended %" PRIu64 "\n", name, stats.accepted,
	       stats.completed + stats.failed + stats.cancelled + stats.dropped);
}

/* The work ends first, because each job, even an abandoned one, reports to the other pool. */
static void drain_pools(struct server *server)
{
	check(chime_shutdown(server->work, 0), "chime_shutdown");
	check(chime_await_termination(server->work, CHIME_FOREVER), "chime_await_termination");
	check(chime_shutdown(server->timers, 0), "chime_shutdown");
	while (chime_run(server->timers, CHIME_FOREVER, 0) != -ESHUTDOWN)
		continue;
}

int main(int argc, char **argv)
{
	struct server server = { .options = options_parse(argc, argv) };

	setvbuf(stdout, NULL, _IOLBF, 0);
	allow_many_connections();
	server.listener = listener_open(server.options.address, server.options.port);
	create_pools(&server);
	loop_init(&server);
	printf("listening on %s port %d\n", server.options.address, listener_start(&server));

	loop_run(&server);

	drain_pools(&server);
	print_balance("timers", server.timers);
	print_balance("work", server.work);
	chime_destroy(server.work);
	chime_destroy(server.timers);
	return 0;
}
