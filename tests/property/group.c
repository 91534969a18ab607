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

bool is_doomed(const struct task *node)
{
	for_each_outer(outer, node)
		if (outer->as_group.is_cancelling)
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
	state->is_cancelling |= (group->spec.flags & CHIME_FAIL_FAST) != 0;
}

static void note_outcome(struct task *group, const struct task *member)
{
	struct group *state = &group->as_group;

	if (member->end == CHIME_COMPLETED && group->spec.flags & CHIME_FIRST_WINS &&
	    !state->winner) {
		state->winner = member;
		state->is_cancelling = true;
	}
	if (member->end == CHIME_FAILED ||
	    (member->end == CHIME_CANCELLED && member->as_group.has_timed_out))
		note_failure(group, member);
	state->lost_a_member |= member->end == CHIME_DROPPED;
}

/* The list in chime.h. Also sets the result. */
static enum chime_state outcome_of(struct task *group)
{
	const struct group *state = &group->as_group;

	if (state->winner) {
		group->result = state->winner->result;
		return CHIME_COMPLETED;
	}
	if (group->cancelled || is_doomed(group)) {
		group->result = state->has_timed_out ? -ETIMEDOUT : 0;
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

static bool is_over(const struct task *group)
{
	return group->stage == PENDING && group->as_group.is_closed && group_is_empty(group);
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
		note_outcome(node->group, node);
		turn_release(node);
		node = node->group;
	} while (is_over(node) && !model_decide_end(node, outcome_of(node)));
}

void model_close_group(struct task *group)
{
	group->as_group.is_closed = true;
	if (is_over(group))
		model_end(group, outcome_of(group));
}

/* Its members go in an order of the library's choosing, which observe() follows. */
void model_cancel_group(struct task *group, bool by_timeout)
{
	if (group->stage != PENDING || group->cancelled)
		return;
	group->cancelled = true;
	group->as_group.is_cancelling = true;
	group->as_group.has_timed_out = by_timeout;
	model_close_group(group);
}

/* Zero if a new member may join. */
int group_refusal(const struct task *group)
{
	if (!group)
		return 0;
	if (group->stage != PENDING)
		return -ENOENT;
	return group->as_group.is_cancelling ? -ECANCELED : 0;
}
