/* SPDX-License-Identifier: MIT */
/* What members check as they run and end: the limits, the turns, and that their groups live. */
#include "groups.h"

#define MAX_NESTING 3

/* The serial groups that one callback has entered, a bit for each level outwards. */
typedef uint64_t levels;

static _Thread_local bool is_worker;

static void check_groups_live(const struct member *member, bool is_handed_over)
{
	for (const struct member *group = member->outer; group; group = group->outer) {
		expect(!peek(group->dones_begun), member);
		expect(is_handed_over || !peek(group->is_sealed), member);
	}
}

static bool is_in_cancelled_group(const struct member *member)
{
	for (const struct member *group = member->outer; group; group = group->outer)
		if (peek(group->is_cancelling))
			return true;
	return false;
}

static void enlist(struct member *member)
{
	if (!member->outer || member->is_enlisted)
		return;
	member->is_enlisted = true;
	poke(member->next,
	     atomic_exchange_explicit(&member->outer->enlisted, member, memory_order_relaxed));
}

/* The thread that has the turn may call a .done from inside another callback. */
static levels enter_turns(const struct member *member)
{
	levels entered = 0, level = 1;

	for (struct member *group = member->outer; group; group = group->outer, level <<= 1) {
		const void *holder;

		if (group->max_running != 1)
			continue;
		holder = atomic_exchange_explicit(&group->holder, &nesting, memory_order_relaxed);
		expect(!holder || holder == &nesting, member);
		entered |= holder ? 0 : level;
		group->shared++;
	}
	return entered;
}

static void leave_turns(const struct member *member, levels entered)
{
	for (struct member *group = member->outer; group; group = group->outer, entered >>= 1) {
		if (group->max_running == 1)
			group->shared++;
		if (entered & 1)
			poke(group->holder, NULL);
	}
}

static void count_run_in(struct member *task)
{
	expect(bump(task->running) == 0, task);
	for (struct member *group = task->outer; group; group = group->outer)
		expect(bump(group->running) < group->max_running || !group->max_running, task);
}

static void count_run_out(struct member *member)
{
	for (; member; member = member->outer)
		atomic_fetch_sub_explicit(&member->running, 1, memory_order_relaxed);
}

static void act(void)
{
	if (one_in(4))
		dawdle();
	if (nesting >= MAX_NESTING || one_in(2))
		return;
	nesting++;
	group_move(false);
	nesting--;
}

/* ---- Stopping ------------------------------------------------------------ */

static void check_stop(const struct member *task)
{
	expect(peek(this_round.stopping) || member_may_be_cancelled(task), task);
}

static bool may_have_timed_out(const struct member *task)
{
	for (const struct member *group = task->outer; group; group = group->outer)
		if (peek(group->least_timeout) <= true_now())
			return true;
	return false;
}

static void check_stop_reason(struct member *task)
{
	bool is_cancelled = is_in_cancelled_group(task);
	int reason = chime_stop_reason();

	if (reason == -ETIMEDOUT)
		expect(may_have_timed_out(task), task);
	else if (reason == -ESHUTDOWN)
		expect(peek(this_round.stopping) ||
			       (task->spec.flags & CHIME_SUSPENDED && members_may_be_dropped()),
		       task);
	else if (reason)
		expect(reason == -ECANCELED && member_may_be_cancelled(task), task);
	else
		expect(!is_cancelled, task);
	expect(chime_time_left() || may_have_timed_out(task), task);
	expect(chime_self_group() == task->spec.group, task);
	task->is_too_late = reason == -ETIMEDOUT || is_cancelled;
}

static void on_stop(void *arg)
{
	struct member *task = arg;

	check_stop(task);
	expect(task->stops++ == 0, task);
	if (one_in(2))
		dawdle();
	expect(peek(task->is_hooked), task);
}

static void forget_hook(struct member *task)
{
	poke(task->is_hooked, false);
	task->stops = 0;
}

static void sleep_with_hook(struct member *task)
{
	bool was_asked = chime_stop_requested();

	poke(task->is_hooked, true);
	expect(chime_on_stop(on_stop, task) == 0, task);
	act();
	if (chime_sleep(below(100 * CHIME_US)))
		check_stop(task);
	if (one_in(2))
		return;
	expect(chime_on_stop(NULL, NULL) == 0, task);
	expect(task->stops || !was_asked, task);
	forget_hook(task);
}

/* ---- The callbacks ------------------------------------------------------- */

/* No two members have the same, so a group's says whose it took. */
static int result_of_run(struct member *task)
{
	int mark = 1000 + (int)(task - members);

	if (task->runs >= task->planned)
		return task->fails ? -mark : mark;
	/* Nobody moves a manual clock while its pool is being destroyed. */
	if (task->kind == SUSPENDER)
		expect(!chime_suspend(clock_is_manual() ? 0 : below(this_round.near)), task);
	if (task->kind != RETRYING)
		return mark;
	poke(task->is_reset, true);
	chime_reset(this_round.pool, chime_self(), below(this_round.near));
	return -mark;
}

int member_run(void *arg)
{
	struct member *task = arg;
	levels entered = enter_turns(task);
	int result;

	count_run_in(task);
	enlist(task);
	forget_hook(task);
	expect(!task->end, task);
	expect(++task->runs <= task->planned || peek(task->is_reset), task);
	if (task->kind == SLEEPER)
		sleep_with_hook(task);
	else if (is_worker && !nesting && !clock_is_manual() && one_in(6))
		group_move_fork_and_join();
	else
		act();
	if (one_in(4))
		check_stop_reason(task);
	result = task->result = result_of_run(task);
	expect(!peek(task->is_sealed), task);
	check_groups_live(task, false);
	count_run_out(task);
	leave_turns(task, entered);
	return result;
}

static void note_end(struct member *member, int end, int result)
{
	expect(bump(member->dones_begun) == 0, member);
	expect(!peek(member->running), member);
	enlist(member);
	forget_hook(member);
	member->end = end;
	if (member->is_group) {
		member->result = result;
		member->shared++;
		group_check_outcome(member);
	}
	expect(member->result == result, member);
}

void member_done(void *arg, chime_id id, enum chime_state end, int result)
{
	struct member *member = arg;
	bool is_handed_over = member->spec.done_on;
	levels entered = is_handed_over ? 0 : enter_turns(member);
	chime_id known = peek(member->id);

	expect(!known || known == id, member);
	note_end(member, end, result);
	act();
	check_groups_live(member, is_handed_over);
	if (!is_handed_over) {
		member->is_too_late |= is_in_cancelled_group(member);
		leave_turns(member, entered);
	}
	bump(member->dones);
}

void member_take_back(void *context, const struct chime_task *task)
{
	struct member *member = task->arg;

	(void)context;
	expect(!member->is_group && !task->group && !task->done_on, member);
	expect(task->done == member->spec.done, member);
	note_end(member, CHIME_DROPPED, member->result);
	check_groups_live(member, false);
	bump(member->dones);
}

void member_worker_start(void *context)
{
	(void)context;
	is_worker = true;
}

void member_decorate(void *context, chime_id id, struct chime_task *task)
{
	struct member *member = task->arg;

	(void)context;
	atomic_store_explicit(&member->id, id, memory_order_release);
	if (one_in(16))
		member_cancel(member, false);
	if (one_in(4))
		act();
	check_groups_live(member, false);
}
