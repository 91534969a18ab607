/* SPDX-License-Identifier: MIT */
#include "core/keep_alive.h"

#include "core/terminate.h"

/* One free worker stays for the timers, and a spare too once they have needed one. */
static bool is_needed_for_timers(struct chime_pool *pool)
{
	bool keeps_spare = atomic_load_explicit(&pool->keeps_spare, memory_order_relaxed);

	if (worker_slots_count_free(&pool->idle.slots, 3) > 1U + keeps_spare)
		return false;
	if (scan_has_pending(&pool->store, KIND_TIMER))
		return true;
	atomic_store_explicit(&pool->keeps_spare, false, memory_order_relaxed);
	return false;
}

/* The last worker stays for anything pending. */
static bool is_needed_with(struct chime_pool *pool, uint32_t others)
{
	return others ? is_needed_for_timers(pool)
		      : !store_is_empty(&pool->store, &(uint32_t){ 0 });
}

/* Once the worker has been uncounted. Pairs with submit_count_in(). */
static bool is_needed(struct worker_set *set)
{
	return is_needed_with(pool_of_workers(set), atomic_load(&set->count));
}

static int64_t duration_now(struct worker_set *set)
{
	return worker_set_can_shrink(set) ? atomic_load(&set->keep_alive) : CHIME_FOREVER;
}

/* Pairs with wake_everyone() and terminate_note_slowly(): they wake us, or we see their change. */
bool keep_alive_has_changed(void *keep_alive)
{
	struct keep_alive *own = keep_alive;
	struct chime_pool *pool = own->pool;

	return keep_alive_is_cut(pool) || duration_now(&pool->workers) < own->duration ||
	       (own->stays && !(pool_mode(pool) & MODE_STAYING));
}

/* Caching a slot clears the bit, so the caches need revoking only as it is set. */
static void ask_to_be_woken(struct chime_pool *pool)
{
	/* Pairs with terminate_note_leaving() and terminate_note_caching(). */
	if (!(atomic_fetch_or(&pool->mode, MODE_STAYING) & MODE_STAYING) &&
	    store_revoke_caches(&pool->store) && pool_mode(pool) & MODE_SHUT)
		terminate_if_empty(pool);
}

/*
 * A worker that is needed sleeps with no keep-alive, so that an idle pool does not wake. The next
 * task to end wakes it, and starts its keep-alive afresh; so that costs one wake-up a keep-alive.
 */
static bool must_stay(struct chime_pool *pool)
{
	uint32_t others = atomic_load(&pool->workers.count) - 1;

	if (!is_needed_with(pool, others))
		return false;
	ask_to_be_woken(pool);
	return is_needed_with(pool, others);
}

bool keep_alive_leave(struct keep_alive *keep_alive, bool idle_too_long)
{
	return worker_set_leave(&keep_alive->pool->workers, keep_alive->slot, idle_too_long,
				is_needed);
}

int64_t keep_alive_limit(struct keep_alive *keep_alive)
{
	struct chime_pool *pool = keep_alive->pool;
	bool was_released = keep_alive->stays && !(pool_mode(pool) & MODE_STAYING);
	int64_t now, limit;

	keep_alive->stays = false;
	keep_alive->duration = duration_now(&pool->workers);
	if (keep_alive->duration == CHIME_FOREVER)
		return CHIME_FOREVER;
	now = clock_read(CLOCK_MONOTONIC);
	if (was_released || keep_alive->idle_since == TIME_NONE)
		keep_alive->idle_since = now;
	limit = time_add(keep_alive->idle_since, keep_alive->duration);
	if (now >= limit && keep_alive_leave(keep_alive, true))
		return TIME_NONE;
	keep_alive->in_grace = (keep_alive->in_grace || was_released) && now < limit;
	/* With no timer in sight the question can wait, as it may read every shard. */
	keep_alive->stays = !keep_alive->in_grace &&
			    (now >= limit || scan_has_pending(&pool->store, KIND_TIMER)) &&
			    must_stay(pool);
	return keep_alive->stays ? CHIME_FOREVER : limit;
}
