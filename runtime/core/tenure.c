/* SPDX-License-Identifier: MIT */
#include "core/tenure.h"

#include "core/wake.h"

/* The last worker stays for anything pending, and the last free one for the timers. */
static bool is_needed_with(struct chime_pool *pool, uint32_t others)
{
	if (!others)
		return !store_is_empty(&pool->store);
	return seats_count_free(&pool->idle.seats, 2) < 2 && wake_has_pending_timers(pool) &&
	       survey_outlook(&pool->store, SURVEY_ALL).first != CHIME_FOREVER;
}

static bool is_needed(struct crew *crew)
{
	struct chime_pool *pool = pool_of_crew(crew);
	uint32_t others = atomic_load(&crew->workers);

	/* Pairs with enter_count(). */
	if (!others)
		pool_flush_counts(pool);
	return is_needed_with(pool, others);
}

/* Spares a worker that is kept past its keep-alive a flush at each sleep. must_stay() follows. */
static bool seems_needed(struct chime_pool *pool)
{
	return is_needed_with(pool, atomic_load(&pool->crew.workers) - 1);
}

static int64_t keep_alive_now(struct crew *crew)
{
	return crew_can_shrink(crew) ? atomic_load(&crew->keep_alive) : CHIME_FOREVER;
}

/* Pairs with wake_everyone() and terminate_note_slowly(): they call us, or we see their change. */
bool tenure_has_changed(void *tenure)
{
	struct tenure *own = tenure;
	struct chime_pool *pool = own->pool;

	return tenure_is_cut(pool) || keep_alive_now(&pool->crew) < own->keep_alive ||
	       (own->stays && !(pool_mode(pool) & MODE_STAYING));
}

/*
 * One flush serves for as long as the bit stays set. The lock keeps another worker from finding the
 * bit set, and so skipping the flush, before that flush has ended.
 */
static void ask_for_call(struct chime_pool *pool)
{
	pthread_mutex_lock(&pool->crew.lock);
	/* Pairs with terminate_note_leaving(), and with count_vanished() in api/cancel.c. */
	if (!(atomic_fetch_or(&pool->mode, MODE_STAYING) & MODE_STAYING))
		pool_flush_counts(pool);
	pthread_mutex_unlock(&pool->crew.lock);
}

/*
 * A worker that is needed sleeps with no keep-alive, so that an idle pool does not wake. The next
 * task to end wakes it, and starts its keep-alive afresh; so that costs one call a keep-alive.
 */
static bool must_stay(struct chime_pool *pool)
{
	uint32_t others = atomic_load(&pool->crew.workers) - 1;

	if (!is_needed_with(pool, others))
		return false;
	ask_for_call(pool);
	return is_needed_with(pool, others);
}

bool tenure_leave(struct tenure *tenure, bool idle_too_long)
{
	return crew_leave(&tenure->pool->crew, tenure->seat, idle_too_long, is_needed);
}

int64_t tenure_limit(struct tenure *tenure)
{
	struct chime_pool *pool = tenure->pool;
	bool was_released = tenure->stays && !(pool_mode(pool) & MODE_STAYING);
	int64_t now, limit;

	tenure->stays = false;
	tenure->keep_alive = keep_alive_now(&pool->crew);
	if (tenure->keep_alive == CHIME_FOREVER)
		return CHIME_FOREVER;
	now = clock_read(CLOCK_MONOTONIC);
	if (was_released || tenure->idle_since == TIME_NONE)
		tenure->idle_since = now;
	limit = time_add(tenure->idle_since, tenure->keep_alive);
	if (now >= limit && !seems_needed(pool) && tenure_leave(tenure, true))
		return TIME_NONE;
	tenure->in_grace = (tenure->in_grace || was_released) && now < limit;
	tenure->stays = !tenure->in_grace && must_stay(pool);
	return tenure->stays ? CHIME_FOREVER : limit;
}
