/* SPDX-License-Identifier: MIT */
/* One round: a pool from its making to its audit. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "scene.h"

#define MAX_CALLERS 12
#define MAX_CALLERS_IF_WIDE 80
#define MOVES_A_STORM 3000
#define MOVES_IF_BRIEF 60
#define PROBES_A_SPELL 40
#define MEETINGS_A_SPELL 4

/* With more pauses than this, a crowd can take long enough to look like a hang. */
#define CHAOS_ODDS_IN_A_CROWD 100

struct round this_round;

static struct job jobs[MAX_JOBS];
static pthread_barrier_t all_have_shards;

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

int64_t true_now(void)
{
	static const clockid_t clocks[] = {
		[CHIME_CLOCK_MONOTONIC] = CLOCK_MONOTONIC,
		[CHIME_CLOCK_BOOTTIME] = CLOCK_BOOTTIME,
		[CHIME_CLOCK_REALTIME] = CLOCK_REALTIME,
	};
	struct timespec now;

	if (clock_is_manual())
		return chime_now(this_round.pool);
	clock_gettime(clocks[this_round.config.clock], &now);
	return now.tv_sec * CHIME_SEC + now.tv_nsec;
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
	if (!(config->flags & CHIME_QUEUE_FIRST) && one_in(2))
		config->flags |= CHIME_GROW_ON_BLOCK;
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

/* Every worker retires almost as soon as it may. */
static void pick_fleeting_workers(struct chime_config *config)
{
	config->core_workers = CHIME_ZERO;
	config->max_workers = 1 + (int)below(2);
	config->keep_alive = 1 + below(one_in(2) ? CHIME_US : 100 * CHIME_US);
}

static void pick_config(struct chime_config *config)
{
	static const uint32_t clocks[] = { CHIME_CLOCK_BOOTTIME, CHIME_CLOCK_REALTIME,
					   CHIME_CLOCK_MANUAL, CHIME_CLOCK_MANUAL };
	static const uint32_t shards[] = { 0, 1, 2, 3, 16 };
	/* The cheap clock is used from 200 us on. */
	static const int64_t slacks[] = {
		1, 50 * CHIME_US, 199 * CHIME_US, 200 * CHIME_US, 200 * CHIME_US, CHIME_MS
	};

	config->max_workers = CHIME_ZERO;
	if (this_round.churns)
		pick_fleeting_workers(config);
	else if (!one_in(4))
		pick_workers(config);
	if (one_in(2))
		pick_queue(config);
	if (one_in(6))
		config->max_tasks = 20 + below(500);
	if (one_in(2) && !this_round.churns)
		config->clock = PICK(clocks);
	if (!config->spin && one_in(3))
		config->slack = PICK(slacks);
	config->shards = this_round.is_wide ? 9 + (uint32_t)below(120) : PICK(shards);
	hooks_pick(config);
	inside_pick(config);
	runners_pick(config);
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

/* A thread keeps its shard until it exits, so those that wait for each other have one each. */
static void *call_from_own_shard(void *moves)
{
	churn_once();
	pthread_barrier_wait(&all_have_shards);
	return call_at_random(moves);
}

static void storm(void)
{
	pthread_t callers[MAX_CALLERS_IF_WIDE];
	int count = this_round.is_wide ? 9 + (int)below(one_in(2) ? 8 : MAX_CALLERS_IF_WIDE - 8)
				       : 2 + (int)below(one_in(2) ? 2 : MAX_CALLERS - 1);
	int moves = 1 + (int)below(this_round.is_brief ? MOVES_IF_BRIEF : MOVES_A_STORM / count);
	int crowds = !this_round.is_brief && one_in(6) ? 1 + (int)below(2) : 0;
	void *(*call)(void *) = this_round.is_wide ? call_from_own_shard : call_at_random;

	if (crowds)
		chaos_set_odds(CHAOS_ODDS_IN_A_CROWD);
	if (this_round.churns)
		call = churn_against_shutdown;
	if (this_round.is_wide)
		check_equal(pthread_barrier_init(&all_have_shards, NULL, count - crowds), 0, NULL);
	poke(this_round.storming, !this_round.churns);
	for (int i = 0; i < count; i++)
		callers[i] = spawn(i < crowds ? crowd_play : call, &moves);
	for (int i = 0; i < count; i++)
		join(callers[i]);
	if (this_round.is_wide)
		pthread_barrier_destroy(&all_have_shards);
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
	bool home_goes_last = one_in(4);

	watchdog_enter("a storm shuts the pool down");
	poke(this_round.closing, true);
	storm();
	if (!peek(this_round.shut))
		move_shutdown();
	watchdog_enter("the pool terminates");
	cancel_far_jobs();
	await_termination();
	if (!home_goes_last) {
		home_finish();
		audit_jobs();
		audit_stats();
	}
	watchdog_enter("the event loops end");
	runners_join();
	destroy();
	if (home_goes_last) {
		home_finish();
		audit_jobs();
	}
}

/* Its tasks are still running, and making calls. */
static void destroy_in_storm(void)
{
	watchdog_enter("a storm blows");
	storm();
	if (one_in(2))
		home_end();
	destroy();
	home_finish();
	audit_jobs();
}

static int64_t forget_jobs(void)
{
	audit_hooks();
	memset(jobs, 0, job_total() * sizeof(jobs[0]));
	return job_total();
}

static int64_t play_storms(void)
{
	if (one_in(3))
		home_start();
	if (this_round.churns && one_in(4)) {
		watchdog_enter("timeouts come and go, and so do the workers");
		join(spawn(churn_against_retirement, NULL));
	}
	for (int64_t left = this_round.is_brief ? 0 : below(3); left > 0; left--)
		storm_then_quiet();
	if (has_workers() && one_in(5))
		destroy_in_storm();
	else
		shut_down_in_storm();
	return forget_jobs();
}

static int64_t play_freezes(void)
{
	freeze_play();
	watchdog_enter("the pool stops after the freezes");
	poke(this_round.shut, true);
	poke(this_round.stopping, true);
	check(chime_shutdown_now(this_round.pool, NULL, NULL) >= 0, NULL);
	runners_join();
	destroy();
	audit_jobs();
	return forget_jobs();
}

static int create_pool(void)
{
	int err = chime_create(&this_round.config, &this_round.pool);

	if (err == -EOPNOTSUPP)
		return err;
	check_equal(err, 0, NULL);
	atomic_store_explicit(&this_round.made, this_round.pool, memory_order_release);
	this_round.epoch = true_now();
	runners_start();
	return 0;
}

/* ---- The kinds of round -------------------------------------------------- */

static void jobs_pick_config(struct chime_config *config)
{
	this_round.is_brief = !one_in(6);
	this_round.churns = this_round.is_brief && one_in(5);
	this_round.is_wide = !this_round.churns && one_in(this_round.is_brief ? 20 : 4);
	pick_config(config);
}

static void groups_pick_config(struct chime_config *config)
{
	this_round.is_brief = one_in(2);
	pick_config(config);
	groups_adapt_config(config);
}

/* Those that wait for the monitor's ticks are slow, and so are rare. */
static const struct round_kind {
	const char *name;
	unsigned int share; /* of SEED_CYCLE seeds in a row */
	void (*pick_config)(struct chime_config *config);
	int64_t (*play)(void);
} kinds[] = {
	{ "jobs", 22, jobs_pick_config, play_storms },
	{ "freezes", 2, freeze_pick_config, play_freezes },
	{ "groups", 16, groups_pick_config, groups_play },
	{ "waits", 6, scene_pick_config, waits_play },
	{ "stalls", 2, stalls_pick_config, stalls_play },
	{ "suspensions", 6, suspensions_pick_config, suspensions_play },
	{ "gates", 4, scene_pick_config, gates_play },
	{ "forks", 4, scene_pick_config, forks_play },
	{ "purges", 2, scene_pick_config, purges_play },
};

/* The step is odd and large, so that even a short run meets each kind. */
static const struct round_kind *kind_of(unsigned int seed)
{
	const struct round_kind *kind = kinds;

	for (unsigned int place = seed * 39 % SEED_CYCLE; place >= kind->share; kind++)
		place -= kind->share;
	return kind;
}

const char *round_kind(unsigned int seed)
{
	return kind_of(seed)->name;
}

int64_t round_play(unsigned int seed)
{
	static const int64_t nears[] = { 2 * CHIME_US, 50 * CHIME_US, 200 * CHIME_US, CHIME_MS };
	static const int chaos_odds[] = { 3, 10, 50, 300 };
	int err;

	random_seed(seed);
	this_round = (struct round){
		.seed = seed, .number = this_round.number + 1, .jobs = jobs, .near = PICK(nears)
	};
	this_round.shuts_again = one_in(4);
	this_round.resizes = one_in(4);
	this_round.has_priorities = one_in(3);
	chaos_set_odds(PICK(chaos_odds));
	kind_of(seed)->pick_config(&this_round.config);
	err = create_pool();
	return err ? err : kind_of(seed)->play();
}
