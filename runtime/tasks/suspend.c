/* SPDX-License-Identifier: MIT */
#include "tasks/suspend.h"

#include "tasks/stop.h"

/* ---- Suspending ---- */

int suspend_run(struct callback *run, int64_t timeout)
{
	uint64_t state = task_state(run->slot);

	if (state & TASK_EXTRA && extra_repeats(slot_extra(run->slot)))
		return -EINVAL;
	if (!(state & TASK_HAS_HISTORY))
		history_init(run->slot);
	while (!task_suspend(run->slot, state))
		state = task_state(run->slot);
	run->suspends = true;
	run->retries = false;
	((struct run_context *)run)->resumes_at = timeout == CHIME_FOREVER ? timeout
						  : timeout > 0
							  ? pool_deadline(run->pool, timeout, false)
							  : suspend_due_now(run->pool);
	return 0;
}

static bool has_slack_or_jitter(struct slot *slot, uint64_t state)
{
	return state & TASK_EXTRA &&
	       (extra_get(slot_extra(slot), slack) > 0 || extra_get(slot_extra(slot), jitter));
}

/* It takes a new sequence number, or one chime_run() could go on running it for ever. */
struct snapshot suspend_next(const struct callback *run, struct snapshot seen)
{
	struct snapshot next = { as_rearmed(seen.state) &
					 ~(TASK_SPREAD | TASK_AT_ONCE | TASK_SEQUENCE),
				 ((const struct run_context *)run)->resumes_at };

	next.state |= timers_renumber(run->slot, run->id, seen.state);
	if (seen.state & TASK_RESUMED) {
		next.deadline = suspend_due_now(run->pool);
		return next;
	}
	if (seen.state & TASK_AGAIN)
		next.deadline = seen.deadline;
	/* Whoever asked it to stop may be waiting, and a jitter can be minutes long. */
	if (!(seen.state & TASK_STOP) && has_slack_or_jitter(run->slot, seen.state))
		next.state |= TASK_SPREAD;
	return next;
}

/* ---- Making it due ---- */

/* For a pending task. @next has its deadline and any TASK_STOP. A queued one frees no place. */
static bool move(struct chime_pool *pool, struct slot *slot, struct snapshot seen,
		 struct snapshot next)
{
	struct held_task task = held_task(slot, seen.state);
	struct counts *counts = &task.shard->counts;
	bool was_queued = seen.state & TASK_QUEUED;

	next.state |= timers_renumber(slot, task.id, seen.state);
	if (was_queued)
		split_count_add(&counts->added[KIND_TIMER], task.as_owner, 1);
	if (!task_resume(slot, &seen, next)) {
		if (was_queued)
			split_count_add(&counts->removed[KIND_TIMER], task.as_owner, 1);
		return false;
	}
	if (was_queued)
		end_count_removal(pool, &task, false);
	enqueue_removal(pool, task.shard, slot, task.state, seen.state);
	enqueue_timer(pool, task.shard, slot, next.deadline);
	wake_for_timer(pool, next.deadline);
	if (seen.state & TASK_WATCHED)
		help_notify(pool, slot, task.id);
	if (seen.state & TASK_STOP)
		pool_note_stopped(pool);
	return true;
}

/* One that is queued, has its turn or waits for one is due already. */
static bool is_between_runs(uint64_t state)
{
	return (state & (TASK_STAGE | TASK_SUSPENDED | TASK_QUEUED | TASK_TURN)) ==
	       (STAGE_PENDING | TASK_SUSPENDED);
}

static bool make_due(struct chime_pool *pool, struct slot *slot, struct snapshot seen,
		     uint64_t stop)
{
	return move(
		pool, slot, seen,
		(struct snapshot){ stop, time_min(task_due(slot, seen), suspend_due_now(pool)) });
}

/* The task may end, and its pool be destroyed, as soon as the swap is made. */
static bool resume_between_runs(struct chime_pool *pool, struct slot *slot, struct snapshot seen)
{
	bool resumed;

	in_flight_enter(&pool->in_flight);
	resumed = make_due(pool, slot, seen, 0);
	in_flight_leave(&pool->in_flight);
	return resumed;
}

int suspend_resume(struct chime_pool *pool, struct slot *slot, chime_id id)
{
	sanitizer_release(task_sync_key(slot, id));
	for (;;) {
		struct snapshot seen = task_read(slot);

		if (!state_holds(seen.state, id) || stage_of(seen.state) >= STAGE_ENDING)
			return -ENOENT;
		if (seen.state & TASK_GROUP)
			return -EINVAL;
		if (is_between_runs(seen.state) && !(seen.state & TASK_RESUMED)
			    ? resume_between_runs(pool, slot, seen)
			    : task_note_resume(slot, seen.state, 0))
			return 0;
	}
}

/* ---- In place of ending it ---- */

bool suspend_stop(struct chime_pool *pool, struct slot *slot, struct snapshot seen, bool drops)
{
	const chime_id id = slot_id(slot, seen.state);

	if (seen.state & TASK_STOP && !suspend_is_set_aside(seen))
		return task_state(slot) == seen.state;
	if (drops)
		history_note_drop(slot, seen.state);
	sanitizer_release(task_sync_key(slot, id));
	if (is_between_runs(seen.state) || suspend_is_set_aside(seen))
		return make_due(pool, slot, seen, TASK_STOP);
	if (!task_note_resume(slot, seen.state, TASK_STOP))
		return false;
	if (stage_of(seen.state) == STAGE_WAITING)
		gate_let_through(pool, slot, id);
	if (seen.state & TASK_WATCHED)
		help_notify(pool, slot, id);
	pool_note_stopped(pool);
	return true;
}

bool suspend_displace(struct chime_pool *pool, struct slot *slot, struct snapshot seen)
{
	history_note_drop(slot, seen.state);
	return move(pool, slot, seen, (struct snapshot){ TASK_STOP, suspend_due_now(pool) });
}

bool suspend_set_aside(struct chime_pool *pool, struct slot *slot, struct snapshot seen)
{
	if (!move(pool, slot, seen, (struct snapshot){ 0, CHIME_FOREVER }))
		return false;
	if (seen.state & TASK_QUEUED)
		admission_free_place(pool);
	return true;
}
