/* SPDX-License-Identifier: MIT */
/* After fork() the parent carries on, and the child is told that the old pools are not its own. */
#include "support/process.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>
#include <urcu/urcu-bp.h>

SUITE(forking);

/* Set before the child starts. */
static struct chime_pool *old_pool;
static chime_id old_id;

static void assert_tasks_are_refused(struct chime_pool *pool, chime_id id)
{
	struct chime_status status;

	ASSERT_EQ(TRY_SCHEDULE(pool, .run = do_nothing, .priority = 3), -ECHILD);
	ASSERT_EQ(chime_submit(pool, do_nothing, NULL), -ECHILD);
	ASSERT_EQ(chime_after(pool, 1, do_nothing, NULL), -ECHILD);
	ASSERT_EQ(chime_at(pool, 1, do_nothing, NULL), -ECHILD);
	ASSERT_EQ(chime_every(pool, 1, do_nothing, NULL), -ECHILD);
	ASSERT_EQ(chime_cancel(pool, id), -ECHILD);
	ASSERT_EQ(chime_cancel_sync(pool, id), -ECHILD);
	ASSERT_EQ(chime_reset(pool, id, 2 * HOUR), -ECHILD);
	ASSERT_EQ(chime_reset_at(pool, id, 1), -ECHILD);
	ASSERT_EQ(chime_wait(pool, id, CHIME_FOREVER, NULL), -ECHILD);
	ASSERT_EQ(chime_release(pool, id), -ECHILD);
	ASSERT_EQ(chime_query(pool, id, &status), -ECHILD);
}

static void assert_pool_is_refused(struct chime_pool *pool)
{
	struct chime_stats stats;

	ASSERT_EQ(chime_run(pool, CHIME_FOREVER, 0), -ECHILD);
	ASSERT_EQ(chime_fd(pool), -ECHILD);
	ASSERT_EQ(chime_next_deadline(pool), -ECHILD);
	ASSERT_EQ(chime_now(pool), -ECHILD);
	ASSERT_EQ(chime_advance(pool, 1), -ECHILD);
	ASSERT_EQ(chime_resize(pool, 1, 2), -ECHILD);
	ASSERT_EQ(chime_set_keep_alive(pool, 1, true), -ECHILD);
	ASSERT_EQ(chime_get_stats(pool, &stats), -ECHILD);
	ASSERT_EQ(chime_shutdown(pool, 0), -ECHILD);
	ASSERT_EQ(chime_shutdown_now(pool, NULL, NULL), -ECHILD);
	ASSERT_EQ(chime_await_termination(pool, CHIME_FOREVER), -ECHILD);
	ASSERT_EQ(chime_destroy(pool), -ECHILD);
}

static void try_old_pool(void)
{
	assert_tasks_are_refused(old_pool, old_id);
	assert_pool_is_refused(old_pool);
}

static void try_old_and_new_pools(void)
{
	struct chime_pool *pool;

	try_old_pool();
	ASSERT_EQ(count_ring_mappings(), 0);
	pool = POOL(.max_workers = 2);
	exercise(pool);
	try_old_pool();
	finish_pool(pool);
}

Test(forking, the_child_is_refused_and_the_parent_keeps_its_timer)
{
	struct record timer = { 0 };

	old_pool = POOL(.max_workers = 2);
	old_id = SCHEDULE(old_pool, RECORDED(&timer), .delay = HOUR, .flags = CHIME_KEEP);
	exercise(old_pool);
	in_child(try_old_and_new_pools);
	ASSERT_EQ(chime_reset(old_pool, old_id, CHIME_MS), 0);
	AWAIT_END(&timer, CHIME_COMPLETED, 1);
	finish_pool(old_pool);
}

Test(forking, the_child_does_not_ring_the_parents_descriptor)
{
	struct pollfd watch = { .events = POLLIN };

	old_pool = POOL(.max_workers = CHIME_ZERO);
	old_id = SCHEDULE(old_pool, .run = do_nothing, .delay = HOUR);
	watch.fd = chime_fd(old_pool);
	ASSERT_EQ(chime_run(old_pool, 0, 0), 0);
	in_child(try_old_and_new_pools);
	ASSERT_EQ(poll(&watch, 1, 0), 0);
	ASSERT_EQ(chime_reset(old_pool, old_id, 0), 0);
	ASSERT_EQ(poll(&watch, 1, PATIENCE / CHIME_MS), 1);
	ASSERT_EQ(chime_run(old_pool, 0, 0), 1);
	finish_pool(old_pool);
}

static void make_a_pool_and_fork_again(void)
{
	old_pool = POOL(.max_workers = 1);
	old_id = SCHEDULE(old_pool, .run = do_nothing, .delay = HOUR);
	exercise(old_pool);
	in_child(try_old_and_new_pools);
	exercise(old_pool);
	finish_pool(old_pool);
}

Test(forking, a_grandchild_is_refused_the_childs_pool)
{
	struct chime_pool *pool = POOL(.max_workers = 1);

	exercise(pool);
	in_child(make_a_pool_and_fork_again);
	finish_pool(pool);
}

static int fork_here(void *arg)
{
	(void)arg;
	return start_child(try_old_and_new_pools);
}

Test(forking, a_task_may_fork)
{
	int child = 0;

	old_pool = POOL(.max_workers = 1);
	old_id = SCHEDULE(old_pool, .run = do_nothing, .delay = HOUR);
	ASSERT_EQ(chime_wait(old_pool, SCHEDULE(old_pool, .run = fork_here, .flags = CHIME_KEEP),
			     PATIENCE, &child),
		  CHIME_COMPLETED);
	await_child(child);
	exercise(old_pool);
	finish_pool(old_pool);
}

