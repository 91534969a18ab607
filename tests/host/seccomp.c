/* SPDX-License-Identifier: MIT */
/* Under filters that kill. A child that dies of signal 31 made a call that it should not have. */
#include "host.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef GUIDE
#define GUIDE "docs/guide/process.md"
#endif

SUITE(seccomp);

static void kill_for_rings(void *unused)
{
	(void)unused;
	filter_one_call("io_uring_setup", SCMP_ACT_KILL_PROCESS);
}

static void create_under_filter(void)
{
	struct chime_pool *pool;

	unsetenv("CHIME_BACKEND");
	kill_for_rings(NULL);
	pool = POOL(.max_workers = 2);
	ASSERT_EQ(stats_of(pool).backend, CHIME_BACKEND_FUTEX);
	exercise(pool);
	finish_pool(pool);
}

Test(seccomp, the_automatic_choice_is_futex)
{
	in_child(create_under_filter);
}

static void grow_under_filter(void)
{
	struct chime_pool *hooked, *pool;

	unsetenv("CHIME_BACKEND");
	hooked = POOL(.max_workers = 1, .worker_start = kill_for_rings);
	exercise(hooked);
	finish_pool(hooked);
	pool = POOL(.max_workers = 2);
	kill_for_rings(NULL);
	exercise(pool);
	finish_pool(pool);
}

Test(seccomp, a_worker_that_has_a_later_filter_makes_no_ring)
{
	in_child(grow_under_filter);
}

static void ask_by_name(void)
{
	struct chime_pool *pool;

	filter_one_call("reboot", SCMP_ACT_KILL_PROCESS);
	setenv("CHIME_BACKEND", " IO_Uring ", 1);
	pool = POOL(.max_workers = 1);
	exercise(pool);
	ASSERT_EQ(stats_of(pool).backend, CHIME_BACKEND_URING);
	ASSERT_THAT(count_ring_mappings(), >, 0);
	finish_pool(pool);
}

Test(seccomp, asking_by_name_overrides_that, .init = skip_unless_uring)
{
	in_child(ask_by_name);
}

/* ---- The guide's table of system calls ----------------------------------- */

static void allow(scmp_filter_ctx filter, const char *name)
{
	const int number = seccomp_syscall_resolve_name(name);

	if (number == __NR_SCMP_ERROR || seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 0))
		cr_assert_fail("cannot allow the system call %s", name);
}

static void allow_row(scmp_filter_ctx filter, const char *mode)
{
	FILE *guide = fopen(GUIDE, "re");
	char line[512], start[64];
	bool found = false;

	ASSERT_EQ(!guide, false);
	snprintf(start, sizeof(start), "| %s | `", mode);
	while (!found && fgets(line, sizeof(line), guide))
		found = strncmp(line, start, strlen(start)) == 0;
	fclose(guide);
	if (!found)
		cr_assert_fail("the guide has no row for %s", mode);
	for (char *rest = line + strlen(start), *name; (name = strtok_r(rest, "`, |\n", &rest));)
		allow(filter, name);
}

/* Set before the child starts. */
static struct chime_config config;
static bool has_descriptor, starter_differs, waits_deeply;

static void allow_only_what_applies(void)
{
	static const char *const always[] = { "Every pool", "Memory", "Files", "Grace periods" };
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);

	allow(filter, "exit_group");
	for (int i = 0; i < COUNT_OF(always); i++)
		allow_row(filter, always[i]);
	if (config.max_workers > 0 || config.on_stall)
		allow_row(filter, "Workers");
	if (config.max_workers > 0 && backend_under_test() == CHIME_BACKEND_URING)
		allow_row(filter, "io_uring");
	if (starter_differs)
		allow_row(filter, "Workers started by a thread unlike the creator");
	if (config.clock != CHIME_CLOCK_MONOTONIC)
		allow_row(filter, "The boot-time and wall clocks");
	if (has_descriptor)
		allow_row(filter, "A descriptor for a loop");
	if (config.on_stall)
		allow_row(filter, "A dump");
	if (waits_deeply)
		allow_row(filter, "Waits that nest in a loop on the main thread");
	load_filter(filter);
}

/* Enough timers for the index to grow, and for memory to go back. */
static void arm_and_cancel_many(struct chime_pool *pool)
{
	static chime_id ids[80000];

	for (int i = 0; i < COUNT_OF(ids); i++)
		ids[i] = accepted(chime_after(pool, HOUR, do_nothing, NULL));
	for (int i = 0; i < COUNT_OF(ids); i++)
		ASSERT_EQ(chime_cancel(pool, ids[i]), 0);
}

