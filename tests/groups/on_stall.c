/* SPDX-License-Identifier: MIT */
/* Seeing callbacks that are stuck: .on_stall, and the fields of the status and the stats. */
#include "groups.h"

#include <unistd.h>

SUITE(on_stall);

#define STALL_AFTER (15 * CHIME_MS)

/* Only the monitor writes it; the rest is read once .count shows it. */
struct stalls {
	struct chime_pool *pool; /* [fixed] */
	struct gate gate;
	chime_id ids[64];
	struct chime_status statuses[64];
	int64_t last_at;
	atomic_int count;
};

static void note_stall(void *context, chime_id id)
{
	struct stalls *stalls = context;

	if (stalls->count == COUNT_OF(stalls->ids))
		return;
	stalls->ids[stalls->count] = id;
	chime_query(stalls->pool, id, &stalls->statuses[stalls->count]);
	stalls->last_at = real_now();
	stalls->count++;
}

#define WATCHED_POOL(stalls, ...)                                                                  \
	((stalls)->pool = POOL(.on_stall = note_stall, .context = (stalls),                        \
			       .stall_after = STALL_AFTER, __VA_ARGS__))

/* Any other callback may stall too, on a busy machine. */
static int reports_of(const struct stalls *stalls, chime_id id)
{
	int reports = 0;

	for (int i = stalls->count; i--;)
		reports += stalls->ids[i] == id;
	return reports;
}

static void assert_reported_once(struct stalls *stalls, chime_id id)
{
	EVENTUALLY(reports_of(stalls, id));
	pause_for(3 * STALL_AFTER);
	ASSERT_EQ(reports_of(stalls, id), 1);
}

Test(on_stall, each_stuck_run_is_reported_once_and_not_early)
{
	for (int workers = 0; workers <= 2; workers += 2) {
		struct stalls stalls = { 0 };
		struct chime_pool *pool = WATCHED_POOL(&stalls, .max_workers = workers);
		const int64_t start = real_now();
		const chime_id blocked = SCHEDULE(pool, gate_task, .arg = &stalls.gate);
		const chime_id computing = SCHEDULE(pool, busy_gate_task, &stalls.gate, .delay = 1);

		EVENTUALLY(stalls.count == 2);
		ASSERT_THAT(stalls.last_at - start, >=, STALL_AFTER);
		assert_reported_once(&stalls, blocked);
		ASSERT_EQ(reports_of(&stalls, computing), 1);
		for (int i = 0; i < 2; i++) {
			ASSERT_EQ(stalls.statuses[i].state, CHIME_RUNNING);
			ASSERT_THAT(stalls.statuses[i].thread, >, 0);
		}
		open_and_finish(&stalls.gate, pool);
	}
}

Test(on_stall, a_second_run_of_the_task_is_reported_again)
{
	struct stalls stalls = { 0 };
	struct chime_pool *pool = WATCHED_POOL(&stalls, .max_workers = 1);
	struct gate gates[2] = { 0 };
	struct record record = { 0 };
	const chime_id id =
		SCHEDULE(pool, RECORDED(&record), .delay = CHIME_FOREVER, .flags = CHIME_REUSABLE);

	for (int i = 0; i < COUNT_OF(gates); i++) {
		record.run_gate = &gates[i];
		ASSERT_EQ(chime_reset(pool, id, 0), 0);
		EVENTUALLY(reports_of(&stalls, id) == i + 1);
		gate_open(&gates[i]);
		ASSERT_EQ(chime_wait_idle(pool, PATIENCE), 0);
		linger();
	}
	ASSERT_EQ(stalls.count, 2);
	finish_groups(pool);
}

static int take_a_moment(void *arg)
{
	(void)arg;
	pause_for(CHIME_MS);
	return 0;
}

Test(on_stall, a_worker_that_is_always_busy_with_short_runs_is_not_stuck)
{
	struct stalls stalls = { 0 };
	struct chime_pool *pool = stalls.pool =
		POOL(.on_stall = note_stall, .context = &stalls,
		     .stall_after = 200 * CHIME_MS * SLOWDOWN, .max_workers = 1);
	int64_t longest = 0;

	SCHEDULE(pool, take_a_moment, .period = 1);
	for (int64_t start = real_now(), last = start, runs = 0; last - start < 250 * CHIME_MS;) {
		EVENTUALLY((int64_t)stats_of(pool).runs > runs);
		longest = real_now() - last > longest ? real_now() - last : longest;
		runs = (int64_t)stats_of(pool).runs;
		last = real_now();
	}
	if (longest < 100 * CHIME_MS)
		ASSERT_EQ(stalls.count, 0);
	finish_groups(pool);
}

Test(on_stall, a_done_is_reported_with_its_task_or_group)
{
	struct stalls stalls = { 0 };
	struct chime_pool *pool = WATCHED_POOL(&stalls, .max_workers = 2);
	struct record task = { .done_gate = &stalls.gate }, group = { .done_gate = &stalls.gate };
	const chime_id ids[] = { GROUP(pool, WATCHED(&group), .timeout = 1),
				 SCHEDULE(pool, RECORDED(&task)) };

	EVENTUALLY(stalls.gate.arrived == 2 && reports_of(&stalls, ids[1]));
	assert_reported_once(&stalls, ids[0]);
	open_and_finish(&stalls.gate, pool);
}

