/* SPDX-License-Identifier: MIT */
/* chime_fork_join(), and what holds for the pieces of both calls. */
#include "pieces.h"

SUITE(fork_join);

static int (*const on_each[])(struct chime_pool *, int, chime_fn, void *) = { on_each_by_forks,
									      on_each_by_loop };

struct half {
	struct meeting *meeting;
	int result, calls;
};

static int run_half(void *arg)
{
	struct half *half = arg;

	half->calls++;
	return meet(half->meeting) ? -ETIMEDOUT : half->result;
}

Test(fork_join, calls_both_and_returns_the_first_failure_stolen_or_not)
{
	const int results[] = { 0, 5, -EIO, INT32_MIN };

	for (int threads = 1; threads <= 2; threads++) {
		struct chime_pool *pool = POOL(.max_workers = threads == 1 ? CHIME_ZERO : 1);

		for (int i = 0; i < 16; i++) {
			struct meeting meeting = { .size = threads };
			struct half a = { &meeting, .result = results[i / 4] };
			struct half b = { &meeting, .result = results[i % 4] };

			ASSERT_EQ(chime_fork_join(pool, run_half, &a, run_half, &b),
				  a.result < 0	 ? a.result
				  : b.result < 0 ? b.result
						 : 0);
			ASSERT_EQ(a.calls, 1);
			ASSERT_EQ(b.calls, 1);
		}
		finish_pool(pool);
	}
}

static int fork_badly(void *pool)
{
	return chime_fork_join(pool, NULL, NULL, fork_badly, NULL) == -EINVAL &&
			       chime_fork_join(pool, fork_badly, NULL, NULL, NULL) == -EINVAL &&
			       chime_fork_join(NULL, fork_badly, NULL, fork_badly, NULL) ==
				       -EINVAL &&
			       chime_parallel_for(pool, 0, NULL, NULL) == -EINVAL &&
			       chime_parallel_for(NULL, 1, meet_in_range, NULL) == -EINVAL
		       ? 0
		       : -1;
}

Test(fork_join, bad_arguments_are_refused_inside_a_piece_too)
{
	struct chime_pool *pool = WORKERS(1);

	ASSERT_EQ(fork_badly(pool), 0);
	ASSERT_EQ(on_each_by_forks(pool, 2, fork_badly, pool), 0);
	finish_pool(pool);
}

/* ---- Who does the work ---- */

Test(fork_join, blocking_pieces_reach_every_worker_in_a_tree_of_any_shape)
{
	for (int first_share = 0; first_share <= 8; first_share += 4) {
		struct chime_pool *pool = WORKERS(5);

		/*
		 * Workers that are yet to start, that have just finished, that sleep, and that
		 * lead.
		 */
		for (int round = 0; round < 8; round++) {
			struct meeting meeting = { .size = 6 - round / 4 };
			struct tree tree = { pool, meeting.size, first_share, meet, &meeting };

			if (round % 4 == 3)
				accepted(chime_after(pool, HOUR, do_nothing, NULL));
			if (round % 4 >= 2)
				await_quiet();
			ASSERT_EQ(round < 4 ? fork_tree(&tree)
					    : result_of_task(pool, fork_tree, &tree),
				  0);
		}
		finish_pool(pool);
	}
}

struct lopsided {
	struct chime_pool *pool;
	int depth;
};

static int meet_under_tiny_halves(void *arg)
{
	const struct lopsided *tree = arg;

	if (!tree->depth)
		return on_each_by_forks(tree->pool, 2, NULL, NULL);
	return chime_fork_join(tree->pool, meet_under_tiny_halves,
			       &(struct lopsided){ tree->pool, tree->depth - 1 }, do_nothing, NULL);
}

Test(fork_join, and_under_a_few_tiny_ones_that_are_offered_first)
{
	struct chime_pool *pool = WORKERS(1);

	for (int depth = 0; depth <= 4; depth++)
		ASSERT_EQ(meet_under_tiny_halves(&(struct lopsided){ pool, depth }), 0);
	finish_pool(pool);
}

