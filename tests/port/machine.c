/* SPDX-License-Identifier: MIT */
/*
 * Tests that change the whole machine: its wall clock, its cgroups and its sysctls. They run one
 * at a time, and only in the virtual machine that ./dev port boots for them.
 */
#include "support/process.h"

#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define MARK "CHIME_DISPOSABLE_MACHINE"
#define GROUPS "/sys/fs/cgroup"

/* The kernel's command line is the proof: the environment can be set anywhere. */
static void skip_unless_disposable(void)
{
	FILE *file = fopen("/proc/cmdline", "re");
	char line[1024] = "";
	const bool marked = file && fgets(line, sizeof(line), file) && strstr(line, MARK "=");

	if (file)
		fclose(file);
	if (!marked)
		skip_without("the virtual machine of ./dev port");
}

/* No .timeout: Criterion measures it on the wall clock. */
TestSuite(machine, .init = skip_unless_disposable);

static enum chime_backend best_backend(void)
{
	const char *name = getenv(MARK);

	return name && strcmp(name, "uring") == 0 ? CHIME_BACKEND_URING : CHIME_BACKEND_FUTEX;
}

static void assert_chooses(enum chime_backend backend)
{
	struct chime_pool *pool = POOL(.max_workers = 1);

	exercise(pool);
	ASSERT_EQ(stats_of(pool).backend, backend);
	ASSERT_EQ(count_rings(), backend == CHIME_BACKEND_URING);
	finish_pool(pool);
}

Test(machine, pools_choose_the_best_back_end_that_the_kernel_has)
{
	assert_chooses(best_backend());
}

Test(machine, pools_fall_back_where_a_sysctl_disables_io_uring)
{
	if (!write_file("/proc/sys/kernel/io_uring_disabled", "2"))
		skip_without("a kernel with kernel.io_uring_disabled");
	assert_chooses(CHIME_BACKEND_FUTEX);
	ASSERT_EQ(write_file("/proc/sys/kernel/io_uring_disabled", "0"), true);
}

/* ---- CPU quotas ---------------------------------------------------------- */

static void set(const char *group, const char *name, const char *text)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", group, name);
	if (!write_file(path, text))
		cr_assert_fail("cannot write to %s: %s", path, strerror(errno));
}

/* Both kinds of file take microseconds of a period of 100,000. */
static void check_quotas(const char *file)
{
	ASSERT_EQ(mkdir(GROUPS "/outer/inner", 0700), 0);
	set(GROUPS "/outer/inner", "cgroup.procs", "0");
	ASSERT_EQ(default_workers(), 4);
	set(GROUPS "/outer", file, "250000");
	ASSERT_EQ(default_workers(), 3);
	set(GROUPS "/outer/inner", file, "200000");
	ASSERT_EQ(default_workers(), 2);
	set(GROUPS "/outer/inner", file, "50000");
	ASSERT_EQ(default_workers(), 2);

	set(GROUPS, "cgroup.procs", "0");
	ASSERT_EQ(default_workers(), 4);
	ASSERT_EQ(rmdir(GROUPS "/outer/inner"), 0);
	ASSERT_EQ(rmdir(GROUPS "/outer"), 0);
}

/* One test, as the controller can be in only one hierarchy, and is slow to leave it. */
Test(machine, real_quotas_size_a_pool)
{
	ASSERT_EQ(mount("none", GROUPS, "cgroup2", 0, NULL), 0);
	ASSERT_EQ(mkdir(GROUPS "/outer", 0700), 0);
	set(GROUPS, "cgroup.subtree_control", "+cpu");
	set(GROUPS "/outer", "cgroup.subtree_control", "+cpu");
	check_quotas("cpu.max");
	set(GROUPS, "cgroup.subtree_control", "-cpu");
	ASSERT_EQ(umount(GROUPS), 0);

	EVENTUALLY(mount("none", GROUPS, "cgroup", 0, "cpu,cpuacct") == 0);
	ASSERT_EQ(mkdir(GROUPS "/outer", 0700), 0);
	check_quotas("cpu.cfs_quota_us");
	ASSERT_EQ(umount(GROUPS), 0);
}

/* ---- Cpusets ------------------------------------------------------------- */

/* A bit for each of this thread's CPUs. */
static int own_cpus(void *unused)
{
	cpu_set_t cpus;
	int bits = 0;

	(void)unused;
	sched_getaffinity(0, sizeof(cpus), &cpus);
	for (int cpu = 0; cpu < 4; cpu++)
		bits |= !!CPU_ISSET(cpu, &cpus) << cpu;
	return bits;
}

