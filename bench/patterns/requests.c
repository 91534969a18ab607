/* SPDX-License-Identifier: MIT */
/* One request at a time: a task that the main thread waits for before it sends the next. */
#include "patterns.h"

#define WARM_UP 100 /* requests */

static int run_and_wait(chime_fn run)
{
	struct chime_task task = { .run = run, .flags = CHIME_KEEP };
	chime_id id = accepted(chime_schedule(pool, &task));
	int result;

	require(chime_wait(pool, id, CHIME_FOREVER, &result) == CHIME_COMPLETED,
		"a task did not complete");
	chime_release(pool, id);
	return result;
}

static int fork_and_wait(void *arg)
{
	(void)arg;
	return run_and_wait(count_run);
}

static void send_requests(int count, chime_fn request, struct histogram *round_trips)
{
	for (int i = 0; i < count; i++) {
		int64_t began = now_ns();

		run_and_wait(request);
		histogram_add(round_trips, now_ns() - began);
	}
}

/* The pool has one worker, as a second would hide any time for which the first is deaf. */
static void measure(int count, chime_fn request)
{
	static struct histogram warm_up, round_trips;

	recreate_pool((struct chime_config){ .core_workers = 1 });
	send_requests(WARM_UP, request, &warm_up);
	send_requests(count, request, &round_trips);
	require(callbacks_total() == WARM_UP + count, "the wrong number of tasks ran");
	report("mean_ns", (double)round_trips.sum / count);
	histogram_report(&round_trips);
}

void plain_requests(int count)
{
	measure(count, count_run);
}

void forking_requests(int count)
{
	measure(count, fork_and_wait);
}
