/* SPDX-License-Identifier: MIT */
/*
 * Suspended tasks. One is a timer, due at its timeout, that a resume or a first request to stop
 * makes due at once. Nobody ever seizes it: whatever would cancel or drop it asks it to stop.
 *
 * No resume is lost, since each is one swap of the state word. During a run it sets TASK_RESUMED,
 * which makes the run's own swap to PENDING fail and go round again. Between runs it moves the
 * deadline too, and the flag keeps a reset from moving it back. The claim clears it.
 * tests/model/suspend.pml is the model.
 */
#pragma once

#include "tasks/end.h"

/* Begins the history of a task in this thread's hands. */
static inline void history_init(struct slot *slot)
{
	slab_note_part(slot, PART_HISTORY);
	extra_set(slot_history(slot), runs, 0);
	extra_set(slot_history(slot), result, 0);
	extra_set(slot_history(slot), dropped, 0);
}

/* Comes before the swap that stops it. */
static inline void history_note_drop(struct slot *slot, uint64_t state)
{
	if (!(state & TASK_STOP))
		extra_set(slot_history(slot), dropped, generation_of(state));
}

/* A deadline that has come even for a sleeper, which makes use of the pool's slack. */
static inline int64_t suspend_due_now(struct chime_pool *pool)
{
	return time_max(time_min(pool_recent_time(pool), TIME_LAST) - pool->oversleep, 0);
}

/* chime_suspend() and chime_resume(). */
int suspend_run(struct callback *run, int64_t timeout);
int suspend_resume(struct chime_pool *pool, struct slot *slot, chime_id id);

/* What a task that is @seen at the end of its run becomes, if that run suspends. */
struct snapshot suspend_next(const struct callback *run, struct snapshot seen);

/* These three are for a suspended task that was @seen pending, and fail if that is out of date. */

/* In place of a cancel, or of a drop. */
bool suspend_stop(struct chime_pool *pool, struct slot *slot, struct snapshot seen, bool drops);

/* In place of dropping it from a full queue. Its place is left to the caller. */
bool suspend_displace(struct chime_pool *pool, struct slot *slot, struct snapshot seen);

/* Parks it, out of the way of the tasks that are being taken back, until suspend_stop(). */
bool suspend_set_aside(struct chime_pool *pool, struct slot *slot, struct snapshot seen);

/* Only suspend_set_aside() leaves a task resumed and not due. */
static inline bool suspend_is_set_aside(struct snapshot seen)
{
	return seen.state & TASK_RESUMED && stage_of(seen.state) == STAGE_PENDING &&
	       seen.deadline == CHIME_FOREVER;
}
