/* SPDX-License-Identifier: MIT */
/* What a pool holds while it lives, and that none of it is left afterwards. */
#include "support/process.h"

#include <fcntl.h>
#include <linux/io_uring.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FEATURE_NO_IOWAIT (1U << 17)
#define DESCRIPTORS 256

SUITE(resources);

/* In a child, as Criterion has threads and descriptors of its own. */
static void count_threads_through_a_life(void)
{
	struct chime_pool *pool = POOL(.core_workers = 3, .max_workers = 3);
	struct gate gate = { 0 };

	/* The kernel counts a thread for a moment after it has been joined. */
	EVENTUALLY(count_threads() == 1);
	occupy_workers(pool, &gate, 3);
	gate_open(&gate);
	exercise(pool);
	ASSERT_EQ(count_threads(), 4);
	finish_pool(pool);
	EVENTUALLY(count_threads() == 1);

	pool = POOL(.max_workers = CHIME_ZERO);
	ASSERT_THAT(chime_fd(pool), >=, 0);
	accepted(chime_after(pool, CHIME_MS, do_nothing, NULL));
	ASSERT_EQ(chime_run(pool, PATIENCE, 0), 1);
	ASSERT_EQ(count_threads(), 1);
	finish_pool(pool);
}

Test(resources, the_only_threads_are_workers)
{
	in_child(count_threads_through_a_life);
}

static pthread_key_t exit_key;
static atomic_int exits;

static void count_slow_exit(void *value)
{
	(void)value;
	linger();
	exits++;
}

static void watch_exit(void *context)
{
	pthread_setspecific(exit_key, context);
}

Test(resources, destroy_waits_until_each_thread_is_gone)
{
	struct chime_pool *pool;
	struct gate gate = { 0 };

	ASSERT_EQ(pthread_key_create(&exit_key, count_slow_exit), 0);
	pool = POOL(.core_workers = 4, .worker_start = watch_exit, .context = &exits);
	occupy_workers(pool, &gate, 4);
	gate_open(&gate);
	/* Two retire, and are still on their way out. */
	ASSERT_EQ(chime_resize(pool, 2, 2), 0);
	EVENTUALLY(stats_of(pool).workers == 2);
	ASSERT_EQ(chime_destroy(pool), 0);
	ASSERT_EQ(exits, 4);
}

static void check_descriptors_on(enum chime_clock clock)
{
	const int before = count_descriptors();
	struct chime_pool *pool, *loop;
	int flags[DESCRIPTORS];

	for (int fd = 0; fd < DESCRIPTORS; fd++)
		flags[fd] = fcntl(fd, F_GETFD);
	pool = POOL(.clock = clock, .core_workers = 2, .flags = CHIME_PRESTART);
	loop = POOL(.clock = clock, .max_workers = CHIME_ZERO);
	exercise(pool);
	ASSERT_THAT(chime_fd(loop), >=, 0);
	ASSERT_THAT(count_descriptors(), >, before);
	for (int fd = 0; fd < DESCRIPTORS; fd++) {
		if (flags[fd] < 0 && fcntl(fd, F_GETFD) == 0)
			cr_assert_fail("descriptor %d would survive an exec", fd);
	}
	finish_pool(pool);
	finish_pool(loop);
	ASSERT_EQ(count_descriptors(), before);
	ASSERT_EQ(count_ring_mappings(), 0);
}

static void check_descriptors(void)
{
	check_descriptors_on(CHIME_CLOCK_MONOTONIC);
	check_descriptors_on(CHIME_CLOCK_BOOTTIME);
	check_descriptors_on(CHIME_CLOCK_REALTIME);
}

Test(resources, descriptors_close_on_exec_and_on_destroy)
{
	in_child(check_descriptors);
}

/* Closing a ring interrupts the thread that made it, a little later. */
Test(resources, the_callers_epoll_is_not_interrupted)
{
	const int epoll = epoll_create1(EPOLL_CLOEXEC);
	struct chime_pool *pool = POOL(.max_workers = 2);
	struct epoll_event event;

	ASSERT_EQ(epoll_wait(epoll, &event, 1, 50), 0);
	exercise(pool);
	finish_pool(pool);
	ASSERT_EQ(epoll_wait(epoll, &event, 1, 50), 0);
	close(epoll);
}

Test(resources, the_callers_timer_slack_is_left_alone)
{
	const int slack = prctl(PR_GET_TIMERSLACK);
	struct chime_pool *pool = POOL(.max_workers = 2), *loop = POOL(.max_workers = CHIME_ZERO);

	exercise(pool);
	ASSERT_EQ(chime_run(loop, CHIME_MS, 0), 0);
	ASSERT_EQ(prctl(PR_GET_TIMERSLACK), slack);
	finish_pool(loop);
	finish_pool(pool);
}

static bool rings_can_avoid_iowait(void)
{
	struct io_uring_params params = { 0 };

	close((int)syscall(SYS_io_uring_setup, 1, &params));
	return params.features & FEATURE_NO_IOWAIT;
}

/* The count is the whole machine's, so the workers must outnumber any real I/O by far. */
Test(resources, idle_workers_are_not_io_wait)
{
	const int workers = 64;
	struct gate gate = { 0 };
	struct chime_pool *pool = POOL(.core_workers = workers);

	if (stats_of(pool).backend == CHIME_BACKEND_URING && !rings_can_avoid_iowait()) {
		finish_pool(pool);
		skip_without("a kernel with IORING_ENTER_NO_IOWAIT");
	}
	occupy_workers(pool, &gate, workers);
	gate_open(&gate);
	EVENTUALLY(stats_of(pool).running == 0);
	exercise(pool);
	linger();
	EVENTUALLY(read_number("/proc/stat", "procs_blocked") < workers / 2);
	finish_pool(pool);
}
