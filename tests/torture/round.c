/* SPDX-License-Identifier: MIT */
/* One round: a pool from its making to its audit. */
#include <stdlib.h>
#include <string.h>

#include "../knobs/knobs.h"
#include "torture.h"

#define MAX_CALLERS 12
#define MOVES_A_STORM 3000
#define MOVES_IF_BRIEF 60
#define PROBES_A_SPELL 40
#define MEETINGS_A_SPELL 4

struct round this_round;

static struct job jobs[MAX_JOBS];

pthread_t spawn(void *(*function)(void *), void *arg)
{
	pthread_t thread;

	check_equal(pthread_create(&thread, NULL, function, arg), 0, NULL);
	return thread;
}

void join(pthread_t thread)
{
	check_equal(pthread_join(thread, NULL), 0, NULL);
}

/* ---- The pool ------------------------------------------------------------ */

static void pick_workers(struct chime_config *config)
{
	static const int64_t keep_alives[] = { FAR_OFF, FAR_OFF, 1, 100 * CHIME_US, CHIME_MS };
	int max = 1 + (int)below(one_in(2) ? 2 : MAX_WORKERS);
	int core = one_in(2) ? max : (int)below(max);

	config->max_workers = max;
	config->core_workers = core ? core : CHIME_ZERO;
	config->keep_alive = PICK(keep_alives);
	config->flags = below(CHIME_QUEUE_FIRST << 1);
	config->spin = one_in(4) ? (1 + below(300)) * CHIME_US : 0;
}

static void pick_queue(struct chime_config *config)
{
	static const int64_t capacities[] = { CHIME_ZERO, 1, 4, 64 };

	config->queue_capacity = PICK(capacities);
	config->on_full = below(CHIME_FULL_DROP_OLDEST + 1);
	config->block_timeout = one_in(3) ? 100 * CHIME_US : 0;
	if (has_workers())
		return;
	config->queue_capacity = llabs(config->queue_capacity);
	if (config->on_full == CHIME_FULL_BLOCK)
		config->on_full = CHIME_FULL_REJECT;
}

static void pick_config(struct chime_config *config)
{
	static const uint32_t clocks[] = { CHIME_CLOCK_BOOTTIME, CHIME_CLOCK_REALTIME,
					   CHIME_CLOCK_MANUAL, CHIME_CLOCK_MANUAL };
	static const uint32_t shards[] = { 0, 1, 2, 3, 16 };

	config->max_workers = CHIME_ZERO;
	if (!one_in(4))
		pick_workers(config);
	if (one_in(2))
		pick_queue(config);
	if (one_in(6))
		config->max_tasks = 20 + below(500);
	if (one_in(2))
		config->clock = PICK(clocks);
	config->shards = PICK(shards);
	hooks_pick(config);
}

/* ---- Storms and quiet spells --------------------------------------------- */

static void *call_at_random(void *moves)
{
	for (int left = *(int *)moves; left > 0; left--) {
		if (one_in(32))
			dawdle();
		make_move();
	}
	return NULL;
}

static void storm(void)
{
	pthread_t callers[MAX_CALLERS];
	int count = 2 + (int)below(one_in(2) ? 2 : MAX_CALLERS - 1);
	int moves = 1 + (int)below(this_round.is_brief ? MOVES_IF_BRIEF : MOVES_A_STORM / count);
	bool has_crowd = !this_round.is_brief && one_in(8);

	poke(this_round.storming, true);
	for (int i = 0; i < count; i++)
		callers[i] = spawn(i == 0 && has_crowd ? crowd_play : call_at_random, &moves);
	for (int i = 0; i < count; i++)
		join(callers[i]);
}

static void *probe(void *unused)
{
	for (int64_t left = below(PROBES_A_SPELL); left >= 0; left--)
		quiet_probe();
	return unused;
}

