/* SPDX-License-Identifier: MIT */
/*
 * Limits on starting: .max_active, .max_waiting, and the rate of .interval and .burst. They are a
 * "gate" that a member passes once, before it ever asks for a turn, so nobody holds a turn while it
 * waits here.
 *
 * A member waits only at its own group's gate. So every group inside one with a gate has a gate
 * too, which is shut until that group has been let in. All of them share one lock, and one pump
 * lets in all who may start after any change. The rate is the generic cell rate algorithm. Its
 * timer is reserved as the group is opened, and is armed only for a member that the rate alone
 * holds back.
 */
#include <stdlib.h>

#include "groups/group.h"
#include "tasks/submit.h"

/* ---- The limits ---- */

static uint32_t count_limit(int32_t given)
{
	return given == CHIME_ZERO ? 0 : given ? (uint32_t)given : UINT32_MAX;
}

/* The starts that have yet to be paid for count the same at the new rate. */
static void set_limits(struct gate *gate, const struct chime_group *limits, int64_t now)
{
	const word_pair from = (word_pair)gate->interval, to = (word_pair)limits->interval;

	if (from && gate->paid_until > (word_pair)now) {
		word_pair owed = gate->paid_until - (word_pair)now;

		gate->paid_until = (word_pair)now + owed / from * to + owed % from * to / from;
	}
	gate->max_active = count_limit(limits->max_active);
	gate->max_waiting = count_limit(limits->max_waiting);
	gate->interval = limits->interval;
	gate->burst = limits->burst ? (uint32_t)limits->burst : 1;
}

/* When the next member may start: zero for now, or CHIME_FOREVER if time alone will not do. */
static int64_t opens_at(struct chime_pool *pool, const struct gate *gate)
{
	word_pair credit = (word_pair)gate->interval * (gate->burst - 1);
	int64_t time;

	if (gate->is_shut || gate->active >= gate->max_active)
		return CHIME_FOREVER;
	if (!gate->interval || gate->paid_until <= credit)
		return 0;
	time = gate->paid_until - credit < CHIME_FOREVER ? (int64_t)(gate->paid_until - credit)
							 : CHIME_FOREVER;
	return time_has_come(time, pool_now(pool)) ? 0 : time;
}

/* ---- The timer ---- */

/* An earlier deadline is left as it is, since the pump arms it again. */
static void arm(struct gate *gate, int64_t time, int64_t *due)
{
	struct snapshot seen = task_read(gate->timer);
	struct shard *shard = shard_of(gate->timer);
	uint64_t before;

	if (stage_of(seen.state) == STAGE_PENDING && seen.deadline <= time)
		return;
	group_rearm(gate->timer, time, 0, &before, &seen);
	if (state_enters_inbox(before, seen.state))
		inbox_push(shard, gate->timer);
	timers_announce(shard, gate->timer, time);
	*due = time_min(*due, time);
}

int gate_make(struct chime_pool *pool, const struct chime_group *limits, struct gate **gate)
{
	const struct chime_task parked = { .delay = CHIME_FOREVER,
					   .priority = GATE_PRIORITY,
					   .flags = CHIME_ABSOLUTE };
	chime_id timer;

	*gate = calloc(1, sizeof(**gate));
	if (!*gate)
		return -ENOMEM;
	set_limits(*gate, limits, 0);
	if (!limits->max_active && !limits->interval)
		return 0;
	timer = submit(pool, &parked, NULL, &(struct opening){ 0 });
	if (timer > 0) {
		(*gate)->timer = index_find(&pool->store.index, timer);
		return 0;
	}
	free(*gate);
	return (int)timer;
}

void gate_attach(struct slot *group, chime_id id, struct gate *gate)
{
	sanitizer_release(gate);
	slab_note_part(group, PART_EXTRA);
	extra_set(slot_extra(group), gate, gate);
	if (gate->timer)
		task_set(gate->timer->group_id, id);
}

/* The timer is in no statistic, so it skips those steps of end_task(). */
void gate_free(struct chime_pool *pool, struct gate *gate)
{
	const struct outcome outcome = { .end = CHIME_CANCELLED };
	struct slot *timer = gate->timer;
	struct held_task task;
	struct snapshot seen;

	sanitizer_acquire(gate);
	free(gate);
	if (!timer)
		return;
	do {
		seen = task_read(timer);
		task = held_task(timer, seen.state);
	} while (!task_seize(timer, &seen, outcome));
	if (stage_of(task.state) == STAGE_PENDING)
		end_note_taken(pool, &task, seen.state, false);
	task.state = end_finish_again(pool, timer, outcome);
	end_return_slot(pool, &task, NULL);
}

/* ---- Waiting, and being let in ---- */

static void start(struct chime_pool *pool, struct gate *gate, struct slot *member, bool pays)
{
	node_of(member)->marks |= MARK_STARTED;
	gate->active++;
	if (pays && gate->interval) {
		word_pair now = (word_pair)pool_now(pool);

		gate->paid_until = (gate->paid_until > now ? gate->paid_until : now) +
				   (word_pair)gate->interval;
	}
}

