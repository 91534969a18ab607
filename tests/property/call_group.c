/* SPDX-License-Identifier: MIT */
/* Opening, joining, closing and cancelling groups, and moving their timeouts. */
#include "calls.h"

/* Mostly one that has not ended, and often that of the callback in progress. */
struct task *pick_group(void)
{
	static struct task nobody = { .number = -1, .id = INT64_MAX, .is_group = true };
	int count = model.group_count, start = (int)script_below(MAX_GROUPS);
	bool wants_live = !script_one_in(12);

	if (top && top->task && top->task->group && script_one_in(2))
		return top->task->group;
	for (int i = 0; i < count; i++) {
		struct task *group = &model.groups[(start + i) % count];

		if (group->id && (group->stage == PENDING || !wants_live))
			return group;
	}
	return count && model.groups[start % count].id ? &model.groups[start % count] : &nobody;
}

/* ---- Joining ------------------------------------------------------------- */

bool join_is_refused(const struct task *node)
{
	return group_refusal(node->group) || (node->group && node->spec.done_on &&
					      node->spec.done_on != node->group->spec.done_on);
}

/* Of the errors that apply, any will do. */
void check_refusal(const struct task *node, chime_id got)
{
	trace("= %" PRId64, got);
	if (got == -ESHUTDOWN)
		require(model_is_shut_to(node), "nothing has been shut down");
	else if (got == -EINVAL)
		require(node->spec.done_on && node->spec.done_on != node->group->spec.done_on,
			"its .done_on is allowed");
	else
		require(got < 0 && got == group_refusal(node->group), "that error does not apply");
}

/* ---- Opening ------------------------------------------------------------- */

static bool is_in_a_race(const struct task *group)
{
	for_each_outer(outer, group)
		if (outer->spec.flags & (CHIME_FAIL_FAST | CHIME_FIRST_WINS))
			return true;
	return false;
}

/* Nothing shows when such a group ends, so it is given no timeout, and decides no race. */
static bool ends_unseen(const struct task *group)
{
	return group->group && (!group->spec.done || group->given_done_on);
}

static void pick_group_spec(struct task *group)
{
	static const int32_t limits[] = { 0, 0, 0, 1, 1, 1, 2, 3 };
	struct chime_task *spec = &group->spec;
	struct task *outer = pick_group();

	group->group = script_one_in(2) && (is_live(outer) || script_one_in(8)) ? outer : NULL;
	group->as_group.max_running = SCRIPT_PICK(limits);
	if (uses_gates && script_one_in(2))
		group->as_group.gate = pick_gate();
	spec->flags = (script_one_in(3) ? 0 : CHIME_KEEP) |
		      (script_one_in(4) ? CHIME_FAIL_FAST : 0) |
		      (script_one_in(5) ? CHIME_FIRST_WINS : 0);
	spec->arg = &group->given;
	spec->name = pick_name();
	spec->done = !is_in_a_race(group) && script_one_in(4) ? NULL : on_done;
	if (!is_in_a_race(group))
		spec->done_on = pick_done_on(group->group);
	group->given_done_on = spec->done_on;
	if (!ends_unseen(group) && script_one_in(3))
		spec->delay = pick_time(false);
	group->base = spec->delay ? model_deadline(spec->delay, false) : CHIME_FOREVER;
}

static chime_id open_group(const struct task *group)
{
	struct chime_group spec = describe_gate(group->as_group.gate);

	spec.done = group->spec.done;
	spec.arg = group->spec.arg;
	spec.done_on = group->spec.done_on;
	spec.group = group->group ? group->group->id : 0;
	spec.timeout = group->spec.delay;
	spec.max_running = group->as_group.max_running;
	spec.flags = group->spec.flags;
	spec.name = group->spec.name;
	trace("open group %d in %d: timeout %" PRId64 ", max_running %d, flags %#x%s%s",
	      group->number, group->group ? group->group->number : -1, spec.timeout,
	      spec.max_running, spec.flags, spec.done ? ", done" : "",
	      spec.done_on ? ", done_on" : "");
	return chime_group_open(pool, &spec);
}

