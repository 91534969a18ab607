/* SPDX-License-Identifier: MIT */
/* The six hooks. */
#include "behaviour.h"

SUITE(hooks);

/* What the callbacks of one task did: a letter each, in order, and what they were given. */
static struct trace {
	char letters[32];
	int count;
	chime_id id;
	void *arg;
	int result, mismatches;
	pthread_t decorator, runner;
	struct chime_task given;
} trace;

static void note(struct trace *into, char letter, chime_id id)
{
	into->letters[into->count++] = letter;
	into->mismatches += into->id != id;
}

static void trace_decorate(void *context, chime_id id, struct chime_task *task)
{
	trace.id = id;
	trace.given = *task;
	trace.decorator = pthread_self();
	note(context, 'd', id);
}

static void trace_before(void *context, chime_id id, void *arg)
{
	trace.arg = arg;
	trace.runner = pthread_self();
	note(context, '(', id);
}

static int trace_run(void *arg)
{
	trace.mismatches += arg != trace.arg || !ON_THIS_THREAD(trace.runner);
	note(&trace, 'r', chime_self());
	return 7;
}

static void trace_after(void *context, chime_id id, void *arg, int result)
{
	trace.mismatches += arg != trace.arg || !ON_THIS_THREAD(trace.runner);
	trace.result = result;
	note(context, ')', id);
}

static void trace_done(void *arg, chime_id id, enum chime_state end, int result)
{
	(void)arg;
	(void)end;
	(void)result;
	note(&trace, '.', id);
}

#define TRACED_HOOKS                                                                               \
	.context = &trace, .decorate = trace_decorate, .before_run = trace_before,                 \
	.after_run = trace_after
#define TRACED_TASK .run = trace_run, .done = trace_done, .arg = &trace.arg

static void assert_traced(chime_id id, const char *letters)
{
	cr_assert_str_eq(trace.letters, letters);
	ASSERT_EQ(trace.id, id);
	ASSERT_EQ(trace.mismatches, 0);
	ASSERT_EQ(ON_THIS_THREAD(trace.decorator), true);
}

Test(hooks, they_surround_a_run_on_a_worker)
{
	struct chime_pool *pool = POOL(TRACED_HOOKS, .core_workers = 2);
	const chime_id id = SCHEDULE(pool, TRACED_TASK, .flags = CHIME_KEEP);

	ASSERT_EQ(chime_wait(pool, id, PATIENCE, NULL), CHIME_COMPLETED);
	assert_traced(id, "d(r).");
	ASSERT_EQ(trace.result, 7);
	finish_pool(pool);
}

Test(hooks, a_periodic_task_is_decorated_once_and_each_run_is_surrounded)
{
	struct chime_pool *pool = MANUAL_POOL(TRACED_HOOKS);
	const chime_id id = SCHEDULE(pool, TRACED_TASK, .delay = 5, .period = 10, .priority = 2);

	ASSERT_EQ(trace.given.delay, 5);
	ASSERT_EQ(trace.given.period, 10);
	ASSERT_EQ(trace.given.priority, 2);
	advance(pool, 25);
	ASSERT_EQ(chime_cancel(pool, id), 0);
	assert_traced(id, "d(r)(r)(r).");
	finish_pool(pool);
}

static void assert_traced_when_full(enum chime_on_full policy, const char *letters)
{
	struct chime_pool *pool = MANUAL_POOL(TRACED_HOOKS, .queue_capacity = 1, .on_full = policy);

	accepted(chime_submit(pool, do_nothing, NULL));
	trace = (struct trace){ .id = -EAGAIN, .decorator = pthread_self() };
	assert_traced(TRY_SCHEDULE(pool, TRACED_TASK), letters);
	finish_pool(pool);
}

Test(hooks, they_see_what_a_full_queue_accepts_and_not_what_it_refuses)
{
	assert_traced_when_full(CHIME_FULL_RUN_HERE, "d(r).");
	assert_traced_when_full(CHIME_FULL_DROP_NEW, "d.");
	assert_traced_when_full(CHIME_FULL_REJECT, "");
}

Test(hooks, a_task_refused_after_a_shutdown_is_not_decorated)
{
	struct chime_pool *pool = MANUAL_POOL(TRACED_HOOKS);

	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	ASSERT_EQ(TRY_SCHEDULE(pool, TRACED_TASK), -ESHUTDOWN);
	ASSERT_EQ(trace.count, 0);
	finish_pool(pool);
}

static void replace_callbacks(void *record, chime_id id, struct chime_task *task)
{
	(void)id;
	*task = recorded(record, *task);
}

