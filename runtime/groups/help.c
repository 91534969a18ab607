/* SPDX-License-Identifier: MIT */
/*
 * A task that waits on its own pool, with no timeout, "helps": it runs what the awaited work needs.
 *
 *   - At once: the awaited task, the awaited group's queued members, and those that need its turn.
 *   - As a last resort, when the pool is starving: the members ahead of those under a limit; the
 *     timers of gates, of the group and of the groups outside it; members for chime_group_next().
 *   - If that work has been stopped, and every other runner waits too: all the stopped tasks that
 *     are suspended, since it may have cancelled any of them and be waiting for that.
 *
 * While chime_shutdown_now() purges the pool, helpers leave it the tasks that are not suspended.
 * If a purge or a sweep is held up by a wait, they do their part of it: see groups/wait.c.
 *
 * A helper sets TASK_WATCHED on what it has looked at and could not run. Whoever makes such a task
 * runnable or due sooner, or adds a member to such a group, calls help_notify(). For the rest it
 * sets WATCH_HELPERS or WATCH_LENDERS before it looks. tests/model/help.pml is the model.
 */
#include "groups/group.h"
#include "tasks/run.h"
#include "tasks/suspend.h"

struct helper {
	struct callback frame; /* IN_WAIT */
	const struct wait *wait;
	struct chime_pool *pool;
	const struct callback *lender; /* the innermost that is under the same limits; or NULL */
	bool can_run;		       /* it has the stack for that */
	bool is_blocking;	       /* so a worker can be started in its place, if at all */
	bool is_outside;	       /* no runner may come to whatever it leaves */
	bool is_foreign;	       /* the tasks are for a loop on another thread */
	bool only_drops;	       /* the tasks are for the pool's own runners */
	bool takes_timers;	       /* of the group's members, in this search */
	int result;		       /* 1 once the wait is over; or a negative errno */
	int64_t now;		       /* TIME_NONE until it is needed */
	int64_t wake_at;	       /* on the pool's clock */
	bool must_scan;		       /* the pool for stopped tasks */
	uint64_t stops;		       /* the pool's count of them, at its last scan */
	int64_t scan_at;	       /* when the first that it left is due */

	struct held_task stolen; /* with the state that it had; .slot is NULL if there is none */
	struct snapshot seen;	 /* and the one that it has */
	enum {
		TO_RUN,
		TO_DROP,
		TO_CANCEL
	} action; /* only the first has stolen it */
};

/*
 * ---- The list, under the group's lock ----
 *
 * So that a helper need not go through a group's members for each one that it runs, those that it
 * has seen are at the back of the list, and help_notify() brings one to the front again. A member
 * is seen if its parity is the group's. The group's .recheck_at is the earliest deadline among
 * them. When that comes, a helper that takes timers flips the group's parity, so none is seen.
 */

/* A sweep moves each member that it takes to the back, so it is over once the first is marked. */
static bool is_swept(struct chime_pool *pool, struct slot *group)
{
	return !as_group(group)->members ||
	       node_at(pool, as_group(group)->members)->marks & MARK_SWEPT;
}

/* Nobody else may move the members during a sweep. Suspended ones outlast it. */
static bool may_look_in(struct chime_pool *pool, struct slot *group)
{
	return !(group_flags(group) & GROUP_ENDED) &&
	       (!(group_flags(group) & GROUP_SWEEPING) || is_swept(pool, group));
}

static void mark_unseen(struct chime_pool *pool, struct slot *group, struct slot *member)
{
	if (!may_look_in(pool, group) || stage_of(task_state(member)) == STAGE_ENDED ||
	    !help_has_seen(group, member))
		return;
	list_remove(pool, &as_group(group)->members, member);
	help_list_new(pool, group, member);
}

static bool has_come(struct helper *helper, int64_t time)
{
	if (time != CHIME_FOREVER && helper->now == TIME_NONE)
		helper->now = pool_now(helper->pool);
	return time_has_come(time, helper->now);
}

/* NULL if all are seen. */
static struct slot *see_next(struct helper *helper, struct slot *group)
{
	slot_ref *first = &as_group(group)->members;
	struct slot *member = *first ? slot_at(helper->pool, *first) : NULL;

