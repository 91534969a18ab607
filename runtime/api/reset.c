/* SPDX-License-Identifier: MIT */
/* chime_reset() and chime_reset_at(). */
#include "core/doom.h"
#include "core/enter.h"
#include "core/frame.h"

/* Says that the view was out of date. No call returns it. */
#define AGAIN 1

struct reset {
	struct chime_pool *pool;
	struct slot *slot;
	chime_id id;
	int64_t deadline;
	bool at_once;
	bool may_tie; /* with another timer's deadline, other than by chance */
};

/*
 * Puts the timer behind those with the same deadline, and returns its state with that ticket. The
 * swap fails if the slot has been given to another task since its id was checked.
 */
static OUT_OF_LINE uint64_t take_new_ticket(struct slot *slot, chime_id id, uint64_t state)
{
	uint32_t old = atomic_load(&slot_field(slot, ticket));
	uint64_t ticket = tally_reticket(&shard_of(slot)->tally);

	if (state_holds(atomic_load(&slot->state), id) &&
	    atomic_compare_exchange_strong(&slot_field(slot, ticket), &old, (uint32_t)ticket))
		return with_ticket(state, ticket);
	return state;
}

ALWAYS_INLINE struct view view_after(const struct reset *reset, uint64_t state)
{
	if (reset->may_tie ||
	    unlikely(state & SLOT_EXTRA && extra_get(slot_extra(reset->slot), slack)))
		state = take_new_ticket(reset->slot, reset->id, state);
	return (struct view){ reset->at_once ? state | SLOT_AT_ONCE : state & ~SLOT_AT_ONCE,
			      reset->deadline };
}

static OUT_OF_LINE void note_moved(struct chime_pool *pool, struct slot *slot, chime_id id)
{
	uint32_t mode = pool_mode(pool);

	if (mode & MODE_MANUAL)
		event_signal(&pool->manual.progress);
	/* chime_shutdown_now() is sure to come to this task, and may want to take it back. */
	if (mode & MODE_SHUT && !(mode & MODE_STOP))
		doom_check(pool, slot, id);
}

ALWAYS_INLINE int reset_pending(const struct reset *reset, struct view view)
{
	struct chime_pool *pool = reset->pool;
	struct slot *slot = reset->slot;
	struct shard *shard = shard_of(slot);
	struct view next = view_after(reset, view.state);
	int64_t due = slot_due(slot, next);
	bool is_lazy = can_postpone(shard, view.state, slot_due(slot, view), due);

	next.state |= is_lazy ? SLOT_STALE : SLOT_IN_INBOX;
	if (unlikely(!slot_change(slot, view, next)))
		return AGAIN;
	if (!is_lazy)
		post_timer(pool, shard, slot, view.state, due, true);
	/* Pairs with shut_down() in api/shutdown.c. */
	if (unlikely(pool_mode(pool)))
		note_moved(pool, slot, reset->id);
	return 0;
}

/* A one-shot task has no record of its runs until it first asks for a second one. */
static void add_extra(struct chime_pool *pool, struct slot *slot)
{
	enter_fill_extra(pool, slot, (struct chime_task){ 0 }, 0);
}

static bool would_add_a_run(uint32_t mode, struct slot *slot, uint64_t state)
{
	if (mode & MODE_STOP)
		return true;
	if (state & SLOT_EXTRA && extra_get(slot_extra(slot), period))
		return mode & MODE_DROP_PERIODIC;
	return mode & MODE_SHUT && !(state & SLOT_AGAIN);
}

static int reset_running(const struct reset *reset, struct view view)
{
	struct frame *own = frame_of_task(reset->pool, reset->id);
	struct slot *slot = reset->slot;
	uint64_t state = view.state;
	int err = 0;

	if (!own && !(state & SLOT_AGAIN) &&
	    !(state & SLOT_EXTRA && extra_repeats(slot_extra(slot))))
		err = -EBUSY;
	else if (would_add_a_run(pool_mode(reset->pool), slot, state))
		err = -ESHUTDOWN;
	if (err) /* The extras that it went by may have been a later task's. */
		return atomic_load(&slot->state) == state ? err : AGAIN;

	if (!(state & SLOT_EXTRA))
		add_extra(reset->pool, slot);
	state = (state & ~SLOT_QUEUED) | SLOT_EXTRA | SLOT_AGAIN;
	if (!slot_change(slot, view, view_after(reset, state)))
		return AGAIN;
	if (own)
		own->retries = true;
	return 0;
}

static OUT_OF_LINE int reset_slowly(struct reset reset)
{
	int result;

	do {
		struct view view = slot_read_unlatched(reset.slot);
		enum stage stage = stage_of(view.state);

		if (!state_holds(view.state, reset.id) || stage >= STAGE_ENDING ||
		    view.state & SLOT_STOP)
			result = -ENOENT;
		else if (stage == STAGE_RUNNING)
			result = reset_running(&reset, view);
		else if (view.state & SLOT_QUEUED)
			result = -EINVAL;
		else if (stage == STAGE_PENDING)
			result = reset_pending(&reset, view);
		else
			result = slot_change(reset.slot, view, view_after(&reset, view.state))
					 ? 0
					 : AGAIN;
	} while (result == AGAIN);
	return result;
}

static OUT_OF_LINE int reset_to(struct chime_pool *pool, chime_id id, int64_t time, bool absolute)
{
	struct reset reset = { .pool = pool, .id = id, .at_once = time <= 0 };
	int err = pool_check(pool);

	if (err)
		return err;
	reset.slot = index_find(&pool->store.index, id);
	if (!reset.slot)
		return -ENOENT;
	reset.deadline = pool_deadline(pool, time, absolute);
	reset.may_tie = absolute || reset.at_once || pool->is_manual;
	return reset_slowly(reset);
}

/* Compiles the same steps for the usual case alone: a plain timer is put off, on a real clock. */
int chime_reset(struct chime_pool *pool, chime_id id, int64_t delay)
{
	struct reset reset = { .pool = pool, .id = id };
	struct view view;

	if (unlikely(pool_check(pool) || pool->is_manual || delay <= 0))
		return reset_to(pool, id, delay, false);
	reset.slot = index_find(&pool->store.index, id);
	if (unlikely(!reset.slot))
		return -ENOENT;
	/* These arrive while the clock is read. */
	__builtin_prefetch(reset.slot, 1);
	__builtin_prefetch(&chunk_of(reset.slot)->shard);
	reset.deadline = time_add(clock_read(pool->clock), delay);
	view = slot_read_unlatched(reset.slot);
	if (likely(state_holds(view.state, id)) &&
	    likely((view.state & (SLOT_STAGE | SLOT_QUEUED | SLOT_EXTRA)) == STAGE_PENDING) &&
	    likely(reset_pending(&reset, view) != AGAIN))
		return 0;
	return reset_slowly((struct reset){ pool, reset.slot, id, reset.deadline, false, false });
}

int chime_reset_at(struct chime_pool *pool, chime_id id, int64_t deadline)
{
	return reset_to(pool, id, deadline, true);
}
