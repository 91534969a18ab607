/* SPDX-License-Identifier: MIT */
/*
 * The end of a member, and of a group. A member's .done comes first. Then, in one hold of the lock,
 * it passes its turn on, leaves the group and finishes. Whoever leaves a closed group empty ends
 * that, so a group's .done comes after all its members' have returned.
 */
#include "tasks/end.h"
#include "groups/group.h"

/* A group that has been seized or posted, under its lock, from the state in its .task. */
struct seized_group {
	struct held_task task; /* .slot is NULL if there is none */
	struct snapshot seen;
	struct gate *gate; /* to be freed, or NULL */
};

/* What a member's end leaves to do once the lock is released. */
struct departure {
	struct wake_list list;
	struct slot *group;
	uint64_t group_state;
	bool is_listed; /* for chime_group_next() */
	bool sweeps;	/* it failed fast, or won */
	struct seized_group ended;
};

/* ---- With the lock ---- */

static bool is_over(struct slot *group)
{
	return (group_flags(group) & (GROUP_CLOSED | GROUP_ENDED)) == GROUP_CLOSED &&
	       !as_group(group)->members;
}

/* The last step: a kept group may outlive the one whose lock it shared, and gets its own here. */
static void seize_group(struct chime_pool *pool, struct slot *group, struct seized_group *seized)
{
	const uint32_t needs_lock = GROUP_SHARES_LOCK | GROUP_KEEPS;
	struct outcome outcome = group_outcome(pool, group);

	seized->gate = group_has_gate(group) ? gate_of(group) : NULL;
	if (seized->gate && seized->gate->is_shut)
		gate_withdraw(pool, group);

	do {
		seized->seen = task_read(group);
		seized->task = held_task(group, seized->seen.state);
	} while (!task_seize(group, &seized->seen, outcome));
	racy_point();
	if ((group_flags(group) & needs_lock) == needs_lock) {
		sanitizer_release(node_of(group));
		atomic_store(&node_of(group)->lock, GROUP_LOCK_FREE);
	}
	racy_point();
	group_change_flags(group, GROUP_ENDED, GROUP_SHARES_LOCK);
	if (pool->is_bounded) /* A blocked caller may be waiting to join. */
		pool_signal_room(pool);
}

void group_rearm(struct slot *timer, int64_t deadline, uint64_t stop, uint64_t *before,
		 struct snapshot *after)
{
	struct counts *counts = &shard_of(timer)->counts;

	/* It counts as pending from before it is, and once only. */
	do {
		*after = task_read(timer);
		*before = after->state;
		split_count_add(&counts->added[KIND_TIMER], false, 1);
		if (task_rearm_group(timer, after, deadline, stop))
			break;
		split_count_add(&counts->removed[KIND_TIMER], false, 1);
	} while (true);
	split_count_add(&counts->removed[KIND_TIMER], false, stage_of(*before) == STAGE_PENDING);
}

/*
 * A task that waits must not be made to call the .done of a group that it does not wait for. So it
 * only "posts" that group: its timer becomes due, and whoever claims that finds it over.
 */
static void post_group(struct chime_pool *pool, struct slot *group, struct seized_group *posted)
{
	group_change_flags(group, GROUP_POSTED, 0);
	posted->task = held_task(group, task_state(group));
	group_rearm(group, time_min(pool_now(pool), TIME_LAST), TASK_STOP, &posted->task.state,
		    &posted->seen);
}

/*
 * If it is closed and empty. It is posted only once, as a waiter that then takes its timer needs
 * its end. A shutdown that stops the runners closes each group afterwards.
 */
static void take_if_over(struct chime_pool *pool, struct slot *group, struct seized_group *taken)
{
	taken->task.slot = NULL;
	if (!is_over(group))
		return;
	group_check_timeout(pool, group);
	if ((task_state(group) & (TASK_DONE | TASK_DONE_ON)) == TASK_DONE &&
	    !(group_flags(group) & GROUP_POSTED) && wait_excludes(pool, group) &&
	    !(pool_mode(pool) & MODE_STOP))
		post_group(pool, group, taken);
	else
		seize_group(pool, group, taken);
}

static void unlink_member(struct chime_pool *pool, struct held_task *task, struct departure *after)
{
	struct group_node *node = as_group(after->group);

	list_remove(pool, &node->members, task->slot);
	task->state = task_state(task->slot);
	after->is_listed = task->state & TASK_KEEP && group_flags(after->group) & GROUP_KEEPS;
	if (after->is_listed)
		list_append(pool, &node->ended, task->slot);
	else
		set_group_of(task->slot, NULL);
}

static void leave(struct chime_pool *pool, struct held_task *task, const struct ending *ending,
		  struct departure *after)
{
	const struct outcome outcome = ending->outcome;
	struct slot *group = after->group = group_of(task->slot);
	struct node *lock = group_lock_any(group);