static void add_waiter(struct chime_pool *pool, struct gate *gate, struct slot *member,
		       uint64_t state, struct node *lock)
{
	struct task_node *entry = state & TASK_GROUP ? &gate_of(member)->entry : as_task(member);

	node_of(member)->marks |=
		(state & TASK_GROUP ? MARK_GROUP : 0) | (state & TASK_QUEUED ? MARK_REMOVED : 0);
	entry->order = lock->as_group.orders++;
	entry->waits_in = AT_GATE;
	waiters_add(pool, &gate->waiters, member);
	gate->waiting++;
	helpers_wake(pool, WATCH_LENDERS);
	if (!(state & TASK_QUEUED))
		return;
	admission_free_place(pool);
	split_count_add(&shard_of(member)->counts.removed[KIND_QUEUED], false, 1);
	/* chime_wait_idle() may have taken it for a backlog. */
	eventcount_signal(&pool->progress);
}

/* A queued task is pending in its shard again, and takes a place: but see gate_has_removed(). */
void gate_withdraw(struct chime_pool *pool, struct slot *member)
{
	struct gate *gate = gate_of(group_of(member));
	struct node *node = node_of(member);

	waiters_remove(pool, &gate->waiters, member);
	gate->waiting--;
	if (!(node->marks & MARK_GROUP))
		node->as_task.waits_in = 0;
	if (node->marks & MARK_REMOVED) {
		split_count_add(&shard_of(member)->counts.added[KIND_QUEUED], false, 1);
		admission_force_place(pool);
	}
	node->marks &= (uint8_t) ~(MARK_GROUP | MARK_REMOVED);
}

int gate_prospect(struct chime_pool *pool, struct slot *group)
{
	struct gate *gate = gate_of(group);

	if (!gate->waiters && !opens_at(pool, gate))
		return 1;
	return gate->waiting < gate->max_waiting ? 0 : -EAGAIN;
}

/* Nothing is let in once the pool is stopping, so the order is of use only to take_back. */
struct slot *gate_first_task(struct chime_pool *pool, struct slot *group, struct node *lock)
{
	struct gate *gate = gate_of(group);
	struct slot *first;

	while (node_of(first = slot_at(pool, gate->waiters))->marks & MARK_GROUP) {
		waiters_remove(pool, &gate->waiters, first);
		gate_of(first)->entry.rank = INT64_MAX;
		gate_of(first)->entry.order = lock->as_group.orders++;
		waiters_add(pool, &gate->waiters, first);
	}
	return first;
}

bool gate_ask(struct chime_pool *pool, struct slot *member, uint64_t state, struct node *lock,
	      int64_t *due)
{
	struct gate *gate = gate_of(group_of(member));
	const bool passes = state & TASK_SUSPENDED && state & TASK_STOP;
	const int64_t time = opens_at(pool, gate);

	if (passes || (!time && !gate->waiters)) {
		start(pool, gate, member, !passes);
		return true;
	}
	add_waiter(pool, gate, member, state, lock);
	if (time && time != CHIME_FOREVER)
		arm(gate, time, due);
	return false;
}

/* One that is still being prepared asks for its turn when that is over. */
static void let_task_in(struct chime_pool *pool, struct slot *member, struct node *lock,
			struct wake_list *list)
{
	if (stage_of(task_state(member)) == STAGE_WAITING)
		turn_seek(pool, member, lock, list);
}

/* In a stopping group or pool the waiters stay, to be cancelled or taken back in order. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as groups nest */
static void pump(struct chime_pool *pool, struct slot *group, struct node *lock,
		 struct wake_list *list)
{
	struct gate *gate = gate_of(group);
	int64_t time = 0;

	if (!gate->waiters || pool_mode(pool) & MODE_STOP || group_flags(group) & GROUP_STOPPED ||
	    member_is_stopped(group))
		return;
	while (gate->waiters && !(time = opens_at(pool, gate))) {
		struct slot *member = slot_at(pool, gate->waiters);
		bool is_group = node_of(member)->marks & MARK_GROUP;

		gate_withdraw(pool, member);
		start(pool, gate, member, stage_of(task_state(member)) != STAGE_ENDING);
		if (!is_group) {
			let_task_in(pool, member, lock, list);
			continue;
		}
		gate_of(member)->is_shut = false;
		pump(pool, member, lock, list);
	}
	if (time && time != CHIME_FOREVER)
		arm(gate, time, &list->due);
}

void gate_leave(struct chime_pool *pool, struct slot *member, struct wake_list *list)
{
	struct slot *group = group_of(member);

	gate_of(group)->active--;
	pump(pool, group, lock_of(node_of(group)), list);
}

/* ---- These take the lock themselves ---- */

bool gate_has_removed(struct chime_pool *pool, struct slot *member)
{
	struct node *node = node_of(member), *lock;
	bool has_removed;

	/* If .decorate has forked, the lock may be held for good. */
	if (!group_has_gate(group_of(member)) || pool_is_inherited(pool))
		return false;
	lock = group_lock_any(group_of(member));
	has_removed = node->marks & MARK_REMOVED;
	node->marks &= (uint8_t)~MARK_REMOVED;
	group_unlock(lock);
	return has_removed;
}

