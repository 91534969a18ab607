/* SPDX-License-Identifier: MIT */
/* The usable CPUs follow the affinity mask. */
#include "support/process.h"
#include "sys/cpus.h"

#include <sched.h>

SUITE(affinity);

int __real_sched_getaffinity(pid_t pid, size_t size, cpu_set_t *mask);
int __wrap_sched_getaffinity(pid_t pid, size_t size, cpu_set_t *mask);

/* If not zero, the kernel seems to have this many CPUs, of which the last five are ours. */
static size_t pretended_cpus;

int __wrap_sched_getaffinity(pid_t pid, size_t size, cpu_set_t *mask)
{
	if (!pretended_cpus)
		return __real_sched_getaffinity(pid, size, mask);
	if (size < CPU_ALLOC_SIZE(pretended_cpus)) {
		errno = EINVAL;
		return -1;
	}
	CPU_ZERO_S(size, mask);
	for (size_t cpu = pretended_cpus - 5; cpu < pretended_cpus; cpu++)
		CPU_SET_S(cpu, size, mask);
	return 0;
}

Test(affinity, a_mask_may_be_wider_than_cpu_set_t)
{
	const int expected = cpus_quota("") < 5 ? (int)cpus_quota("") : 5;

	pretended_cpus = 8192;
	ASSERT_EQ(cpus_usable(), expected);
	ASSERT_EQ(default_workers(), expected < 2 ? 2 : expected);
}

Test(affinity, a_mask_that_cannot_be_read_leaves_some_cpus)
{
	pretended_cpus = (size_t)1 << 31;
	ASSERT_THAT(cpus_usable(), >=, 1);
	ASSERT_THAT(default_workers(), >=, 2);
}

static void keep_to_one_cpu(void)
{
	const int cpu = sched_getcpu();
	cpu_set_t *mask = CPU_ALLOC(cpu + 1);

	CPU_ZERO_S(CPU_ALLOC_SIZE(cpu + 1), mask);
	CPU_SET_S(cpu, CPU_ALLOC_SIZE(cpu + 1), mask);
	ASSERT_EQ(sched_setaffinity(0, CPU_ALLOC_SIZE(cpu + 1), mask), 0);
	CPU_FREE(mask);
}

Test(affinity, one_cpu_still_gets_two_workers)
{
	keep_to_one_cpu();
	ASSERT_EQ(cpus_usable(), 1);
	ASSERT_EQ(default_workers(), 2);
}

static atomic_int runs, cancelled;

static void *produce(void *pool)
{
	for (int i = 0; i < 10000; i++) {
		const chime_id id = chime_after(pool, i % 100 * CHIME_US, count_run, &runs);

		chime_submit(pool, count_run, &runs);
		if (i % 2)
			cancelled += chime_cancel_sync(pool, id) == 0;
	}
	return NULL;
}

/* Whoever spins here takes the CPU from the thread that it waits for. */
Test(affinity, many_threads_make_progress_on_one_cpu)
{
	struct chime_pool *pool;
	pthread_t threads[4];

	keep_to_one_cpu();
	pool = POOL(.core_workers = 4, .spin = 50 * CHIME_US);
	for (int i = 0; i < COUNT_OF(threads); i++)
		threads[i] = start_thread(produce, pool);
	for (int i = 0; i < COUNT_OF(threads); i++)
		join_thread(threads[i]);
	EVENTUALLY(runs + cancelled == COUNT_OF(threads) * 20000);
	finish_pool(pool);
}
