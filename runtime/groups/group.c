/* SPDX-License-Identifier: MIT */
/* A group's lock, and the way into a group. tests/model/group.pml is the model. */
#include "groups/group.h"

#include <errno.h>
#include <limits.h>

#include "tasks/done_on.h"
#include "tasks/shutdown.h"

/* About as long as the lock is held, unless its holder has lost its CPU. */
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

/* ---- Whether a member may join ---- */

ALWAYS_INLINE int refusal(struct node *group)
{
	uint32_t flags = atomic_load(&group->flags);
	struct slot *outer = atomic_load(&group->group);

	if (unlikely(flags & (GROUP_ENDED | GROUP_POSTED | GROUP_STOPPED)))
		return flags & (GROUP_ENDED | GROUP_POSTED) ? -ENOENT : -ECANCELED;
	return outer && (group_flags(outer) & GROUP_STOPPED || member_is_stopped(outer))
		       ? -ECANCELED
		       : 0;
}

int member_refusal(struct slot *group, chime_id id)
{
	int err = refusal(node_of(group));

	return state_holds(task_state(group), id) ? err : -ENOENT;
}

int member_prospect(struct chime_pool *pool, struct slot *group, chime_id id)
{
	struct node *lock = group_lock(group, id);
	int result, is_open;

	if (!lock)
		return -ENOENT;
	result = refusal(node_of(group));
	if (!result && group_has_gate(group) && (is_open = gate_prospect(pool, group)) <= 0)
		result = is_open ? is_open : PROSPECT_GATED;
	else if (!result)
		result = turn_is_available(group) ? PROSPECT_STARTS : PROSPECT_LACKS_TURN;
	group_unlock(lock);
	return result;
}

static bool has_same_target(struct slot *group, const struct completion *completion)
{
	return task_state(group) & TASK_DONE_ON &&
	       task_get(slot_field(group, done).completion)->mailbox == completion->mailbox;
}

static bool is_too_deep(struct slot *outer)
{
	int depth = 1;

	for (; outer; outer = group_of(outer))
		depth++;
	return depth > CHIME_GROUP_DEPTH_MAX;
}

static int check_join(struct chime_pool *pool, const struct link *link, struct node *group)
{
	int err = refusal(group);

	if (err != -ENOENT && link->completion && !has_same_target(link->group, link->completion))
		return -EINVAL;
	if (!err && link->opens && is_too_deep(link->group))
		return -EINVAL;
	if (err || !atomic_load(&group->has_gate) || !(link->opens || link->asks_to_start))
		return err;
	err = gate_prospect(pool, link->group);
	return err < 0 || (link->runs_here && !(err && turn_is_available(link->group))) ? -EAGAIN
											: 0;
}

/* ---- Joining ---- */

static void init_group(struct slot *slot, struct slot *outer, const struct chime_group *group,
		       bool has_gate)
{
	uint32_t flags = outer ? group_flags(outer) & (GROUP_LIMITED | GROUP_SERIAL) : 0;
	struct node *node = node_of(slot);

	flags |= (flags ? GROUP_SHARES_LOCK : 0) |
		 (group->max_running || has_gate ? GROUP_LIMITED : 0) |
		 (group->max_running == 1 ? GROUP_SERIAL : 0) |
		 (group->flags & CHIME_KEEP ? GROUP_KEEPS : 0) |
		 (group->flags & CHIME_FAIL_FAST ? GROUP_FAILS_FAST : 0) |
		 (group->flags & CHIME_FIRST_WINS ? GROUP_FIRST_WINS : 0);
	node->as_group = (struct group_node){ .max_running = (uint32_t)group->max_running };
	task_set(slot->recheck_at, CHIME_FOREVER);
	set_group_of(slot, outer);
	atomic_store_explicit(&node->has_gate, has_gate, memory_order_relaxed);
	atomic_store_explicit(&node->flags, (uint16_t)flags, memory_order_release);
	racy_point();
	/* Pairs with group_lock_any(). */
	if (!(flags & GROUP_SHARES_LOCK))
		atomic_store_explicit(&node->lock, GROUP_LOCK_FREE, memory_order_release);
}

static int init_task(struct chime_pool *pool, struct link *link, struct node *group)
{
	struct slot *slot = link->slot;
	struct node *node = node_of(slot);

	node->as_task.rank = link->rank;
	node->as_task.waits_in = 0;
	node->marks = 0;
	atomic_store_explicit(&node->group, link->group, memory_order_release);
	if (!(atomic_load(&group->flags) & GROUP_LIMITED))
		return 0;
	link->flags = TASK_LIMITED;
	if (link->asks_to_start && atomic_load(&group->has_gate) &&
	    !gate_ask(pool, slot, TASK_QUEUED, link->lock, &link->list.due)) {
		link->waits = link->asks_now;
		return 0;
	}
	if (link->runs_here && !turn_take_at_once(pool, slot, link->lock)) {
		set_group_of(slot, NULL);
		return -EAGAIN;
	}
	link->waits = link->asks_now && !turn_ask(pool, slot, link->lock, &link->list);
	if (link->waits && pool->is_bounded)
		member_set_lacks_turn(pool, slot, true);
	return 0;
}