static void stick(void *stalls)
{
	gate_pass(&((struct stalls *)stalls)->gate);
}

static void stick_before(void *stalls, chime_id id, void *arg)
{
	(void)id, (void)arg;
	stick(stalls);
}

static void stick_after(void *stalls, chime_id id, void *arg, int result)
{
	(void)result;
	stick_before(stalls, id, arg);
}

Test(on_stall, a_hook_is_reported_with_its_task_or_with_zero)
{
	for (int hook = 0; hook < 4; hook++) {
		struct stalls stalls = { 0 };
		struct chime_pool *pool = WATCHED_POOL(
			&stalls, .max_workers = 1, .before_run = hook == 0 ? stick_before : NULL,
			.after_run = hook == 1 ? stick_after : NULL,
			.worker_start = hook == 2 ? stick : NULL,
			.worker_stop = hook == 3 ? stick : NULL);
		const chime_id id = SCHEDULE(pool, do_nothing, .delay = CHIME_MS);

		ASSERT_EQ(chime_shutdown(pool, 0), 0);
		EVENTUALLY(stalls.gate.arrived);
		assert_reported_once(&stalls, hook < 2 ? id : 0);
		gate_open(&stalls.gate);
		finish_groups(pool);
	}
}

struct last_report {
	struct gate task, report;
	_Atomic bool has_returned;
	_Atomic int saw; /* 1 + .has_returned, as .terminated found it */
};

static void report_slowly(void *arg, chime_id id)
{
	struct last_report *last = arg;

	(void)id;
	gate_pass(&last->report);
	last->has_returned = true;
}

static void note_termination(void *arg)
{
	struct last_report *last = arg;

	last->saw = 1 + last->has_returned;
}

/* A program may free the context there. */
Test(on_stall, a_report_is_over_before_the_pool_terminates)
{
	struct last_report last = { 0 };
	struct chime_pool *pool =
		POOL(.max_workers = 1, .context = &last, .on_stall = report_slowly,
		     .stall_after = CHIME_MS, .terminated = note_termination);

	occupy_workers(pool, &last.task, 1);
	EVENTUALLY(last.report.arrived);
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	gate_open(&last.task);
	ASSERT_EQ(chime_await_termination(pool, 50 * CHIME_MS), -ETIMEDOUT);
	open_and_finish(&last.report, pool);
	ASSERT_EQ(last.saw, 2);
}

Test(on_stall, a_task_that_holds_up_a_shutdown_is_reported)
{
	struct stalls stalls = { 0 };
	struct chime_pool *pool = WATCHED_POOL(&stalls, .max_workers = 1);
	struct gate first = { 0 };
	struct record record = { .run_gate = &first, .done_gate = &stalls.gate };
	const chime_id id = HOLD_RUN(pool, &record, .flags = 0);

	EVENTUALLY(reports_of(&stalls, id) == 1);
	ASSERT_EQ(chime_shutdown_now(pool, NULL, NULL), 0);
	gate_open(&first);
	EVENTUALLY(reports_of(&stalls, id) == 2);
	open_and_finish(&stalls.gate, pool);
}

static int wait_for_a_stuck_child(void *arg)
{
	struct stalls *stalls = arg;

	return chime_wait(stalls->pool,
			  TRY_SCHEDULE(stalls->pool, gate_task, &stalls->gate, .flags = CHIME_KEEP),
			  CHIME_FOREVER, NULL);
}

Test(on_stall, a_loop_is_watched_with_what_its_tasks_wait_for)
{
	struct stalls stalls = { 0 };
	struct chime_pool *pool = WATCHED_POOL(&stalls, .max_workers = CHIME_ZERO);
	struct call run = CALL(CALL_RUN, .pool = pool);
	const chime_id parent = SCHEDULE(pool, wait_for_a_stuck_child, .arg = &stalls);

	start_call(&run);
	EVENTUALLY(stalls.count == 2);
	assert_reported_once(&stalls, parent);
	ASSERT_EQ(stalls.count, 2);
	ASSERT_EQ(stalls.statuses[0].thread, stalls.statuses[1].thread);
	gate_open(&stalls.gate);
	ASSERT_THAT(finish_call(&run), >, 0);
	finish_groups(pool);
}

Test(on_stall, so_is_a_done_that_another_pool_has_handed_over)
{
	struct stalls stalls = { 0 };
	struct chime_pool *loop = WATCHED_POOL(&stalls, .max_workers = CHIME_ZERO);
	struct chime_pool *work = WORKERS(1);
	struct call run = CALL(CALL_RUN, .pool = loop, .time = PATIENCE);
	struct record record = { .done_gate = &stalls.gate };

	SCHEDULE(work, RECORDED(&record), .done_on = loop);
	start_call(&run);
	EVENTUALLY(stalls.count);
	gate_open(&stalls.gate);
	ASSERT_EQ(finish_call(&run), 1);
	ASSERT_EQ(stalls.count, 1);
	finish_groups(work);
	finish_groups(loop);
}

