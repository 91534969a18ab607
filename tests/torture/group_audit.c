/* SPDX-License-Identifier: MIT */
/* Whether tasks and groups have ended in ways that the calls on them allow. */
#include "groups.h"

/* What chime_group_next() has returned. Its id may not be known yet, so it is looked up later. */
static struct result {
	struct member *group;
	chime_id id;
} results[MAX_MEMBERS];		/* whoever took the index writes; [main] reads once all is idle */
static atomic_int result_count; /* [any] */
static int audited_count;	/* [main] */

static bool may_cancel_members(const struct member *group)
{
	return peek(group->cancel_asked) || peek(group->least_timeout) != CHIME_FOREVER ||
	       group->spec.flags & (CHIME_FAIL_FAST | CHIME_FIRST_WINS);
}

bool member_may_be_cancelled(const struct member *member)
{
	for (const struct member *group = member->outer; group; group = group->outer)
		if (may_cancel_members(group))
			return true;
	return peek(member->cancel_asked);
}

bool members_may_be_dropped(void)
{
	return peek(this_round.shut) || this_round.config.queue_capacity;
}

/* ---- A group's outcome --------------------------------------------------- */

struct ends {
	bool completed, failed, dropped;
	bool completed_so, failed_so; /* with the group's result, and in time to decide it */
};

static struct ends ends_of_members(const struct member *group)
{
	struct ends ends = { 0 };

	for (struct member *member = peek(group->enlisted); member; member = peek(member->next)) {
		bool timed_out =
			member->is_group && member->end == CHIME_CANCELLED && member->result;
		bool failed = member->end == CHIME_FAILED || timed_out;
		bool completed = member->end == CHIME_COMPLETED;
		bool is_same = member->result == group->result && !member->is_too_late;

		expect(!member->spec.done || peek(member->dones) == 1, member);
		ends.completed |= completed;
		ends.completed_so |= completed && is_same;
		ends.failed |= failed;
		ends.failed_so |= failed && is_same;
		ends.dropped |= member->end == CHIME_DROPPED;
	}
	return ends;
}

static bool group_has_won(const struct member *group)
{
	return group->spec.flags & CHIME_FIRST_WINS && group->end == CHIME_COMPLETED;
}

static bool group_may_have_failed_fast(const struct member *group)
{
	return group->spec.flags & CHIME_FAIL_FAST && group->end == CHIME_FAILED;
}

/* For one that nothing has stopped. */
static void check_plain_outcome(const struct member *group, struct ends ends)
{
	bool first_wins = group->spec.flags & CHIME_FIRST_WINS;

	expect(peek(group->close_asked) || peek(this_round.shut), group);
	expect(!first_wins || !ends.completed, group);
	if (group->end == CHIME_FAILED) {
		expect(ends.failed_so || group->has_silent_members ||
			       (first_wins && group->result == -ENOENT && !ends.failed &&
				!ends.dropped),
		       group);
		return;
	}
	expect(!ends.failed && !group->result, group);
	if (group->end == CHIME_DROPPED)
		expect(ends.dropped || peek(this_round.stopping) || group->has_silent_members,
		       group);
	else
		expect(group->end == CHIME_COMPLETED && !ends.dropped, group);
}

/* In its .done, which therefore reads what each of its members wrote. */
void group_check_outcome(const struct member *group)
{
	struct ends ends = ends_of_members(group);

	if (group_has_won(group)) {
		expect(ends.completed_so || group->has_silent_members, group);
	} else if (group_may_have_failed_fast(group) &&
		   (ends.failed || group->has_silent_members)) {
		expect(ends.failed_so || group->has_silent_members, group);
	} else if (group->end != CHIME_CANCELLED) {
		check_plain_outcome(group, ends);
	} else if (group->result) {
		expect(group->result == -ETIMEDOUT, group);
		/* The manual clock cannot be read at home, as its pool may have gone. */
		expect(peek(group->least_timeout) <=
			       (clock_is_manual() && group->spec.done_on ? FAR_OFF : true_now()),
		       group);
	} else {
		expect(member_may_be_cancelled(group), group);
	}
}

