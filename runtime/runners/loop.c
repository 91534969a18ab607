/* SPDX-License-Identifier: MIT */
/*
 * Running a pool from the program's own threads. chime_run() runs what was due when it began, and
 * leaves what is scheduled meanwhile for the next call, so a loop always gets its thread back.
 */
#include "runners/runner.h"
#include "tasks/done_on.h"

/* ---- One pass over what is due ---- */

static bool move_cutoff(struct shard *shard, void *unused)
{
	(void)unused;
	raise_to(&shard->cutoff, counts_sequence(&shard->counts));
	return false;
}

/* A shard with nothing due keeps an old cutoff, as whatever it has due later in the call is new. */
static void begin_call(struct runner *runner, int64_t now)
{
	struct chime_pool *pool = runner->pool;
	struct mailbox *mailbox = atomic_load(&pool->store.mailbox);

	runner->in_call = true;
	runner->refills = runner->misses = 0;
	runner->due_by = now;
	if (mailbox && mailbox_has_work(mailbox))
		mailbox_collect(mailbox);
	deferred_restore(&pool->store.deferred, &pool->store.index);
	scan_any(&pool->store, KIND_TIMER, runner->due_by, move_cutoff, NULL);
	/* Last, so that no timer of the call has to wait for a queued task that is not. */
	runner->arrivals = atomic_load(&pool->store.arrivals);
}

/* A loop that is told when to come back can be left with tasks due, even if it has run none. */
static bool is_called_back(struct chime_pool *pool)
{
	return !pool->is_manual && (pool->config.wake || atomic_load(&pool->poll_fd));
}

/* Runs up to @limit of the tasks that are due by @now, or all if that is zero. Returns how many. */
static int run_due(struct runner *runner, int64_t now, int limit)
{
	struct chime_pool *pool = runner->pool;
	int count = 0;

	runner_enter(runner);
	begin_call(runner, now);
	runner->may_give_up = limit && is_called_back(pool);
	while (count < (limit ? limit : INT_MAX) && !pool_is_inherited(pool) &&
	       runner_run_one(runner))
		count++;
	deferred_restore(&pool->store.deferred, &pool->store.index);
	runner_leave(runner);
	runner->in_call = false;
	return count;
}

/* ---- The calls ---- */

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

static int wait_and_run(struct runner *runner, int64_t now, int64_t timeout, int limit)
{
	struct chime_pool *pool = runner->pool;
	int64_t until = until_after(timeout);

	for (;;) {
		int count = run_due(runner, now, limit);

		if (count)
			return count;
		if (is_over(pool))
			return -ESHUTDOWN;
		if (until_passed(until))
			return 0;
		runner_start_searching(runner);
		blocking_begin(pool, "chime_run", 0);
		runner_park(runner, until, (struct recheck){ is_over, pool });
		blocking_end();
		now = pool_renew_time(pool);
	}
}

void loop_leave(struct runner *runner)
{
	struct chime_pool *pool = runner->pool;

	records_vacate(runner->record);
	runner_stop_searching(runner);
	if (wake_may_help(pool))
		wake_a_successor(pool);
	if (unlikely(atomic_load(&pool->stops)))
		pool_note_stopped(pool);
}

static OUT_OF_LINE int run(struct chime_pool *pool, int64_t now, int64_t timeout, int limit)
{
	struct runner runner = { .pool = pool, .round_robin = &pool->round_robin };
	int result = records_borrow(pool, &runner.record, true);

	if (result)
		return result;
	result = wait_and_run(&runner, now, timeout, limit);
	if (pool_is_inherited(pool))
		return -ECHILD;
	loop_leave(&runner);
	atomic_store_explicit(&pool->loop.due_by, runner.due_by, memory_order_relaxed);

	event_loop_refresh_fd(pool, runner.due_by);
	if (result == -ESHUTDOWN)
		sanitizer_acquire(pool);
	return result;
}

/* Zero if there may be work at once. Otherwise no runner is needed before this. */
ALWAYS_INLINE int64_t next_need(struct store *store)
{
	uint64_t begun = deferred_begin_scan(&store->deferred);
	int64_t time = scan_bound(store, ALL_WORK);

	return store_has_completions(store) || deferred_was_missed(&store->deferred, begun) ? 0
											    : time;
}

