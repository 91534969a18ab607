/* SPDX-License-Identifier: MIT */
/*
 * Waiting for a task, a group or a pool. A wait that could never end is refused. One of the pool's
 * runners helps (groups/help.c), and any other thread only sleeps. But where no runner will come, a
 * suspended task that has been asked to stop would never end, so then the waiter runs it.
 */
#include "groups/group.h"
#include "tasks/end.h"

/* ---- Waits that would deadlock ---- */

static bool is_member_of(struct slot *member, struct slot *group, chime_id id)
{
	return is_inside(member, group) && state_holds(task_state(group), id);
}

static bool is_for_member(struct chime_pool *pool, const struct callback *callback)
{
	return callback->pool == pool && callback->slot && task_state(callback->slot) & TASK_MEMBER;
}

bool is_in_member_of(struct chime_pool *pool, struct slot *group, chime_id id)
{
	for (struct callback *callback = callback_innermost; callback; callback = callback->outer)
		if (callback->kind != OWING_DONE && is_for_member(pool, callback) &&
		    is_member_of(callback->slot, group, id))
			return true;
	return false;
}

static bool needs_turn_of(const struct callback *callback, struct slot *slot, chime_id id)
{
	struct node *lock = task_state(slot) & TASK_MEMBER ? member_lock(slot, id) : NULL;
	struct slot *serial;
	bool needs;

	if (!lock)
		return false;
	serial = stage_of(task_state(slot)) == STAGE_ENDED ? NULL : turn_serial_group(slot);
	needs = serial && as_group(serial)->holder == ref_of(callback->slot);
	group_unlock(lock);
	return needs;
}

/* Whether that task or group cannot end before @callback and those outside it have returned. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as stop hooks nest */
static bool is_held_up_by(struct chime_pool *pool, const struct callback *callback,
			  struct slot *slot, chime_id id)
{
	for (; callback; callback = callback->outer) {
		if ((callback->pool == pool && callback->id == id) ||
		    (callback->holds_up && is_held_up_by(pool, callback->holds_up, slot, id)))
			return true;
		if (!is_for_member(pool, callback))
			continue;
		if (is_member_of(callback->slot, slot, id) ||
		    (group_flags(group_of(callback->slot)) & GROUP_SERIAL &&
		     needs_turn_of(callback, slot, id)))
			return true;
	}
	return false;
}

/* A task that has not started is in no callback, which spares deep waits a walk down the chain. */
bool wait_would_deadlock(struct chime_pool *pool, struct slot *slot, chime_id id)
{
	uint64_t state = task_state(slot);

	if (state_is_pending(state) && !(state & TASK_GROUP) && state_holds(state, id)) {
		struct slot *group = state & TASK_LIMITED ? group_of(slot) : NULL;

		if (!group || !(group_flags(group) & GROUP_SERIAL))
			return false;
	}
	return is_held_up_by(pool, callback_innermost, slot, id);
}

/*
 * ---- Waits inside a purge or a sweep ----
 *
 * A shutdown's purge and a group's sweep call .done for one task after another. If one of those
 * waits, the awaited work may in turn need a task that has yet to be reached. So waiters with no
 * timeout then do that part of the job themselves: they drop what they need; or if they are in one
 * of the pool's callbacks, cancel what they wait for.
 */

static int notify_if_watched(struct slot *slot, void *pool)
{
	uint64_t state = task_state(slot);

	if (state & TASK_WATCHED && state_holds(state, slot_id(slot, state)))
		help_notify(pool, slot, slot_id(slot, state));
	return 0;
}

static bool is_in_sweep(const struct callback *frame)
{
	return frame->kind == IN_DONE && is_for_member(frame->pool, frame) &&
	       is_in_group_with(frame->slot, GROUP_SWEEPING);
}

/*
 * For a purge, pairs with look_at_task(): it sees the mode, or we see its mark. For a sweep, pairs
 * with look_for_work(): it sees GROUP_SWEEPING, or we wake it.
 */