static int fork_tiny_and_then_meet(void *pool)
{
	for (int i = 0; i < 2000; i++)
		chime_fork_join(pool, do_nothing, NULL, do_nothing, NULL);
	return on_each_by_forks(pool, 4, NULL, NULL);
}

Test(fork_join, and_so_they_do_right_after_tiny_ones)
{
	struct chime_pool *pool = WORKERS(3);

	for (int round = 0; round < 10; round++) {
		ASSERT_EQ(fork_tiny_and_then_meet(pool), 0);
		ASSERT_EQ(on_each_by_loop(pool, 4, NULL, NULL), 0);
	}
	finish_pool(pool);
}

Test(fork_join, workers_start_up_to_the_core_and_no_further_and_retire_again)
{
	const uint32_t flags[] = { 0, CHIME_GROW_ON_BLOCK, CHIME_QUEUE_FIRST };

	for (int i = 0; i < 2 * COUNT_OF(flags); i++) {
		struct chime_pool *pool =
			POOL(.core_workers = 2, .max_workers = 8,
			     .flags = flags[i / 2] | CHIME_CORE_TIMEOUT, .keep_alive = CHIME_MS);

		for (int round = 0; round < 2; round++) {
			ASSERT_EQ(on_each[i % 2](pool, 3, NULL, NULL), 0);
			assert_pieces_add_up(pool);
			EVENTUALLY(stats_of(pool).workers == 0);
		}
		ASSERT_EQ(stats_of(pool).peak_workers, 2);
		finish_pool(pool);
	}
}

static int nap(void *unused)
{
	(void)unused;
	return chime_sleep(10 * CHIME_MS);
}

Test(fork_join, not_even_for_pieces_that_block)
{
	for (int32_t core = CHIME_ZERO; core <= 1; core += 2) {
		struct chime_pool *pool = POOL(.core_workers = core, .max_workers = 8,
					       .flags = core == 1 ? CHIME_GROW_ON_BLOCK : 0);

		ASSERT_EQ(fork_tree(&(struct tree){ pool, 8, 4, nap, NULL }), 0);
		ASSERT_EQ(stats_of(pool).peak_workers, core == 1);
		finish_pool(pool);
	}
}

Test(fork_join, the_caller_does_it_all_in_a_pool_that_is_full_busy_or_shut_down)
{
	struct chime_pool *pool = POOL(.max_workers = 2, .queue_capacity = 1, .max_tasks = 3,
				       .on_full = CHIME_FULL_BLOCK);
	struct gate gate = { 0 };

	occupy_workers(pool, &gate, 2);
	accepted(chime_submit(pool, do_nothing, NULL));
	assert_pieces_add_up(pool);
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	assert_pieces_add_up(pool);
	ASSERT_EQ(chime_shutdown_now(pool, NULL, NULL), 1);
	assert_pieces_add_up(pool);
	gate_open(&gate);
	ASSERT_EQ(chime_await_termination(pool, PATIENCE), 0);
	assert_pieces_add_up(pool);
	ASSERT_EQ(stats_of(pool).rejected, 0);
	finish_pool(pool);
}

MANUAL_TEST(fork_join, or_has_no_workers_or_a_manual_clock)
{
	assert_pieces_add_up(pool);
	ASSERT_EQ(stats_of(pool).accepted, 0);
	advance(pool, 1);
	finish_pool(pool);
}

Test(fork_join, a_loops_thread_takes_no_piece)
{
	struct chime_pool *pool = POOL(.max_workers = CHIME_ZERO);
	struct call run = CALL(CALL_RUN, pool, .time = CHIME_FOREVER);
	long switches;

	start_blocked_call(&run);
	await_silence("");
	switches = take_census("").switches;
	assert_pieces_add_up(pool);
	ASSERT_EQ(take_census("").switches, switches);
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	ASSERT_THAT(finish_call(&run), <=, 0);
	finish_pool(pool);
}

#define TINY_FORKS 100000

static int skip_range(void *unused, size_t from, size_t to)
{
	(void)unused, (void)from, (void)to;
	return 0;
}

