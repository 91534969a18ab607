/* SPDX-License-Identifier: MIT */
/*
 * Waiting for a task or a group. A wait that could never end is refused. A worker that waits
 * "helps": it runs the awaited work itself. It sets TASK_WATCHED on what it has looked at and could
 * not run. Whoever makes such a task runnable or due sooner, or adds a member to such a group,
 * calls help_notify(). tests/model/help.pml is the model.
 */
#include "groups/group.h"
#include "tasks/run.h"

/* ---- Waits that would deadlock ---- */

static bool is_inside(struct slot *member, struct slot *slot, chime_id id)
{
	for (struct slot *group = group_of(member); group; group = group_of(group))
		if (group == slot)
			return state_holds(task_state(group), id);
	return false;
}

static bool is_for_member(struct chime_pool *pool, const struct callback *callback)
{
	return callback->pool == pool && callback->slot && task_state(callback->slot) & TASK_MEMBER;
}

bool is_in_member_of(struct chime_pool *pool, struct slot *group, chime_id id)
{
	for (struct callback *callback = callback_innermost; callback; callback = callback->outer)
		if (callback->kind != OWING_DONE && is_for_member(pool, callback) &&
		    is_inside(callback->slot, group, id))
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
		    (callback->stops && is_held_up_by(pool, callback->stops, slot, id)))
			return true;
		if (!is_for_member(pool, callback))
			continue;
		if (is_inside(callback->slot, slot, id) ||
		    (group_flags(group_of(callback->slot)) & GROUP_SERIAL &&
		     needs_turn_of(callback, slot, id)))
			return true;
	}
	return false;
}

bool wait_would_deadlock(struct chime_pool *pool, struct slot *slot, chime_id id)
{
	return is_held_up_by(pool, callback_innermost, slot, id);
}

/*
 * So that a helper need not go through a group's members for each one that it runs, those that it
 * has seen are at the back of the list, and help_notify() brings one to the front again. A member
 * is seen if its parity is the group's. When the group's .recheck_at comes, which is the earliest
 * deadline among them, the group's parity flips, and none is.
 */

struct search {
	struct chime_pool *pool;
	struct slot *slot; /* what is awaited */
	chime_id id;
	bool (*is_over)(void *arg);
	void *arg;
	bool has_ended;
	int64_t now;	 /* TIME_NONE until it is needed */
	int64_t wake_at; /* on the pool's clock */

	struct held_task stolen; /* with the state that it had; .slot is NULL if there is none */
	struct snapshot seen;	 /* and the one that it has */
};

/* ---- The list, under the group's lock ---- */

static void mark_unseen(struct chime_pool *pool, struct slot *group, struct slot *member)
{
	if (group_flags(group) & GROUP_SWEEPING || stage_of(task_state(member)) == STAGE_ENDED ||
	    !help_has_seen(group, member))
		return;
	list_remove(pool, &as_group(group)->members, member);
	help_list_new(pool, group, member);
}

static bool has_come(struct search *search, int64_t time)
{
	if (time != CHIME_FOREVER && search->now == TIME_NONE)
		search->now = pool_now(search->pool);
	return time_has_come(time, search->now);
}

/* NULL if all are seen. */
static struct slot *see_next(struct search *search, struct slot *group)
{
	slot_ref *first = &as_group(group)->members;
	struct slot *member = *first ? slot_at(search->pool, *first) : NULL;

	if (!member || help_has_seen(group, member)) {
		if (!has_come(search, task_get(group->recheck_at)))
			return NULL;
		task_set(group->recheck_at, CHIME_FOREVER);
		group_change_flags(group, ~group_flags(group) & GROUP_PARITY,
				   group_flags(group) & GROUP_PARITY);
	}
	if (member) {
		node_of(member)->marks ^= MARK_PARITY;
		*first = node_of(member)->next;
	}
	return member;
}

void help_notify_locked(struct chime_pool *pool, struct slot *member, struct wake_list *list)
{
	struct slot *group;

	for (;; member = group) {
		group = group_of(member);
		channel_signal(pool_task_channel(pool, slot_id(member, task_state(member))));
		mark_unseen(pool, group, member);
		if (!(task_state(group) & TASK_WATCHED))
			return;
		if (!(group_flags(group) & GROUP_SHARES_LOCK))
			break;
	}
	list->watched = group;
	list->watched_id = slot_id(group, task_state(group));
}

void help_notify(struct chime_pool *pool, struct slot *slot, chime_id id)
{
	for (uint64_t state = TASK_WATCHED; state & TASK_WATCHED;) {
		struct node *lock;
		struct slot *group;

		channel_signal(pool_task_channel(pool, id));
		lock = task_state(slot) & TASK_MEMBER ? member_lock(slot, id) : NULL;
		if (!lock)
			return;
		group = group_of(slot);
		mark_unseen(pool, group, slot);
		state = task_state(group);
		group_unlock(lock);
		slot = group;
		id = slot_id(group, state);
	}
}

/* ---- Looking for work. These return when to look again. ---- */

static bool steal(struct search *search, struct slot *slot, struct snapshot seen)
{
	struct held_task task = held_task(slot, seen.state);
	bool has_turn = seen.state & TASK_LIMITED && seen.state & TASK_QUEUED;

	if (has_turn ? !turn_claim(search->pool, slot, &seen, true) : !task_steal(slot, &seen))
		return false;
	search->stolen = task;
	search->seen = seen;
	return true;
}

