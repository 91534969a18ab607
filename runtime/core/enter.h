/* SPDX-License-Identifier: MIT */
/*
 * A new task's way in: a slot, a place in the counts, and the step that makes it pending. All of it
 * is inline, so that the short forms of chime_schedule() lose what they do not use.
 */
#ifndef CHIME_CORE_ENTER_H
#define CHIME_CORE_ENTER_H

#include "core/doom.h"
#include "core/end.h"
#include "sys/probe.h"

#pragma GCC visibility push(hidden)

#define TIMER_FLAGS (CHIME_TIMER | CHIME_ABSOLUTE | CHIME_REUSABLE)

struct entrant {
	struct shard *shard;
	bool as_owner;
	bool is_queued;
	struct slot *slot;
	bool is_spare; /* so it may still be filed, and the token's holder may change its state */
	uint64_t ticket;
	int64_t deadline;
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

/* Whether a cancel has nothing to call or to keep. */
static inline bool task_can_vanish(const struct chime_task *task)
{
	return !task->done && !(task->flags & CHIME_KEEP) && !task_needs_extra(task);
}

/* Each new batch of slots calls the tripped one back, lest it keep its chunk in memory for ever. */
static inline bool enter_wants_tripped(struct shard *shard)
{
	return !shard->spare_count && unlikely(!shard->stock.batch.bits) && shard->tripped;
}

void enter_recall_tripped(struct shard *shard);

ALWAYS_INLINE int enter_take_slot(struct entrant *entrant, bool may_be_spare)
{
	struct shard *shard = entrant->shard;
	struct slot *slot;
	int err;

	may_be_spare = may_be_spare && entrant->as_owner;
	if (may_be_spare && enter_wants_tripped(shard))
		enter_recall_tripped(shard);
	entrant->is_spare = may_be_spare && shard->spare_count;
	if (entrant->is_spare) {
		entrant->slot = shard->spares[--shard->spare_count];
		return 0;
	}
	err = likely(entrant->as_owner) ? stock_take_as_owner(&shard->stock, &slot)
					: stock_take_as_guest(&shard->stock, &slot);
	if (likely(!err))
		entrant->slot = slot;
	return err;
}

/* Refuses a task that has been counted in, and gives its slot back. Returns @err. */
int enter_withdraw(struct chime_pool *pool, struct slot *slot, bool is_spare, int err);

int enter_start_worker(struct chime_pool *pool);

/* From here on the pool cannot terminate, nor its last worker retire, until the task has left. */
ALWAYS_INLINE int enter_count(struct chime_pool *pool, struct entrant *entrant, bool started_worker)
{
	int err = 0;

	/* Pairs with terminate_if_empty(), and with is_needed() in core/tenure.c. */
	entrant->ticket =
		tally_enter(&entrant->shard->tally, entrant->as_owner && pool->has_fences);
	racy_point();
	if (unlikely(pool_mode(pool) & MODE_SHUT))
		err = -ESHUTDOWN;
	else if (unlikely(crew_is_below(&pool->crew, &pool->crew.floor)) &&
		 !(started_worker && atomic_load(&pool->crew.workers)))
		err = enter_start_worker(pool);
	return unlikely(err) ? enter_withdraw(pool, entrant->slot, entrant->is_spare, err) : 0;
}

/* By value, so that the callers' tasks can stay out of memory. */
void enter_fill_extra(struct chime_pool *pool, struct slot *slot, struct chime_task task,
		      uint64_t ticket);

/* Writes the callbacks, and returns the state bit that goes with them. */
ALWAYS_INLINE uint64_t enter_fill_callbacks(struct slot *slot, const struct chime_task *task)
{
	slot->run = task->run;
	slot->arg = task->arg;
	if (!task->done)
		return 0;
	stock_note_extras(&shard_of(slot)->stock, chunk_of(slot));
	slot_field(slot, done) = task->done;
	return SLOT_DONE;
}

/* Accepts the task. Returns its state, but for the stage and the filing. */
ALWAYS_INLINE uint64_t enter_accept(struct chime_pool *pool, struct entrant *entrant,
				    const struct chime_task *task)
{
	struct slot *slot = entrant->slot;
	uint64_t state = enter_fill_callbacks(slot, task);
	uint32_t last;

	/* Writes go first: a read would map an untouched page only for the write to fault again. */
	atomic_signal_fence(memory_order_seq_cst);
	last = generation_of(atomic_load_explicit(&slot->state, memory_order_relaxed));
	if (!entrant->is_spare && !last)
		last = chunk_of(slot)->floor;
	if (entrant->is_spare && unlikely(chunk_has_latches(chunk_of(slot))) &&
	    task_can_vanish(task))
		state |= latch_set(slot, last + 1);
	else
		state |= (uint64_t)(last + 1) << SLOT_GENERATION_SHIFT;

	tally_accept(&entrant->shard->tally, entrant->as_owner, entrant->is_queued);
	atomic_store_explicit(&slot_field(slot, ticket), (uint32_t)entrant->ticket,
			      memory_order_relaxed);
	state = with_ticket(state, entrant->ticket);
	if (entrant->is_queued)
		state |= SLOT_QUEUED;
	else if (task->delay <= 0)
		state |= SLOT_AT_ONCE;
	if (task->flags & CHIME_KEEP)
		state |= SLOT_KEEP;
	if (task_needs_extra(task)) {
		enter_fill_extra(pool, slot, *task, entrant->ticket);
		state |= SLOT_EXTRA;
	}
	PROBE4(schedule, pool, id_from(state, slot_number(slot)), task->run,
	       entrant->is_queued ? -1 : entrant->deadline);
	return state;
}

/* For a slot that is filed nowhere, which no other thread will change. */
static inline void enter_set_fresh(struct slot *slot, uint64_t state, int64_t deadline)
{
	atomic_store_explicit(&slot->deadline, deadline, memory_order_release);
	/* Pairs with slot_read(): the callbacks and the extras are there. */
	atomic_store_explicit(&slot->state, state, memory_order_release);
}

/* The usual case touches nothing but the slot: its old heap entry is early enough. */
ALWAYS_INLINE void enter_take_over_spare(struct chime_pool *pool, struct entrant *entrant,
					 uint64_t state)
{
	struct slot *slot = entrant->slot;
	struct view view, armed = { state, entrant->deadline };
	int64_t due = slot_due(slot, armed);
	bool is_lazy;

	do {
		view = slot_read(slot);
		is_lazy = can_postpone(entrant->shard, view.state, view.deadline, due);
		armed.state = with_stage(state, STAGE_PENDING) | (view.state & SLOT_FILING) |
			      (is_lazy ? SLOT_STALE : SLOT_IN_INBOX);
	} while (unlikely(!slot_change(slot, view, armed)));
	/* An old entry was a cancelled timer's, for which no worker need have stayed. */
	if (!is_lazy)
		post_timer(pool, entrant->shard, slot, view.state, due, true);
	else if (unlikely(due < idle_watch(&pool->idle)) && pool->has_workers)
		wake_for_work(pool, false, due);
}

/* For a slot that is filed nowhere. enter_post() must follow. */
static inline uint64_t enter_pending_state(struct slot *slot, uint64_t state)
{
	return with_stage(state, STAGE_PENDING) |
	       (state & SLOT_QUEUED ? arrival_prepare(slot) : SLOT_IN_INBOX);
}

ALWAYS_INLINE void enter_post(struct chime_pool *pool, struct entrant *entrant)
{
	if (entrant->is_queued)
		post_queued(pool, entrant->shard, entrant->slot);
	else
		post_timer(pool, entrant->shard, entrant->slot, 0, CHIME_FOREVER, true);
}

/* Makes an accepted task pending. */
ALWAYS_INLINE void enter_publish(struct chime_pool *pool, struct entrant *entrant, uint64_t state)
{
	if (entrant->is_spare) {
		enter_take_over_spare(pool, entrant, state);
	} else {
		enter_set_fresh(entrant->slot, enter_pending_state(entrant->slot, state),
				entrant->deadline);
		enter_post(pool, entrant);
	}
}

#pragma GCC visibility pop

#endif /* CHIME_CORE_ENTER_H */
