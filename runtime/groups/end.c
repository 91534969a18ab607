/* SPDX-License-Identifier: MIT */
#include "groups/end.h"

#include "groups/group.h"
#include "groups/limit.h"
#include "groups/wait.h"
#include "tasks/end.h"

static bool is_failure(uint64_t state, struct outcome outcome)
{
	return outcome.end == CHIME_FAILED ||
	       (state & TASK_GROUP && outcome.end == CHIME_CANCELLED && outcome.result);
}

/* For a member in this @state. Returns whether the caller must cancel the others. */
static bool group_note_outcome(struct slot *group, uint64_t state, struct outcome outcome)
{
	uint32_t flags = group_flags(group), set = 0;
	const uint32_t cancels = GROUP_CANCELLING | GROUP_SWEEPING;

	if (flags & GROUP_WON)
		return false;
	if (outcome.end == CHIME_COMPLETED && flags & GROUP_FIRST_WINS) {
		as_group(group)->result = outcome.result;
		set = GROUP_WON | cancels;
	} else if (is_failure(state, outcome) && !as_group(group)->result) {
		as_group(group)->result = outcome.result;
		set = flags & GROUP_FAILS_FAST ? cancels : 0;
	} else if (outcome.end == CHIME_DROPPED) {
		set = GROUP_DROPPED;
	}
	if (set)
		group_set_flags(group, set);
	return set & ~flags & GROUP_SWEEPING;
}

/* An outer group's sweep may have yet to come here. */
static struct outcome group_outcome(struct chime_pool *pool, struct slot *group)
{
	uint32_t flags = group_flags(group);
	int32_t result = as_group(group)->result;

	if (flags & GROUP_WON)
		return (struct outcome){ result, CHIME_COMPLETED, false };
	if (flags & GROUP_CANCELLED || is_in_group_with(group, GROUP_CANCELLING))
		return (struct outcome){ flags & GROUP_TIMED_OUT ? -ETIMEDOUT : 0, CHIME_CANCELLED,
					 false };
	if (result)
		return (struct outcome){ result, CHIME_FAILED, false };
	if (flags & GROUP_DROPPED || pool_mode(pool) & MODE_STOP)
		return (struct outcome){ 0, CHIME_DROPPED, false };
	if (flags & GROUP_FIRST_WINS)
		return (struct outcome){ -ENOENT, CHIME_FAILED, false };
	return (struct outcome){ 0, CHIME_COMPLETED, false };
}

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
static void group_sweep(struct chime_pool *pool, struct slot *group, chime_id id);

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

/* How many members a sweep takes in one hold of the lock. */
#define SWEEP_BATCH 8

struct sweep {
	uint32_t count;
	bool has_more;
	struct slot *slots[SWEEP_BATCH];
	chime_id ids[SWEEP_BATCH];
};

/* With the lock. Fails if its timeout is later than @due_by. */
static bool mark_cancelled(struct slot *group, uint32_t flags, int64_t due_by)
{
	struct snapshot seen;

	if (group_flags(group) & GROUP_CANCELLED)
		return true;
	do {
		seen = task_read(group);
		if (seen.deadline > due_by)
			return false;
	} while (!task_stop_group(group, seen));
	racy_point();
	group_set_flags(group, flags | GROUP_CANCELLED | GROUP_CANCELLING | GROUP_CLOSED);
	return true;
}

/* With the lock. A far timer that nobody hears from needs no callback, and so ends here. */
static bool end_quietly(struct chime_pool *pool, struct slot *group, struct slot *member,
			uint64_t state)
{
	const uint64_t loud = TASK_LINKS | TASK_DONE | TASK_KEEP | TASK_GROUP | TASK_TURN;
	const struct ending ending = { .outcome.end = CHIME_CANCELLED };
	struct held_task task = held_task(member, state & ~loud);

	if ((state & (TASK_STAGE | loud)) != STAGE_PENDING || sanitizer_finds_leaks() ||
	    !end_try_finish(pool, &task, ending.outcome))
		return false;
	list_remove(pool, &as_group(group)->members, member);
	set_group_of(member, NULL);
	end_count_removal(pool, &task, false);
	end_task(pool, &task, ending);
	return true;
}

/*
 * With the lock. Each member goes to the back of the list as it is taken, and nothing else moves
 * one any more. One that is not yet published will see the mark for itself.
 */
