/* SPDX-License-Identifier: MIT */
/* chime_parallel_for(): its ranges, its ends, and the pool's other work meanwhile. */
#include "pieces.h"

#include <string.h>

SUITE(parallel_for);

#define ITEMS 100000

static char marks[ITEMS + 1]; /* each by the range that has it */

static int mark_range(void *count, size_t from, size_t to)
{
	if (from >= to || to > *(size_t *)count)
		return -ERANGE;
	for (; from < to; from++)
		marks[from]++;
	return 1;
}

Test(parallel_for, ranges_cover_each_item_once)
{
	const int32_t sizes[] = { CHIME_ZERO, 1, 4, 0 };
	size_t counts[] = { 0, 1, 2, 3, 7, 64, 1001, ITEMS };

	for (int i = 0; i < COUNT_OF(sizes); i++) {
		struct chime_pool *pool = POOL(.max_workers = sizes[i], .core_workers = sizes[i]);

		for (int j = 0; j < COUNT_OF(counts); j++) {
			memset(marks, 0, sizeof(marks));
			ASSERT_EQ(chime_parallel_for(pool, counts[j], mark_range, &counts[j]), 0);
			ASSERT_EQ(strspn(marks, "\1"), counts[j]);
		}
		finish_pool(pool);
	}
}

struct sums {
	_Atomic size_t lengths, squares; /* [any] over all ranges, which telescope if they fit */
};

static int sum_range(void *arg, size_t from, size_t to)
{
	struct sums *sums = arg;

	sums->lengths += to - from;
	sums->squares += to * to - from * from;
	return from < to ? 0 : -ERANGE;
}

Test(parallel_for, the_largest_counts_do_not_wrap)
{
	const size_t counts[] = { SIZE_MAX, SIZE_MAX - 1, SIZE_MAX / 2 + 1, UINT32_MAX };

	for (int i = 0; i < 2 * COUNT_OF(counts); i++) {
		struct chime_pool *pool = i % 2 ? WORKERS(3) : bare_pool();
		struct sums sums = { 0 };

		ASSERT_EQ(chime_parallel_for(pool, counts[i / 2], sum_range, &sums), 0);
		ASSERT_EQ(sums.lengths, counts[i / 2]);
		ASSERT_EQ(sums.squares, counts[i / 2] * counts[i / 2]);
		finish_pool(pool);
	}
}

/* A loop that only a failure or a stop can end. */
struct endless {
	struct chime_pool *pool;
	int result;
	struct overlap overlap;
	atomic_int fails;      /* [any] the next call takes this as its result */
	atomic_int late_calls; /* [any] on a thread that had failed, or had seen the stop */
	atomic_int threads;    /* [any] that have made a call */
};

static _Thread_local const struct endless *joined, *ended;

static int spin_on(void *arg, size_t from, size_t to)
{
	struct endless *loop = arg;
	const int result = atomic_exchange(&loop->fails, 0);

	overlap_enter(&loop->overlap);
	loop->threads += joined != loop;
	joined = loop;
	loop->late_calls += ended == loop;
	spin_for((int64_t)(to - from) * 10 * CHIME_US);
	if (result || chime_stop_requested())
		ended = loop;
	overlap_leave(&loop->overlap);
	return result;
}

static int loop_endlessly(void *arg)
{
	struct endless *loop = arg;

	loop->result = chime_parallel_for(loop->pool, SIZE_MAX, spin_on, loop);
	return loop->overlap.inside + loop->late_calls ? -1 : 0;
}

static void *loop_on_thread(void *loop)
{
	loop_endlessly(loop);
	return NULL;
}

static void await_threads(struct endless *loop, int count)
{
	EVENTUALLY(loop->threads >= count);
}

static void assert_loop_ends(struct endless *loop, chime_id id, int result)
{
	ASSERT_EQ(chime_wait(loop->pool, id, PATIENCE, NULL), CHIME_COMPLETED);
	ASSERT_EQ(loop->result, result);
}