void call_group_open(void)
{
	struct task *group = &model.groups[model.group_count];
	struct frame call = { .kind = IN_CANCEL_OR_RESET };

	if (model.group_count == MAX_GROUPS)
		return;
	*group =
		(struct task){ .number = model.group_count, .is_group = true, .given.task = group };
	pick_group_spec(group);
	if (group->base <= model.now && !may_wake_worker())
		return;
	if (model_is_shut_to(group) || join_is_refused(group)) {
		check_refusal(group, open_group(group));
		return;
	}
	if (gate_refuses(group->group)) {
		require_equal(open_group(group), -EAGAIN);
		return;
	}
	model.group_count++;
	group->stage = PENDING;
	gate_request(group);
	group->kept = group->spec.flags & CHIME_KEEP;
	group->armed_at = ++model.ticks;
	frame_push(&call);
	observe_id(group, open_group(group));
	call_end();
}

/* ---- Ending -------------------------------------------------------------- */

void close_group(struct task *group)
{
	struct frame call = { .kind = IN_CANCEL_OR_RESET };
	int want = task_is_gone(group) ? -ENOENT : 0;

	if (!may_free_work())
		return;
	trace("close group %d", group->number);
	model_close_group(group);
	frame_push(&call);
	require_equal(chime_group_close(pool, group->id), want);
	call_end();
}

void call_group_close(void)
{
	close_group(pick_group());
}

static bool some_cancel_is_incomplete(void)
{
	for_each_node(node)
		if (is_doomed(node) && node->stage <= RUNNING && is_live(node) && !node->cancelled)
			return true;
	return false;
}

/* One that is in progress further down may already have taken some of the members. */
void call_group_cancel(void)
{
	struct frame call = { .kind = IN_CANCEL_OR_RESET };
	struct task *group = pick_group();
	bool sync = script_one_in(2) && (!top || in_callback_within(group));
	bool was_live = is_live(group), is_alone = !some_cancel_is_incomplete();
	int got;

	if (!may_free_work() || (sync && cancel_and_help(group)))
		return;
	for_each_task(task)
		sync &= top || !is_live(task) || !task->suspended || !is_inside(task, group);
	trace("%s group %d", sync ? "cancel_sync" : "cancel", group->number);
	require_equal(chime_try_cancel(pool, group->id), task_is_gone(group) ? -ENOENT : -EINVAL);
	model_cancel_group(group, BY_CANCEL);
	frame_push(&call);
	got = sync ? chime_cancel_sync(pool, group->id) : chime_cancel(pool, group->id);
	trace("= %d", got);
	observe(NULL);
	if (is_live(group))
		require_equal(got, sync ? -EDEADLK : -EBUSY);
	else
		require_equal(got, was_live ? 0 : -ENOENT);
	if (is_alone)
		require_cancels_complete(group);
	call_end();
}

void call_group_reset(void)
{
	static int (*const moves[])(struct chime_pool *, chime_id,
				    int64_t) = { chime_reset, chime_reset_at, chime_expedite };
	struct frame call = { .kind = IN_CANCEL_OR_RESET };
	struct task *group = pick_group();
	int (*move)(struct chime_pool *, chime_id, int64_t) = SCRIPT_PICK(moves);
	int64_t time = pick_time(move == chime_reset_at);
	int64_t deadline = model_deadline(time, move == chime_reset_at);
	int want = group->stage == PENDING && !group->cancelled ? 0 : -ENOENT;

	/* No timeout fires in a pool that is stopping, so either answer would be right. */
	if (ends_unseen(group) || (deadline <= model.now && !may_wake_worker()) ||
	    (!want && model.phase == CHIME_STOPPING))
		return;
	trace("%s group %d to %" PRId64, move == chime_expedite ? "expedite" : "reset",
	      group->number, deadline);
	if (!want && (move != chime_expedite || deadline < group->base)) {
		group->base = deadline;
		group->armed_at = ++model.ticks;
	}
	frame_push(&call);
	require_equal(move(pool, group->id, time), want);
	if (top->below && group_is_due(group))
		await_stops(group);
	call_end();
}
