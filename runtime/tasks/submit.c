/* SPDX-License-Identifier: MIT */
#include "tasks/submit.h"

#include "shards/timers.h"
#include "tasks/admission.h"
#include "tasks/run.h"

int submit_alloc(struct chime_pool *pool, struct shard *shard, bool as_owner, struct slot **slot)
{
	int64_t lead = refill_lead(shard);
	int err = as_owner ? slab_refill(shard) : slab_alloc_as_guest(shard, slot);

	if (err)
		return err;
	if (as_owner)
		*slot = slab_alloc_as_owner(&shard->slab);
	if (refill_lead(shard) > lead)
		enqueue_plan_refill(pool, shard);
	return 0;
}

int submit_withdraw(struct chime_pool *pool, struct slot *slot, enum kind kind, int err)
{
	struct shard *shard = shard_of(slot);

	split_count_add(&shard->counts.removed[kind], false, 1);
	task_set(slot->arg, NULL);
	slab_free(slot, task_state(slot));
	end_count_out(pool, shard, 1);
	return err;
}

/* If none can start, one that exists will do: the last cannot retire now. */
int submit_start_worker(struct chime_pool *pool)
{
	int result = worker_set_start(&pool->workers, &pool->workers.floor, false);

	if (result > 0)
		eventcount_signal(&pool->admission.room);
	return result >= 0 || worker_set_size(&pool->workers) ? 0 : result;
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

/* Returns TASK_DONE or zero, as the hook leaves it. */
static uint64_t decorate(struct chime_pool *pool, struct slot *slot, chime_id id,
			 const struct chime_task *task, struct completion *completion)
{
	struct callback callback = { .pool = pool, .slot = slot, .id = id };
	struct padded_task decorated = { .task = *task };

	callback_push(&callback);
	pool->config.decorate(pool->config.context, id, &decorated.task);
	callback_pop(&callback);
	if (!decorated.task.run)
		decorated.task.run = task->run;
	return submit_fill_callbacks(slot, &decorated.task, completion) & TASK_DONE;
}

/* Zero if the task is to go on. */
static enum chime_state early_end(struct chime_pool *pool, struct slot *slot, uint64_t state,
				  enum decision decision)
{
	if (state & TASK_STOP || (state & TASK_MEMBER && pool->groups->is_cancelled(slot)))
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

/* Leaves PREPARING, in which others may have cancelled, reset or released the task. */
static struct snapshot commit(struct chime_pool *pool, struct slot *slot, enum decision decision,
			      uint64_t done, int64_t *due)
{
	struct outcome early = { 0 };
	struct snapshot seen;

	do {
		seen = task_read(slot);
		*due = task_due(slot, seen);
		early.end = (uint8_t)early_end(pool, slot, seen.state, decision);
	} while (!task_commit(slot, &seen, done,
			      early.end ? STAGE_ENDING : next_stage(seen.state, decision), early));
	return seen;
}

static void run_here(struct chime_pool *pool, struct held_task task)
{
	activity_begin(pool);
	end_count_removal(pool, &task, false);
	run_checked((struct run){ .pool = pool, .task = task }, -1);
	activity_finish(pool);
}

/* For the tasks that can do something else than become pending at once. */
static void prepare(struct chime_pool *pool, const struct submission *submission,
		    const struct chime_task *task, enum decision decision)
{
	struct held_task held = held_task(submission->slot, submission->fresh.state);
	uint64_t done = held.state & TASK_DONE;
	struct snapshot seen;
	int64_t due;

	task_prepare(held.slot, submission->fresh);
	/* Pairs with group_sweep(): it sees the member, or early_end() sees the group cancelled. */
	if (submission->group)
		atomic_thread_fence(memory_order_seq_cst);
	if (pool->config.decorate)
		done = decorate(pool, held.slot, held.id, task, submission->completion);
	seen = commit(pool, held.slot, decision, done, &due);
	held.state = seen.state;
	if (stage_of(seen.state) == STAGE_ENDING) {
		end_count_removal(pool, &held, decision == DECISION_QUEUE);
		end_task_slowly(pool, &held,
				(struct ending){ .outcome = outcome_unpack(seen.deadline) });
	} else if (decision == DECISION_RUN_HERE) {
		run_here(pool, held);
	} else {
		if (stage_of(seen.state) == STAGE_PENDING)
			submit_enqueue(pool, submission, held.id, due);
		else
			shutdown_apply_if_shut(pool, held.slot, held.id);
		if (seen.state & (TASK_MEMBER | TASK_WATCHED))
			pool->groups->committed(pool, held.slot, held.id);
	}
}

static void publish(struct chime_pool *pool, const struct submission *submission, chime_id id)
{
	int64_t due = task_due(submission->slot, submission->fresh);

	task_publish(submission->slot, submission->fresh);
	submit_enqueue(pool, submission, id, due);
}

static bool needs_preparing(struct chime_pool *pool, const struct submission *submission,
			    enum decision decision)
{
	return pool->config.decorate || submission->group || decision == DECISION_RUN_HERE ||
	       decision == DECISION_DROP;
}

static int take_slot(struct chime_pool *pool, struct submission *submission,
		     const struct chime_task *task, const struct admission_request *request)
{
	int err = submit_take_slot(pool, submission);

	if (err)
		return err;
	submit_fill(pool, submission, task);
	if (submission->is_queued && pool->config.flags & CHIME_MEASURE) {
		slab_note_part(submission->slot, PART_EXTRA);
		extra_set(slot_extra(submission->slot), queued_at, clock_read(CLOCK_MONOTONIC));
	}
	return submit_count_in(pool, submission, request->started_worker);
}

/* The victim is chosen last, so that none is dropped for a task that is then refused. */
static int take_places(struct chime_pool *pool, struct submission *submission,
		       const struct chime_task *task, struct admission_request *request,
		       struct held_task *victim)
{
	bool runs_here = request->decision == DECISION_RUN_HERE;
	int err = submission->group ? pool->groups->join(pool, submission, task, runs_here) : 0;

	if (err || request->decision != DECISION_EVICT || evict_for_place(pool, request, victim))
		return err;
	if (submission->group)
		pool->groups->unjoin(pool, submission);
	return -EAGAIN;
}

static int get_in(struct chime_pool *pool, struct submission *submission,
		  const struct chime_task *task, struct admission_request *request,
		  struct held_task *victim)
{
	int err = admission_admit(pool, submission->is_queued, request);

	if (err)
		return err;
	err = take_slot(pool, submission, task, request);
	if (!err && (err = take_places(pool, submission, task, request, victim)))
		submit_withdraw(pool, submission->slot, submission_kind(submission), err);
	if (err)
		admission_undo(pool, request);
	return err;
}

static void end_victim(struct chime_pool *pool, struct held_task *victim)
{
	if (victim->slot)
		end_task_slowly(pool, victim, (struct ending){ .outcome.end = CHIME_DROPPED });
	victim->slot = NULL;
}

chime_id submit_limited(struct chime_pool *pool, struct submission submission,
			const struct chime_task *task)
{
	struct admission_request request = { .group = submission.group, .group_id = task->group };
	struct held_task victim = { 0 };
	chime_id id;
	int err;

	submission.is_numbered = submission.is_queued && pool->is_bounded;
	err = get_in(pool, &submission, task, &request, &victim);
	if (err)
		return err;
	id = submit_accept(pool, &submission, task->run);
	/* The hook may wait for the victim to end. */
	if (pool->config.decorate)
		end_victim(pool, &victim);
	if (needs_preparing(pool, &submission, request.decision))
		prepare(pool, &submission, task, request.decision);
	else
		publish(pool, &submission, id);
	if (submission.is_numbered) /* Pairs with evict_for_place(). */
		eventcount_signal(&pool->admission.room);
	end_victim(pool, &victim);
	return id;
}
