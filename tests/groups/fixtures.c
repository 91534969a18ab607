/* SPDX-License-Identifier: MIT */
#include "groups.h"

void close_group(struct chime_pool *pool, chime_id group)
{
	ASSERT_EQ(chime_group_close(pool, group), 0);
}

int close_and_wait(struct chime_pool *pool, chime_id group)
{
	int end;

	close_group(pool, group);
	end = chime_wait(pool, group, PATIENCE, NULL);
	ASSERT_EQ(chime_release(pool, group), 0);
	return end;
}

void finish_groups(struct chime_pool *pool)
{
	ASSERT_THAT(chime_shutdown_now(pool, NULL, NULL), >=, 0);
	ASSERT_EQ(chime_await_termination(pool, PATIENCE), 0);
	ASSERT_EQ(stats_of(pool).groups, 0);
	finish_pool(pool);
}

int result_of_task(struct chime_pool *pool, chime_fn run, void *arg)
{
	const chime_id id = SCHEDULE(pool, run, arg, .flags = CHIME_KEEP);
	int result = 0;

	ASSERT_THAT(chime_wait(pool, id, PATIENCE, &result), >=, CHIME_COMPLETED);
	ASSERT_EQ(chime_release(pool, id), 0);
	return result;
}

int return_int(void *arg)
{
	return *(const int *)arg;
}

int sleep_until_stopped(struct record *record)
{
	(void)record;
	return chime_sleep(HOUR);
}

void overlap_enter(struct overlap *overlap)
{
	const int inside = ++overlap->inside;
	int peak = overlap->peak;

	while (peak < inside && !atomic_compare_exchange_weak(&overlap->peak, &peak, inside))
		continue;
	overlap->entries++;
}

void overlap_leave(struct overlap *overlap)
{
	overlap->inside--;
}
