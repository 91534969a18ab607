/* SPDX-License-Identifier: MIT */
/* Scheduling, in all its forms. */
#include "calls.h"

enum form {
	FORM_FULL,
	FORM_SUBMIT,
	FORM_AFTER,
	FORM_AT,
	FORM_EVERY
};

static int64_t pick_period(void)
{
	return time_add(pick_duration(), 1);
}

static void pick_repetition(struct chime_task *spec)
{
	static const uint32_t styles[] = { 0, CHIME_FIXED_DELAY, CHIME_SKIP_MISSED };

	if (script_one_in(2)) {
		spec->flags |= CHIME_REUSABLE;
	} else {
		spec->period = pick_period();
		spec->flags |= SCRIPT_PICK(styles);
	}
	if (script_one_in(3))
		spec->flags |= CHIME_IGNORE_FAILURE;
}

static void pick_timer(struct chime_task *spec)
{
	static const uint32_t kinds[] = { 0, CHIME_TIMER, CHIME_ABSOLUTE };

	spec->flags |= SCRIPT_PICK(kinds);
	spec->delay = pick_time(spec->flags & CHIME_ABSOLUTE);
	if (script_one_in(5))
		spec->jitter = pick_duration();
	if (spec->delay && script_one_in(5))
		spec->slack = pick_duration();
	if (script_one_in(2))
		pick_repetition(spec);
}

static void pick_suspended(struct chime_task *spec)
{
	if (uses_suspension && !spec->period && !(spec->flags & CHIME_REUSABLE) && script_one_in(3))
		spec->flags |= CHIME_SUSPENDED;
}

static void pick_full_form(struct chime_task *spec)
{
	if (!script_one_in(4))
		spec->done = on_done;
	if (script_one_in(3))
		spec->flags |= CHIME_KEEP;
	spec->priority = pick_priority();
	spec->name = pick_name();
	if (script_below(5) >= 2)
		pick_timer(spec);
	pick_suspended(spec);
	if (loop_pool() && script_one_in(2))
		spec->done_on = loop_pool();
}

/* Mostly one that the @group allows. */
struct chime_pool *pick_done_on(const struct task *group)
{
	return script_one_in(!group ? 4 : group->spec.done_on ? 2 : 32) ? loop_pool() : NULL;
}

static bool has_limits(const struct task *group)
{
	return group->as_group.max_running || outermost_limit(group) || has_own_gate(group) ||
	       outermost_gate(group);
}

/* No jitter: whether a member had come due would be unknown at its group's timeout. */
static void pick_member(struct chime_task *spec, const struct task *group, bool queued)
{
	static const int64_t ranks[] = { 0, 0, 0, 1, 2, -1, INT64_MIN, INT64_MAX };

	spec->group = group->id;
	spec->done = script_one_in(4) ? NULL : on_done;
	spec->done_on = pick_done_on(group);
	spec->flags = script_one_in(2) ? CHIME_KEEP : 0;
	spec->priority = pick_priority();
	spec->name = pick_name();
	if (has_limits(group))
		spec->rank = SCRIPT_PICK(ranks);
	if (!queued)
		pick_timer(spec);
	pick_suspended(spec);
	spec->jitter = 0;
}

/* Fills in @spec as the short forms are documented to. */
static enum form pick_spec(struct chime_task *spec)
{
	enum form form = script_one_in(4) ? FORM_SUBMIT + script_below(4) : FORM_FULL;

	if (form == FORM_FULL) {
		pick_full_form(spec);
	} else if (form == FORM_EVERY) {
		spec->delay = spec->period = pick_period();
		spec->flags = CHIME_SKIP_MISSED | CHIME_IGNORE_FAILURE;
	} else if (form != FORM_SUBMIT) {
		spec->delay = pick_time(form == FORM_AT);
		spec->flags = form == FORM_AT ? CHIME_ABSOLUTE : CHIME_TIMER;
	}
	return form;
}

static chime_id schedule_as(enum form form, const struct chime_task *spec)
{
	switch (form) {
	case FORM_SUBMIT:
		return chime_submit(pool, spec->run, spec->arg);
	case FORM_AFTER:
		return chime_after(pool, spec->delay, spec->run, spec->arg);
	case FORM_AT:
		return chime_at(pool, spec->delay, spec->run, spec->arg);
	case FORM_EVERY:
		return chime_every(pool, spec->period, spec->run, spec->arg);
	default:
		return chime_schedule(pool, spec);
	}
}

static struct task *add_task(enum form form, struct chime_task *spec, struct task *group)
{
	static const char *const names[] = { "schedule", "submit", "after", "at", "every" };
	struct task *task = &model.tasks[model.task_count];

