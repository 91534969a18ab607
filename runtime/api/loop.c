/* SPDX-License-Identifier: MIT */
/* Running a pool from the program's own threads: chime_run(), chime_fd() and the time. */
#include "core/frame.h"
#include "core/pace.h"

static int check_no_workers(struct chime_pool *pool)
{
	int err = pool_check(pool);

	return !err && pool->has_workers ? -EINVAL : err;
}

/* The .terminated hook would otherwise wait for itself. */
static bool is_over(void *arg)
{
	struct chime_pool *pool = arg;
	uint32_t mode = pool_mode(pool);

	return mode & MODE_TERMINATED || (mode & MODE_CLOSING && frame_of_pool(pool));
}

static int wait_and_run(struct runner *runner, int64_t timeout, int limit)
{
	struct chime_pool *pool = runner->pool;
	int64_t give_up = limit_after(timeout);

	for (;;) {
		int count = runner_run_batch(runner, limit), err;

		if (count)
			return count;
		if (is_over(pool))
			return -ESHUTDOWN;
		if (limit_passed(give_up))
			return 0;
		err = runner->seat ? 0 : seats_take(&pool->idle.seats, &runner->seat);
		if (err)
			return err;
		runner_start_searching(runner);
		pace_sleep(runner, give_up, (struct vigil){ is_over, pool });
	}
}

int chime_run(struct chime_pool *pool, int64_t timeout, int limit)
{
	struct runner runner = { .pool = pool };
	int result = limit < 0 ? -EINVAL : check_no_workers(pool);

	if (result)
		return result;
	runner.turns = &pool->turns;
	result = wait_and_run(&runner, timeout, limit);
	if (pool_is_inherited(pool))
		return -ECHILD;
	runner_settle(&runner);
	if (runner.seat)
		seats_vacate(&pool->idle.seats, runner.seat);
	runner_stop_searching(&runner);
	wake_a_successor(pool);
	wake_refresh_beacon(pool);
	return result;
}

int chime_fd(struct chime_pool *pool)
{
	struct beacon *beacon = NULL, *made;
	int err = check_no_workers(pool);

	if (err)
		return err;
	if (!atomic_load(&pool->beacon)) {
		err = beacon_make(pool->clock, &made);
		if (err)
			return err;
		/* Pairs with signal_beacon(): a producer sees it, or the refresh sees the work. */
		if (atomic_compare_exchange_strong(&pool->beacon, &beacon, made))
			wake_refresh_beacon(pool);
		else
			beacon_free(made);
	}
	return atomic_load(&pool->beacon)->fd;
}

int64_t chime_next_deadline(struct chime_pool *pool)
{
	struct chime_stats stats = { 0 };
	struct outlook outlook;
	int err = pool_check(pool);

	if (err)
		return err;
	/* Cancelled timers can leave their deadlines behind. */
	store_count(&pool->store, &stats);
	if (!stats.pending)
		return CHIME_FOREVER;
	outlook = survey_outlook(&pool->store, SURVEY_ALL);
	return outlook.queued ? time_min(outlook.wake_at, pool_now(pool)) : outlook.wake_at;
}

int64_t chime_now(struct chime_pool *pool)
{
	int err = pool_check(pool);

	return err ? err : pool_now(pool);
}
