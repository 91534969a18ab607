/* SPDX-License-Identifier: MIT */
/*
 * A worker that meets no other never backs off, even if the tasks that it was told of are gone when
 * it looks. no_timed_sleep.c fails the test if it does.
 */
#include "behaviour/behaviour.h"

SUITE(back_off);

#define REQUESTS 100
#define BACKLOG 40

static struct chime_pool *pool;

static void serve_on(struct chime_config config, int busy_workers, chime_fn request)
{
	struct gate gate = { 0 };

	config.core_workers = config.max_workers = 1 + busy_workers;
	config.keep_alive = CHIME_FOREVER;
	pool = make_pool(&config);
	occupy_workers(pool, &gate, busy_workers);
	for (int i = 0; i < REQUESTS; i++) {
		const chime_id id = SCHEDULE(pool, .run = request, .flags = CHIME_KEEP);
		int result;

		ASSERT_EQ(chime_wait(pool, id, PATIENCE, &result), CHIME_COMPLETED);
		ASSERT_EQ(result, 0);
		ASSERT_EQ(chime_release(pool, id), 0);
		EVENTUALLY(!stats_of(pool).queued);
	}
	await_quiet();
	open_and_finish(&gate, pool);
}

/* One request at a time, on each kind of pool. */
static void serve(chime_fn request)
{
	const struct chime_config configs[] = {
		{ 0 },
		{ .queue_capacity = 2 * BACKLOG },
		{ .max_tasks = 2 * BACKLOG },
		{ .clock = CHIME_CLOCK_MANUAL },
	};

	for (int i = 0; i < COUNT_OF(configs); i++)
		for (int busy_workers = 0; busy_workers < 2; busy_workers++)
			serve_on(configs[i], busy_workers, request);
}

/* Only a wait with no timeout runs what it waits for. */
static int join(chime_id id)
{
	return chime_wait(pool, id, CHIME_FOREVER, NULL) != CHIME_COMPLETED ||
	       chime_release(pool, id);
}

static int fork_a_task(void *arg)
{
	return join(TRY_SCHEDULE(pool, do_nothing, arg, .flags = CHIME_KEEP));
}

Test(back_off, not_after_a_request_that_forks_and_waits)
{
	serve(fork_a_task);
}

static chime_id fill_a_group(int max_running)
{
	const struct chime_group spec = { .max_running = max_running, .flags = CHIME_KEEP };
	const chime_id group = chime_group_open(pool, &spec);

	for (int i = 0; i < 4; i++)
		TRY_SCHEDULE(pool, do_nothing, .group = group);
	return group;
}

static int fork_groups(void *arg)
{
	(void)arg;
	for (int max_running = 0; max_running < 2; max_running++) {
		const chime_id group = fill_a_group(max_running);

		if (chime_group_close(pool, group) || join(group))
			return 1;
	}
	return 0;
}

Test(back_off, not_after_a_request_that_waits_for_a_group)
{
	serve(fork_groups);
}

static int cancel_a_task(void *arg)
{
	return chime_cancel(pool, chime_submit(pool, do_nothing, arg));
}

Test(back_off, not_after_a_request_that_cancels_its_task)
{
	serve(cancel_a_task);
}

static int cancel_a_group(void *arg)
{
	const chime_id group = fill_a_group(0);

	(void)arg;
	return chime_cancel(pool, group) || chime_release(pool, group);
}

Test(back_off, not_after_a_request_that_cancels_its_group)
{
	serve(cancel_a_group);
}

static chime_id backlog[BACKLOG];

static int cancel_the_next(void *own_id)
{
	return chime_cancel(pool, ((chime_id *)own_id)[1]);
}

static int queue_a_backlog(void *arg)
{
	(void)arg;
	for (int i = 0; i < BACKLOG; i++)
		backlog[i] =
			chime_submit(pool, i % 4 == 2 ? cancel_the_next : do_nothing, &backlog[i]);
	return 0;
}

Test(back_off, not_when_a_task_of_its_batch_has_been_cancelled)
{
	serve(queue_a_backlog);
}
