/* SPDX-License-Identifier: MIT */
/* chime_advance(): moving the manual clock from one deadline to the next. */
#include "core/callback.h"
#include "core/manual.h"
#include "core/runner.h"

struct advance {
	struct chime_pool *pool;
	int64_t now;  /* when all was found quiet */
	int64_t next; /* nothing is due before this */
};

/* A bound that a cancelled task left behind must not be waited for: it may have no worker. */
static bool is_really_due(struct shard *shard, void *arg)
{
	struct advance *advance = arg;
	bool due;

	trylock_wait(&shard->lock);
	due = queue_peek(shard, 0) || timers_peek(shard, time_min(advance->now, TIME_LAST));
	wake_unlock(advance->pool, shard);
	return due;
}

static bool has_due_work(struct advance *advance)
{
	struct store *store = &advance->pool->store;

	advance->next = CHIME_FOREVER;
	if (pool_mode(advance->pool) & MODE_STOP)
		return false;
	if (store_has_completions(store) ||
	    scan_any(store, KIND_QUEUED, 0, is_really_due, advance) ||
	    scan_any(store, KIND_TIMER, time_min(advance->now, TIME_LAST), is_really_due, advance))
		return true;
	advance->next = scan_next_event(store, SCAN_ALL).first;
	return false;
}

/* Pairs with core/manual.h: if the counts match, no attempt was in progress during the look. */
static bool is_quiet(void *arg)
{
	struct advance *advance = arg;
	struct chime_pool *pool = advance->pool;
	struct runner runner = { .pool = pool, .round_robin = &pool->round_robin };
	uint64_t finished;

	while (!pool_is_inherited(pool)) {
		finished = atomic_load(&pool->manual.finished);
		advance->now = pool_now(pool);
		if (!has_due_work(advance))
			return atomic_load(&pool->manual.begun) == finished;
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
		eventcount_wait(&pool->manual.progress, is_quiet, &advance, CHIME_FOREVER);
		if (pool_is_inherited(pool))
			return -ECHILD;
		if (advance.now >= goal)
			break;
		if (advance.next > advance.now)
			atomic_compare_exchange_strong(&pool->manual.now, &advance.now,
						       time_min(advance.next, goal));
	}
	sanitizer_acquire(pool);
	wake_refresh_poll_fd(pool, TIME_NONE);
	return 0;
}
