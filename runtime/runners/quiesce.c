/* SPDX-License-Identifier: MIT */
#include "runners/runner.h"
#include "workers/callback.h"
#include "workers/wake.h"

struct look {
	struct chime_pool *pool;
	int64_t now;
};

/* A bound that a cancelled task left behind must not be waited for: it may have no worker. */
static bool is_really_due(struct shard *shard, void *arg)
{
	struct look *look = arg;
	bool due;

	trylock_wait(&shard->lock);
	due = queue_peek(shard, 0) || timers_peek(shard, look->now);
	wake_unlock(look->pool, shard);
	return due;
}

/* Whether a task is queued, or due by @now, or a .done has been handed over. Waits for locks. */
static bool activity_has_due_work(struct chime_pool *pool, int64_t now)
{
	struct look look = { pool, time_min(now, TIME_LAST) };
	struct store *store = &pool->store;

	return store_has_completions(store) ||
	       scan_any(store, KIND_QUEUED, 0, is_really_due, &look) ||
	       scan_any(store, KIND_TIMER, look.now, is_really_due, &look);
}

/* A sum that grows whenever a runner begins or finishes. Zero if one is at work. */
static uint64_t count_rests(struct chime_pool *pool)
{
	struct worker_slots *slots = &pool->idle.slots;
	uint64_t sum = atomic_load(&pool->activity.finished);

	if (sum != atomic_load(&pool->activity.begun))
		return 0;
	for (uint32_t i = 0; i < atomic_load(&slots->extent); i++) {
		struct worker_slot *slot = atomic_load(&slots->all[i]);
		uint64_t spells = slot ? atomic_load(&slot->spells) : 0;

		if (spells % 2)
			return 0;
		sum += spells;
	}
	return sum + 1;
}

/* By the counts, as members that wait for their turn are in no shard's heap or queue. */
static bool has_backlog(struct store *store)
{
	struct shard *shard;

	for (uint32_t i = 0; (shard = store_shard(store, i)); i++)
		if (counts_pending(&shard->counts, KIND_QUEUED) ||
		    atomic_load(&shard->counts.overdue))
			return true;
	return false;
}

/* Whether, at some moment during the call, none was, and none was running or awaited its turn. */
static bool activity_is_idle(struct chime_pool *pool)
{
	uint64_t rests = count_rests(pool);

	return rests && !has_backlog(&pool->store) &&
	       !activity_has_due_work(pool, pool_now(pool)) && count_rests(pool) == rests;
}

/* chime_advance(): moving the manual clock from one deadline to the next. */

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

/* Pairs with runners/runner.h: if the counts match, no attempt was in progress during the look. */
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

/* chime_wait_idle(). */

static bool is_idle(void *pool)
{
	return activity_is_idle(pool);
}

int chime_wait_idle(struct chime_pool *pool, int64_t timeout)
{
	int err = pool_check(pool);
	bool has_idled;

	if (err)
		return err;
	if (callback_of_pool(pool))
		return -EDEADLK;
	/*
	 * Pairs with terminate_note_leaving() and note_moved(): they signal, or we see their
	 * change.
	 */
	atomic_fetch_add(&pool->mode, MODE_WATCHER);
	has_idled = eventcount_wait(&pool->activity.progress, is_idle, pool, limit_after(timeout));
	atomic_fetch_sub(&pool->mode, MODE_WATCHER);
	if (!has_idled)
		return -ETIMEDOUT;
	sanitizer_acquire(pool);
	return 0;
}
