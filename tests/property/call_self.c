/* SPDX-License-Identifier: MIT */
/* What a run can ask about itself, and its chime_on_stop(). */
#include "calls.h"

static bool should_stop(const struct task *task)
{
	for_each_outer(group, task)
		if (group_is_due(group))
			return true;
	return task->cancelled || is_doomed(task) || model.phase == CHIME_STOPPING;
}

void call_self(void)
{
	const struct task *task = running_here();
	bool stop = task && should_stop(task);

	trace("self, stop_requested and sleep");
	require_equal(chime_self(), task ? task->id : 0);
	require_equal(chime_stop_requested(), stop);
	require_equal(chime_sleep(stop ? CHIME_FOREVER : 0), stop ? -ECANCELED : 0);
	if (stop)
		observe_stop(task);
}

/* It makes no calls of its own. */
static void on_stop(void *arg)
{
	struct task *task = ((struct handle *)arg)->task;

	trace("stop of task %d", task->number);
	require(top->thread == this_thread, "that came on the wrong thread");
	require(arg == task->stop_arg, "that has been called, replaced or removed");
	require(should_stop(task), "it was not asked to stop");
	task->stop_arg = NULL;
}

void call_on_stop(void)
{
	struct task *task = running_here();
	bool removes = script_one_in(4);
	struct handle *arg;

	trace("on_stop%s", removes ? ", with NULL" : "");
	if (!task) {
		require_equal(chime_on_stop(removes ? NULL : on_stop, NULL), -EINVAL);
		return;
	}
	arg = task->stop_arg == &task->given ? &task->decorated : &task->given;
	task->stop_arg = removes ? NULL : arg;
	require_equal(chime_on_stop(removes ? NULL : on_stop, arg), 0);
	if (removes || !should_stop(task))
		return;
	require(!task->stop_arg, "it had been asked already, and was not stopped");
	observe_stop(task);
}

void require_stops_called(void)
{
	for_each_task(task)
		require(!task->stop_arg || (!task->cancelled && model.phase != CHIME_STOPPING),
			"the stop of task %d was not called", task->number);
}
