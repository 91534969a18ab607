/* SPDX-License-Identifier: MIT */
/* Groups with any numbers in them, in structs of any size. */
#include <stdlib.h>

#include "config.h"

#define GROUP_FLAGS (CHIME_KEEP | CHIME_FAIL_FAST | CHIME_FIRST_WINS)

struct last_group last_group;

/* None, the last one, or a number that is no id. */
chime_id pick_group_id(void)
{
	const chime_id ids[] = { 0,  0,		last_group.id, last_group.id, last_group.id,
				 -1, INT64_MIN, INT64_MAX };

	return SCRIPT_PICK(ids);
}

bool join_must_fail(chime_id group, const struct chime_pool *done_on)
{
	return group && (group != last_group.id || (done_on && done_on != last_group.done_on));
}

/* A worker may have timed the group out, or run a member that won or failed. */
bool join_may_give(chime_id got, chime_id group, const struct chime_pool *done_on)
{
	if (!group || group != last_group.id)
		return group && got == -ENOENT;
	if (got == -EINVAL)
		return join_must_fail(group, done_on);
	return last_group.may_cancel && (got == -ENOENT || got == -ECANCELED);
}

static void pick_limits(struct chime_group *group)
{
	if (!script_one_in(2))
		return;
	group->max_active = (int32_t)pick_number();
	group->max_waiting = (int32_t)pick_number();
	group->interval = pick_number();
	group->burst = (int32_t)pick_number();
	group->reserved = script_one_in(16);
}

static bool limits_are_invalid(const struct chime_group *group)
{
	return group->max_active < CHIME_ZERO || group->max_waiting < CHIME_ZERO ||
	       group->interval < 0 || group->burst < 0 || group->reserved ||
	       (group->burst && !group->interval) ||
	       (group->max_waiting && !group->max_active && !group->interval);
}

/* The fields that are no limits are ignored, whatever they hold. */
static void try_limits(struct chime_pool *pool)
{
	struct chime_group limits = { .max_running = -1, .flags = UINT32_MAX, .group = -1 };
	struct sized input;
	int got;

	pick_limits(&limits);
	input = resize(&limits, sizeof(limits));
	got = chime_group_set_limits_sized(pool, last_group.id, (void *)input.bytes, input.size);
	free(input.bytes);
	if (input.too_big)
		require_equal(got, -E2BIG);
	else if (limits_are_invalid(&limits))
		require_equal(got, -EINVAL);
	else if (got != -ENOENT || !last_group.may_cancel)
		require_equal(got, last_group.has_limits ? 0 : -EINVAL);
}

static void check_open(const struct chime_group *group, bool too_big, bool is_shut, chime_id got)
{
	if (too_big)
		require_equal(got, -E2BIG);
	else if (group->max_running < 0 || limits_are_invalid(group) ||
		 group->flags & ~(uint32_t)GROUP_FLAGS)
		require_equal(got, -EINVAL);
	else if (got > 0)
		require(!is_shut && !join_must_fail(group->group, group->done_on),
			"a bad group opened");
	else
		require(got == -EAGAIN || (got == -ESHUTDOWN && is_shut) ||
				join_may_give(got, group->group, group->done_on),
			"a group got %" PRId64, got);
}

static void check_depth(struct chime_pool *pool, int32_t max_running)
{
	struct chime_group group = { .max_running = max_running };
	chime_id outermost = chime_group_open(pool, NULL), id = outermost;
	int depth = 0;

	for (; id > 0 && depth <= CHIME_GROUP_DEPTH_MAX; depth++) {
		group.group = id;
		id = chime_group_open(pool, &group);
	}
	if (id == -EAGAIN)
		return;
	require_equal(id, -EINVAL);
	require_equal(depth, CHIME_GROUP_DEPTH_MAX);
	require_equal(chime_cancel(pool, outermost), 0);
	require_equal(chime_group_close(pool, group.group), -ENOENT);
}

int try_group(struct chime_pool *pool, struct chime_group group, const struct chime_pool *closed)
{
	struct sized input;
	chime_id id;

	group.group = pick_group_id();
	group.timeout = pick_number();
	group.max_running = (int32_t)pick_number();
	group.flags = script_one_in(4) ? (uint32_t)pick_number() : script_below(16) * CHIME_KEEP;
	pick_limits(&group);
	group.name = pick_text();
	input = resize(&group, sizeof(group));
	id = chime_group_open_sized(pool, (void *)input.bytes, input.size);
	free(input.bytes);
	check_open(&group, input.too_big, group.done_on == closed, id);
	if (id < 0)
		return 0;
	last_group = (struct last_group){ id, group.done_on,
					  group.timeout || group.flags & ~(uint32_t)CHIME_KEEP ||
						  (group.group && last_group.may_cancel),
					  group.max_active || group.interval };
	if (script_one_in(2))
		try_limits(pool);
	if (script_one_in(16))
		check_depth(pool, group.max_running);
	return group.done != NULL;
}
