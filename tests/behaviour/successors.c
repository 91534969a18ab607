/* SPDX-License-Identifier: MIT */
/* The rules hold along a chain of tasks, where a worker takes each one's successor with no lock. */
#include "behaviour.h"

SUITE(successors);

#define LINKS 50000

/* [test] set before the first link   [any] any thread */
static struct {
	struct chime_pool *pool; /* [test] */
	int64_t length;		 /* [test] */
	struct gate *gate;	 /* [test] optional: holds a link after it has submitted the next */
	_Atomic int64_t runs;	 /* [any] */
	_Atomic int64_t ends;	 /* [any] */
	_Atomic int64_t cancelled; /* [any] */
	_Atomic chime_id latest;   /* [any] */
	atomic_bool is_over;	   /* [any] */
} chain;

static int run_link(void *arg);

static void end_link(void *arg, chime_id id, enum chime_state end, int result)
{
	(void)arg, (void)id, (void)result;
	chain.cancelled += end == CHIME_CANCELLED;
	chain.ends++;
}

static void submit_link(void)
{
	chain.latest = TRY_SCHEDULE(chain.pool, .run = run_link, .done = end_link);
}

static int run_link(void *arg)
{
	int64_t number = ++chain.runs;

	(void)arg;
	if (number < chain.length && !chain.is_over)
		submit_link();
	if (chain.gate && number == LINKS / 2)
		gate_pass(chain.gate);
	return 0;
}

static void start_chain(int64_t length)
{
	chain.length = length;
	submit_link();
}

static void finish_chain(void)
{
	chain.is_over = true;
	ASSERT_EQ(chime_wait_idle(chain.pool, PATIENCE), 0);
	ASSERT_EQ(chain.ends, chain.runs + chain.cancelled);
	finish_pool(chain.pool);
}

Test(successors, each_runs_once)
{
	chain.pool = POOL(.max_workers = 2);
	start_chain(LINKS);
	EVENTUALLY(chain.ends == LINKS);
	ASSERT_EQ(stats_of(chain.pool).completed, LINKS);
	ASSERT_EQ(stats_of(chain.pool).queued, 0);
	finish_chain();
}

Test(successors, another_worker_takes_that_of_a_stuck_task)
{
	struct gate gate = { 0 };

	chain.pool = POOL(.max_workers = 2);
	chain.gate = &gate;
	start_chain(LINKS);
	EVENTUALLY(chain.runs == LINKS);
	gate_open(&gate);
	finish_chain();
}

Test(successors, an_endless_chain_starves_no_task_and_no_timer)
{
	struct gate gate = { 0 };
	atomic_int runs = 0;

	chain.pool = POOL(.max_workers = 2);
	occupy_workers(chain.pool, &gate, 1);
	start_chain(INT64_MAX);
	EVENTUALLY(chain.runs > LINKS);
	accepted(chime_submit(chain.pool, count_run, &runs));
	EVENTUALLY(runs == 1);
	accepted(chime_after(chain.pool, CHIME_US, count_run, &runs));
	EVENTUALLY(runs == 2);
	SCHEDULE(chain.pool, .run = count_run, .arg = &runs, .priority = 1);
	EVENTUALLY(runs == 3);
	gate_open(&gate);
	finish_chain();
}

Test(successors, one_that_is_cancelled_never_runs)
{
	int64_t granted = 0;

	chain.pool = POOL(.max_workers = 2);
	start_chain(INT64_MAX);
	for (int i = 0; i < 4 * LINKS; i++) {
		if (chime_cancel(chain.pool, chain.latest) == 0) {
			granted++;
			submit_link();
		}
	}
	ASSERT_EQ(chain.cancelled, granted);
	finish_chain();
}

Test(successors, a_shutdown_ends_an_endless_chain)
{
	chain.pool = POOL(.max_workers = 2);
	start_chain(INT64_MAX);
	EVENTUALLY(chain.runs > LINKS);
	ASSERT_EQ(chime_shutdown(chain.pool, 0), 0);
	ASSERT_EQ(chime_await_termination(chain.pool, PATIENCE), 0);
	finish_chain();
}
