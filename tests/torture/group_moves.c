/* SPDX-License-Identifier: MIT */
/* Random calls on the last few tasks and groups, so that they meet. Callbacks make them too. */
#include <sched.h>

#include "groups.h"

#define MAX_DEPTH 5
#define MOVES_ALLOWED (1U << 31)

/* [any] MOVES_ALLOWED, plus how many are in progress. Released by each as it finishes. */
static atomic_uint movers;

static _Thread_local bool is_caller; /* whether the move in progress may wait for others */

static int64_t short_wait(void)
{
	return is_caller && one_in(2) ? below(200 * CHIME_US) : 0;
}

static bool is_pending_or_running(const struct member *member)
{
	struct chime_status status;

	return !chime_query(this_round.pool, member_id(member), &status) &&
	       status.state <= CHIME_RUNNING;
}

/* ---- Adding -------------------------------------------------------------- */

static void add_task(struct member *group)
{
	static const enum kind kinds[] = { QUEUED,   QUEUED,	QUEUED,	  ONE_SHOT,
					   ONE_SHOT, PERIODIC,	REUSABLE, RETRYING,
					   SLEEPER,  SUSPENDER, SUSPENDER };

	member_add_task(one_in(16) ? NULL : group, PICK(kinds));
}

static void add_tasks(struct member *group)
{
	for (int64_t left = 2 + below(12); left > 0; left--)
		add_task(group);
}

static struct member *pick_outer(struct member *group)
{
	int depth = 0;

	for (const struct member *outer = group; outer; outer = outer->outer)
		depth++;
	return depth < MAX_DEPTH && !one_in(3) ? group : NULL;
}

static void add_group(struct member *group)
{
	int64_t timeout = one_in(4) ? FAR_OFF : 1 + below(8 * this_round.near);

	member_add_group(pick_outer(group), one_in(3) ? timeout : 0);
}

/* ---- Ending -------------------------------------------------------------- */

static void close_group(struct member *group)
{
	int err;

	poke(group->close_asked, true);
	err = chime_group_close(this_round.pool, member_id(group));
	expect(!err || err == -ENOENT, group);
}

void member_cancel(struct member *member, bool sync)
{
	int got;

	poke(member->cancel_asked, true);
	got = (sync ? chime_cancel_sync : chime_cancel)(this_round.pool, member_id(member));
	poke(member->is_cancelling, true);
	expect(!got || got == -ENOENT || got == (sync ? 1 : -EBUSY), member);
	if (!got)
		poke(member->was_cancelled, true);
	if (got != -EBUSY)
		member_seal(member);
}

static void cancel(struct member *member)
{
	member_cancel(member, is_caller && one_in(3));
}

/* It does not set .cancel_asked, so a try that fails and yet stops the task is noticed. */
static void try_cancel(struct member *task)
{
	int err = chime_try_cancel(this_round.pool, member_id(task));

	expect(!err || err == -ENOENT || err == -EBUSY, task);
	if (!err)
		expect(!atomic_exchange_explicit(&task->was_cancelled, true, memory_order_relaxed),
		       task);
	if (err != -EBUSY)
		member_seal(task);
}

/* A cancel, the timeout, the last member's end and another's joining, all at about one time. */
static void race_to_the_end(struct member *outer)
{
	struct member *group = member_add_group(pick_outer(outer), 1 + below(100 * CHIME_US));

	if (!group)
		return;
	member_add_task(group, one_in(2) ? QUEUED : SLEEPER);
	close_group(group);
	dawdle();
	if (one_in(2))
		add_task(group);
	if (is_caller && one_in(2))
		nap(below(50 * CHIME_US));
	cancel(group);
}

static void reset(struct member *member)
{
	int64_t delay = !member->stays_near && one_in(3) ? FAR_OFF : below(4 * this_round.near);
	int err;

	/* A cancel waits out a suspension, and then nobody may be left to move a manual clock. */
	if (!member->is_group && member->kind == SUSPENDER && clock_is_manual())
		delay = 0;
	poke(member->is_reset, true);
	if (member->is_group)
		member_lower_timeout(member, delay);
	else if (delay == FAR_OFF)
		poke(member->is_far, true);
	err = (one_in(4) ? chime_expedite : chime_reset)(this_round.pool, member_id(member), delay);
	expect(!err || err == -ENOENT || err == -EBUSY ||
		       (err == -EINVAL && !member->is_group &&
			!(member->spec.flags & CHIME_TIMER)) ||
		       (err == -ESHUTDOWN && peek(this_round.shut)),
	       member);
}

static void resume(struct member *member)
{
	bool is_sealed = peek(member->is_sealed);
	int err = chime_resume(this_round.pool, member_id(member));

	expect(err == -ENOENT || (!is_sealed && err == (member->is_group ? -EINVAL : 0)), member);
}

