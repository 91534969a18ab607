/* SPDX-License-Identifier: MIT */
/* Scheduling, cancelling and resetting take no lock, and for a far timer make no system call. */
#include "behaviour.h"

#include <signal.h>
#include <sys/prctl.h>

SUITE(progress);

/* Returns whether every call succeeded. */
static bool churn(struct chime_pool *pool, int count)
{
	bool sound = true;

	for (int i = 0; i < count; i++) {
		const chime_id id = chime_after(pool, 3 * HOUR, do_nothing, NULL);

		sound &= chime_reset(pool, id, 4 * HOUR) == 0;
		sound &= chime_reset(pool, id, 2 * HOUR) == 0;
		sound &= chime_cancel(pool, id) == 0;
	}
	return sound;
}

/* With one shard, its memory in hand, and its worker asleep until before any churned timer. */
static struct chime_pool *warm_pool(void)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .shards = 1);

	accepted(chime_after(pool, HOUR, do_nothing, NULL));
	ASSERT_EQ(churn(pool, 5000), true);
	await_quiet();
	return pool;
}

static volatile char dispatch = SYSCALL_DISPATCH_FILTER_ALLOW; /* the kernel reads it */
static volatile sig_atomic_t system_call = -1;

static void note_system_call(int signal, siginfo_t *info, void *context)
{
	(void)signal;
	(void)context;
	dispatch = SYSCALL_DISPATCH_FILTER_ALLOW;
	system_call = info->si_syscall;
}

/* Whether the kernel will now report this thread's system calls, and the clock needs none. */
static bool can_watch_system_calls(void)
{
	const struct sigaction action = { .sa_sigaction = note_system_call,
					  .sa_flags = SA_SIGINFO };

	ASSERT_EQ(sigaction(SIGSYS, &action, NULL), 0);
	if (prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, &dispatch))
		return false;
	dispatch = SYSCALL_DISPATCH_FILTER_BLOCK;
	real_now();
	dispatch = SYSCALL_DISPATCH_FILTER_ALLOW;
	return system_call == -1;
}

Test(progress, a_far_timer_costs_no_system_call)
{
	struct chime_pool *pool;
	bool sound;

	if (!can_watch_system_calls())
		cr_skip_test("needs syscall user dispatch, and a clock in the vDSO");
	pool = warm_pool();
	dispatch = SYSCALL_DISPATCH_FILTER_BLOCK;
	sound = churn(pool, 20000);
	dispatch = SYSCALL_DISPATCH_FILTER_ALLOW;
	ASSERT_EQ(system_call, -1);
	ASSERT_EQ(sound, true);
	finish_pool(pool);
}

static struct gate freezers[100];
static atomic_int freezes, laps;
static atomic_bool enough;

static void freeze(int signal)
{
	const int saved = errno;

	(void)signal;
	gate_pass(&freezers[freezes++]);
	errno = saved;
}

static void *churn_until_enough(void *pool)
{
	for (; !enough; laps++)
		churn(pool, 10);
	return NULL;
}

Test(progress, a_thread_frozen_inside_a_call_holds_up_no_other)
{
	const struct sigaction action = { .sa_handler = freeze };
	struct chime_pool *pool = warm_pool();
	const pthread_t other = start_thread(churn_until_enough, pool);

	ASSERT_EQ(sigaction(SIGUSR1, &action, NULL), 0);
	for (int i = 0; i < COUNT_OF(freezers); i++) {
		const int seen = laps;

		EVENTUALLY(laps > seen + 10);
		ASSERT_EQ(pthread_kill(other, SIGUSR1), 0);
		EVENTUALLY(freezers[i].arrived);
		ASSERT_EQ(churn(pool, 100), true);
		gate_open(&freezers[i]);
	}
	enough = true;
	join_thread(other);
	finish_pool(pool);
}