	after->list = WAKE_LIST_EMPTY;
	after->sweeps = group_note_outcome(pool, group, task->state, outcome);
	/* A kept member would have to wait for a sweep, or for the group's .done. */
	after->list.may_keep = ending->has_turn && !after->sweeps &&
			       !(group_flags(group) & GROUP_CLOSED &&
				 node_of(task->slot)->next == ref_of(task->slot));
	if (group_flags(group) & GROUP_LIMITED)
		turn_leave(pool, task->slot, task->state, &after->list);
	if (unlikely(node_of(task->slot)->marks & MARK_STARTED))
		gate_leave(pool, task->slot, &after->list);
	unlink_member(pool, task, after);
	racy_point();
	end_finish(pool, task, outcome);
	racy_point();
	after->group_state = task_state(group);
	take_if_over(pool, group, &after->ended);
	group_unlock(lock);
}

/* ---- Without it ---- */

/* NOLINTBEGIN(misc-no-recursion): as deep as groups nest */

static void end_group(struct chime_pool *pool, struct seized_group *seized)
{
	struct held_task *task = &seized->task;

	if (stage_of(seized->seen.state) == STAGE_PENDING) {
		enqueue_removal(pool, task->shard, task->slot, task->state, seized->seen.state);
		enqueue_timer(pool, task->shard, task->slot, seized->seen.deadline);
		wake_for_timer(pool, seized->seen.deadline);
		help_notify(pool, task->slot, task->id);
		return;
	}
	if (seized->gate)
		gate_free(pool, seized->gate);
	if (stage_of(task->state) == STAGE_PENDING)
		end_note_taken(pool, task, seized->seen.state, false);
	task->state = seized->seen.state;
	end_task(pool, task, (struct ending){ .outcome = outcome_unpack(seized->seen.deadline) });
}

/* Either can call back, even with .done_on, so a wait there must know of the @owed .done. */
static void end_or_sweep_group(struct chime_pool *pool, struct departure *after, struct slot *owed)
{
	struct callback frame = { .pool = pool, .slot = owed, .kind = OWING_DONE };

	if (owed || after->sweeps)
		runner_stay_busy(pool);
	if (owed) {
		frame.id = slot_id(owed, task_state(owed));
		callback_push(&frame);
	}
	if (after->ended.task.slot)
		end_group(pool, &after->ended);
	else
		group_sweep(pool, after->group, slot_id(after->group, after->group_state));
	if (owed)
		callback_pop(&frame);
}

/* Returns the next holder, whose .done this thread must call; or NULL. */
static struct slot *conclude(struct chime_pool *pool, struct held_task *task,
			     const struct ending *ending)
{
	struct departure after;
	struct slot *deferred;

	if (task->state & TASK_DONE && !ending->skips_done) {
		if (task->state & TASK_DONE_ON)
			done_on_precede(
				task_get(slot_field(task->slot, done).completion),
				task_get(slot_field(group_of(task->slot), done).completion));
		end_call_done(pool, task, ending->outcome);
	}
	if (pool_is_inherited(pool))
		return NULL;
	/* A timeout that has passed comes before this member's win or failure. */
	member_should_stop(pool, task->slot, &(int64_t){ CHIME_FOREVER });
	racy_point();
	leave(pool, task, ending, &after);
	/* Left to our caller's loop, as there may be any number of them. */
	deferred = after.list.deferred;
	after.list.deferred = NULL;
	wake_list_flush(pool, &after.list);
	if (after.is_listed && after.group_state & TASK_WAITED)
		channel_signal(pool_task_channel(pool, slot_id(after.group, after.group_state)));
	end_return_slot(pool, task, NULL);
	if (after.ended.task.slot || after.sweeps)
		end_or_sweep_group(pool, &after, deferred);
	return deferred;
}

void member_end_deferred(struct chime_pool *pool, struct slot *member)
{
	while (member && !pool_is_inherited(pool)) {
		struct snapshot seen = task_read(member);
		struct held_task task = held_task(member, seen.state);

		member = conclude(pool, &task,
				  &(struct ending){ .outcome = outcome_unpack(seen.deadline) });
	}
}

static bool needs_holding(struct slot *member, uint64_t state)
{
	return (state & (TASK_DONE | TASK_DONE_ON)) == TASK_DONE &&
	       group_flags(group_of(member)) & GROUP_SERIAL;
}

/* If it returns false, the member is another thread's. */
static bool hold_or_defer(struct chime_pool *pool, const struct held_task *task)
{
	struct node *lock = group_lock_any(group_of(task->slot));
	struct slot *serial = turn_serial_group(task->slot);
	bool holds = turn_try_hold(pool, serial, task->slot);
	struct wake_list list = WAKE_LIST_EMPTY;

	if (!holds && task->state & TASK_LIMITED)
		turn_give_up(pool, task->slot, &list);
	if (!holds)
		turn_defer(pool, serial, task->slot);
	group_unlock(lock);
	wake_list_flush(pool, &list);
	return holds;
}

bool member_end(struct chime_pool *pool, struct held_task *task, const struct ending *ending)
{
	struct slot *deferred;

	if (pool_is_inherited(pool)) /* .decorate has forked, and any lock may be held for good. */
		return true;
	if (!ending->has_turn && !ending->skips_done && needs_holding(task->slot, task->state) &&
	    !hold_or_defer(pool, task))
		return false;
	if (!ending->has_turn && task->state & TASK_LIMITED && pool_mode(pool) & MODE_STOP)
		turn_forfeit(pool, task->slot);
	deferred = conclude(pool, task, ending);
	if (unlikely(deferred))
		member_end_deferred(pool, deferred);
	return true;
}

