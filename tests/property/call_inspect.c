/* SPDX-License-Identifier: MIT */
/* The calls that look at a whole pool, or change its settings. */
#include "calls.h"

/* ---- chime_for_each() ---------------------------------------------------- */

struct visits {
	bool seen[MAX_TASKS];
	int count, stop_at;
};

static void check_description(struct task *task, const struct chime_task *spec)
{
	require(spec->run == task->spec.run && spec->arg == task->spec.arg &&
			spec->name == task->spec.name &&
			spec->done == (task->given_done_on ? NULL : task->spec.done),
		"task %d is shown with the wrong pointers", task->number);
	require_equal(spec->group, task->spec.group);
	require_equal(spec->rank, task->spec.rank);
	require_equal(spec->period, task->spec.period);
	require_equal(spec->priority, task->spec.priority);
}

static int on_visit(void *context, chime_id id, const struct chime_task *spec,
		    const struct chime_status *status)
{
	struct task *task = ((struct handle *)spec->arg)->task;
	struct visits *visits = context;

	require(!task->is_group && (task->stage == PENDING || task->stage == RUNNING) &&
			!visits->seen[task->number],
		"%s %d should not be visited", kind_of(task), task->number);
	visits->seen[task->number] = true;
	observe_id(task, id);
	check_description(task, spec);
	check_status(task, status);
	return ++visits->count == visits->stop_at ? visits->count : 0;
}

void call_for_each(void)
{
	struct visits visits = { .stop_at = (int)script_below(8) };
	int got;

	trace("for_each, up to %d", visits.stop_at);
	got = chime_for_each(pool, on_visit, &visits);
	require(!visits.stop_at || visits.count <= visits.stop_at, "it did not stop");
	require_equal(got, visits.count == visits.stop_at ? visits.count : 0);
	for_each_task(task)
		require(got || visits.seen[task->number] ||
				(task->stage != PENDING && task->stage != RUNNING),
			"task %d was not visited", task->number);
}

/* ---- chime_wait_idle() --------------------------------------------------- */

static bool has_work(void)
{
	for_each_task(task)
		if (task->stage == RUNNING ||
		    (task->stage == PENDING && task_is_due(task) && !gate_holds_back(task)))
			return true;
	return false;
}

/* A timer that is to wait at a gate is due until a runner has been to it. */
static bool may_have_a_timeout_due(void)
{
	for_each_task(task)
		if (task->stage == PENDING && task->timer && task_is_due(task) &&
		    !task->gate_asked_at)
			return true;
	for_each_group(group)
		if (is_live(group) && group->base <= model.now)
			return true;
	return false;
}

void call_wait_idle(void)
{
	trace("wait_idle");
	if (in_callback(NULL))
		require_equal(chime_wait_idle(pool, CHIME_FOREVER), -EDEADLK);
	else if (has_work())
		require_equal(chime_wait_idle(pool, 0), -ETIMEDOUT);
	else if (!top && !may_have_a_timeout_due())
		require_equal(chime_wait_idle(pool, CHIME_FOREVER), 0);
}

/* ---- Settings ------------------------------------------------------------ */

/* Those that leave the one worker in place. */
void call_tune(void)
{
	int core = (int)script_below(3);
	int want = model_has_worker() ? 0 : -EINVAL;

	trace("resize to %d and 1, set_keep_alive", core);
	require_equal(chime_resize(pool, core, 1), core > 1 ? -EINVAL : want);
	require_equal(chime_set_keep_alive(pool, CHIME_FOREVER, core), want);
	if (want)
		return;
	if (core <= 1)
		model.config.core_workers = core ? core : CHIME_ZERO;
	model.config.flags &= ~CHIME_CORE_TIMEOUT;
	model.config.flags |= core ? CHIME_CORE_TIMEOUT : 0;
}

static void set_on_full(void)
{
	unsigned int policy = script_below(CHIME_FULL_DROP_OLDEST + 2);
	int64_t timeout = (int64_t)script_below(3) - 1;
	bool is_valid = policy <= CHIME_FULL_DROP_OLDEST &&
			(policy != CHIME_FULL_BLOCK || model_has_worker());

	trace("set_on_full to %u", policy);
	require_equal(chime_set_on_full(pool, policy, timeout), is_valid ? 0 : -EINVAL);
	if (!is_valid)
		return;
	model.config.on_full = policy;
	model.config.block_timeout = timeout > 0 ? timeout : CHIME_ZERO;
}

static void prestart(void)
{
	int count = (int)script_below(4) - 1, want;
	struct chime_stats stats;

	trace("prestart %d", count);
	require_equal(chime_get_stats(pool, &stats), 0);
	want = count > 0 && model.config.core_workers == 1 && !stats.workers;
	if (model.phase != CHIME_ACCEPTING)
		want = -ESHUTDOWN;
	require_equal(chime_prestart(pool, count),
		      count < 0 || !model_has_worker() ? -EINVAL : want);
}

static void check_config(void)
{
	const struct chime_config *want = &model.config;
	struct chime_config config;

	trace("get_config");
	require_equal(chime_get_config(pool, &config), 0);
	require_equal(config.core_workers, model_has_worker() ? want->core_workers : CHIME_ZERO);
	require_equal(config.max_workers, want->max_workers);
	require_equal(config.queue_capacity, want->queue_capacity);
	require_equal(config.max_tasks, want->max_tasks);
	require_equal(config.flags, want->flags);
	require_equal(config.on_full, want->on_full);
	require_equal(config.block_timeout,
		      want->block_timeout ? want->block_timeout : CHIME_FOREVER);
	require(config.context == want->context && config.decorate == want->decorate &&
			config.terminated == want->terminated && config.wake == want->wake,
		"the hooks differ");
}

void call_settings(void)
{
	if (script_one_in(2))
		set_on_full();
	else
		prestart();
	check_config();
}