static int fork_and_return(void *child)
{
	const pid_t forked = fork();

	if (forked)
		*(_Atomic pid_t *)child = forked;
	return 0;
}

/* The child's only thread is a copy of the worker. It must run nothing more, and then end. */
Test(forking, a_task_may_return_in_the_child)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	_Atomic pid_t child = 0;

	/* Its search for leaks at exit would miss what the vanished threads pointed to. */
	skip_if_sanitized();
	accepted(chime_after(pool, HOUR, do_nothing, NULL));
	accepted(chime_submit(pool, fork_and_return, &child));
	EVENTUALLY(child);
	await_child(child);
	exercise(pool);
	finish_pool(pool);
}

static void fork_inside_own_loop(void)
{
	for (int by_advance = 0; by_advance <= 1; by_advance++) {
		struct chime_pool *pool = MANUAL_POOL();
		_Atomic pid_t child = 0;
		atomic_int later_runs = 0;
		int result;

		accepted(chime_submit(pool, fork_and_return, &child));
		accepted(chime_submit(pool, count_run, &later_runs));
		result = by_advance ? chime_advance(pool, 1) : chime_run(pool, 0, 0);
		ASSERT_EQ(later_runs, child != 0);
		if (!child) {
			ASSERT_EQ(result, -ECHILD);
			return;
		}
		ASSERT_EQ(result, by_advance ? 0 : 2);
		await_child(child);
		finish_pool(pool);
	}
}

Test(forking, an_event_loop_stops_in_the_child_of_its_task)
{
	in_child(fork_inside_own_loop);
}

/* Every field is [any]. */
static struct {
	atomic_bool stop;
	atomic_int warm; /* threads that have been round their loop once */
	atomic_int submitted, runs, errors;
} load;

static void arm_and_cancel(void)
{
	const chime_id id = chime_after(old_pool, HOUR, do_nothing, NULL);

	load.errors += chime_reset(old_pool, id, HOUR / 2) != 0;
	load.errors += chime_cancel(old_pool, id) != 0;
	if (load.submitted - load.runs < 1000) {
		load.submitted++;
		load.errors += chime_submit(old_pool, count_run, &load.runs) < 0;
	}
}

/*
 * No thread comes or goes: a child's exit() can hang if it was forked as one did, inside liburcu.
 */
static void make_and_destroy(void)
{
	const struct chime_config config = { .max_workers = CHIME_ZERO };
	struct chime_pool *pool = NULL;

	load.errors += chime_create(&config, &pool) != 0;
	load.errors += chime_after(pool, HOUR, do_nothing, NULL) < 0;
	load.errors += chime_destroy(pool) != 0;
	pause_for(100 * CHIME_US);
}

static void *keep_busy(void *arg)
{
	void (*const *step)(void) = arg;

	(*step)();
	load.warm++;
	while (!load.stop)
		(*step)();
	return NULL;
}

static void fork_under_load(void (*step)(void))
{
	struct gate gate = { 0 };
	void (*busy)(void) = arm_and_cancel;
	pthread_t threads[2];

	old_pool = POOL(.core_workers = 2, .max_workers = 2);
	old_id = SCHEDULE(old_pool, .run = do_nothing, .period = CHIME_MS);
	occupy_workers(old_pool, &gate, 2);
	gate_open(&gate);
	threads[0] = start_thread(keep_busy, &busy);
	threads[1] = start_thread(keep_busy, &step);
	EVENTUALLY(load.warm == 2 && load.runs > 100);
	for (int i = 0; i < 25; i++)
		in_child(try_old_and_new_pools);
	load.stop = true;
	join_thread(threads[0]);
	join_thread(threads[1]);
	EVENTUALLY(load.runs == load.submitted);
	ASSERT_EQ(load.errors, 0);
	finish_pool(old_pool);
}

Test(forking, while_threads_schedule)
{
	fork_under_load(arm_and_cancel);
}

Test(forking, while_pools_come_and_go)
{
	/* The sanitizer's own allocator is not safe across such a fork. */
	skip_if_sanitized();
	fork_under_load(make_and_destroy);
}

/* ---- A program that uses liburcu itself ---------------------------------- */

static void forget(struct rcu_head *head)
{
	(void)head;
}

/* The handlers are liburcu's advice. They take its locks, and so must be the only ones that do. */
static void fork_with_own_handlers(void)
{
	static struct rcu_head heads[5];

	pthread_atfork(urcu_bp_before_fork, urcu_bp_after_fork_parent, urcu_bp_after_fork_child);
	pthread_atfork(urcu_bp_call_rcu_before_fork, urcu_bp_call_rcu_after_fork_parent,
		       urcu_bp_call_rcu_after_fork_child);
	old_pool = POOL(.max_workers = 1);
	old_id = SCHEDULE(old_pool, .run = do_nothing, .delay = HOUR);
	for (int i = 0; i < COUNT_OF(heads); i++) {
		pid_t child;

		urcu_bp_call_rcu(&heads[i], forget);
		child = fork();
		if (!child)
			_exit(chime_now(old_pool) != -ECHILD);
		await_child(child);
	}
	finish_pool(old_pool);
	_exit(0);
}

Test(forking, the_program_may_have_liburcus_handlers, .init = skip_if_sanitized)
{
	in_child(fork_with_own_handlers);
}