/* A group's timeout counts as its task. */
static int64_t look_at_task(struct search *search, struct slot *slot, chime_id id)
{
	for (;;) {
		struct snapshot seen = task_read(slot);
		bool is_pending = stage_of(seen.state) == STAGE_PENDING;
		int64_t due = is_pending && !(seen.state & TASK_QUEUED) ? task_due(slot, seen)
									: CHIME_FOREVER;

		if (!state_holds(seen.state, id) || stage_of(seen.state) >= STAGE_ENDING)
			return CHIME_FOREVER;
		if ((state_is_queued(seen.state) || has_come(search, due)) &&
		    steal(search, slot, seen))
			return CHIME_FOREVER;
		if (seen.state & TASK_WATCHED && task_state(slot) == seen.state &&
		    !has_come(search, due))
			return due;
		racy_point();
		task_mark(slot, seen.state, TASK_WATCHED);
	}
}

/* Other helpers may be asleep until a later time. */
static void note_recheck(struct chime_pool *pool, struct slot *group, chime_id id, int64_t time)
{
	struct node *lock = time < task_get(group->recheck_at) ? group_lock(group, id) : NULL;

	if (!lock)
		return;
	lower_to(&group->recheck_at, time);
	group_unlock(lock);
	help_notify(pool, group, id);
}

static int64_t look_at(struct search *search, struct slot *slot, chime_id id);

/* NOLINTNEXTLINE(misc-no-recursion): as deep as groups nest */
static int64_t look_at_members(struct search *search, struct slot *group, chime_id id)
{
	struct node *lock;

	while (!search->stolen.slot && (lock = group_lock(group, id))) {
		bool is_open = !(group_flags(group) & (GROUP_ENDED | GROUP_SWEEPING));
		struct slot *member = is_open ? see_next(search, group) : NULL;
		int64_t time = is_open ? task_get(group->recheck_at) : CHIME_FOREVER;
		uint64_t state = member ? task_state(member) : 0;

		group_unlock(lock);
		if (!member)
			return time;
		racy_point();
		time = look_at(search, member, slot_id(member, state));
		if (search->stolen.slot && state & TASK_GROUP)
			help_notify(search->pool, member, slot_id(member, state));
		else if (time != CHIME_FOREVER)
			note_recheck(search->pool, group, id, time);
	}
	return CHIME_FOREVER;
}

/* NOLINTNEXTLINE(misc-no-recursion): likewise */
static int64_t look_at(struct search *search, struct slot *slot, chime_id id)
{
	int64_t time = look_at_task(search, slot, id);
	uint64_t state = task_state(slot);

	if (state & TASK_GROUP && state_holds(state, id))
		time = time_min(time, look_at_members(search, slot, id));
	return time;
}

/* ---- Running it ---- */

static void run_stolen(struct search *search)
{
	struct chime_pool *pool = search->pool;
	struct held_task task = search->stolen;
	struct snapshot seen = search->seen;

	enqueue_removal(pool, task.shard, task.slot, task.state, seen.state);
	if (stage_of(seen.state) == STAGE_WAITING && !turn_claim(pool, task.slot, &seen, true))
		return;
	task.state = seen.state;
	end_count_removal(pool, &task, true);
	run_claimed_slowly(callback_worker.record, task.slot, seen.state,
			   seen.state & TASK_QUEUED
				   ? NOT_A_TIMER
				   : time_max(search->now - task_due(task.slot, seen), 0));
}

static bool has_news(void *arg)
{
	struct search *search = arg;
	int64_t before = search->wake_at;

	search->now = TIME_NONE;
	search->wake_at = pool_mode(search->pool) & MODE_STOP
				  ? CHIME_FOREVER
				  : look_at(search, search->slot, search->id);
	return search->stolen.slot || search->wake_at != before;
}

static bool is_over_or_has_news(void *arg)
{
	struct search *search = arg;

	search->has_ended = search->is_over(search->arg);
	return search->has_ended || has_news(search);
}

static int help_until(struct chime_pool *pool, struct slot *slot, chime_id id,
		      bool (*is_over)(void *arg), void *arg)
{
	struct search search = { pool, slot, id, is_over, arg, .wake_at = CHIME_FOREVER };

	while (!search.has_ended && !pool_is_inherited(pool)) {
		search.stolen.slot = NULL;
		if (!is_over_or_has_news(&search))
			channel_wait(pool_task_channel(pool, id), is_over_or_has_news, &search,
				     pool_as_until(pool, search.wake_at));
		if (search.stolen.slot)
			run_stolen(&search);
	}
	return pool_check(pool);
}

/* Not in .worker_start or .worker_stop, where the thread counts as free, or no longer counts. */
static bool may_help(struct chime_pool *pool, int64_t timeout)
{
	return timeout == CHIME_FOREVER && is_worker_of(pool) && callback_worker.record &&
	       stack_is_half_free();
}

int wait_for(struct chime_pool *pool, struct slot *slot, chime_id id, int64_t timeout,
	     bool (*is_over)(void *arg), void *arg)
{
	if (wait_would_deadlock(pool, slot, id))
		return -EDEADLK;
	if (may_help(pool, timeout))
		return help_until(pool, slot, id, is_over, arg);
	return channel_wait(pool_task_channel(pool, id), is_over, arg, until_after(timeout))
		       ? 0
		       : -ETIMEDOUT;
}
