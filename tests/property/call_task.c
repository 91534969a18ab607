/* SPDX-License-Identifier: MIT */
/* The calls that take a task's id. */
#include "calls.h"

/* One that takes turns with the callback in progress, or NULL. */
static struct task *pick_rival(void)
{
	const struct task *root = top && top->task ? outermost_limit(top->task) : NULL;
	struct task *found = NULL;

	for_each_task(task)
		if (root && task->stage == PENDING && task->id && is_inside(task, root) &&
		    (!found || script_one_in(2)))
			found = task;
	return found && script_one_in(2) ? found : NULL;
}

/* Mostly a task whose callback is in progress, or a recent one; at times an id that is none. */
struct task *pick_task(void)
{
	static struct task nobody[] = {
		{ .number = -1, .id = 0 },
		{ .number = -2, .id = -ENOENT },
		{ .number = -3, .id = INT64_MAX },
	};
	int back = (int)script_below(script_one_in(3) ? MAX_TASKS : 6);
	struct task *task = pick_rival();

	if (task)
		return task;
	if (model.task_count)
		task = &model.tasks[model.task_count - 1 - back % model.task_count];
	for_each_frame(frame) {
		if (frame->kind >= IN_TASK && frame->task && !frame->task->is_group &&
		    script_one_in(2)) {
			task = frame->task;
			break;
		}
	}
	if (!task || !task->id || script_one_in(32))
		return &SCRIPT_PICK(nobody);
	return task;
}

struct task *pick_node(void)
{
	return model.group_count && script_one_in(3) ? pick_group() : pick_task();
}

static void require_either(int got, int one, int other)
{
	require(got == one || got == other, "it returned %d, and should return %d or %d", got, one,
		other);
}

static bool is_busy(const struct task *task)
{
	return is_live(task) && (task->stage != PENDING || task->suspended);
}

/* ---- Cancelling ---------------------------------------------------------- */

void cancel_and_check(struct task *task, bool sync)
{
	struct frame call = { .kind = IN_CANCEL_OR_RESET };
	int want = task->stage == PENDING ? 0 : -ENOENT;
	int got;

	if (!may_free_work() && (top || !task->suspended) && task->stage != RUNNING)
		return;
	if (is_busy(task) || (!want && done_must_wait(task)))
		want = sync ? -EDEADLK : -EBUSY;
	trace("%s task %d", sync ? "cancel_sync" : "cancel", task->number);
	model_cancel(task);
	frame_push(&call);
	got = sync ? chime_cancel_sync(pool, task->id) : chime_cancel(pool, task->id);
	trace("= %d", got);
	require_equal(got, want);
	require(got || task->stage == ENDED, "its .done was not called");
	call_end();
}

void call_cancel(void)
{
	struct task *task = pick_task();
	bool would_block = (is_busy(task) || done_must_wait(task)) && !would_deadlock(task);

	if (task->suspended && script_one_in(2) && cancel_and_help(task))
		return;
	/* A task that is busy on another thread is waiting for this one. */
	cancel_and_check(task, script_one_in(2) && !would_block);
}

void call_try_cancel(void)
{
	struct frame call = { .kind = IN_CANCEL_OR_RESET };
	struct task *task = pick_task();
	int want = is_live(task) ? -EBUSY : -ENOENT;

	if (!may_free_work())
		return;
	trace("try_cancel task %d", task->number);
	if (task->stage == PENDING && !task->suspended && !done_must_wait(task)) {
		want = 0;
		model_cancel(task);
	}
	frame_push(&call);
	require_equal(chime_try_cancel(pool, task->id), want);
	call_end();
}

/* ---- Resetting ----------------------------------------------------------- */

/* It has a run coming, which no reset puts off. */
static bool is_woken(const struct task *task)
{
	return task->suspended && task->resumed;
}

static bool doomed_during_run(const struct task *task)
{
	if (model.phase != CHIME_DRAINING)
		return model.phase == CHIME_STOPPING;
	return task->spec.period && !model.keep_periodic;
}

