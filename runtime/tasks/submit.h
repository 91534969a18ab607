/* SPDX-License-Identifier: MIT */
/*
 * The way in, for every task and group. It is one pipeline:
 *
 *   admit     takes a share of .max_tasks, and a place in the queue (tasks/admission.h)
 *   fill      takes a slot and writes the task into it, where no other thread can see it yet
 *   count in  from here on the pool cannot terminate, nor its last worker retire
 *   link      a member joins its group's list, and holds the group's lock over the next step
 *   publish   one write makes it pending; it can now be cancelled, or run
 *   announce  tells its shard, and wakes a runner if none would come in time
 *
 * A failure before it is published undoes the earlier steps, and calls nothing. The pipeline is
 * inline, so that the short forms of chime_schedule() lose the steps that they do not use.
 */
#pragma once

#include "tasks/suspend.h"

#define TIMER_FLAGS (CHIME_TIMER | CHIME_ABSOLUTE | CHIME_REUSABLE)

struct submission {
	struct shard *shard;
	bool as_owner;
	bool is_queued;
	struct admission_request admitted;
	struct completion *completion; /* the room taken in .done_on; or NULL */
	const struct opening *opens;   /* if it is no task, but this group */

	struct slot *slot;
	uint64_t before;       /* the slot's state */
	struct snapshot fresh; /* the task's, with no stage */
	enum stage stage;      /* that it is published in */
};

static inline bool task_is_timer(const struct chime_task *task)
{
	return task->delay || task->period || task->jitter || task->flags & TIMER_FLAGS;
}

static inline bool task_needs_extra(const struct chime_task *task)
{
	return task->period || task->jitter || task->flags & CHIME_REUSABLE ||
	       (task->slack && task_is_timer(task));
}

static inline enum kind submission_kind(const struct submission *submission)
{
	return submission->is_queued ? KIND_QUEUED : KIND_TIMER;
}

ALWAYS_INLINE struct submission submission_of(struct chime_pool *pool, struct shard *shard,
					      bool as_owner, const struct chime_task *task,
					      bool is_queued)
{
	struct submission submission = { .shard = shard,
					 .as_owner = as_owner,
					 .is_queued = is_queued,
					 .admitted.group_id = task->group,
					 .stage = STAGE_PENDING };

	if (is_queued)
		submission.admitted.decision = DECISION_QUEUE;
	else
		submission.fresh.deadline =
			pool_deadline(pool, task->delay, task->flags & CHIME_ABSOLUTE);
	return submission;
}

/* ---- Fill ---- */

/* For a non-owner, or an owner with no slot in hand. Zero or a negative errno. */
int submit_alloc(struct chime_pool *pool, struct shard *shard, bool as_owner, struct slot **slot);

ALWAYS_INLINE int submit_take_slot(struct chime_pool *pool, struct submission *submission)
{
	struct shard *shard = submission->shard;
	struct slot *slot;
	int err;

	if (submission->as_owner && shard->cache.count) {
		submission->slot = slot_cache_take(&shard->cache);
	} else if (likely(submission->as_owner && shard->slab.in_hand.bits)) {
		submission->slot = slab_alloc_as_owner(&shard->slab);
	} else {
		err = submit_alloc(pool, shard, submission->as_owner, &slot);
		if (unlikely(err))
			return err;
		submission->slot = slot;
	}
	return 0;
}

/* By value, so that the callers' tasks can stay out of memory. Returns the state's flags. */
uint64_t submit_fill_extra(struct chime_pool *pool, struct slot *slot, struct chime_task task,
			   uint32_t generation, uint64_t sequence);

/* Zero or -ENOMEM. */
int submit_fill_name(struct slot *slot, uint64_t state, const char *text);

/* For CHIME_MEASURE. */
void submit_note_arrival(struct slot *slot);

/* Writes the callbacks, and returns the state's flags that go with them. */
ALWAYS_INLINE uint64_t submit_fill_callbacks(struct slot *slot, const struct chime_task *task,
					     struct completion *completion)
{
	task_set(slot->run, task->run);
	task_set(slot->arg, task->arg);
	if (!task->done && !completion)
		return 0;
	slab_note_part(slot, PART_DONE);
	if (likely(!completion)) {
		task_set(slot_field(slot, done).call, task->done);
		return TASK_DONE;
	}
	completion->done = task->done;
	task_set(slot_field(slot, done).completion, completion);
	return TASK_DONE | TASK_DONE_ON;
}

