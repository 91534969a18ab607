/* SPDX-License-Identifier: MIT */
/* What one task may cost the threads that have nothing to do with it: sleeps, and starts. */
#include "behaviour.h"

#include <sys/resource.h>

SUITE(bystanders);

#define WAITERS 600

static struct chime_pool *pool;
static struct gate start_line;

/* [test] set beforehand   [waiter] read once it has been joined */
static struct waiter {
	pthread_t thread; /* [test] */
	chime_id id;	  /* [test] */
	long sleeps;	  /* [waiter] */
	int end;	  /* [waiter] */
} waiters[WAITERS];

static long sleeps_so_far(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

static void *wait_for_own_task(void *arg)
{
	struct waiter *waiter = arg;

	/* What a thread sets up in its first call may have it wait for the others. */
	chime_wait(pool, waiter->id, 0, NULL);
	gate_pass(&start_line);
	waiter->sleeps = -sleeps_so_far();
	waiter->end = chime_wait(pool, waiter->id, CHIME_FOREVER, NULL);
	waiter->sleeps += sleeps_so_far();
	return NULL;
}

Test(bystanders, the_end_of_a_task_wakes_hardly_any_thread_that_waits_for_another)
{
	long sleeps = 0;

	pool = bare_pool();
	for (int i = 0; i < WAITERS; i++) {
		waiters[i].id =
			SCHEDULE(pool, .run = do_nothing, .delay = i + 1, .flags = CHIME_KEEP);
		waiters[i].thread = start_thread(wait_for_own_task, &waiters[i]);
	}
	EVENTUALLY(start_line.arrived == WAITERS);
	gate_open(&start_line);
	await_quiet();
	for (int i = 0; i < WAITERS; i++) {
		advance(pool, 1);
		join_thread(waiters[i].thread);
		ASSERT_EQ(waiters[i].end, CHIME_COMPLETED);
		sleeps += waiters[i].sleeps;
	}
	ASSERT_THAT(sleeps, <, 2 * WAITERS);
	finish_pool(pool);
}

#define MOST_WORKERS 4
#define PERIODS 25

/* Each period is many keep-alives long. The far timer is what the spare is started for. */
static void assert_the_spare_stays(int32_t core_workers, uint32_t flags)
{
	struct tally tally = { 0 };
	atomic_int runs = 0;
	chime_id far, periodic;

	pool = POOL(TALLIED(&tally), .core_workers = core_workers, .max_workers = MOST_WORKERS,
		    .keep_alive = 200 * CHIME_US, .flags = flags);
	far = accepted(chime_after(pool, HOUR, do_nothing, NULL));
	periodic = accepted(chime_every(pool, 4 * CHIME_MS, count_run, &runs));
	EVENTUALLY(runs >= PERIODS);
	/* A spare that is slow to start can have another started beside it, now and then. */
	ASSERT_THAT(tally.starts, <=, PERIODS / 3);
	ASSERT_THAT(stats_of(pool).workers, >=, 2);

	ASSERT_THAT(chime_cancel_sync(pool, periodic), >=, 0);
	ASSERT_EQ(chime_cancel(pool, far), 0);
	EVENTUALLY(stats_of(pool).workers == (core_workers == 1));
	finish_pool(pool);
}

Test(bystanders, a_spare_worker_stays_from_period_to_period_and_goes_with_the_last_timer)
{
	assert_the_spare_stays(1, 0);
	assert_the_spare_stays(CHIME_ZERO, 0);
	assert_the_spare_stays(1, CHIME_QUEUE_FIRST);
}
