/* SPDX-License-Identifier: MIT */
/*
 * Stopping a group, and its outcome. A group stops once, for a reason: a winner, a failure, a
 * cancel or its timeout. From then on no member joins or starts, in it or in the groups inside it.
 * It is then "swept": each member is cancelled, with no lock held.
 *
 * A timeout needs no runner. Whoever starts or ends a member, or asks on its behalf, reads the
 * clock and stops the group if it is late. Only the sweep is left to the runner that claims the
 * group's timer.
 */
#include "groups/group.h"
#include "tasks/end.h"

/* ---- With the lock ---- */

static bool is_stopped(struct slot *group)
{
	return group_flags(group) & GROUP_STOPPED || member_is_stopped(group);
}

/* Only the first reason counts. */
static void stop(struct chime_pool *pool, struct slot *group, uint32_t reason, uint32_t flags)
{
	group_set_flags(group, is_stopped(group) ? flags : flags | reason);
	if (pool->is_bounded) /* A blocked caller may be waiting to join. */
		pool_signal_room(pool);
}

/* After chime_shutdown_now(), that is the reason. */
static bool has_passed(struct chime_pool *pool, int64_t timeout)
{
	return timeout != CHIME_FOREVER && !(pool_mode(pool) & MODE_STOP) &&
	       timeout <= pool_now(pool);
}

static bool is_failure(uint64_t state, struct outcome outcome)
{
	return outcome.end == CHIME_FAILED ||
	       (state & TASK_GROUP && outcome.end == CHIME_CANCELLED && outcome.result);
}

bool group_note_outcome(struct chime_pool *pool, struct slot *group, uint64_t state,
			struct outcome outcome)
{
	uint32_t flags = group_flags(group), reason;

	if (outcome.end == CHIME_DROPPED)
		group_change_flags(group, GROUP_DROPPED, 0);
	if (outcome.end == CHIME_COMPLETED && flags & GROUP_FIRST_WINS)
		reason = GROUP_WON;
	else if (is_failure(state, outcome) && !as_group(group)->result)
		reason = flags & GROUP_FAILS_FAST ? GROUP_FAILED : 0;
	else
		return false;
	if (is_stopped(group))
		return false;
	as_group(group)->result = outcome.result;
	if (reason)
		stop(pool, group, reason, GROUP_SWEEPING);
	return reason;
}

struct outcome group_outcome(struct chime_pool *pool, struct slot *group)
{
	uint32_t flags = group_flags(group);
	int32_t result = as_group(group)->result;