/* Adds the task to the pending ones, and writes all of it but the state word and the deadline. */
ALWAYS_INLINE void submit_fill(struct chime_pool *pool, struct submission *submission,
			       const struct chime_task *task)
{
	struct counts *counts = &submission->shard->counts;
	struct slot *slot = submission->slot;
	uint64_t state = submit_fill_callbacks(slot, task, submission->completion), sequence, last;

	/* Writes go first: a read would map an untouched page only for the write to fault again. */
	atomic_signal_fence(memory_order_seq_cst);
	submission->before = task_state(slot);
	last = generation_of(submission->before);
	state |= ((likely(last) ? last : chunk_of(slot)->base_generation) + 1)
		 << TASK_GENERATION_SHIFT;

	/* Before the sequence number is taken, which begin_call() in runners/loop.c relies on. */
	if (submission->is_queued && (pool->is_bounded || store_is_fifo(&pool->store)))
		submission->fresh.deadline = atomic_fetch_add(&pool->store.arrivals, 1);
	split_count_add(&counts->added[submission_kind(submission)], submission->as_owner, 1);
	sequence = counts_sequence(counts);
	atomic_store_explicit(&slot_field(slot, sequence), (uint32_t)sequence,
			      memory_order_relaxed);
	state |= sequence_as_state(sequence);
	if (submission->is_queued) {
		queue_prepare(slot);
		state |= TASK_QUEUED;
	} else if (task->delay <= 0 && !submission->opens) {
		state |= TASK_AT_ONCE;
	}
	if (task->flags & CHIME_KEEP)
		state |= TASK_KEEP;
	if (task->flags & CHIME_SUSPENDED)
		state |= TASK_SUSPENDED;
	if (task->flags & CHIME_SUSPENDED || task_needs_extra(task))
		history_init(slot);
	if (task_needs_extra(task))
		state |= submit_fill_extra(pool, slot, *task, generation_of(state), sequence);
	else if (submission->is_queued && unlikely(pool->measures))
		submit_note_arrival(slot);
	submission->fresh.state = state;
	sanitizer_release(task_sync_key(slot, id_from(state, 0)));
	sanitizer_release(pool);
}

/* ---- Count in ---- */

int submit_start_worker(struct chime_pool *pool);

static inline bool submit_needs_worker(struct chime_pool *pool)
{
	return worker_set_is_below(&pool->workers, &pool->workers.floor);
}

/* A cached slot is counted in already, and stays so if this thread is the one to revoke it. */
ALWAYS_INLINE void submit_add_count(const struct submission *submission)
{
	/* Pairs with terminate_if_empty(), and with is_needed() in runners/worker.c. */
	if (!task_revoke(submission->slot, submission->before))
		atomic_fetch_add(&submission->shard->counts.in, 1);
	racy_point();
}

/* After an error the task is counted in all the same, and must be withdrawn. */
ALWAYS_INLINE int submit_count_in(struct chime_pool *pool, const struct submission *submission)
{
	submit_add_count(submission);
	if (unlikely(pool_mode(pool) & MODE_SHUT))
		return -ESHUTDOWN;
	if (unlikely(submit_needs_worker(pool)) &&
	    !(submission->admitted.started_worker && atomic_load(&pool->workers.count)))
		return submit_start_worker(pool);
	return 0;
}

/* Undoes the fill and the count. */
void submit_withdraw(struct chime_pool *pool, struct slot *slot, enum kind kind);

/* ---- Publish and announce ---- */

/* Returns the id. */
ALWAYS_INLINE chime_id submit_accept(struct chime_pool *pool, const struct submission *submission,
				     chime_fn run)
{
	struct stats *stats = shard_stats(submission->shard, submission->as_owner);
	chime_id id = id_from(submission->fresh.state, slot_number(submission->slot));

	stats_add(stats, submission->opens ? STAT_GROUPS_OPENED : STAT_ACCEPTED,
		  !submission->opens || submission->opens->group);
	if (submission->is_queued)
		stats_add(stats, STAT_ENQUEUED, 1);
	if (!submission->opens)
		PROBE4(schedule, pool, id, run,
		       submission->is_queued ? -1 : submission->fresh.deadline);
	return id;
}

