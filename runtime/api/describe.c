/* SPDX-License-Identifier: MIT */
/* chime_query() and chime_for_each(). */
#include "api/describe.h"

#include <stdlib.h>

#include "api/find.h"
#include "api/sized.h"
#include "core/callback.h"
#include "groups/lock.h"

struct chime_task describe_task(struct slot *slot, struct snapshot seen)
{
	struct chime_task task = {
		.run = task_get(slot->run),
		.arg = task_get(slot->arg),
		.priority = atomic_load(&chunk_of(slot)->shard)->priority,
	};

	if ((seen.state & (TASK_DONE | TASK_DONE_ON)) == TASK_DONE)
		task.done = task_get(slot_field(slot, done).call);
	if (seen.state & TASK_EXTRA) {
		task.period = extra_get(slot_extra(slot), period);
		task.slack = llabs(extra_get(slot_extra(slot), slack));
		task.jitter = extra_get(slot_extra(slot), jitter);
		task.flags = extra_get(slot_extra(slot), flags) & ~(uint32_t)CHIME_KEEP;
	}
	if (seen.state & TASK_KEEP)
		task.flags |= CHIME_KEEP;
	if (!(seen.state & TASK_QUEUED)) {
		task.flags |= CHIME_ABSOLUTE;
		task.delay = seen.deadline;
	}
	return task;
}

static struct chime_status status_of(struct slot *slot, struct snapshot seen)
{
	struct chime_status status = { .state = CHIME_PENDING };
	enum stage stage = stage_of(seen.state);

	status.deadline = seen.state & TASK_QUEUED ? -1 : task_next_due(slot, seen);
	if (stage == STAGE_RUNNING && seen.state & TASK_GROUP)
		status.deadline = seen.deadline;
	else if (stage == STAGE_RUNNING)
		status.state = CHIME_RUNNING;
	if (stage >= STAGE_ENDING) {
		struct outcome outcome = outcome_unpack(seen.deadline);

		status.state = outcome.end;
		status.result = outcome.result;
		status.runs = outcome.ran;
	}
	if (seen.state & TASK_EXTRA) {
		status.runs = extra_get(slot_extra(slot), runs);
		status.result = extra_get(slot_extra(slot), result);
	}
	return status;
}

int chime_query_sized(struct chime_pool *pool, chime_id id, struct chime_status *status,
		      size_t size)
{
	struct chime_status found;
	struct snapshot seen;
	struct slot *slot;
	int err = status ? find_task(pool, id, &slot, &seen.state) : -EINVAL;

	if (err)
		return err;
	do {
		seen = task_read_steadily(slot);
		if (!state_holds(seen.state, id)) {
			sanitizer_acquire(task_sync_key(slot, id));
			return -ENOENT;
		}
		found = status_of(slot, seen);
	} while (task_state(slot) != seen.state);
	if (found.state >= CHIME_COMPLETED)
		sanitizer_acquire(task_sync_key(slot, id));
	sized_write(status, size, &found, sizeof(found));
	return 0;
}

struct visitor {
	struct chime_pool *pool;
	chime_visit_fn visit;
	void *context;
	struct padded_task padded;
	struct chime_status status;
	uint64_t room[32]; /* as in the task */
};

/* Fails if it has left its group. */
static bool describe_membership(struct slot *slot, uint64_t state, struct chime_task *task)
{
	struct node *lock = member_lock(slot, slot_id(slot, state));

	if (!lock)
		return false;
	task->group = slot_id(group_of(slot), task_state(group_of(slot)));
	task->rank = as_task(slot)->rank;
	group_unlock(lock);
	return true;
}

static int visit_slot(struct slot *slot, void *arg)
{
	struct visitor *visitor = arg;
	struct callback callback = { .pool = visitor->pool };
	struct snapshot seen;
	int result;

	do {
		seen = task_read_steadily(slot);
		if (seen.state & TASK_GROUP ||
		    (!state_is_pending(seen.state) && stage_of(seen.state) != STAGE_RUNNING))
			return 0;
		visitor->padded.task = describe_task(slot, seen);
		visitor->status = status_of(slot, seen);
	} while (task_state(slot) != seen.state);
	if (seen.state & TASK_MEMBER &&
	    !describe_membership(slot, seen.state, &visitor->padded.task))
		return 0;
	sanitizer_acquire(task_sync_key(slot, slot_id(slot, seen.state)));
	callback_push(&callback);
	result = visitor->visit(visitor->context, slot_id(slot, seen.state), &visitor->padded.task,
				&visitor->status);
	callback_pop(&callback);
	return result ? result : pool_check(visitor->pool);
}

int chime_for_each(struct chime_pool *pool, chime_visit_fn visit, void *context)
{
	struct visitor visitor = { .pool = pool, .visit = visit, .context = context };
	int err = visit ? pool_check(pool) : -EINVAL;

	return err ? err : index_for_each(&pool->store.index, visit_slot, &visitor);
}