/* Most calls of a busy loop are like this. */
static bool has_nothing_to_do(struct chime_pool *pool, int64_t now)
{
	struct poll_fd *poll_fd = atomic_load(&pool->poll_fd);

	return next_need(&pool->store) > now && !(pool_mode(pool) & MODE_SHUT) &&
	       (!poll_fd || poll_fd_is_silent(poll_fd, pool->is_manual ? 0 : now));
}

int chime_run(struct chime_pool *pool, int64_t timeout, int limit)
{
	int err = limit < 0 ? -EINVAL : check_no_workers(pool);
	int64_t now;

	if (err)
		return err;
	/* Seen late, this costs a needless .wake at worst. */
	if (atomic_load_explicit(&pool->loop.sleeps_until, memory_order_relaxed) != TIME_NONE)
		atomic_store_explicit(&pool->loop.sleeps_until, TIME_NONE, memory_order_relaxed);
	if (atomic_load_explicit(&pool->loop.thread, memory_order_relaxed) != &callback_innermost)
		atomic_store_explicit(&pool->loop.thread, &callback_innermost,
				      memory_order_relaxed);
	now = pool_renew_time(pool);
	return timeout <= 0 && has_nothing_to_do(pool, now) ? 0 : run(pool, now, timeout, limit);
}

/* When the loop must be awake by, or zero for now. Cancelled timers leave their bounds behind. */
static int64_t loop_wake_time(struct chime_pool *pool)
{
	uint32_t mode = pool_mode(pool);
	int64_t need;

	if (unlikely(mode & (MODE_HALTED | MODE_TERMINATED)))
		return mode & MODE_TERMINATED ? 0 : CHIME_FOREVER;
	if (!scan_has_pending(&pool->store, KIND_TIMER) &&
	    !scan_has_pending(&pool->store, KIND_QUEUED))
		return CHIME_FOREVER;
	need = next_need(&pool->store);
	/* The wall clock may have been stepped back since that call. */
	if (need <= atomic_load_explicit(&pool->loop.due_by, memory_order_relaxed) &&
	    need <= pool_now(pool))
		return 0;
	if (unlikely(pool->is_manual))
		return time_has_come(need, pool_now(pool)) ? 0 : CHIME_FOREVER;
	return pool_wake_time(pool, need);
}

/* How long there is until @time, which is on a real clock unless it is zero or never. */
static int64_t time_until(struct chime_pool *pool, int64_t time)
{
	return time && time != CHIME_FOREVER ? time_max(time - pool_now(pool), 0) : time;
}

/* True for most rechecks, at a fraction of the cost of loop_wake_time(). */
static bool still_may_sleep(struct chime_pool *pool, int64_t until)
{
	int64_t need = next_need(&pool->store);

	return need && pool_wake_time(pool, need) >= until && !pool_mode(pool);
}

int64_t chime_before_wait(struct chime_pool *pool)
{
	int64_t until = check_no_workers(pool), left, needed;

	if (until)
		return until;
	until = loop_wake_time(pool);
	left = time_until(pool, until);
	if (!left || !pool->config.wake)
		return left;
	racy_point();
	/* Pairs with call_wake(): it sees this, or the recheck sees its work. */
	atomic_store(&pool->loop.sleeps_until, until);
	racy_point();
	if (likely(still_may_sleep(pool, until)) || (needed = loop_wake_time(pool)) >= until)
		return left;
	/* The word stays later than the loop will sleep, which costs a needless .wake at worst. */
	left = time_until(pool, needed);
	if (!left)
		atomic_store(&pool->loop.sleeps_until, TIME_NONE);
	return left;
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
			event_loop_refresh_fd(pool, TIME_NONE);
		else
			poll_fd_free(made);
	}
	return atomic_load(&pool->poll_fd)->fd;
}

/* By the counts first, since cancelled tasks can leave their bounds behind. */
int64_t chime_next_deadline(struct chime_pool *pool)
{
	struct next_event next = NO_NEXT_EVENT;
	int64_t time = pool_check(pool);

	if (time)
		return time;
	if (scan_has_pending(&pool->store, KIND_TIMER))
		next = scan_next_event(&pool->store, SCAN_ALL);
	/* A loop is asked back for refills too, but chime_advance() does none ahead of time. */
	time = pool->is_manual ? next.first : next.wake_at;
	return scan_has_pending(&pool->store, KIND_QUEUED) ? time_min(time, pool_now(pool)) : time;
}

int64_t chime_now(struct chime_pool *pool)
{
	int err = pool_check(pool);

	return err ? err : pool_now(pool);
}