static int fork_flatly(void *pool)
{
	int failures = 0;

	for (int i = 0; i < TINY_FORKS / 2; i++) {
		failures += !!chime_fork_join(pool, do_nothing, NULL, do_nothing, NULL);
		failures += !!chime_parallel_for(pool, 2, skip_range, NULL);
	}
	return failures;
}

/* A forker makes a system call only to wake a worker, or to wait for a piece that one has taken. */
Test(fork_join, tiny_pieces_do_not_each_wake_a_worker_and_the_workers_then_sleep)
{
	struct chime_pool *pool = WORKERS(3);

	ASSERT_EQ(fork_flatly(pool), 0);
	ASSERT_EQ(result_of_task(pool, fork_flatly, pool), 0);
	ASSERT_THAT(stats_of(pool).wakeups, <, TINY_FORKS / 10);
	await_silence("");
	finish_pool(pool);
}

/* ---- Nesting ---- */

static int spin_and_count(void *leaves)
{
	spin_for(CHIME_US);
	return count_run(leaves);
}

Test(fork_join, forks_nest_thousands_deep)
{
	struct chime_pool *pool = POOL(.max_workers = 3, .core_workers = 3, .stack_size = 32 << 20);

	for (int first_share = 0; first_share <= 8; first_share += 8) {
		atomic_int leaves = 0;
		struct tree tree = { pool, 5000, first_share, spin_and_count, &leaves };

		ASSERT_EQ(result_of_task(pool, fork_tree, &tree), 0);
		ASSERT_EQ(leaves, 5000);
	}
	finish_pool(pool);
}

struct nest {
	struct chime_pool *pools[2];
	int depth;
	atomic_int *leaves;
};

static int nest_deeper(void *arg);

static int nest_in_range(void *nest, size_t from, size_t to)
{
	int result = 0;

	for (; from < to && !result; from++)
		result = nest_deeper(nest);
	return result;
}

static int nest_deeper(void *arg)
{
	struct nest inner = *(struct nest *)arg;
	struct chime_pool *pool = inner.pools[inner.depth / 3 % 2];

	if (!inner.depth--)
		return spin_and_count(inner.leaves);
	return inner.depth % 2 ? chime_fork_join(pool, nest_deeper, &inner, nest_deeper, &inner)
			       : chime_parallel_for(pool, 2, nest_in_range, &inner);
}

static void *nest_on_thread(void *nest)
{
	nest_deeper(nest);
	return NULL;
}

Test(fork_join, forks_and_loops_nest_across_pools_from_many_threads)
{
	atomic_int leaves = 0;
	struct nest nest = { { WORKERS(2), make_pool(NULL) }, 12, &leaves };
	const chime_id id = SCHEDULE(nest.pools[0], nest_deeper, &nest, .flags = CHIME_KEEP);

	on_threads(4, nest_on_thread, &nest);
	ASSERT_EQ(chime_wait(nest.pools[0], id, PATIENCE, NULL), CHIME_COMPLETED);
	ASSERT_EQ(leaves, 5 << 12);
	finish_pool(nest.pools[0]);
	finish_pool(nest.pools[1]);
}

static _Thread_local bool holds_lock;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int intrusions; /* [any] work that began on a thread that held the lock */

static int spin_in_range(void *unused, size_t from, size_t to)
{
	(void)unused;
	spin_for((int64_t)(to - from) * 20 * CHIME_US);
	return 0;
}

static int loop_under_lock(void *pool)
{
	int result;

	if (holds_lock)
		return -++intrusions;
	pthread_mutex_lock(&lock);
	holds_lock = true;
	result = chime_parallel_for(pool, 8, spin_in_range, NULL);
	holds_lock = false;
	pthread_mutex_unlock(&lock);
	return result;
}

/* The thief of the inner piece stays in it, while the holder could take an outer one or a task. */
static int linger_if_stolen(void *unused)
{
	(void)unused;
	if (!holds_lock)
		linger();
	return 0;
}

static int wait_under_lock(void *pool)
{
	struct meeting meeting = { .size = 2, .then = linger_if_stolen };
	int result;

	holds_lock = true;
	result = chime_fork_join(pool, meet, &meeting, meet, &meeting);
	holds_lock = false;
	return result;
}

