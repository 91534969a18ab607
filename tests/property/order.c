/* SPDX-License-Identifier: MIT */
/* The model's rules of time and order. They refuse only what chime.h rules out. */
#include "model.h"
#include "trace.h"

static bool reached(int64_t deadline)
{
	return deadline <= model.now && deadline != CHIME_FOREVER;
}

/* Whether it may be: its deadline can be a range. */
bool task_is_due(const struct task *task)
{
	return !task->timer || reached(task->earliest);
}

static bool is_surely_due(const struct task *task)
{
	return task->stage == PENDING && task->fate == SAFE && !model.is_halted &&
	       (!is_doomed(task) || (task->suspended && task->cancelled)) &&
	       !gate_holds_back(task) && (!task->timer || reached(task->latest));
}

static bool must_run(const struct task *task, uint64_t armed_before)
{
	return is_surely_due(task) && task->armed_at < armed_before && turn_is_granted(task) &&
	       !turn_holder(task);
}

/*
 * Whether one thread was through with scheduling @first before it began on @second. One that has
 * waited for its turn goes to the back.
 */
static bool armed_in_turn(const struct task *first, const struct task *second)
{
	return first->armed_by == second->armed_by &&
	       (first->armed_at < second->asked_at || first->armed_at < second->resumed_at) &&
	       !first->moved && !second->moved && turn_is_known(first) && turn_is_known(second);
}

static bool precedes(const struct task *first, const struct task *second)
{
	if (first->spec.priority != second->spec.priority)
		return first->spec.priority > second->spec.priority;
	/*
	 * A delay of zero buys no place ahead of a queued task; otherwise the two kinds are free.
	 */
	if (first->timer != second->timer)
		return second->timer && second->spec.delay <= 0 && armed_in_turn(first, second);
	if (first->timer && first->latest != second->earliest)
		return first->latest < second->earliest;
	return armed_in_turn(first, second);
}

/* Whether @task is at the head of its thread's queued tasks of its priority. */
bool task_is_oldest(const struct task *task)
{
	if (task->stage != PENDING || !task_is_queued(task) || !turn_is_granted(task))
		return false;
	for_each_task(other)
		if (other->stage == PENDING && task_is_queued(other) && turn_is_granted(other) &&
		    other->spec.priority == task->spec.priority && armed_in_turn(other, task))
			return false;
	return true;
}

struct task *order_find_due(uint64_t armed_before)
{
	for_each_task(task)
		if (must_run(task, armed_before))
			return task;
	for_each_group(group)
		if ((group_is_due(group) ||
		     (group->stage == PENDING && group->as_group.is_posted)) &&
		    group->armed_at < armed_before && model.phase != CHIME_STOPPING)
			return group;
	return NULL;
}

/* With no callback in progress, one that waits for its turn is behind one that can run. */
struct task *order_find_any_due(void)
{
	for_each_task(task)
		if (is_surely_due(task))
			return task;
	return order_find_due(UINT64_MAX);
}

void order_check_first(const struct task *task, uint64_t armed_before)
{
	for_each_task(other)
		require(other == task || !must_run(other, armed_before) || !precedes(other, task),
			"task %d started ahead of task %d", task->number, other->number);
}

/* The clock may pass no pending task, which also narrows the deadlines that are ranges. */
static void step_clock(int64_t now)
{
	for_each_task(task) {
		if (task->stage != PENDING || gate_holds_back(task))
			continue;
		require(task->timer && task->latest >= now,
			"the clock went on to %" PRId64 " before task %d had run", now,
			task->number);
		if (task->earliest < now)
			task->earliest = now;
	}
	for_each_group(group)
		require(!group_has_timeout(group) || group->base >= now ||
				model.phase == CHIME_STOPPING,
			"the clock went on to %" PRId64 " before group %d had timed out", now,
			group->number);
	model.now = now;
}

/* Has the timers that are due ask to start. Returns when a gate next has news, or else @limit. */
static int64_t leave_instant(int64_t limit)
{
	for_each_group(group) {
		struct task *timer = gate_find_unasked(group);
		int64_t opens_at;

		if (timer && task_is_due(timer))
			gate_request(timer);
		else if (timer && timer->earliest < limit)
			limit = timer->earliest;
		opens_at = gate_opens_at(group);
		if (gate_count_waiting(group) && opens_at > model.now && opens_at < limit)
			limit = opens_at;
	}
	return limit;
}

void order_move_clock(int64_t now)
{
	require(now >= model.now, "the clock went back to %" PRId64, now);
	while (model.now < now) {
		step_clock(leave_instant(now));
		gate_let_in();
	}
}
