/* SPDX-License-Identifier: MIT */
/*
 * The model's .max_running. It knows who has each turn, unless that has hung on a choice that
 * cannot be seen, such as when a runner found a timer due. It then checks less, until all under
 * the outermost limit have had their turns.
 */
#include "model.h"
#include "trace.h"

static struct task *next_limit(const struct task *node)
{
	for_each_outer(outer, node)
		if (outer->as_group.max_running)
			return outer;
	return NULL;
}

struct task *outermost_limit(const struct task *node)
{
	struct task *found = NULL;

	for_each_outer(outer, node)
		if (outer->as_group.max_running)
			found = outer;
	return found;
}

static struct task *outermost_serial(const struct task *node)
{
	struct task *found = NULL;

	for_each_outer(outer, node)
		if (outer->as_group.max_running == 1)
			found = outer;
	return found;
}

/* ---- The one member of a serial group whose callbacks are being called ---- */

struct task *turn_holder(const struct task *node)
{
	const struct task *serial = outermost_serial(node);

	return serial ? serial->as_group.holder : NULL;
}

bool done_needs_turn(const struct task *node)
{
	return node->spec.done && !node->given_done_on && !node->taken_back &&
	       outermost_serial(node);
}

bool done_must_wait(const struct task *node)
{
	const struct task *holder = turn_holder(node);

	return done_needs_turn(node) && holder &&
	       (holder->held_by != this_thread || outermost_serial(node)->as_group.holder_is_owed);
}

void turn_hold(struct task *node)
{
	struct task *serial = outermost_serial(node);

	if (!serial || serial->as_group.holder)
		return;
	serial->as_group.holder = node;
	node->held_by = this_thread;
}

void turn_hold_for_done(struct task *node)
{
	struct group *serial;

	if (!done_needs_turn(node))
		return;
	serial = &outermost_serial(node)->as_group;
	if (serial->holder_is_owed && serial->holder->held_by == this_thread) {
		serial->holder = NULL;
		serial->holder_is_owed = false;
	}
	require(!done_must_wait(node), "another thread has the turn");
	turn_hold(node);
}

/* The thread stays the holder's if a .done has been left to it. */
static void stop_holding(struct task *serial)
{
	serial->as_group.holder = NULL;
	for_each_node(node)
		if (node->stage == CLOSING && done_needs_turn(node) && is_inside(node, serial))
			turn_hold(node);
	serial->as_group.holder_is_owed = serial->as_group.holder;
}

/* ---- Waiting ------------------------------------------------------------- */

static bool occupies(const struct task *node, const struct task *limit)
{
	if (node->stage == CLOSING && done_needs_turn(node) && outermost_serial(node) == limit)
		return true;
	return node->turn_asked_at && is_inside(node, limit) &&
	       (!node->waits_in || is_inside(limit, node->waits_in));
}

static bool has_room(const struct task *limit)
{
	int count = 0;

	for_each_node(node)
		count += occupies(node, limit);
	return count < limit->as_group.max_running && !limit->as_group.holder;
}

static struct task *first_waiter(const struct task *limit)
{
	struct task *first = NULL;

	for_each_task(task)
		if (task->waits_in == limit && (!first || task->spec.rank < first->spec.rank ||
						(task->spec.rank == first->spec.rank &&
						 task->turn_asked_at < first->turn_asked_at)))
			first = task;
	return first;
}

/* The innermost first: a group is opened after the one that it is in. */
static void pass_turns(const struct task *newcomer)
{
	for (int i = model.group_count - 1; i >= 0; i--) {
		struct task *limit = &model.groups[i], *task;

		while (limit->as_group.max_running && (task = first_waiter(limit)) &&
		       has_room(limit)) {
			task->waits_in = next_limit(limit);
			if (task->waits_in || task == newcomer)
				continue;
			trace("the turn comes to task %d", task->number);
			task->armed_at = task->resumed_at = ++model.ticks;
		}
	}
}

