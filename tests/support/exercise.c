/* SPDX-License-Identifier: MIT */
#include "process.h"

static void assert_timer_runs(struct chime_pool *pool, int64_t delay)
{
	const int64_t deadline = chime_now(pool) + delay;
	struct record timer = { .pool = pool };
	const chime_id id = SCHEDULE(pool, RECORDED(&timer), .delay = delay, .flags = CHIME_KEEP);

	ASSERT_EQ(chime_wait(pool, id, PATIENCE, NULL), CHIME_COMPLETED);
	ASSERT_EQ(chime_release(pool, id), 0);
	ASSERT_ENDED(&timer, CHIME_COMPLETED, 1);
	ASSERT_THAT(timer.ran_at[0], >=, deadline);
}

void exercise(struct chime_pool *pool)
{
	const chime_id far = accepted(chime_after(pool, HOUR, do_nothing, NULL));

	assert_timer_runs(pool, 0);
	assert_timer_runs(pool, 200 * CHIME_US);
	ASSERT_EQ(chime_cancel(pool, far), 0);
}

/* A worker that spins instead is always runnable, or else wakes by the thousand. */
void assert_sleeps_soundly(struct chime_pool *pool)
{
	const chime_id far = accepted(chime_after(pool, HOUR, do_nothing, NULL));
	uint64_t wakeups;

	exercise(pool);
	EVENTUALLY(count_threads_awake() == 1);
	ASSERT_EQ(chime_cancel(pool, far), 0);
	wakeups = stats_of(pool).wakeups;
	assert_timer_runs(pool, 100 * CHIME_MS);
	ASSERT_THAT(stats_of(pool).wakeups - wakeups, <, 50);
}

int default_workers(void)
{
	struct chime_pool *pool = POOL(.flags = CHIME_PRESTART);
	const int workers = (int)stats_of(pool).workers;

	exercise(pool);
	finish_pool(pool);
	return workers;
}
