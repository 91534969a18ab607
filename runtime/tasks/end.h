/* SPDX-License-Identifier: MIT */
/*
 * The end of a task. Exactly one thread ends each: the runner that has run it, or whoever "seizes"
 * it while it is pending, by the swap to STAGE_ENDING. That thread then calls end_task():
 *
 *   1. It counts the outcome, and frees the task's share of .max_tasks.
 *   2. It calls .done. A cancel gets -EBUSY meanwhile, since .arg is still in use.
 *   3. It finishes the task: one swap, after which a cancel gets -ENOENT and waiters return.
 *   4. It gives the slot back and counts the task out, after which the pool may terminate.
 *
 * The steps are inline, so that each hot path loses what it does not need.
 */
#pragma once

#include <errno.h>

#include "tasks/admission.h"
#include "tasks/done_on.h"
#include "tasks/members.h"
#include "tasks/shutdown.h"
#include "workers/wake.h"

/* A task that is in this thread's hands. */
struct held_task {
	struct slot *slot;
	struct shard *shard;
	chime_id id;
	uint64_t state; /* as it was last seen */
	bool as_owner;	/* of the shard */
	struct stats *stats;
};

/* Comes before the swap that takes the task, which then proves the shard right. */
ALWAYS_INLINE struct held_task held_task(struct slot *slot, uint64_t state)
{
	struct shard *shard = shard_of(slot);
	bool as_owner = shard_is_mine(shard);

	return (struct held_task){ slot,  shard,    id_from(state, slot_number(slot)),
				   state, as_owner, shard_stats(shard, as_owner) };
}

struct ending {
	struct outcome outcome;
	bool skips_done; /* chime_shutdown_now() has taken it back */
	bool has_turn;	 /* it was claimed in its turn, so no other member's callback overlaps it */
	uint64_t *out;	 /* where a batch counts it out for now; or NULL */
};

/* ---- The steps ---- */

ALWAYS_INLINE void end_count(struct chime_pool *pool, const struct held_task *task,
			     struct outcome outcome)
{
	if (unlikely(task->state & TASK_GROUP)) {
		stats_add(task->stats, STAT_GROUPS_ENDED, 1);
		sanitizer_release(task_sync_key(task->slot, task->id));
		return;
	}
	admission_free_task(pool);
	stats_add(task->stats, STAT_COMPLETED + outcome.end - CHIME_COMPLETED, 1);
}

ALWAYS_INLINE void end_call_done(struct chime_pool *pool, const struct held_task *task,
				 struct outcome outcome)
{
	struct callback callback = {
		.pool = pool, .slot = task->slot, .id = task->id, .kind = IN_DONE
	};
	union done *done = &slot_field(task->slot, done);
	void *arg = task_get(task->slot->arg);
	bool is_task = !(task->state & TASK_GROUP);

	runner_stay_busy(pool);
	if (unlikely(task->state & TASK_DONE_ON)) {
		callback_push(&callback);
		done_on_hand_over(task_get(done->completion), arg, task->id, outcome);
		callback_pop(&callback);
		return;
	}
	stats_add(task->stats, STAT_DONES_BEGUN, is_task);
	callback_begin(&callback, (uintptr_t)task_get(done->call));
	task_get(done->call)(arg, task->id, outcome.end, outcome.result);
	callback_end(&callback);
	stats_add(task->stats, STAT_DONES_ENDED, is_task);
}

/* Makes the task ended, for all to see. Fails if its state is out of date. */
ALWAYS_INLINE bool end_try_finish(struct chime_pool *pool, struct held_task *task,
				  struct outcome outcome)
{
	struct slot_cache *cache = &task->shard->cache;
	uint64_t before = task->state;

	if (likely(task->as_owner && task_leaves_slot_free(before) && slot_cache_has_room(cache) &&
		   !chunk_is_sparse(task->slot))) {
		slot_cache_offer(cache, task->slot);
		if (unlikely(!task_finish(task->slot, &task->state, true)))
			return false;
		slot_cache_keep(cache);
	} else if (before & TASK_KEEP ? !task_finish_kept(task->slot, &task->state, outcome)
				      : !task_finish(task->slot, &task->state, false)) {
		return false;
	}
	if (unlikely(before & TASK_WAITED))
		channel_signal(pool_task_channel(pool, task->id));
	return true;
}

/* After end_try_finish() has failed. Returns the new state. */
uint64_t end_finish_again(struct chime_pool *pool, struct slot *slot, struct outcome outcome);

ALWAYS_INLINE void end_finish(struct chime_pool *pool, struct held_task *task,
			      struct outcome outcome)
{
	runner_become_free(pool);
	/* A stale pointer would hide a leak. */
	if (sanitizer_finds_leaks())
		task_set(task->slot->arg, NULL);
	if (unlikely(!end_try_finish(pool, task, outcome)))
		task->state = end_finish_again(pool, task->slot, outcome);
}

/* The last that is done for a task. The pool may close from here on. */
static inline void end_count_out(struct chime_pool *pool, struct shard *shard, uint64_t count)
{
	racy_point();
	atomic_fetch_add(&shard->counts.out, count);
	terminate_note_leaving(pool);
}