static int check_no_lock(void *unused)
{
	(void)unused;
	intrusions += holds_lock;
	pause_for(100 * CHIME_US);
	return 0;
}

Test(fork_join, a_lock_may_be_held_across_a_nested_loop)
{
	struct chime_pool *pool = WORKERS(4);

	ASSERT_EQ(fork_tree(&(struct tree){ pool, 64, 4, loop_under_lock, pool }), 0);
	finish_pool(pool);
}

Test(fork_join, a_forker_that_waits_takes_no_task_and_no_other_piece)
{
	struct chime_pool *pool = WORKERS(2);
	const chime_id id = SCHEDULE(pool, wait_under_lock, pool, .flags = CHIME_KEEP);

	EVENTUALLY(status_of(pool, id).state != CHIME_PENDING && stats_of(pool).workers == 2);
	while (status_of(pool, id).state == CHIME_RUNNING) {
		accepted(chime_submit(pool, check_no_lock, NULL));
		ASSERT_EQ(fork_tree(&(struct tree){ pool, 8, 4, check_no_lock, NULL }), 0);
	}
	ASSERT_EQ(status_of(pool, id).state, CHIME_COMPLETED);
	ASSERT_EQ(intrusions, 0);
	finish_pool(pool);
}

static struct meeting stolen = { .size = 2 };

static int meet_and_fork_again(void *pool)
{
	if (meet(&stolen))
		return -ETIMEDOUT;
	linger(); /* so that the forker is asleep */
	return on_each_by_forks(pool, 2, NULL, NULL) | on_each_by_loop(pool, 2, NULL, NULL);
}

Test(fork_join, but_it_takes_the_pieces_of_the_piece_that_it_waits_for)
{
	struct chime_pool *pool = WORKERS(1);

	ASSERT_EQ(chime_fork_join(pool, meet, &stolen, meet_and_fork_again, pool), 0);
	finish_pool(pool);
}

/* ---- Pieces are not tasks ---- */

struct view {
	struct chime_pool *pool, *other; /* the task's, and that of its pieces */
	int way;			 /* in on_each[] */
	chime_id group, task;
	int reason;
	struct gate gate;
};

static void never_stop(void *unused)
{
	(void)unused;
}

/* Returns minus the line of the first thing that is wrong. */
static int check_view(void *arg)
{
	const struct view *view = arg;

	if (chime_self() || chime_self_group() != view->group)
		return -__LINE__;
	if (chime_on_stop(never_stop, NULL) != -EINVAL || chime_suspend(0) != -EINVAL)
		return -__LINE__;
	if (chime_time_left() != (view->group ? HOUR : CHIME_FOREVER) || chime_stop_requested())
		return -__LINE__;
	return 0;
}

static int view_from_pieces(void *arg)
{
	struct view *view = arg;
	const chime_id self = chime_self();
	const int result = on_each[view->way](view->other, 3, check_view, view);

	return chime_self() == self ? result : -__LINE__;
}

Test(fork_join, a_piece_knows_its_callers_group_and_is_no_task)
{
	struct chime_pool *pool = POOL(.core_workers = 3, .clock = CHIME_CLOCK_MANUAL);
	struct chime_pool *other = WORKERS(2);

	for (int i = 0; i < 4; i++) {
		struct view view = { pool, i / 2 ? other : pool, .way = i % 2 };
		int result = 1;

		ASSERT_EQ(view_from_pieces(&view), 0);
		view.group = GROUP(pool, .timeout = HOUR);
		view.task = SCHEDULE(pool, view_from_pieces, &view, .group = view.group,
				     .flags = CHIME_KEEP);
		ASSERT_THAT(chime_wait(pool, view.task, PATIENCE, &result), >, 0);
		ASSERT_EQ(result, 0);
	}
	finish_groups(pool);
	finish_pool(other);
}

static int sleep_and_check_reason(void *arg)
{
	struct view *view = arg;

	view->gate.arrived++;
	if (chime_sleep(PATIENCE) != -ECANCELED || !chime_stop_requested())
		return -__LINE__;
	return chime_stop_reason() == view->reason ? 0 : -__LINE__;
}

