/* SPDX-License-Identifier: MIT */
/* Running a pool from the program's own threads: chime_run(), chime_fd() and the time. */
#include "core/callback.h"
#include "core/idle_policy.h"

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

	return mode & MODE_TERMINATED || (mode & MODE_CLOSING && callback_of_pool(pool));
}

static int wait_and_run(struct runner *runner, int64_t timeout, int limit)
{
	struct chime_pool *pool = runner->pool;
	int64_t give_up = limit_after(timeout);

	for (;;) {
		int count = runner_run_turn(runner, limit), err;

		if (count)
			return count;
		if (is_over(pool))
			return -ESHUTDOWN;
		if (limit_passed(give_up))
			return 0;
		err = runner->slot ? 0 : worker_slots_take(&pool->idle.slots, &runner->slot);
		if (err)
			return err;
		runner_start_searching(runner);
		idle_policy_sleep(runner, give_up, (struct recheck){ is_over, pool });
	}
}

int chime_run(struct chime_pool *pool, int64_t timeout, int limit)
{
	struct runner runner = { .pool = pool };
	int result = limit < 0 ? -EINVAL : check_no_workers(pool);

	if (result)
		return result;
	runner.round_robin = &pool->round_robin;
	result = wait_and_run(&runner, timeout, limit);
	if (pool_is_inherited(pool))
		return -ECHILD;
	if (runner.slot)
		worker_slots_vacate(&pool->idle.slots, runner.slot);
	runner_stop_searching(&runner);
	wake_a_successor(pool);
	wake_refresh_poll_fd(pool, runner.due_by);
	return result;
}

int chime_fd(struct chime_pool *pool)
{
	struct poll_fd *poll_fd = NULL, *made;
	int err = check_no_workers(pool);

	if (err)
		return err;
	if (!atomic_load(&pool->poll_fd)) {
		err = poll_fd_make(pool->clock, &made);
		if (err)
			return err;
		/* Pairs with signal_poll_fd(): a producer sees it, or the refresh sees the work. */
		if (atomic_compare_exchange_strong(&pool->poll_fd, &poll_fd, made))
			wake_refresh_poll_fd(pool, TIME_NONE);
		else
			poll_fd_free(made);
	}
	return atomic_load(&pool->poll_fd)->fd;
}

/* By the counts first, since cancelled tasks can leave their bounds behind. */
int64_t chime_next_deadline(struct chime_pool *pool)
{
	int64_t next = pool_check(pool);

	if (next)
		return next;
	next = scan_has_pending(&pool->store, KIND_TIMER)
		       ? scan_next_event(&pool->store, SCAN_ALL).wake_at
		       : CHIME_FOREVER;
	return scan_has_pending(&pool->store, KIND_QUEUED) ? time_min(next, pool_now(pool)) : next;
}

int64_t chime_now(struct chime_pool *pool)
{
	int err = pool_check(pool);

	return err ? err : pool_now(pool);
}
