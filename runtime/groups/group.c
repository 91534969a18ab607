/* SPDX-License-Identifier: MIT */
#include "groups/group.h"

#include "groups/end.h"
#include "groups/limit.h"
#include "groups/wait.h"
#include "tasks/members.h"

/* About as long as it is held, unless its holder has lost its CPU. */
#define SPINS 64

bool group_lock_slowly(struct node *lock)
{
	uint32_t seen, held = GROUP_LOCK_HELD;

	for (int spins = 0; (seen = atomic_load(&lock->lock)) != GROUP_LOCK_DEAD; spins++) {
		if (seen == GROUP_LOCK_FREE) {
			if (atomic_compare_exchange_strong(&lock->lock, &seen, held))
				return true;
		} else if (spins < SPINS) {
			cpu_relax();
		} else if (atomic_compare_exchange_strong(&lock->lock, &seen,
							  GROUP_LOCK_CONTENDED)) {
			racy_point();
			futex_wait(&lock->lock, GROUP_LOCK_CONTENDED, CHIME_FOREVER);
			held = GROUP_LOCK_CONTENDED;
		}
	}
	/* We may have had the only wake-up. */
	if (held == GROUP_LOCK_CONTENDED)
		futex_wake(&lock->lock, INT_MAX);
	return false;
}

struct node *member_lock(struct slot *member, chime_id id)
{
	struct slot *group = group_of(member);
	struct node *lock;

	racy_point();
	lock = group ? group_lock_any(group) : NULL;
	if (!lock || likely(group_of(member) == group && state_holds(task_state(member), id)))
		return lock;
	group_unlock(lock);
	return NULL;
}

static bool has_same_target(struct slot *group, const struct completion *completion)
{
	return task_state(group) & TASK_DONE_ON &&
	       task_get(slot_field(group, done).completion)->mailbox == completion->mailbox;
}

ALWAYS_INLINE int check_group(const struct submission *submission)
{
	if (group_flags(submission->group) & GROUP_ENDED)
		return -ENOENT;
	if (submission->completion && !has_same_target(submission->group, submission->completion))
		return -EINVAL;
	return group_flags(submission->group) & GROUP_CANCELLING ? -ECANCELED : 0;
}

/* Leaves the group locked, unless it fails. */
ALWAYS_INLINE int lock_to_join(const struct submission *submission, chime_id group,
			       struct node **lock)
{
	int err;

	if (!slab_note_nodes(submission->slot))
		return -ENOMEM;
	*lock = group_lock(submission->group, group);
	err = *lock ? check_group(submission) : -ENOENT;
	if (err && *lock)
		group_unlock(*lock);
	return err;
}

ALWAYS_INLINE void link_member(struct chime_pool *pool, struct submission *submission)
{
	struct slot *group = submission->group, *slot = submission->slot;

	submission->fresh.state |= TASK_MEMBER;
	as_group(group)->kept += !!(submission->fresh.state & TASK_KEEP);
	set_group_of(slot, group);
	node_of(slot)->marks = 0;
	help_list_new(pool, group, slot);
}

ALWAYS_INLINE void init_task(struct submission *submission, const struct chime_task *task)
{
	as_task(submission->slot)->rank = task->rank;
	as_task(submission->slot)->waits_in = 0;
	if (group_flags(submission->group) & GROUP_LIMITED)
		submission->fresh.state |= TASK_LIMITED;
}

/* The last step under the lock. Pairs with the mark that a helper sets before it takes the lock. */
ALWAYS_INLINE void unlock_and_notify(struct chime_pool *pool, struct node *lock, struct slot *group,
				     chime_id id)
{
	bool is_watched = task_state(group) & TASK_WATCHED;

	group_unlock(lock);
	if (unlikely(is_watched))
		help_notify(pool, group, id);
}

ALWAYS_INLINE int fill(struct chime_pool *pool, struct submission *submission,
		       const struct chime_task *task)
{
	int err = submit_take_slot(pool, submission);

	if (!err)
		submit_fill(pool, submission, task);
	return err;
}

ALWAYS_INLINE int withdraw(struct chime_pool *pool, const struct submission *submission,
			   bool is_cached, int err)
{
	int refused = is_cached ? submit_count_in(pool, submission, false) : 0;

	return refused ? refused
		       : submit_withdraw(pool, submission->slot, submission_kind(submission), err);
}