static int sleep_in_pieces(void *arg)
{
	struct view *view = arg;

	return on_each[view->way](view->other, 3, sleep_and_check_reason, view);
}

Test(fork_join, every_piece_wakes_when_its_caller_is_asked_to_stop)
{
	const int reasons[] = { -ECANCELED, -ECANCELED, -ETIMEDOUT, -ESHUTDOWN };
	struct chime_pool *other = WORKERS(2);

	for (int i = 0; i < 16; i++) {
		struct chime_pool *pool = WORKERS(3);
		struct view view = { pool, i / 8 ? other : pool, i / 4 % 2, GROUP(pool, .flags = 0),
				     .reason = reasons[i % 4] };
		int result = 1;

		view.task = SCHEDULE(pool, sleep_in_pieces, &view, .group = view.group,
				     .flags = CHIME_KEEP);
		EVENTUALLY(view.gate.arrived == 3);
		await_quiet();
		if (i % 4 < 2)
			chime_cancel(pool, i % 2 ? view.group : view.task);
		else if (i % 4 == 2)
			ASSERT_EQ(chime_reset(pool, view.group, CHIME_MS), 0);
		else
			ASSERT_EQ(chime_shutdown_now(pool, NULL, NULL), 0);
		ASSERT_THAT(chime_wait(pool, view.task, PATIENCE / 2, &result), >, 0);
		ASSERT_EQ(result, 0);
		finish_groups(pool);
	}
	finish_pool(other);
}

static int fork_after_a_stop(void *pool)
{
	atomic_int leaves = 0;

	chime_cancel(pool, chime_self());
	return fork_tree(&(struct tree){ pool, 100, 4, count_run, &leaves }) ? -1 : leaves;
}

Test(fork_join, a_fork_calls_both_functions_even_after_a_stop)
{
	struct chime_pool *pool = WORKERS(2);

	ASSERT_EQ(result_of_task(pool, fork_after_a_stop, pool), 100);
	finish_pool(pool);
}

static atomic_int sightings; /* [any] calls of the hooks below */

static void see_run(void *context, chime_id id, void *arg)
{
	(void)context, (void)id, (void)arg;
	sightings++;
}

static void see_scheduling(void *context, chime_id id, struct chime_task *task)
{
	see_run(context, id, task);
}

static void see_return(void *context, const struct chime_task *task)
{
	see_run(context, task->group, NULL);
}

static int see_visit(void *context, chime_id id, const struct chime_task *task,
		     const struct chime_status *status)
{
	(void)task, (void)status;
	see_run(context, id, NULL);
	return 0;
}

struct outsider {
	struct chime_pool *pool;
	int way, size, result;
	struct gate gate;
	pthread_t thread;
};

static void *hold_pieces(void *arg)
{
	struct outsider *outsider = arg;

	outsider->result =
		on_each[outsider->way](outsider->pool, outsider->size, gate_task, &outsider->gate);
	return NULL;
}

/* Returns once a new thread and the pool's workers are each held in a piece. */
static void start_pieces(struct outsider *outsider)
{
	outsider->thread = start_thread(hold_pieces, outsider);
	EVENTUALLY(outsider->gate.arrived == outsider->size);
}

static void finish_pieces(struct outsider *outsider)
{
	gate_open(&outsider->gate);
	join_thread(outsider->thread);
	ASSERT_EQ(outsider->result, 0);
}

Test(fork_join, no_hook_count_or_limit_sees_a_piece)
{
	for (int way = 0; way < 2; way++) {
		struct chime_pool *pool = POOL(.max_workers = 2, .core_workers = 2, .max_tasks = 1,
					       .queue_capacity = 1, .flags = CHIME_MEASURE,
					       .before_run = see_run, .decorate = see_scheduling);
		struct outsider outsider = { pool, way, .size = 3 };
		struct chime_stats stats;

		start_pieces(&outsider);
		stats = stats_of(pool);
		ASSERT_EQ(stats.accepted + stats.pending + stats.running + stats.runs, 0);
		ASSERT_EQ(chime_wait_idle(pool, 0), -ETIMEDOUT);
		ASSERT_EQ(chime_for_each(pool, see_visit, NULL), 0);
		ASSERT_EQ(chime_cancel(pool, SCHEDULE(pool, .run = do_nothing)), 0);
		ASSERT_EQ(chime_shutdown_now(pool, see_return, NULL), 0);
		finish_pieces(&outsider);
		ASSERT_EQ(chime_await_termination(pool, PATIENCE), 0);
		ASSERT_EQ(stats_of(pool).runs + stats_of(pool).ran_sum, 0);
		ASSERT_EQ(sightings, way + 1);
		finish_pool(pool);
	}
}