	if (!member || help_has_seen(group, member)) {
		if (!helper->takes_timers || !has_come(helper, task_get(group->recheck_at)))
			return NULL;
		task_set(group->recheck_at, CHIME_FOREVER);
		group_change_flags(group, ~group_flags(group) & GROUP_PARITY,
				   group_flags(group) & GROUP_PARITY);
	}
	if (member) {
		node_of(member)->marks ^= MARK_PARITY;
		*first = node_of(member)->next;
	}
	return member;
}

void help_notify_locked(struct chime_pool *pool, struct slot *member, struct wake_list *list)
{
	struct slot *group;

	for (;; member = group) {
		group = group_of(member);
		channel_signal(pool_task_channel(pool, slot_id(member, task_state(member))));
		mark_unseen(pool, group, member);
		helpers_wake(pool, WATCH_HELPERS);
		if (!(task_state(group) & TASK_WATCHED))
			return;
		if (!(group_flags(group) & GROUP_SHARES_LOCK))
			break;
	}
	list->watched = group;
	list->watched_id = slot_id(group, task_state(group));
}

static void notify_outward(struct chime_pool *pool, struct slot *slot, chime_id id)
{
	for (uint64_t state = TASK_WATCHED; state & TASK_WATCHED;) {
		struct node *lock;
		struct slot *group;

		channel_signal(pool_task_channel(pool, id));
		lock = task_state(slot) & TASK_MEMBER ? member_lock(slot, id) : NULL;
		if (!lock)
			return;
		group = group_of(slot);
		mark_unseen(pool, group, slot);
		state = task_state(group);
		group_unlock(lock);
		slot = group;
		id = slot_id(group, state);
	}
}

/* A helper whose last resort it is does not listen on these channels. */
void help_notify(struct chime_pool *pool, struct slot *slot, chime_id id)
{
	notify_outward(pool, slot, id);
	helpers_wake(pool, WATCH_HELPERS);
}

/* ---- Looking for work. These return when to look again. ---- */

static bool steal(struct helper *helper, struct slot *slot, struct snapshot seen)
{
	struct held_task task = held_task(slot, seen.state);
	bool has_turn = seen.state & TASK_LIMITED && seen.state & TASK_QUEUED;

	if (has_turn ? !turn_claim(helper->pool, slot, &seen, true, NULL)
		     : !task_steal(slot, &seen))
		return false;
	helper->stolen = task;
	helper->seen = seen;
	helper->action = TO_RUN;
	return true;
}

static bool may_take(struct helper *helper, struct slot *slot, uint64_t state)
{
	if (helper->only_drops) /* A gate's timer calls nothing of the program's. */
		return state & TASK_GROUP && state & TASK_SUSPENDED;
	/* chime_shutdown_now() must find the other tasks still pending. */
	if (pool_mode(helper->pool) & MODE_HALTED)
		return state & TASK_SUSPENDED;
	return !helper->is_foreign || (state & TASK_SUSPENDED && state & TASK_STOP) ||
	       state & TASK_GROUP || shard_of(slot)->priority == GATE_PRIORITY;
}

/* Whether a purge that is held up has yet to close it, drop it, or stop it if it is suspended. */
static bool awaits_purge(struct chime_pool *pool, struct slot *slot, struct snapshot seen)
{
	const uint32_t mode = pool_mode(pool);

	if (likely(!(mode & MODE_PURGE_WAITS)))
		return false;
	if (seen.state & TASK_GROUP)
		return !(seen.state & TASK_SUSPENDED) &&
		       !(group_flags(slot) & (GROUP_CLOSED | GROUP_ENDED));
	if (seen.state & TASK_SUSPENDED && seen.state & TASK_STOP && !suspend_is_set_aside(seen))
		return false;
	return state_is_pending(seen.state) && shutdown_drops(pool, mode, slot, seen);
}

