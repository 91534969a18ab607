/* SPDX-License-Identifier: MIT */
/* Where io_uring or threads are refused. Each filter is set by a child, on itself. */
#include "host.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

SUITE(sandbox);

/* From now on the system call @number fails with @error, on every thread. */
static void refuse(int number, int error)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog program = { COUNT_OF(steps), steps };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program))
		skip_without("seccomp filters");
}

/* Set before the child starts. */
static int refused_call, refusal;

static void with_refusal(void (*body)(void), int number, int error)
{
	refused_call = number;
	refusal = error;
	in_child(body);
}

static void fall_back_at_creation(void)
{
	const struct chime_config by_name = { .backend = CHIME_BACKEND_URING };
	struct chime_pool *pool;

	refuse(refused_call, refusal);
	ASSERT_EQ(chime_create(&by_name, &pool), -EOPNOTSUPP);
	setenv("CHIME_BACKEND", "uring", 1);
	ASSERT_EQ(chime_create(NULL, &pool), -EOPNOTSUPP);

	unsetenv("CHIME_BACKEND");
	pool = POOL(.max_workers = 2);
	ASSERT_EQ(stats_of(pool).backend, CHIME_BACKEND_FUTEX);
	exercise(pool);
	ASSERT_EQ(count_rings(), 0);
	finish_pool(pool);
}

Test(sandbox, auto_falls_back_when_io_uring_is_refused)
{
	/* What was learnt from this pool must not outlive the filter. */
	finish_pool(POOL(.flags = CHIME_PRESTART));
	with_refusal(fall_back_at_creation, SYS_io_uring_setup, EPERM);
	with_refusal(fall_back_at_creation, SYS_io_uring_setup, ENOSYS);
	with_refusal(fall_back_at_creation, SYS_io_uring_setup, ENOMEM);
	with_refusal(fall_back_at_creation, SYS_io_uring_enter, EPERM);
}

/* Makes each of @count workers take a task, and then lets them all sleep. */
static void use_every_worker(struct chime_pool *pool, int count)
{
	struct gate gate = { 0 };

	occupy_workers(pool, &gate, count);
	gate_open(&gate);
	EVENTUALLY(stats_of(pool).running == 0);
}

/* Its first worker has slept. The back end is named, so later workers try it under a filter too. */
static struct chime_pool *start_one_worker(void)
{
	struct chime_pool *pool = POOL(.max_workers = 1);

	exercise(pool);
	ASSERT_EQ(count_rings(), stats_of(pool).backend == CHIME_BACKEND_URING);
	return pool;
}

static void grow_and_work(struct chime_pool *pool)
{
	ASSERT_EQ(chime_resize(pool, 4, 4), 0);
	for (int i = 0; i < 3; i++)
		use_every_worker(pool, 4);
	exercise(pool);
}

static void refuse_later(void)
{
	struct chime_pool *pool = start_one_worker();

	refuse(refused_call, refusal);
	grow_and_work(pool);
	assert_sleeps_soundly(pool);
	finish_pool(pool);
	ASSERT_EQ(count_rings(), 0);
}

Test(sandbox, later_workers_do_without_rings)
{
	with_refusal(refuse_later, SYS_io_uring_setup, ENOMEM);
}

/* A server that drops its privileges once it has started up. */
Test(sandbox, workers_carry_on_when_their_rings_are_refused)
{
	with_refusal(refuse_later, SYS_io_uring_enter, EPERM);
}

static void work_without_membarrier(void)
{
	struct chime_pool *pool;

	refuse(SYS_membarrier, EPERM);
	pool = POOL(.max_workers = 2);
	exercise(pool);
	finish_pool(pool);
}

/* A small pool, for which liburcu needs no grace period. */
Test(sandbox, a_pool_is_made_where_membarrier_is_refused)
{
	in_child(work_without_membarrier);
}

/* Ends with the first refusal. */
static void *cancel_and_arm(void *pool)
{
	chime_id id;

	while ((id = chime_after(pool, HOUR, do_nothing, NULL)) > 0)
		chime_cancel(pool, id);
	return NULL;
}

static void shut_down_without_membarrier(void)
{
	struct chime_pool *pools[20];

	for (int i = 0; i < COUNT_OF(pools); i++) {
		pools[i] = POOL(.max_workers = 1, .keep_alive = 1, .flags = CHIME_CORE_TIMEOUT);
		ASSERT_EQ(chime_cancel(pools[i], chime_after(pools[i], HOUR, do_nothing, NULL)), 0);
	}
	refuse(SYS_membarrier, EPERM);
	for (int i = 0; i < COUNT_OF(pools); i++) {
		const pthread_t thread = start_thread(cancel_and_arm, pools[i]);

		EVENTUALLY(stats_of(pools[i]).cancelled > 100);
		ASSERT_EQ(chime_shutdown(pools[i], 0), 0);
		ASSERT_EQ(chime_await_termination(pools[i], PATIENCE), 0);
		join_thread(thread);
		finish_pool(pools[i]);
	}
}

/* Small pools again, as liburcu would abort in a grace period. */
Test(sandbox, a_shutdown_ends_though_membarrier_has_come_to_be_refused)
{
	in_child(shut_down_without_membarrier);
}