/* Two answers may be right, where two errors apply. */
static void check_reset_of_running(const struct task *task, bool by_itself, int got)
{
	int unless_shut = model.phase == CHIME_ACCEPTING ? 0 : -ESHUTDOWN;

	if (task->cancelled)
		require_equal(got, -ENOENT);
	else if (!task_repeats(task) && !task->reset && !by_itself)
		require_either(got, -EBUSY, unless_shut ? unless_shut : -EBUSY);
	else if (doomed_during_run(task))
		require_either(got, -ESHUTDOWN, -ENOENT);
	else
		require_equal(got, task->spec.period || task->reset ? 0 : unless_shut);
}

static void follow_reset_of_running(struct task *task, int64_t deadline, int got)
{
	bool by_itself = in_callback(task);

	check_reset_of_running(task, by_itself, got);
	if (got)
		return;
	task->reset = true;
	task->retry |= by_itself;
	task->reset_to = deadline;
}

static void follow_reset_in_decorate(struct task *task, int64_t deadline, int got)
{
	if (task->cancelled)
		require_equal(got, -ENOENT);
	else if (!task->timer)
		require_equal(got, -EINVAL);
	else
		require_equal(got, is_woken(task) ? -EBUSY : 0);
	if (got)
		return;
	task->reset = true;
	task->moved = true;
	task->reset_to = deadline;
}

static bool may_move(const struct task *task)
{
	if (task->gate_asked_at && gate_find_unasked(task->group))
		return false;
	if (task->suspended && model.phase == CHIME_STOPPING)
		return false;
	return model.phase == CHIME_ACCEPTING || may_free_work();
}

static void move_task(struct task *task, int (*move)(struct chime_pool *, chime_id, int64_t),
		      int64_t time)
{
	struct frame call = { .kind = IN_CANCEL_OR_RESET };
	int64_t deadline = model_deadline(time, move == chime_reset_at);
	struct task before = *task;
	int got;

	if ((deadline <= model.now && !may_wake_worker()) || !may_move(task))
		return;
	trace("%s task %d to %" PRId64 ", given as %" PRId64,
	      move == chime_expedite ? "expedite" : "reset", task->number, deadline, time);
	if (task->stage == PENDING && task->timer && !is_woken(task))
		model_move(task, deadline);
	frame_push(&call);
	got = move(pool, task->id, time);
	trace("= %d", got);

	if (before.stage == RUNNING)
		follow_reset_of_running(task, deadline, got);
	else if (before.stage == ACCEPTED)
		follow_reset_in_decorate(task, deadline, got);
	else if (before.stage != PENDING)
		require_equal(got, -ENOENT);
	else if (!before.timer)
		require_equal(got, -EINVAL);
	else if (is_woken(&before))
		require_equal(got, -EBUSY);
	else if (before.fate != SAFE && got == -ESHUTDOWN)
		*task = before;
	else
		require_equal(got, 0);
	if (!got)
		task->asked_at = call.began;
	call_end();
}

/* A timer comes due behind the callback in progress, and is moved after a runner has seen it. */
void call_reset_waiter(void)
{
	struct task *group = top->task->group, *timer = &model.tasks[model.task_count];

	if (frame_find(IN_WAIT) || model_has_worker() || !outermost_limit(top->task))
		return;
	call_schedule_in(group, false);
	if (timer == &model.tasks[model.task_count] || !timer->id)
		return;
	move_task(timer, chime_reset, 0);
	call_run();
	move_task(timer, chime_reset, pick_time(false));
}

void call_reset(void)
{
	struct task *task = pick_task();
	bool absolute = script_one_in(2);

	move_task(task, absolute ? chime_reset_at : chime_reset, pick_time(absolute));
}

/* Before jitter. CHIME_FOREVER if it has no next run that could stay where it is. */
static int64_t next_deadline_of(const struct task *task)
{
	if (task->stage == PENDING && task->suspended && task->timer)
		return task->base;
	if (task->stage == RUNNING && task->suspends && !task->reset && !task->cancelled)
		return task->resumes_at;
	if (task->cancelled || (!task->timer && task->stage != RUNNING))
		return CHIME_FOREVER;
	if (task->stage == ACCEPTED && !task->reset)
		return model_deadline(task->spec.delay, task->spec.flags & CHIME_ABSOLUTE);
	if (task->stage == ACCEPTED || task->stage == RUNNING)
		return model_next_deadline(task);
	return task->stage == PENDING ? task->base : CHIME_FOREVER;
}