/* @due is for a timer. */
ALWAYS_INLINE void submit_announce(struct chime_pool *pool, const struct submission *submission,
				   chime_id id, int64_t due)
{
	bool is_pending = submission->stage == STAGE_PENDING;

	if (is_pending && submission->is_queued)
		enqueue_task(pool, submission->shard, submission->slot);
	else if (is_pending)
		enqueue_timer(pool, submission->shard, submission->slot, due);
	shutdown_apply_if_shut(pool, submission->slot, id);
	if (is_pending && submission->is_queued)
		wake_for_queued(pool);
	else if (is_pending)
		wake_for_timer(pool, due);
	/* Pairs with admission_evict(), which may be waiting for a task to drop. */
	if (submission->is_queued && pool->is_bounded)
		pool_signal_room(pool);
}

/* In place of the last two steps, for .decorate or a full queue: see tasks/prepare.c. */
chime_id submit_prepare(struct chime_pool *pool, struct submission submission,
			const struct chime_task *task, const struct link *link);

/* A queued member asks for its turn at once, unless it may yet end before it is pending. */
ALWAYS_INLINE int submit_link(struct chime_pool *pool, struct submission *submission,
			      const struct chime_task *task, bool is_prepared, struct link *link)
{
	int err;

	*link = (struct link){ submission->slot,
			       submission->admitted.group,
			       task->group,
			       submission->opens,
			       submission->completion,
			       task->rank,
			       .id = submission->opens
					     ? slot_id(submission->slot, submission->fresh.state)
					     : 0,
			       .is_kept = task->flags & CHIME_KEEP,
			       .asks_to_start = submission->is_queued &&
						submission->admitted.decision != DECISION_EVICT &&
						submission->admitted.decision != DECISION_DROP,
			       .list.due = CHIME_FOREVER,
			       .asks_now = submission->is_queued && !is_prepared,
			       .runs_here = submission->admitted.decision == DECISION_RUN_HERE };
	err = member_link(pool, link);
	submission->fresh.state |= link->flags;
	if (link->waits)
		submission->stage = STAGE_WAITING;
	return err;
}

/* The steps from "count in" on. A cached slot skips that: publishing it keeps its count. */
ALWAYS_INLINE chime_id submit_filled(struct chime_pool *pool, struct submission *submission,
				     const struct chime_task *task, bool is_prepared)
{
	const bool is_linked = task->group || submission->opens;
	const bool is_cached = stage_of(submission->before) == STAGE_CACHED && !submission->opens &&
			       !is_prepared && likely(!submit_needs_worker(pool));
	int64_t due = task_due(submission->slot, submission->fresh);
	int err = is_cached ? 0 : submit_count_in(pool, submission);
	struct link link;
	chime_id id;

	if (task->name && !err)
		err = submit_fill_name(submission->slot, submission->fresh.state, task->name);
	if (is_linked && !err)
		err = submit_link(pool, submission, task, is_prepared, &link);
	if (unlikely(err) && is_cached)
		submit_add_count(submission);
	if (unlikely(err))
		return err;
	if (is_prepared)
		return submit_prepare(pool, *submission, task, is_linked ? &link : NULL);

	if (!is_cached || unlikely(!task_reuse(submission->slot, submission->before,
					       submission->fresh, submission->stage))) {
		/* If the slot has been revoked, a member's group has kept the pool open even so. */
		if (is_cached && is_linked)
			submit_add_count(submission);
		else if (is_cached && (err = submit_count_in(pool, submission)))
			return err;
		task_publish(submission->slot, submission->fresh, submission->stage);
	}
	id = submit_accept(pool, submission, task->run);
	if (task->group)
		member_unlock(pool, &link);
	submit_announce(pool, submission, id, due);
	return id;
}

/* For a task that has been admitted, or a group. Returns its id, or a negative errno. */
ALWAYS_INLINE chime_id submit_admitted(struct chime_pool *pool, struct submission *submission,
				       const struct chime_task *task, bool is_prepared)
{
	chime_id id = submit_take_slot(pool, submission);

	if (likely(!id)) {
		submit_fill(pool, submission, task);
		id = submit_filled(pool, submission, task, is_prepared);
		if (likely(id > 0))
			return id;
		submit_withdraw(pool, submission->slot, submission_kind(submission));
	}
	if (!submission->opens)
		admission_undo(pool, submission->admitted.decision);
	return id;
}

/*
 * The whole pipeline, for anything. @group is the slot that had the id .group a moment ago, or
 * NULL. With @opens, the task stands for that group's timeout.
 */
chime_id submit(struct chime_pool *pool, const struct chime_task *task, struct slot *group,
		const struct opening *opens);
