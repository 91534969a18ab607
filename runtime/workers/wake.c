/* SPDX-License-Identifier: MIT */
#include "workers/wake.h"

/* ---- Sleepers ---- */

static int become_timed_waiter(struct idle *idle, struct runner_record *record)
{
	for (int i = 0; i < TIMED_WAITERS; i++) {
		struct runner_record *nobody = NULL;

		if (!atomic_load(&idle->timed[i]) &&
		    atomic_compare_exchange_strong(&idle->timed[i], &nobody, record))
			return i;
	}
	return FOLLOWER;
}

int64_t idle_enter(struct idle *idle, struct runner_record *record, int64_t first, int64_t second)
{
	int64_t until = first < idle_next_wake(idle) ? first : second;

	raise_to(&idle->follower_words, record->number / 64 + 1);
	atomic_store(&record->parker.word, SLEEPER_PARKED);
	racy_point();
	record->timed_waiter =
		until == CHIME_FOREVER ? FOLLOWER : become_timed_waiter(idle, record);
	if (record->timed_waiter == FOLLOWER)
		atomic_fetch_or(&idle->followers[record->number / 64], BIT(record->number % 64));
	else
		atomic_store(&idle->until[record->timed_waiter], until);
	racy_point();
	/* Pairs with wake_may_help(): our recheck sees any producer that counted on us. */
	atomic_fetch_add(&idle->runners, SLEEPER - SEARCHER);
	return record->timed_waiter == FOLLOWER ? CHIME_FOREVER : until;
}

void idle_exit(struct idle *idle, struct runner_record *record)
{
	bool notified = atomic_exchange(&record->parker.word, SLEEPER_AWAKE) == SLEEPER_NOTIFIED;

	racy_point();
	atomic_fetch_add(&idle->runners, (notified ? 0 : SEARCHER) - SLEEPER);
	if (record->timed_waiter == FOLLOWER) {
		atomic_fetch_and(&idle->followers[record->number / 64], ~BIT(record->number % 64));
	} else {
		/* Pairs with idle_next_wake(), in the same way. */
		atomic_store(&idle->until[record->timed_waiter], CHIME_FOREVER);
		atomic_store(&idle->timed[record->timed_waiter], NULL);
	}
}

/* Nobody relies on a wake-up until it is delivered: whoever finds one under way repeats it. */
static bool unpark(struct idle *idle, struct runner_record *record)
{
	uint32_t seen = record ? atomic_load(&record->parker.word) : SLEEPER_AWAKE;

	if (seen == SLEEPER_PARKED) {
		/* Numbered, so that a slow waker cannot vouch for the wake-up of a later sleep. */
		uint32_t waking =
			atomic_fetch_add(&record->wakings, 1) * SLEEPER_STATES + SLEEPER_WAKING;

		if (atomic_compare_exchange_strong(&record->parker.word, &seen, waking))
			seen = waking;
	}
	if (seen % SLEEPER_STATES != SLEEPER_WAKING)
		return false;
	racy_point();
	parker_wake(&record->parker);
	racy_point();
	if (atomic_compare_exchange_strong(&record->parker.word, &seen, SLEEPER_NOTIFIED))
		atomic_fetch_add(&idle->runners, SEARCHER);
	return true;
}

/* The one that would sleep the longer, so that the nearer deadline keeps its waiter. */
static bool unpark_timed_waiter(struct idle *idle)
{
	int later = atomic_load(&idle->until[1]) > atomic_load(&idle->until[0]);

	return unpark(idle, atomic_load(&idle->timed[later])) ||
	       unpark(idle, atomic_load(&idle->timed[!later]));
}

/* The lowest record first, so that under a light load the others stay idle and can retire. */
static bool unpark_follower(struct chime_pool *pool)
{
	for (uint64_t i = 0, words = atomic_load(&pool->idle.follower_words); i < words; i++)
		for (uint64_t bits = atomic_load(&pool->idle.followers[i]); bits; bits &= bits - 1)
			if (unpark(&pool->idle,
				   atomic_load(&pool->records.all[i * 64 + lowest_bit(bits)])))
				return true;
	return false;
}

/* For a timer it prefers a timed waiter, whose sleep must change anyway. */
static bool unpark_one(struct chime_pool *pool, bool for_timer)
{
	if (for_timer)
		return unpark_timed_waiter(&pool->idle) || unpark_follower(pool);
	return unpark_follower(pool) || unpark_timed_waiter(&pool->idle);
}

/* ---- Finding a thread ---- */

/* Whether more are queued than fit, as when a worker that was counted on has retired. */
static bool is_overfull(struct chime_pool *pool)
{
	struct backlog backlog;

	if (!pool->is_bounded)
		return false;
	backlog = records_backlog(pool, worker_set_reliable(&pool->workers),
				  atomic_load(&pool->admission.taken));
	return backlog.unserved > 0 && backlog.places > pool->config.queue_capacity;
}

