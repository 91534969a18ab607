/* SPDX-License-Identifier: MIT */
/* A pool at its full size. This takes gigabytes and thousands of threads: see ./dev limits. */
#include "support/process.h"

#include <stdio.h>
#include <stdlib.h>

#define PROMISED_TASKS 50000000
#define REFUSALS 100000

TestSuite(limits, .timeout = 900);

static void *idle_thread(void *gate)
{
	gate_pass(gate);
	return NULL;
}

static void skip_unless_threads_are_plenty(void)
{
	static pthread_t threads[CHIME_WORKERS_MAX + 8];
	struct gate gate = { 0 };
	int count = 0;

	while (count < COUNT_OF(threads) &&
	       !pthread_create(&threads[count], NULL, idle_thread, &gate))
		count++;
	gate_open(&gate);
	for (int i = 0; i < count; i++)
		join_thread(threads[i]);
	if (count < COUNT_OF(threads))
		skip_without("the right to start over 4,096 threads");
}

Test(full_size, every_worker_runs_a_task_at_once, .init = skip_unless_threads_are_plenty)
{
	struct chime_pool *pool = POOL(.core_workers = 1, .max_workers = CHIME_WORKERS_MAX,
				       .queue_capacity = CHIME_ZERO);
	struct gate growing = { 0 }, due = { 0 };

	occupy_workers(pool, &growing, CHIME_WORKERS_MAX);
	ASSERT_EQ(stats_of(pool).workers, CHIME_WORKERS_MAX);
	ASSERT_EQ(chime_submit(pool, do_nothing, NULL), -EAGAIN);
	gate_open(&growing);
	EVENTUALLY(stats_of(pool).running == 0);

	for (int i = 0; i < CHIME_WORKERS_MAX; i++)
		accepted(chime_after(pool, 100 * CHIME_MS, gate_task, &due));
	EVENTUALLY(due.arrived == CHIME_WORKERS_MAX);
	printf("%d workers, %d of them with rings\n", CHIME_WORKERS_MAX, count_rings());
	gate_open(&due);

	ASSERT_EQ(chime_set_keep_alive(pool, CHIME_MS, false), 0);
	EVENTUALLY(stats_of(pool).workers == 1);
	ASSERT_EQ(stats_of(pool).peak_workers, CHIME_WORKERS_MAX);
	finish_pool(pool);
	ASSERT_EQ(count_rings(), 0);
}

static void skip_unless_memory_is_plenty(void)
{
	if (read_number("/proc/meminfo", "MemAvailable:") * KIB < CHIME_TASKS_MAX * INT64_C(96))
		skip_without("6 GiB of free memory");
}

struct filling {
	struct chime_pool *pool;
	chime_id *ids;
	int32_t priority;
	int64_t count;
	chime_id refusal;
};

static void *fill(void *arg)
{
	struct filling *filling = arg;
	chime_id id = 0;

	filling->count = 0;
	while (filling->count <= CHIME_TASKS_MAX &&
	       (id = TRY_SCHEDULE(filling->pool, .run = do_nothing, .delay = HOUR,
				  .priority = filling->priority)) > 0)
		filling->ids[filling->count++] = id;
	filling->refusal = id;
	return NULL;
}

static void assert_is_full(const struct filling *filling)
{
	ASSERT_EQ(filling->refusal, -EAGAIN);
	ASSERT_THAT(filling->count, >=, PROMISED_TASKS);
	ASSERT_THAT(filling->count, <=, CHIME_TASKS_MAX);
	ASSERT_EQ(stats_of(filling->pool).pending, filling->count);
}

/* A refusal that searched the pool would take many times this long. */
static void assert_refuses_at_once(struct chime_pool *pool)
{
	const int64_t start = real_now();

	for (int i = 0; i < REFUSALS; i++)
		ASSERT_EQ(TRY_SCHEDULE(pool, .run = do_nothing, .priority = i % 2), -EAGAIN);
	ASSERT_THAT(real_now() - start, <, PATIENCE);
	printf("a refusal takes %lld ns\n", (long long)(real_now() - start) / REFUSALS);
}

