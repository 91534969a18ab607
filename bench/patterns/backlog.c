/* SPDX-License-Identifier: MIT */
/* Each task submits its successor, so no producer thread competes with the workers for a core. */
#include "backlog.h"

#include "patterns.h"

#define TASKS_A_WORKER 16
#define TASK_LENGTH US

static atomic_bool stopping;
static atomic_int tasks; /* queued or running */

static int work(void *arg)
{
	int64_t end = now_ns() + TASK_LENGTH;

	while (now_ns() < end)
		continue;
	if (atomic_load_explicit(&stopping, memory_order_relaxed))
		atomic_fetch_sub_explicit(&tasks, 1, memory_order_release);
	else
		accepted(chime_submit(pool, work, arg));
	return 0;
}

void backlog_start(void)
{
	int count = TASKS_A_WORKER * workers_wanted();

	atomic_store_explicit(&tasks, count, memory_order_relaxed);
	for (int i = 0; i < count; i++)
		accepted(chime_submit(pool, work, NULL));
}

void backlog_stop(void)
{
	int64_t limit = now_ns() + 20 * SEC;

	atomic_store_explicit(&stopping, true, memory_order_relaxed);
	for (; atomic_load_explicit(&tasks, memory_order_acquire); sleep_ns(MS))
		require(now_ns() < limit, "queued tasks are missing");
}