/* Nobody waits for the manual clock: chime_advance() wakes a worker when it has moved. */
bool wake_is_unwatched(struct chime_pool *pool, int64_t deadline)
{
	if (pool->is_manual)
		return time_has_come(deadline, pool_now(pool));
	return pool_wake_time(pool, deadline) < idle_next_wake(&pool->idle);
}

/* Returns whether a worker is free now. */
static bool grow(struct chime_pool *pool, bool queued, bool timers)
{
	struct worker_set *set = &pool->workers;
	_Atomic uint32_t *most = &set->max;
	int started;

	/* With no worker there is no task, whatever the hints say: see submit_count_in(). */
	if (!atomic_load(&set->count))
		return pool->has_workers;
	/* Pairs with runner_become_busy(): a free worker has yet to recheck. */
	if (records_count_free(&pool->records, 1))
		return true;
	if (!timers || !scan_has_pending(&pool->store, KIND_TIMER)) {
		if (!queued)
			return true;
		if (pool->config.flags & CHIME_QUEUE_FIRST && !is_overfull(pool))
			most = &set->floor;
	}
	started = worker_set_is_below(set, most) ? worker_set_start(set, most, true) : 0;
	if (started > 0 && !queued)
		atomic_store_explicit(&pool->keeps_spare, true, memory_order_relaxed);
	return started > 0 || records_count_free(&pool->records, 1);
}

bool wake_find_thread(struct chime_pool *pool, bool queued, int64_t deadline)
{
	bool timers = deadline != CHIME_FOREVER && wake_is_unwatched(pool, deadline);

	racy_point();
	return !(queued || timers) || idle_is_searching(&pool->idle) || unpark_one(pool, !queued) ||
	       grow(pool, queued, timers);
}

/* Pairs with the watchers, which set their bits and then call wake_find_thread() themselves. */
static void find_a_thread(struct chime_pool *pool, bool queued, int64_t deadline)
{
	if (wake_find_thread(pool, queued, deadline))
		return;
	monitor_wake(pool, WATCH_STARVING);
	helpers_wake(pool, WATCH_HELPERS);
}

bool wake_is_due(struct chime_pool *pool, bool queued, int64_t deadline)
{
	int64_t time = pool_wake_time(pool, deadline);

	return queued || (time != CHIME_FOREVER && time <= pool_now(pool));
}

/* ---- For producers and runners ---- */

void wake_for_work(struct chime_pool *pool, bool queued, int64_t deadline)
{
	if (wake_may_help(pool))
		find_a_thread(pool, queued, deadline);
	if (!pool->has_workers)
		event_loop_wake(pool, queued, deadline);
}

bool wake_has_unwatched_offers(struct chime_pool *pool)
{
	return unlikely(atomic_load(&pool->idle.has_forked)) &&
	       !atomic_load(&pool->idle.offer_watchers) && records_have_offers(&pool->records);
}

void wake_for_offer(struct chime_pool *pool)
{
	struct worker_set *set = &pool->workers;

	if (!idle_is_searching(&pool->idle) && !atomic_load(&pool->idle.offer_watchers) &&
	    !unpark_one(pool, false) && worker_set_is_below(set, &set->core) &&
	    !(pool_mode(pool) & MODE_SHUT))
		worker_set_start(set, &set->core, true);
}

void wake_for_all_work(struct chime_pool *pool)
{
	struct next_event next = scan_next_event(&pool->store, SCAN_UNMISSED);

	if (!(pool_mode(pool) & MODE_HALTED))
		wake_for_work(pool, next.queued, next.wake_at);
	if (wake_has_unwatched_offers(pool))
		wake_for_offer(pool);
}

void wake_a_successor(struct chime_pool *pool)
{
	struct next_event next = scan_next_event(&pool->store, SCAN_UNMISSED);

	if (!(pool_mode(pool) & MODE_HALTED))
		find_a_thread(pool, next.queued, next.first);
	if (wake_has_no_taker(pool))
		monitor_wake(pool, WATCH_STARVING);
	if (wake_has_unwatched_offers(pool))
		wake_for_offer(pool);
}

void wake_everyone(struct chime_pool *pool)
{
	struct runner_record *record;

	for (uint32_t i = 0; (record = records_next(&pool->records, &i));)
		unpark(&pool->idle, record);
	pool_signal_room(pool);
	eventcount_signal(&pool->progress);
}

/* ---- Telling a shard ---- */

void enqueue_drain(struct chime_pool *pool, struct shard *shard)
{
	if (inbox_try_drain(shard))
		wake_for_all_work(pool);
}

/*
 * Wakes a worker to refill ahead of the earliest deadline. Not if that is within two look-aheads:
 * the worker would clear each cancelled timer's bound at once, and be woken again for the next.
 */
void enqueue_plan_refill(struct chime_pool *pool, struct shard *shard)
{
	int64_t lead = refill_look_ahead(shard),
		earliest = lead ? shard_earliest(shard) : CHIME_FOREVER;
	int64_t time = earliest - lead;

	if (earliest != CHIME_FOREVER && time < atomic_load(&shard->refill_at) &&
	    time - lead > pool_now(pool) && timers_request_refill(shard, time))
		wake_for_timer(pool, time);
}