/* A group's timeout counts as its task. */
static int64_t look_at_task(struct helper *helper, struct slot *slot, chime_id id)
{
	const bool takes_timer = helper->takes_timers || slot == helper->wait->slot;

	for (;;) {
		struct snapshot seen = task_read(slot);
		bool is_timer =
			stage_of(seen.state) == STAGE_PENDING && !(seen.state & TASK_QUEUED);
		int64_t due = is_timer ? task_due(slot, seen) : CHIME_FOREVER;
		bool is_due =
			(state_is_queued(seen.state) || (takes_timer && has_come(helper, due))) &&
			may_take(helper, slot, seen.state);

		if (!state_holds(seen.state, id) || stage_of(seen.state) >= STAGE_ENDING)
			return CHIME_FOREVER;
		if (is_due && steal(helper, slot, seen))
			return CHIME_FOREVER;
		if (seen.state & TASK_WATCHED && awaits_purge(helper->pool, slot, seen)) {
			helper->stolen = held_task(slot, seen.state);
			helper->action = TO_DROP;
			return CHIME_FOREVER;
		}
		if (seen.state & TASK_WATCHED && task_state(slot) == seen.state &&
		    !(is_due && is_timer))
			return may_take(helper, slot, seen.state) ? due : CHIME_FOREVER;
		racy_point();
		task_mark(slot, seen.state, TASK_WATCHED);
	}
}

/* Other helpers may be asleep until a later time. */
static void note_recheck(struct chime_pool *pool, struct slot *group, chime_id id, int64_t time)
{
	struct node *lock = time < task_get(group->recheck_at) ? group_lock(group, id) : NULL;

	if (!lock)
		return;
	lower_to(&group->recheck_at, time);
	group_unlock(lock);
	notify_outward(pool, group, id);
}

static int64_t look_at(struct helper *helper, struct slot *slot, chime_id id);

/* NOLINTNEXTLINE(misc-no-recursion): as deep as groups nest */
static int64_t look_at_members(struct helper *helper, struct slot *group, chime_id id)
{
	struct node *lock;

	while (!helper->stolen.slot && (lock = group_lock(group, id))) {
		bool is_open = may_look_in(helper->pool, group);
		struct slot *member = is_open ? see_next(helper, group) : NULL;
		int64_t time = is_open ? task_get(group->recheck_at) : CHIME_FOREVER;
		uint64_t state = member ? task_state(member) : 0;

		group_unlock(lock);
		if (!member)
			return time;
		racy_point();
		time = look_at(helper, member, slot_id(member, state));
		if (helper->stolen.slot && state & TASK_GROUP)
			help_notify(helper->pool, member, slot_id(member, state));
		else if (time != CHIME_FOREVER)
			note_recheck(helper->pool, group, id, time);
	}
	return CHIME_FOREVER;
}

/* NOLINTNEXTLINE(misc-no-recursion): likewise */
static int64_t look_at(struct helper *helper, struct slot *slot, chime_id id)
{
	int64_t time = look_at_task(helper, slot, id);
	uint64_t state = task_state(slot);

	if (state & TASK_GROUP && state_holds(state, id))
		time = time_min(time, look_at_members(helper, slot, id));
	return time;
}

/* Of the deadlines, only its own is a reason to wake. */
static void look_at_awaited(struct helper *helper)
{
	struct slot *slot = helper->wait->slot;
	const chime_id id = helper->wait->blocking.id;
	uint64_t state = task_state(slot);

	helper->wake_at = look_at_task(helper, slot, id);
	if (state & TASK_GROUP && state_holds(state, id))
		look_at_members(helper, slot, id);
}

/* ---- The last resort ---- */

/* The shard's earliest, if that is due; with its *@state. */
static struct slot *peek_timer(struct helper *helper, struct shard *shard, uint64_t *state)
{
	struct slot *slot;

	trylock_wait(&shard->lock);
	slot = timers_peek(shard, time_min(helper->now, TIME_LAST));
	*state = slot ? task_state(slot) : 0;
	wake_unlock(helper->pool, shard);
	return slot;
}

/*
 * If the pool's earliest timer is one of the group's, that is found without going through the
 * members. Returns false if it is another's, which may hide any of them.
 */
