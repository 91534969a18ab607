/* SPDX-License-Identifier: MIT */
#include "tasks/submit.h"

chime_id submit(struct chime_pool *pool, const struct chime_task *task, struct slot *group,
		const struct opening *opens)
{
	struct shard *shard = store_shard_for_caller(&pool->store, task->priority);
	struct submission submission;
	chime_id id = 0;

	if (unlikely(!shard))
		return -ENOMEM;
	submission = submission_of(pool, shard, shard_is_mine(shard), task, !task_is_timer(task));
	submission.admitted.group = group;
	submission.opens = opens;
	if (task->done_on && (id = done_on_reserve(task->done_on, &submission.completion)))
		return id;
	if (!opens && unlikely(!admission_try(pool, submission.is_queued))) {
		struct admission_request request = submission.admitted;

		id = admission_decide(pool, submission.is_queued, &request);
		submission.admitted = request;
		/* It gets no place, and cannot be dropped. */
		if (request.decision == DECISION_DROP && task->flags & CHIME_SUSPENDED)
			submission.is_queued = false;
	}
	if (likely(!id))
		id = submit_admitted(pool, &submission, task,
				     !opens && (pool->config.decorate ||
						submission.admitted.decision > DECISION_QUEUE));
	if (unlikely(id < 0) && submission.completion)
		done_on_release(submission.completion);
	return id;
}

/* ---- The slow parts of the steps ---- */

int submit_alloc(struct chime_pool *pool, struct shard *shard, bool as_owner, struct slot **slot)
{
	int64_t lead = refill_look_ahead(shard);
	int err = as_owner ? slab_refill(shard) : slab_alloc_as_non_owner(shard, slot);

	if (err)
		return err;
	if (as_owner)
		*slot = slab_alloc_as_owner(&shard->slab);
	if (refill_look_ahead(shard) > lead)
		enqueue_plan_refill(pool, shard);
	return 0;
}

uint64_t submit_fill_extra(struct chime_pool *pool, struct slot *slot, struct chime_task task,
			   uint32_t generation, uint64_t sequence)
{
	uint32_t seed = pool->seed + ((uint32_t)sequence << 8) + slot_number(slot) * 0x9e3779b1U;

	if (pool->is_manual) {
		task.slack = -task.slack;
		seed = task.jitter ? atomic_fetch_add(&pool->manual.seeds, 1) : 0;
	}
	slab_note_part(slot, PART_EXTRA);
	extra_init(slot_extra(slot), &task, generation, seed);
	return task.slack > 0 || task.jitter ? TASK_EXTRA | TASK_SPREAD : TASK_EXTRA;
}

/* A refused task leaves its generation to the slot's next, so submit_withdraw() undoes this. */
int submit_fill_name(struct slot *slot, uint64_t state, const char *text)
{
	struct name *names;

	if (!slab_note_side(slot, SIDE_NAMES))
		return -ENOMEM;
	names = atomic_load(&chunk_of(slot)->sides[SIDE_NAMES]);
	/* In the reverse of the order in which slot_name() reads them. */
	task_set(names[slot_offset(slot)].generation, generation_of(state));
	task_set(names[slot_offset(slot)].text, text);
	return 0;
}

void submit_note_arrival(struct slot *slot)
{
	slab_note_part(slot, PART_EXTRA);
	extra_set(slot_extra(slot), queued_at, clock_read(CLOCK_MONOTONIC));
}

/* If none can start, one that exists will do: the last cannot retire now. */
int submit_start_worker(struct chime_pool *pool)
{
	int result = worker_set_start(&pool->workers, &pool->workers.floor, false);

	return result >= 0 || worker_set_size(&pool->workers) ? 0 : result;
}

void submit_withdraw(struct chime_pool *pool, struct slot *slot, enum kind kind)
{
	struct shard *shard = shard_of(slot);

	split_count_add(&shard->counts.removed[kind], false, 1);
	task_set(slot->arg, NULL);
	if (atomic_load(&chunk_of(slot)->parts) & PART_NAMES)
		submit_fill_name(slot, 0, NULL);
	slab_free(slot, task_state(slot));
	end_count_out(pool, shard, 1);
}
