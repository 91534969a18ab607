/* SPDX-License-Identifier: MIT */
#include "core/runner.h"

#include "core/manual.h"
#include "core/run.h"
#include "core/streak.h"
#include "store/sweep.h"

/* A token is held for well under a microsecond, unless its holder has lost its CPU. */
#define TOKEN_SPINS 256

#define SETTLE_ROUNDS 8

/* With one thread to run them, timers must start in order, so it cannot pass over a shard. */
static bool keeps_order(struct runner *runner)
{
	return !runner->is_worker || atomic_load(&runner->pool->crew.workers) == 1;
}

static bool take_token(struct runner *runner, struct token *token)
{
	int spins = runner->pool->may_spin ? TOKEN_SPINS : 0;
	uint32_t seen = token_peek(token);

	if (seen & TOKEN_BY_RUNNER)
		runner->crowding += CROWDING_OF_A_MEETING;
	else if (runner->crowding)
		runner->crowding--;
	for (; spins-- > 0; seen = token_peek(token)) {
		if (!seen && token_try(token, TOKEN_BY_RUNNER))
			return true;
		cpu_relax();
	}
	return token_take_or_mark(token, TOKEN_BY_RUNNER, TOKEN_MISSED);
}

/* The clock is read first, so that no timer that is armed during the survey can be due. */
static struct choice choose(struct runner *runner, int64_t *now)
{
	struct search search = {
		.scope = keeps_order(runner) ? SURVEY_ALL : SURVEY_UNMARKED,
		.before_cutoff = runner->in_batch,
		.turns = runner->turns,
	};
	struct choice choice;

	do {
		*now = runner->expects_timers ? pool_now(runner->pool) : TIME_NONE;
		search.now = time_min(*now, runner->in_batch ? runner->due_by : CHIME_FOREVER);
		search.now = time_min(search.now, CHIME_FOREVER - 1);
		choice = survey_choose(&runner->pool->store, &search);
		runner->expects_timers = choice.saw_timers;
	} while (choice.saw_timers && *now == TIME_NONE);
	return choice;
}

static void count_claim(struct runner *runner, struct tally *tally, struct claim *claim,
			int64_t now)
{
	if (claim->state & SLOT_QUEUED) {
		runner->took_queued = true;
		count_alone(&tally->claimed_queued, 1);
	} else {
		tally_lateness(tally, now - claim->due);
	}
}

static bool work_on(struct runner *runner, struct choice *choice, int64_t now, struct claim *claim)
{
	struct shard *shard = choice->shard;
	bool claimed = false;

	if (choice->work == WORK_QUEUED) {
		claimed = claim_queued(shard, claim);
	} else if (choice->work == WORK_TIMER) {
		runner->timers_taken++;
		claimed = claim_timer(shard, choice->limit, claim);
	} else {
		runner->has_swept = true;
		sweep_step(shard, now);
	}
	if (runner->streak)
		streak_plan(runner, shard, claimed && choice->work == WORK_QUEUED);
	if (claimed)
		count_claim(runner, &shard->tally, claim, now);
	wake_do_duty(runner->pool, filing_release(shard));
	return claimed;
}

/* An event loop gets its thread back after one step of a sweep. */
static bool is_worth_doing(struct runner *runner, enum work work)
{
	return work != WORK_NONE && !(work == WORK_SWEEP && runner->in_batch && runner->has_swept);
}

static void run_claimed(struct runner *runner, struct claim *claim, int64_t now)
{
	struct held held = held_from(claim->slot, claim->state, claim->due);
	bool queued = claim->state & SLOT_QUEUED;

	runner_occupy(runner, queued);
	run_task(runner->pool, runner, &held, queued ? -1 : now - claim->due);
}

bool runner_run_one(struct runner *runner)
{
	struct chime_pool *pool = runner->pool;
	bool ran = false;

	runner->blocked_on = NULL;
	while (!ran && !runner->blocked_on && !(pool_mode(pool) & MODE_STOP)) {
		struct claim claim = { .before_cutoff = runner->in_batch };
		int64_t now;
		struct choice choice = choose(runner, &now);

		if (!is_worth_doing(runner, choice.work))
			break;
		runner->last_shard = choice.shard;
		attempt_begin(pool);
		if (take_token(runner, &choice.shard->token))
			ran = work_on(runner, &choice, now, &claim);
		else if (keeps_order(runner))
			runner->blocked_on = choice.shard;
		if (ran)
			run_claimed(runner, &claim, now);
		if (ran && runner->streak && runner->streak->count && !pool_is_inherited(pool))
			streak_run(runner, choice.shard);
		attempt_finish(pool);
	}
	return ran;
}

static void for_each_shard(struct chime_pool *pool, void (*visit)(struct shard *shard))
{
	struct tour tour = tour_begin(&pool->store);
	struct shard *shard;

	while ((shard = tour_next(&tour)))
		visit(shard);
}

int runner_run_batch(struct runner *runner, int limit)
{
	struct chime_pool *pool = runner->pool;
	int count = 0;

	runner->in_batch = true;
	runner->has_swept = false;
	runner->due_by = pool_now(pool);
	attempt_begin(pool);
	for_each_shard(pool, claim_move_cutoff);
	for_each_shard(pool, claim_restore_aside);
	while (count < (limit ? limit : INT_MAX) && !pool_is_inherited(pool) &&
	       runner_run_one(runner))
		count++;
	for_each_shard(pool, claim_restore_aside);
	attempt_finish(pool);
	return count;
}

/*
 * Only after timers have run. If a worker did it whenever it woke, a thread that cancels each timer
 * quickly would leave it nothing to sleep on, and would have to wake it for every one.
 */
void runner_settle(struct runner *runner)
{
	struct shard *settled = NULL;

	for (int round = 0; runner->timers_taken && round < SETTLE_ROUNDS; round++) {
		struct shard *shard = survey_outlook(&runner->pool->store, SURVEY_ALL).earliest;

		if (!shard || shard == settled || !token_try(&shard->token, 0))
			break;
		claim_settle(shard);
		wake_do_duty(runner->pool, filing_release(shard));
		settled = shard;
	}
}

/* The runner still counts as asleep, so it holds the token as a producer would. */
void runner_warm_up(struct runner *runner, int64_t deadline)
{
	struct chime_pool *pool = runner->pool;
	struct outlook outlook = survey_outlook(&pool->store, SURVEY_ALL);
	struct shard *shard = outlook.earliest;

	/* An earlier timer is another runner's, which must keep those lines. */
	if (!shard || outlook.first != deadline || !token_try(&shard->token, 0))
		return;
	claim_warm_up(shard, deadline);
	wake_do_duty(pool, filing_release(shard));
	__builtin_prefetch(&shard->tally.lateness_sum, 1);
	__builtin_prefetch(&pool->idle.until, 1);
	__builtin_prefetch(&pool->idle.searching, 1);
}
