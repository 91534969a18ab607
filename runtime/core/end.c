/* SPDX-License-Identifier: MIT */
#include "core/end.h"

#include "core/frame.h"

bool end_seize(struct slot *slot, struct view view, enum chime_state end, struct held *held,
	       struct outcome *outcome)
{
	*held = held_from(slot, view.state, slot_due(slot, view));
	*outcome = (struct outcome){ .end = (uint8_t)end };
	if (view.state & SLOT_EXTRA) {
		outcome->result = extra_get(slot_extra(slot), result);
		outcome->ran = extra_get(slot_extra(slot), runs);
	}
	return slot_change(
		slot, view,
		(struct view){ with_stage(view.state, STAGE_ENDING), outcome_pack(*outcome) });
}

void end_call_done(struct chime_pool *pool, const struct held *held, struct outcome outcome)
{
	struct frame frame = { .pool = pool, .slot = held->slot, .id = held->id };

	if (!(held->state & SLOT_DONE))
		return;
	frame_push(&frame);
	slot_field(held->slot, done)(held->slot->arg, held->id, outcome.end, outcome.result);
	frame_pop(&frame);
}

/* Returns the length of the inbox, if it pushed the slot there. */
static uint32_t send_back(struct shard *shard, struct slot *slot, uint64_t before)
{
	if (before & SLOT_IN_INBOX)
		return 0;
	if (before & SLOT_LINKED)
		return inbox_push(shard, slot);
	stock_give(&shard->stock, slot, before);
	return 0;
}

static void send_spare_back(struct shard *shard, struct slot *slot)
{
	struct view view;

	do
		view = slot_read_unlatched(slot);
	while (!slot_change_state(slot, view, state_when_gone(view.state)));
	send_back(shard, slot, view.state);
}

static uint32_t send_spares_back(struct shard *shard)
{
	while (shard->spare_count)
		send_spare_back(shard, shard->spares[--shard->spare_count]);
	if (shard->tripped)
		send_spare_back(shard, shard->tripped);
	shard->tripped = NULL;
	return inbox_length(shard);
}

void end_flush_spares(struct chime_pool *pool, struct shard *shard)
{
	post_tidy_if_long(pool, shard, send_spares_back(shard));
}

void end_return_slot(struct chime_pool *pool, struct slot *slot, uint64_t before)
{
	struct shard *shard = shard_of(slot);
	bool emptying = atomic_load_explicit(&chunk_of(slot)->emptying, memory_order_relaxed);
	uint32_t length = send_back(shard, slot, before);

	if (likely(!emptying) || !(before & (SLOT_LINKED | SLOT_IN_INBOX))) {
		post_tidy_if_long(pool, shard, length);
		return;
	}
	/* A few lingering slots could keep as many whole chunks in memory. */
	if (shard->owner == thread_number_if_any)
		send_spares_back(shard);
	post_tidy(pool, shard);
}

static struct view view_when_ended(const struct held *held, uint64_t state, struct outcome outcome)
{
	if (unlikely(state & SLOT_KEEP))
		return (struct view){ with_stage(state & ~SLOT_WAITED, STAGE_ENDED),
				      outcome_pack(outcome) };
	/* One that has run can only be linked in the queue, and that is no use to a timer. */
	if (stage_of(held->state) == STAGE_PENDING && end_can_spare(held->slot, state) &&
	    state & (SLOT_LINKED | SLOT_IN_INBOX))
		return (struct view){ with_stage(state, STAGE_FREE), held->due };
	return (struct view){ state_when_gone(state), 0 };
}

void end_complete(struct chime_pool *pool, const struct held *held, struct outcome outcome)
{
	struct slot *slot = held->slot;
	struct shard *shard = shard_of(slot);
	struct view view, ended;

	do {
		view = slot_read(slot);
		ended = view_when_ended(held, view.state, outcome);
	} while (!slot_change(slot, view, ended));

	if (unlikely(view.state & SLOT_WAITED))
		event_signal(pool_task_event(pool, held->id));
	if (stage_of(ended.state) == STAGE_FREE && ended.state & (SLOT_LINKED | SLOT_IN_INBOX))
		end_keep_spare(pool, shard, slot);
	else if (stage_of(ended.state) != STAGE_ENDED)
		end_return_slot(pool, slot, view.state);
	end_count_out(pool, shard);
}

void end_task(struct chime_pool *pool, const struct held *held, struct outcome outcome)
{
	end_count(pool, held, outcome);
	end_call_done(pool, held, outcome);
	end_complete(pool, held, outcome);
}

bool end_pending(struct chime_pool *pool, struct slot *slot, struct view view, enum chime_state end)
{
	struct outcome outcome;
	struct held held;

	if (!end_seize(slot, view, end, &held, &outcome))
		return false;
	end_unqueue(pool, &held, true);
	end_task(pool, &held, outcome);
	return true;
}
