/* SPDX-License-Identifier: MIT */
/* A server's pools: made, and wound down. */
#include "server.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>

#include "../check.h"

static void allow_many_connections(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		err(1, "getrlimit");
	limit.rlim_cur = limit.rlim_max;
	if (setrlimit(RLIMIT_NOFILE, &limit))
		err(1, "setrlimit");
}

/* On the pool's monitor thread, even if every worker is stuck. /dump says in what. */
static void count_stall(void *context, chime_id id)
{
	struct server *server = context;

	(void)id;
	server->stalls++;
}

void server_init(struct server *server, struct options options)
{
	struct chime_config work = {
		.name = "http-work",
		.core_workers = options.workers,
		.queue_capacity = options.queue ? options.queue : CHIME_ZERO,
		.on_full = CHIME_FULL_REJECT,
		.flags = CHIME_MEASURE, /* for /metrics */
		.on_stall = count_stall,
		.stall_after = options.stall_after,
		.context = server,
	};

	setvbuf(stdout, NULL, _IOLBF, 0);
	allow_many_connections();
	*server = (struct server){ .options = options, .tenants_lock = PTHREAD_MUTEX_INITIALIZER };
	check(chime_create(&work, &server->work), "chime_create");
}

void server_add_loop(struct server *server, struct loop *loop, void (*wake)(void *loop))
{
	struct chime_config timers = {
		.name = "http-loop",
		.max_workers = CHIME_ZERO,
		.shards = 1,	   /* one thread arms all the timers */
		.slack = CHIME_MS, /* the loop wakes less often, and arming is cheaper */
		.wake = wake,
		.context = loop,
	};

	*loop = (struct loop){ .server = server, .next = server->loops };
	check(chime_create(&timers, &loop->timers), "chime_create");
	server->loops = loop;
}

struct balance {
	uint64_t accepted, ended;
};

static void destroy_pool(struct chime_pool *pool, struct balance *balance)
{
	struct chime_stats stats;

	check(chime_get_stats(pool, &stats), "chime_get_stats");
	balance->accepted += stats.accepted;
	balance->ended += stats.completed + stats.failed + stats.cancelled + stats.dropped;
	chime_destroy(pool);
}

void server_destroy(struct server *server)
{
	struct balance timers = { 0 }, work = { 0 };

	check(chime_shutdown(server->work, 0), "chime_shutdown");
	check(chime_await_termination(server->work, CHIME_FOREVER), "chime_await_termination");
	destroy_pool(server->work, &work);
	for (struct loop *loop = server->loops; loop; loop = loop->next)
		destroy_pool(loop->timers, &timers);
	printf("timers: accepted %" PRIu64 ", ended %" PRIu64 "\n", timers.accepted, timers.ended);
	printf("work: accepted %" PRIu64 ", ended %" PRIu64 "\n", work.accepted, work.ended);
}
