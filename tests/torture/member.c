/* SPDX-License-Identifier: MIT */
/* Makes tasks and groups at random, and checks what the call says. */
#include <stdio.h>
#include <string.h>

#include "groups.h"

#define RECENT_MEMBERS 4

struct member members[MAX_MEMBERS];

static atomic_int member_count;				   /* [any] may pass MAX_MEMBERS */
static _Atomic(struct member *) recent[2][RECENT_MEMBERS]; /* [any] released; tasks, and groups */

static void print_member(const struct member *member)
{
	const struct member *outer = member->outer;

	fprintf(stderr,
		"%s %td, id %" PRId64 ", in %td: kind %d, flags %#x, limit %d, gate %d, .done %d, "
		".done_on %d\n  %d of %d runs, %d dones, end %d, result %d, cancel asked %d, late "
		"%d\n",
		member->is_group ? "Group" : "Task", member - members, member_id(member),
		outer ? outer - members : -1, member->kind, member->spec.flags, member->max_running,
		member->has_gate, !!member->spec.done, !!member->spec.done_on, member->runs,
		member->planned, peek(member->dones), member->end, member->result,
		peek(member->cancel_asked), member->is_too_late);
}

/* Shows it, the groups that it is in, and its own members. */
void member_fail(const struct member *member, const char *where, const char *what)
{
	flockfile(stderr);
	for (const struct member *shown = member; shown; shown = shown->outer)
		print_member(shown);
	for (struct member *shown = peek(member->enlisted); shown; shown = peek(shown->next))
		print_member(shown);
	fail(NULL, "%s: %s", where, what);
}

int member_total(void)
{
	int count = peek(member_count);

	return count < MAX_MEMBERS ? count : MAX_MEMBERS;
}

void members_clear(void)
{
	memset(members, 0, member_total() * sizeof(members[0]));
	memset(recent, 0, sizeof(recent));
	poke(member_count, 0);
}

chime_id member_id(const struct member *member)
{
	return atomic_load_explicit(&member->id, memory_order_acquire);
}

struct member *member_recent(bool is_group)
{
	return atomic_load_explicit(&recent[is_group][below(RECENT_MEMBERS)], memory_order_acquire);
}

static struct member *member_new(struct member *outer)
{
	int index = bump(member_count);
	struct member *member;

	if (index >= MAX_MEMBERS)
		return NULL;
	member = &members[index];
	member->outer = outer;
	member->stays_near = !one_in(3);
	member->spec = (struct chime_task){ .arg = member,
					    .group = outer ? member_id(outer) : 0,
					    .flags = one_in(2) ? CHIME_KEEP : 0 };
	if (!outer || !outer->has_silent_members || one_in(2))
		member->spec.done = member_done;
	if (one_in(2))
		member->spec.done_on = outer ? outer->spec.done_on : group_home;
	return member;
}

/* Whether a call that has returned means that nothing can join it. */
static bool is_barred(const struct member *group)
{
	return group && (peek(group->is_cancelling) || peek(group->dones_begun));
}

static void check_refusal(const struct member *member, chime_id err)
{
	const struct chime_config *config = &this_round.config;
	const struct member *outer = member->outer;

	if (err == -ESHUTDOWN)
		expect(peek(this_round.shut), member);
	else if (err == -EAGAIN)
		expect((outer && outer->has_max_waiting) ||
			       (!member->is_group && (config->queue_capacity || config->max_tasks)),
		       member);
	else if (err == -ECANCELED)
		expect(outer && member_may_be_cancelled(member), member);
	else
		expect(err == -ENOENT && outer &&
			       (peek(outer->close_asked) || peek(this_round.shut) ||
				member_may_be_cancelled(member)),
		       member);
}

static struct member *publish(struct member *member, chime_id id, bool was_barred)
{
	atomic_store_explicit(&member->id, id, memory_order_release);
	poke(member->is_scheduled, true);
	if (id < 0) {
		check_refusal(member, id);
		return NULL;
	}
	expect(!was_barred, member);
	atomic_store_explicit(&recent[member->is_group][below(RECENT_MEMBERS)], member,
			      memory_order_release);
	return member;
}