Test(fork_join, a_default_pool_runs_its_tasks_while_pieces_block_its_workers)
{
	for (int way = 0; way < 2; way++) {
		struct chime_pool *pool = make_pool(NULL);
		struct outsider outsider = { pool, way, .size = config_of(pool).core_workers + 1 };
		struct record queued = { 0 }, timer = { 0 };

		start_pieces(&outsider);
		SCHEDULE(pool, RECORDED(&queued));
		SCHEDULE(pool, RECORDED(&timer), .delay = CHIME_MS);
		AWAIT_END(&queued, CHIME_COMPLETED, 1);
		AWAIT_END(&timer, CHIME_COMPLETED, 1);
		finish_pieces(&outsider);
		finish_pool(pool);
	}
}

Test(fork_join, a_pool_that_may_grow_does_so_for_a_task_while_pieces_hold_its_workers)
{
	for (int i = 0; i < 4; i++) {
		struct chime_pool *pool = POOL(.core_workers = 1, .max_workers = 2,
					       .queue_capacity = i / 2 ? CHIME_ZERO : 0);
		struct outsider outsider = { pool, i % 2, .size = 2 };
		struct record queued = { 0 };

		start_pieces(&outsider);
		SCHEDULE(pool, RECORDED(&queued));
		AWAIT_END(&queued, CHIME_COMPLETED, 1);
		finish_pieces(&outsider);
		finish_pool(pool);
	}
}

/* ---- Calls from a piece ---- */

static int await_own_task(void *arg)
{
	struct view *view = arg;

	gate_pass(&view->gate);
	if (chime_wait(view->pool, view->task, CHIME_FOREVER, NULL) != -EDEADLK ||
	    chime_wait(view->pool, view->group, CHIME_FOREVER, NULL) != -EDEADLK)
		return -__LINE__;
	if (chime_wait(
		    view->pool,
		    TRY_SCHEDULE(view->pool, do_nothing, .group = view->group, .flags = CHIME_KEEP),
		    CHIME_FOREVER, NULL) != -EDEADLK)
		return -__LINE__;
	if (chime_wait_idle(view->pool, PATIENCE / 4) != -EDEADLK ||
	    chime_await_termination(view->pool, PATIENCE / 4) != -EDEADLK)
		return -__LINE__;
	return 0;
}

static int await_own_task_in_pieces(void *arg)
{
	struct view *view = arg;

	return on_each[view->way](view->other, 2, await_own_task, view);
}

Test(fork_join, a_piece_cannot_wait_for_what_waits_for_it)
{
	struct chime_pool *pool = WORKERS(2), *other = WORKERS(1);

	for (int i = 0; i < 4; i++) {
		struct view view = { pool, i / 2 ? other : pool, i % 2,
				     .group = GROUP(pool, .max_running = 1, .flags = CHIME_KEEP) };
		int result = 1;

		view.task = SCHEDULE(pool, await_own_task_in_pieces, &view, .group = view.group,
				     .flags = CHIME_KEEP);
		gate_open(&view.gate);
		ASSERT_THAT(chime_wait(pool, view.task, PATIENCE, &result), >, 0);
		ASSERT_EQ(result, 0);
	}
	finish_groups(pool);
	finish_pool(other);
}

static int await_a_sibling(void *arg)
{
	const struct view *view = arg;
	const chime_id id =
		TRY_SCHEDULE(view->pool, do_nothing, .group = view->group, .flags = CHIME_KEEP);

	return chime_wait(view->pool, id, CHIME_FOREVER, NULL) == view->reason ? 0 : -1;
}

