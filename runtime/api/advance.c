/* SPDX-License-Identifier: MIT */
/* chime_advance(): moving the manual clock from one deadline to the next. */
#include "core/activity.h"
#include "core/callback.h"
#include "core/runner.h"

struct advance {
	struct chime_pool *pool;
	int64_t now;  /* when all was found quiet */
	int64_t next; /* nothing is due before this */
};

static bool has_due_work(struct advance *advance)
{
	struct chime_pool *pool = advance->pool;

	advance->next = CHIME_FOREVER;
	if (pool_mode(pool) & MODE_STOP)
		return false;
	if (activity_has_due_work(pool, advance->now))
		return true;
	advance->next = scan_next_event(&pool->store, SCAN_ALL).first;
	return false;
}

/* Pairs with core/activity.h: if the counts match, no attempt was in progress during the look. */
static bool is_quiet(void *arg)
{
	struct advance *advance = arg;
	struct chime_pool *pool = advance->pool;
	struct runner runner = { .pool = pool, .round_robin = &pool->round_robin };
	uint64_t finished;

	while (!pool_is_inherited(pool)) {
		finished = atomic_load(&pool->activity.finished);
		advance->now = pool_now(pool);
		if (!has_due_work(advance))
			return atomic_load(&pool->activity.begun) == finished;
		if (pool->has_workers) {
			wake_for_all_work(pool);
			return false;
		}
		/* Not as a loop's turn, where what a callback schedules would lose its turn. */
		while (!pool_is_inherited(pool) && runner_run_one(&runner))
			;
	}
	return true;
}

/* Calls from several threads add up. */
static int64_t extend_goal(struct manual *manual, int64_t duration)
{
	int64_t goal = atomic_load(&manual->goal);

	while (!atomic_compare_exchange_weak(&manual->goal, &goal, time_add(goal, duration)))
		;
	return time_add(goal, duration);
}

int chime_advance(struct chime_pool *pool, int64_t duration)
{
	struct advance advance = { .pool = pool };
	int err = pool_check(pool);
	int64_t goal;

	if (err)
		return err;
	if (!pool->is_manual || duration < 0)
		return -EINVAL;
	if (callback_of_pool(pool))
		return -EDEADLK;
	goal = extend_goal(&pool->manual, duration);
	for (;;) {
		eventcount_wait(&pool->activity.progress, is_quiet, &advance, CHIME_FOREVER);
		if (pool_is_inherited(pool))
			return -ECHILD;
		sanitizer_acquire(pool);
		if (advance.now >= goal)
			break;
		/* For attempt_begin(): later runs see what the caller and earlier runs wrote. */
		sanitizer_release(&pool->manual);
		if (advance.next > advance.now)
			atomic_compare_exchange_strong(&pool->manual.now, &advance.now,
						       time_min(advance.next, goal));
	}
	wake_refresh_poll_fd(pool, TIME_NONE);
	return 0;
}