Test(parallel_for, a_failure_ends_it_once_the_calls_in_progress_have_returned)
{
	for (int workers = 1; workers <= 3; workers++) {
		struct endless loop = { .pool = WORKERS(workers) };
		const chime_id id = SCHEDULE(loop.pool, loop_endlessly, &loop, .flags = CHIME_KEEP);

		await_threads(&loop, workers);
		loop.fails = -EIO;
		assert_loop_ends(&loop, id, -EIO);
		finish_pool(loop.pool);
	}
}

Test(parallel_for, a_cancel_a_timeout_or_a_shutdown_stops_it)
{
	const int reasons[] = { -ECANCELED, -ETIMEDOUT, -ESHUTDOWN };

	for (int i = 0; i < 6; i++) {
		struct endless loop = { .pool = WORKERS(1 + i / 3) };
		const chime_id group = GROUP(loop.pool, .timeout = HOUR);
		const chime_id id = SCHEDULE(loop.pool, loop_endlessly, &loop, .group = group,
					     .flags = CHIME_KEEP);

		await_threads(&loop, 1 + i / 3);
		if (i % 3 == 0)
			ASSERT_EQ(chime_cancel(loop.pool, id), -EBUSY);
		else if (i % 3 == 1)
			ASSERT_EQ(chime_reset(loop.pool, group, CHIME_MS), 0);
		else
			ASSERT_EQ(chime_shutdown_now(loop.pool, NULL, NULL), 0);
		assert_loop_ends(&loop, id, reasons[i % 3]);
		finish_groups(loop.pool);
	}
}

static int time_out_and_loop(void *arg)
{
	struct endless *loop = arg;

	chime_reset(loop->pool, chime_self_group(), CHIME_MS);
	return loop_endlessly(loop);
}

Test(parallel_for, a_timeout_stops_it_on_a_loop)
{
	struct endless loop = { .pool = POOL(.max_workers = CHIME_ZERO) };
	const chime_id id = SCHEDULE(loop.pool, time_out_and_loop, &loop, .flags = CHIME_KEEP,
				     .group = GROUP(loop.pool, .flags = 0));

	ASSERT_THAT(chime_run(loop.pool, 0, 1), >, 0);
	assert_loop_ends(&loop, id, -ETIMEDOUT);
	finish_groups(loop.pool);
}

static int stop_and_loop(void *arg)
{
	struct endless *loop = arg;

	chime_cancel(loop->pool, chime_self());
	return chime_parallel_for(loop->pool, 0, spin_on, loop) ? -1 : loop_endlessly(loop);
}

Test(parallel_for, it_starts_nothing_for_a_task_that_has_been_asked_to_stop)
{
	struct endless loop = { .pool = WORKERS(2) };

	ASSERT_EQ(result_of_task(loop.pool, stop_and_loop, &loop), 0);
	ASSERT_EQ(loop.result, -ECANCELED);
	ASSERT_EQ(loop.overlap.entries, 0);
	finish_pool(loop.pool);
}

/* ---- The pool meanwhile ---- */

static void assert_tasks_run(struct chime_pool *pool)
{
	struct record queued = { 0 }, timer = { 0 };

	SCHEDULE(pool, RECORDED(&queued), .priority = CHIME_PRIORITY_MIN);
	AWAIT_END(&queued, CHIME_COMPLETED, 1);
	SCHEDULE(pool, RECORDED(&timer), .delay = CHIME_MS);
	AWAIT_END(&timer, CHIME_COMPLETED, 1);
}

static int forget_the_loop(void *unused)
{
	(void)unused;
	joined = NULL;
	return 0;
}

Test(parallel_for, the_only_worker_leaves_it_for_a_task_or_a_timer_and_comes_back)
{
	for (uint32_t capacity = 0; capacity < 2; capacity++) {
		struct endless loop = { .pool = POOL(.max_workers = 1,
						     .queue_capacity = capacity) };
		const pthread_t thread = start_thread(loop_on_thread, &loop);

		await_threads(&loop, 2);
		assert_tasks_run(loop.pool);
		accepted(chime_submit(loop.pool, forget_the_loop, NULL));
		await_threads(&loop, 3);
		loop.fails = -EIO;
		join_thread(thread);
		ASSERT_EQ(loop.result, -EIO);
		finish_pool(loop.pool);
	}
}

