/* SPDX-License-Identifier: MIT */
/*
 * A timer that arms the next, or a task that submits the next. The chain runs twice: as a whole,
 * for the mean, and then with a reading of the clock in each link, for the tail.
 */
#include "patterns.h"

/* Only one link runs at a time, and the pool orders each after the one that scheduled it. */
static struct {
	bool timers, timing;
	int left;
	int64_t last; /* when the latest link that read the clock started */
	struct histogram links;
} chain;

static int run_link(void *arg);

static void schedule_link(void)
{
	accepted(chain.timers ? chime_after(pool, 1, run_link, NULL)
			      : chime_submit(pool, run_link, NULL));
}

static void note_time(void)
{
	int64_t now = now_ns();

	if (chain.timing)
		histogram_add(&chain.links, now - chain.last);
	chain.last = now;
}

static int run_link(void *arg)
{
	chain.left--;
	if (chain.timing || !chain.left)
		note_time();
	if (!chain.left)
		return count_run(arg);
	schedule_link();
	return 0;
}

/* Returns how long the chain took. */
static int64_t run_chain(int links, bool timing)
{
	int64_t runs = callbacks_total(), start = now_ns();

	chain.timing = timing;
	chain.left = links;
	chain.last = start;
	schedule_link();
	await_runs(runs + 1);
	return chain.last - start;
}

static void measure(int links, bool timers)
{
	chain.timers = timers;
	report("mean_ns", (double)run_chain(links, false) / links);
	run_chain(links, true);
	histogram_report(&chain.links);
}

void timer_chain(int links)
{
	measure(links, true);
}

void task_chain(int links)
{
	measure(links, false);
}
