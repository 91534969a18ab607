/* SPDX-License-Identifier: MIT */
/*
 * .max_running. A member has the "turn" from when it may go to a runner until its run is over, and
 * its .done too if that follows. One that cannot have it is in STAGE_WAITING and in no shard's heap
 * or queue; whoever passes it the turn makes it pending again. tests/model/turn.pml is the model.
 *
 * A .done can come with no turn, from a cancel. So the outermost serial group also has a "holder":
 * the one member whose callbacks may be called. While there is one, nobody else starts, and other
 * threads leave their members' .done calls to its thread.
 */
#include "groups/group.h"
#include "runners/runner.h"
#include "tasks/end.h"

/* ---- Taking turns, and passing them on ---- */

/* A timer that is due and has not started is in no heap, so chime_wait_idle() goes by a count. */
static void member_set_overdue(struct slot *member, bool is_overdue)
{
	struct node *node = node_of(member);

	if (is_overdue == !(node->marks & MARK_OVERDUE)) {
		node->marks ^= MARK_OVERDUE;
		atomic_fetch_add(&shard_of(member)->counts.overdue, is_overdue ? 1 : UINT64_MAX);
	}
}

/* The innermost group with a limit of its own that @member is in, or NULL. */
ALWAYS_INLINE struct slot *limit_of(struct slot *member)
{
	struct node *node = node_of(member);
	struct slot *group;

	while ((group = atomic_load(&node->group))) {
		node = node_of(group);
		if (node->as_group.max_running || !(atomic_load(&node->flags) & GROUP_LIMITED))
			break;
	}
	return group && node->as_group.max_running ? group : NULL;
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
void member_set_lacks_turn(struct chime_pool *pool, struct slot *member, bool lacks)
{
	struct node *node = node_of(member);

	if (lacks == !(node->marks & MARK_LACKS_TURN)) {
		node->marks ^= MARK_LACKS_TURN;
		atomic_fetch_add(&pool->admission.lacking_turn, lacks ? 1 : -1);
	}
	pool_signal_room(pool);
}

bool turn_is_available(struct slot *group)
{
	if (!as_group(group)->max_running)
		group = limit_of(group);
	for (; group; group = limit_of(group))
		if (as_group(group)->waiters || !has_room(as_group(group)))
			return false;
	return true;
}

/* In @group and those outside it. */
static bool take_turns(struct chime_pool *pool, struct slot *member, struct slot *group)
{
	for (; group; group = limit_of(group)) {
		struct group_node *node = as_group(group);

		if (node->waiters || !has_room(node)) {
			as_task(member)->waits_in = ref_of(group);
			waiters_add(pool, &node->waiters, member);
			/* One that waits for it may now have to run the members ahead. */
			helpers_wake(pool, task_state(member) & TASK_WATCHED
						   ? WATCH_LENDERS | WATCH_HELPERS
						   : WATCH_LENDERS);
			if (unlikely(pool->is_bounded) && task_state(member) & TASK_QUEUED &&
			    state_is_pending(task_state(member)))
				member_set_lacks_turn(pool, member, true);
			return false;
		}
		occupy(node, member);
	}
	as_task(member)->waits_in = HAS_TURN;
	if (pool->is_bounded)
		member_set_lacks_turn(pool, member, false);
	return true;
}

static void give_up_from(struct chime_pool *pool, struct slot *member, struct slot *first,
			 struct wake_list *list);

/*
 * A task belongs to one priority's shard, so one that has a serial group's turn cannot be hurried
 * for a more urgent one. Instead it gives way to a lower rank, if it has not started. It stays in
 * its shard, and the runner that claims it finds that it lacks its turn. It keeps its turns in the
 * groups inside this one, or the members behind it there would pass it.
 */
static void overtake(struct chime_pool *pool, struct slot *member, struct wake_list *list)
{
	struct slot *group = slot_at(pool, as_task(member)->waits_in), *other;
	const struct group_node *serial = as_group(group);

	if (serial->max_running != 1 || serial->waiters != ref_of(member) || !serial->running ||
	    serial->running == serial->holder)
		return;
	other = slot_at(pool, serial->running);
	if (as_task(other)->rank <= as_task(member)->rank || !state_is_pending(task_state(other)) ||
	    pool_mode(pool) & MODE_STOP)
		return;
	list->asker = member;
	give_up_from(pool, other, group, list);
	list->asker = NULL;
	if (take_turns(pool, other, group))
		turn_let_go(pool, other, list);
	else
		member_set_overdue(other, stage_of(task_state(other)) == STAGE_WAITING &&
						  !(task_state(other) & TASK_QUEUED));
}

bool turn_ask(struct chime_pool *pool, struct slot *member, struct node *lock,
	      struct wake_list *list)
{
	as_task(member)->order = lock->as_group.orders++;
	if (!take_turns(pool, member, limit_of(member)))
		overtake(pool, member, list);
	return as_task(member)->waits_in == HAS_TURN;
}

bool turn_take_at_once(struct chime_pool *pool, struct slot *member, struct node *lock)
{
	struct slot *serial = turn_serial_group(member);

	if (!turn_is_available(group_of(member)))
		return false;
	turn_ask(pool, member, lock, &WAKE_LIST_EMPTY); /* which lets nobody else go, then */
	if (serial)
		as_group(serial)->holder = ref_of(member);
	return true;
}

/*
 * One that a sweep is about to cancel stays where it is, or a worker would race the sweep for it.
 * The shard is told at once, as that takes no lock, so the list need not name the member.
 */
void turn_let_go(struct chime_pool *pool, struct slot *member, struct wake_list *list)
{
	bool goes =
		task_state(member) & TASK_SUSPENDED || !is_in_group_with(member, GROUP_SWEEPING);
	struct snapshot seen;

	do {
		seen = task_read(member);
		goes = goes && stage_of(seen.state) == STAGE_WAITING;
		if (goes && seen.state & TASK_QUEUED)
			queue_prepare(member);
	} while (goes && !task_requeue(member, &seen.state));
	if (goes && seen.state & TASK_QUEUED) {
		queue_push(shard_of(member), member);
		list->queued = true;
	} else if (goes) {
		timers_announce(shard_of(member), member, task_due(member, seen));
		list->due = time_min(list->due, task_due(member, seen));
	}
	if (seen.state & TASK_WATCHED)
		help_notify_locked(pool, member, list);
	if (unlikely(seen.state & TASK_STOP))
		pool_note_stopped(pool);
}

static bool may_ask(struct chime_pool *pool, struct slot *member, struct node *lock, int64_t *due)
{
	return !group_has_gate(group_of(member)) || node_of(member)->marks & MARK_STARTED ||
	       gate_ask(pool, member, task_state(member), lock, due);
}

void turn_seek(struct chime_pool *pool, struct slot *member, struct node *lock,
	       struct wake_list *list)
{
	if (!may_ask(pool, member, lock, &list->due))
		return;
	if (turn_ask(pool, member, lock, list))
		turn_let_go(pool, member, list);
	else
		member_set_overdue(member, !(task_state(member) & TASK_QUEUED));
}

/* Starts a serial group's next member on this worker, unqueued, if the slice allows. */
static bool keep(struct chime_pool *pool, struct slot *member)
{
	struct slot *serial = turn_serial_group(member);
	uint64_t state = task_state(member);
	struct runner *runner;

	if (!serial || as_group(serial)->holder || stage_of(state) != STAGE_WAITING ||
	    member_is_stopped(member) || !(runner = runner_with_slice(pool, shard_of(member))) ||
	    !task_start(member, &state))
		return false;
	member_set_overdue(member, false);
	as_group(serial)->holder = ref_of(member);
	runner->kept = (struct noted_task){ member, .state = state };
	return true;
}

/* In a stopping pool, the waiters that are to be taken back stay, and so keep their order. */
static void pass_turn(struct chime_pool *pool, struct slot *group, struct wake_list *list)
{
	struct group_node *node = as_group(group);
	struct slot *next;

	if (!node->waiters || !has_room(node))
		return;
	next = slot_at(pool, node->waiters);
	if (unlikely(pool_mode(pool) & MODE_STOP) && !(task_state(next) & TASK_SUSPENDED))
		return;
	waiters_remove(pool, &node->waiters, next);
	occupy(node, next);
	if (take_turns(pool, next, limit_of(group)) && next != list->asker &&
	    !(list->may_keep && !list->deferred && keep(pool, next)))
		turn_let_go(pool, next, list);
}

/* From the inside out, so that an inner group's next member competes for the outer turn. */
static void give_up_from(struct chime_pool *pool, struct slot *member, struct slot *first,
			 struct wake_list *list)
{
	slot_ref waits_in = as_task(member)->waits_in;
	struct slot *lacking = NULL;

	if (unlikely(waits_in == AT_GATE))
		gate_withdraw(pool, member);
	if (!waits_in || waits_in == AT_GATE)
		return;
	if (waits_in != HAS_TURN) {
		lacking = slot_at(pool, waits_in);
		waiters_remove(pool, &as_group(lacking)->waiters, member);
	}
	as_task(member)->waits_in = 0;
	member_set_overdue(member, false);
	if (pool->is_bounded)
		member_set_lacks_turn(pool, member, false);
	for (struct slot *group = first; group != lacking; group = limit_of(group)) {
		vacate(as_group(group));
		pass_turn(pool, group, list);
	}
	/* In a pool that is stopping, it may have been in the way of a suspended one. */
	for (uint32_t before = UINT32_MAX;
	     unlikely(lacking) && before != as_group(lacking)->running;) {
		before = as_group(lacking)->running;
		pass_turn(pool, lacking, list);
	}
}

void turn_give_up(struct chime_pool *pool, struct slot *member, struct wake_list *list)
{
	give_up_from(pool, member, limit_of(member), list);
}

/* ---- The holder ---- */

bool turn_is_held_by(struct chime_pool *pool, struct slot *serial, const struct callback *callback)
{
	for (; callback; callback = callback->outer)
		if (callback->pool == pool && callback->slot && callback->kind != OWING_DONE &&
		    ref_of(callback->slot) == as_group(serial)->holder)
			return true;
	return false;
}

bool turn_try_hold(struct chime_pool *pool, struct slot *serial, struct slot *member)
{
	struct group_node *node = as_group(serial);

	if (!node->holder)
		node->holder = ref_of(member);
	return node->holder == ref_of(member) || turn_is_held_by(pool, serial, callback_innermost);
}

void turn_defer(struct chime_pool *pool, struct slot *serial, struct slot *member)
{
	slot_ref *last = &as_group(serial)->deferred;
	struct node *node = node_of(member), *before = *last ? node_at(pool, *last) : node;

	node->next_deferred = before->next_deferred;
	*last = before->next_deferred = ref_of(member);
}

static struct slot *take_deferred(struct chime_pool *pool, struct group_node *serial)
{
	struct node *last = node_at(pool, serial->deferred);
	struct slot *first = slot_at(pool, last->next_deferred);

	if (last->next_deferred == serial->deferred)
		serial->deferred = 0;
	else
		last->next_deferred = node_of(first)->next_deferred;
	return first;
}

/* If another member has had the turn meanwhile, a runner may have had to leave it waiting. */
static void stop_holding(struct chime_pool *pool, struct group_node *serial, struct wake_list *list)
{
	bool had_turn = serial->running == serial->holder;

	list->deferred = serial->deferred ? take_deferred(pool, serial) : NULL;
	serial->holder = list->deferred ? ref_of(list->deferred) : 0;
	if (pool->is_bounded)
		pool_signal_room(pool);
	/* Whoever waits may have had to leave a member for this .done. */
	if (!serial->holder && !had_turn)
		helpers_wake(pool, WATCH_HELPERS | WATCH_LENDERS);
	if (!serial->holder && serial->running && !had_turn &&
	    as_task(slot_at(pool, serial->running))->waits_in == HAS_TURN)
		turn_let_go(pool, slot_at(pool, serial->running), list);
}

void turn_leave(struct chime_pool *pool, struct slot *member, uint64_t state,
		struct wake_list *list)
{
	struct slot *serial = turn_serial_group(member);
	bool is_holder = serial && as_group(serial)->holder == ref_of(member);

	if (is_holder)
		stop_holding(pool, as_group(serial), list);
	if (state & TASK_LIMITED)
		turn_give_up(pool, member, list);
	if (is_holder)
		pass_turn(pool, serial, list);
}

/* ---- Between a turn and a runner. These take the lock themselves. ---- */

void wake_list_flush(struct chime_pool *pool, const struct wake_list *list)
{
	if (list->queued && !runner_looks_next(pool))
		wake_for_queued(pool);
	if (list->due != CHIME_FOREVER && !runner_looks_next(pool))
		wake_for_timer(pool, list->due);
	if (list->watched)
		help_notify(pool, list->watched, list->watched_id);
	if (list->deferred)
		member_end_deferred(pool, list->deferred);
}

/* A timer asks for its turn here. Another runner may have come for the same member. */
static bool start_waiting(struct chime_pool *pool, struct slot *member, struct node *lock,
			  struct snapshot *seen, bool is_held, struct wake_list *list)
{
	do {
		*seen = task_read(member);
		if (stage_of(seen->state) != STAGE_WAITING)
			return false;
		if (!as_task(member)->waits_in && may_ask(pool, member, lock, &list->due))
			turn_ask(pool, member, lock, list);
		if (as_task(member)->waits_in != HAS_TURN || is_held) {
			member_set_overdue(member, !(seen->state & TASK_QUEUED) &&
							   as_task(member)->waits_in != AT_GATE);
			return false;
		}
	} while (!task_start(member, &seen->state));
	member_set_overdue(member, false);
	return true;
}

/* It stays linked to the queue, so it must go straight to running: it could not be queued again. */
static bool start_queued(struct slot *member, struct snapshot *seen, bool steals)
{
	return steals ? task_steal(member, seen) : task_claim_in_batch(member, &seen->state);
}

bool turn_claim(struct chime_pool *pool, struct slot *member, struct snapshot *seen, bool steals,
		struct wake_list *list)
{
	struct node *lock = member_lock(member, slot_id(member, seen->state));
	struct slot *serial;
	bool is_held, started;

	if (!lock)
		return false;
	/* Once it has ended, this lock may not be the serial group's. */
	serial = state_is_pending(task_state(member)) ? turn_serial_group(member) : NULL;
	is_held = serial && as_group(serial)->holder;
	started = stage_of(seen->state) == STAGE_WAITING
			  ? start_waiting(pool, member, lock, seen, is_held, list)
			  : !is_held && as_task(member)->waits_in == HAS_TURN &&
				    start_queued(member, seen, steals);
	if (started && serial)
		as_group(serial)->holder = ref_of(member);
	group_unlock(lock);

	return started;
}

void turn_forfeit(struct chime_pool *pool, struct slot *member)
{
	struct node *lock = group_lock_any(group_of(member));
	struct wake_list list = WAKE_LIST_EMPTY;

	turn_give_up(pool, member, &list);
	group_unlock(lock);
	wake_list_flush(pool, &list);
}

bool turn_rearm(struct chime_pool *pool, struct slot *member, struct snapshot seen,
		struct snapshot next, struct wake_list *list)
{
	struct node *lock = group_lock_any(group_of(member));
	bool rearmed = task_rearm(member, seen, next);

	racy_point();
	if (rearmed)
		turn_leave(pool, member, seen.state, list);
	group_unlock(lock);
	return rearmed;
}

/* ---- For a task that waits ---- */

enum match {
	MATCH_NO,
	MATCH_YES,
	MATCH_NONE_LEFT,
};

struct member_search {
	enum match (*match)(struct member_search *search, struct slot *task);
	struct slot *lender;
	uint32_t turns_left;
	struct slot *found;
};

/* With the lock that the @slot's task or group shares. Visits its tasks, mostly oldest first. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as groups nest */
static enum match find_in(struct chime_pool *pool, struct slot *slot, struct member_search *search,
			  bool is_root)
{
	uint64_t state = task_state(slot);
	enum match match = MATCH_NO;
	slot_ref first, ref;

	if (stage_of(state) < STAGE_PENDING || stage_of(state) == STAGE_ENDED)
		return MATCH_NO;
	if (!(state & TASK_GROUP))
		return search->match(search, search->found = slot);
	if (!is_root && !(group_flags(slot) & GROUP_SHARES_LOCK))
		return MATCH_NO;
	first = ref = as_group(slot)->members;
	while (ref && !(match = find_in(pool, slot_at(pool, ref), search, false)) &&
	       (ref = node_at(pool, ref)->next) != first)
		;
	return match;
}

static enum match lacks_turn(struct member_search *search, struct slot *task)
{
	(void)search;
	return state_is_pending(task_state(task)) && turn_awaited_by(task) ? MATCH_YES : MATCH_NO;
}

static enum match has_turn_and_no_runner(struct member_search *search, struct slot *task)
{
	if (as_task(task)->waits_in != HAS_TURN)
		return MATCH_NO;
	if (stage_of(task_state(task)) == STAGE_PENDING)
		return MATCH_YES;
	return --search->turns_left ? MATCH_NO : MATCH_NONE_LEFT;
}

/* The innermost limit outside it that can be holding it back. */
static struct slot *first_limit_of(struct chime_pool *pool, struct slot *awaited)
{
	struct member_search search = { .match = lacks_turn };
	uint64_t state = task_state(awaited);

	if (stage_of(state) >= STAGE_ENDING || !find_in(pool, awaited, &search, false))
		return NULL;
	return state & TASK_GROUP ? limit_of(awaited) : slot_at(pool, turn_awaited_by(awaited));
}

struct slot *turn_find_ahead(struct chime_pool *pool, struct slot *awaited, chime_id id,
			     chime_id *found)
{
	struct member_search search = { .match = has_turn_and_no_runner };
	struct node *lock = member_lock(awaited, id);
	enum match match = MATCH_NO;

	if (!lock)
		return NULL;
	for (struct slot *group = first_limit_of(pool, awaited); group && match != MATCH_YES;
	     group = limit_of(group)) {
		const struct group_node *node = as_group(group);
		bool is_serial = node->max_running == 1;

		search.turns_left = is_serial ? 1 : node->running;
		if (node->waiters && has_room(node)) { /* The pool is stopping: see pass_turn(). */
			search.found = slot_at(pool, node->waiters);
			match = MATCH_YES;
		} else if (node->waiters && node->running) {
			match = find_in(pool, is_serial ? slot_at(pool, node->running) : group,
					&search, true);
		}
	}
	if (match == MATCH_YES)
		*found = slot_id(search.found, task_state(search.found));
	group_unlock(lock);
	return match == MATCH_YES ? search.found : NULL;
}

/* It must lack only turns that the lender has, and none of those may be a serial group's. */
static enum match can_borrow(struct member_search *search, struct slot *task)
{
	slot_ref waits_in = as_task(task)->waits_in;
	struct slot *serial, *group = limit_of(search->lender);

	if (!lacks_turn(search, task))
		return MATCH_NO;
	while (group && ref_of(group) != waits_in)
		group = limit_of(group);
	serial = turn_serial_group(task);
	return group && !(group_flags(group) & GROUP_SERIAL) &&
			       !(serial && as_group(serial)->holder)
		       ? MATCH_YES
		       : MATCH_NO;
}

/* The awaited work itself; or else a member with the turn of a limit that the lender is not in. */
static struct slot *find_borrower(struct chime_pool *pool, struct slot *lender,
				  struct slot *awaited)
{
	struct member_search search = { .match = can_borrow, .lender = lender };
	struct slot *other = NULL;

	if (find_in(pool, awaited, &search, false))
		return search.found;
	for (struct slot *group = first_limit_of(pool, awaited); group && !is_inside(lender, group);
	     group = limit_of(group))
		other = as_group(group)->waiters ? group : other;
	return other && find_in(pool, other, &search, true) ? search.found : NULL;
}

/* Each limit counts a turn too many until the borrower is done, but the lender waits meanwhile. */
static void overdraw(struct chime_pool *pool, struct slot *borrower)
{
	struct slot *group = slot_at(pool, as_task(borrower)->waits_in);

	waiters_remove(pool, &as_group(group)->waiters, borrower);
	for (; group; group = limit_of(group))
		occupy(as_group(group), borrower);
	as_task(borrower)->waits_in = HAS_TURN;
	if (pool->is_bounded)
		member_set_lacks_turn(pool, borrower, false);
}

/* It is still in its shard if it has had to give way to a lower rank. */
static bool start_borrower(struct chime_pool *pool, struct slot *slot, struct node *lock,
			   struct held_task *borrower, struct snapshot *seen)
{
	struct slot *serial = turn_serial_group(slot);
	uint64_t before;

	if (pool_mode(pool) & MODE_HALTED && !(task_state(slot) & TASK_SUSPENDED))
		return false;
	do {
		*seen = task_read(slot);
		before = seen->state;
	} while (stage_of(before) == STAGE_PENDING && !task_steal(slot, seen));
	if (state_enters_inbox(before, seen->state))
		inbox_push(shard_of(slot), slot);
	if (!state_is_pending(before) ||
	    (stage_of(seen->state) == STAGE_WAITING &&
	     !start_waiting(pool, slot, lock, seen, false, &WAKE_LIST_EMPTY)))
		return false;
	*borrower = held_task(slot, seen->state);
	if (serial)
		as_group(serial)->holder = ref_of(slot);
	return true;
}

enum loan turn_lend(struct chime_pool *pool, struct slot *lender, bool can_run,
		    struct slot *awaited, chime_id id, struct held_task *borrower,
		    struct snapshot *seen)
{
	struct node *lock = member_lock(awaited, id);
	struct wake_list list = WAKE_LIST_EMPTY;
	enum loan loan = LOAN_NONE;
	struct slot *slot;

	if (!lock)
		return LOAN_NONE;
	slot = lock == lock_of(node_of(group_of(lender))) && as_task(lender)->waits_in == HAS_TURN
		       ? find_borrower(pool, lender, awaited)
		       : NULL;
	if (slot && !can_run && slot != awaited) {
		loan = LOAN_REFUSED;
	} else if (slot) {
		overdraw(pool, slot);
		loan = can_run && start_borrower(pool, slot, lock, borrower, seen) ? LOAN_STARTED
										   : LOAN_LET_GO;
	}
	if (loan == LOAN_LET_GO)
		turn_let_go(pool, slot, &list);
	group_unlock(lock);
	wake_list_flush(pool, &list);
	return loan;
}

struct slot *turn_first_waiter(struct chime_pool *pool, struct slot *member, chime_id id)
{
	struct node *lock = member_lock(member, id);
	slot_ref waits_in;

	if (!lock)
		return member;
	waits_in = turn_awaited_by(member);
	if (waits_in)
		member = slot_at(pool, as_group(slot_at(pool, waits_in))->waiters);
	else if (as_task(member)->waits_in == AT_GATE)
		member = gate_first_task(pool, group_of(member), lock);
	group_unlock(lock);
	return member;
}