/* A gate's timer gets no lock, so every call on a group finds it dead. */
static void open_group(struct chime_pool *pool, struct link *link, struct slot *outer)
{
	const struct chime_group *group = link->opens->group;
	struct gate *gate = link->opens->gate;

	link->flags = group ? TASK_GROUP : TASK_GROUP | TASK_SUSPENDED;
	node_of(link->slot)->marks = 0;
	if (!group)
		return;
	/* Pairs with admission_evict(), which must not wait for members that lack their turn. */
	if ((group->max_running || gate) && pool->is_bounded &&
	    !atomic_exchange(&pool->admission.has_limited, true))
		pool_signal_room(pool);
	if (gate)
		gate_attach(link->slot, link->id, gate);
	init_group(link->slot, outer, group, gate);
	if (gate && outer && group_has_gate(outer))
		gate->is_shut =
			!gate_ask(pool, link->slot, TASK_GROUP, link->lock, &link->list.due);
	racy_point();
}

int member_link(struct chime_pool *pool, struct link *link)
{
	struct slot *group = link->group;
	struct node *node;
	int err;

	if (!slab_note_side(link->slot, SIDE_NODES))
		return -ENOMEM;
	if (!group) {
		open_group(pool, link, NULL);
		return 0;
	}
	link->lock = group_lock(group, link->group_id);
	if (!link->lock)
		return -ENOENT;
	node = node_of(group);
	err = check_join(pool, link, node);
	if (!err && link->opens)
		open_group(pool, link, group);
	else if (!err)
		err = init_task(pool, link, node);
	if (unlikely(err)) {
		group_unlock(link->lock);
		return err;
	}
	link->flags |= TASK_MEMBER;
	node->as_group.kept += link->is_kept;
	help_list_new(pool, group, link->slot);
	racy_point();
	return 0;
}

void member_unlock(struct chime_pool *pool, const struct link *link)
{
	struct slot *group = link->group;
	bool is_watched;

	/* A helper sets the mark before it takes the lock: we see that, or it sees the member. */
	is_watched = task_state(group) & TASK_WATCHED;
	group_unlock(link->lock);
	if (link->flags & (TASK_LIMITED | TASK_GROUP))
		wake_list_flush(pool, &link->list);
	if (unlikely(is_watched))
		help_notify(pool, group, link->group_id);
}

void member_unlink(struct chime_pool *pool, const struct link *link)
{
	struct slot *group = link->group;
	struct wake_list list = WAKE_LIST_EMPTY;
	struct node *lock = group_lock_any(group);
	uint64_t state = task_state(group);

	if (link->flags & TASK_LIMITED)
		turn_leave(pool, link->slot, link->flags, &list);
	if (node_of(link->slot)->marks & MARK_STARTED)
		gate_leave(pool, link->slot, &list);
	list_remove(pool, &as_group(group)->members, link->slot);
	set_group_of(link->slot, NULL);
	as_group(group)->kept -= link->is_kept;
	group_unlock_and_end(pool, group, lock);
	wake_list_flush(pool, &list);
	/* chime_group_next() may have counted on it. */
	if (state & TASK_WAITED)
		channel_signal(pool_task_channel(pool, slot_id(group, state)));
}

void member_committed(struct chime_pool *pool, struct slot *slot, chime_id id)
{
	struct wake_list list = WAKE_LIST_EMPTY;
	struct node *lock;

	if (pool_is_inherited(pool)) /* .decorate has forked, and the lock may be held for good. */
		return;
	lock = task_state(slot) & TASK_MEMBER ? member_lock(slot, id) : NULL;
	if (lock) {
		if (stage_of(task_state(slot)) == STAGE_WAITING && task_state(slot) & TASK_QUEUED &&
		    !as_task(slot)->waits_in)
			turn_seek(pool, slot, lock, &list);
		group_unlock(lock);
	}
	wake_list_flush(pool, &list);
	if (lock && task_state(slot) & TASK_STOP)
		gate_let_through(pool, slot, id);
	shutdown_apply_if_shut(pool, slot, id);
	/* A helper that came while it was being prepared may have passed it over. */
	help_notify(pool, slot, id);
}