Test(hooks, decorate_may_replace_run_arg_and_done_in_every_form_of_scheduling)
{
	struct record record = { 0 };
	struct chime_pool *pool = MANUAL_POOL(.decorate = replace_callbacks, .context = &record);
	atomic_int runs = 0;
	struct chime_task task = { .run = count_run, .arg = &runs };

	accepted(chime_schedule(pool, &task));
	accepted(chime_submit(pool, count_run, &runs));
	accepted(chime_after(pool, 5, count_run, &runs));
	accepted(chime_at(pool, 5, count_run, &runs));
	accepted(chime_every(pool, 5, count_run, &runs));
	advance(pool, 5);
	finish_pool(pool);
	ASSERT_EQ(runs, 0);
	ASSERT_EQ(record.runs, 5);
	ASSERT_EQ(record.ends, 5);
	ASSERT_EQ(task.arg, &runs);
}

static void hold_decorate(void *gate, chime_id id, struct chime_task *task)
{
	(void)id;
	(void)task;
	gate_pass(gate);
}

static void note_taken_back(void *taken, const struct chime_task *task)
{
	(void)task;
	*(bool *)taken = true;
}

#define AT_ONCE (-1) /* in place of flags: chime_shutdown_now() */

/* How @task ends when a shutdown overtakes it in decorate. */
static enum chime_state end_if_overtaken(int flags, struct chime_task task)
{
	struct gate gate = { 0 };
	struct chime_pool *pool = POOL(.decorate = hold_decorate, .context = &gate);
	struct record record = { 0 };
	struct call call = CALL(CALL_SCHEDULE, .pool = pool, .task = recorded(&record, task));
	bool taken = false;

	start_call(&call);
	EVENTUALLY(gate.arrived);
	if (flags == AT_ONCE)
		ASSERT_THAT(chime_shutdown_now(pool, note_taken_back, &taken), >=, 0);
	else
		ASSERT_EQ(chime_shutdown(pool, flags), 0);
	ASSERT_EQ(chime_await_termination(pool, CHIME_MS), -ETIMEDOUT);
	ASSERT_EQ(record.runs + record.ends, 0);
	gate_open(&gate);
	accepted(finish_call(&call));
	ASSERT_EQ(chime_await_termination(pool, PATIENCE), 0);
	ASSERT_EQ(record.ends, 1);
	ASSERT_EQ(record.runs, record.end == CHIME_COMPLETED);
	ASSERT_EQ(taken, false);
	finish_pool(pool);
	return record.end;
}

Test(hooks, a_task_that_shutdown_now_overtakes_in_decorate_is_dropped_through_done)
{
	ASSERT_EQ(end_if_overtaken(AT_ONCE, TASK(.delay = 0)), CHIME_DROPPED);
	ASSERT_EQ(end_if_overtaken(AT_ONCE, TASK(.delay = HOUR)), CHIME_DROPPED);
}

Test(hooks, a_task_that_shutdown_overtakes_in_decorate_is_treated_as_accepted)
{
	ASSERT_EQ(end_if_overtaken(0, TASK(.delay = 0)), CHIME_COMPLETED);
	ASSERT_EQ(end_if_overtaken(0, TASK(.delay = CHIME_MS)), CHIME_COMPLETED);
	ASSERT_EQ(end_if_overtaken(0, TASK(.delay = HOUR, .period = HOUR)), CHIME_DROPPED);
	ASSERT_EQ(end_if_overtaken(0, TASK(.delay = CHIME_FOREVER)), CHIME_DROPPED);
	ASSERT_EQ(end_if_overtaken(CHIME_DROP_DELAYED, TASK(.delay = HOUR)), CHIME_DROPPED);
}

static void cancel_in_decorate(void *pool, chime_id id, struct chime_task *task)
{
	(void)task;
	chime_cancel(*(struct chime_pool **)pool, id);
}

Test(hooks, a_task_cancelled_in_decorate_never_runs)
{
	struct chime_pool *pool =
		MANUAL_POOL(.decorate = cancel_in_decorate, .context = &pool, .queue_capacity = 1);

	for (int i = 0; i < 4; i++) {
		struct record record = { 0 };

		SCHEDULE(pool, RECORDED(&record), .delay = i % 2);
		advance(pool, 1);
		ASSERT_ENDED(&record, CHIME_CANCELLED, 0);
	}
	finish_pool(pool);
}

static void postpone_in_decorate(void *pool, chime_id id, struct chime_task *task)
{
	chime_reset(*(struct chime_pool **)pool, id, 2 * task->delay);
}

Test(hooks, a_timer_can_be_reset_in_decorate)
{
	struct chime_pool *pool = MANUAL_POOL(.decorate = postpone_in_decorate, .context = &pool);
	struct record record = { .pool = pool };

	SCHEDULE(pool, RECORDED(&record), .delay = 5);
	advance(pool, HOUR);
	ASSERT_EQ(record.ran_at[0], 10);
	finish_pool(pool);
}

