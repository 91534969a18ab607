/* SPDX-License-Identifier: MIT */
#include "groups/outcome.h"

static bool is_failure(uint64_t state, struct outcome outcome)
{
	return outcome.end == CHIME_FAILED ||
	       (state & TASK_GROUP && outcome.end == CHIME_CANCELLED && outcome.result);
}

bool group_note_outcome(struct slot *group, uint64_t state, struct outcome outcome)
{
	uint32_t flags = group_flags(group), set = 0;
	const uint32_t cancels = GROUP_CANCELLING | GROUP_SWEEPING;

	if (flags & GROUP_WON)
		return false;
	if (outcome.end == CHIME_COMPLETED && flags & GROUP_FIRST_WINS) {
		as_group(group)->result = outcome.result;
		set = GROUP_WON | cancels;
	} else if (is_failure(state, outcome) && !as_group(group)->result) {
		as_group(group)->result = outcome.result;
		set = flags & GROUP_FAILS_FAST ? cancels : 0;
	} else if (outcome.end == CHIME_DROPPED) {
		set = GROUP_DROPPED;
	}
	if (set)
		group_set_flags(group, set);
	return set & ~flags & GROUP_SWEEPING;
}

/* An outer group's sweep may have yet to come here. */
struct outcome group_outcome(struct chime_pool *pool, struct slot *group)
{
	uint32_t flags = group_flags(group);
	int32_t result = as_group(group)->result;

	if (flags & GROUP_WON)
		return (struct outcome){ result, CHIME_COMPLETED, false };
	if (flags & GROUP_CANCELLED || is_in_group_with(group, GROUP_CANCELLING))
		return (struct outcome){ flags & GROUP_TIMED_OUT ? -ETIMEDOUT : 0, CHIME_CANCELLED,
					 false };
	if (result)
		return (struct outcome){ result, CHIME_FAILED, false };
	if (flags & GROUP_DROPPED || pool_mode(pool) & MODE_STOP)
		return (struct outcome){ 0, CHIME_DROPPED, false };
	if (flags & GROUP_FIRST_WINS)
		return (struct outcome){ -ENOENT, CHIME_FAILED, false };
	return (struct outcome){ 0, CHIME_COMPLETED, false };
}
