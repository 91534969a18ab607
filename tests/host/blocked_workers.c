/* SPDX-License-Identifier: MIT */
/* Replacing blocked workers where /proc cannot be read, under an old filter, and across fork(). */
#include "host.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

SUITE(blocked_workers);

/* ---- With no /proc, only the waits in chime's own calls can be known ------ */

enum wait {
	SLEEP,
	WAIT,
	TIMED_WAIT,
	NEXT,
	CANCEL_SYNC,
	WAIT_IDLE,
	AWAIT_TERMINATION,
	FULL_QUEUE,
	RUN,
	WAITS
};

/* Set before the tasks start. The other pool's one worker is held at the gate, by @stuck. */
static struct chime_pool *other, *loop;
static chime_id stuck, stuck_group;
static struct gate gate;

static atomic_int waiters; /* [any] */

static int wait_in_the_next_way(void *unused)
{
	(void)unused;
	switch (waiters++) {
	case SLEEP:
		return chime_sleep(HOUR);
	case WAIT:
		return chime_wait(other, stuck, CHIME_FOREVER, NULL);
	case TIMED_WAIT:
		return chime_wait(other, stuck, HOUR, NULL);
	case NEXT:
		return chime_group_next(other, stuck_group, CHIME_FOREVER) < 0;
	case CANCEL_SYNC:
		return chime_cancel_sync(other, stuck);
	case WAIT_IDLE:
		return chime_wait_idle(other, HOUR);
	case AWAIT_TERMINATION:
		return chime_await_termination(other, HOUR);
	case FULL_QUEUE:
		return chime_submit(other, do_nothing, NULL) < 0;
	case RUN:
		return chime_run(loop, HOUR, 0);
	default:
		return 0;
	}
}

static void lose_proc(void)
{
	filter_one_call("openat", SCMP_ACT_ERRNO(ENOENT));
}

static void wait_in_every_way(void)
{
	struct chime_pool *pool;

	lose_proc();
	pool = POOL(.core_workers = 1, .flags = CHIME_GROW_ON_BLOCK,
		    .backend = CHIME_BACKEND_FUTEX);
	other = POOL(.max_workers = 1, .queue_capacity = CHIME_ZERO, .on_full = CHIME_FULL_BLOCK,
		     .backend = CHIME_BACKEND_FUTEX);
	loop = POOL(.max_workers = CHIME_ZERO);
	stuck_group =
		accepted(chime_group_open(other, &(struct chime_group){ .flags = CHIME_KEEP }));
	stuck = SCHEDULE(other, gate_task, &gate, .flags = CHIME_KEEP, .group = stuck_group);
	EVENTUALLY(gate.arrived);
	for (int i = 0; i <= WAITS; i++)
		accepted(chime_submit(pool, wait_in_the_next_way, NULL));
	EVENTUALLY(waiters > WAITS);
	gate_open(&gate);
	ASSERT_EQ(chime_shutdown(other, 0), 0);
	ASSERT_EQ(chime_shutdown(loop, 0), 0);
	finish_pool(pool);
	finish_pool(other);
	finish_pool(loop);
}

Test(blocked_workers, one_that_waits_in_any_call_is_replaced_without_proc)
{
	in_child(wait_in_every_way);
}

static void block_unseen(void)
{
	struct chime_pool *pool;
	atomic_int queued = 0;

	lose_proc();
	pool = POOL(.core_workers = 2, .flags = CHIME_GROW_ON_BLOCK,
		    .backend = CHIME_BACKEND_FUTEX);
	occupy_workers(pool, &gate, 2);
	accepted(chime_submit(pool, count_run, &queued));
	run_on(pool, do_nothing, NULL, 50 * CHIME_MS);
	ASSERT_EQ(queued, 0);
	ASSERT_EQ(stats_of(pool).peak_workers, 3);
	gate_open(&gate);
	EVENTUALLY(queued);
	finish_pool(pool);
}

Test(blocked_workers, any_other_counts_as_computing_there_and_timers_still_run)
{
	in_child(block_unseen);
}

static void run_out_of_descriptors(void)
{
	struct chime_pool *pool = POOL(.core_workers = 2, .flags = CHIME_GROW_ON_BLOCK);
	struct rlimit usual;

	ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
	ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, usual.rlim_max }), 0);
	occupy_workers(pool, &gate, 2);
	run_on(pool, do_nothing, NULL, CHIME_MS);
	gate_open(&gate);
	ASSERT_EQ(chime_wait_idle(pool, PATIENCE), 0);
	ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
	gate.open = false;
	occupy_workers(pool, &gate, 6);
	gate_open(&gate);
	finish_pool(pool);
}

Test(blocked_workers, workers_that_started_when_no_file_could_be_opened_are_replaced_later)
{
	in_child(run_out_of_descriptors);
}

/* ---- A filter that was written for 0.2.0, and kills ---------------------- */

