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

static bool must_run(const struct task *task, uint64_t armed_before)
{
	return task->stage == PENDING && task->fate == SAFE && task->armed_at < armed_before &&
	       (!task->timer || reached(task->latest));
}

/* Whether one thread was through with scheduling @first before it began on @second. */
static bool armed_in_turn(const struct task *first, const struct task *second)
{
	return first->armed_by == second->armed_by && first->armed_at < second->asked_at &&
	       !first->moved && !second->moved;
}

static bool precedes(const struct task *first, const struct task *second)
{
	if (first->spec.priority != second->spec.priority)
		return first->spec.priority > second->spec.priority;
	/* A delay of zero buys no place ahead of a queued task; otherwise the two kinds are free.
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
	if (task->stage != PENDING || !task_is_queued(task))
		return false;
	for_each_task(other)
		if (other->stage == PENDING && task_is_queued(other) &&
		    other->spec.priority == task->spec.priority && armed_in_turn(other, task))
			return false;
	return true;
}

struct task *order_find_due(uint64_t armed_before)
{
	for_each_task(task)
		if (must_run(task, armed_before))
			return task;
	return NULL;
}

void order_check_first(const struct task *task, uint64_t armed_before)
{
	for_each_task(other)
		require(other == task || !must_run(other, armed_before) || !precedes(other, task),
			"task %d started ahead of task %d", task->number, other->number);
}

/* The clock may pass no pending task, which also narrows the deadlines that are ranges. */
void order_move_clock(int64_t now)
{
	if (now == model.now)
		return;
	require(now > model.now, "the clock went back to %" PRId64, now);
	for_each_task(task) {
		if (task->stage != PENDING)
			continue;
		require(task->timer && task->latest >= now,
			"the clock went on to %" PRId64 " before task %d had run", now,
			task->number);
		if (task->earliest < now)
			task->earliest = now;
	}
	model.now = now;
}
