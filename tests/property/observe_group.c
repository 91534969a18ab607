/* SPDX-License-Identifier: MIT */
/* As observe.c, for when a timeout fires, and how far a cancel or a shutdown has got in groups. */
#include "calls.h"

/* The one call that tells, and changes nothing. */
bool observe_is_cancelled(const struct task *node)
{
	int64_t period = node->spec.period;
	int got = chime_set_period(pool, node->id, period ? period : 1);

	require(got == -ENOENT || got == (period ? 0 : -EINVAL), "set_period gave %d", got);
	return got == -ENOENT;
}

bool top_runs_tasks(void)
{
	return top->kind == IN_CHIME_RUN || top->kind == IN_ADVANCE || top->kind == IN_WAIT ||
	       top->kind == IN_AWAIT || top->kind == IN_DESTROY;
}

/* After chime_shutdown_now(), a timeout still cancels the members, but is no cause. */
bool is_swept(const struct task *node)
{
	for_each_outer(outer, node)
		if (outer->cancelled)
			return true;
	return is_doomed(node);
}

/* For the members that a cancel cannot end at once. */
void observe_cancels(void)
{
	for_each_task(task) {
		if (task->stage == PENDING && task->suspended && task->id)
			observe_suspended(task);
		else if ((task->stage == RUNNING || task->stage == ACCEPTED) && task->id &&
			 !task->cancelled && is_swept(task) && observe_is_cancelled(task))
			model_ask_to_stop(task);
	}
	for_each_group(group) {
		if (group->stage != PENDING || group->cancelled || !is_swept(group) || !group->id ||
		    !observe_is_cancelled(group))
			continue;
		group->as_group.timeout_in_doubt = top_runs_tasks() && group_is_due(group);
		model_cancel_group(group, BY_CANCEL);
	}
}

void observe_closes(void)
{
	struct chime_status status;

	for (int i = model.group_count - 1; i >= 0; i--) {
		struct task *group = &model.groups[i];

		if (group->stage == PENDING &&
		    (shutdown_in_progress() || group->as_group.is_posted) &&
		    group_is_empty(group) &&
		    (chime_query(pool, group->id, &status) || status.state != CHIME_PENDING))
			model_close_group(group);
	}
}

static int64_t fires_at(const struct task *group)
{
	return group->base > model.now ? group->base : model.now;
}

/* Follows the earliest timeout that has fired, if any. In a tie the outer cancels the inner. */
bool observe_timeout(void)
{
	struct task *first = NULL;

	for_each_group(group)
		if (group_has_timeout(group) && group->base <= chime_now(pool) &&
		    (!first || fires_at(group) < fires_at(first)) && observe_is_cancelled(group))
			first = group;
	if (!first)
		return false;
	trace("group %d has timed out", first->number);
	order_move_clock(fires_at(first));
	turn_note_runner();
	model_cancel_group(first, BY_TIMEOUT);
	return true;
}

/* With a @group, of its members alone. */
void require_cancels_complete(const struct task *group)
{
	for_each_node(node)
		require(!is_doomed(node) || (group && !is_inside(node, group)) ||
				node->stage < PENDING || node->stage > RUNNING || node->cancelled,
			"%s %d has not been cancelled", kind_of(node), node->number);
}
