/* SPDX-License-Identifier: MIT */
/* Each callback checks that the model expects it, and then makes some calls of its own. */
#include "calls.h"

int terminations;

static _Thread_local int nesting;

static void enter(void)
{
	if (nesting++ == 0 && this_thread == WORKER_THREAD)
		baton_take();
	require(top && top->kind < IN_TASK, "a callback came from a call that makes none");
	require(top->thread == this_thread || top->kind == IN_ADVANCE || top->kind == IN_DESTROY,
		"a callback came on the wrong thread");
}

static void leave(void)
{
	if (--nesting == 0 && this_thread == WORKER_THREAD)
		baton_give();
}

/* A worker calls a stop hook only from inside some other callback. */
bool is_on_monitor(void)
{
	return this_thread == WORKER_THREAD && !nesting;
}

static void play_inside(enum frame_kind kind, struct task *task)
{
	struct frame frame = { .kind = kind, .task = task };

	frame_push(&frame);
	play_in_callback();
	if (kind == IN_TASK && model.stats.runs > MAX_RUNS)
		cancel_and_check(task, false);
	frame_pop();
}

static struct task *task_of(void *arg)
{
	struct task *task = ((struct handle *)arg)->task;

	require(arg == task->spec.arg, "task %d was given the wrong .arg", task->number);
	return task;
}

/* ---- Runs ---------------------------------------------------------------- */

static void check_claim_by_run(const struct task *task)
{
	require(task->asked_at < model.last_chime_run,
		"task %d ran in the chime_run() during which it was armed", task->number);
	order_check_first(task, top->began);
}

static void check_claim_by_advance(const struct task *task)
{
	int64_t now = chime_now(pool);

	require(now <= top->target, "the clock went too far, to %" PRId64, now);
	order_move_clock(now);
	turn_note_runner();
	order_check_first(task, UINT64_MAX);
}

/* A waiter for work that has been stopped may run any task that has. */
static bool is_needed_for(const struct task *task, const struct task *awaited)
{
	if (task->suspended && task->cancelled &&
	    (awaited->cancelled || awaited->as_group.cause || is_doomed(awaited)))
		return true;
	for_each_outer(outer, awaited)
		if ((outer->as_group.max_running || has_own_gate(outer)) && is_inside(task, outer))
			return true;
	return is_part_of(task, awaited);
}

static void claim(struct task *task)
{
	observe(task);
	if (top_runs_tasks())
		turn_note_runner();
	require(task->stage == PENDING, "task %d ran, and was not pending", task->number);
	require(task->fate != MUST_DROP || shutdown_in_progress(),
		"task %d ran, and should have been dropped", task->number);
	require(model_has_worker() == (this_thread == WORKER_THREAD) || top->kind == IN_SCHEDULE,
		"task %d ran on the wrong thread", task->number);
	if (top->kind == IN_CHIME_RUN)
		check_claim_by_run(task);
	else if (top->kind == IN_ADVANCE)
		check_claim_by_advance(task);
	else if (top->kind == IN_WAIT)
		require(is_needed_for(task, top->task), "task %d ran, and the wait did not need it",
			task->number);
	else if (top->kind == IN_AWAIT || top->kind == IN_DESTROY)
		require(task->suspended && task->cancelled, "task %d ran, and had not been stopped",
			task->number);
	else
		require(top->task == task && task->route == ROUTE_RUN_HERE,
			"task %d ran in a call that runs nothing", task->number);
	require_equal(chime_now(pool), model.now);
	require(task_is_due(task), "task %d ran early", task->number);
	require(!gate_holds_back(task) || is_doomed(task), "task %d ran, and had not been let in",
		task->number);
	if (!task->suspended)
		model_check_timeouts(task);
	require(task->suspended || !is_doomed(task), "task %d ran in a group that had stopped",
		task->number);
	top->runs++;
	model_start_run(task);
}

static struct task *begin_step(void *arg, chime_id id, enum step step)
{
	static const char *const names[] = { "before_run", "run", "after_run" };
	struct task *task;

	enter();
	task = task_of(arg);
	trace("%s of task %d at %" PRId64, names[step], task->number, chime_now(pool));
	observe_id(task, id);
	if (task->stage != RUNNING)
		claim(task);
	for_each_frame(frame)
		require(frame->kind < IN_TASK || frame->task != task, "runs of task %d overlap",
			task->number);
	require_equal(step, task->step);
	play_inside(step == STEP_RUN ? IN_TASK : IN_HOOK, task);
	return task;
}

static void end_step(struct task *task)
{
	if (task->step == (model.config.after_run ? STEP_AFTER : STEP_RUN))
		model_finish_run(task);
	else
		task->step++;
	leave();
}

static int run_as(chime_fn function, void *arg)
{
	static const int results[] = { 0, 0, 0, 0, 0, 1, INT32_MAX, -1, -EIO, INT32_MIN };
	struct task *task = begin_step(arg, chime_self(), STEP_RUN);
	int result = SCRIPT_PICK(results);

	require(task->spec.run == function, "task %d ran the wrong function", task->number);
	trace("  returns %d", result);
	task->result = result;
	task->stop_arg = NULL;
	task->is_hooked = false;
	end_step(task);
	return result;
}

