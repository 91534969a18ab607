/* SPDX-License-Identifier: MIT */
/* Counts the system calls of a loop's turns, with a seccomp filter that traps them. */
#include "loops.h"

#include <seccomp.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#define TURNS 2000

SUITE(system_calls);

static struct bell_loop loop;
static struct chime_pool *other, *manual;
static chime_id timeout;

/* Set before the child starts. A turn returns whether all its calls gave the right answers. */
static bool (*turn)(void);
static bool with_descriptor;
static int calls_expected;

static atomic_int calls, last_call, good_turns; /* [any] */
static atomic_int filtered;			/* [any] once the turns are over: 1, or -1 */

static void count_call(int signal, siginfo_t *info, void *context)
{
	(void)signal, (void)context;
	calls++;
	last_call = info->si_syscall;
}

/* For this thread alone. Reading the clock is a system call only on a machine with a poor clock. */
static bool trap_calls(void)
{
	const int allowed[] = { SYS_rt_sigreturn, SYS_clock_gettime, SYS_ppoll };
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_TRAP);

	for (int i = 0; i < COUNT_OF(allowed); i++)
		seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
	return seccomp_load(filter) == 0;
}

/* The first turns get the pool its memory. The thread cannot exit, so it ends with the child. */
static void *take_turns(void *unused)
{
	bool is_trapping;

	timeout = chime_after(loop.pool, HOUR, do_nothing, NULL);
	for (int i = 0; i < TURNS; i++)
		turn();
	is_trapping = trap_calls();
	calls = 0;
	for (int i = 0; i < TURNS; i++)
		good_turns += turn();
	filtered = is_trapping ? 1 : -1;
	syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
	return unused;
}

static void count_in_child(void)
{
	const struct sigaction action = { .sa_sigaction = count_call, .sa_flags = SA_SIGINFO };

	ASSERT_EQ(sigaction(SIGSYS, &action, NULL), 0);
	OPEN_LOOP(&loop, 0);
	other = POOL(.max_workers = CHIME_ZERO);
	manual = POOL(.max_workers = CHIME_ZERO, .clock = CHIME_CLOCK_MANUAL);
	if (with_descriptor)
		ASSERT_THAT(chime_fd(loop.pool), >=, 0);
	start_thread(take_turns, NULL);
	EVENTUALLY(filtered);
	if (filtered < 0)
		skip_without("seccomp filters");
	if (!calls_expected)
		ASSERT_EQ(calls ? last_call : -1, -1);
	ASSERT_EQ(calls, calls_expected);
	ASSERT_EQ(good_turns, TURNS);
	ASSERT_EQ(loop.wakes, 0);
}

static void assert_calls(bool (*each_turn)(void), bool descriptor, int expected)
{
	skip_if_sanitized();
	turn = each_turn;
	with_descriptor = descriptor;
	calls_expected = expected;
	in_child(count_in_child);
}

static bool ask_for_parent(void)
{
	syscall(SYS_getppid);
	return true;
}

Test(system_calls, the_filter_counts_them)
{
	assert_calls(ask_for_parent, false, TURNS);
}

static bool be_quiet(void)
{
	return chime_before_wait(loop.pool) > 0 && chime_run(loop.pool, 0, 64) == 0;
}

Test(system_calls, a_quiet_turn_makes_none_either_way)
{
	assert_calls(be_quiet, false, 0);
	assert_calls(be_quiet, true, 0);
}

static bool answer_a_request(void)
{
	const chime_id deadline = chime_after(loop.pool, 2 * HOUR, do_nothing, NULL);

	return !chime_reset(loop.pool, timeout, HOUR) && !chime_cancel(loop.pool, deadline) &&
	       be_quiet();
}

Test(system_calls, nor_do_timeouts_that_are_armed_postponed_and_cancelled)
{
	assert_calls(answer_a_request, false, 0);
	assert_calls(answer_a_request, true, 0);
}

static bool be_busy(void)
{
	chime_submit(loop.pool, do_nothing, NULL);
	chime_after(loop.pool, 0, do_nothing, NULL);
	TRY_SCHEDULE(other, .run = do_nothing, .done_on = loop.pool);
	return chime_run(other, 0, 0) == 1 && chime_before_wait(loop.pool) == 0 &&
	       chime_run(loop.pool, 0, 64) == 3;
}

Test(system_calls, nor_does_a_busy_loop_with_no_descriptor)
{
	assert_calls(be_busy, false, 0);
}

#define BACKLOG 100

static bool work_off_a_backlog(void)
{
	atomic_int runs = 0;

	for (int i = 0; i < BACKLOG; i++)
		chime_submit(manual, count_run, &runs);
	return chime_advance(manual, 0) == 0 && runs == BACKLOG;
}

Test(system_calls, whoever_waits_for_a_quiet_pool_is_signalled_once_and_not_for_each_task)
{
	assert_calls(work_off_a_backlog, false, TURNS);
}
