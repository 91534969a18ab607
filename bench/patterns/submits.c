/* SPDX-License-Identifier: MIT */
/* One thread submits empty tasks, to a pool with no bound on its queue or with one. */
#include "patterns.h"

#define SMALL_QUEUE 1024

/* Returns the time a task, until the last has run. Each call is timed too, if there are @calls. */
static double submit_many(int count, struct histogram *calls)
{
	int64_t runs = callbacks_total(), start = now_ns();

	for (int i = 0; i < count; i++) {
		int64_t began = calls ? now_ns() : 0;

		accepted(chime_submit(pool, count_run, NULL));
		if (calls)
			histogram_add(calls, now_ns() - began);
	}
	await_runs(runs + count);
	return (double)(now_ns() - start) / count;
}

void unbounded_submit(int count)
{
	static struct histogram calls;

	submit_many(count, NULL); /* to warm up */
	report("mean_ns", submit_many(count, NULL));
	submit_many(count, &calls);
	histogram_report(&calls);
}

/* As in any server, the workers must keep an eye on the clock between the tasks. */
void submit_beside_timer(int count)
{
	accepted(chime_after(pool, 3600 * CHIME_SEC, count_run, NULL));
	unbounded_submit(count);
}

/* The queue has room for them all. */
void bounded_submit(int count)
{
	recreate_pool((struct chime_config){ .queue_capacity = count });
	unbounded_submit(count);
}

void blocking_submit(int count)
{
	recreate_pool((struct chime_config){ .queue_capacity = SMALL_QUEUE,
					     .on_full = CHIME_FULL_BLOCK });
	unbounded_submit(count);
}
