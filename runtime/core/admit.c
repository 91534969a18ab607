/* SPDX-License-Identifier: MIT */
#include "core/admit.h"

#include "core/evict.h"
#include "core/frame.h"
#include "core/manual.h"
#include "core/run.h"

static void decorate(struct chime_pool *pool, struct slot *slot, chime_id id,
		     const struct chime_task *task, uint64_t *done_bit)
{
	struct frame frame = { .pool = pool, .slot = slot, .id = id };
	struct chime_task decorated = *task;

	frame_push(&frame);
	pool->config.decorate(pool->config.context, id, &decorated);
	frame_pop(&frame);
	if (!decorated.run)
		decorated.run = task->run;
	*done_bit = enter_fill_callbacks(slot, &decorated);
}

/* Zero if the task is to go on. */
static enum chime_state early_end(struct chime_pool *pool, uint64_t state, enum verdict verdict)
{
	if (state & SLOT_STOP)
		return CHIME_CANCELLED;
	if (verdict == VERDICT_DROP || pool_mode(pool) & MODE_STOP)
		return CHIME_DROPPED;
	return (enum chime_state)0;
}

/* Leaves PREPARING, in which others may have cancelled, reset or released the task. */
static enum chime_state leave_preparing(struct chime_pool *pool, struct slot *slot,
					enum verdict verdict, uint64_t done_bit, struct held *held)
{
	enum chime_state end;
	struct view view, next;

	do {
		next = view = slot_read(slot);
		next.state = (view.state & ~SLOT_DONE) | done_bit;
		end = early_end(pool, view.state, verdict);
		if (end)
			next = (struct view){ with_stage(next.state, STAGE_ENDING),
					      outcome_pack(
						      (struct outcome){ .end = (uint8_t)end }) };
		else if (verdict == VERDICT_RUN_HERE)
			next.state = with_stage(next.state, STAGE_RUNNING);
		else
			next.state = enter_pending_state(slot, next.state);
	} while (!slot_change(slot, view, next));
	*held = held_from(slot, next.state, view.deadline);
	return end;
}

static void run_here(struct chime_pool *pool, struct held *held)
{
	attempt_begin(pool);
	end_unqueue(pool, held, false);
	atomic_fetch_add(&shard_of(held->slot)->tally.ran_here, 1);
	run_task(pool, NULL, held, -1);
	attempt_finish(pool);
}

/* For the tasks that can do something else than become pending at once. */
static void prepare(struct chime_pool *pool, struct entrant *entrant, const struct chime_task *task,
		    uint64_t state, enum verdict verdict)
{
	struct slot *slot = entrant->slot;
	uint64_t done_bit = state & SLOT_DONE;
	enum chime_state end;
	struct held held;

	enter_set_fresh(slot, with_stage(state, STAGE_PREPARING), entrant->deadline);
	if (pool->config.decorate)
		decorate(pool, slot, id_from(state, slot_number(slot)), task, &done_bit);
	end = leave_preparing(pool, slot, verdict, done_bit, &held);
	if (end) {
		end_unqueue(pool, &held, verdict == VERDICT_QUEUE);
		end_task(pool, &held, (struct outcome){ .end = (uint8_t)end });
	} else if (verdict == VERDICT_RUN_HERE) {
		run_here(pool, &held);
	} else {
		enter_post(pool, entrant);
	}
}

static bool needs_preparing(struct chime_pool *pool, enum verdict verdict)
{
	return pool->config.decorate || verdict == VERDICT_RUN_HERE || verdict == VERDICT_DROP;
}

/* The victim is chosen last, so that none is dropped for a task that is then refused. */
static int get_in(struct chime_pool *pool, struct entrant *entrant, struct admission *admission,
		  struct victim *victim)
{
	int err = gate_admit(pool, entrant->is_queued, admission);

	if (err)
		return err;
	err = enter_take_slot(entrant,
			      !entrant->is_queued && !needs_preparing(pool, admission->verdict));
	if (!err)
		err = enter_count(pool, entrant, admission->started_worker);
	if (!err && admission->verdict == VERDICT_EVICT &&
	    !evict_for_place(pool, admission, victim))
		err = enter_withdraw(pool, entrant->slot, false, -EAGAIN);
	if (err)
		gate_undo(pool, admission);
	return err;
}

static void see_off(struct chime_pool *pool, struct victim *victim)
{
	if (!victim->held.slot)
		return;
	end_call_done(pool, &victim->held, victim->outcome);
	end_complete(pool, &victim->held, victim->outcome);
	victim->held.slot = NULL;
}

chime_id admit_task(struct chime_pool *pool, struct entrant entrant, const struct chime_task *task)
{
	bool is_dated = entrant.is_queued && evict_is_on(pool);
	struct admission admission;
	struct victim victim = { 0 };
	int err = get_in(pool, &entrant, &admission, &victim);
	uint64_t state;
	chime_id id;

	if (err)
		return err;
	if (is_dated)
		entrant.deadline = (int64_t)atomic_fetch_add(&pool->gate.arrivals, 1);
	state = enter_accept(pool, &entrant, task);
	id = id_from(state, slot_number(entrant.slot));
	if (victim.held.slot)
		end_count(pool, &victim.held, victim.outcome);
	/* The hook may wait for the victim to end. */
	if (pool->config.decorate)
		see_off(pool, &victim);
	if (needs_preparing(pool, admission.verdict))
		prepare(pool, &entrant, task, state, admission.verdict);
	else
		enter_publish(pool, &entrant, state);
	if (is_dated) /* Pairs with evict_for_place(). */
		event_signal(&pool->gate.room);
	doom_check_if_shut(pool, entrant.slot, id);
	see_off(pool, &victim);
	return id;
}