static int cpus_of_worker(struct chime_pool *pool)
{
	int bits = 0;

	ASSERT_EQ(chime_wait(pool, SCHEDULE(pool, .run = own_cpus, .flags = CHIME_KEEP), PATIENCE,
			     &bits),
		  CHIME_COMPLETED);
	return bits;
}

static void pin_to(int cpu)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
}

Test(machine, the_pool_of_a_creator_that_was_not_pinned_follows_the_cpuset)
{
	struct chime_pool *started_after_move, *started_by_pinned, *made_by_pinned;

	ASSERT_EQ(mount("none", GROUPS, "cgroup2", 0, NULL), 0);
	set(GROUPS, "cgroup.subtree_control", "+cpuset");
	ASSERT_EQ(mkdir(GROUPS "/box", 0700), 0);
	set(GROUPS "/box", "cpuset.cpus", "0-1");
	set(GROUPS "/box", "cgroup.procs", "0");
	started_after_move = POOL(.max_workers = 1);
	started_by_pinned = POOL(.max_workers = 1);

	set(GROUPS "/box", "cpuset.cpus", "1-3");
	ASSERT_EQ(cpus_of_worker(started_after_move), 0xe);
	pin_to(2);
	ASSERT_EQ(cpus_of_worker(started_by_pinned), 0xe);
	made_by_pinned = POOL(.max_workers = 1);
	pin_to(3);
	ASSERT_EQ(cpus_of_worker(made_by_pinned), 0x4);

	set(GROUPS "/box", "cpuset.cpus", "0-2");
	ASSERT_EQ(cpus_of_worker(started_after_move), 0x7);
	ASSERT_EQ(cpus_of_worker(started_by_pinned), 0x7);
	finish_pool(started_after_move);
	finish_pool(started_by_pinned);
	finish_pool(made_by_pinned);

	set(GROUPS, "cgroup.procs", "0");
	ASSERT_EQ(rmdir(GROUPS "/box"), 0);
	set(GROUPS, "cgroup.subtree_control", "-cpuset");
	ASSERT_EQ(umount(GROUPS), 0);
}

/* ---- Steps of the wall clock --------------------------------------------- */

static void step_wall_clock(int64_t by)
{
	struct timespec now;

	/* So that the step finds the workers asleep. */
	pause_for(100 * CHIME_MS);
	clock_gettime(CLOCK_REALTIME, &now);
	now.tv_sec += by / CHIME_SEC;
	ASSERT_EQ(clock_settime(CLOCK_REALTIME, &now), 0);
}

static void on_each_backend(void (*check)(enum chime_backend))
{
	check(CHIME_BACKEND_FUTEX);
	if (best_backend() == CHIME_BACKEND_URING)
		check(CHIME_BACKEND_URING);
}

static void ignore_steps_on(enum chime_clock clock, enum chime_backend backend)
{
	struct chime_pool *pool = POOL(.clock = clock, .backend = backend);
	struct record far = { 0 }, near = { .pool = pool };
	const int64_t deadline = chime_now(pool) + CHIME_SEC;

	SCHEDULE(pool, RECORDED(&far), .delay = HOUR);
	SCHEDULE(pool, RECORDED(&near), .delay = deadline, .flags = CHIME_ABSOLUTE);
	step_wall_clock(2 * HOUR);
	step_wall_clock(-4 * HOUR);
	AWAIT_END(&near, CHIME_COMPLETED, 1);
	ASSERT_THAT(near.ran_at[0], >=, deadline);
	finish_pool(pool);
	ASSERT_ENDED(&far, CHIME_DROPPED, 0);
}

static void ignore_steps(enum chime_backend backend)
{
	ignore_steps_on(CHIME_CLOCK_MONOTONIC, backend);
	ignore_steps_on(CHIME_CLOCK_BOOTTIME, backend);
}

Test(machine, steps_change_nothing_on_the_other_clocks)
{
	on_each_backend(ignore_steps);
}