static bool look_at_pool_timer(struct helper *helper, struct shard *shard)
{
	uint64_t state;
	struct slot *slot = peek_timer(helper, shard, &state);

	if (slot && !(state & TASK_MEMBER && is_inside(slot, helper->wait->slot) &&
		      may_take(helper, slot, state)))
		return false;
	if (slot)
		look_at_task(helper, slot, slot_id(slot, state));
	return true;
}

static int64_t look_at_timers(struct helper *helper, struct next_event next)
{
	const struct wait *wait = helper->wait;

	while (has_come(helper, next.first)) {
		if (!next.earliest || !next.first || !look_at_pool_timer(helper, next.earliest))
			return look_at(helper, wait->slot, wait->blocking.id);
		if (helper->stolen.slot)
			return CHIME_FOREVER;
		next = scan_next_event(&helper->pool->store, SCAN_UNMISSED);
	}
	return next.first;
}

/* A gate's timer calls nothing of the program's, so any helper may claim any of them. */
static int64_t look_at_gate_timers(struct helper *helper)
{
	struct level *level = &helper->pool->store.levels[level_of(GATE_PRIORITY)];
	int64_t time = CHIME_FOREVER;

	for (uint32_t i = 0; i < atomic_load(&level->count) && !helper->stolen.slot; i++) {
		struct slot *slot;
		uint64_t state;

		while (has_come(helper, shard_earliest(level->shards[i])) && !helper->stolen.slot &&
		       (slot = peek_timer(helper, level->shards[i], &state)))
			look_at_task(helper, slot, slot_id(slot, state));
		time = time_min(time, shard_earliest(level->shards[i]));
	}
	return time;
}

/* At a gate, the members that are active. Under .max_running, those that have the turns. */
static int64_t look_ahead(struct helper *helper)
{
	const struct wait *wait = helper->wait;
	chime_id id, ahead_id;
	struct slot *gated = gate_holding_back(wait->slot, wait->blocking.id, &id), *ahead;
	int64_t time = gated ? look_at(helper, gated, id) : CHIME_FOREVER;

	ahead = helper->stolen.slot ? NULL
				    : turn_find_ahead(helper->pool, gated ? gated : wait->slot,
						      gated ? id : wait->blocking.id, &ahead_id);
	return ahead ? time_min(look_at(helper, ahead, ahead_id), time) : time;
}

static bool is_under_limit(struct slot *slot, uint64_t state)
{
	struct slot *group = state & TASK_MEMBER ? group_of(slot) : NULL;

	return group && group_flags(group) & GROUP_LIMITED &&
	       (state & TASK_GROUP || stage_of(state) < STAGE_RUNNING || state & TASK_HAS_HISTORY);
}

/* The group outside it with the earliest timeout that has yet to be claimed, or NULL. */
static struct slot *find_outer_timeout(struct helper *helper, chime_id *id)
{
	struct slot *slot = helper->wait->slot, *first = NULL;
	struct node *lock = member_lock(slot, helper->wait->blocking.id);
	int64_t earliest = CHIME_FOREVER;

	if (!lock)
		return NULL;
	for (struct slot *group = stage_of(task_state(slot)) < STAGE_ENDED ? group_of(slot) : NULL;
	     group; group = group_of(group)) {
		struct snapshot seen;

		task_mark_held(group, TASK_SLEPT_IN);
		seen = task_read(group);
		if (stage_of(seen.state) == STAGE_PENDING && seen.deadline < earliest) {
			earliest = seen.deadline;
			first = group;
			*id = slot_id(group, seen.state);
		}
	}
	group_unlock(lock);
	return first;
}

static bool has_last_resort(struct helper *helper, uint64_t state)
{
	struct slot *slot = helper->wait->slot;

	return is_under_limit(slot, state) ||
	       (state & TASK_GROUP &&
		(helper->wait->wants_first || task_get(slot->recheck_at) != CHIME_FOREVER ||
		 atomic_load(&helper->pool->store.in_use) >> level_of(GATE_PRIORITY)));
}