/* One that gives way keeps its place in the pool's queue, and may have the turn back by then. */
static bool may_overtake(const struct task *task)
{
	const struct task *limit = task->waits_in;

	if (!limit || limit->as_group.max_running != 1 || first_waiter(limit) != task)
		return false;
	for_each_task(other)
		if (other->stage == PENDING && occupies(other, limit) &&
		    other->spec.rank > task->spec.rank)
			return true;
	return false;
}

void turn_request(struct task *task)
{
	if (task->turn_asked_at || !next_limit(task))
		return;
	task->turn_asked_at = ++model.ticks;
	task->waits_in = next_limit(task);
	pass_turns(task);
	if (may_overtake(task))
		turn_lose_track(task);
}

bool turn_is_free(const struct task *task)
{
	for (const struct task *limit = next_limit(task); limit; limit = next_limit(limit))
		if (!has_room(limit))
			return false;
	return true;
}

static bool is_in_line(const struct task *task)
{
	return task->turn_asked_at || (task->stage == PENDING && task_is_due(task));
}

void turn_release(struct task *node)
{
	struct task *root = outermost_limit(node);

	if (!root)
		return;
	node->turn_asked_at = 0;
	node->waits_in = NULL;
	if (turn_holder(node) == node)
		stop_holding(outermost_serial(node));
	pass_turns(NULL);
	for_each_task(task)
		if (is_inside(task, root) && is_in_line(task))
			return;
	root->as_group.turns_in_doubt = false;
}

/* ---- What is known ------------------------------------------------------- */

void turn_lose_track(const struct task *task)
{
	if (outermost_limit(task))
		outermost_limit(task)->as_group.turns_in_doubt = true;
}

bool turn_is_known(const struct task *task)
{
	return !outermost_limit(task) || !outermost_limit(task)->as_group.turns_in_doubt;
}

/* Whether it surely needs only a runner. */
bool turn_is_granted(const struct task *task)
{
	if (gate_holds_back(task))
		return false;
	return !next_limit(task) || (turn_is_known(task) && task->turn_asked_at && !task->waits_in);
}

/* A runner may have come to these, and left them waiting. */
void turn_note_runner(void)
{
	for_each_task(task)
		if (task->stage == PENDING && task->group &&
		    (task->timer ? task_is_due(task) : !task->waits_in && turn_holder(task)))
			turn_lose_track(task);
}

/* ---- Starting ------------------------------------------------------------ */

static void check_limit(const struct task *task, const struct task *limit)
{
	int running = 0;
	bool can_lend = limit->as_group.max_running > 1;

	for_each_task(other)
		running += other->stage == RUNNING && is_inside(other, limit) &&
			   !(can_lend && other->waits);
	require(running < limit->as_group.max_running, "task %d exceeds the limit of group %d",
		task->number, limit->number);
}

/* This much holds even in doubt. A lower rank takes the turn from one that has not started. */
static void check_rank(const struct task *task, const struct task *limit)
{
	uint64_t asked_at = task->timer ? task->armed_at : task->turn_asked_at;
	bool gives_way = task->route != ROUTE_RUN_HERE && model.phase != CHIME_STOPPING;

	for_each_group(group)
		gives_way &= !group->as_group.max_running || !is_inside(group, limit);
	for_each_task(other) {
		if (other->stage != PENDING || other->timer || next_limit(other) != limit ||
		    !other->turn_asked_at || is_doomed(other) || other->cancelled)
			continue;
		require(other->spec.rank > task->spec.rank ||
				(other->turn_asked_at >= asked_at &&
				 (other->spec.rank == task->spec.rank || !gives_way)),
			"task %d had its turn ahead of task %d", task->number, other->number);
	}
}

void turn_begin(struct task *task)
{
	const struct task *limit = next_limit(task), *holder = turn_holder(task);

	if (!limit)
		return;
	require(!holder || holder == task, "task %d ran during another's turn", task->number);
	require(!turn_is_known(task) || turn_is_granted(task), "task %d ran out of turn",
		task->number);
	if (limit->as_group.max_running == 1 && !(task->suspended && task->resumed))
		check_rank(task, limit);
	for (; limit; limit = next_limit(limit))
		check_limit(task, limit);
	task->turn_asked_at = ++model.ticks;
	task->waits_in = NULL;
	turn_hold(task);
}