void wait_excuse_purges(void)
{
	for (const struct callback *frame = callback_innermost; frame;
	     frame = callback_waiting_for(frame)) {
		struct chime_pool *pool = frame->pool;

		if (pool_is_inherited(pool))
			continue;
		if (is_in_sweep(frame))
			pool_signal_task_events(pool, CHANNEL_OF_HELPERS);
		if (frame->kind != IN_PURGE ||
		    atomic_fetch_or(&pool->mode, MODE_PURGE_WAITS) & MODE_PURGE_WAITS)
			continue;
		index_for_each(&pool->store.index, notify_if_watched, pool);
		pool_signal_task_events(pool, UINT32_MAX);
	}
}

static bool is_unswept(struct slot *slot)
{
	uint64_t state = task_state(slot);

	return state & TASK_MEMBER && stage_of(state) < STAGE_ENDING &&
	       !(state & TASK_GROUP ? group_flags(slot) & GROUP_SWEEPING : state & TASK_STOP) &&
	       is_in_group_with(slot, GROUP_SWEEPING);
}

/* Only under the lock are its groups sure to be those of the awaited id. */
bool wait_is_unswept(const struct wait *wait)
{
	struct node *lock =
		is_unswept(wait->slot) ? member_lock(wait->slot, wait->blocking.id) : NULL;
	bool result;

	if (!lock)
		return false;
	result = is_unswept(wait->slot);
	group_unlock(lock);
	return result;
}

/* ---- Waiting ---- */

/* NULL unless this thread is one of those that run the pool's tasks. */
static struct runner_record *own_record(struct chime_pool *pool)
{
	struct callback *callback = callback_of_pool(pool);

	if (callback && callback->record && record_is_at_work(callback->record))
		return callback->record;
	return is_worker_of(pool) ? callback_worker.record : NULL;
}

/* No runner claims while a shutdown calls .done, and this thread may be the one that does. */
static bool halts_runners(struct chime_pool *pool)
{
	return pool_mode(pool) & MODE_HALTED && callback_of_pool(pool);
}

/* A halted loop counts only while it is in a callback, and not waiting there. */
static bool has_other_loop(struct chime_pool *pool)
{
	struct runner_record *record;

	for (uint32_t i = 0; (record = records_next(&pool->records, &i));)
		if (atomic_load(&record->is_loop) &&
		    (!halts_runners(pool) ||
		     (record_is_at_work(record) && !atomic_load(&record->waits_in))))
			return true;
	return false;
}

bool wait_is_for_stopped(const struct wait *wait)
{
	uint64_t state = task_state(wait->slot);
	uint32_t mode = pool_mode(wait->blocking.pool);

	if (!(state & TASK_GROUP))
		return (state & TASK_SUSPENDED && state & TASK_STOP) ||
		       (mode & MODE_STOP && mode & MODE_PURGE_WAITS);
	return mode & MODE_STOP || group_flags(wait->slot) & GROUP_STOPPED ||
	       member_is_stopped(wait->slot);
}

/* A loop has no other thread to rely on. */
static bool may_be_left_to_caller(const struct wait *wait)
{
	struct chime_pool *pool = wait->blocking.pool;

	return halts_runners(pool) ||
	       (!pool->has_workers && (wait->has_cancelled || !loop_is_elsewhere(pool)));
}

struct outsider {
	const struct wait *wait;
	uint64_t stops;	 /* the pool's count of them, when it last looked */
	int64_t wake_at; /* on the pool's clock */
	bool is_over;
	bool may_run; /* stopped tasks */
};

/* Returns whether the wait is over, or must end at another time. */
static bool look_from_outside(struct outsider *outsider, bool may_run)
{
	const struct wait *wait = outsider->wait;
	struct chime_pool *pool = wait->blocking.pool;
	int64_t before = outsider->wake_at;

	may_run = may_run && !has_other_loop(pool);
	outsider->wake_at = may_run || (wait->slot && pool_mode(pool) & MODE_PURGE_WAITS)
				    ? help_from_outside(wait, may_run)
				    : CHIME_FOREVER;
	outsider->is_over = pool_is_inherited(pool) || wait->is_over(wait->arg);
	return outsider->is_over || outsider->wake_at != before;
}

