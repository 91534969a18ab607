/* SPDX-License-Identifier: MIT */
/* The model's groups: who is in them, and when and how they end. */
#include "model.h"

#include <errno.h>

struct task *next_node(struct task *node)
{
	if (!node)
		return model.task_count ? model.tasks : model.group_count ? model.groups : NULL;
	if (node->number + 1 < (node->is_group ? model.group_count : model.task_count))
		return node + 1;
	return !node->is_group && model.group_count ? model.groups : NULL;
}

bool is_inside(const struct task *node, const struct task *group)
{
	for_each_outer(outer, node)
		if (outer == group)
			return true;
	return false;
}

bool is_part_of(const struct task *node, const struct task *whole)
{
	return node == whole || is_inside(node, whole);
}

bool is_doomed(const struct task *node)
{
	for_each_outer(outer, node)
		if (outer->as_group.cause)
			return true;
	return false;
}

bool is_live(const struct task *node)
{
	return node->stage != REFUSED && node->stage != ENDED;
}

bool group_is_empty(const struct task *group)
{
	for_each_node(node)
		if (node->group == group && is_live(node))
			return false;
	return true;
}

bool group_has_timeout(const struct task *group)
{
	return group->stage == PENDING && !group->cancelled && group->base != CHIME_FOREVER;
}

bool group_is_due(const struct task *group)
{
	return group_has_timeout(group) && group->base <= model.now;
}

/* ---- Outcomes ------------------------------------------------------------ */

static bool has_stopped(const struct task *group)
{
	return group->as_group.cause || is_doomed(group);
}

static bool is_overdue(const struct task *group)
{
	return group_is_due(group) && model.phase != CHIME_STOPPING;
}

/* It takes no new member and no reset from here on. A timeout that has passed came first. */
static void stop_and_close(struct task *group, enum cause cause)
{
	if (!has_stopped(group) && !group->as_group.is_posted &&
	    (cause != BY_TIMEOUT || model.phase != CHIME_STOPPING))
		group->as_group.cause = is_overdue(group) ? BY_TIMEOUT : cause;
	group->cancelled = true;
	group->as_group.is_closed = true;
}

/* At a member's start and end, and when it asks. In a tie the outer group cancels the inner. */
void model_check_timeouts(const struct task *member)
{
	struct task *first = NULL;

	for_each_outer(group, member)
		if (is_overdue(group) && (!first || group->base <= first->base))
			first = group;
	if (first && !is_doomed(member))
		stop_and_close(first, BY_TIMEOUT);
}

static void note_failure(struct task *group, const struct task *member)
{
	struct group *state = &group->as_group;

	if (state->failure) {
		state->failure_in_doubt |= model.sighting && model.sighting == state->failed_in;
		return;
	}
	state->failure = member->result;
	state->failure_in_doubt = member->result_in_doubt;
	state->failed_in = model.sighting;
	if (group->spec.flags & CHIME_FAIL_FAST)
		state->cause = BY_FAILURE;
}

static void note_outcome(struct task *group, const struct task *member)
{
	struct group *state = &group->as_group;

	if (has_stopped(group))
		return;
	if (member->end == CHIME_COMPLETED && group->spec.flags & CHIME_FIRST_WINS) {
		state->winner = member;
		state->cause = BY_WINNER;
	}
	if (member->end == CHIME_FAILED ||
	    (member->end == CHIME_CANCELLED && member->as_group.cause == BY_TIMEOUT))
		note_failure(group, member);
	state->lost_a_member |= member->end == CHIME_DROPPED;
}

/* The lists in chime.h. Also sets the result. */
static enum chime_state outcome_of(struct task *group)
{
	const struct group *state = &group->as_group;

	if (state->cause == BY_WINNER) {
		group->result = state->winner->result;
		return CHIME_COMPLETED;
	}
	if (state->cause != BY_FAILURE && has_stopped(group)) {
		group->result = state->cause == BY_TIMEOUT ? -ETIMEDOUT : 0;
		group->result_in_doubt = state->timeout_in_doubt;
		return CHIME_CANCELLED;
	}
	if (state->failure) {
		group->result = state->failure;
		group->result_in_doubt = state->failure_in_doubt;
		return CHIME_FAILED;
	}
	if (state->lost_a_member || model.phase == CHIME_STOPPING)
		return CHIME_DROPPED;
	group->result = group->spec.flags & CHIME_FIRST_WINS ? -ENOENT : 0;
	return group->result ? CHIME_FAILED : CHIME_COMPLETED;
}

/* ---- Ending -------------------------------------------------------------- */

/* A waiter calls the .done of no group but those that it awaits. */
static bool is_left_to_pool(const struct task *group)
{
	return model.awaited && !is_part_of(group, model.awaited) && group->spec.done &&
	       !group->given_done_on && !group->as_group.is_posted && model.phase != CHIME_STOPPING;
}

static bool ends_now(struct task *group)
{
	if (group->stage != PENDING || !group->as_group.is_closed || !group_is_empty(group))
		return false;
	if (is_overdue(group))
		stop_and_close(group, BY_TIMEOUT);
	if (!is_left_to_pool(group))
		return true;
	group->as_group.is_posted = group->cancelled = true;
	group->base = model.now;
	group->armed_at = ++model.ticks;
	return false;
}

/* Its .done, if any, has returned. That can end its group, and so on outwards. */
void model_leave(struct task *node)
{
	do {
		node->stage = ENDED;
		node->left_at = ++model.ticks;
		node->sighting = model.sighting;
		if (!node->group)
			return;
		model_check_timeouts(node);
		note_outcome(node->group, node);
		gate_give_up(node);
		turn_release(node);
		gate_let_in();
		node = node->group;
	} while (ends_now(node) && !model_decide_end(node, outcome_of(node)));
}

void model_close_group(struct task *group)
{
	group->as_group.is_closed = true;
	if (ends_now(group))
		model_end(group, outcome_of(group));
}

/* Its members go in an order of the library's choosing, which observe() follows. */
void model_cancel_group(struct task *group, enum cause cause)
{
	if (group->stage != PENDING)
		return;
	stop_and_close(group, cause);
	model_close_group(group);
}

/* Zero if a new member may join. */
int group_refusal(const struct task *group)
{
	if (!group)
		return 0;
	if (group->stage != PENDING || group->as_group.is_posted)
		return -ENOENT;
	return has_stopped(group) ? -ECANCELED : 0;
}
