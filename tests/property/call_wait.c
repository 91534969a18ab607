/* SPDX-License-Identifier: MIT */
/* Waiting for tasks and groups: by polling, or on a runner, which then runs what it waits for. */
#include "calls.h"

bool would_deadlock(const struct task *node)
{
	const struct task *holder = turn_holder(node);

	return in_callback_within(node) || (holder && holder->held_by == this_thread);
}

static void check_outcome(struct task *node, int got, int result)
{
	require(node->stage == ENDED, "the wait gave %d before the end", got);
	observe_end(node, got);
	observe_result(node, result);
}

void call_wait(void)
{
	struct task *node = pick_node();
	bool is_open = node->kept && node->stage != ENDED;
	bool would_block = is_open && !would_deadlock(node) && !waits_at_own_gate(node);
	int result = 0;
	int got;

	trace("wait for %s %d", kind_of(node), node->number);
	got = chime_wait(pool, node->id, would_block ? 0 : CHIME_FOREVER, &result);
	if (!node->kept)
		require(got == -ENOENT || (got == -EDEADLK && in_callback(node)), "it gave %d",
			got);
	else if (is_open)
		require_equal(got, would_block ? -ETIMEDOUT : -EDEADLK);
	else
		check_outcome(node, got, result);
}

/* ---- Results in the order of ending -------------------------------------- */

static bool is_to_come(const struct task *node, const struct task *group)
{
	return node->group == group && node->kept && !node->was_returned;
}

static void check_returned(struct task *member)
{
	require(member->stage == ENDED, "%s %d has not ended", kind_of(member), member->number);
	member->was_returned = true;
	for_each_node(node)
		require(!is_to_come(node, member->group) || node->stage != ENDED ||
				node->left_at > member->left_at || ended_together(node, member),
			"%s %d ended first", kind_of(node), node->number);
}

static void check_next(const struct task *group, chime_id got)
{
	int want = -ENOENT;

	trace("= %" PRId64, got);
	if (!group->kept) {
		require_equal(got, task_is_gone(group) ? -ENOENT : -EINVAL);
		return;
	}
	for_each_node(node) {
		if (is_to_come(node, group) && node->id == got) {
			check_returned(node);
			return;
		}
	}
	for_each_node(node) {
		if (!is_to_come(node, group))
			continue;
		require(node->stage != ENDED, "%s %d has ended", kind_of(node), node->number);
		want = would_deadlock(group) ? -EDEADLK : -ETIMEDOUT;
	}
	require_equal(got, want);
}

void poll_next(const struct task *group)
{
	for (int count = 1 + (int)script_below(3); count > 0; count--) {
		trace("next of group %d", group->number);
		check_next(group, chime_group_next(pool, group->id, 0));
	}
}

void call_group_next(void)
{
	poll_next(pick_group());
}

/* ---- Helping ------------------------------------------------------------- */

/* A waiter runs those that are ahead, and lends the turns that its own thread has. */
static bool can_get_turn(const struct task *task)
{
	const struct task *root = outermost_limit(task);

	for_each_frame(frame)
		if (root && frame->task && is_inside(frame->task, root) &&
		    (frame->thread != this_thread || frame->kind == IN_SCHEDULE))
			return false;
	return true;
}

static bool needs_only_a_runner(const struct task *node)
{
	if (node->stage != PENDING || is_doomed(node) || turn_holder(node))
		return false;
	if (node->is_group)
		return node->as_group.is_closed || group_is_due(node);
	return !task_repeats(node) && node->fate == SAFE && node->earliest == node->latest &&
	       task_is_due(node) && can_get_turn(node);
}

static bool has_plain_gate(const struct task *group)
{
	return !group->as_group.gate.interval && group->as_group.gate.max_active != CHIME_ZERO;
}

/* If it has yet to start, then all who could be ahead of it must end. */
static bool can_get_in(const struct task *task)
{
	const struct task *root = outermost_gate(task);

	if (!root || task->is_group || task->has_started)
		return true;
	for_each_node(node)
		if (is_live(node) && is_part_of(node, root) &&
		    (!has_plain_gate(node) || (node != root && !needs_only_a_runner(node))))
			return false;
	return true;
}