static void look_as_last_resort(struct helper *helper, uint64_t state)
{
	struct chime_pool *pool = helper->pool;
	chime_id outer_id = 0;
	struct slot *outer = state & TASK_MEMBER ? find_outer_timeout(helper, &outer_id) : NULL;
	struct next_event next;

	if (!outer && !has_last_resort(helper, state))
		return;
	/* Pairs with find_a_thread(): it wakes us, or we find the pool starving here. */
	atomic_fetch_or(&pool->idle.watchers, WATCH_HELPERS);
	next = scan_next_event(&pool->store, SCAN_UNMISSED);
	if (!(pool_mode(pool) & MODE_HALTED) && wake_find_thread(pool, next.queued, next.first))
		return;
	if (helper->wait->wants_first)
		look_at_awaited(helper);
	helper->takes_timers = true;
	if (!helper->stolen.slot && outer)
		helper->wake_at = time_min(look_at_task(helper, outer, outer_id), helper->wake_at);
	if (!helper->stolen.slot)
		helper->wake_at = time_min(look_at_gate_timers(helper), helper->wake_at);
	if (!helper->stolen.slot && is_under_limit(helper->wait->slot, state))
		helper->wake_at = time_min(look_ahead(helper), helper->wake_at);
	if (!helper->stolen.slot && state & TASK_GROUP)
		helper->wake_at = time_min(look_at_timers(helper, next), helper->wake_at);
}

/* ---- Stopped tasks ---- */

/*
 * Only workers and loops go on to other work. Pairs with blocking_begin() and loop_leave(): they
 * wake us, or we see the change.
 */
static bool no_runner_will_come(struct helper *helper)
{
	struct runner_record *record;

	for (uint32_t i = 0; (record = records_next(&helper->pool->records, &i));)
		if (record != helper->frame.record && !atomic_load(&record->waits_in) &&
		    record_is_at_work(record) &&
		    (record_status(record) & RECORD_WORKER || atomic_load(&record->is_loop)))
			return false;
	return true;
}

/* That scan goes through all slots, so it is made only when there is news. */
static void look_for_stopped(struct helper *helper)
{
	struct chime_pool *pool = helper->pool;
	struct next_event next;

	/* Pairs with pool_note_stopped(). */
	atomic_fetch_or(&pool->idle.watchers, WATCH_HELPERS);
	if (atomic_load(&pool->stops) == helper->stops && !has_come(helper, helper->scan_at)) {
		helper->wake_at = time_min(helper->wake_at, helper->scan_at);
		return;
	}
	next = scan_next_event(&pool->store, SCAN_UNMISSED);
	helper->must_scan =
		no_runner_will_come(helper) && !helper->wait->is_over(helper->wait->arg) &&
		(pool_mode(pool) & MODE_HALTED || !wake_find_thread(pool, next.queued, next.first));
}

static void take_action(struct helper *helper);

static int run_if_stopped(struct slot *slot, void *arg)
{
	struct helper *helper = arg;
	uint32_t mode = pool_mode(helper->pool);
	uint64_t state = task_state(slot);

	if ((state & (TASK_SUSPENDED | TASK_GROUP)) != TASK_SUSPENDED ||
	    !(state & TASK_STOP || (mode & MODE_STOP && mode & MODE_PURGE_WAITS)))
		return 0;
	helper->stolen.slot = NULL;
	helper->now = TIME_NONE;
	helper->scan_at =
		time_min(look_at_task(helper, slot, slot_id(slot, state)), helper->scan_at);
	if (helper->stolen.slot) {
		take_action(helper);
		pool_note_stopped(helper->pool); /* It may have passed its turn on. */
	}
	return pool_is_inherited(helper->pool);
}

static void run_all_stopped(struct helper *helper)
{
	helper->must_scan = false;
	helper->takes_timers = true;
	helper->stops = atomic_load(&helper->pool->stops);
	helper->scan_at = CHIME_FOREVER;
	index_for_each(&helper->pool->store.index, run_if_stopped, helper);
}

/* ---- Helping ---- */

/* The callbacks from @callback outward are held up by this wait, so any of them could lend. */
static const struct callback *find_lender(const struct callback *callback, struct chime_pool *pool,
					  struct slot *awaited)
{
	struct slot *group = task_state(awaited) & TASK_MEMBER ? group_of(awaited) : NULL;

