/* SPDX-License-Identifier: MIT */
#include "core/run.h"

#include "core/doom.h"

/* A task with none of these has no sequel, nobody to tell and no links to undo. */
#define NOT_PLAIN (SLOT_EXTRA | SLOT_DONE | SLOT_KEEP | SLOT_WAITED | SLOT_LINKED | SLOT_IN_INBOX)

/* The run that is to follow. */
struct sequel {
	int64_t deadline; /* TIME_NONE if none is */
	uint64_t skipped;
};

static struct sequel next_period(struct chime_pool *pool, struct extra *extra, int64_t deadline)
{
	int64_t period = extra_get(extra, period);
	uint32_t flags = extra_get(extra, flags);
	int64_t missed = 0;

	if (flags & CHIME_FIXED_DELAY)
		deadline = pool_now(pool);
	else if (flags & CHIME_SKIP_MISSED)
		missed = time_max(pool_now(pool) - deadline, 0) / period;
	return (struct sequel){ time_add(deadline + missed * period, period), (uint64_t)missed };
}

static struct sequel sequel_of(struct run *run, struct view view)
{
	struct extra *extra = slot_extra(run->held->slot);
	struct sequel none = { .deadline = TIME_NONE };
	uint32_t flags;

	if (!(view.state & SLOT_EXTRA))
		return none;
	flags = extra_get(extra, flags);
	if (run->result < 0 && !run->retries && !(flags & CHIME_IGNORE_FAILURE))
		return none;
	if (view.state & SLOT_AGAIN)
		return (struct sequel){ .deadline = view.deadline };
	if (extra_get(extra, period))
		return next_period(run->pool, extra, view.deadline);
	return flags & CHIME_REUSABLE ? (struct sequel){ .deadline = CHIME_FOREVER } : none;
}

static struct view view_of_sequel(struct view view, struct sequel sequel)
{
	uint64_t state = with_stage(view.state & ~SLOT_AGAIN, STAGE_PENDING) | SLOT_IN_INBOX;

	if (!(view.state & SLOT_AGAIN))
		state &= ~SLOT_AT_ONCE;
	return (struct view){ state, sequel.deadline };
}

static void arm_again(struct run *run, struct sequel sequel)
{
	struct slot *slot = run->held->slot;
	struct shard *shard = shard_of(slot);

	if (sequel.skipped)
		atomic_fetch_add(&shard->tally.skipped_periods, sequel.skipped);
	/* Before anyone can claim it, so that no run starts after a shutdown has returned. */
	doom_check_if_shut(run->pool, slot, run->held->id);
	post_timer(run->pool, shard, slot, 0, CHIME_FOREVER, !run->runner);
	runner_release(run->runner);
}

/* Returns true if the task is pending again. If not, it is now ENDING, with @outcome. */
static bool go_on(struct run *run, struct outcome *outcome)
{
	struct slot *slot = run->held->slot;
	uint8_t by_result = outcome->end;

	for (;;) {
		struct view view = slot_read(slot);
		struct sequel sequel = sequel_of(run, view);
		struct view next = view_of_sequel(view, sequel);

		if (sequel.deadline == TIME_NONE) {
			outcome->end = by_result;
		} else if (view.state & SLOT_STOP) {
			outcome->end = CHIME_CANCELLED;
		} else if (doom_applies(run->pool, pool_mode(run->pool), slot, next)) {
			outcome->end = CHIME_DROPPED;
		} else {
			if (!slot_change(slot, view, next))
				continue;
			arm_again(run, sequel);
			return true;
		}
		next = (struct view){ with_stage(view.state, STAGE_ENDING),
				      outcome_pack(*outcome) };
		if (slot_change(slot, view, next))
			return false;
	}
}

static void count_run(struct slot *slot, uint64_t state, int result)
{
	struct tally *tally = &shard_of(slot)->tally;

	atomic_fetch_add(&tally->runs, 1);
	if (unlikely(result < 0))
		atomic_fetch_add(&tally->failed_runs, 1);
	if (state & SLOT_EXTRA) {
		extra_set(slot_extra(slot), result, result);
		count_alone(&slot_extra(slot)->runs, 1);
	}
}

/* The same steps as in run_finish(), in fewer and cheaper locked instructions. */
static void finish_plainly(struct run *run, uint64_t state, struct outcome outcome)
{
	struct slot *slot = run->held->slot;
	struct shard *shard = shard_of(slot);

	gate_release_task(run->pool);
	atomic_fetch_add(&shard->tally.plain_runs, 1);
	runner_release(run->runner);
	if (unlikely(!slot_change_word(slot, state, state_when_gone(state)))) {
		end_complete(run->pool, run->held, outcome);
		return;
	}
	stock_give(&shard->stock, slot, state);
	end_count_out(run->pool, shard);
}

void run_finish(struct run *run)
{
	struct held *held = run->held;
	uint64_t state = atomic_load(&held->slot->state);
	struct outcome outcome = { run->result, run->result < 0 ? CHIME_FAILED : CHIME_COMPLETED,
				   true };

	if (likely(run->result >= 0 && !(state & NOT_PLAIN))) {
		finish_plainly(run, state, outcome);
		return;
	}
	count_run(held->slot, state, run->result);
	/* With neither, no other thread can change how it ends, and none can see it ending. */
	if (state & (SLOT_EXTRA | SLOT_DONE) && go_on(run, &outcome))
		return;
	end_count(run->pool, held, outcome);
	end_call_done(run->pool, held, outcome);
	runner_release(run->runner);
	end_complete(run->pool, held, outcome);
}