static void storm_then_quiet(void)
{
	watchdog_enter("a storm blows");
	storm();
	poke(this_round.storming, false);
	watchdog_enter("a storm's tasks finish");
	quiet_settle(0);
	watchdog_enter("single calls probe a quiet pool");
	join(spawn(probe, NULL));
	watchdog_enter("tasks wait for each other to start");
	for (int i = 0; i < MEETINGS_A_SPELL; i++)
		quiet_meet();
}

/* ---- The end ------------------------------------------------------------- */

static void destroy(void)
{
	watchdog_enter("the pool is destroyed");
	poke(this_round.shut, true);
	poke(this_round.stopping, true);
	check_equal(chime_destroy(this_round.pool), 0, NULL);
	this_round.pool = NULL;
}

/* The others must be dropped, or the pool will not terminate. */
static bool may_outlast_shutdown(const struct job *job)
{
	if (peek(this_round.stopping))
		return false;
	return job->kind == PERIODIC ? !peek(this_round.dropping_periodic)
				     : !peek(this_round.dropping_delayed);
}

static void cancel_far_jobs(void)
{
	for (struct job *job = this_round.jobs; job < this_round.jobs + job_total(); job++)
		if (job_id(job) > 0 && peek(job->far) && may_outlast_shutdown(job))
			move_cancel(job, false);
}

static void await_termination(void)
{
	int err;

	do {
		if (clock_is_manual())
			check_equal(chime_advance(this_round.pool, CHIME_SEC), 0, NULL);
		err = chime_await_termination(this_round.pool,
					      clock_is_manual() ? CHIME_MS : CHIME_FOREVER);
	} while (err == -ETIMEDOUT);
	check_equal(err, 0, NULL);
	check_equal(peek(this_round.terminations), this_round.config.terminated != NULL, NULL);
}

static void shut_down_in_storm(void)
{
	watchdog_enter("a storm shuts the pool down");
	poke(this_round.closing, true);
	storm();
	if (!peek(this_round.shut))
		move_shutdown();
	watchdog_enter("the pool terminates");
	cancel_far_jobs();
	await_termination();
	audit_jobs();
	audit_stats();
	watchdog_enter("the event loops end");
	runners_join();
	destroy();
}

/* Its tasks are still running, and making calls. */
static void destroy_in_storm(void)
{
	watchdog_enter("a storm blows");
	storm();
	destroy();
	audit_jobs();
}

int64_t round_play(unsigned int seed)
{
	static const int64_t nears[] = { 2 * CHIME_US, 50 * CHIME_US, 200 * CHIME_US, CHIME_MS };
	static const int chaos_odds[] = { 3, 10, 50, 300 };
	/* Only the chaos build heeds it. With 1, a crowd's shard has chunks of both kinds. */
	static const unsigned long unlatched[] = { NO_LATCHES, NO_LATCHES, 1, 0, 0, 0 };
	int err;

	random_seed(seed);
	this_round = (struct round){
		.seed = seed, .number = this_round.number + 1, .jobs = jobs, .near = PICK(nears)
	};
	this_round.is_brief = !one_in(6);
	this_round.shuts_again = one_in(4);
	this_round.resizes = one_in(4);
	this_round.has_priorities = one_in(3);
	chaos_set_odds(PICK(chaos_odds));
	pick_config(&this_round.config);
	unlatched_chunks = PICK(unlatched);
	err = chime_create(&this_round.config, &this_round.pool);
	if (err == -EOPNOTSUPP)
		return err;
	check_equal(err, 0, NULL);
	this_round.epoch = chime_now(this_round.pool);

	runners_start();
	for (int64_t left = this_round.is_brief ? 0 : below(3); left > 0; left--)
		storm_then_quiet();
	if (has_workers() && one_in(5))
		destroy_in_storm();
	else
		shut_down_in_storm();
	audit_hooks();
	memset(jobs, 0, job_total() * sizeof(jobs[0]));
	return job_total();
}