static bool waits_at_gate(struct slot *member)
{
	return node_of(member)->marks & MARK_GROUP ||
	       (task_state(member) & TASK_LIMITED && as_task(member)->waits_in == AT_GATE);
}

void gate_let_through(struct chime_pool *pool, struct slot *member, chime_id id)
{
	struct wake_list list = WAKE_LIST_EMPTY;
	struct node *lock = member_lock(member, id);

	if (!lock)
		return;
	if (task_state(member) & TASK_SUSPENDED && waits_at_gate(member)) {
		gate_withdraw(pool, member);
		let_task_in(pool, member, lock, &list);
	}
	group_unlock(lock);
	wake_list_flush(pool, &list);
}

/* NULL unless it is alive, and was opened with limits. */
static struct node *lock_gate(struct slot *group, chime_id id)
{
	struct node *lock = group_has_gate(group) ? group_lock(group, id) : NULL;

	if (!lock || (!(group_flags(group) & GROUP_ENDED) && gate_of(group)->timer))
		return lock;
	group_unlock(lock);
	return NULL;
}

static void unlock_and_pump(struct chime_pool *pool, struct slot *group, struct node *lock)
{
	struct wake_list list = WAKE_LIST_EMPTY;

	pump(pool, group, lock, &list);
	group_unlock(lock);
	wake_list_flush(pool, &list);
}

void gate_expire(struct chime_pool *pool, struct slot *timer, chime_id id)
{
	chime_id group_id = task_get(timer->group_id);
	struct slot *group = state_holds(task_state(timer), id)
				     ? index_find(&pool->store.index, group_id)
				     : NULL;
	struct node *lock = group ? lock_gate(group, group_id) : NULL;

	if (lock)
		unlock_and_pump(pool, group, lock);
}

int gate_set_limits(struct chime_pool *pool, struct slot *group, chime_id id,
		    const struct chime_group *limits)
{
	struct node *lock = lock_gate(group, id);

	if (!lock)
		return member_refusal(group, id) == -ENOENT ? -ENOENT : -EINVAL;
	set_limits(gate_of(group), limits, pool_now(pool));
	unlock_and_pump(pool, group, lock);
	/* Those who wait may now be waiting for themselves, or need no place in the queue. */
	helpers_wake(pool, WATCH_LENDERS);
	pool_signal_room(pool);
	return 0;
}

void gate_read(struct slot *group, chime_id id, struct chime_status *status)
{
	struct node *lock = lock_gate(group, id);

	if (!lock)
		return;
	status->active = gate_of(group)->active;
	status->waiting = gate_of(group)->waiting;
	group_unlock(lock);
}

/* With its lock: the next group outward at whose gate the member, or a group of its, waits. */
static struct slot *next_gate(struct slot *member)
{
	for (struct slot *group; (group = group_of(member)) && group_has_gate(group);
	     member = group)
		if (waits_at_gate(member))
			return group;
	return NULL;
}

/* The outermost such group for which @is_wanted. */
static struct slot *find_gate(struct slot *member, chime_id id,
			      bool (*is_wanted)(struct slot *group, void *arg), void *arg,
			      chime_id *found_id)
{
	struct node *lock = task_state(member) & TASK_MEMBER ? member_lock(member, id) : NULL;
	struct slot *found = NULL;

	if (!lock)
		return NULL;
	for (struct slot *group = stage_of(task_state(member)) < STAGE_ENDING ? next_gate(member)
									      : NULL;
	     group; group = next_gate(group))
		if (!is_wanted || is_wanted(group, arg))
			found = group;
	*found_id = found ? slot_id(found, task_state(found)) : 0;
	group_unlock(lock);
	return found;
}

struct slot *gate_holding_back(struct slot *member, chime_id id, chime_id *group_id)
{
	return find_gate(member, id, NULL, NULL, group_id);
}

static bool is_paused(struct slot *group, void *unused)
{
	(void)unused;
	return !gate_of(group)->max_active;
}

bool gate_is_paused_for(struct slot *member, chime_id id)
{
	return find_gate(member, id, is_paused, NULL, &id);
}

static bool is_in_active_member_of(struct chime_pool *pool, struct slot *group)
{
	for (const struct callback *callback = callback_innermost; callback;
	     callback = callback_waiting_for(callback)) {
		struct slot *member = callback->pool == pool ? callback->slot : NULL;

		if (!member || !(task_state(member) & TASK_MEMBER))
			continue;
		while (member && group_of(member) != group)
			member = group_of(member);
		if (member && node_of(member)->marks & MARK_STARTED)
			return true;
	}
	return false;
}

static bool is_full_and_ours(struct slot *group, void *pool)
{
	return gate_of(group)->active >= gate_of(group)->max_active &&
	       !(group_flags(group) & GROUP_STOPPED) && !member_is_stopped(group) &&
	       is_in_active_member_of(pool, group);
}

bool gate_would_deadlock(struct chime_pool *pool, struct slot *member, chime_id id)
{
	return callback_innermost && find_gate(member, id, is_full_and_ours, pool, &id);
}
