/* SPDX-License-Identifier: MIT */
/* What a run can ask about itself, and its chime_on_stop(). */
#include <sched.h>
#include <stdatomic.h>

#include "calls.h"

static bool should_stop(const struct task *task)
{
	for_each_outer(group, task)
		if (group_is_due(group))
			return true;
	return task->cancelled || is_doomed(task) || model.phase == CHIME_STOPPING;
}

/* Of the reasons that apply, any will do. */
static bool reason_applies(const struct task *task, int reason)
{
	for_each_outer(group, task) {
		const struct group *state = &group->as_group;

		if (state->cause &&
		    reason == (state->cause == BY_TIMEOUT ? -ETIMEDOUT : -ECANCELED))
			return true;
	}
	return (reason == -ESHUTDOWN && (model.phase == CHIME_STOPPING || task->was_spared)) ||
	       (reason == -ECANCELED &&
		(task->cancelled_alone || (task->cancelled && model.phase == CHIME_STOPPING)));
}

/* A member that asks can be the first to see a timeout. What it was told must then stand. */
static void check_stop_reason(struct task *task)
{
	int reason = chime_stop_reason();

	if (!task || !should_stop(task)) {
		require_equal(reason, 0);
		return;
	}
	model_check_timeouts(task);
	if (task->stop_reason)
		require_equal(reason, task->stop_reason);
	else
		require(reason_applies(task, reason), "the reason %d does not apply", reason);
	task->stop_reason = reason;
}

static int64_t time_left(const struct task *task)
{
	int64_t first = CHIME_FOREVER;

	for (const struct task *group = task ? task->group : NULL; group; group = group->group)
		first = group->base < first ? group->base : first;
	if (first == CHIME_FOREVER)
		return first;
	return first > model.now ? first - model.now : 0;
}

void call_self(void)
{
	struct task *task = running_here();
	bool stop = task && should_stop(task);

	trace("self, self_group, time_left, stop_reason, stop_requested and sleep");
	require_equal(chime_self(), task ? task->id : 0);
	require_equal(chime_self_group(), task ? task->spec.group : 0);
	require_equal(chime_time_left(), time_left(task));
	check_stop_reason(task);
	require_equal(chime_stop_requested(), stop);
	require_equal(chime_sleep(stop ? CHIME_FOREVER : 0), stop ? -ECANCELED : 0);
}

/* ---- Stop hooks ---------------------------------------------------------- */

/* It makes no calls of its own. The monitor comes at any time, and so may not read the model. */
static void on_stop(void *arg)
{
	struct handle *handle = arg;
	struct task *task = handle->task;
	bool was_in_force = atomic_compare_exchange_strong(&task->stop_arg, &handle, NULL);

	if (is_on_monitor())
		return;
	task->is_hooked = false;
	trace("stop of task %d", task->number);
	require(top->thread == this_thread, "that came on the wrong thread");
	require(was_in_force, "that has been called, replaced or removed");
	require(should_stop(task), "it was not asked to stop");
}

/* The monitor may be on its way to the call. If it never gets there, the test hangs. */
static bool is_stop_called(const struct task *task)
{
	while (task->stop_arg && task->group && model_has_worker())
		sched_yield();
	return !task->stop_arg;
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
	task->is_hooked = !removes && !should_stop(task);
	require_equal(chime_on_stop(removes ? NULL : on_stop, arg), 0);
	if (removes || !should_stop(task))
		return;
	require(is_stop_called(task), "it had been asked already, and was not stopped");
	check_stop_reason(task);
}

/* @group has timed out, and the worker, if there is one, is busy. */
void await_stops(const struct task *group)
{
	for_each_task(task) {
		if (task->is_hooked && is_inside(task, group) && model_has_worker() &&
		    is_stop_called(task))
			model_check_timeouts(task);
	}
}

void require_stops_called(void)
{
	for_each_task(task)
		require((!task->cancelled && model.phase != CHIME_STOPPING) || is_stop_called(task),
			"the stop of task %d was not called", task->number);
}