	task->number = model.task_count++;
	task->given.task = task;
	task->decorated.task = task;
	spec->arg = &task->given;
	task->spec = *spec;
	task->group = group;
	task->suspended = spec->flags & CHIME_SUSPENDED;
	task->given_done_on = spec->done_on;
	task->timer = spec->delay || spec->period || spec->jitter ||
		      (spec->flags & (CHIME_TIMER | CHIME_ABSOLUTE | CHIME_REUSABLE));
	trace("%s task %d: delay %" PRId64 ", period %" PRId64 ", slack %" PRId64
	      ", jitter %" PRId64 ", priority %d, flags %#x%s%s",
	      names[form], task->number, spec->delay, spec->period, spec->slack, spec->jitter,
	      spec->priority, spec->flags, spec->done ? ", done" : "",
	      spec->done_on ? ", done_on" : "");
	if (group)
		trace("  in group %d, rank %" PRId64, group->number, spec->rank);
	return task;
}

static void schedule_in_vain(const struct task *task)
{
	chime_id got = chime_schedule(pool, &task->spec);

	if (got != -EAGAIN || !model_is_full(task, worker_is_free()))
		check_refusal(task, got);
	model.stats.rejected += got == -EAGAIN || got == -ESHUTDOWN;
}

static void schedule(enum form form, struct chime_task spec, struct task *group)
{
	struct frame call = { .kind = IN_SCHEDULE };
	enum route route;
	chime_id id;
	int err;

	if (model.task_count == MAX_TASKS)
		return;
	if (model_deadline(spec.delay, spec.flags & CHIME_ABSOLUTE) <= model.now &&
	    !may_wake_worker())
		return;
	if (spec.flags & CHIME_SUSPENDED && !may_wake_worker())
		return;
	call.task = add_task(form, &spec, group);
	if (join_is_refused(call.task)) {
		schedule_in_vain(call.task);
		return;
	}
	if (model_offer_is_in_doubt(call.task, worker_is_free())) {
		trace("  is left out");
		return;
	}
	err = model_offer(call.task, worker_is_free());
	route = call.task->route;
	if (!err && !model.config.decorate)
		model_publish(call.task);

	frame_push(&call);
	id = schedule_as(form, &spec);
	if (err) {
		trace("= %" PRId64, id);
		require_equal(id, err);
	} else {
		observe_id(call.task, id);
		require(call.task->stage != ACCEPTED, "decorate was not called");
	}
	call_end();
	require(call.task->route != ROUTE_DISPLACE, "no task was dropped to make room");
	if (model.phase == CHIME_ACCEPTING && call.task->end != CHIME_CANCELLED)
		require_equal(call.runs, route == ROUTE_RUN_HERE);
}

void call_schedule(void)
{
	struct chime_task spec = { .run = on_run };
	enum form form = pick_spec(&spec);

	schedule(form, spec, NULL);
}

void call_submit(void)
{
	schedule(FORM_SUBMIT, (struct chime_task){ .run = on_run }, NULL);
}

void call_schedule_in(struct task *group, bool queued)
{
	struct chime_task spec = { .run = on_run };

	pick_member(&spec, group, queued || gate_find_unasked(group));
	if (gate_find_unasked(group))
		spec.flags &= ~(uint32_t)CHIME_SUSPENDED;
	schedule(FORM_FULL, spec, group);
}

/* While a runner waits, nothing may join that could keep it waiting. */
void call_schedule_member(void)
{
	struct task *group = pick_group();
	bool is_limited = has_limits(group);
	bool is_helping = frame_find(IN_WAIT);

	if ((is_helping && is_limited) || (group_refusal(group) && !script_one_in(4)))
		return;
	call_schedule_in(group, is_helping || !script_one_in(is_limited ? 4 : 2));
}

/* An invalid task changes nothing, not even the count of those rejected. */
void call_schedule_invalid(void)
{
	static const struct chime_task invalid[] = {
		{ .run = NULL },
		{ .run = on_run, .period = -1 },
		{ .run = on_run, .delay = 1, .slack = -1 },
		{ .run = on_run, .jitter = INT64_MIN },
		{ .run = on_run, .priority = CHIME_PRIORITY_MIN - 1 },
		{ .run = on_run, .priority = CHIME_PRIORITY_MAX + 1 },
		{ .run = on_run, .flags = CHIME_FAIL_FAST },
		{ .run = on_run, .period = 1, .flags = CHIME_REUSABLE },
		{ .run = on_run, .period = 1, .flags = CHIME_FIXED_DELAY | CHIME_SKIP_MISSED },
		{ .run = on_run, .period = 1, .flags = CHIME_SUSPENDED },
		{ .run = on_run, .flags = CHIME_SUSPENDED | CHIME_REUSABLE },
		{ .run = on_run, .flags = CHIME_FIXED_DELAY },
		{ .run = on_run, .flags = CHIME_SKIP_MISSED },
		{ .run = on_run, .flags = CHIME_IGNORE_FAILURE },
	};
	unsigned int which = script_below(COUNT_OF(invalid));

	trace("schedule invalid task %u", which);
	require_equal(chime_schedule(pool, &invalid[which]), -EINVAL);
}