static bool has_task_news(void *arg)
{
	struct outsider *outsider = arg;
	const struct wait *wait = outsider->wait;

	if (wait->is_over(wait->arg))
		return outsider->is_over = true;
	/* Pairs with find_a_thread(), called when a stop makes the task due or a loop returns. */
	atomic_fetch_or(&wait->blocking.pool->idle.watchers, WATCH_HELPERS);
	return look_from_outside(outsider, outsider->may_run && wait_is_for_stopped(wait));
}

static bool wait_outside(struct outsider *outsider, struct channel channel,
			 bool (*has_news)(void *arg), int64_t until)
{
	const struct blocking blocking = outsider->wait->blocking;

	do
		blocking_wait(blocking, channel, has_news, outsider,
			      time_min(until, pool_as_until(blocking.pool, outsider->wake_at)));
	while (!outsider->is_over && !until_passed(until));
	return outsider->is_over;
}

static bool is_over_or_excused(void *arg)
{
	struct outsider *outsider = arg;
	const struct wait *wait = outsider->wait;

	outsider->is_over = wait->is_over(wait->arg);
	return outsider->is_over || pool_mode(wait->blocking.pool) & MODE_PURGE_WAITS;
}

/* For a thread that is none of the pool's runners. It mostly has only to sleep. */
static int wait_for_ever(const struct wait *wait, struct channel channel)
{
	struct outsider outsider = { wait, .wake_at = CHIME_FOREVER,
				     .may_run = may_be_left_to_caller(wait) };
	struct chime_pool *pool = wait->blocking.pool;

	if (callback_of_pool(pool) && wait_is_unswept(wait))
		cancel_task_or_group(pool, wait->slot, wait->blocking.id);
	if (pool_is_inherited(pool))
		return -ECHILD;
	if (gate_would_deadlock(pool, wait->slot, wait->blocking.id))
		return -EDEADLK;
	wait_excuse_purges();
	if (!outsider.may_run)
		blocking_wait(wait->blocking, channel, is_over_or_excused, &outsider,
			      CHIME_FOREVER);
	if (outsider.is_over)
		return 0;
	channel.bits |= CHANNEL_OF_HELPERS;
	wait_outside(&outsider, channel, has_task_news, CHIME_FOREVER);
	return pool_check(pool);
}

int wait_for(const struct wait *wait, int64_t timeout)
{
	struct chime_pool *pool = wait->blocking.pool;
	struct channel channel = pool_task_channel(pool, wait->blocking.id);

	if (wait_would_deadlock(pool, wait->slot, wait->blocking.id))
		return -EDEADLK;
	if (timeout == CHIME_FOREVER) {
		struct runner_record *record = own_record(pool);

		return record ? help(wait, record) : wait_for_ever(wait, channel);
	}
	if (timeout > 0)
		wait_excuse_purges();
	return blocking_wait(wait->blocking, channel, wait->is_over, wait->arg,
			     until_after(timeout))
		       ? 0
		       : -ETIMEDOUT;
}

static bool has_terminated(void *pool)
{
	return pool_mode(pool) & MODE_TERMINATED;
}

/* It goes through the slots only when there is news, or a suspension's timeout has come. */
static bool has_pool_news(void *arg)
{
	struct outsider *outsider = arg;
	struct chime_pool *pool = outsider->wait->blocking.pool;
	uint64_t stops = atomic_load(&pool->stops);

	if (stops == outsider->stops && !time_has_come(outsider->wake_at, pool_now(pool)))
		return outsider->is_over = has_terminated(pool);
	outsider->stops = stops;
	return look_from_outside(outsider, true);
}

bool wait_for_termination(struct chime_pool *pool, int64_t until)
{
	const struct wait wait = { { pool, "chime_await_termination", 0 },
				   .is_over = has_terminated,
				   .arg = pool };

	if (until)
		wait_excuse_purges();
	/* Workers run the stopped tasks themselves, and a sole one must not be overlapped. */
	if (pool->has_workers)
		return blocking_wait(wait.blocking, whole_channel(&pool->terminated),
				     has_terminated, pool, until);
	return wait_outside(&(struct outsider){ &wait, .wake_at = CHIME_FOREVER },
			    whole_channel(&pool->terminated), has_pool_news, until);
}
