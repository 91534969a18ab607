/* SPDX-License-Identifier: MIT */
/* Suspending and resuming, and the stops that take the place of a suspended task's end. */
#include "calls.h"

/* While a runner waits, it must be due again at once. */
void call_suspend(void)
{
	struct task *task = running_here();
	int64_t timeout = script_one_in(2) ? CHIME_FOREVER : pick_time(false);
	bool is_allowed = task && !task_repeats(task);

	if (frame_find(IN_WAIT))
		timeout = 0;
	if (!uses_suspension || model.is_finishing || model.stats.runs > MAX_RUNS ||
	    (task && (worker_is_free() || (task->spec.jitter && frame_find(IN_WAIT)))))
		return;
	trace("suspend for %" PRId64, timeout);
	require_equal(chime_suspend(timeout), is_allowed ? 0 : -EINVAL);
	if (!is_allowed)
		return;
	task->suspends = true;
	task->reset = task->retry = false;
	task->resumes_at = timeout > 0 ? model_deadline(timeout, false) : model_due_now();
}

static void resume(struct task *node)
{
	struct frame call = { .kind = IN_CANCEL_OR_RESET };
	int want = node->stage >= ACCEPTED && node->stage <= RUNNING ? 0 : -ENOENT, got;

	trace("resume %s %d", kind_of(node), node->number);
	if (!want && !node->is_group)
		model_resume(node);
	frame_push(&call);
	got = chime_resume(pool, node->id);
	require_equal(got, node->is_group && !want ? -EINVAL : want);
	call_end();
}

void call_resume(void)
{
	struct task *node = pick_node();

	for_each_task(task)
		if (task->stage == PENDING && task->suspended && task->id && script_one_in(3))
			node = task;
	if (may_wake_worker() && !may_be_set_aside(node))
		resume(node);
}

/* chime_destroy() would wait for ever for one that has suspended again since it was stopped. */
void wake_the_stopped(void)
{
	model.is_finishing = true;
	for_each_task(task)
		if (task->stage == PENDING && task->suspended && task->cancelled)
			resume(task);
}

/* While it takes tasks back, chime_shutdown_now() can park the suspended ones. */
bool may_be_set_aside(const struct task *task)
{
	for_each_frame(frame)
		if (frame->takes_back)
			return task->suspended;
	return false;
}

/* They are then due when it has finished. */
void note_take_back(void)
{
	for_each_task(task) {
		if (task->stage != PENDING || !task->suspended || !task->timer)
			continue;
		task->earliest = task->earliest < model.now ? task->earliest : model_due_now();
		task->latest = task->latest > model.now ? task->latest : model.now;
		task->armed_at = ++model.ticks;
	}
}

/* A queued one that would have been dropped is out of the queue, and due. */
static void observe_displaced(struct task *task)
{
	require(task->fate != SAFE || model.phase == CHIME_STOPPING,
		"task %d has left the queue for no reason", task->number);
	task->timer = task->moved = task->was_spared = true;
	task->base = task->earliest = task->latest = model_due_now();
	task->armed_at = ++model.ticks;
	if (top->kind == IN_SCHEDULE && top->task->route == ROUTE_DISPLACE) {
		model_ask_to_stop(task);
		model_room_made(top->task);
	}
}

/* The worker may have claimed it already. */
void observe_suspended(struct task *task)
{
	struct chime_status status;

	require_equal(chime_query(pool, task->id, &status), 0);
	require(status.state <= CHIME_RUNNING, "task %d has ended unrun", task->number);
	if (!task->timer && status.deadline != -1)
		observe_displaced(task);
	if (task->cancelled || !observe_is_cancelled(task))
		return;
	if (task->fate == SAFE && !is_swept(task) && top_runs_tasks())
		return; /* by a timeout that has yet to be followed */
	require(task->fate != SAFE || is_swept(task), "task %d was stopped for no reason",
		task->number);
	if (top->kind == IN_ADVANCE && !is_swept(task) && gate_pauses(task) &&
	    task->earliest > model.now && task->earliest <= chime_now(pool))
		order_move_clock(task->earliest); /* It came due in a paused group. */
	trace("task %d is asked to stop", task->number);
	turn_lose_track(task);
	task->was_spared |= task->fate != SAFE;
	model_ask_to_stop(task);
}
