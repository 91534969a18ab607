/* SPDX-License-Identifier: MIT */
/* The event loops that serve a pool with no workers. None has a timeout to fall back on. */
#include <sys/epoll.h>
#include <unistd.h>

#include "torture.h"

/* [main] */
static pthread_t runners[MAX_RUNNERS];
static int runner_count;
static bool all_blocking;

static bool run_some(int64_t timeout)
{
	int limit = (int)below(4);
	int got = chime_run(this_round.pool, timeout, limit);

	if (got == -ESHUTDOWN) {
		check(peek(this_round.shut), NULL);
		return false;
	}
	check(got >= 0 && (!limit || got <= limit), NULL);
	return true;
}

static void *run_blocking(void *unused)
{
	while (run_some(CHIME_FOREVER))
		continue;
	return unused;
}

static void *run_polling(void *unused)
{
	struct epoll_event event = { .events = one_in(2) ? EPOLLIN : EPOLLIN | EPOLLET };
	int epoll = epoll_create1(EPOLL_CLOEXEC);

	check_equal(epoll_ctl(epoll, EPOLL_CTL_ADD, chime_fd(this_round.pool), &event), 0, NULL);
	do {
		while (epoll_wait(epoll, &event, 1, -1) < 0)
			check_equal(errno, EINTR, NULL);
	} while (run_some(0));
	close(epoll);
	return unused;
}

void runners_start(void)
{
	runner_count = has_workers() ? 0 : 1 + (int)below(MAX_RUNNERS);
	all_blocking = true;
	for (int i = 0; i < runner_count; i++) {
		bool blocking = one_in(2);

		all_blocking &= blocking;
		runners[i] = spawn(blocking ? run_blocking : run_polling, NULL);
	}
}

/* How many tasks the runners are sure to run side by side. */
int runners_blocking(void)
{
	return all_blocking ? runner_count : 1;
}

void runners_join(void)
{
	for (int i = 0; i < runner_count; i++)
		join(runners[i]);
}