	if (!group || !(group_flags(group) & GROUP_LIMITED))
		return NULL;
	while (callback &&
	       !(callback->pool == pool && callback->slot && callback->kind != OWING_DONE &&
		 task_state(callback->slot) & TASK_MEMBER &&
		 lock_of(node_of(group_of(callback->slot))) == lock_of(node_of(group))))
		callback = callback_waiting_for(callback);
	return callback;
}

/* To the awaited work; or if that is at a gate, to the members that are in its way. */
static void lend_turn(struct helper *helper)
{
	const struct wait *wait = helper->wait;
	struct chime_pool *pool = helper->pool;
	enum loan loan = LOAN_NONE;
	struct slot *gated;
	chime_id id;

	/* Pairs with take_turns() and gate_ask(), through the group's lock. */
	atomic_fetch_or(&pool->idle.watchers, WATCH_LENDERS);
	if (gate_would_deadlock(pool, wait->slot, wait->blocking.id))
		loan = LOAN_REFUSED;
	gated = gate_holding_back(wait->slot, wait->blocking.id, &id);
	for (const struct callback *lender = helper->lender; lender && !loan;
	     lender = find_lender(callback_waiting_for(lender), pool, wait->slot))
		if (task_state(lender->slot) & TASK_LIMITED)
			loan = turn_lend(pool, lender->slot, helper->can_run,
					 gated ? gated : wait->slot, gated ? id : wait->blocking.id,
					 &helper->stolen, &helper->seen);
	helper->action = TO_RUN;
	if (loan == LOAN_REFUSED)
		helper->result = -EDEADLK;
}

static void look_for_work(struct helper *helper)
{
	const struct wait *wait = helper->wait;
	const chime_id id = wait->blocking.id;
	uint64_t state;

	helper->now = TIME_NONE;
	helper->wake_at = CHIME_FOREVER;
	helper->takes_timers = false;
	if (helper->can_run && !helper->is_outside && wait_is_unswept(wait)) {
		helper->stolen = (struct held_task){ wait->slot, .id = id };
		helper->action = TO_CANCEL;
		return;
	}
	if (helper->can_run && !wait->wants_first)
		look_at_awaited(helper);
	state = task_state(wait->slot);
	if (helper->stolen.slot || !state_holds(state, id))
		return;
	if (helper->lender && is_under_limit(wait->slot, state))
		lend_turn(helper);
	if (!helper->stolen.slot && !helper->result && helper->can_run && helper->is_blocking)
		look_as_last_resort(helper, state);
	if (!helper->stolen.slot && !helper->result && helper->can_run && helper->is_blocking &&
	    wait_is_for_stopped(wait))
		look_for_stopped(helper);
}

static bool has_work(const struct helper *helper)
{
	return helper->stolen.slot || helper->must_scan;
}

static bool has_news(void *arg)
{
	struct helper *helper = arg;
	int64_t before = helper->wake_at;

	helper->wake_at = CHIME_FOREVER;
	helper->result = helper->wait->is_over(helper->wait->arg);
	if (!helper->result)
		look_for_work(helper);
	return helper->result || has_work(helper) || helper->wake_at != before;
}

static void sleep_until_work(struct helper *helper)
{
	const struct blocking *blocking = &helper->wait->blocking;
	struct channel channel = pool_task_channel(helper->pool, blocking->id);

	channel.bits |= CHANNEL_OF_HELPERS | CHANNEL_OF_TIMEOUTS;
	wait_excuse_purges();
	blocking_begin(helper->pool, blocking->call, blocking->id);
	helper->is_blocking = true;
	do
		channel_wait(channel, has_news, helper,
			     pool_as_until(helper->pool, helper->wake_at));
	while (!helper->result && !has_work(helper));
	helper->is_blocking = false;
	blocking_end();
}

static bool claim_turn(struct chime_pool *pool, const struct held_task *task, struct snapshot *seen)
{
	struct wake_list list = WAKE_LIST_EMPTY;
	bool started = turn_claim(pool, task->slot, seen, true, &list);

	wake_list_flush(pool, &list);
	if (!started) /* It may have come to a paused gate, after the shutdown's scan. */
		shutdown_apply_if_shut(pool, task->slot, task->id);
	return started;
}

