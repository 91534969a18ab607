/* SPDX-License-Identifier: MIT */
/* Where the C library refuses a thread, or a fork handler, for a while. */
#include "host.h"

SUITE(thread_limit);

__typeof__(pthread_create) __real_pthread_create, __wrap_pthread_create;
__typeof__(pthread_atfork) __real_pthread_atfork, __wrap_pthread_atfork;

static atomic_bool at_limit;	  /* [any] */
static atomic_int refusals;	  /* [any] */
static struct gate *slow_refusal; /* [test] holds each refusal; set while no other thread calls */

/*
 * [test] For the next call only. The first is the library's as it is loaded, so in this program a
 * child that is forked before the first pool does not know it, and uses liburcu as a parent would.
 */
static int atfork_failure = ENOMEM;

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
			  void *(*body)(void *), void *arg)
{
	if (!at_limit)
		return __real_pthread_create(thread, attributes, body, arg);
	refusals++;
	if (slow_refusal)
		gate_pass(slow_refusal);
	return EAGAIN;
}

int __wrap_pthread_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
	const int failure = atfork_failure;

	atfork_failure = 0;
	return failure ? failure : __real_pthread_atfork(before, in_parent, in_child);
}

/* Has one worker, which @gate holds, and has been refused others during many calls. */
static struct chime_pool *press_against_limit(int core_workers, struct gate *gate)
{
	struct chime_pool *pool = POOL(.core_workers = core_workers, .max_workers = 4);
	int64_t start;

	occupy_workers(pool, gate, 1);
	at_limit = true;
	refusals = 0;
	start = real_now();
	for (int i = 0; i < 5000; i++)
		accepted(chime_after(pool, i % 2 * HOUR, do_nothing, NULL));
	ASSERT_THAT(refusals, >, 0);
	ASSERT_THAT(refusals, <=, 10 + (real_now() - start) / CHIME_MS);
	at_limit = false;
	return pool;
}

Test(thread_limit, calls_back_off_and_the_first_after_a_pause_gets_its_worker)
{
	for (int core_workers = 1; core_workers <= 4; core_workers += 3) {
		struct gate gate = { 0 };
		struct chime_pool *pool = press_against_limit(core_workers, &gate);

		pause_for(2 * CHIME_MS);
		run_on(pool, do_nothing, NULL, 0);
		gate_open(&gate);
		finish_pool(pool);
	}
}

static void *submit_one(void *pool)
{
	chime_submit(pool, do_nothing, NULL);
	return NULL;
}

Test(thread_limit, a_crowd_that_fails_together_does_not_lengthen_the_pause)
{
	struct chime_pool *pool = POOL(.core_workers = 4);
	struct gate gate = { 0 }, refusal = { 0 };
	pthread_t crowd[200];

	occupy_workers(pool, &gate, 1);
	slow_refusal = &refusal;
	at_limit = true;
	for (int i = 0; i < COUNT_OF(crowd); i++)
		ASSERT_EQ(__real_pthread_create(&crowd[i], NULL, submit_one, pool), 0);
	EVENTUALLY(count_threads_awake() == 1);
	gate_open(&refusal);
	for (int i = 0; i < COUNT_OF(crowd); i++)
		join_thread(crowd[i]);
	at_limit = false;
	pause_for(2 * CHIME_MS);
	submit_one(pool);
	ASSERT_THAT(stats_of(pool).workers, >, 1);
	gate_open(&gate);
	finish_pool(pool);
}

Test(thread_limit, a_resize_tries_at_once)
{
	struct gate gate = { 0 };
	struct chime_pool *pool = press_against_limit(1, &gate);

	ASSERT_EQ(chime_resize(pool, 2, 2), 0);
	ASSERT_EQ(stats_of(pool).workers, 2);
	gate_open(&gate);
	finish_pool(pool);
}

Test(thread_limit, a_pool_with_no_worker_always_tries)
{
	struct chime_pool *pool = POOL(.max_workers = 2);

	at_limit = true;
	for (int i = 1; i <= 100; i++) {
		ASSERT_EQ(chime_submit(pool, do_nothing, NULL), -EAGAIN);
		ASSERT_EQ(refusals, i);
	}
	at_limit = false;
	run_on(pool, do_nothing, NULL, 0);
	finish_pool(pool);
}

Test(thread_limit, a_blocked_worker_is_replaced_once_a_thread_can_be_had_with_no_further_call)
{
	struct chime_pool *pool = POOL(.core_workers = 1, .flags = CHIME_GROW_ON_BLOCK);
	struct gate gate = { 0 };

	occupy_workers(pool, &gate, 2);
	at_limit = true;
	for (int i = 0; i < 3; i++)
		accepted(chime_submit(pool, gate_task, &gate));
	EVENTUALLY(refusals >= 5);
	at_limit = false;
	EVENTUALLY(gate.arrived == 5);
	gate_open(&gate);
	finish_pool(pool);
}

Test(thread_limit, with_no_thread_for_a_monitor_the_pool_goes_on)
{
	struct chime_pool *pool = make_pool(NULL);
	struct gate gate = { 0 };
	atomic_int runs = 0;

	occupy_workers(pool, &gate, 1);
	at_limit = true;
	for (int i = 0; i < 100; i++)
		accepted(chime_after(pool, i % 2, count_run, &runs));
	gate_open(&gate);
	EVENTUALLY(runs == 100);
	ASSERT_EQ(stats_of(pool).peak_workers, 1);
	finish_pool(pool);
}

static struct chime_pool *parents_pool; /* set before the child starts */

static void find_the_pool_inherited(void)
{
	ASSERT_EQ(chime_submit(parents_pool, do_nothing, NULL), -ECHILD);
}

Test(thread_limit, a_refused_fork_handler_fails_only_that_create)
{
	atfork_failure = ENOMEM;
	ASSERT_EQ(chime_create(NULL, &parents_pool), -ENOMEM);
	parents_pool = POOL(.max_workers = 1);
	in_child(find_the_pool_inherited);
	finish_pool(parents_pool);
}