	if (flags & GROUP_WON)
		return (struct outcome){ result, CHIME_COMPLETED, false };
	if (!(flags & GROUP_FAILED) && is_stopped(group))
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

/* With the lock. No reset moves its timeout afterwards. Fails if that is later than @due_by. */
static bool stop_and_close(struct chime_pool *pool, struct slot *group, uint32_t reason,
			   int64_t due_by)
{
	struct snapshot seen;

	do {
		seen = task_read(group);
		if (seen.state & TASK_STOP)
			return true;
		if (seen.deadline > due_by)
			return false;
	} while (!task_stop_group(group, seen));
	racy_point();
	stop(pool, group, has_passed(pool, seen.deadline) ? GROUP_TIMED_OUT : reason, GROUP_CLOSED);
	return true;
}

void group_check_timeout(struct chime_pool *pool, struct slot *group)
{
	struct snapshot seen = task_read(group);

	if (!(seen.state & TASK_STOP) && has_passed(pool, seen.deadline))
		stop_and_close(pool, group, GROUP_TIMED_OUT, seen.deadline);
}

/* ---- Sweeping ---- */

/* How many members a sweep takes in one hold of the lock. */
#define SWEEP_STEP 8

struct sweep {
	uint32_t count;
	bool has_more;
	struct slot *slots[SWEEP_STEP];
	chime_id ids[SWEEP_STEP];
};

/* With the lock. A far timer with no .done needs no callback and no lock, and so ends here. */
static bool end_quietly(struct chime_pool *pool, slot_ref *first, struct slot *member,
			uint64_t state)
{
	const uint64_t needs_more = TASK_LINKS | TASK_QUEUED | TASK_DONE | TASK_KEEP | TASK_GROUP |
				    TASK_TURN | TASK_SUSPENDED;
	struct held_task task = held_task(member, with_stage(state & ~needs_more, STAGE_PENDING));

	if ((state & (TASK_STAGE | needs_more)) != STAGE_PENDING || sanitizer_finds_leaks() ||
	    !end_cancel_quietly(pool, &task))
		return false;
	list_remove(pool, first, member);
	set_group_of(member, NULL);
	end_return_slot(pool, &task, NULL);
	return true;
}

/*
 * With the lock. Each member goes to the back of the list as it is taken, and nothing else moves
 * one any more. One that is not yet published will see the stop for itself.
 */
static void take_some(struct chime_pool *pool, struct slot *group, struct sweep *sweep)
{
	slot_ref *first = &as_group(group)->members;

	sweep->count = 0;
	for (uint32_t steps = 0; (sweep->has_more = *first); steps++) {
		struct slot *member = slot_at(pool, *first);
		struct node *node = node_of(member);
		uint64_t state = task_state(member);

		sweep->has_more = !(node->marks & MARK_SWEPT);
		if (!sweep->has_more || steps == SWEEP_STEP)
			return;
		if (!(node->marks & MARK_STARTED) && end_quietly(pool, first, member, state))
			continue;
		/* Helpers have yet to see it as the sweep leaves it. */
		node->marks = (node->marks | MARK_SWEPT) ^
			      (help_has_seen(group, member) ? MARK_PARITY : 0);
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
	struct runner_record *record = runner_between_tasks(pool);
	struct sweep sweep;

	/* Or the first member's end would free the runner, with more callbacks to come. */
	if (record)
		record->stays_busy = true;
	while (lock) {
		take_some(pool, group, &sweep);
		group_unlock_and_end(pool, group, lock);
		for (uint32_t i = 0; i < sweep.count && !pool_is_inherited(pool); i++)
			cancel_task_or_group(pool, sweep.slots[i], sweep.ids[i]);
		lock = sweep.has_more && !pool_is_inherited(pool) ? lock_if_alive(group, id) : NULL;
	}
	if (record)
		record->stays_busy = false;
	if (!pool_is_inherited(pool) && task_state(group) & TASK_WATCHED)
		help_notify(pool, group, id);
}

void group_sweep(struct chime_pool *pool, struct slot *group, chime_id id)
{
	sweep_locked(pool, group, id, lock_if_alive(group, id));
}

/* Returns false if it had ended. */
static bool cancel_group(struct chime_pool *pool, struct slot *group, chime_id id, uint32_t reason)
{
	struct node *lock = lock_if_alive(group, id);

	if (!lock)
		return false;
	stop_and_close(pool, group, reason, CHIME_FOREVER);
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
	was_alive = cancel_group(pool, slot, id, GROUP_CANCELLED);
	racy_point();
	state = task_state(slot);
	if (state_holds(state, id) && stage_of(state) != STAGE_ENDED)
		return -EBUSY;
	return was_alive ? 0 : -ENOENT;
}

/* NOLINTEND(misc-no-recursion) */

void group_expire(struct chime_pool *pool, struct slot *group, chime_id id)
{
	if (task_state(group) & TASK_SUSPENDED)
		gate_expire(pool, group, id);
	else if (pool_mode(pool) & MODE_STOP) /* The shutdown sees to its members. */
		group_close(pool, group, id);
	else
		cancel_group(pool, group, id, GROUP_TIMED_OUT);
}

/* ---- For a member ---- */

bool member_is_stopped(struct slot *member)
{
	return is_in_group_with(member, GROUP_STOPPED);
}

/* The innermost reason is the first, as a group inside one that has stopped gets none. */
static int stop_reason(struct slot *member)
{
	struct slot *group = group_of(member);

	while (!(group_flags(group) & GROUP_STOPPED))
		group = group_of(group);
	return group_flags(group) & GROUP_TIMED_OUT ? -ETIMEDOUT : -ECANCELED;
}

/* The group is stopped here, so that a later reset cannot take back what the member is told. */
int member_should_stop(struct chime_pool *pool, struct slot *member, int64_t *timeout)
{
	while (!member_is_stopped(member)) {
		int64_t earliest = CHIME_FOREVER;
		struct slot *first = NULL;
		struct node *lock;

		for (struct slot *group = group_of(member); group; group = group_of(group)) {
			int64_t deadline = task_read(group).deadline;

			first = deadline <= earliest ? group : first;
			earliest = time_min(earliest, deadline);
		}
		if (!has_passed(pool, earliest)) {
			*timeout = time_min(*timeout, earliest);
			return 0;
		}
		lock = group_lock_any(first);
		stop_and_close(pool, first, GROUP_TIMED_OUT, earliest);
		group_unlock(lock);
	}
	return stop_reason(member);
}
