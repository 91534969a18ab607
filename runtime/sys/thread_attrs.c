/* SPDX-License-Identifier: MIT */
#include "sys/thread_attrs.h"

#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define WEIGHT_OF_NICE_ZERO 20

static void read_affinity(struct affinity *affinity)
{
	memset(affinity, 0, sizeof(*affinity));
	sched_getaffinity(0, sizeof(*affinity), affinity->sets);
}

/* By syscall(): glibc's pthread_getschedparam() can be stale, and musl lacks the sched_ calls. */
static struct scheduling read_scheduling(void)
{
	struct sched_param param = { .sched_priority = -1 };

	syscall(SYS_sched_getparam, 0, &param);
	return (struct scheduling){ .policy = (int)syscall(SYS_sched_getscheduler, 0),
				    .priority = param.sched_priority,
				    .weight = (int)syscall(SYS_getpriority, PRIO_PROCESS, 0) };
}

/* A thread with SCHED_RESET_ON_FORK has asked that no new thread get its privileges. */
static struct scheduling inheritable(struct scheduling own)
{
	if (own.policy < 0 || !(own.policy & SCHED_RESET_ON_FORK))
		return own;
	own.policy &= ~SCHED_RESET_ON_FORK;
	if (own.policy != SCHED_OTHER && own.policy != SCHED_BATCH && own.policy != SCHED_IDLE)
		return (struct scheduling){ SCHED_OTHER, 0, WEIGHT_OF_NICE_ZERO };
	if (own.weight > WEIGHT_OF_NICE_ZERO)
		own.weight = WEIGHT_OF_NICE_ZERO;
	return own;
}

/* A profiler's signal that a busy worker blocks is charged to some other thread. */
static void block_all_but_profiling(sigset_t *blocked)
{
	const sigset_t own = *blocked;

	thread_fill_asynchronous(blocked);
	if (!sigismember(&own, SIGPROF))
		sigdelset(blocked, SIGPROF);
	if (!sigismember(&own, SIGVTALRM))
		sigdelset(blocked, SIGVTALRM);
}

void thread_attrs_capture(struct thread_attrs *attrs, bool keep_sigmask)
{
	read_affinity(&attrs->affinity);
	attrs->scheduling = inheritable(read_scheduling());
	pthread_sigmask(SIG_BLOCK, NULL, &attrs->blocked);
	if (!keep_sigmask)
		block_all_but_profiling(&attrs->blocked);
}

/* Not left to the new thread, which a pinned and busy starter could keep from running at all. */
void thread_attrs_give(const struct thread_attrs *attrs, pthread_t thread)
{
	struct affinity inherited;

	read_affinity(&inherited);
	if (memcmp(&inherited, &attrs->affinity, sizeof(inherited)) != 0)
		pthread_setaffinity_np(thread, sizeof(attrs->affinity), attrs->affinity.sets);
}

/* Policy and nice value are set apart, as the kernel may allow one and refuse the other. */
void thread_attrs_adopt(const struct thread_attrs *attrs)
{
	const struct scheduling inherited = read_scheduling(), wanted = attrs->scheduling;

	if (wanted.policy >= 0 &&
	    (wanted.policy != inherited.policy || wanted.priority != inherited.priority))
		pthread_setschedparam(pthread_self(), wanted.policy,
				      &(struct sched_param){ .sched_priority = wanted.priority });
	if (wanted.weight > 0 && wanted.weight != inherited.weight)
		setpriority(PRIO_PROCESS, 0, WEIGHT_OF_NICE_ZERO - wanted.weight);
	pthread_sigmask(SIG_SETMASK, &attrs->blocked, NULL);
}
