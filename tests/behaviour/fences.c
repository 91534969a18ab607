/* SPDX-License-Identifier: MIT */
/*
 * An owner's count can be in its CPU's store buffer while another thread decides by it. That lasts
 * nanoseconds, so these tests act it out: they take a count back, and stand in for sys/fence.c with
 * a heavy fence that delivers it.
 */
#include "support/support.h"

/* The runtime has a struct of this name too. */
#define gate pool_gate
#include "core/pool.h"
#undef gate

SUITE(fences);

static bool is_refused;			    /* set before the pool is made */
static _Atomic(_Atomic uint64_t *) delayed; /* the count that is one short */
static atomic_int heavy_fences;

bool fence_register(void)
{
	return !is_refused;
}

void fence_heavy(void)
{
	_Atomic uint64_t *count = atomic_exchange(&delayed, NULL);

	if (count)
		atomic_fetch_add(count, 1);
	atomic_fetch_add(&heavy_fences, 1);
}

static void delay(_Atomic uint64_t *count)
{
	ASSERT_THAT(atomic_fetch_sub(count, 1), >, 0);
	atomic_store(&delayed, count);
}

static struct tally *own_tally(struct chime_pool *pool)
{
	return &store_own_shard(&pool->store)->tally;
}

static chime_id arm_far(struct chime_pool *pool)
{
	return accepted(chime_after(pool, HOUR, do_nothing, NULL));
}

static struct chime_pool *pool_with_a_passing_worker(int64_t keep_alive)
{
	return POOL(.max_workers = 1, .keep_alive = keep_alive, .flags = CHIME_CORE_TIMEOUT);
}

Test(fences, a_shutdown_sees_the_last_cancel)
{
	struct chime_pool *pool = POOL(.max_workers = 1);

	ASSERT_EQ(chime_cancel(pool, arm_far(pool)), 0);
	delay(&own_tally(pool)->vanished_lightly);
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	ASSERT_EQ(chime_await_termination(pool, PATIENCE), 0);
	finish_pool(pool);
}

Test(fences, a_pool_does_not_close_on_a_task_that_is_entering)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	const chime_id leaving = arm_far(pool), entering = arm_far(pool);

	delay(&own_tally(pool)->entered_lightly);
	/* As far as a shutdown has got that is held up before its own fence. */
	atomic_fetch_or(&pool->mode, MODE_SHUT);
	ASSERT_EQ(chime_cancel(pool, leaving), 0);
	ASSERT_EQ(stats_of(pool).phase, CHIME_DRAINING);
	ASSERT_EQ(pool_mode(pool) & MODE_CLOSING, 0);
	ASSERT_EQ(chime_cancel(pool, entering), 0);
	ASSERT_EQ(chime_await_termination(pool, PATIENCE), 0);
	finish_pool(pool);
}

Test(fences, the_last_worker_stays_for_a_task_that_is_entering)
{
	struct chime_pool *pool = pool_with_a_passing_worker(CHIME_MS);
	struct gate gate = { 0 };
	chime_id id;

	occupy_workers(pool, &gate, 1);
	id = arm_far(pool);
	delay(&own_tally(pool)->entered_lightly);
	gate_open(&gate);
	EVENTUALLY(pool_mode(pool) & MODE_STAYING);
	ASSERT_EQ(stats_of(pool).workers, 1);
	ASSERT_EQ(chime_cancel(pool, id), 0);
	finish_pool(pool);
}

Test(fences, the_last_worker_does_not_stay_for_a_cancelled_timer)
{
	struct chime_pool *pool = pool_with_a_passing_worker(CHIME_MS);
	struct gate gate = { 0 };

	occupy_workers(pool, &gate, 1);
	ASSERT_EQ(chime_cancel(pool, arm_far(pool)), 0);
	delay(&own_tally(pool)->vanished_lightly);
	gate_open(&gate);
	EVENTUALLY(stats_of(pool).workers == 0);
	finish_pool(pool);
}

Test(fences, a_worker_that_stays_does_not_fence_at_each_sleep)
{
	struct chime_pool *pool = pool_with_a_passing_worker(HOUR);

	accepted(chime_every(pool, CHIME_MS, do_nothing, NULL));
	EVENTUALLY(stats_of(pool).runs >= 50 && pool_mode(pool) & MODE_STAYING);
	ASSERT_THAT(atomic_load(&heavy_fences), <=, 1);
	finish_pool(pool);
}

Test(fences, nor_does_one_that_is_past_its_keep_alive)
{
	struct chime_pool *pool = pool_with_a_passing_worker(1);
	const chime_id id = arm_far(pool);

	/* Each earlier deadline wakes it, and gives it nothing to run. */
	for (int i = 1; i <= 20; i++) {
		const int64_t deadline = chime_now(pool) + HOUR - CHIME_SEC * 60 * i;

		ASSERT_EQ(chime_reset_at(pool, id, deadline), 0);
		EVENTUALLY(idle_watch(&pool->idle) <= deadline);
	}
	ASSERT_THAT(atomic_load(&heavy_fences), <=, 2);
	finish_pool(pool);
}

Test(fences, without_them_owners_count_as_guests_do)
{
	struct chime_pool *pool;

	is_refused = true;
	pool = pool_with_a_passing_worker(CHIME_MS);
	ASSERT_EQ(chime_cancel(pool, arm_far(pool)), 0);
	ASSERT_EQ(own_tally(pool)->entered_lightly + own_tally(pool)->vanished_lightly, 0);
	ASSERT_EQ(stats_of(pool).cancelled, 1);
	EVENTUALLY(stats_of(pool).workers == 0);
	finish_pool(pool);
	ASSERT_EQ(atomic_load(&heavy_fences), 0);
}
