/* SPDX-License-Identifier: MIT */
#include "groups/start.h"

#include "groups/end.h"
#include "groups/help.h"

void turn_hand_off_slowly(struct chime_pool *pool, const struct handoff *handoff, bool wakes)
{
	if (handoff->is_resumed && handoff->state & TASK_QUEUED) {
		enqueue_task(pool, handoff->shard, handoff->member);
		if (wakes)
			wake_for_queued(pool);
	} else if (handoff->is_resumed) {
		enqueue_timer(pool, handoff->shard, handoff->member, handoff->due);
		if (wakes)
			wake_for_timer(pool, handoff->due);
	}
	if (handoff->state & TASK_WATCHED)
		help_notify(pool, handoff->member, slot_id(handoff->member, handoff->state));
}

static bool has_holder(struct slot *serial)
{
	return serial && as_group(serial)->holder;
}

static void hold(struct slot *serial, struct slot *member)
{
	if (serial)
		as_group(serial)->holder = ref_of(member);
}

/* With the lock. Another runner may have been here for the same member. */
static bool try_start(struct chime_pool *pool, struct slot *member, struct node *lock,
		      struct snapshot *seen)
{
	struct slot *serial = turn_serial_group(member);

	do {
		*seen = task_read(member);
		if (stage_of(seen->state) != STAGE_WAITING)
			return false;
		if (!as_task(member)->waits_in)
			turn_ask(pool, member, lock);
		if (as_task(member)->waits_in != HAS_TURN || has_holder(serial)) {
			member_set_overdue(member, !(seen->state & TASK_QUEUED));
			return false;
		}
	} while (!task_start(member, &seen->state));
	member_set_overdue(member, false);
	hold(serial, member);
	return true;
}

bool turn_start(struct chime_pool *pool, struct claim *claim)
{
	struct slot *member = claim->slot;
	struct node *lock = member_lock(member, slot_id(member, claim->state));
	struct snapshot seen;
	struct shard *shard;
	bool started;

	if (!lock)
		return false;
	started = try_start(pool, member, lock, &seen);
	group_unlock(lock);
	if (!started)
		return false;
	shard = shard_of(member);
	split_count_add(&shard->counts.removed[seen.state & TASK_QUEUED ? KIND_QUEUED : KIND_TIMER],
			shard_is_mine(shard), 1);
	claim->state = seen.state;
	claim->due = time_min(task_due(member, seen), claim->now);
	return true;
}

/*
 * These stay linked to the queue, so they must go straight to running: they could not be resumed.
 */
static bool claim_queued(struct slot *member, struct snapshot *seen, bool steals)
{
	struct node *lock = member_lock(member, slot_id(member, seen->state));
	struct slot *serial;
	bool claimed;

	if (!lock)
		return false;
	serial = turn_serial_group(member);
	/* Once it has ended, this lock may not be the serial group's. */
	claimed = state_is_queued(task_state(member)) && !has_holder(serial) &&
		  (steals ? task_steal(member, seen) : task_claim_in_batch(member, &seen->state));
	if (claimed)
		hold(serial, member);
	group_unlock(lock);
	return claimed;
}

bool turn_claim_in_batch(struct chime_pool *pool, struct slot *member, uint64_t *seen)
{
	struct snapshot snapshot = { .state = *seen };
	bool claimed = claim_queued(member, &snapshot, false);

	(void)pool;
	*seen = snapshot.state;
	return claimed;
}

bool turn_steal(struct slot *member, struct snapshot *seen)
{
	return claim_queued(member, seen, true);
}

bool turn_rearm(struct run *run, struct snapshot seen, int64_t deadline, int64_t due)
{
	struct slot *member = run->task.slot;
	struct node *lock = group_lock_any(group_of(member));
	struct handoff handoff = { 0 };
	bool rearmed = task_rearm(member, seen, deadline);

	racy_point();
	if (rearmed)
		turn_leave(run->pool, member, seen.state, &handoff);
	group_unlock(lock);
	if (!rearmed)
		return false;
	run->ending.looks_next &= !handoff.deferred;
	turn_hand_off(run->pool, &handoff, !run->ending.looks_next);
	run_announce(run, seen.state, due);
	if (handoff.deferred)
		member_end_deferred(run->pool, handoff.deferred);
	return true;
}

struct slot *turn_first_waiter(struct chime_pool *pool, struct slot *member, chime_id id)
{
	struct node *lock = member_lock(member, id);
	slot_ref waits_in;

	if (!lock)
		return member;
	waits_in = as_task(member)->waits_in;
	if (waits_in && waits_in != HAS_TURN)
		member = slot_at(pool, as_group(slot_at(pool, waits_in))->waiters);
	group_unlock(lock);
	return member;
}