/* The wait must end with no other thread, and with the clock standing still. */
static bool can_help(const struct task *awaited, bool to_its_end)
{
	if (!awaited->kept || !awaited->id || awaited->stage != PENDING || would_deadlock(awaited))
		return false;
	for_each_node(node)
		if (is_live(node) && (node == awaited ? to_its_end : is_inside(node, awaited)) &&
		    !(needs_only_a_runner(node) && can_get_in(node)))
			return false;
	return true;
}

/* Which member borrows a turn is the library's choice. */
static void count_wait(int change)
{
	for_each_frame(frame) {
		if (frame->thread == this_thread && frame->kind >= IN_TASK && frame->task) {
			frame->task->waits += change;
			turn_lose_track(frame->task);
		}
	}
}

static void help(struct task *awaited, bool to_its_end)
{
	struct frame call = { .kind = IN_WAIT, .task = awaited };
	int result = 0;
	chime_id got;

	trace("help %s %d%s", kind_of(awaited), awaited->number, to_its_end ? "" : " to its next");
	count_wait(1);
	frame_push(&call);
	got = to_its_end ? chime_wait(pool, awaited->id, CHIME_FOREVER, &result)
			 : chime_group_next(pool, awaited->id, CHIME_FOREVER);
	call_end();
	count_wait(-1);
	if (to_its_end)
		check_outcome(awaited, (int)got, result);
	else
		check_next(awaited, got);
}

static bool runs_tasks(void)
{
	return top && top->thread == this_thread && is_on_runner(top);
}

/* Whether a cancel makes it due, or it is. It suspends only for no time during a wait. */
static bool ends_if_stopped(const struct task *task)
{
	return task->stage == PENDING && task->id && !turn_holder(task) && can_get_turn(task) &&
	       (!task->suspended || !task->cancelled || !task->timer ||
		task->latest <= model_due_now());
}

/* chime_cancel_sync() runs the suspended tasks that it stops. False if that call would not end. */
bool cancel_and_help(struct task *node)
{
	struct frame call = { .kind = IN_WAIT, .task = node, .is_outside = !runs_tasks() };
	bool has_suspended = false;
	int got;

	if (call.is_outside ? top || model_has_worker() : node->is_group || shutdown_in_progress())
		return false;
	/* The members ahead of it are left to the loop, if that is another thread. */
	if (call.is_outside && outermost_limit(node) && model.loop_thread &&
	    model.loop_thread != this_thread)
		return false;
	for_each_task(task) {
		if (is_live(task) && is_part_of(task, node) && !ends_if_stopped(task))
			return false;
		has_suspended |= is_live(task) && is_part_of(task, node) && task->suspended;
	}
	if (!has_suspended)
		return false;
	trace("cancel_sync %s %d, and help", kind_of(node), node->number);
	if (node->is_group)
		model_cancel_group(node, BY_CANCEL);
	else
		model_cancel(node);
	count_wait(1);
	frame_push(&call);
	got = chime_cancel_sync(pool, node->id);
	require(got == 1 || (!got && node->is_group && !call.runs), "it gave %d", got);
	call_end();
	count_wait(-1);
	require(node->stage == ENDED, "it has not ended");
	return true;
}

void call_help(void)
{
	bool groups_only = script_one_in(2);

	if (!runs_tasks() || model.phase == CHIME_STOPPING || shutdown_in_progress())
		return;
	for_each_node(node) {
		bool to_its_end = !node->is_group || (node->as_group.is_closed && groups_only);

		if ((node->is_group || !groups_only) && can_help(node, to_its_end)) {
			help(node, to_its_end);
			return;
		}
	}
}

/* What seldom comes about by chance: a batch, and then a wait for it. */
void call_batch(void)
{
	struct task *group = &model.groups[model.group_count], *last;

	call_group_open();
	if (group == &model.groups[model.group_count])
		return;
	for (int count = 1 + (int)script_below(5); count > 0; count--)
		call_schedule_in(group, true);
	if (!script_one_in(3))
		close_group(group);
	if (!runs_tasks() || model.phase != CHIME_ACCEPTING || !model.task_count)
		return;
	last = &model.tasks[model.task_count - 1];
	if (script_one_in(2) && can_help(last, true))
		help(last, true);
	if (can_help(group, group->as_group.is_closed))
		help(group, group->as_group.is_closed);
}
