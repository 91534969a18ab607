/* SPDX-License-Identifier: MIT */
/* What a task can ask about itself. */
#include "core/stop_hook.h"
#include "groups/cancel.h"

/* Leaves in *@timeout the earliest of its groups', on the pool's clock. */
static bool should_stop(const struct callback *run, int64_t *timeout)
{
	uint64_t state = task_state(run->slot);

	*timeout = CHIME_FOREVER;
	if (!(state & TASK_STOP) && !(pool_mode(run->pool) & MODE_STOP))
		return state & TASK_MEMBER && !pool_is_inherited(run->pool) &&
		       member_should_stop(run->pool, run->slot, timeout);
	/* It sees what the asker wrote before. */
	sanitizer_acquire(task_sync_key(run->slot, run->id));
	sanitizer_acquire(&run->pool->mode);
	return true;
}

chime_id chime_self(void)
{
	struct callback *run = callback_of_run();

	return run ? run->id : 0;
}

bool chime_stop_requested(void)
{
	struct callback *run = callback_of_run();
	int64_t timeout;

	return run && should_stop(run, &timeout);
}

struct sleeper {
	const struct callback *run;
	int64_t timeout; /* that it sleeps by */
	bool is_stopped;
};

static bool has_news(void *arg)
{
	struct sleeper *sleeper = arg;
	int64_t before = sleeper->timeout;

	sleeper->is_stopped = should_stop(sleeper->run, &sleeper->timeout);
	return sleeper->is_stopped || sleeper->timeout != before;
}

static int sleep_in_run(const struct callback *run, int64_t limit)
{
	struct sleeper sleeper = { run, CHIME_FOREVER, false };
	struct channel channel = pool_task_channel(run->pool, run->id);

	/* These pair with those who stop the task, or move a timeout: they signal, or we see it. */
	task_mark_held(run->slot, TASK_WAITED);
	if (task_state(run->slot) & TASK_MEMBER) {
		channel.bits |= CHANNEL_OF_TIMEOUTS;
		for (struct slot *group = group_of(run->slot); group; group = group_of(group))
			task_mark_held(group, TASK_SLEPT_IN);
	}
	do
		channel_wait(channel, has_news, &sleeper,
			     time_min(limit, pool_as_limit(run->pool, sleeper.timeout)));
	while (!sleeper.is_stopped && !limit_passed(limit));
	return sleeper.is_stopped ? -ECANCELED : 0;
}

int chime_sleep(int64_t duration)
{
	struct callback *run = callback_of_run();
	int64_t limit = limit_after(duration);
	_Atomic uint32_t never = 0;

	if (run)
		return sleep_in_run(run, limit);
	while (!limit_passed(limit))
		futex_wait(&never, 0, limit);
	return 0;
}

int chime_on_stop(void (*stop)(void *arg), void *arg)
{
	struct callback *run = callback_of_run();
	struct run_context *context = (struct run_context *)run;
	int err = run ? pool_check(run->pool) : -EINVAL;

	if (err)
		return err;
	if (!stop) {
		stop_hook_remove(context);
		return 0;
	}
	stop_hook_set(context, stop, arg);
	racy_point();
	if (chime_stop_requested())
		stop_hook_call(run->pool, run->id);
	return 0;
}
