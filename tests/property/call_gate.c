/* SPDX-License-Identifier: MIT */
/* Limits on starting: setting them, and following the library's counts. */
#include "calls.h"

struct gate pick_gate(void)
{
	static const int32_t actives[] = { 1, 1, 2, 2, 3, 0, 0, CHIME_ZERO };
	static const int32_t waitings[] = { 0, 0, 0, 0, 1, 3, CHIME_ZERO };
	static const int32_t bursts[] = { 0, 0, 1, 2, 3, INT32_MAX };
	struct gate gate = { .max_active = SCRIPT_PICK(actives) };

	if (!gate.max_active || script_one_in(3))
		gate.interval = pick_duration();
	gate.has_limits = gate.max_active || gate.interval;
	if (gate.has_limits)
		gate.max_waiting = SCRIPT_PICK(waitings);
	if (gate.interval)
		gate.burst = SCRIPT_PICK(bursts);
	return gate;
}

struct chime_group describe_gate(struct gate gate)
{
	if (gate.has_limits)
		trace("with max_active %d, max_waiting %d, interval %" PRId64 ", burst %d:",
		      gate.max_active, gate.max_waiting, gate.interval, gate.burst);
	return (struct chime_group){ .max_active = gate.max_active,
				     .max_waiting = gate.max_waiting,
				     .interval = gate.interval,
				     .burst = gate.burst };
}

/* A shutdown's order is unseen. With a rate, it matters if a member starts just before it ends. */
bool drain_is_in_doubt(void)
{
	for_each_node(node)
		if (node->gate_asked_at && (node->is_group || node->timer) &&
		    node->group->as_group.gate.interval)
			return true;
	return false;
}

static void set_invalid_limits(const struct task *group)
{
	static const struct chime_group invalid[] = {
		{ .max_active = -2 },
		{ .max_active = 1, .max_waiting = -2 },
		{ .interval = -1 },
		{ .interval = 1, .burst = -1 },
		{ .max_active = 1, .burst = 2 },
		{ .max_waiting = 1 },
	};

	require_equal(chime_group_set_limits(pool, group->id, &SCRIPT_PICK(invalid)), -EINVAL);
}

void call_set_limits(void)
{
	struct frame call = { .kind = IN_CANCEL_OR_RESET };
	struct task *group = pick_group();
	struct gate limits = pick_gate();
	struct chime_group spec = describe_gate(limits);
	int want = has_own_gate(group) ? 0 : -EINVAL, got;
	bool may_drop = limits.max_active == CHIME_ZERO && model.phase == CHIME_DRAINING;

	if (!may_wake_worker() || shutdown_in_progress() ||
	    (may_drop && (!may_free_work() || drain_is_in_doubt())))
		return;
	trace("set the limits of group %d", group->number);
	set_invalid_limits(group);
	if (group->stage != PENDING)
		want = -ENOENT;
	if (!want)
		gate_change(group, limits);
	if (!want && may_drop)
		model_seal_fates(MAY_DROP);
	frame_push(&call);
	got = chime_group_set_limits(pool, group->id, &spec);
	require(got == want || (got == -ENOENT && want && group->as_group.is_posted), "it gave %d",
		got);
	call_end();
}

/* Those of a group that has stopped are in the hands of its sweep. */
static bool has_known_counts(const struct task *group)
{
	return !group->as_group.cause && !is_doomed(group) && model.phase != CHIME_STOPPING;
}

void check_gate_status(const struct task *group, const struct chime_status *status)
{
	bool counts = has_own_gate(group) && group->stage == PENDING;

	if (counts && !has_known_counts(group))
		return;
	require_equal(status->active, counts ? gate_count_active(group) : 0);
	require_equal(status->waiting, counts ? gate_count_waiting(group) : 0);
}

static bool is_in_active_member_of(const struct task *group)
{
	for_each_node(node)
		if (node->group == group && node->has_started && in_callback_within(node))
			return true;
	return false;
}

bool waits_at_own_gate(const struct task *task)
{
	if (task->is_group || task->stage != PENDING || !task->gate_asked_at)
		return false;
	for (const struct task *node = task; node->gate_asked_at; node = node->group)
		if (has_known_counts(node->group) && gate_is_full(node->group) &&
		    is_in_active_member_of(node->group))
			return true;
	return false;
}

/* A timer that comes due in a paused group is dropped, if the pool is draining. */
void observe_pauses(void)
{
	for_each_task(task)
		if (model.phase == CHIME_DRAINING && task->stage == PENDING && task->fate == SAFE &&
		    task->timer && gate_pauses(task) && task->earliest <= chime_now(pool))
			task->fate = MAY_DROP;
}

void observe_gates(void)
{
	for_each_group(group) {
		struct task *timer = gate_find_unasked(group);
		struct chime_status status;

		if (!has_own_gate(group) || group->stage != PENDING || !group->id ||
		    !has_known_counts(group))
			continue;
		if (top->kind == IN_ADVANCE)
			order_move_clock(chime_now(pool));
		require_equal(chime_query(pool, group->id, &status), 0);
		if (timer && timer->stage == PENDING && task_is_due(timer) &&
		    (int)(status.active + status.waiting) >
			    gate_count_active(group) + gate_count_waiting(group))
			gate_request(timer);
		check_gate_status(group, &status);
	}
}