static void limit_descriptors(rlim_t count)
{
	struct rlimit limit;

	ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
	limit.rlim_cur = count;
	ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

static void run_out_of_descriptors(void)
{
	struct chime_pool *pool = start_one_worker(), *loop = POOL(.max_workers = CHIME_ZERO);
	const int rings = count_rings();

	limit_descriptors(0);
	grow_and_work(pool);
	/* A new pool can get no ring, so it must not ask for one by name. */
	unsetenv("CHIME_BACKEND");
	ASSERT_THAT(default_workers(), >=, 2);
	ASSERT_EQ(chime_fd(loop), -EMFILE);
	limit_descriptors(256);
	assert_sleeps_soundly(pool);
	ASSERT_EQ(count_rings(), rings);
	ASSERT_THAT(chime_fd(loop), >=, 0);
	finish_pool(loop);
	finish_pool(pool);
}

Test(sandbox, pools_work_with_no_descriptor_to_spare)
{
	in_child(run_out_of_descriptors);
}

static enum chime_clock timerfd_clock; /* set before the child starts */

static void lose_the_timerfd(void)
{
	struct chime_pool *pool;
	uint64_t wakeups;

	setenv("CHIME_BACKEND", "futex", 1);
	pool = POOL(.clock = timerfd_clock, .max_workers = 1);
	accepted(chime_after(pool, HOUR, do_nothing, NULL));
	assert_sleeps_soundly(pool);
	if (refusal)
		refuse(refused_call, refusal);
	else
		limit_descriptors(0);
	/* From here on /proc cannot be read, so only the count of wake-ups shows a spin. */
	wakeups = stats_of(pool).wakeups;
	exercise(pool);
	run_on(pool, do_nothing, NULL, 50 * CHIME_MS);
	ASSERT_THAT(stats_of(pool).wakeups - wakeups, <, 50);
	finish_pool(pool);
	/* Not a return, after which a sanitizer or a coverage build reads files. */
	_exit(0);
}

Test(sandbox, a_worker_whose_timerfd_stops_working_neither_spins_nor_oversleeps)
{
	for (timerfd_clock = CHIME_CLOCK_BOOTTIME; timerfd_clock <= CHIME_CLOCK_REALTIME;
	     timerfd_clock++) {
		with_refusal(lose_the_timerfd, 0, 0);
		with_refusal(lose_the_timerfd, SYS_ppoll, EPERM);
		with_refusal(lose_the_timerfd, SYS_ppoll, EINTR);
		with_refusal(lose_the_timerfd, SYS_timerfd_settime, EPERM);
		with_refusal(lose_the_timerfd, SYS_read, EPERM);
	}
}

static void refuse_threads(void)
{
	refuse(SYS_clone3, EAGAIN);
	refuse(SYS_clone, EAGAIN);
}

static void have_no_worker(void)
{
	const struct chime_config prestarted = { .flags = CHIME_PRESTART };
	struct chime_pool *pool = POOL(.max_workers = 2), *unmade;
	struct chime_pool *blocking =
		POOL(.queue_capacity = CHIME_ZERO, .on_full = CHIME_FULL_BLOCK);
	struct record task = { 0 };

	refuse_threads();
	/* It must not wait for room that no worker will ever make. */
	ASSERT_EQ(TRY_SCHEDULE(blocking, RECORDED(&task)), -EAGAIN);
	finish_pool(blocking);
	ASSERT_EQ(TRY_SCHEDULE(pool, RECORDED(&task)), -EAGAIN);
	ASSERT_EQ(TRY_SCHEDULE(pool, RECORDED(&task), .delay = HOUR), -EAGAIN);
	ASSERT_EQ(stats_of(pool).workers, 0);
	ASSERT_EQ(stats_of(pool).accepted, 0);
	ASSERT_EQ(stats_of(pool).rejected, 2);
	finish_pool(pool);
	ASSERT_EQ(task.runs + task.ends, 0);

	unsetenv("CHIME_BACKEND");
	ASSERT_EQ(chime_create(&prestarted, &unmade), -EAGAIN);
}

Test(sandbox, with_no_worker_and_no_thread_a_task_is_refused)
{
	in_child(have_no_worker);
}

static void have_one_worker(void)
{
	struct chime_pool *pool = start_one_worker();
	struct gate gate = { 0 };
	atomic_int runs = 0;

	refuse_threads();
	ASSERT_EQ(chime_resize(pool, 4, 8), 0);
	occupy_workers(pool, &gate, 1);
	for (int i = 0; i < 100; i++)
		accepted(chime_after(pool, i % 2 * CHIME_MS, count_run, &runs));
	gate_open(&gate);
	EVENTUALLY(runs == 100);
	assert_sleeps_soundly(pool);
	ASSERT_EQ(stats_of(pool).peak_workers, 1);
	finish_pool(pool);
}

Test(sandbox, the_workers_that_exist_carry_on_without_more)
{
	in_child(have_one_worker);
}

static int create_under(const char *backend)
{
	struct chime_pool *pool = NULL;
	int result;

	setenv("CHIME_BACKEND", backend, 1);
	result = chime_create(NULL, &pool);
	if (result)
		return result;
	result = (int)stats_of(pool).backend;
	finish_pool(pool);
	return result;
}

Test(sandbox, the_environment_names_a_back_end_or_is_an_error)
{
	const int uring = create_under("uring");
	const bool is_filtered = prctl(PR_GET_SECCOMP, 0, 0, 0, 0);

	ASSERT_EQ(uring == CHIME_BACKEND_URING || uring == -EOPNOTSUPP, true);
	ASSERT_EQ(create_under("io_uring"), uring);
	ASSERT_EQ(create_under("auto"),
		  uring < 0 || is_filtered ? CHIME_BACKEND_FUTEX : CHIME_BACKEND_URING);
	ASSERT_EQ(create_under("futex"), CHIME_BACKEND_FUTEX);
	ASSERT_EQ(create_under("epoll"), -EINVAL);
	ASSERT_EQ(create_under("futexes"), -EINVAL);
}
