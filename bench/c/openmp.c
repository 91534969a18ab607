/* SPDX-License-Identifier: MIT */
/*
 * OpenMP: tasks for forks, and `parallel for` for loops. It is linked to GNU's runtime or LLVM's.
 */
#include "peer.h"

#define CHUNKS_A_THREAD 32 /* of a skewed loop */

static int threads; /* the caller is one of them */

static void start(int workers)
{
	threads = workers;
}

/* Tasks need a team around them. A loop makes its own. */
static void enter(void (*work)(void), bool forks)
{
	if (!forks) {
		work();
		return;
	}
#pragma omp parallel num_threads(threads)
#pragma omp single
	work();
}

static int64_t fib(int n)
{
	int64_t first, second;

	if (n < 2)
		return n;
#pragma omp task shared(first)
	first = fib(n - 1);
	second = fib(n - 2);
#pragma omp taskwait
	return first + second;
}

static int64_t flat(int forks)
{
	_Alignas(128) int64_t first = 0, second = 0;

	for (int i = 0; i < forks; i++) {
#pragma omp task shared(first)
		first++;
		second++;
#pragma omp taskwait
	}
	return first + second;
}

static void fork_join(int (*half)(void *), void *first, void *second)
{
#pragma omp task
	half(first);
	half(second);
#pragma omp taskwait
}

static void static_for(size_t count)
{
#pragma omp parallel for num_threads(threads) schedule(static)
	for (size_t i = 0; i < count; i++)
		run_item(i);
}

static void dynamic_for(size_t count)
{
#pragma omp parallel for num_threads(threads)                                                      \
	schedule(dynamic, count / threads / CHUNKS_A_THREAD + 1)
	for (size_t i = 0; i < count; i++)
		run_item(i);
}

/* OpenMP leaves the schedule to its user, so it alone is told what the loop is like. */
static void parallel_for(size_t count, bool even)
{
	(even ? static_for : dynamic_for)(count);
}

static void stop(void)
{
}

static const struct forker forker = { enter, fib, flat, fork_join, parallel_for };

const struct peer peer = { .start = start, .stop = stop, .forker = &forker };