int on_run(void *arg)
{
	return run_as(on_run, arg);
}

static int on_decorated_run(void *arg)
{
	return run_as(on_decorated_run, arg);
}

void on_before_run(void *context, chime_id id, void *arg)
{
	require(context == &model, "before_run was given the wrong context");
	end_step(begin_step(arg, id, STEP_BEFORE));
}

void on_after_run(void *context, chime_id id, void *arg, int result)
{
	struct task *task = begin_step(arg, id, STEP_AFTER);

	require(context == &model, "after_run was given the wrong context");
	require_equal(result, task->result);
	end_step(task);
}

/* ---- Ends ---------------------------------------------------------------- */

static struct task *begin_closing(void *arg, chime_id id, bool taken_back)
{
	struct task *task;

	enter();
	task = task_of(arg);
	trace("%s of %s %d", taken_back ? "take_back" : "done", kind_of(task), task->number);
	if (id)
		observe_id(task, id);
	else if (task->stage == PENDING)
		observe_removal(task, CHIME_DROPPED);
	observe(NULL);
	require(task->stage == CLOSING, "it is not about to end");
	require_equal(taken_back, task->taken_back);
	turn_hold_for_done(task);
	task->stage = IN_DONE;
	require_equal(chime_now(pool), model.now);
	return task;
}

static void finish_closing(struct task *task)
{
	play_inside(IN_HOOK, task);
	model_leave(task);
	leave();
}

void on_done(void *arg, chime_id id, enum chime_state end, int result)
{
	struct task *task = task_of(arg);

	if (task->spec.done_on) {
		loop_note_done(task, id, end, result);
		return;
	}
	begin_closing(arg, id, false);
	observe_end(task, end);
	observe_result(task, result);
	finish_closing(task);
}

void on_take_back(void *context, const struct chime_task *spec)
{
	const uint32_t timer_flags = CHIME_TIMER | CHIME_ABSOLUTE;
	struct task *task = begin_closing(spec->arg, 0, true);
	uint32_t flags = (task->spec.flags & ~CHIME_KEEP) | (task->kept ? CHIME_KEEP : 0);

	require(context == &model && spec->run == task->spec.run && spec->done == task->spec.done,
		"task %d came back with the wrong pointers", task->number);
	require(!spec->done_on && !spec->group, "task %d came back with its ties", task->number);
	require(spec->name == task->spec.name, "task %d came back with the wrong name",
		task->number);
	require_equal(spec->rank, task->spec.rank);
	require_equal(spec->period, task->spec.period);
	require_equal(spec->jitter, task->spec.jitter);
	require_equal(spec->priority, task->spec.priority);
	require_equal(spec->flags & ~timer_flags, flags & ~timer_flags);
	if (task->timer) {
		require_equal(spec->slack, task->spec.slack);
		require_equal(spec->flags & CHIME_ABSOLUTE, CHIME_ABSOLUTE);
		require(spec->delay >= task->base && spec->delay <= task->latest,
			"task %d came back with the deadline %" PRId64, task->number, spec->delay);
	} else {
		require_equal(spec->flags & timer_flags, 0);
		require_equal(spec->delay, 0);
	}
	finish_closing(task);
}

/* ---- The other hooks ----------------------------------------------------- */

static void redecorate(struct task *task, struct chime_task *spec)
{
	task->spec.run = spec->run = on_decorated_run;
	task->spec.arg = spec->arg = &task->decorated;
	task->spec.done = spec->done = script_one_in(3) ? NULL : on_done;
	trace("  replaces its callbacks, %s done", spec->done ? "with" : "without");
}

void on_decorate(void *context, chime_id id, struct chime_task *spec)
{
	struct task *task;

	enter();
	task = task_of(spec->arg);
	trace("decorate of task %d", task->number);
	require(context == &model, "decorate was given the wrong context");
	require(top->task == task && task->stage == ACCEPTED, "task %d was not just accepted",
		task->number);
	require(spec->done_on == task->given_done_on, "decorate was given the wrong .done_on");
	observe_id(task, id);
	observe(NULL);
	if (script_one_in(2))
		redecorate(task, spec);
	play_inside(IN_HOOK, task);
	model_publish(task);
	leave();
}

void on_terminated(void *context)
{
	enter();
	trace("terminated");
	require(context == &model, "terminated was given the wrong context");
	observe(NULL);
	require(model_finished(), "the pool terminated too soon");
	require_equal(++terminations, 1);
	play_inside(IN_HOOK, NULL);
	leave();
}

void on_wake(void *context)
{
	trace("wake");
	require(context == &model, "wake was given the wrong context");
	require(model.is_asleep, "the pool was woken, and was not asleep");
	model.is_asleep = false;
}