static void expedite_in_vain(struct task *task, int64_t delay)
{
	int got = chime_expedite(pool, task->id, delay);

	trace("expedite task %d in vain, %" PRId64 " = %d", task->number, delay, got);
	require_either(got, 0, task->stage == RUNNING && doomed_during_run(task) ? -ESHUTDOWN : 0);
	task->retry |= !got && task->stage == RUNNING && in_callback(task) &&
		       (task->reset || !task->suspends);
}

/* Whether its next deadline depends on when this run ends, and so may be settled early or late. */
static bool is_open_ended(const struct task *task)
{
	return task->stage == RUNNING && task->spec.flags & (CHIME_FIXED_DELAY | CHIME_SKIP_MISSED);
}

/* Where jitter decides which of the two is sooner, no call is made. */
void call_expedite(void)
{
	struct task *task = pick_task();
	int64_t delay = pick_time(false);
	int64_t asked = model_deadline(delay, false), next = next_deadline_of(task);
	int64_t latest = time_add(next, task->spec.jitter);

	if (!may_move(task) || (task->stage == RUNNING && task->suspends && !in_callback(task)))
		return;
	if (latest <= asked && latest != CHIME_FOREVER && (task->reset || !is_open_ended(task)))
		expedite_in_vain(task, delay);
	else if (next == CHIME_FOREVER || next > time_add(asked, task->spec.jitter))
		move_task(task, chime_expedite, delay);
}

void call_set_period(void)
{
	struct task *task = pick_task();
	int64_t period = pick_time(false);
	bool is_live = task->stage >= ACCEPTED && task->stage <= RUNNING && !task->cancelled;
	int got;

	if (is_open_ended(task) && task->reset)
		return;
	got = chime_set_period(pool, task->id, period);
	trace("set_period of task %d, %" PRId64 " = %d", task->number, period, got);
	if (!is_live)
		require_either(got, -ENOENT, period > 0 ? -ENOENT : -EINVAL);
	else
		require_equal(got, period > 0 && task->spec.period ? 0 : -EINVAL);
	if (!got)
		task->spec.period = period;
}

/* ---- Outcomes ------------------------------------------------------------ */

static void check_thread(const struct task *task, const struct chime_status *status)
{
	for_each_frame(frame) {
		if (frame->kind >= IN_TASK && frame->task == task) {
			require((status->thread == frame->tid && status->elapsed >= 0) ||
					(!status->thread &&
					 (!is_on_runner(frame) || task->stage == ACCEPTED ||
					  task->taken_back ||
					  (task->stage == IN_DONE && task->given_done_on))),
				"%s %d is shown on thread %d", kind_of(task), task->number,
				status->thread);
			return;
		}
	}
	require_equal(status->thread, 0);
	require_equal(status->elapsed, 0);
}

void check_status(struct task *task, const struct chime_status *status)
{
	check_thread(task, status);
	check_gate_status(task, status);
	require_equal(status->runs, task->runs);
	if (task->stage != RUNNING)
		observe_result(task, status->result);
	if (task->stage == RUNNING) {
		require_equal(status->state, CHIME_RUNNING);
	} else if (task->stage == ACCEPTED) {
		require_equal(status->state, CHIME_PENDING);
	} else if (task->stage == PENDING && task->is_group) {
		require_equal(status->state, CHIME_PENDING);
		require(task->cancelled || status->deadline == task->base, "its timeout is wrong");
	} else if (task->stage == PENDING) {
		require_equal(status->state, CHIME_PENDING);
		if (!may_be_set_aside(task))
			require_equal(status->deadline, task->timer ? task->earliest : -1);
	} else {
		observe_end(task, (int)status->state);
	}
}

void call_query(void)
{
	struct task *task = pick_node();
	struct chime_status status;

	trace("query %s %d", kind_of(task), task->number);
	require_equal(chime_query(pool, task->id, &status), task_is_gone(task) ? -ENOENT : 0);
	if (!task_is_gone(task))
		check_status(task, &status);
}

void call_release(void)
{
	struct task *task = pick_node();

	trace("release %s %d", kind_of(task), task->number);
	require_equal(chime_release(pool, task->id), task->kept ? 0 : -ENOENT);
	task->kept = false;
	if (task->group && script_one_in(2))
		poll_next(task->group);
}