static int await_siblings_in_pieces(void *arg)
{
	struct view *view = arg;

	return on_each[view->way](view->pool, 2, await_a_sibling, view);
}

static int meet_and_await_siblings(void *arg)
{
	struct view *view = arg;

	gate_pass(&view->gate);
	return await_siblings_in_pieces(view);
}

Test(fork_join, stolen_pieces_lend_the_turns_of_their_members)
{
	for (int way = 0; way < 2; way++) {
		struct chime_pool *pool = WORKERS(4);
		struct view view = { pool, .way = way, .reason = CHIME_COMPLETED,
				     .group = GROUP(pool, .max_running = 2, .flags = CHIME_KEEP) };
		chime_id ids[2];

		for (int i = 0; i < 2; i++)
			ids[i] = SCHEDULE(pool, meet_and_await_siblings, &view, .group = view.group,
					  .flags = CHIME_KEEP);
		EVENTUALLY(view.gate.arrived == 2);
		gate_open(&view.gate);
		for (int i = 0; i < 2; i++)
			ASSERT_EQ(chime_wait(pool, ids[i], PATIENCE, NULL), CHIME_COMPLETED);
		finish_groups(pool);
	}
}

Test(fork_join, a_piece_waits_for_a_member_as_its_caller_would)
{
	struct chime_pool *pool = WORKERS(2);

	for (int i = 0; i < 6; i++) {
		const chime_id outer = GROUP(pool, .max_running = i / 2 == 1 ? 2 : 0);
		struct view view = { pool, .way = i % 2,
				     .group = GROUP(pool, .group = outer, .max_active = i / 2 == 2),
				     .reason = i / 2 == 2 ? -EDEADLK : CHIME_COMPLETED };

		view.task = SCHEDULE(pool, await_siblings_in_pieces, &view, .group = view.group,
				     .flags = CHIME_KEEP);
		ASSERT_EQ(chime_wait(pool, view.task, PATIENCE, NULL), CHIME_COMPLETED);
	}
	finish_groups(pool);
}

static int know_self(void *unused)
{
	(void)unused;
	return chime_self() > 0 && !chime_self_group() ? 0 : -1;
}

static int await_a_task(void *pool)
{
	const chime_id id = TRY_SCHEDULE(pool, know_self, .flags = CHIME_KEEP);

	return chime_wait(pool, id, CHIME_FOREVER, NULL) == CHIME_COMPLETED ? 0 : -1;
}

static int destroy_own_pool(void *pool)
{
	return chime_destroy(pool) == -EDEADLK ? 0 : -1;
}

Test(fork_join, it_can_wait_for_a_task_and_cannot_destroy_its_pool)
{
	struct chime_pool *pool = WORKERS(1);

	for (int way = 0; way < 2; way++) {
		ASSERT_EQ(on_each[way](pool, 2, await_a_task, pool), 0);
		ASSERT_EQ(on_each[way](pool, 2, destroy_own_pool, pool), 0);
	}
	finish_pool(pool);
}

static atomic_int hook_leaves; /* [any] */

static void fork_in_hook(void *pool)
{
	fork_tree(&(struct tree){ *(struct chime_pool **)pool, 100, 4, spin_and_count,
				  &hook_leaves });
}

static void fork_in_done(void *pool, chime_id id, enum chime_state end, int result)
{
	(void)id, (void)end, (void)result;
	fork_in_hook(pool);
}

Test(fork_join, hooks_and_dones_can_fork)
{
	struct chime_pool *pool = POOL(.max_workers = 2, .core_workers = 2, .context = &pool,
				       .worker_start = fork_in_hook, .worker_stop = fork_in_hook,
				       .terminated = fork_in_hook);

	SCHEDULE(pool, do_nothing, &pool, .done = fork_in_done);
	ASSERT_EQ(
		chime_cancel(pool, SCHEDULE(pool, do_nothing, &pool, fork_in_done, .delay = HOUR)),
		0);
	EVENTUALLY(hook_leaves == 400);
	finish_pool(pool);
	ASSERT_EQ(hook_leaves, 700);
}
