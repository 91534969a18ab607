/* SPDX-License-Identifier: MIT */
/* Three ways to serve a pool with no workers. None has a timeout of its own to fall back on. */
#include <limits.h>
#include <linux/futex.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "torture.h"

/* By syscall(), which is safe in a signal handler and orders nothing for ThreadSanitizer. */
void word_wait(atomic_int *word, int seen, int64_t timeout)
{
	struct timespec time = { .tv_sec = timeout / CHIME_SEC, .tv_nsec = timeout % CHIME_SEC };

	syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, seen, timeout == CHIME_FOREVER ? NULL : &time);
}

void word_set(atomic_int *word, int value)
{
	poke(*word, value);
	syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static bool run_some(struct loop *loop, int64_t timeout)
{
	int limit = (int)below(4);
	int got = chime_run(loop->pool, timeout, limit);

	if (got == -ESHUTDOWN) {
		check(peek(*loop->shut), NULL);
		return false;
	}
	check(got >= 0 && (!limit || got <= limit), NULL);
	return !peek(loop->quit);
}

void *loop_serve_blocking(void *arg)
{
	while (run_some(arg, CHIME_FOREVER))
		continue;
	return NULL;
}

void *loop_serve_polling(void *arg)
{
	struct epoll_event event = { .events = one_in(2) ? EPOLLIN : EPOLLIN | EPOLLET };
	int epoll = epoll_create1(EPOLL_CLOEXEC);
	struct loop *loop = arg;

	check_equal(epoll_ctl(epoll, EPOLL_CTL_ADD, chime_fd(loop->pool), &event), 0, NULL);
	do {
		while (epoll_wait(epoll, &event, 1, -1) < 0)
			check_equal(errno, EINTR, NULL);
	} while (run_some(loop, 0));
	close(epoll);
	return NULL;
}

void loop_wake(struct loop *loop)
{
	int64_t wake_ups = bump(loop->wake_ups) + 1;

	check(wake_ups <= peek(loop->sleeps), NULL);
	word_set(&loop->woken, true);
}

void *loop_serve_woken(void *arg)
{
	struct loop *loop = arg;

	do {
		int64_t timeout;

		poke(loop->woken, false);
		bump(loop->sleeps);
		timeout = chime_before_wait(loop->pool);
		check(timeout >= 0, NULL);
		if (one_in(8))
			dawdle();
		if (timeout)
			word_wait(&loop->woken, false, timeout);
	} while (run_some(loop, 0));
	return NULL;
}