/* ---- Results ------------------------------------------------------------- */

void group_note_next(struct member *group, chime_id id)
{
	int index = bump(result_count);

	expect(index < MAX_MEMBERS, group);
	results[index] = (struct result){ group, id };
}

static void audit_result(const struct result *result)
{
	struct member *member = members;

	while (member_id(member) != result->id)
		expect(++member < members + member_total(), result->group);
	expect(member->outer == result->group && member->spec.flags & CHIME_KEEP, member);
	expect(bump(member->nexts) == 0, member);
}

static bool is_kept(const struct member *member)
{
	return member && member->spec.flags & CHIME_KEEP && !peek(member->is_released);
}

void group_audit_results(bool all_were_taken)
{
	while (audited_count < peek(result_count))
		audit_result(&results[audited_count++]);
	/* Only with the pool gone, as nothing orders a later storm's callbacks after this. */
	if (!this_round.pool)
		poke(result_count, audited_count = 0);
	for (struct member *member = members; member < members + member_total(); member++)
		if (all_were_taken && member_id(member) > 0 && is_kept(member) &&
		    is_kept(member->outer))
			expect(peek(member->nexts) == 1, member);
}

/* ---- Once both pools have gone ------------------------------------------- */

static void audit_task(const struct member *task)
{
	bool may_be_dropped = members_may_be_dropped();
	bool may_be_cancelled = peek(task->was_cancelled) || member_may_be_cancelled(task);

	expect(task->runs || may_be_dropped || may_be_cancelled, task);
	if (task->kind == SUSPENDER && (task->runs || task->spec.flags & CHIME_SUSPENDED))
		expect(task->runs >= task->planned, task);
	if (task->end == CHIME_CANCELLED)
		expect(may_be_cancelled, task);
	else if (task->end == CHIME_DROPPED)
		expect(may_be_dropped, task);
	else if (task->end)
		expect(task->runs && (task->end == CHIME_FAILED) == (task->result < 0), task);
}

static void audit_member(const struct member *member)
{
	bool was_decided = group_has_won(member) || group_may_have_failed_fast(member);

	expect(!member->spec.done || peek(member->dones) == 1, member);
	if (peek(member->was_cancelled) && member->end && !was_decided)
		expect(member->end == CHIME_CANCELLED, member);
	if (!member->is_group)
		audit_task(member);
}

static uint64_t sum_of(const uint64_t *buckets)
{
	uint64_t sum = 0;

	for (int i = 0; i < CHIME_LATENESS_BUCKETS; i++)
		sum += buckets[i];
	return sum;
}

/* @stats are from after the termination, or NULL. */
void group_audit(const struct chime_stats *stats)
{
	bool measures = this_round.config.flags & CHIME_MEASURE;
	uint64_t accepted = 0, runs = 0, queued_runs = 0;
	uint64_t unsure = 0; /* queued runs that a full queue may have made timers */

	for (struct member *member = members; member < members + member_total(); member++) {
		if (member_id(member) < 0) {
			expect(!member->runs && !member->end, member);
			continue;
		}
		audit_member(member);
		accepted += !member->is_group;
		runs += member->runs;
		queued_runs += member->runs && !(member->spec.flags & CHIME_TIMER);
		unsure +=
			(member->spec.flags & (CHIME_TIMER | CHIME_SUSPENDED)) == CHIME_SUSPENDED &&
			members_may_be_dropped();
	}
	if (!stats)
		return;
	check(!stats->groups && !stats->pending && !stats->running && !stats->queued, NULL);
	check_equal(stats->accepted, accepted, NULL);
	check_equal(stats->completed + stats->failed + stats->cancelled + stats->dropped, accepted,
		    NULL);
	check_equal(stats->runs, runs, NULL);
	check(sum_of(stats->lateness) - (runs - queued_runs) <= unsure, NULL);
	check_equal(sum_of(stats->ran), measures ? runs : 0, NULL);
	check_equal(sum_of(stats->waited), measures ? runs - sum_of(stats->lateness) : 0, NULL);
}
