/* SPDX-License-Identifier: MIT */
#include "groups/end.h"

#include "core/cancel.h"
#include "groups/cancel.h"
#include "groups/deadlock.h"
#include "groups/list.h"
#include "groups/outcome.h"
#include "groups/start.h"

/* A group that has been seized, under its lock, from the state in its .task. */
struct seized_group {
	struct held_task task; /* .slot is NULL if there is none */
	struct snapshot seen;
};

/* What a member's end leaves to do once the lock is released. */
struct aftermath {
	struct handoff handoff;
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
}

static void unlink_member(struct chime_pool *pool, struct held_task *task, struct aftermath *after)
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

static bool has_more_to_call(const struct aftermath *after, bool ends)
{
	return ends || after->sweeps || after->handoff.deferred;
}

/* Clears the ending's .worker, if that is free by the time that the member has ended. */
static void leave(struct chime_pool *pool, struct held_task *task, struct ending *ending,
		  struct aftermath *after)
{
	struct slot *group = after->group = group_of(task->slot);
	struct node *lock = group_lock_any(group);
	bool ends;

	after->handoff = (struct handoff){ 0 };
	after->ended.task.slot = NULL;
	after->sweeps = group_note_outcome(group, task->state, ending->outcome);
	if (group_flags(group) & GROUP_LIMITED)
		turn_leave(pool, task->slot, task->state, &after->handoff);
	unlink_member(pool, task, after);
	ends = is_over(group);
	if (has_more_to_call(after, ends)) {
		ending->looks_next = false;
	} else {
		worker_become_free(pool, ending->worker);
		ending->worker = NULL;
	}
	racy_point();
	end_finish(pool, task, ending->outcome);
	racy_point();
	after->group_state = task_state(group);
	if (ends)
		seize_group(pool, group, &after->ended);
	group_unlock(lock);
}

/* ---- Without it ---- */

/* NOLINTBEGIN(misc-no-recursion): as deep as groups nest */

static void call_done(struct chime_pool *pool, struct held_task *task, struct ending ending)
{
	struct slot *slot = task->slot;

	if (task->state & TASK_GROUP)
		sanitizer_release(task_sync_key(slot, task->id));
	if (!(task->state & TASK_DONE) || ending.skips_done)
		return;
	if (task->state & TASK_DONE_ON && task->state & TASK_MEMBER)
		done_on_precede(task_get(slot_field(slot, done).completion),
				task_get(slot_field(group_of(slot), done).completion));
	end_call_done(pool, task, ending.outcome);
}

static bool end_counted(struct chime_pool *pool, struct held_task *task, struct ending ending);

static void end_group(struct chime_pool *pool, struct seized_group *seized,
		      struct worker_slot *worker)
{
	struct ending ending = { .outcome = outcome_unpack(seized->seen.deadline),
				 .worker = worker };
	struct held_task *task = &seized->task;

	if (stage_of(task->state) == STAGE_PENDING)
		end_note_taken(pool, task, seized->seen.state, false);
	task->state = seized->seen.state;
	stats_add(task->stats, STAT_GROUPS_ENDED, 1);
	if (task->state & TASK_MEMBER) {
		end_counted(pool, task, ending);
		return;
	}
	call_done(pool, task, ending);
	worker_become_free(pool, worker);
	end_finish(pool, task, ending.outcome);
	end_return_slot(pool, task, NULL);
}

static void end_or_sweep_group(struct chime_pool *pool, struct aftermath *after,
			       struct worker_slot *worker)
{
	struct slot *deferred = after->handoff.deferred;
	struct owed_done owed;

	owed_done_push(&owed, pool, deferred);
	if (after->ended.task.slot)
		end_group(pool, &after->ended, deferred ? NULL : worker);
	else
		group_sweep(pool, after->group, slot_id(after->group, after->group_state));
	owed_done_pop(&owed);
}

/* Returns the next holder, whose .done this thread must call; then the worker is not yet free. */
static struct slot *conclude(struct chime_pool *pool, struct held_task *task, struct ending *ending)
{
	struct aftermath after;
	struct slot *deferred;

	call_done(pool, task, *ending);
	if (pool_is_inherited(pool))
		return NULL;
	racy_point();
	leave(pool, task, ending, &after);
	deferred = after.handoff.deferred;
	turn_hand_off(pool, &after.handoff, !ending->looks_next);
	if (after.is_listed && after.group_state & TASK_WAITED)
		channel_signal(pool_task_channel(pool, slot_id(after.group, after.group_state)));
	end_return_slot(pool, task, ending->out);
	if (after.ended.task.slot || after.sweeps)
		end_or_sweep_group(pool, &after, ending->worker);
	if (!deferred && !after.ended.task.slot)
		worker_become_free(pool, ending->worker);
	return deferred;
}

static void end_deferred(struct chime_pool *pool, struct slot *member, struct worker_slot *worker)
{
	while (member && !pool_is_inherited(pool)) {
		struct snapshot seen = task_read(member);
		struct held_task task = held_task(member, seen.state);
		struct ending ending = { .outcome = outcome_unpack(seen.deadline),
					 .worker = worker };

		member = conclude(pool, &task, &ending);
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
	struct handoff handoff = { 0 };

	if (!holds && task->state & TASK_LIMITED)
		turn_give_up(pool, task->slot, &handoff);
	if (!holds)
		turn_defer(pool, serial, task->slot);
	group_unlock(lock);
	turn_hand_off(pool, &handoff, true);
	return holds;
}

static bool end_counted(struct chime_pool *pool, struct held_task *task, struct ending ending)
{
	struct slot *deferred;

	if (!ending.has_turn && !ending.skips_done && needs_holding(task->slot, task->state) &&
	    !hold_or_defer(pool, task)) {
		worker_become_free(pool, ending.worker);
		return false;
	}
	deferred = conclude(pool, task, &ending);
	end_deferred(pool, deferred, ending.worker);
	return true;
}

/* NOLINTEND(misc-no-recursion) */

bool member_end(struct chime_pool *pool, struct held_task *task, struct ending ending)
{
	if (pool_is_inherited(pool)) /* .decorate has forked, and any lock may be held for good. */
		return true;
	end_count(pool, task, ending.outcome);
	return end_counted(pool, task, ending);
}

void member_end_deferred(struct chime_pool *pool, struct slot *member)
{
	end_deferred(pool, member, NULL);
}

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
		if (!state_is_pending(seen->state) ||
		    (serial && as_group(serial)->holder && !turn_is_held_here(pool, serial)))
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
	member_end(pool, &task, (struct ending){ .outcome = outcome_unpack(seen.deadline) });
	return 0;
}

void group_unlock_and_end(struct chime_pool *pool, struct slot *group, struct node *lock)
{
	struct seized_group seized;
	bool ends = is_over(group);

	if (ends)
		seize_group(pool, group, &seized);
	group_unlock(lock);
	if (ends)
		end_group(pool, &seized, NULL);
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