/*
 * Its group is counted in, and outlasts it. So one whose slot has been revoked need not check that
 * the pool is open, and has a worker.
 */
ALWAYS_INLINE void publish_member(const struct submission *submission, bool is_cached)
{
	if (is_cached &&
	    likely(task_reuse(submission->slot, submission->before, submission->fresh)))
		return;
	if (is_cached)
		atomic_fetch_add(&submission->shard->counts.in, 1);
	task_publish(submission->slot, submission->fresh);
}

ALWAYS_INLINE chime_id submit_member(struct chime_pool *pool, struct submission *submission,
				     const struct chime_task *task)
{
	bool may_wait = submission->is_queued && group_flags(submission->group) & GROUP_LIMITED;
	int err = fill(pool, submission, task);
	bool is_cached = !may_wait && submit_may_reuse(pool, submission), waits;
	struct slot *slot = submission->slot;
	struct node *lock;
	int64_t due;
	chime_id id;

	if (err || (!is_cached && (err = submit_count_in(pool, submission, false))))
		return err;
	due = task_due(slot, submission->fresh);
	err = lock_to_join(submission, task->group, &lock);
	if (err)
		return withdraw(pool, submission, is_cached, err);
	init_task(submission, task);
	link_member(pool, submission);
	racy_point();
	id = submit_accept(pool, submission, task->run);
	waits = may_wait && !turn_ask(pool, slot, lock);
	if (waits)
		task_publish_waiting(slot, submission->fresh);
	else
		publish_member(submission, is_cached);
	unlock_and_notify(pool, lock, submission->group, task->group);
	if (waits)
		shutdown_apply_if_shut(pool, slot, id);
	else
		submit_enqueue(pool, submission, id, due);
	return id;
}

chime_id member_submit(struct chime_pool *pool, struct submission *submission,
		       const struct chime_task *task)
{
	return submit_member(pool, submission, task);
}

chime_id member_submit_simple(struct chime_pool *pool, struct shard *shard, struct slot *group,
			      const struct chime_task *given)
{
	const struct chime_task task = { given->run,
					 given->arg,
					 given->done,
					 given->delay,
					 .flags = given->flags & (CHIME_TIMER | CHIME_ABSOLUTE),
					 .group = given->group,
					 .rank = given->rank };
	struct submission submission = submission_of(pool, shard, true, &task);

	submission.group = group;
	return submit_member(pool, &submission, &task);
}

/*
 * For a task that is filled and counted in. One that @runs_here must have its turn: else -EAGAIN.
 */
static int member_join(struct chime_pool *pool, struct submission *submission,
		       const struct chime_task *task, bool runs_here)
{
	struct node *lock;
	int err = lock_to_join(submission, task->group, &lock);

	if (err)
		return err;
	init_task(submission, task);
	set_group_of(submission->slot, submission->group);
	if (runs_here && submission->fresh.state & TASK_LIMITED &&
	    !turn_take_at_once(pool, submission->slot, lock)) {
		set_group_of(submission->slot, NULL);
		err = -EAGAIN;
	} else {
		link_member(pool, submission);
	}
	group_unlock(lock);
	return err;
}

/* For one that is refused after all. */
static void member_unjoin(struct chime_pool *pool, const struct submission *submission)
{
	struct slot *group = submission->group;
	struct node *lock = group_lock_any(group);
	uint64_t state = task_state(group);

	list_remove(pool, &as_group(group)->members, submission->slot);
	set_group_of(submission->slot, NULL);
	as_group(group)->kept -= !!(submission->fresh.state & TASK_KEEP);
	group_unlock_and_end(pool, group, lock);
	/* chime_group_next() may have counted on it. */
	if (state & TASK_WAITED)
		channel_signal(pool_task_channel(pool, slot_id(group, state)));
}

/*
 * For a member or a watched task that has become pending, or waits and has yet to ask for its turn.
 */
