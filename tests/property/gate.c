/* SPDX-License-Identifier: MIT */
/*
 * The model's limits on starting. A queued task or a group asks as it joins. A timer asks when a
 * runner finds it due, which shows only in its group's counts. So a script gives a group with such
 * limits one timer at a time that has yet to ask.
 */
#include "model.h"
#include "trace.h"

bool has_own_gate(const struct task *group)
{
	return group && group->as_group.gate.has_limits;
}

struct task *outermost_gate(const struct task *node)
{
	struct task *found = NULL;

	for_each_outer(outer, node)
		if (has_own_gate(outer))
			found = outer;
	return found;
}

int gate_count_active(const struct task *group)
{
	int count = 0;

	for_each_node(node)
		count += node->group == group && node->has_started && is_live(node);
	return count;
}

int gate_count_waiting(const struct task *group)
{
	int count = 0;

	for_each_node(node)
		count += node->group == group && node->gate_asked_at;
	return count;
}

static bool is_reached(int32_t limit, int count)
{
	return limit && count >= limit; /* CHIME_ZERO is negative */
}

bool gate_is_full(const struct task *group)
{
	return is_reached(group->as_group.gate.max_active, gate_count_active(group));
}

/* CHIME_FOREVER if time alone will not open it. */
int64_t gate_opens_at(const struct task *group)
{
	const struct gate *gate = &group->as_group.gate;
	wide_time time =
		gate->paid_until - (wide_time)gate->interval * (gate->burst ? gate->burst - 1 : 0);

	if (group->gate_asked_at || gate_is_full(group))
		return CHIME_FOREVER;
	if (!gate->interval || time < 0)
		return 0;
	return time < CHIME_FOREVER ? (int64_t)time : CHIME_FOREVER;
}

static bool has_opened(const struct task *group)
{
	int64_t time = gate_opens_at(group);

	return time <= model.now && time != CHIME_FOREVER;
}

/* Whether a member that asked now would start. @group may be NULL. */
bool gate_is_open(const struct task *group)
{
	return !group || (has_opened(group) && !gate_count_waiting(group));
}

bool gate_refuses(const struct task *group)
{
	return !gate_is_open(group) &&
	       is_reached(group->as_group.gate.max_waiting, gate_count_waiting(group));
}

static bool passes_gates(const struct task *task)
{
	return task->suspended && task->cancelled;
}

/* It waits to start, or will as soon as it asks. */
bool gate_holds_back(const struct task *task)
{
	return outermost_gate(task) && !task->has_started && !passes_gates(task) &&
	       (task->gate_asked_at || !gate_is_open(task->group));
}

/* Whether it, or a group that it is in, waits in a paused group or would. */
bool gate_pauses(const struct task *task)
{
	if (!gate_holds_back(task))
		return false;
	for (const struct task *node = task; node->group; node = node->group)
		if (!node->has_started && node->group->as_group.gate.max_active == CHIME_ZERO)
			return true;
	return false;
}

struct task *gate_find_unasked(const struct task *group)
{
	for_each_task(task)
		if (has_own_gate(group) && task->group == group && task->timer &&
		    !task->has_started && !task->gate_asked_at &&
		    (task->stage == PENDING || task->stage == ACCEPTED))
			return task;
	return NULL;
}

static void start(struct task *node)
{
	struct gate *gate = &node->group->as_group.gate;

	node->gate_asked_at = 0;
	node->has_started = true;
	if (gate->interval && node->stage <= PENDING && !passes_gates(node))
		gate->paid_until = (gate->paid_until > model.now ? gate->paid_until : model.now) +
				   gate->interval;
}

/* It goes to the back of the queue, or of the line for its turn. */
static void start_after_wait(struct task *node)
{
	trace("%s %d is let in", kind_of(node), node->number);
	start(node);
	for_each_task(task) {
		if (task->stage != PENDING || !is_part_of(task, node) ||
		    (task != node && task->has_started))
			continue;
		task->armed_at = task->resumed_at = ++model.ticks;
		task->moved |= task->timer;
		if (task->timer)
			turn_lose_track(task);
		else if (task == node)
			turn_request(task);
	}
}

/* Also for a task that waits already, and has been asked to stop. */
void gate_request(struct task *node)
{
	if (!outermost_gate(node) || node->has_started)
		return;
	if (node->gate_asked_at) {
		if (passes_gates(node))
			start_after_wait(node);
	} else if (passes_gates(node) || gate_is_open(node->group)) {
		start(node);
	} else {
		node->gate_asked_at = ++model.ticks;
	}
}

void gate_give_up(struct task *node)
{
	node->gate_asked_at = 0;
}

static struct task *first_at_gate(const struct task *group)
{
	struct task *first = NULL;

	for_each_node(node)
		if (node->group == group && node->gate_asked_at &&
		    (!first || node->spec.rank < first->spec.rank ||
		     (node->spec.rank == first->spec.rank &&
		      node->gate_asked_at < first->gate_asked_at)))
			first = node;
	return first;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as groups nest */
static void let_in_at(const struct task *group)
{
	struct task *node;

	while ((node = first_at_gate(group)) && has_opened(group) && !is_doomed(node)) {
		start_after_wait(node);
		if (node->is_group)
			let_in_at(node);
	}
}

/* All who may start, after any change. */
void gate_let_in(void)
{
	for_each_group(group)
		if (has_own_gate(group) && group->stage == PENDING && model.phase != CHIME_STOPPING)
			let_in_at(group);
}

/* chime.h leaves open what becomes of starts not yet paid for. They count at the new rate. */
void gate_change(struct task *group, struct gate limits)
{
	struct gate *gate = &group->as_group.gate;

	limits.has_limits = true;
	limits.paid_until = gate->paid_until;
	if (gate->paid_until > model.now && limits.interval != gate->interval) {
		wide_time starts = (gate->paid_until - model.now) / gate->interval;
		wide_time part = (gate->paid_until - model.now) % gate->interval;

		limits.paid_until = model.now + starts * limits.interval +
				    part * limits.interval / gate->interval;
	}
	*gate = limits;
	gate_let_in();
}