static void become_unlike_the_creator(void)
{
	cpu_set_t cpus;

	sched_getaffinity(0, sizeof(cpus), &cpus);
	for (int cpu = 0; CPU_COUNT(&cpus) > 1; cpu++)
		CPU_CLR(cpu, &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
	sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 });
	syscall(SYS_setpriority, 0, 0, 19);
}

static void live_within_the_table(void)
{
	struct chime_pool *pool;

	allow_only_what_applies();
	pool = make_pool(&config);
	if (starter_differs)
		become_unlike_the_creator();
	if (has_descriptor)
		ASSERT_THAT(chime_fd(pool), >=, 0);
	arm_and_cancel_many(pool);
	for (int64_t delay = 0; delay <= 2 * CHIME_MS; delay += CHIME_MS) {
		if (config.max_workers > 0) {
			run_on(pool, do_nothing, NULL, delay);
		} else {
			accepted(chime_after(pool, delay, do_nothing, NULL));
			ASSERT_EQ(chime_run(pool, PATIENCE, 0), 1);
		}
	}
	finish_pool(pool);
	/* Not a return, after which a coverage build writes its files. */
	_exit(0);
}

static void check_each_clock(int max_workers)
{
	skip_if_sanitized();
	config = (struct chime_config){ .max_workers = max_workers, .slack = CHIME_MS };
	for (; config.clock <= CHIME_CLOCK_REALTIME; config.clock++)
		in_child(live_within_the_table);
}

Test(seccomp, workers_keep_to_the_guides_table)
{
	check_each_clock(3);
	starter_differs = true;
	check_each_clock(3);
}

Test(seccomp, event_loops_keep_to_the_guides_table)
{
	check_each_clock(CHIME_ZERO);
	has_descriptor = true;
	check_each_clock(CHIME_ZERO);
}

static struct chime_pool *stalled_pool;
static atomic_int levels_left = 100, dump_result = 1;
static int dump_ends[2];

static void dump_on_stall(void *context, chime_id id)
{
	(void)context, (void)id;
	if (dump_result > 0)
		dump_result = chime_dump(stalled_pool, dump_ends[1]);
}

static int wait_deeply_and_stall(void *unused)
{
	const struct chime_task child = { .run = wait_deeply_and_stall, .flags = CHIME_KEEP };
	char byte;

	(void)unused;
	if (--levels_left)
		ASSERT_EQ(chime_wait(stalled_pool, chime_schedule(stalled_pool, &child),
				     CHIME_FOREVER, NULL),
			  CHIME_COMPLETED);
	else
		ASSERT_EQ(read(dump_ends[0], &byte, 1), 1);
	return 0;
}

static void stall_within_the_table(void)
{
	ASSERT_EQ(pipe(dump_ends), 0);
	allow_only_what_applies();
	stalled_pool = make_pool(&config);
	accepted(chime_submit(stalled_pool, wait_deeply_and_stall, NULL));
	ASSERT_THAT(chime_run(stalled_pool, 0, 0), >, 0);
	ASSERT_EQ(chime_destroy(stalled_pool), 0);
	ASSERT_EQ(dump_result, 0);
	_exit(0);
}

Test(seccomp, so_does_a_loop_that_waits_stalls_and_dumps, .init = skip_if_sanitized)
{
	config = (struct chime_config){ .max_workers = CHIME_ZERO,
					.on_stall = dump_on_stall,
					.stall_after = CHIME_MS };
	waits_deeply = true;
	in_child(stall_within_the_table);
}

static bool has_exited(pid_t child)
{
	siginfo_t info = { 0 };

	return waitid(P_PID, (id_t)child, &info, WEXITED | WNOHANG | WNOWAIT) || info.si_pid;
}

/* The kernel resumes a timed sleep through a system call of its own. */
Test(seccomp, so_does_a_pool_that_is_stopped_and_continued, .init = skip_if_sanitized)
{
	const int64_t limit = real_now() + PATIENCE;
	pid_t child;

	config = (struct chime_config){ .max_workers = 1 };
	child = start_child(live_within_the_table);
	while (!has_exited(child) && real_now() < limit) {
		kill(child, SIGSTOP);
		kill(child, SIGCONT);
		pause_for(200 * CHIME_US);
	}
	await_child(child);
}
