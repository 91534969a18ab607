// SPDX-License-Identifier: MIT
// oneTBB: one task_group, which is faster than task_arena::enqueue().
#include <oneapi/tbb/global_control.h>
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
};
