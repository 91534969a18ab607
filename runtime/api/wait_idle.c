/* SPDX-License-Identifier: MIT */
/* chime_wait_idle(). */
#include "core/activity.h"
#include "core/callback.h"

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
