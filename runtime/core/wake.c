/* SPDX-License-Identifier: MIT */
#include "core/wake.h"

#include "core/gate.h"

/* Nobody waits for the manual clock: chime_advance() calls when it has moved. */
bool wake_is_unwatched(struct chime_pool *pool, int64_t deadline)
{
	if (pool->is_manual)
		return time_has_come(deadline, pool_now(pool));
	return deadline < idle_watch(&pool->idle);
}

bool wake_has_pending_timers(struct chime_pool *pool)
{
	struct chime_stats stats = { 0 };

	store_count(&pool->store, &stats);
	return stats.pending > stats.queued;
}

static void grow(struct chime_pool *pool, bool queued, bool timers)
{
	struct crew *crew = &pool->crew;
	_Atomic uint32_t *limit = &crew->max;

	/* Pairs with runner_occupy(): a free worker has yet to take its last look. */
	if (!crew_is_below(crew, limit) || seats_count_free(&pool->idle.seats, 1))
		return;
	if (!timers || !wake_has_pending_timers(pool)) {
		if (!queued)
			return;
		if (pool->config.flags & CHIME_QUEUE_FIRST && !gate_is_overfull(pool))
			limit = &crew->floor;
	}
	/* If it fails, the workers that exist carry on. */
	if (crew_is_below(crew, limit) && crew_start(crew, limit, true) > 0)
		event_signal(&pool->gate.room);
}

static void summon(struct chime_pool *pool, bool queued, int64_t deadline)
{
	bool timers = deadline != TIME_NONE && wake_is_unwatched(pool, deadline);

	racy_point();
	if ((queued || timers) && !idle_is_searching(&pool->idle) &&
	    !idle_call_one(&pool->idle, !queued))
		grow(pool, queued, timers);
}

bool wake_is_due(struct chime_pool *pool, bool queued, int64_t deadline)
{
	return queued || (deadline != CHIME_FOREVER && deadline <= pool_now(pool));
}

static void signal_beacon(struct chime_pool *pool, bool queued, int64_t deadline)
{
	struct beacon *beacon = atomic_load(&pool->beacon);

	if (likely(!beacon) || (queued ? TIME_NONE : deadline) >= atomic_load(&beacon->until))
		return;
	if (wake_is_due(pool, queued, deadline))
		beacon_ring(beacon);
	else if (!pool->is_manual)
		beacon_set_by(beacon, deadline);
}

void wake_for_work(struct chime_pool *pool, bool queued, int64_t deadline)
{
	summon(pool, queued, deadline);
	signal_beacon(pool, queued, deadline);
}

void wake_for_all_work(struct chime_pool *pool)
{
	struct outlook outlook = survey_outlook(&pool->store, SURVEY_UNMARKED);

	if (!(pool_mode(pool) & MODE_STOP))
		wake_for_work(pool, outlook.queued, outlook.wake_at);
}

void wake_a_successor(struct chime_pool *pool)
{
	struct outlook outlook;

	if (idle_is_searching(&pool->idle) ||
	    (!idle_has_sleepers(&pool->idle) && !crew_is_below(&pool->crew, &pool->crew.max)))
		return;
	outlook = survey_outlook(&pool->store, SURVEY_UNMARKED);
	if (!(pool_mode(pool) & MODE_STOP))
		summon(pool, outlook.queued, outlook.wake_at);
}

void wake_refresh_beacon(struct chime_pool *pool)
{
	struct beacon *beacon = atomic_load(&pool->beacon);
	struct outlook outlook;
	uint32_t mode;

	if (!beacon)
		return;
	beacon_clear(beacon);
	outlook = survey_outlook(&pool->store, SURVEY_UNMARKED);
	mode = pool_mode(pool);
	if (mode & MODE_STOP)
		outlook = (struct outlook){ .wake_at = CHIME_FOREVER };
	if (mode & MODE_TERMINATED || wake_is_due(pool, outlook.queued, outlook.wake_at))
		beacon_ring(beacon);
	else
		beacon_reset(beacon, pool->is_manual ? CHIME_FOREVER : outlook.wake_at);
}

void wake_everyone(struct chime_pool *pool)
{
	idle_call_all(&pool->idle);
	event_signal(&pool->gate.room);
	event_signal(&pool->manual.progress);
}