static void hold_before(void *gates, chime_id id, void *arg)
{
	(void)id;
	(void)arg;
	gate_pass(gates);
}

static void hold_after(void *gates, chime_id id, void *arg, int result)
{
	(void)result;
	hold_before((struct gate *)gates + 1, id, arg);
}

Test(hooks, they_are_part_of_the_run_to_a_canceller)
{
	struct gate gates[2] = { 0 };
	struct chime_pool *pool =
		POOL(.before_run = hold_before, .after_run = hold_after, .context = gates);
	struct record record = { 0 };
	const chime_id id = SCHEDULE(pool, RECORDED(&record), .period = 1);

	for (int i = 0; i < 2; i++) {
		EVENTUALLY(gates[i].arrived);
		ASSERT_EQ(status_of(pool, id).state, CHIME_RUNNING);
		ASSERT_EQ(chime_cancel(pool, id), -EBUSY);
		gate_open(&gates[i]);
	}
	AWAIT_END(&record, CHIME_CANCELLED, 1);
	finish_pool(pool);
}

static _Thread_local int worker_stage;

static void enter_worker(void *context)
{
	worker_stage++;
	tally_start(context);
}

static void leave_worker(void *context)
{
	if (worker_stage++ == 1)
		tally_stop(context);
}

static int report_stage(struct record *record)
{
	(void)record;
	return worker_stage;
}

Test(hooks, each_worker_calls_start_before_its_tasks_and_stop_after_them)
{
	struct tally tally = { 0 };
	struct chime_pool *pool = POOL(.core_workers = 3, .context = &tally,
				       .worker_start = enter_worker, .worker_stop = leave_worker);
	struct gate gate = { 0 };
	struct record records[3];

	for (int i = 0; i < 3; i++) {
		records[i] = (struct record){ .run_gate = &gate, .action = report_stage };
		HOLD_RUN(pool, &records[i], .delay = 0);
	}
	open_and_finish(&gate, pool);
	for (int i = 0; i < 3; i++)
		ASSERT_EQ(records[i].result, 1);
	ASSERT_EQ(tally.starts, 3);
	ASSERT_EQ(tally.stops, 3);
	ASSERT_EQ(worker_stage, 0);
}

Test(hooks, a_pool_without_workers_calls_no_worker_hook)
{
	struct tally tally = { 0 };
	struct chime_pool *pool = MANUAL_POOL(TALLIED(&tally));

	accepted(chime_submit(pool, do_nothing, NULL));
	ASSERT_EQ(chime_run(pool, 0, 0), 1);
	finish_pool(pool);
	ASSERT_EQ(tally.starts + tally.stops, 0);
	ASSERT_EQ(tally.terminations, 1);
}

Test(hooks, terminated_waits_for_the_last_done)
{
	struct tally tally = { 0 };
	struct chime_pool *pool = POOL(TALLIED(&tally), .core_workers = 2, .flags = CHIME_PRESTART);
	struct gate gate = { 0 };
	struct record record = { .done_gate = &gate };

	SCHEDULE(pool, RECORDED(&record));
	EVENTUALLY(gate.arrived);
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	await_quiet();
	ASSERT_EQ(tally.terminations, 0);
	gate_open(&gate);
	ASSERT_EQ(chime_await_termination(pool, PATIENCE), 0);
	ASSERT_EQ(tally.terminations, 1);
	finish_pool(pool);
	ASSERT_EQ(tally.terminations, 1);
}

static void assert_termination_waits_for(struct chime_config config)
{
	struct gate gate = { 0 };
	struct call shutdown = CALL(CALL_SHUTDOWN);

	config.context = &gate;
	config.max_workers = 1;
	shutdown.pool = make_pool(&config);
	accepted(chime_submit(shutdown.pool, do_nothing, NULL));
	start_call(&shutdown);
	EVENTUALLY(gate.arrived);
	ASSERT_EQ(chime_await_termination(shutdown.pool, 10 * CHIME_MS), -ETIMEDOUT);
	gate_open(&gate);
	ASSERT_EQ(finish_call(&shutdown), 0);
	finish_pool(shutdown.pool);
}

static void hold_hook(void *gate)
{
	gate_pass(gate);
}

Test(hooks, termination_waits_for_every_hook_to_return)
{
	assert_termination_waits_for((struct chime_config){ .terminated = hold_hook });
	assert_termination_waits_for((struct chime_config){ .worker_start = hold_hook });
	assert_termination_waits_for((struct chime_config){ .worker_stop = hold_hook });
}
