/* SPDX-License-Identifier: MIT */
/*
 * The way in for a task whose scheduling thread has more to do: call .decorate, or for a full queue
 * drop an older task, run this one or drop it. The task is published as STAGE_PREPARING, so its id
 * works meanwhile. Other threads can only leave it a flag or a deadline, which commit() acts on.
 */
#include "tasks/run.h"
#include "tasks/submit.h"

/* Returns TASK_DONE or zero, as the hook leaves it. */
static uint64_t decorate(struct chime_pool *pool, struct slot *slot, chime_id id,
			 const struct chime_task *task, struct completion *completion)
{
	struct callback callback = { .pool = pool, .slot = slot, .id = id, .kind = IN_HOOK };
	struct padded_task decorated = { .task = *task };

	callback_begin(&callback, (uintptr_t)pool->config.decorate);
	pool->config.decorate(pool->config.context, id, &decorated.task);
	callback_end(&callback);
	if (!decorated.task.run)
		decorated.task.run = task->run;
	return submit_fill_callbacks(slot, &decorated.task, completion) & TASK_DONE;
}

/* Zero if the task is to go on. */
static enum chime_state early_end(struct chime_pool *pool, struct slot *slot, uint64_t state,
				  enum decision decision)
{
	if (state & TASK_STOP || (state & TASK_MEMBER && member_is_stopped(slot)))
		return CHIME_CANCELLED;
	if (decision == DECISION_DROP || pool_mode(pool) & MODE_STOP)
		return CHIME_DROPPED;
	return (enum chime_state)0;
}

static enum stage next_stage(uint64_t state, enum decision decision)
{
	if (decision == DECISION_RUN_HERE)
		return STAGE_RUNNING;
	return state & TASK_QUEUED && state & TASK_LIMITED ? STAGE_WAITING : STAGE_PENDING;
}

/* A suspended task is stopped in place of an early @end. That or a resume makes it due now. */
static struct snapshot stop_early(struct chime_pool *pool, struct slot *slot, struct snapshot next,
				  enum chime_state end)
{
	if (end == CHIME_DROPPED)
		history_note_drop(slot, next.state);
	if (end)
		next.state |= TASK_STOP | TASK_RESUMED;
	if (next.state & TASK_RESUMED && !(next.state & TASK_QUEUED))
		next = (struct snapshot){ next.state & ~(TASK_SPREAD | TASK_AT_ONCE),
					  suspend_due_now(pool) };
	return next;
}

/* Leaves PREPARING, in which others may have cancelled, reset, resumed or released the task. */
static struct snapshot commit(struct chime_pool *pool, struct slot *slot, enum decision decision,
			      uint64_t done, int64_t *due)
{
	struct snapshot seen, next;
	enum stage stage;

	do {
		enum chime_state end;

		next = seen = task_read(slot);
		next.state = (seen.state & ~TASK_DONE) | done;
		end = early_end(pool, slot, seen.state, decision);
		stage = next_stage(seen.state, decision);
		if (seen.state & TASK_SUSPENDED)
			next = stop_early(pool, slot, next, end);
		*due = task_due(slot, next);
		if (end && !(seen.state & TASK_SUSPENDED)) {
			stage = STAGE_ENDING;
			next.deadline = outcome_pack((struct outcome){ .end = (uint8_t)end });
		}
	} while (!task_commit(slot, &seen, next, stage));
	return seen;
}

static void prepare(struct chime_pool *pool, struct submission *submission,
		    const struct chime_task *task, struct runner_record *record)
{
	struct held_task held = held_task(submission->slot, submission->fresh.state);
	enum decision decision = submission->admitted.decision;
	uint64_t done = held.state & TASK_DONE;
	struct snapshot seen;
	int64_t due;

	/* Pairs with group_set_flags(): a sweep sees the member, or early_end() sees the stop. */
	task_publish(held.slot, submission->fresh, STAGE_PREPARING);
	if (pool->config.decorate)
		done = decorate(pool, held.slot, held.id, task, submission->completion);
	seen = commit(pool, held.slot, decision, done, &due);
	held.state = seen.state;
	submission->stage = stage_of(seen.state);

	if (submission->stage == STAGE_ENDING) {
		end_count_removal(pool, &held, decision == DECISION_QUEUE);
		end_task_slowly(pool, &held,
				(struct ending){ .outcome = outcome_unpack(seen.deadline) });
	} else if (submission->stage == STAGE_RUNNING) {
		end_count_removal(pool, &held, false);
		run_claimed_slowly(record, held.slot, held.state);
	} else {
		submit_announce(pool, submission, held.id, due);
		if (seen.state & (TASK_MEMBER | TASK_WATCHED))
			member_committed(pool, held.slot, held.id);
		if (seen.state & TASK_STOP)
			pool_note_stopped(pool);
	}
}

static void end_victim(struct chime_pool *pool, struct held_task *victim)
{
	if (victim->slot)
		end_task_slowly(pool, victim, (struct ending){ .outcome.end = CHIME_DROPPED });
	victim->slot = NULL;
}

/* The victim is chosen after the link, so that none is dropped for a task its group refuses. */
chime_id submit_prepare(struct chime_pool *pool, struct submission submission,
			const struct chime_task *task, const struct link *link)
{
	struct admission_request *admitted = &submission.admitted;
	struct held_task victim = { 0 };
	struct runner_record *own = callback_record(pool), *borrowed = NULL;
	chime_id id = 0;

	if (link)
		member_unlock(pool, link);
	if (admitted->decision == DECISION_EVICT)
		id = admission_evict(pool, admitted, &victim);
	else if (admitted->decision == DECISION_RUN_HERE && !(own && record_is_at_work(own)))
		id = records_borrow(pool, &borrowed, false);
	if (id && link)
		member_unlink(pool, link);
	if (id)
		return id;

	id = submit_accept(pool, &submission, task->run);
	/* The hook may wait for the victim to end. */
	if (pool->config.decorate)
		end_victim(pool, &victim);
	if (borrowed)
		runner_begin_work(borrowed);
	prepare(pool, &submission, task, borrowed ? borrowed : own);
	if (borrowed) {
		runner_end_work(borrowed);
		records_vacate(borrowed);
	}
	end_victim(pool, &victim);
	return id;
}