/* NOLINTEND(misc-no-recursion) */

/* With the lock, so that a member whose .done would have to wait is left as it is. */
static int try_seize(struct chime_pool *pool, struct slot *member, struct held_task *task,
		     struct snapshot *seen)
{
	struct slot *serial;

	do {
		*seen = task_read(member);
		if (stage_of(seen->state) == STAGE_ENDED)
			return -ENOENT;
		serial = needs_holding(member, seen->state) ? turn_serial_group(member) : NULL;
		if (!state_is_pending(seen->state) || seen->state & TASK_SUSPENDED ||
		    (serial && as_group(serial)->holder &&
		     !turn_is_held_by(pool, serial, callback_innermost)))
			return -EBUSY;
		*task = held_task(member, seen->state);
	} while (!task_seize(member, seen, end_outcome(member, seen->state, CHIME_CANCELLED)));
	if (serial)
		turn_try_hold(pool, serial, member);
	return 0;
}

int member_try_cancel(struct chime_pool *pool, struct slot *member, chime_id id)
{
	struct node *lock = member_lock(member, id);
	struct held_task task;
	struct snapshot seen;
	int err;

	if (!lock) /* It has ended, or is about to. */
		return cancel_task(pool, member, id, false);
	err = try_seize(pool, member, &task, &seen);
	group_unlock(lock);
	if (err)
		return err;
	end_note_taken(pool, &task, seen.state, true);
	end_task_slowly(pool, &task, (struct ending){ .outcome = outcome_unpack(seen.deadline) });
	return 0;
}

void group_unlock_and_end(struct chime_pool *pool, struct slot *group, struct node *lock)
{
	struct seized_group taken;

	take_if_over(pool, group, &taken);
	group_unlock(lock);
	if (taken.task.slot)
		end_group(pool, &taken);
}

void group_close(struct chime_pool *pool, struct slot *group, chime_id id)
{
	uint64_t state = task_state(group);
	struct node *lock =
		state & TASK_GROUP && state_holds(state, id) ? group_lock(group, id) : NULL;

	if (!lock)
		return;
	group_change_flags(group, GROUP_CLOSED, 0);
	group_unlock_and_end(pool, group, lock);
}

void group_disarm(struct chime_pool *pool, struct slot *slot)
{
	struct snapshot seen = task_read(slot);
	struct held_task task = held_task(slot, seen.state);

	if (seen.state & TASK_GROUP && stage_of(seen.state) == STAGE_PENDING &&
	    task_steal(slot, &seen))
		end_note_taken(pool, &task, seen.state, false);
}

/* ---- Kept members: on a list of their kept group's, from their end until asked for ---- */

static void unlist(struct chime_pool *pool, struct slot *group, struct slot *member)
{
	list_remove(pool, &as_group(group)->ended, member);
	set_group_of(member, NULL);
}

static chime_id take_first(struct chime_pool *pool, struct slot *group)
{
	struct slot *member = slot_at(pool, as_group(group)->ended);
	chime_id id = slot_id(member, task_state(member));

	as_group(group)->kept--;
	unlist(pool, group, member);
	return id;
}

chime_id group_take_ended(struct chime_pool *pool, struct slot *group, chime_id id)
{
	struct node *lock = group_lock(group, id);
	chime_id member = 0;

	if (!lock)
		return -ENOENT;
	if (!(group_flags(group) & GROUP_KEEPS) || !as_group(group)->kept)
		member = -ENOENT;
	else if (as_group(group)->ended)
		member = take_first(pool, group);
	else
		task_mark_held(group, TASK_WAITED);
	group_unlock(lock);
	return member;
}

bool group_release(struct chime_pool *pool, struct slot *group, chime_id id)
{
	struct node *lock = group_lock(group, id);
	bool keeps;

	if (!lock)
		return false;
	keeps = group_flags(group) & GROUP_KEEPS;
	while (as_group(group)->ended)
		take_first(pool, group);
	group_change_flags(group, 0, GROUP_KEEPS);
	group_unlock(lock);
	return keeps;
}

bool member_release(struct chime_pool *pool, struct slot *member, chime_id id, uint64_t *state)
{
	struct node *lock = member_lock(member, id);
	uint64_t group_state;
	struct slot *group;
	bool is_kept;

	if (!lock)
		return task_release(member, id, state);
	group = group_of(member);
	group_state = task_state(group);
	is_kept = task_state(member) & TASK_KEEP;
	as_group(group)->kept -= is_kept;
	/* Last, as the slot may be free afterwards. */
	if (stage_of(task_state(member)) == STAGE_ENDED)
		unlist(pool, group, member);
	racy_point();
	is_kept = task_release(member, id, state);
	group_unlock(lock);
	if (group_state & TASK_WAITED)
		channel_signal(pool_task_channel(pool, slot_id(group, group_state)));
	return is_kept;
}