Test(on_stall, and_a_run_or_a_done_on_the_thread_of_a_caller)
{
	struct stalls stalls = { 0 };
	struct chime_pool *pool =
		WATCHED_POOL(&stalls, .max_workers = 1, .queue_capacity = CHIME_ZERO,
			     .on_full = CHIME_FULL_RUN_HERE);
	struct record timer = { .done_gate = &stalls.gate };
	struct call cancel = CALL(CALL_CANCEL, .pool = pool,
				  .id = SCHEDULE(pool, RECORDED(&timer), .delay = HOUR));
	struct call submit =
		CALL(CALL_SCHEDULE, .pool = pool, .task = { gate_task, .arg = &stalls.gate });

	occupy_workers(pool, &stalls.gate, 1);
	start_call(&cancel);
	start_call(&submit);
	EVENTUALLY(stalls.count == 3);
	gate_open(&stalls.gate);
	ASSERT_EQ(finish_call(&cancel), 0);
	ASSERT_EQ(reports_of(&stalls, cancel.id), 1);
	ASSERT_EQ(reports_of(&stalls, accepted(finish_call(&submit))), 1);
	finish_groups(pool);
}

static void destroy_in_on_stall(void *call, chime_id id)
{
	(void)id;
	make_call(call);
}

Test(on_stall, it_cannot_destroy_its_pool)
{
	struct call call = CALL(CALL_DESTROY);
	struct gate gate = { 0 };

	call.pool =
		POOL(.on_stall = destroy_in_on_stall, .context = &call, .stall_after = CHIME_ZERO);
	occupy_workers(call.pool, &gate, 1);
	ASSERT_EQ(result_of(&call), -EDEADLK);
	open_and_finish(&gate, call.pool);
}

/* ---- The status and the stats, which need no .on_stall ------------------- */

/* chime.h allows them to be 20 ms out. */
static void assert_elapsed(struct chime_pool *pool, chime_id id, int64_t start, int thread)
{
	const int64_t allowed = 20 * CHIME_MS, paused = 40 * CHIME_MS;
	struct chime_status status;
	struct chime_stats stats;

	pause_for(paused);
	status = status_of(pool, id);
	stats = stats_of(pool);
	ASSERT_EQ(status.thread, thread);
	ASSERT_EQ(stats.running, 1);
	ASSERT_THAT(status.elapsed, >=, paused - allowed);
	ASSERT_THAT(status.elapsed, <=, real_now() - start + allowed);
	ASSERT_THAT(stats.longest_elapsed, >=, paused - allowed);
	ASSERT_THAT(stats.longest_elapsed, <=, real_now() - start + allowed);
}

static void assert_not_in_progress(struct chime_pool *pool, chime_id id)
{
	ASSERT_EQ(status_of(pool, id).elapsed, 0);
	ASSERT_EQ(status_of(pool, id).thread, 0);
	ASSERT_EQ(stats_of(pool).longest_elapsed, 0);
}

struct stages {
	struct gate gates[2]; /* of the run, and of its .done */
	atomic_int thread;    /* [any] */
};

static int run_and_stay(struct record *record)
{
	struct stages *stages = record->context;

	stages->thread = gettid();
	return gate_task(&stages->gates[0]);
}

Test(on_stall, a_run_and_a_done_show_their_thread_and_how_long_they_have_taken)
{
	const struct chime_config configs[] = {
		{ .max_workers = 1 },
		{ .max_workers = CHIME_ZERO },
		{ .max_workers = 1, .clock = CHIME_CLOCK_REALTIME },
	};

	for (int i = 0; i < COUNT_OF(configs); i++) {
		struct chime_pool *pool = make_pool(&configs[i]);
		struct call run = CALL(CALL_RUN, .pool = pool, .time = PATIENCE);
		struct stages stages = { 0 };
		struct record record = { .action = run_and_stay,
					 .context = &stages,
					 .done_gate = &stages.gates[1] };
		const chime_id id =
			SCHEDULE(pool, RECORDED(&record), .delay = HOUR, .flags = CHIME_KEEP);
		int64_t start;

		if (configs[i].max_workers == CHIME_ZERO)
			start_call(&run);
		await_quiet();
		assert_not_in_progress(pool, id);
		pause_for(40 * CHIME_MS);
		start = real_now();
		ASSERT_EQ(chime_reset(pool, id, 0), 0);
		for (int stage = 0; stage < 2; stage++) {
			EVENTUALLY(stages.gates[stage].arrived);
			assert_elapsed(pool, id, start, stages.thread);
			start = real_now();
			gate_open(&stages.gates[stage]);
		}
		ASSERT_EQ(chime_wait(pool, id, PATIENCE, NULL), CHIME_COMPLETED);
		if (configs[i].max_workers == CHIME_ZERO)
			finish_call(&run);
		assert_not_in_progress(pool, id);
		finish_groups(pool);
	}
}
