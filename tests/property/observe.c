/* SPDX-License-Identifier: MIT */
/* Where the library has a choice, asks what it chose, checks that it may, and follows it. */
#include "calls.h"

void observe_id(struct task *task, chime_id id)
{
	if (task->id) {
		require_equal(id, task->id);
		return;
	}
	require(id > 0, "task %d has the id %" PRId64, task->number, id);
	for_each_task(other)
		require(other->id != id, "tasks %d and %d have one id", other->number,
			task->number);
	task->id = id;
}

void observe_end(struct task *task, int end)
{
	if (task->end_in_doubt && end == CHIME_DROPPED)
		task->end = CHIME_DROPPED;
	task->end_in_doubt = false;
	require_equal(end, task->end);
}

/* The call on top of the stack has dropped @task. */
void observe_drop(struct task *task)
{
	require(task->fate != SAFE, "task %d has ended for no reason", task->number);
	trace("task %d is dropped", task->number);
	task->taken_back = top->takes_back;
	top->drops++;
	model_end(task, CHIME_DROPPED);
	if (top->kind == IN_SCHEDULE && top->task->route == ROUTE_DISPLACE)
		model_room_made(top->task);
}

static bool shutdown_in_progress(void)
{
	return frame_find(IN_SHUTDOWN) || frame_find(IN_DESTROY);
}

static void observe_pending(struct task *task)
{
	struct chime_status status;
	int err = chime_query(pool, task->id, &status);

	if (err || status.state != CHIME_PENDING) {
		require_equal(err ? err : (int)status.state, err ? -ENOENT : CHIME_DROPPED);
		observe_drop(task);
		require(!err || task_is_gone(task), "task %d is gone too soon", task->number);
		return;
	}
	if (task->timer) {
		require(status.deadline >= task->earliest && status.deadline <= task->latest,
			"task %d has the deadline %" PRId64 ", outside %" PRId64 " to %" PRId64,
			task->number, status.deadline, task->earliest, task->latest);
		task->earliest = status.deadline;
		task->latest = status.deadline;
	}
	if (shutdown_in_progress() || !task->timer)
		return;
	require(task->fate != MUST_DROP, "task %d should have been dropped", task->number);
	task->fate = SAFE;
}

/* Called whenever control comes back from the library, so that no choice goes unseen. */
void observe(const struct task *except)
{
	for_each_task(task)
		if (task != except && task->id && task->stage == PENDING &&
		    (task->fate != SAFE || task->earliest != task->latest))
			observe_pending(task);
}
