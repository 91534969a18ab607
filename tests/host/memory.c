/* SPDX-License-Identifier: MIT */
/* Memory goes back after a burst, does not creep up, and may run out. */
#include "support/process.h"

#include <malloc.h>
#include <sys/resource.h>

#define BURST 500000
#define SMALL_STACK (256 * KIB)

TestSuite(memory, .timeout = TEST_SECONDS, .init = skip_if_sanitized);

static chime_id ids[BURST];

struct burst {
	struct chime_pool *pool;
	struct gate gate;
	int64_t before, grown; /* resident bytes */
	uint64_t held;	       /* by the pool's own count, at the peak */
};

/* Schedules the burst while the only worker is stuck, so that all of it is pending at once. */
static void start_burst(struct burst *burst, struct chime_task task)
{
	for (int i = 0; i < BURST; i++)
		ids[i] = -1;
	burst->pool = POOL(.max_workers = 1);
	occupy_workers(burst->pool, &burst->gate, 1);
	burst->before = resident_bytes();
	task.run = do_nothing;
	for (int i = 0; i < BURST; i++)
		ids[i] = accepted(chime_schedule(burst->pool, &task));
	burst->grown = resident_bytes() - burst->before;
	burst->held = stats_of(burst->pool).bytes;
	ASSERT_THAT(burst->grown, >, BURST * 16);
}

static void assert_memory_goes_back(struct burst *burst)
{
	EVENTUALLY(stats_of(burst->pool).pending == 0);
	EVENTUALLY(resident_bytes() - burst->before < burst->grown / 8);
	EVENTUALLY(stats_of(burst->pool).bytes < burst->held / 8);
	gate_open(&burst->gate);
	finish_pool(burst->pool);
}

/* A @stride that shares no factor with BURST visits every task once. */
static void cancel_burst(struct burst *burst, int64_t stride)
{
	for (int64_t i = 0; i < BURST; i++)
		ASSERT_EQ(chime_cancel(burst->pool, ids[i * stride % BURST]), 0);
}

static void run_burst(struct chime_task task)
{
	struct burst burst = { 0 };

	start_burst(&burst, task);
	gate_open(&burst.gate);
	assert_memory_goes_back(&burst);
}

Test(memory, goes_back_when_timers_have_run)
{
	run_burst((struct chime_task){ .delay = CHIME_MS });
}

Test(memory, goes_back_when_queued_tasks_have_run)
{
	run_burst((struct chime_task){ 0 });
}

Test(memory, goes_back_when_timers_are_cancelled_while_the_worker_sleeps)
{
	struct burst burst = { 0 };

	start_burst(&burst, (struct chime_task){ .delay = HOUR });
	gate_open(&burst.gate);
	exercise(burst.pool);
	cancel_burst(&burst, 1);
	assert_memory_goes_back(&burst);
}

Test(memory, goes_back_when_periodic_tasks_are_cancelled_while_the_worker_is_stuck)
{
	struct burst burst = { 0 };

	start_burst(&burst, (struct chime_task){ .delay = HOUR, .period = HOUR, .priority = 1 });
	cancel_burst(&burst, 1);
	assert_memory_goes_back(&burst);
}

Test(memory, goes_back_when_queued_tasks_are_cancelled_while_the_worker_is_stuck)
{
	struct burst burst = { 0 };

	start_burst(&burst, (struct chime_task){ 0 });
	cancel_burst(&burst, 1);
	assert_memory_goes_back(&burst);
}

static void *cancel_scattered(void *burst)
{
	const struct burst *of = burst;

	for (int64_t i = 0; i < BURST; i++)
		chime_cancel(of->pool, ids[i * 7919 % BURST]);
	return NULL;
}

/* The last few cancellations lie in as many chunks, and must not keep them all. */
Test(memory, goes_back_when_another_thread_cancels_in_no_order)
{
	struct burst burst = { 0 };

	start_burst(&burst, (struct chime_task){ .delay = HOUR });
	gate_open(&burst.gate);
	join_thread(start_thread(cancel_scattered, &burst));
	assert_memory_goes_back(&burst);
}

Test(memory, goes_back_when_kept_outcomes_are_released)
{
	struct burst burst = { 0 };

	start_burst(&burst, (struct chime_task){ .flags = CHIME_KEEP });
	gate_open(&burst.gate);
	EVENTUALLY(stats_of(burst.pool).completed == BURST + 1);
	for (int i = 0; i < BURST; i++)
		ASSERT_EQ(chime_release(burst.pool, ids[i]), 0);
	assert_memory_goes_back(&burst);
}

static void run_burst_at(struct chime_pool *pool, int priority)
{
	for (int i = 0; i < BURST / 2; i++)
		SCHEDULE(pool, .run = do_nothing, .delay = 1, .priority = priority);
	advance(pool, 1);
}

/* Or else the pool's room would stay with whichever thread or priority used it first. */
Test(memory, that_one_burst_emptied_serves_another_shards)
{
	struct chime_pool *pool = MANUAL_POOL();
	const int64_t before = mapped_bytes();
	int64_t first;

	run_burst_at(pool, 0);
	first = mapped_bytes() - before;
	run_burst_at(pool, 1);
	ASSERT_THAT(mapped_bytes() - before - first, <, first / 2);
	ASSERT_EQ(stats_of(pool).completed, BURST);
	finish_pool(pool);
}