ALWAYS_INLINE void end_return_slot(struct chime_pool *pool, const struct held_task *task,
				   uint64_t *out)
{
	if (stage_of(task->state) == STAGE_CACHED) {
		terminate_note_caching(pool, task->shard);
		return;
	}
	if (state_is_free(task->state)) {
		if (task->as_owner && unlikely(chunk_is_sparse(task->slot)))
			shard_flush_cache(task->shard);
		slab_free(task->slot, task->state);
	}
	if (out)
		++*out;
	else
		end_count_out(pool, task->shard, 1);
}

/*
 * For a task or a group that has been seized, or has just run and has no .done. Returns false if
 * its .done has been left to the thread that has its serial group's turn.
 */
ALWAYS_INLINE bool end_task(struct chime_pool *pool, struct held_task *task, struct ending ending)
{
	end_count(pool, task, ending.outcome);
	/* Copies, so that the hot paths can keep both out of memory. */
	if (task->state & TASK_MEMBER)
		return member_end(pool,
				  &(struct held_task){ task->slot, task->shard, task->id,
						       task->state, task->as_owner, task->stats },
				  &(struct ending){ ending.outcome, ending.skips_done,
						    ending.has_turn, NULL });
	if (task->state & TASK_DONE && !ending.skips_done)
		end_call_done(pool, task, ending.outcome);
	end_finish(pool, task, ending.outcome);
	end_return_slot(pool, task, ending.out);
	return true;
}

/* The same code, out of line. */
bool end_task_slowly(struct chime_pool *pool, struct held_task *task, struct ending ending);

/* ---- Taking a pending task from its shard ---- */

/* For a task that stops being pending, or never will be, and that no runner claims. */
ALWAYS_INLINE void end_count_removal(struct chime_pool *pool, const struct held_task *task,
				     bool frees_place)
{
	bool is_queued = task->state & TASK_QUEUED;

	if (is_queued)
		stats_add(task->stats, STAT_DEQUEUED, 1);
	if (is_queued && frees_place && task->state & TASK_LIMITED &&
	    gate_has_removed(pool, task->slot))
		return;
	counts_remove(&task->shard->counts, task->state, task->as_owner);
	if (is_queued && frees_place)
		admission_free_place(pool);
}

/* How a pending task ends, with the result of its last run if it has had one. */
static inline struct outcome end_outcome(struct slot *slot, uint64_t state, enum chime_state end)
{
	struct outcome outcome = { .end = (uint8_t)end };

	if (state & TASK_HAS_HISTORY) {
		outcome.result = extra_get(slot_history(slot), result);
		outcome.ran = extra_get(slot_history(slot), runs);
	}
	return outcome;
}

/* Follows a swap that took a pending task from its shard, from its .state to @state. */
ALWAYS_INLINE void end_note_taken(struct chime_pool *pool, struct held_task *task, uint64_t state,
				  bool frees_place)
{
	enqueue_removal(pool, task->shard, task->slot, task->state, state);
	task->state = state;
	end_count_removal(pool, task, frees_place);
}

/* Takes a pending task, for end_task(). Fails if its state is out of date. */
ALWAYS_INLINE bool end_seize(struct chime_pool *pool, struct held_task *task, int64_t deadline,
			     struct outcome outcome, bool frees_place)
{
	struct snapshot seen = { task->state, deadline };

	if (unlikely(!task_seize(task->slot, &seen, outcome)))
		return false;
	end_note_taken(pool, task, seen.state, frees_place);
	return true;
}

/* ---- Cancelling ---- */

/* Says that the state was out of date, and must be read again. No public call returns it. */
#define AGAIN 1

/* With no .done to call and no outcome to keep, a task goes from PENDING to GONE in one swap. */
ALWAYS_INLINE bool end_cancel_quietly(struct chime_pool *pool, struct held_task *task)
{
	const struct outcome outcome = { .end = CHIME_CANCELLED };
	struct held_task finished = *task;

	if (unlikely(!end_try_finish(pool, &finished, outcome)))
		return false;
	end_count(pool, task, outcome);
	end_note_taken(pool, task, finished.state, true);
	return true;
}

/* For a task that was seen pending. Returns AGAIN, or as chime_cancel() does. */
ALWAYS_INLINE int cancel_pending(struct chime_pool *pool, struct held_task *task)
{
	struct ending ending = { .outcome = end_outcome(task->slot, task->state, CHIME_CANCELLED) };

	if (!(task->state & (TASK_DONE | TASK_KEEP | TASK_MEMBER)) && !sanitizer_finds_leaks()) {
		if (unlikely(!end_cancel_quietly(pool, task)))
			return AGAIN;
		end_return_slot(pool, task, NULL);
		return 0;
	}
	if (!end_seize(pool, task, task_read(task->slot).deadline, ending.outcome, true))
		return AGAIN;
	return end_task(pool, task, ending) ? 0 : -EBUSY;
}

/* Returns as chime_cancel() does. Without @stops_runs, a task that is not pending is left alone. */
int cancel_task(struct chime_pool *pool, struct slot *slot, chime_id id, bool stops_runs);
