/* SPDX-License-Identifier: MIT */
#include "groups/cancel.h"

#include "core/cancel.h"
#include "groups/deadlock.h"
#include "groups/end.h"
#include "groups/list.h"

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

void group_sweep(struct chime_pool *pool, struct slot *group, chime_id id)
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
