/* SPDX-License-Identifier: MIT */
/*
 * A new task's way in: a slot, its fields, a place in the counts, and the swap that makes it
 * pending. All of it is inline, so that the short forms of chime_schedule() lose what they do not
 * use.
 */
#ifndef CHIME_TASKS_SUBMIT_H
#define CHIME_TASKS_SUBMIT_H

#include "sys/base.h"
#include "tasks/end.h"
#include "tasks/shutdown.h"

#pragma GCC visibility push(hidden)

#define TIMER_FLAGS (CHIME_TIMER | CHIME_ABSOLUTE | CHIME_REUSABLE)

struct submission {
	struct shard *shard;
	bool as_owner;
	bool is_queued;
	bool is_numbered; /* as it arrives, even if the pool keeps no order across threads */
	struct completion *completion; /* the room taken in .done_on; or NULL */
	struct slot *group;	       /* that had the id .group a moment ago; or NULL */
	struct slot *slot;
	uint64_t before;       /* the slot's state */
	struct snapshot fresh; /* the task's */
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

ALWAYS_INLINE struct submission submission_of(struct chime_pool *pool, struct shard *shard,
					      bool as_owner, const struct chime_task *task)
{
	struct submission submission = { .shard = shard,
					 .as_owner = as_owner,
					 .is_queued = !task_is_timer(task) };

	if (!submission.is_queued)
		submission.fresh.deadline =
			pool_deadline(pool, task->delay, task->flags & CHIME_ABSOLUTE);
	return submission;
}

/* For a guest, or an owner with no slot in hand. Returns a negative errno, or 0 and the slot. */
int submit_alloc(struct chime_pool *pool, struct shard *shard, bool as_owner, struct slot **slot);

ALWAYS_INLINE int submit_take_slot(struct chime_pool *pool, struct submission *submission)
{
	struct shard *shard = submission->shard;
	struct slot *slot;
	int err;

	if (submission->as_owner && shard->cache.count) {
		submission->slot = slot_cache_take(&shard->cache);
	} else if (likely(submission->as_owner && shard->slab.batch.bits)) {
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

static inline enum kind submission_kind(const struct submission *submission)
{
	return submission->is_queued ? KIND_QUEUED : KIND_TIMER;
}

/* Comes before the task takes its sequence number, which begin_turn() relies on. */
static inline int64_t submit_number_arrival(struct chime_pool *pool)
{
	return atomic_fetch_add(&pool->store.arrivals, 1);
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
	state |= ((likely(last) ? last : chunk_of(slot)->floor) + 1) << TASK_GENERATION_SHIFT;

	if (submission->is_queued && (submission->is_numbered || store_is_fifo(&pool->store)))
		submission->fresh.deadline = submit_number_arrival(pool);
	split_count_add(&counts->added[submission_kind(submission)], submission->as_owner, 1);
	sequence = counts_sequence(counts);
	atomic_store_explicit(&slot_field(slot, sequence), (uint32_t)sequence,
			      memory_order_relaxed);
	state |= sequence_as_state(sequence);
	if (submission->is_queued) {
		queue_prepare(slot);
		state |= TASK_QUEUED;
	} else if (task->delay <= 0) {
		state |= TASK_AT_ONCE;
	}
	if (task->flags & CHIME_KEEP)
		state |= TASK_KEEP;
	if (task_needs_extra(task))
		state |= submit_fill_extra(pool, slot, *task, generation_of(state), sequence);
	submission->fresh.state = state;
	sanitizer_release(task_sync_key(slot, id_from(state, 0)));
	sanitizer_release(pool);
}

/* Refuses a task that has been filled and counted in, and gives its slot back. Returns @err. */
int submit_withdraw(struct chime_pool *pool, struct slot *slot, enum kind kind, int err);

int submit_start_worker(struct chime_pool *pool);

static inline bool submit_needs_worker(struct chime_pool *pool)
{
	return worker_set_is_below(&pool->workers, &pool->workers.floor);
}

/* From here on the pool cannot terminate, nor its last worker retire, until the task has left. */
ALWAYS_INLINE int submit_count_in(struct chime_pool *pool, const struct submission *submission,
				  bool started_worker)
{
	int err = 0;

	/* Pairs with terminate_if_empty(), and with is_needed() in runners/worker.c. */
	if (!task_revoke(submission->slot, submission->before))
		atomic_fetch_add(&submission->shard->counts.in, 1);
	racy_point();
	if (unlikely(pool_mode(pool) & MODE_SHUT))
		err = -ESHUTDOWN;
	else if (unlikely(submit_needs_worker(pool)) &&
		 !(started_worker && atomic_load(&pool->workers.count)))
		err = submit_start_worker(pool);
	return unlikely(err)
		       ? submit_withdraw(pool, submission->slot, submission_kind(submission), err)
		       : 0;
}

/* Returns the task's id. */
ALWAYS_INLINE chime_id submit_accept(struct chime_pool *pool, const struct submission *submission,
				     chime_fn run)
{
	struct stats *stats = shard_stats(submission->shard, submission->as_owner);
	chime_id id = id_from(submission->fresh.state, slot_number(submission->slot));

	stats_add(stats, STAT_ACCEPTED, 1);
	if (submission->is_queued)
		stats_add(stats, STAT_ENQUEUED, 1);
	PROBE4(schedule, pool, id, run, submission->is_queued ? -1 : submission->fresh.deadline);
	return id;
}

/* Follows the swap to pending. @due is for a timer. */
ALWAYS_INLINE void submit_enqueue(struct chime_pool *pool, const struct submission *submission,
				  chime_id id, int64_t due)
{
	if (submission->is_queued)
		enqueue_task(pool, submission->shard, submission->slot);
	else
		enqueue_timer(pool, submission->shard, submission->slot, due);
	shutdown_apply_if_shut(pool, submission->slot, id);
	if (submission->is_queued)
		wake_for_queued(pool);
	else
		wake_for_timer(pool, due);
}

/* A cached slot is counted in already, which has kept the pool open and a worker in it. */
static inline bool submit_may_reuse(struct chime_pool *pool, const struct submission *submission)
{
	return stage_of(submission->before) == STAGE_CACHED && likely(!submit_needs_worker(pool));
}

/*
 * For a pool with no limits and no .decorate, not yet shut down. Returns an id or a negative errno.
 */
ALWAYS_INLINE chime_id submit_plain(struct chime_pool *pool, struct submission *submission,
				    const struct chime_task *task)
{
	int err = submit_take_slot(pool, submission);
	int64_t due;
	chime_id id;

	if (unlikely(err))
		return err;
	submit_fill(pool, submission, task);
	due = task_due(submission->slot, submission->fresh);
	if (!submit_may_reuse(pool, submission) ||
	    unlikely(!task_reuse(submission->slot, submission->before, submission->fresh))) {
		err = submit_count_in(pool, submission, false);
		if (unlikely(err))
			return err;
		task_publish(submission->slot, submission->fresh);
	}
	id = submit_accept(pool, submission, task->run);
	submit_enqueue(pool, submission, id, due);
	return id;
}

/* A new task's way into a pool that has limits or a .decorate hook. */

/* Returns the task's id, or a negative errno. */
chime_id submit_limited(struct chime_pool *pool, struct submission submission,
			const struct chime_task *task);

#pragma GCC visibility pop

#endif /* CHIME_TASKS_SUBMIT_H */