static void set_limits(struct member *group, const struct chime_group *limits)
{
	int err = chime_group_set_limits(this_round.pool, member_id(group), limits);

	expect(err == -ENOENT || err == (group->has_gate ? 0 : -EINVAL), group);
}

/* Each pause is followed by a change, so no group is left paused. */
static void change_limits(struct member *group)
{
	struct chime_group limits = { 0 };

	if (one_in(2)) {
		set_limits(group, &(struct chime_group){ .max_active = CHIME_ZERO });
		dawdle();
	}
	if (!one_in(8))
		member_pick_limits(group, &limits);
	set_limits(group, &limits);
}

/* ---- Outcomes ------------------------------------------------------------ */

static void release(struct member *member)
{
	int err;

	if (atomic_exchange_explicit(&member->is_released, true, memory_order_relaxed))
		return;
	err = chime_release(this_round.pool, member_id(member));
	expect(err == (member->spec.flags & CHIME_KEEP ? 0 : -ENOENT), member);
}

static void await_for(struct member *member, int64_t timeout)
{
	int result, end = chime_wait(this_round.pool, member_id(member), timeout, &result);

	if (end == -ENOENT)
		expect(!(member->spec.flags & CHIME_KEEP) || peek(member->is_released), member);
	else if (end < 0)
		expect(timeout != CHIME_FOREVER &&
			       (end == -ETIMEDOUT || (end == -EDEADLK && !is_caller)),
		       member);
	if (end < 0)
		return;
	member_seal(member);
	if (member->spec.done && !member->spec.done_on)
		expect(end == member->end && result == member->result, member);
}

static void await(struct member *member)
{
	await_for(member, short_wait());
}

static void take_next_for(struct member *group, int64_t timeout)
{
	chime_id id;
	int end;

	if (!(group->spec.flags & CHIME_KEEP))
		return;
	while ((id = chime_group_next(this_round.pool, member_id(group), timeout)) > 0) {
		group_note_next(group, id);
		end = chime_wait(this_round.pool, id, 0, NULL);
		expect(end >= CHIME_COMPLETED || end == -ENOENT, group);
	}
	if (id == -EINVAL)
		expect(peek(group->is_released), group);
	else if (id != -ENOENT)
		expect(timeout != CHIME_FOREVER &&
			       (id == -ETIMEDOUT || (id == -EDEADLK && !is_caller)),
		       group);
}

static void take_next(struct member *group)
{
	take_next_for(group, short_wait());
}

/* ---- The whole pool ------------------------------------------------------ */

static int visit(void *context, chime_id id, const struct chime_task *task,
		 const struct chime_status *status)
{
	const struct member *member = task->arg;
	bool *seen = context;

	check(member >= members && member < members + MAX_MEMBERS, NULL);
	expect(!seen[member - members], member);
	seen[member - members] = true;
	expect(!member->is_group && task->run == member_run, member);
	expect(!peek(member->id) || peek(member->id) == id, member);
	expect(task->group == member->spec.group, member);
	expect(!task->group || task->rank == member->spec.rank, member);
	expect(status->state == CHIME_PENDING || status->state == CHIME_RUNNING, member);
	return 0;
}

static void look_for(struct member *task)
{
	bool seen[MAX_MEMBERS] = { 0 };

	expect(chime_for_each(this_round.pool, visit, seen) == 0, task);
	expect(seen[task - members] || !is_pending_or_running(task), task);
}

static void look_inside(struct member *member)
{
	inside_look(member_id(member));
}

/* After a chime_wait_idle() that began at @since, when @member had been scheduled. */
void member_check_idle(const struct member *member, int64_t since)
{
	bool is_running = peek(member->running);
	struct chime_status status;

	if (member->is_group || chime_query(this_round.pool, member_id(member), &status))
		status.state = CHIME_COMPLETED;
	if (member->is_group || peek(member->is_reset) || member->kind == SUSPENDER ||
	    member_may_wait_to_start(member))
		return;
	if (!(member->spec.flags & CHIME_TIMER))
		expect(!is_running && status.state > CHIME_RUNNING, member);
	else if (status.state == CHIME_PENDING)
		expect(status.deadline > since, member);
}

static void await_idleness(struct member *task)
{
	int64_t since = chime_now(this_round.pool);
	int err = is_caller ? chime_wait_idle(this_round.pool, short_wait()) : -ETIMEDOUT;

	if (err)
		expect(err == -ETIMEDOUT, task);
	else
		member_check_idle(task, since);
}