static void take_batch(struct chime_pool *pool, struct slot *group, struct sweep *sweep)
{
	slot_ref *first = &as_group(group)->members;

	sweep->count = 0;
	for (uint32_t steps = 0; (sweep->has_more = *first); steps++) {
		struct slot *member = slot_at(pool, *first);
		struct node *node = node_of(member);
		uint64_t state = task_state(member);

		sweep->has_more = !(node->marks & MARK_SWEPT);
		if (!sweep->has_more || steps == SWEEP_BATCH)
			return;
		if (end_quietly(pool, group, member, state))
			continue;
		node->marks |= MARK_SWEPT;
		*first = node->next;
		sweep->slots[sweep->count] = member;
		sweep->ids[sweep->count] = slot_id(member, state);
		sweep->count += stage_of(state) >= STAGE_PREPARING;
	}
}

/* NULL if it has ended. */
static struct node *lock_if_alive(struct slot *group, chime_id id)
{
	struct node *lock = group_lock(group, id);

	if (!lock || !(group_flags(group) & GROUP_ENDED))
		return lock;
	group_unlock(lock);
	return NULL;
}

/* NOLINTBEGIN(misc-no-recursion): as deep as groups nest */

static void sweep_locked(struct chime_pool *pool, struct slot *group, chime_id id,
			 struct node *lock)
{
	struct sweep sweep;

	while (lock) {
		take_batch(pool, group, &sweep);
		group_unlock_and_end(pool, group, lock);
		for (uint32_t i = 0; i < sweep.count && !pool_is_inherited(pool); i++)
			cancel_task_or_group(pool, sweep.slots[i], sweep.ids[i]);
		lock = sweep.has_more && !pool_is_inherited(pool) ? lock_if_alive(group, id) : NULL;
	}
}

/* For whoever has set GROUP_SWEEPING. Several threads may share a sweep. */
static void group_sweep(struct chime_pool *pool, struct slot *group, chime_id id)
{
	sweep_locked(pool, group, id, lock_if_alive(group, id));
}

/* Returns false if it had ended. */
static bool cancel_group(struct chime_pool *pool, struct slot *group, chime_id id, uint32_t flags)
{
	struct node *lock = lock_if_alive(group, id);

	if (!lock)
		return false;
	mark_cancelled(group, flags, CHIME_FOREVER);
	/* If each member's .done cancelled the group and joined its sweep, they would all nest. */
	if (group_flags(group) & GROUP_SWEEPING && is_in_member_of(pool, group, id)) {
		group_unlock(lock);
		return true;
	}
	group_change_flags(group, GROUP_SWEEPING, 0);
	sweep_locked(pool, group, id, lock);
	return true;
}

int cancel_task_or_group(struct chime_pool *pool, struct slot *slot, chime_id id)
{
	uint64_t state = task_state(slot);
	bool was_alive;

	if (!state_holds(state, id))
		return -ENOENT;
	if (!(state & TASK_GROUP))
		return cancel_task(pool, slot, id, true);
	was_alive = cancel_group(pool, slot, id, 0);
	racy_point();
	state = task_state(slot);
	if (state_holds(state, id) && stage_of(state) != STAGE_ENDED)
		return -EBUSY;
	return was_alive ? 0 : -ENOENT;
}

/* NOLINTEND(misc-no-recursion) */

void group_expire(struct chime_pool *pool, struct slot *group, chime_id id)
{
	cancel_group(pool, group, id, GROUP_TIMED_OUT);
}

bool member_is_cancelled(struct slot *member)
{
	return is_in_group_with(member, GROUP_CANCELLING);
}

/* So that a later reset cannot take back what the member has been told. */
static bool time_out(struct slot *group, int64_t now)
{
	struct node *lock = group_lock_any(group);
	bool has_passed = mark_cancelled(group, GROUP_TIMED_OUT, now);

	group_unlock(lock);
	return has_passed;
}

bool member_should_stop(struct chime_pool *pool, struct slot *member, int64_t *timeout)
{
	int64_t now = TIME_NONE;

	if (member_is_cancelled(member))
		return true;
	for (struct slot *group = group_of(member); group; group = group_of(group)) {
		int64_t deadline = task_read(group).deadline;

		if (deadline != CHIME_FOREVER && now == TIME_NONE)
			now = pool_now(pool);
		if (time_has_come(deadline, now) && time_out(group, now))
			return true;
		*timeout = time_min(*timeout, deadline);
	}
	return false;
}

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
