/* SPDX-License-Identifier: MIT */
#include "groups/limit.h"

#include "groups/end.h"
#include "groups/wait.h"
#include "shards/queue.h"
#include "tasks/admission.h"

/*
 * A pairing heap, as it needs no memory but the members' own. A member's .back is its parent or its
 * previous sibling. The root's is the member that was added last, under which the next is put if it
 * may be: so members of one rank form a plain list.
 */

static struct task_node *at(struct chime_pool *pool, slot_ref ref)
{
	return as_task(slot_at(pool, ref));
}

static bool comes_before(const struct task_node *a, const struct task_node *b)
{
	return a->rank != b->rank ? a->rank < b->rank : (int32_t)(a->order - b->order) < 0;
}

static void adopt(struct chime_pool *pool, slot_ref parent, slot_ref child)
{
	struct task_node *above = at(pool, parent), *below = at(pool, child);

	below->back = parent;
	below->sibling = above->child;
	if (above->child)
		at(pool, above->child)->back = child;
	above->child = child;
}

/* Returns the root, whose .back and .sibling mean nothing. */
static slot_ref meld(struct chime_pool *pool, slot_ref a, slot_ref b)
{
	slot_ref root;

	if (!a || !b)
		return a | b;
	root = comes_before(at(pool, b), at(pool, a)) ? b : a;
	adopt(pool, root, a ^ b ^ root);
	return root;
}

/* Melds siblings in pairs from the first, and then the pairs from the last. */
static slot_ref meld_siblings(struct chime_pool *pool, slot_ref next)
{
	slot_ref pairs = 0, root = 0;

	while (next) {
		slot_ref a = next, b = at(pool, a)->sibling, pair;

		next = b ? at(pool, b)->sibling : 0;
		pair = meld(pool, a, b);
		at(pool, pair)->sibling = pairs;
		pairs = pair;
	}
	while (pairs) {
		slot_ref pair = pairs;

		pairs = at(pool, pair)->sibling;
		root = meld(pool, root, pair);
	}
	return root;
}

/* *@first is the group's .waiters. Adding takes constant time, and removing O(log n) amortised. */
static void waiters_add(struct chime_pool *pool, slot_ref *first, struct slot *member)
{
	slot_ref ref = ref_of(member), last = *first ? at(pool, *first)->back : 0;

	as_task(member)->child = 0;
	if (last && !comes_before(as_task(member), at(pool, last)))
		adopt(pool, last, ref);
	else
		*first = meld(pool, *first, ref);
	at(pool, *first)->back = ref;
}

static void cut(struct chime_pool *pool, slot_ref ref, const struct task_node *node)
{
	struct task_node *back = at(pool, node->back);

	*(back->child == ref ? &back->child : &back->sibling) = node->sibling;
	if (node->sibling)
		at(pool, node->sibling)->back = node->back;
}

static void waiters_remove(struct chime_pool *pool, slot_ref *first, struct slot *member)
{
	slot_ref ref = ref_of(member), last = at(pool, *first)->back;
	slot_ref rest = ref == *first ? 0 : *first;

	if (rest)
		cut(pool, ref, as_task(member));
	*first = meld(pool, rest, meld_siblings(pool, as_task(member)->child));
	if (*first)
		at(pool, *first)->back = last == ref ? *first : last;
}

/* Taking turns, and passing them on. */

/* The innermost group with a limit of its own that @member is in, or NULL. */
static struct slot *limit_of(struct slot *member)
{
	struct slot *group = group_of(member);

	for (; group && group_flags(group) & GROUP_LIMITED; group = group_of(group))
		if (as_group(group)->max_running)
			return group;
	return NULL;
}

struct slot *turn_serial_group(struct slot *member)
{
	struct slot *serial = NULL, *group = group_of(member);

	for (; group && group_flags(group) & GROUP_SERIAL; group = group_of(group))
		serial = group;
	return serial;
}

static bool has_room(const struct group_node *group)
{
	return group->running < group->max_running && !group->holder;
}

static void occupy(struct group_node *group, struct slot *member)
{
	group->running = group->max_running == 1 ? ref_of(member) : group->running + 1;
}

static void vacate(struct group_node *group)
{
	group->running = group->max_running == 1 ? 0 : group->running - 1;
}

/* Signals even if nothing changes: a blocked caller may be waiting for the turn to be free. */
static void set_lacks_turn(struct chime_pool *pool, struct slot *member, bool lacks)
{
	struct node *node = node_of(member);

	if (likely(!pool->is_bounded))
		return;
	lacks = lacks && task_state(member) & TASK_QUEUED;
	if (lacks == !(node->marks & MARK_LACKS_TURN)) {
		node->marks ^= MARK_LACKS_TURN;
		atomic_fetch_add(&pool->admission.lacking_turn, lacks ? 1 : -1);
	}
	eventcount_signal(&pool->admission.room);
}

/* In @group, if it has a limit, and those outside it. */
static bool has_free_turns(struct slot *group)
{
	if (!as_group(group)->max_running)
		group = limit_of(group);
	for (; group; group = limit_of(group))
		if (as_group(group)->waiters || !has_room(as_group(group)))
			return false;
	return true;
}

bool turn_must_wait(struct slot *group, chime_id id)
{
	struct node *lock = group_lock(group, id);
	bool must_wait;

	if (!lock)
		return false;
	must_wait = !(group_flags(group) & GROUP_ENDED) && !has_free_turns(group);
	group_unlock(lock);
	return must_wait;
}

