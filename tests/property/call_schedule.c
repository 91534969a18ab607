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

static void pick_full_form(struct chime_task *spec)
{
	if (!script_one_in(4))
		spec->done = on_done;
	if (script_one_in(3))
		spec->flags |= CHIME_KEEP;
	spec->priority = pick_priority();
	if (script_below(5) >= 2)
		pick_timer(spec);
	if (loop_pool() && script_one_in(2))
		spec->done_on = loop_pool();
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

static struct task *add_task(enum form form, struct chime_task *spec)
{
	static const char *const names[] = { "schedule", "submit", "after", "at", "every" };
	struct task *task = &model.tasks[model.task_count];

	task->number = model.task_count++;
	task->given.task = task;
	task->decorated.task = task;
	spec->arg = &task->given;
	task->spec = *spec;
	trace("%s task %d: delay %" PRId64 ", period %" PRId64 ", slack %" PRId64
	      ", jitter %" PRId64 ", priority %d, flags %#x%s%s",
	      names[form], task->number, spec->delay, spec->period, spec->slack, spec->jitter,
	      spec->priority, spec->flags, spec->done ? ", done" : "",
	      spec->done_on ? ", done_on" : "");
	return task;
}

void call_schedule(void)
{
	struct chime_task spec = { .run = on_run };
	struct frame call = { .kind = IN_SCHEDULE };
	enum form form = pick_spec(&spec);
	enum route route;
	chime_id id;
	int err;

	if (model.task_count == MAX_TASKS)
		return;
	if (model_deadline(spec.delay, spec.flags & CHIME_ABSOLUTE) <= model.now &&
	    !may_wake_worker())
		return;
	call.task = add_task(form, &spec);
	err = model_offer(call.task, this_thread, worker_is_free());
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
	if (model.phase == CHIME_ACCEPTING && !call.task->cancelled)
		require_equal(call.runs, route == ROUTE_RUN_HERE);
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
		{ .run = on_run, .flags = CHIME_KEEP << 1 },
		{ .run = on_run, .period = 1, .flags = CHIME_REUSABLE },
		{ .run = on_run, .period = 1, .flags = CHIME_FIXED_DELAY | CHIME_SKIP_MISSED },
		{ .run = on_run, .flags = CHIME_FIXED_DELAY },
		{ .run = on_run, .flags = CHIME_SKIP_MISSED },
		{ .run = on_run, .flags = CHIME_IGNORE_FAILURE },
	};
	unsigned int which = script_below(COUNT_OF(invalid));

	trace("schedule invalid task %u", which);
	require_equal(chime_schedule(pool, &invalid[which]), -EINVAL);
}
