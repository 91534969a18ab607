/* SPDX-License-Identifier: MIT */
/* What a run can ask about itself, and the ways in which it hears that it is to stop. */
#include "api/api.h"
#include "groups/group.h"
#include "tasks/stop.h"
#include "tasks/suspend.h"

/* A group's stop is looked for first, as its sweep also sets TASK_STOP. */
static int find_stop_reason(const struct callback *run, int64_t *timeout)
{
	uint64_t state = task_state(run->slot);
	bool is_stopping = pool_mode(run->pool) & MODE_STOP;
	int reason = state & TASK_MEMBER && !pool_is_inherited(run->pool)
			     ? member_should_stop(run->pool, run->slot, timeout)
			     : 0;

	if (!(state & TASK_STOP) && !is_stopping)
		return reason;
	/* It sees what the asker wrote before. */
	sanitizer_acquire(task_sync_key(run->slot, run->id));
	sanitizer_acquire(&run->pool->mode);
	if (state & TASK_SUSPENDED &&
	    extra_get(slot_history(run->slot), dropped) == generation_of(state))
		return -ESHUTDOWN;
	return reason ? reason : state & TASK_STOP ? -ECANCELED : -ESHUTDOWN;
}

/* The first answer stands. Until then it leaves in *@timeout the earliest of the run's groups'. */
static int stop_reason(struct callback *run, int64_t *timeout)
{
	int16_t told = atomic_load(&run->stop_reason), found;

	*timeout = CHIME_FOREVER;
	/* Even if one has been told, since that may have been on another thread. */
	found = (int16_t)find_stop_reason(run, timeout);
	if (!told && found && atomic_compare_exchange_strong(&run->stop_reason, &told, found))
		return found;
	return told;
}

chime_id chime_self(void)
{
	struct callback *run = callback_of_run();

	return run ? run->id : 0;
}

int chime_stop_reason(void)
{
	struct callback *run = callback_of_asker();
	int64_t timeout;

	return run ? stop_reason(run, &timeout) : 0;
}

bool chime_stop_requested(void)
{
	return chime_stop_reason();
}

static struct slot *group_of_run(const struct callback *run)
{
	return run && task_state(run->slot) & TASK_MEMBER ? group_of(run->slot) : NULL;
}

chime_id chime_self_group(void)
{
	struct slot *group = group_of_run(callback_of_asker());

	return group ? slot_id(group, task_state(group)) : 0;
}

int64_t chime_time_left(void)
{
	struct callback *run = callback_of_asker();
	int64_t timeout = CHIME_FOREVER;

	for (struct slot *group = group_of_run(run); group; group = group_of(group))
		timeout = time_min(timeout, task_read(group).deadline);
	return timeout == CHIME_FOREVER ? timeout : time_max(timeout - pool_now(run->pool), 0);
}

/* Pairs with a reset to an earlier timeout: it sees the mark, or our caller sees the timeout. */
static void ask_for_timeouts(const struct callback *run)
{
	for (struct slot *group = group_of_run(run); group; group = group_of(group))
		task_mark_held(group, TASK_SLEPT_IN);
}

struct sleeper {
	struct callback *run;
	int64_t timeout; /* that it sleeps by */
	bool is_stopped;
};

static bool has_news(void *arg)
{
	struct sleeper *sleeper = arg;
	int64_t before = sleeper->timeout;

	sleeper->is_stopped = stop_reason(sleeper->run, &sleeper->timeout);
	return sleeper->is_stopped || sleeper->timeout != before;
}

static int sleep_in_run(struct callback *run, int64_t until)
{
	struct sleeper sleeper = { run, CHIME_FOREVER, false };
	struct channel channel = pool_task_channel(run->pool, run->id);

	/* Pairs with those who stop the task: they signal, or we see their request. */
	task_mark_held(run->slot, TASK_WAITED);
	ask_for_timeouts(run);
	if (group_of_run(run))
		channel.bits |= CHANNEL_OF_TIMEOUTS;
	do
		channel_wait(channel, has_news, &sleeper,
			     time_min(until, pool_as_until(run->pool, sleeper.timeout)));
	while (!sleeper.is_stopped && !until_passed(until));
	return sleeper.is_stopped ? -ECANCELED : 0;
}

int chime_sleep(int64_t duration)
{
	struct callback *run = callback_of_asker();
	int64_t until = until_after(duration);
	_Atomic uint32_t never = 0;
	int result = 0;

	if (duration <= 0 || chime_stop_requested())
		return chime_stop_requested() ? -ECANCELED : 0;
	blocking_begin(NULL, "chime_sleep", 0);
	if (run)
		result = sleep_in_run(run, until);
	while (!run && !until_passed(until))
		futex_wait(&never, 0, until);
	blocking_end();
	return result;
}

int chime_on_stop(void (*stop)(void *arg), void *arg)
{
	struct callback *run = callback_of_run();
	struct run_context *context = (struct run_context *)run;
	int err = run ? pool_check(run->pool) : -EINVAL;
	int64_t timeout;

	if (err)
		return err;
	if (!stop) {
		stop_hook_remove(context);
		return 0;
	}
	if (group_of_run(run) && !atomic_load(&run->pool->stop_hooks.has_members))
		atomic_store(&run->pool->stop_hooks.has_members, true);
	stop_hook_set(context, stop, arg);
	ask_for_timeouts(run);
	racy_point();
	if (stop_reason(run, &timeout))
		stop_hook_call(run->pool, run->id);
	else if (timeout != CHIME_FOREVER)
		monitor_wake(run->pool, WATCH_TIMEOUTS);
	return 0;
}

int chime_suspend(int64_t timeout)
{
	struct callback *run = callback_of_run();
	int err = run ? pool_check(run->pool) : -EINVAL;

	return err ? err : suspend_run(run, timeout);
}
