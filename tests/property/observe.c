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
	for_each_node(other)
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

void observe_result(struct task *node, int result)
{
	if (node->result_in_doubt && (result < 0 || node->end == CHIME_CANCELLED))
		node->result = result;
	node->result_in_doubt = false;
	require_equal(result, node->result);
}

/* The call on top of the stack has dropped @task. */
static void observe_drop(struct task *task)
{
	require(task->fate != SAFE, "task %d has ended for no reason", task->number);
	trace("task %d is dropped", task->number);
	if (top_runs_tasks() && gate_pauses(task))
		gate_request(task); /* A timer is dropped as it comes to wait. */
	task->taken_back = top->takes_back;
	top->drops++;
	model_end(task, CHIME_DROPPED);
	if (top->kind == IN_SCHEDULE && top->task->route == ROUTE_DISPLACE)
		model_room_made(top->task);
}

/* A task that was pending is so no more. @end is zero if that is all that is known. */
void observe_removal(struct task *task, enum chime_state end)
{
	bool is_victim = top->kind == IN_SCHEDULE && top->task->route == ROUTE_DISPLACE;

	turn_lose_track(task);
	if (end ? end == CHIME_DROPPED : !is_doomed(task) || is_victim) {
		observe_drop(task);
		return;
	}
	require(is_doomed(task) && (!end || end == CHIME_CANCELLED),
		"task %d is in state %d for no reason", task->number, end);
	trace("task %d is cancelled with its group", task->number);
	task->end_in_doubt = !end && task->fate != SAFE && !top->takes_back;
	top->drops_in_doubt += task->end_in_doubt;
	model_end(task, CHIME_CANCELLED);
}

static void observe_pending(struct task *task)
{
	struct chime_status status = { 0 };
	int err = chime_query(pool, task->id, &status);

	if (task->suspended && (status.state == CHIME_RUNNING || may_be_set_aside(task)))
		return;
	if (err || status.state != CHIME_PENDING) {
		require(!err || err == -ENOENT, "query gave %d", err);
		observe_removal(task, status.state);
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

static bool worker_may_be_claiming(void)
{
	return worker_is_free() && this_thread != WORKER_THREAD && top->kind != IN_ADVANCE;
}

/* Called whenever control comes back from the library, so that no choice goes unseen. */
void observe(const struct task *except)
{
	model.sighting = ++model.ticks;
	if (top_runs_tasks())
		turn_note_runner();
	do {
		observe_pauses();
		observe_cancels();
		for_each_task(task)
			if (task != except && task->id && task->stage == PENDING &&
			    (task->fate != SAFE || task->earliest != task->latest ||
			     is_doomed(task)))
				observe_pending(task);
		observe_closes();
	} while (top_runs_tasks() && observe_timeout());
	if (!worker_may_be_claiming())
		observe_gates();
	model.sighting = 0;
}
