// SPDX-License-Identifier: MIT
// oneTBB. Tasks go to one task_group, which is faster than task_arena::enqueue().
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/parallel_invoke.h>
#include <oneapi/tbb/task_group.h>

#include "peer.h"

static tbb::task_group *group;

// As is usual in oneTBB, the main thread counts as one of the workers, and works while it waits.
static void start(int workers)
{
	static tbb::global_control limit(tbb::global_control::max_allowed_parallelism, workers);

	group = new tbb::task_group;
}

static void submit(void *timer)
{
	group->run([timer] { fired(timer); });
}

static void spawn(intptr_t levels)
{
	group->run([levels] { spawned(levels); });
}

static void help()
{
	group->wait();
}

static void enter(void (*work)(), bool)
{
	work();
}

static int64_t fib(int n)
{
	int64_t first, second;

	if (n < 2)
		return n;
	tbb::parallel_invoke([&] { first = fib(n - 1); }, [&] { second = fib(n - 2); });
	return first + second;
}

static int64_t flat(int forks)
{
	alignas(128) int64_t first = 0, second = 0;

	for (int i = 0; i < forks; i++)
		tbb::parallel_invoke([&] { first++; }, [&] { second++; });
	return first + second;
}

static void fork_join(int (*half)(void *), void *first, void *second)
{
	tbb::parallel_invoke([=] { half(first); }, [=] { half(second); });
}

static void parallel_for(size_t count, bool)
{
	tbb::parallel_for(size_t{ 0 }, count, [](size_t i) { run_item(i); });
}

static const struct forker forker = { enter, fib, flat, fork_join, parallel_for };

static void stop()
{
	delete group;
}

const struct peer peer = {
	.start = start,
	.stop = stop,
	.timer_size = 1,
	.submit = submit,
	.spawn = spawn,
	.help = help,
	.forker = &forker,
};
