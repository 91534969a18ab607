/* SPDX-License-Identifier: MIT */
/* As scenarios.c, for fork and join: no shortage loses a piece, and a fork asks for nothing. */
#include "tally.h"

TestSuite(faults_in_forks, .timeout = TEST_SECONDS, .fini = name_the_fault);

#define RANGES 16

static struct chime_pool *pool;
static atomic_int leaves; /* [any] */

static int nap_and_count(void *unused)
{
	(void)unused;
	pause_for(20 * CHIME_US);
	return count_run(&leaves);
}

static int fork_in_range(void *unused, size_t from, size_t to)
{
	int result = 0;

	for (; from < to && !result; from++)
		result = chime_fork_join(pool, nap_and_count, unused, nap_and_count, unused);
	return result;
}

static int loop_over_forks(void *unused)
{
	leaves = 0;
	return chime_parallel_for(pool, RANGES, fork_in_range, unused) || leaves != 2 * RANGES;
}

static void fork_in_a_shortage(void)
{
	pool = TRY_POOL(.core_workers = 2);
	if (!pool)
		return;
	ASSERT_EQ(loop_over_forks(NULL), 0);
	await_one_run(recover(pool));
	settle(pool);
}

Test(faults_in_forks, the_caller_does_what_no_worker_can)
{
	fail_each_request(fork_in_a_shortage);
}

static int requests_of_a_loop(void)
{
	const int before = count_requests();

	ASSERT_EQ(loop_over_forks(NULL), 0);
	return count_requests() - before;
}

/*
 * Until the pool has all its threads, and each has a record and has slept once, those ask for some.
 */
static void fork_on_started_workers(void)
{
	pool = TRY_POOL(.core_workers = 2, .max_workers = 2, .flags = CHIME_PRESTART);
	if (!pool)
		return;
	EVENTUALLY(!requests_of_a_loop() || fault_has_struck());
	settle(pool);
}

Test(faults_in_forks, a_fork_asks_for_nothing)
{
	fail_each_request(fork_on_started_workers);
}