static void run_stolen(struct helper *helper)
{
	struct chime_pool *pool = helper->pool;
	struct held_task *task = &helper->stolen;
	struct snapshot *seen = &helper->seen;

	enqueue_removal(pool, task->shard, task->slot, task->state, seen->state);
	if (stage_of(seen->state) == STAGE_WAITING && !claim_turn(pool, task, seen))
		return;
	task->state = seen->state;
	end_count_removal(pool, task, true);
	run_claimed_slowly(helper->frame.record, task->slot, seen->state);
}

static void take_action(struct helper *helper)
{
	const struct held_task *task = &helper->stolen;

	if (helper->action == TO_RUN)
		run_stolen(helper);
	else if (helper->action == TO_DROP)
		shutdown_apply(helper->pool, task->slot, task->id);
	else
		cancel_task_or_group(helper->pool, task->slot, task->id);
}

static void do_work(struct helper *helper)
{
	if (helper->stolen.slot)
		take_action(helper);
	else if (helper->must_scan)
		run_all_stopped(helper);
}

int help(const struct wait *wait, struct runner_record *record)
{
	struct chime_pool *pool = wait->blocking.pool;
	struct helper helper = { .frame = { .pool = pool, .record = record, .kind = IN_WAIT },
				 .wait = wait,
				 .pool = pool,
				 .lender = find_lender(callback_innermost, pool, wait->slot),
				 .can_run = stack_is_half_free(record->stack_base),
				 .wake_at = CHIME_FOREVER,
				 .scan_at = CHIME_FOREVER };

	/* A worker with no stack left is replaced. Nobody replaces a loop, or a purge. */
	if (!helper.can_run)
		wait_excuse_purges();
	if (!helper.can_run && state_is_pending(task_state(wait->slot)) &&
	    (!pool->has_workers ||
	     (pool_mode(pool) & MODE_HALTED && pool_mode(pool) & MODE_PURGE_WAITS)))
		return wait->is_over(wait->arg) ? 0 : -EDEADLK;
	callback_push(&helper.frame);
	while (!helper.result && !pool_is_inherited(pool)) {
		helper.stolen.slot = NULL;
		has_news(&helper);
		if (!helper.result && !has_work(&helper))
			sleep_until_work(&helper);
		do_work(&helper);
	}
	callback_pop(&helper.frame);
	return helper.result < 0 ? helper.result : pool_check(pool);
}

int64_t help_from_outside(const struct wait *wait, bool may_run)
{
	struct chime_pool *pool = wait->blocking.pool;
	struct helper helper = { .frame = { .pool = pool, .kind = IN_WAIT },
				 .wait = wait,
				 .pool = pool,
				 .can_run = true,
				 .is_blocking = true,
				 .takes_timers = true,
				 .is_outside = true,
				 .only_drops = !may_run,
				 .is_foreign = loop_is_elsewhere(pool),
				 .wake_at = CHIME_FOREVER,
				 .scan_at = CHIME_FOREVER };

	/* The first record needs no memory, so this fails only while another runner is there. */
	if (records_borrow(pool, &helper.frame.record, false))
		return CHIME_FOREVER;
	callback_push(&helper.frame);
	runner_begin_work(helper.frame.record);
	if (!wait->slot)
		run_all_stopped(&helper);
	while (wait->slot && !pool_is_inherited(pool)) {
		helper.stolen.slot = NULL;
		look_for_work(&helper);
		if (!has_work(&helper))
			break;
		do_work(&helper);
	}
	runner_end_work(helper.frame.record);
	callback_pop(&helper.frame);
	records_vacate(helper.frame.record);
	return time_min(helper.wake_at, helper.scan_at);
}

bool wait_excludes(struct chime_pool *pool, struct slot *group)
{
	const struct helper *helper = (const struct helper *)callback_innermost;

	return helper && helper->frame.kind == IN_WAIT && helper->pool == pool &&
	       !helper->is_outside && group != helper->wait->slot &&
	       !is_inside(group, helper->wait->slot);
}