/* No call blocks for long, as callbacks make them too. */
static void change_settings(struct member *unused)
{
	enum chime_on_full on_full = (enum chime_on_full)below(CHIME_FULL_DROP_OLDEST + 1);
	struct chime_pool *pool = this_round.pool;
	int count = (int)below(3), started = chime_prestart(pool, count);

	(void)unused;
	check_equal(chime_set_on_full(pool, on_full, below(100 * CHIME_US)),
		    on_full == CHIME_FULL_BLOCK && !has_workers() ? -EINVAL : 0, NULL);
	if (!has_workers()) {
		check_equal(started, -EINVAL, NULL);
		return;
	}
	check(started == -ESHUTDOWN ? peek(this_round.shut) : started >= 0 && started <= count,
	      NULL);
	if (this_round.resizes)
		check_equal(chime_set_keep_alive(pool, one_in(2) ? 0 : CHIME_MS, one_in(2)), 0,
			    NULL);
}

static void fork_briefly(struct member *unused)
{
	(void)unused;
	forks_briefly();
}

static void advance(struct member *unused)
{
	(void)unused;
	if (is_caller && clock_is_manual())
		check_equal(chime_advance(this_round.pool, below(2 * this_round.near)), 0, NULL);
}

void group_move_shutdown(void)
{
	if (atomic_exchange_explicit(&this_round.shut, true, memory_order_relaxed) &&
	    !this_round.shuts_again)
		return;
	if (one_in(2)) {
		check_equal(chime_shutdown(this_round.pool, below(4)), 0, NULL);
	} else if (group_home && one_in(4)) {
		check(chime_shutdown_now(group_home, NULL, NULL) >= 0, NULL);
		check_equal(chime_shutdown(this_round.pool, 0), 0, NULL);
	} else {
		poke(this_round.stopping, true);
		check(chime_shutdown_now(this_round.pool, one_in(2) ? member_take_back : NULL,
					 NULL) >= 0,
		      NULL);
	}
}

/* ---- Picking ------------------------------------------------------------- */

static const struct move {
	int weight;
	bool on_group;
	void (*make)(struct member *member);
} moves[] = {
	{ 24, true, add_task },	  { 3, true, add_tasks },	{ 12, true, add_group },
	{ 3, true, close_group }, { 3, true, race_to_the_end }, { 2, true, cancel },
	{ 2, true, reset },	  { 1, true, release },		{ 2, true, await },
	{ 4, true, take_next },	  { 10, false, cancel },	{ 5, false, try_cancel },
	{ 6, false, reset },	  { 4, false, release },	{ 3, false, await },
	{ 1, false, look_for },	  { 2, false, await_idleness }, { 1, false, change_settings },
	{ 3, true, advance },	  { 1, true, look_inside },	{ 1, false, look_inside },
	{ 6, false, resume },	  { 3, true, change_limits },	{ 2, true, fork_briefly },
};

static void pick_and_make(void)
{
	const struct move *move;
	struct member *member;

	do
		move = &PICK(moves);
	while (below(moves[0].weight) >= move->weight);
	member = member_recent(move->on_group);
	if (peek(this_round.closing) && one_in(32))
		group_move_shutdown();
	else if (member && !(peek(this_round.closing) && one_in(4)))
		move->make(member);
	else
		add_group(NULL);
}

/* Calls after a shutdown can hide what it missed, so a brief round makes none. */
static bool begin_move(void)
{
	return bump(movers) & MOVES_ALLOWED && !(this_round.is_brief && peek(this_round.shut));
}

static void end_move(void)
{
	atomic_fetch_sub_explicit(&movers, 1, memory_order_release);
}

void group_move(bool may_block)
{
	bool was_caller = is_caller;

	is_caller = may_block;
	if (begin_move())
		pick_and_make();
	end_move();
	is_caller = was_caller;
}

static struct member *fork_work(void)
{
	struct member *group;

	if (one_in(4))
		return member_add_task(NULL, one_in(2) ? QUEUED : RETRYING);
	group = member_add_group(NULL, 1 + below(2 * CHIME_MS));
	if (group)
		add_tasks(group);
	if (group && one_in(2))
		close_group(group);
	return group;
}

/*
 * A worker waits without limit, and so runs the work itself, while others change it. That cannot
 * deadlock: the work is newer than the waiter, is in none of its groups, and has a timeout.
 */
void group_move_fork_and_join(void)
{
	struct member *work;

	nesting++;
	work = begin_move() ? fork_work() : NULL;
	end_move();
	nesting--;
	if (!work || !work->stays_near)
		return;
	if (work->is_group && one_in(2))
		take_next_for(work, CHIME_FOREVER);
	await_for(work, CHIME_FOREVER);
}

void group_moves_start(void)
{
	atomic_fetch_or_explicit(&movers, MOVES_ALLOWED, memory_order_relaxed);
}

/* Waits for those in progress, so that no more members come. */
void group_moves_stop(void)
{
	atomic_fetch_and_explicit(&movers, ~MOVES_ALLOWED, memory_order_relaxed);
	while (atomic_load_explicit(&movers, memory_order_acquire))
		sched_yield();
}
