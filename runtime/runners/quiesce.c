/* SPDX-License-Identifier: MIT */
/*
 * Waiting until nothing is going on, for chime_wait_idle() and chime_advance(). A task is neither
 * due nor running for a moment after its claim, but its runner is at work then. So these read every
 * runner's sequence count, find nothing due, and read the counts again: all even and unchanged.
 */
#include "runners/runner.h"

struct probe {
	struct chime_pool *pool;
	int64_t now;
};

/* A bound that a cancelled task left behind must not be waited for: it may have no worker. */
static bool is_really_due(struct shard *shard, void *arg)
{
	struct probe *probe = arg;
	bool due;

	trylock_wait(&shard->lock);
	due = queue_peek(shard, 0) || timers_peek(shard, probe->now);
	wake_unlock(probe->pool, shard);
	return due;
}

/* Whether a task is queued, or due by @now, or a .done has been handed over. Waits for locks. */
static bool has_due_work_by(struct chime_pool *pool, int64_t now)
{
	struct probe probe = { pool, time_min(now, TIME_LAST) };
	struct store *store = &pool->store;

	return store_has_completions(store) ||
	       scan_any(store, KIND_QUEUED, 0, is_really_due, &probe) ||
	       scan_any(store, KIND_TIMER, probe.now, is_really_due, &probe);
}

/* A sum that grows whenever a runner begins or ends its work. Zero if one is at work. */
static uint64_t count_rests(struct chime_pool *pool)
{
	struct runner_record *record;
	uint64_t sum = 1;

	for (uint32_t i = 0; (record = records_next(&pool->records, &i));) {
		uint64_t sequence = atomic_load(&record->sequence);

		if (sequence % 2)
			return 0;
		sum += sequence;
	}
	return sum;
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

/* ---- chime_advance() moves the manual clock from one deadline to the next ---- */

struct advance {
	struct chime_pool *pool;
	struct runner_record *record; /* if the caller is to run the tasks */
	int64_t now;		      /* when all was found quiet */
	int64_t next;		      /* nothing is due before this */
};

static bool has_due_work(struct advance *advance)
{
	struct chime_pool *pool = advance->pool;

	advance->next = CHIME_FOREVER;
	if (pool_mode(pool) & MODE_HALTED)
		return false;
	if (has_due_work_by(pool, advance->now))
		return true;
	advance->next = scan_next_event(&pool->store, SCAN_ALL).first;
	return false;
}

/* Not as chime_run() would, where what a callback schedules has to wait for the next call. */
static void run_all(struct advance *advance)
{
	struct chime_pool *pool = advance->pool;
	struct runner runner = { pool, advance->record, .round_robin = &pool->round_robin };

	runner_enter(&runner);
	while (!pool_is_inherited(pool) && runner_run_one(&runner))
		;
	runner_leave(&runner);
}

static bool is_quiet(void *arg)
{
	struct advance *advance = arg;
	struct chime_pool *pool = advance->pool;

	while (!pool_is_inherited(pool)) {
		uint64_t rests = count_rests(pool);

		advance->now = pool_now(pool);
		if (!has_due_work(advance))
			return rests && count_rests(pool) == rests;
		if (pool->has_workers) {
			wake_for_all_work(pool);
			return false;
		}
		run_all(advance);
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
	if (callback_holds_up_pool(pool))
		return -EDEADLK;
	err = pool->has_workers ? 0 : records_borrow(pool, &advance.record, true);
	if (err)
		return err;
	goal = extend_goal(&pool->manual, duration);
	for (;;) {
		eventcount_wait(&pool->progress, is_quiet, &advance, CHIME_FOREVER);
		if (pool_is_inherited(pool))
			return -ECHILD;
		sanitizer_acquire(pool);
		if (advance.now >= goal)
			break;
		/* For the runners: later runs see what the caller and earlier runs wrote. */
		sanitizer_release(&pool->manual);
		if (advance.next > advance.now)
			atomic_compare_exchange_strong(&pool->manual.now, &advance.now,
						       time_min(advance.next, goal));
	}
	if (advance.record)
		loop_leave(&(struct runner){ pool, .record = advance.record });
	event_loop_refresh_fd(pool, TIME_NONE);
	return 0;
}

/* ---- chime_wait_idle() ---- */

static bool is_idle(void *arg)
{
	struct chime_pool *pool = arg;
	uint64_t rests = count_rests(pool);

	return rests && !has_backlog(&pool->store) && !has_due_work_by(pool, pool_now(pool)) &&
	       count_rests(pool) == rests;
}

int chime_wait_idle(struct chime_pool *pool, int64_t timeout)
{
	int err = pool_check(pool);
	bool has_idled;

	if (err)
		return err;
	if (callback_holds_up_pool(pool))
		return -EDEADLK;
	/* Pairs with terminate_note_leaving() and note_moved(): they signal, or we see it. */
	atomic_fetch_add(&pool->mode, MODE_WATCHER);
	has_idled =
		blocking_wait((struct blocking){ pool, "chime_wait_idle", 0 },
			      whole_channel(&pool->progress), is_idle, pool, until_after(timeout));
	atomic_fetch_sub(&pool->mode, MODE_WATCHER);
	if (!has_idled)
		return -ETIMEDOUT;
	sanitizer_acquire(pool);
	return 0;
}