static void member_committed(struct chime_pool *pool, struct slot *slot, chime_id id)
{
	struct handoff handoff = { 0 };
	struct node *lock;

	if (pool_is_inherited(pool)) /* .decorate has forked, and the lock may be held for good. */
		return;
	lock = task_state(slot) & TASK_MEMBER ? member_lock(slot, id) : NULL;
	if (lock) {
		if (stage_of(task_state(slot)) == STAGE_WAITING && task_state(slot) & TASK_QUEUED &&
		    !as_task(slot)->waits_in && turn_ask(pool, slot, lock))
			turn_resume(slot, &handoff);
		group_unlock(lock);
	}
	turn_hand_off(pool, &handoff, true);
	/* A helper that came while it was being prepared may have passed it over. */
	help_notify(pool, slot, id);
}

/* ---- Groups ---- */

static bool is_too_deep(struct slot *outer)
{
	int depth = 1;

	for (; outer; outer = group_of(outer))
		depth++;
	return depth > CHIME_GROUP_DEPTH_MAX;
}

static void init_group(struct slot *slot, struct slot *outer, const struct chime_group *group)
{
	uint32_t flags = outer ? group_flags(outer) & (GROUP_LIMITED | GROUP_SERIAL) : 0;
	struct node *node = node_of(slot);

	flags |= (flags ? GROUP_SHARES_LOCK : 0) | (group->max_running ? GROUP_LIMITED : 0) |
		 (group->max_running == 1 ? GROUP_SERIAL : 0) |
		 (group->flags & CHIME_KEEP ? GROUP_KEEPS : 0) |
		 (group->flags & CHIME_FAIL_FAST ? GROUP_FAILS_FAST : 0) |
		 (group->flags & CHIME_FIRST_WINS ? GROUP_FIRST_WINS : 0);
	node->as_group = (struct group_node){ .max_running = (uint32_t)group->max_running };
	task_set(slot->recheck_at, CHIME_FOREVER);
	set_group_of(slot, outer);
	atomic_store_explicit(&node->flags, (uint16_t)flags, memory_order_release);
	racy_point();
	/* Pairs with group_lock_any(). */
	if (!(flags & GROUP_SHARES_LOCK))
		atomic_store_explicit(&node->lock, GROUP_LOCK_FREE, memory_order_release);
}

static int publish_group(struct chime_pool *pool, struct submission *submission,
			 const struct chime_group *group)
{
	struct slot *outer = submission->group;
	struct node *lock = NULL;
	int err = outer ? lock_to_join(submission, group->group, &lock)
		  : slab_note_nodes(submission->slot) ? 0
						      : -ENOMEM;

	if (err)
		return err;
	if (outer && is_too_deep(outer)) {
		group_unlock(lock);
		return -EINVAL;
	}
	submission->fresh.state |= TASK_GROUP;
	init_group(submission->slot, outer, group);
	racy_point();
	if (outer)
		link_member(pool, submission);
	stats_add(shard_stats(submission->shard, submission->as_owner), STAT_GROUPS_OPENED, 1);
	task_publish(submission->slot, submission->fresh);
	if (outer)
		unlock_and_notify(pool, lock, outer, group->group);
	return 0;
}

chime_id group_submit(struct chime_pool *pool, struct submission *submission,
		      const struct chime_group *group)
{
	const struct chime_task timeout = { .arg = group->arg,
					    .done = group->done,
					    .delay = 1,
					    .flags = group->flags & CHIME_KEEP };
	int err = fill(pool, submission, &timeout);
	chime_id id;

	if (err || (err = submit_count_in(pool, submission, false)))
		return err;
	/* Pairs with evict_for_place(). */
	if (group->max_running && pool->is_bounded &&
	    !atomic_exchange(&pool->admission.has_limited, true))
		eventcount_signal(&pool->admission.room);
	err = publish_group(pool, submission, group);
	if (err)
		return submit_withdraw(pool, submission->slot, KIND_TIMER, err);
	id = slot_id(submission->slot, submission->fresh.state);
	submit_enqueue(pool, submission, id, submission->fresh.deadline);
	return id;
}

const struct group_ops group_ops = {
	.must_wait = turn_must_wait,
	.join = member_join,
	.unjoin = member_unjoin,
	.committed = member_committed,
	.is_cancelled = member_is_cancelled,
	.start = turn_start,
	.claim_in_batch = turn_claim_in_batch,
	.rearm = turn_rearm,
	.notify = help_notify,
	.end = member_end,
	.expire = group_expire,
	.close = group_close,
};