static int loop_in_range(void *loop, size_t from, size_t to)
{
	(void)from, (void)to;
	return chime_parallel_for(((struct endless *)loop)->pool, SIZE_MAX, spin_on, loop);
}

static int loop_in_a_loop(void *arg)
{
	struct endless *loop = arg;

	loop->result = chime_parallel_for(loop->pool, SIZE_MAX, loop_in_range, loop);
	return 0;
}

Test(parallel_for, a_default_pools_timers_run_while_every_worker_is_in_an_inner_loop)
{
	struct endless loop = { .pool = make_pool(NULL) };
	const chime_id id = SCHEDULE(loop.pool, loop_in_a_loop, &loop, .flags = CHIME_KEEP);
	struct record timer = { 0 };

	await_threads(&loop, config_of(loop.pool).core_workers);
	for (int runs = 1; runs <= 3; runs++) {
		SCHEDULE(loop.pool, record_run, &timer, .delay = CHIME_MS);
		EVENTUALLY(timer.runs == runs);
	}
	ASSERT_EQ(chime_cancel(loop.pool, id), -EBUSY);
	assert_loop_ends(&loop, id, -ECANCELED);
	finish_pool(loop.pool);
}

Test(parallel_for, workers_leave_it_and_join_it_as_the_pool_is_resized)
{
	struct endless loop = { .pool = WORKERS(3) };
	const pthread_t thread = start_thread(loop_on_thread, &loop);

	await_threads(&loop, 4);
	ASSERT_EQ(chime_resize(loop.pool, 1, 1), 0);
	EVENTUALLY(stats_of(loop.pool).workers == 1);
	ASSERT_EQ(chime_resize(loop.pool, 2, 2), 0);
	ASSERT_THAT(chime_prestart(loop.pool, 1), >=, 0);
	await_threads(&loop, 5);
	loop.fails = -EIO;
	join_thread(thread);
	ASSERT_EQ(loop.result, -EIO);
	finish_pool(loop.pool);
}

Test(parallel_for, an_outsiders_loop_keeps_no_pool_from_terminating)
{
	struct endless loop = { .pool = WORKERS(2) };
	const pthread_t thread = start_thread(loop_on_thread, &loop);

	await_threads(&loop, 3);
	ASSERT_EQ(chime_shutdown_now(loop.pool, NULL, NULL), 0);
	ASSERT_EQ(chime_await_termination(loop.pool, PATIENCE), 0);
	loop.fails = -EIO;
	join_thread(thread);
	ASSERT_EQ(loop.result, -EIO);
	finish_pool(loop.pool);
}

struct upheaval {
	struct chime_pool *pool;
	int kind;
	atomic_int items; /* [any] */
};

static int upset_the_pool(void *arg)
{
	struct upheaval *upheaval = arg;
	const int item = ++upheaval->items;

	spin_for(2 * CHIME_US);
	if (upheaval->kind == 0 && item % 100 == 0)
		return chime_resize(upheaval->pool, item / 100 % 4, 1 + item / 100 % 4);
	if (upheaval->kind == 1 && item == 1000)
		return chime_shutdown(upheaval->pool, 0);
	if (upheaval->kind == 2 && item == 1000)
		return (int)chime_shutdown_now(upheaval->pool, NULL, NULL);
	return 0;
}

static int fork_in_range(void *arg, size_t from, size_t to)
{
	const struct upheaval *upheaval = arg;

	return fork_tree(
		&(struct tree){ upheaval->pool, 20 * (int)(to - from), 4, upset_the_pool, arg });
}

static int loop_over_forks(void *upheaval)
{
	return chime_parallel_for(((struct upheaval *)upheaval)->pool, 100, fork_in_range,
				  upheaval);
}

Test(parallel_for, a_resize_or_a_shutdown_in_the_middle_loses_no_piece)
{
	for (int i = 0; i < 5; i++) {
		struct upheaval upheaval = { WORKERS(3), .kind = i % 3 };

		ASSERT_EQ(i < 3 ? loop_over_forks(&upheaval)
				: result_of_task(upheaval.pool, loop_over_forks, &upheaval),
			  0);
		ASSERT_EQ(upheaval.items, 2000);
		finish_pool(upheaval.pool);
	}
}