/* In @group and those outside it. */
static bool take_turns(struct chime_pool *pool, struct slot *member, struct slot *group)
{
	for (; group; group = limit_of(group)) {
		struct group_node *node = as_group(group);

		if (node->waiters || !has_room(node)) {
			as_task(member)->waits_in = ref_of(group);
			waiters_add(pool, &node->waiters, member);
			set_lacks_turn(pool, member, true);
			return false;
		}
		occupy(node, member);
	}
	as_task(member)->waits_in = HAS_TURN;
	set_lacks_turn(pool, member, false);
	return true;
}

bool turn_ask(struct chime_pool *pool, struct slot *member, struct node *lock)
{
	as_task(member)->order = lock->as_group.orders++;
	return take_turns(pool, member, limit_of(member));
}

bool turn_take_at_once(struct chime_pool *pool, struct slot *member, struct node *lock)
{
	struct slot *serial = turn_serial_group(member);

	if (!has_free_turns(group_of(member)))
		return false;
	turn_ask(pool, member, lock);
	if (serial)
		as_group(serial)->holder = ref_of(member);
	return true;
}

/*
 * One that a sweep is about to cancel stays where it is, or a worker would race the sweep for it.
 */
void turn_resume(struct slot *member, struct handoff *handoff)
{
	bool may_go = !is_in_group_with(member, GROUP_SWEEPING);
	struct snapshot seen;

	ASSERT(!handoff->member);
	do {
		seen = task_read(member);
		handoff->due = task_due(member, seen);
		handoff->is_resumed = may_go && stage_of(seen.state) == STAGE_WAITING;
		if (handoff->is_resumed && seen.state & TASK_QUEUED)
			queue_prepare(member);
	} while (handoff->is_resumed && !task_resume(member, &seen.state));
	handoff->member = member;
	handoff->shard = shard_of(member);
	handoff->state = seen.state;
}

/* In a pool that is stopping the waiters stay, so that they are taken back in their order. */
static void pass_turn(struct chime_pool *pool, struct slot *group, struct handoff *handoff)
{
	struct group_node *node = as_group(group);
	struct slot *next;

	if (!node->waiters || !has_room(node) || pool_mode(pool) & MODE_STOP)
		return;
	next = slot_at(pool, node->waiters);
	waiters_remove(pool, &node->waiters, next);
	occupy(node, next);
	if (take_turns(pool, next, limit_of(group)))
		turn_resume(next, handoff);
}

/* From the inside out, so that an inner group's next member competes for the outer turn. */
void turn_give_up(struct chime_pool *pool, struct slot *member, struct handoff *handoff)
{
	slot_ref waits_in = as_task(member)->waits_in;
	struct slot *lacking = NULL;

	if (!waits_in)
		return;
	if (waits_in != HAS_TURN) {
		lacking = slot_at(pool, waits_in);
		waiters_remove(pool, &as_group(lacking)->waiters, member);
	}
	as_task(member)->waits_in = 0;
	member_set_overdue(member, false);
	set_lacks_turn(pool, member, false);
	for (struct slot *group = limit_of(member); group != lacking; group = limit_of(group)) {
		vacate(as_group(group));
		pass_turn(pool, group, handoff);
	}
}

/* ---- The holder ---- */

bool turn_is_held_by(struct chime_pool *pool, struct slot *serial, const struct callback *callback)
{
	for (; callback; callback = callback->outer)
		if (callback->pool == pool && callback->slot &&
		    ref_of(callback->slot) == as_group(serial)->holder)
			return true;
	return false;
}

bool turn_try_hold(struct chime_pool *pool, struct slot *serial, struct slot *member)
{
	struct group_node *node = as_group(serial);

	if (!node->holder)
		node->holder = ref_of(member);
	return node->holder == ref_of(member) || turn_is_held_here(pool, serial);
}

void turn_defer(struct chime_pool *pool, struct slot *serial, struct slot *member)
{
	slot_ref *last = &as_group(serial)->deferred;
	struct node *node = node_of(member), *before = *last ? node_of(slot_at(pool, *last)) : node;

	node->next_deferred = before->next_deferred;
	*last = before->next_deferred = ref_of(member);
}

static struct slot *take_deferred(struct chime_pool *pool, struct group_node *serial)
{
	struct node *last = node_of(slot_at(pool, serial->deferred));
	struct slot *first = slot_at(pool, last->next_deferred);

	if (last->next_deferred == serial->deferred)
		serial->deferred = 0;
	else
		last->next_deferred = node_of(first)->next_deferred;
	return first;
}

/* If another member has had the turn meanwhile, a runner may have had to leave it waiting. */
static void stop_holding(struct chime_pool *pool, struct group_node *serial,
			 struct handoff *handoff)
{
	bool had_turn = serial->running == serial->holder;

	handoff->deferred = serial->deferred ? take_deferred(pool, serial) : NULL;
	serial->holder = handoff->deferred ? ref_of(handoff->deferred) : 0;
	if (pool->is_bounded)
		eventcount_signal(&pool->admission.room);
	if (!serial->holder && serial->running && !had_turn &&
	    as_task(slot_at(pool, serial->running))->waits_in == HAS_TURN)
		turn_resume(slot_at(pool, serial->running), handoff);
}

void turn_leave(struct chime_pool *pool, struct slot *member, uint64_t state,
		struct handoff *handoff)
{
	struct slot *serial = turn_serial_group(member);
	bool is_holder = serial && as_group(serial)->holder == ref_of(member);

	if (is_holder)
		stop_holding(pool, as_group(serial), handoff);
	if (state & TASK_LIMITED)
		turn_give_up(pool, member, handoff);
	if (is_holder)
		pass_turn(pool, serial, handoff);
}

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