static void pick_timing(struct member *task)
{
	struct chime_task *spec = &task->spec;

	task->planned = 1;
	if (task->kind == PERIODIC || task->kind == RETRYING || task->kind == SUSPENDER)
		task->planned += (int)below(4);
	if (task->kind == PERIODIC)
		spec->period = 1 + below(this_round.near);
	if (task->kind == REUSABLE)
		spec->flags |= CHIME_REUSABLE;
	if (task->kind == ONE_SHOT || task->kind == PERIODIC || task->kind == REUSABLE) {
		spec->flags |= CHIME_TIMER;
		spec->delay = one_in(4) ? FAR_OFF : below(this_round.near);
	}
	if (task->kind == SUSPENDER) {
		/* A second cancel would not bring it back from far off. */
		task->stays_near = true;
		spec->flags |= (one_in(2) ? CHIME_SUSPENDED : 0) | (one_in(2) ? CHIME_TIMER : 0);
	}
	poke(task->is_far, task->kind == REUSABLE || spec->delay == FAR_OFF);
}

/* These two return NULL if it was refused, or the round has had its fill. */
struct member *member_add_task(struct member *outer, enum kind kind)
{
	struct member *task = member_new(outer);
	bool was_barred = is_barred(outer);

	if (!task)
		return NULL;
	task->kind = kind;
	task->fails = kind == PERIODIC || one_in(5);
	task->spec.run = member_run;
	task->spec.rank = one_in(2) ? 0 : below(5) - 2;
	task->spec.priority = this_round.has_priorities ? (int32_t)below(2) : 0;
	pick_timing(task);
	return publish(task, chime_schedule(this_round.pool, &task->spec), was_barred);
}

void member_lower_timeout(struct member *group, int64_t delay)
{
	int64_t deadline = true_now() + delay, least = peek(group->least_timeout);

	while (deadline < least &&
	       !atomic_compare_exchange_weak_explicit(&group->least_timeout, &least, deadline,
						      memory_order_relaxed, memory_order_relaxed))
		continue;
}

void member_pick_limits(const struct member *group, struct chime_group *limits)
{
	limits->max_active = (int32_t)below(4);
	if (!limits->max_active || one_in(4)) {
		limits->interval = 1 + below(this_round.near / 4);
		limits->burst = (int32_t)below(4);
	}
	if (group->has_max_waiting)
		limits->max_waiting = (int32_t)below(5) + CHIME_ZERO;
}

bool member_may_wait_to_start(const struct member *member)
{
	while ((member = member->outer) && !member->has_gate)
		continue;
	return member;
}

struct member *member_add_group(struct member *outer, int64_t timeout)
{
	static const uint32_t policies[] = {
		0, 0, 0, CHIME_FAIL_FAST, CHIME_FIRST_WINS, CHIME_FAIL_FAST | CHIME_FIRST_WINS
	};
	static const int32_t limits[] = { 0, 0, 1, 1, 1, 2, 3 };
	struct member *group = member_new(outer);
	bool was_barred = is_barred(outer);
	struct chime_group spec;

	if (!group)
		return NULL;
	group->is_group = true;
	group->has_silent_members = one_in(4);
	group->max_running = PICK(limits);
	group->has_gate = one_in(4);
	group->has_max_waiting = group->has_gate && one_in(3);
	group->spec.flags |= PICK(policies);
	poke(group->least_timeout, CHIME_FOREVER);
	if (timeout)
		member_lower_timeout(group, timeout);
	spec = (struct chime_group){ .done = group->spec.done,
				     .arg = group,
				     .done_on = group->spec.done_on,
				     .group = group->spec.group,
				     .timeout = timeout,
				     .max_running = group->max_running,
				     .flags = group->spec.flags };
	if (group->has_gate)
		member_pick_limits(group, &spec);
	return publish(group, chime_group_open(this_round.pool, &spec), was_barred);
}

/* A call has said that it has ended. */
void member_seal(struct member *member)
{
	poke(member->is_sealed, true);
	expect(!peek(member->running), member);
	expect(member->runs >= 0, member);
	if (member->spec.done && !member->spec.done_on)
		expect(peek(member->dones) == 1 && member->end, member);
}