static void allow_only_the_calls_of_0_2_0(void)
{
	static const char *const calls[] = {
		"futex",
		"restart_syscall",
		"clock_gettime",
		"sched_yield",
		"sched_getaffinity",
		"rt_sigprocmask",
		"getrandom",
		"mmap",
		"munmap",
		"mremap",
		"mprotect",
		"madvise",
		"mlock2",
		"brk",
		"openat",
		"read",
		"close",
		"lseek",
		"fstat",
		"newfstatat",
		"access",
		"faccessat",
		"membarrier",
		"poll",
		"ppoll",
		"clone",
		"clone3",
		"exit",
		"set_robust_list",
		"rseq",
		"rt_sigaction",
		"prctl",
		"sched_getscheduler",
		"sched_getparam",
		"getpriority",
		"io_uring_setup",
		"io_uring_register",
		"io_uring_enter",
		/* The test's own. */
		"exit_group",
		"clock_nanosleep",
	};
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);

	for (int i = 0; i < COUNT_OF(calls); i++)
		ASSERT_EQ(seccomp_rule_add(filter, SCMP_ACT_ALLOW,
					   seccomp_syscall_resolve_name(calls[i]), 0),
			  0);
	load_filter(filter);
}

static void open_gate(void *hooked)
{
	gate_open(hooked);
}

static int block_with_a_hook(void *hooked)
{
	chime_on_stop(open_gate, hooked);
	return gate_task(hooked);
}

static int descend(void *pool)
{
	const chime_id id =
		waiters++ < 2000 ? TRY_SCHEDULE(pool, descend, pool, .flags = CHIME_KEEP) : 0;

	return id ? chime_wait(pool, id, CHIME_FOREVER, NULL) : 0;
}

static void block_within_the_old_table(void)
{
	struct gate hooked = { 0 }, computing = { 0 };
	struct chime_pool *pool;
	chime_id group, member;
	int core;

	allow_only_the_calls_of_0_2_0();
	pool = POOL(.keep_alive = CHIME_MS);
	core = config_of(pool).core_workers;
	group = accepted(chime_group_open(pool, NULL));
	member = SCHEDULE(pool, block_with_a_hook, &hooked, .group = group, .name = "hooked");
	occupy_workers(pool, &gate, core + 1);
	ASSERT_EQ(run_on(pool, descend, pool, 0), CHIME_COMPLETED);
	for (int i = 0; i < core; i++)
		accepted(chime_submit(pool, busy_gate_task, &computing));
	EVENTUALLY(computing.arrived == core && hooked.arrived);
	run_on(pool, do_nothing, NULL, CHIME_MS);
	ASSERT_THAT(status_of(pool, member).thread, >, 0);
	ASSERT_EQ(chime_reset(pool, group, CHIME_MS), 0);
	EVENTUALLY(hooked.open);
	gate_open(&computing);
	gate_open(&gate);
	EVENTUALLY((int)stats_of(pool).workers == core);
	finish_pool(pool);
	/* Not a return, after which a coverage build writes its files. */
	_exit(0);
}

Test(blocked_workers, a_default_pool_keeps_to_the_table_of_0_2_0, .init = skip_if_sanitized)
{
	in_child(block_within_the_old_table);
}

/* ---- fork() --------------------------------------------------------------- */

static void count_stall(void *stalls, chime_id id)
{
	(void)id;
	count_run(stalls);
}

static struct chime_pool *make_a_pool_with_a_monitor(atomic_int *stalls)
{
	struct chime_pool *pool =
		POOL(.core_workers = 1, .flags = CHIME_GROW_ON_BLOCK, .on_stall = count_stall,
		     .context = stalls, .stall_after = 1);

	occupy_workers(pool, &gate, 3);
	EVENTUALLY(*stalls >= 3);
	return pool;
}

static void find_only_the_childs_own_pool_working(void)
{
	atomic_int stalls = 0;
	struct chime_pool *pool;

	ASSERT_EQ(chime_dump(other, STDERR_FILENO), -ECHILD);
	ASSERT_EQ(chime_destroy(other), -ECHILD);
	pool = make_a_pool_with_a_monitor(&stalls);
	gate_open(&gate);
	finish_pool(pool);
}

Test(blocked_workers, a_child_is_refused_the_parents_pool_and_has_its_own_monitor,
     .init = skip_if_sanitized)
{
	atomic_int stalls = 0;

	other = make_a_pool_with_a_monitor(&stalls);
	in_child(find_only_the_childs_own_pool_working);
	occupy_workers(other, &gate, 2);
	gate_open(&gate);
	finish_pool(other);
}

/* In the child it uses each call that would tell the monitor or the other workers something. */
static int fork_in_a_member(void *unused)
{
	const chime_id group = chime_self_group();
	const pid_t child = fork();

	(void)unused;
	if (!child)
		_exit(chime_self_group() != group || chime_time_left() > HOUR ||
		      chime_stop_reason() || chime_sleep(CHIME_MS) ||
		      chime_on_stop(open_gate, &gate) != -ECHILD);
	return child;
}

Test(blocked_workers, a_child_of_a_task_can_sleep_and_ask_about_its_run)
{
	struct chime_pool *pool = make_pool(NULL);
	const chime_id group =
		accepted(chime_group_open(pool, &(struct chime_group){ .timeout = HOUR }));
	int child = 0;

	occupy_workers(pool, &gate, config_of(pool).core_workers);
	ASSERT_EQ(chime_wait(pool,
			     SCHEDULE(pool, fork_in_a_member, .group = group, .flags = CHIME_KEEP),
			     PATIENCE, &child),
		  CHIME_COMPLETED);
	await_child(child);
	gate_open(&gate);
	finish_pool(pool);
}