Test(full_size, a_full_pool_refuses_and_carries_on, .init = skip_unless_memory_is_plenty)
{
	struct filling filling = { .pool = POOL(.max_workers = 2, .shards = 4) };
	struct chime_pool *pool = filling.pool;
	const int64_t before = resident_bytes();
	int64_t grown;

	filling.ids = calloc(CHIME_TASKS_MAX + 1, sizeof(chime_id));
	fill(&filling);
	assert_is_full(&filling);
	grown = resident_bytes() - before;
	printf("%lld tasks, of %.1f bytes each with the id\n", (long long)filling.count,
	       (double)grown / (double)filling.count);
	assert_refuses_at_once(pool);

	ASSERT_EQ(chime_reset(pool, filling.ids[0], 0), 0);
	EVENTUALLY(stats_of(pool).completed == 1);
	for (int64_t i = 1; i < filling.count; i++)
		ASSERT_EQ(chime_cancel(pool, filling.ids[i]), 0);
	/* The ids stay, and so does each chunk's header page, which is a byte a task. */
	EVENTUALLY(resident_bytes() - before <
		   filling.count * (int64_t)sizeof(chime_id) + filling.count * 5 / 4);

	/* The room is the pool's, whichever thread and priority had it before. */
	filling.priority = 1;
	join_thread(start_thread(fill, &filling));
	assert_is_full(&filling);
	ASSERT_EQ(chime_shutdown_now(pool, NULL, NULL), filling.count);
	finish_pool(pool);
	free(filling.ids);
}

struct crowd {
	struct chime_pool *pool; /* [fixed] */
	struct gate done;
	atomic_int failures; /* [any] */
};

/* It stays until all have been here, or the next would get its number and its shards. */
static void *use_every_priority(void *arg)
{
	struct crowd *crowd = arg;

	for (int priority = CHIME_PRIORITY_MIN; priority <= CHIME_PRIORITY_MAX; priority++) {
		const chime_id timer = TRY_SCHEDULE(crowd->pool, .run = do_nothing, .delay = HOUR,
						    .priority = priority);

		crowd->failures +=
			TRY_SCHEDULE(crowd->pool, .run = do_nothing, .priority = priority) < 0;
		crowd->failures += chime_cancel(crowd->pool, timer) != 0;
	}
	gate_pass(&crowd->done);
	return NULL;
}

static void skip_unless_both_are_plenty(void)
{
	skip_unless_threads_are_plenty();
	skip_unless_memory_is_plenty();
}

/* Those shards have had 15,360 of the pool's 16,384 chunks. */
Test(full_size, shards_that_are_left_empty_do_not_keep_the_room,
     .init = skip_unless_both_are_plenty)
{
	static pthread_t threads[CHIME_SHARDS_MAX];
	struct crowd crowd = { .pool = POOL(.max_workers = 2, .shards = CHIME_SHARDS_MAX) };
	struct filling filling = { .pool = crowd.pool };

	for (int i = 0; i < COUNT_OF(threads); i++)
		threads[i] = start_thread(use_every_priority, &crowd);
	EVENTUALLY(crowd.done.arrived == COUNT_OF(threads));
	ASSERT_EQ(crowd.failures, 0);
	EVENTUALLY(stats_of(crowd.pool).completed == stats_of(crowd.pool).cancelled);

	filling.ids = calloc(CHIME_TASKS_MAX + 1, sizeof(chime_id));
	fill(&filling);
	printf("%lld tasks beside the empty shards\n", (long long)filling.count);
	assert_is_full(&filling);
	gate_open(&crowd.done);
	for (int i = 0; i < COUNT_OF(threads); i++)
		join_thread(threads[i]);
	finish_pool(crowd.pool);
	free(filling.ids);
}

Test(full_size, a_million_open_groups)
{
	static chime_id ids[1000000];
	const struct chime_group connection = { .max_running = 1, .timeout = HOUR };
	struct chime_pool *pool = POOL(.max_workers = 2);
	const int64_t before = resident_bytes() + (int64_t)sizeof(ids);

	for (int i = 0; i < COUNT_OF(ids); i++)
		ids[i] = accepted(chime_group_open(pool, &connection));
	printf("an open group takes %.1f bytes\n",
	       (double)(resident_bytes() - before) / COUNT_OF(ids));
	ASSERT_EQ(stats_of(pool).groups, COUNT_OF(ids));
	ASSERT_THAT(stats_of(pool).bytes, <=, COUNT_OF(ids) * 128);
	ASSERT_THAT(resident_bytes() - before, <=, COUNT_OF(ids) * 128);

	for (int i = 0; i < COUNT_OF(ids); i++)
		SCHEDULE(pool, .run = do_nothing, .delay = HOUR, .group = ids[i]);
	for (int i = 0; i < COUNT_OF(ids); i++)
		ASSERT_EQ(chime_cancel(pool, ids[i]), 0);
	ASSERT_EQ(stats_of(pool).groups, 0);
	ASSERT_EQ(stats_of(pool).cancelled, COUNT_OF(ids));
	finish_pool(pool);
}
