/* SPDX-License-Identifier: MIT */
/* chime_wait(), chime_release() and chime_query(). */
#include "api/sized.h"
#include "core/await.h"
#include "core/end.h"
#include "core/frame.h"

static int find(struct chime_pool *pool, chime_id id, struct slot **slot)
{
	int err = pool_check(pool);

	if (err)
		return err;
	*slot = index_find(&pool->store.index, id);
	return *slot ? 0 : -ENOENT;
}

/* Both halves from one state of the task. */
static struct view read_steadily(struct slot *slot)
{
	struct view view;

	do
		view = slot_read_unlatched(slot);
	while (atomic_load(&slot->state) != view.state);
	return view;
}

static bool is_kept(uint64_t state, chime_id id)
{
	return state_holds(state, id) && state & SLOT_KEEP;
}

static bool has_ended_or_is_released(struct chime_pool *pool, uint64_t state)
{
	(void)pool;
	return stage_of(state) == STAGE_ENDED || !(state & SLOT_KEEP);
}

int chime_wait(struct chime_pool *pool, chime_id id, int64_t timeout, int *result)
{
	struct outcome outcome;
	struct slot *slot;
	struct view view;
	int err = find(pool, id, &slot);

	if (err)
		return err;
	if (!is_kept(atomic_load(&slot->state), id))
		return -ENOENT;
	if (frame_of_task(pool, id))
		return -EDEADLK;
	if (!await_task(pool, slot, id, has_ended_or_is_released, limit_after(timeout)))
		return -ETIMEDOUT;
	view = read_steadily(slot);
	if (!is_kept(view.state, id))
		return -ENOENT;
	outcome = outcome_unpack(view.deadline);
	if (result)
		*result = outcome.result;
	return outcome.end;
}

int chime_release(struct chime_pool *pool, chime_id id)
{
	struct slot *slot;
	struct view view;
	bool has_ended;
	int err = find(pool, id, &slot);

	if (err)
		return err;
	do {
		view = slot_read(slot);
		if (!is_kept(view.state, id))
			return -ENOENT;
		has_ended = stage_of(view.state) == STAGE_ENDED;
	} while (!slot_change_state(
		slot, view, has_ended ? state_when_gone(view.state) : view.state & ~SLOT_KEEP));
	if (view.state & SLOT_WAITED)
		event_signal(pool_task_event(pool, id));
	if (has_ended)
		end_return_slot(pool, slot, view.state);
	return 0;
}

/* A running periodic task's next deadline is a forecast: the run may overshoot it. */
static int64_t next_deadline(struct slot *slot, struct view view)
{
	struct extra *extra = slot_extra(slot);
	enum stage stage = stage_of(view.state);

	if (view.state & SLOT_QUEUED)
		return -1;
	if (stage < STAGE_RUNNING || (stage == STAGE_RUNNING && view.state & SLOT_AGAIN))
		return slot_due(slot, view);
	if (stage > STAGE_RUNNING || !(view.state & SLOT_EXTRA) || !extra_get(extra, period))
		return CHIME_FOREVER;
	view.deadline = time_add(view.deadline, extra_get(extra, period));
	return slot_due(slot, view);
}

static struct chime_status status_of(struct slot *slot, struct view view)
{
	struct chime_status status = { .deadline = next_deadline(slot, view) };
	enum stage stage = stage_of(view.state);

	status.state = stage == STAGE_RUNNING ? CHIME_RUNNING : CHIME_PENDING;
	if (stage >= STAGE_ENDING) {
		struct outcome outcome = outcome_unpack(view.deadline);

		status.state = outcome.end;
		status.result = outcome.result;
		status.runs = outcome.ran;
	}
	if (view.state & SLOT_EXTRA) {
		status.runs = extra_get(slot_extra(slot), runs);
		status.result = extra_get(slot_extra(slot), result);
	}
	return status;
}

int chime_query_sized(struct chime_pool *pool, chime_id id, struct chime_status *status,
		      size_t size)
{
	struct chime_status found;
	struct slot *slot;
	struct view view;
	int err = status ? find(pool, id, &slot) : -EINVAL;

	if (err)
		return err;
	do {
		view = read_steadily(slot);
		if (!state_holds(view.state, id))
			return -ENOENT;
		found = status_of(slot, view);
	} while (atomic_load(&slot->state) != view.state);
	sized_write(status, size, &found, sizeof(found));
	return 0;
}