static void follow_steps(enum chime_backend backend)
{
	struct chime_pool *pool = POOL(.clock = CHIME_CLOCK_REALTIME, .backend = backend);
	struct record far = { 0 }, near = { .pool = pool };
	int64_t deadline;

	SCHEDULE(pool, RECORDED(&far), .delay = HOUR);
	step_wall_clock(HOUR);
	AWAIT_END(&far, CHIME_COMPLETED, 1);

	deadline = chime_now(pool) + 2 * CHIME_SEC;
	SCHEDULE(pool, RECORDED(&near), .delay = deadline, .flags = CHIME_ABSOLUTE);
	step_wall_clock(-HOUR);
	pause_for(3 * CHIME_SEC);
	ASSERT_EQ(near.runs, 0);
	step_wall_clock(HOUR);
	AWAIT_END(&near, CHIME_COMPLETED, 1);
	ASSERT_THAT(near.ran_at[0], >=, deadline);
	finish_pool(pool);
}

Test(machine, a_realtime_pool_follows_steps_both_ways)
{
	on_each_backend(follow_steps);
}

static void retire_in_real_time(enum chime_backend backend)
{
	struct chime_pool *pool =
		POOL(.clock = CHIME_CLOCK_REALTIME, .backend = backend, .core_workers = 2,
		     .keep_alive = CHIME_SEC, .flags = CHIME_PRESTART | CHIME_CORE_TIMEOUT);

	step_wall_clock(-HOUR);
	EVENTUALLY(stats_of(pool).workers == 0);
	finish_pool(pool);
}

Test(machine, a_step_back_keeps_no_idle_worker)
{
	on_each_backend(retire_in_real_time);
}

static void *step_forward(void *arg)
{
	step_wall_clock(HOUR);
	return arg;
}

static void *step_back(void *arg)
{
	step_wall_clock(-HOUR);
	return arg;
}

Test(machine, an_event_loop_follows_steps_and_its_timeout_does_not)
{
	struct chime_pool *pool = POOL(.clock = CHIME_CLOCK_REALTIME, .max_workers = CHIME_ZERO);
	struct pollfd watch = { .events = POLLIN };
	pthread_t stepper;
	int64_t start;

	accepted(chime_after(pool, HOUR, do_nothing, NULL));
	stepper = start_thread(step_forward, NULL);
	start = real_now();
	ASSERT_EQ(chime_run(pool, 2 * PATIENCE, 0), 1);
	ASSERT_THAT(real_now() - start, <, PATIENCE);
	join_thread(stepper);

	watch.fd = chime_fd(pool);
	accepted(chime_after(pool, HOUR, do_nothing, NULL));
	ASSERT_EQ(chime_run(pool, 0, 0), 0);
	step_wall_clock(HOUR);
	ASSERT_EQ(poll(&watch, 1, PATIENCE / CHIME_MS), 1);
	ASSERT_EQ(chime_run(pool, 0, 0), 1);

	accepted(chime_after(pool, 2 * HOUR, do_nothing, NULL));
	for (int i = 0; i < 2; i++) {
		stepper = start_thread(i ? step_back : step_forward, NULL);
		start = real_now();
		ASSERT_EQ(chime_run(pool, CHIME_SEC, 0), 0);
		ASSERT_THAT(real_now() - start, >=, CHIME_SEC);
		ASSERT_THAT(real_now() - start, <, PATIENCE);
		join_thread(stepper);
	}
	finish_pool(pool);
}

/* ---- Suspend ------------------------------------------------------------- */

#define SUSPEND_SECONDS 8

static void suspend(void)
{
	char alarm[16];

	snprintf(alarm, sizeof(alarm), "+%d", SUSPEND_SECONDS);
	pause_for(100 * CHIME_MS);
	if (!write_file("/sys/class/rtc/rtc0/wakealarm", alarm) ||
	    !write_file("/sys/power/state", "mem"))
		skip_without("a machine that can suspend");
}

/* The timer falls due during the suspend, so it must run before its delay has passed awake. */
static void count_a_suspend(enum chime_backend backend)
{
	const int64_t delay = (SUSPEND_SECONDS - 2) * CHIME_SEC, start = real_now();
	struct chime_pool *pool = POOL(.clock = CHIME_CLOCK_BOOTTIME, .backend = backend);
	struct record timer = { 0 };

	SCHEDULE(pool, RECORDED(&timer), .delay = delay);
	suspend();
	AWAIT_END(&timer, CHIME_COMPLETED, 1);
	ASSERT_THAT(real_now() - start, <, delay);
	finish_pool(pool);
}

Test(machine, a_boottime_pool_counts_a_suspend)
{
	on_each_backend(count_a_suspend);
}