/* The bounds leave room for the C library's caches, and for less than 32 bytes a round. */
static void assert_no_growth(void (*round)(struct chime_pool *), struct chime_pool *pool)
{
	int64_t resident, mapped, allocated;

	mallopt(M_ARENA_MAX, 1);
	for (int i = 0; i < 200; i++)
		round(pool);
	resident = resident_bytes();
	mapped = mapped_bytes();
	allocated = (int64_t)mallinfo2().uordblks;
	for (int i = 0; i < 2000; i++)
		round(pool);
	EVENTUALLY((int64_t)mallinfo2().uordblks - allocated < 48 * KIB);
	EVENTUALLY(resident_bytes() - resident < MIB);
	EVENTUALLY(mapped_bytes() - mapped < 4 * MIB);
}

static atomic_int failures;

static void *visit(void *pool)
{
	const chime_id id = chime_after(pool, HOUR, do_nothing, NULL);

	failures += chime_submit(pool, do_nothing, NULL) < 0 || chime_cancel(pool, id) != 0;
	return NULL;
}

static void visit_from_a_new_thread(struct chime_pool *pool)
{
	join_thread(start_thread(visit, pool));
}

Test(memory, is_steady_while_threads_come_and_go)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .shards = 2);

	assert_no_growth(visit_from_a_new_thread, pool);
	ASSERT_EQ(failures, 0);
	finish_pool(pool);
}

static void use_a_new_pool(struct chime_pool *unused)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .stack_size = SMALL_STACK);

	(void)unused;
	SCHEDULE(pool, .run = do_nothing, .period = HOUR, .priority = 1);
	visit(pool);
	ASSERT_EQ(chime_destroy(pool), 0);
}

Test(memory, is_steady_while_pools_come_and_go)
{
	assert_no_growth(use_a_new_pool, NULL);
	ASSERT_EQ(failures, 0);
}

/* One at a time: the C library would keep a stack for each that was still on its way out. */
static void use_a_new_worker(struct chime_pool *pool)
{
	const int threads = count_threads();

	accepted(chime_submit(pool, do_nothing, NULL));
	EVENTUALLY(stats_of(pool).workers == 0 && count_threads() <= threads);
}

Test(memory, is_steady_while_workers_come_and_go)
{
	struct chime_pool *pool =
		POOL(.core_workers = CHIME_ZERO, .keep_alive = 1, .stack_size = SMALL_STACK);

	assert_no_growth(use_a_new_worker, pool);
	finish_pool(pool);
}

static int ends;

static void count_end(void *arg, chime_id id, enum chime_state end, int result)
{
	(void)arg, (void)id, (void)end, (void)result;
	ends++;
}

static void run_out_of_address_space(void)
{
	struct chime_pool *pool = MANUAL_POOL();
	atomic_int runs = 0;
	const struct chime_task task = { count_run, &runs, count_end, .delay = 1, .period = 1 };
	const chime_id first = accepted(chime_schedule(pool, &task));
	const rlim_t bytes = mapped_bytes() + 8 * MIB;
	int count = 1;
	chime_id id;

	ASSERT_EQ(setrlimit(RLIMIT_AS, &(struct rlimit){ bytes, bytes }), 0);
	while ((id = chime_schedule(pool, &task)) > 0)
		count++;
	ASSERT_EQ(id, -ENOMEM);
	ASSERT_EQ(stats_of(pool).rejected, 1);
	advance(pool, 2);
	ASSERT_EQ(runs, 2 * count);
	ASSERT_EQ(chime_cancel(pool, first), 0);
	ASSERT_EQ(chime_shutdown_now(pool, NULL, NULL), count - 1);
	ASSERT_EQ(ends, count);
	finish_pool(pool);
}

Test(memory, that_runs_out_is_enomem_and_accepted_tasks_go_on)
{
	in_child(run_out_of_address_space);
}

static void cancel_and_arm_with_no_address_space(void)
{
	struct chime_pool *pool = MANUAL_POOL();
	const rlim_t bytes = mapped_bytes() + 16 * MIB;
	chime_id id, last = 0;

	ASSERT_EQ(setrlimit(RLIMIT_AS, &(struct rlimit){ bytes, bytes }), 0);
	while ((id = chime_after(pool, HOUR, do_nothing, NULL)) > 0)
		last = id;
	ASSERT_EQ(id, -ENOMEM);
	for (int i = 0; i < 4; i++) {
		ASSERT_EQ(chime_cancel(pool, last), 0);
		last = i % 2 ? accepted(chime_after(pool, HOUR, do_nothing, NULL))
			     : SCHEDULE(pool, .run = do_nothing, .delay = HOUR);
		ASSERT_EQ(chime_after(pool, HOUR, do_nothing, NULL), -ENOMEM);
	}
	finish_pool(pool);
}

Test(memory, that_has_run_out_has_room_for_one_timer_after_each_cancel)
{
	in_child(cancel_and_arm_with_no_address_space);
}
