/* SPDX-License-Identifier: MIT */
/* One call of chime_run(), which leaves for the next what is scheduled meanwhile. */
#include "core/activity.h"
#include "core/runner.h"

static bool move_cutoff(struct shard *shard, void *unused)
{
	(void)unused;
	raise_to(&shard->cutoff, counts_sequence(&shard->counts));
	return false;
}

/* A shard with nothing due keeps an old cutoff, as whatever it has due later in the turn is new. */
static void begin_turn(struct runner *runner, int64_t now)
{
	struct chime_pool *pool = runner->pool;
	struct mailbox *mailbox = atomic_load(&pool->store.mailbox);

	runner->in_turn = true;
	runner->refills = runner->misses = 0;
	runner->due_by = now;
	if (mailbox && mailbox_has_work(mailbox))
		mailbox_collect(mailbox);
	deferred_restore(&pool->store.deferred, &pool->store.index);
	scan_any(&pool->store, KIND_TIMER, runner->due_by, move_cutoff, NULL);
	/* Last, so that no timer of the turn has to wait for a queued task that is not. */
	runner->arrivals = atomic_load(&pool->store.arrivals);
}

/* A loop that is told when to come back can be left with tasks due, even if it has run none. */
static bool is_called_back(struct chime_pool *pool)
{
	return !pool->is_manual && (pool->config.wake || atomic_load(&pool->poll_fd));
}

int runner_run_turn(struct runner *runner, int64_t now, int limit)
{
	struct chime_pool *pool = runner->pool;
	int count = 0;

	cancellation_hold();
	activity_begin(pool);
	begin_turn(runner, now);
	runner->may_give_up = limit && is_called_back(pool);
	while (count < (limit ? limit : INT_MAX) && !pool_is_inherited(pool) &&
	       runner_run_one(runner))
		count++;
	deferred_restore(&pool->store.deferred, &pool->store.index);
	activity_finish(pool);
	cancellation_release();
	runner->in_turn = false;
	return count;
}
