/* SPDX-License-Identifier: MIT */
/*
 * chime. Built with -DSPIN=ns, its workers spin that long before each deadline. Built with
 * -DSLACK=ns, the pool has that slack; only that build names the field, which 0.1.0 lacks.
 */
#include <chime.h>

#include "peer.h"

#ifndef SPIN
#define SPIN 0
#endif

static struct chime_pool *pool;

static int on_timer(void *timer)
{
	fired(timer);
	return 0;
}

static void start(int workers)
{
	struct chime_config config = { .core_workers = workers,
				       .flags = CHIME_PRESTART,
				       .spin = SPIN };

#ifdef SLACK
	config.slack = SLACK;
#endif
	require(!chime_create(&config, &pool), "cannot create the pool");
}

/* stop() checks that no task was refused. */
static void arm(void *timer, int64_t delay)
{
	*(chime_id *)timer = chime_after(pool, delay, on_timer, timer);
}

static void cancel(void *timer)
{
	require(!chime_cancel(pool, *(chime_id *)timer), "chime_cancel failed");
}

static void rearm(void *timer, int64_t delay)
{
	require(!chime_reset(pool, *(chime_id *)timer, delay), "chime_reset failed");
}

static void submit(void *timer)
{
	chime_submit(pool, on_timer, timer);
}

static int on_spawn(void *levels)
{
	spawned((intptr_t)levels);
	return 0;
}

static void spawn(intptr_t levels)
{
	chime_submit(pool, on_spawn, (void *)levels);
}

#ifndef NO_GROUPS
static chime_id strands[STRANDS];

static void open_strands(void)
{
	for (int i = 0; i < STRANDS; i++) {
		strands[i] = chime_group_open(pool, &(struct chime_group){ .max_running = 1 });
		require(strands[i] > 0, "cannot open a group");
	}
}

static int on_post(void *strand)
{
	posted((intptr_t)strand);
	return 0;
}

static void post(intptr_t strand)
{
	struct chime_task task = { .run = on_post,
				   .arg = (void *)strand,
				   .group = strands[strand] };

	chime_schedule(pool, &task);
}
#endif

#ifndef NO_FORKS
static int do_work(void *work)
{
	(*(void (**)(void))work)();
	return 0;
}

/* In a task, so that the caller is one of the workers, as it is for the peers. */
static void enter(void (*work)(void), bool forks)
{
	struct chime_task task = { .run = do_work, .arg = (void *)&work, .flags = CHIME_KEEP };
	chime_id id = chime_schedule(pool, &task);

	(void)forks;
	require(chime_wait(pool, id, CHIME_FOREVER, NULL) == CHIME_COMPLETED,
		"the work did not run");
	chime_release(pool, id);
}

/* Replaces n with fib(n). */
static int fib_in_place(void *arg)
{
	int64_t *n = arg, first = *n - 1, second = *n - 2;

	if (*n < 2)
		return 0;
	chime_fork_join(pool, fib_in_place, &first, fib_in_place, &second);
	*n = first + second;
	return 0;
}

static int64_t fib(int n)
{
	int64_t value = n;

	fib_in_place(&value);
	return value;
}

static int add_one(void *count)
{
	++*(int64_t *)count;
	return 0;
}

static int64_t flat(int forks)
{
	_Alignas(128) int64_t first = 0, second = 0;

	for (int i = 0; i < forks; i++)
		chime_fork_join(pool, add_one, &first, add_one, &second);
	return first + second;
}

static void fork_join(int (*half)(void *), void *first, void *second)
{
	chime_fork_join(pool, half, first, half, second);
}

static int run_items(void *arg, size_t from, size_t to)
{
	(void)arg;
	for (size_t i = from; i < to; i++)
		run_item(i);
	return 0;
}

static void parallel_for(size_t count, bool even)
{
	(void)even;
	chime_parallel_for(pool, count, run_items, NULL);
}

static const struct forker forker = { enter, fib, flat, fork_join, parallel_for };
#endif

#ifndef NO_SUSPEND
static struct player_loop {
	_Alignas(128) struct chime_pool *pool; /* set before any loop runs */
	int playing;			       /* its thread only, once that has started */
} player_loops[LOOPS];

/* Set before any loop runs. */
static struct {
	struct player_loop *loop;
	chime_id id;
} players[2 * PAIRS];

static int play(void *arg)
{
	intptr_t self = (intptr_t)arg;

	if (!has_ball(self))
		return chime_suspend(CHIME_FOREVER);

	bool again = pass_ball(self);

	chime_resume(players[self ^ 1].loop->pool, players[self ^ 1].id);
	if (again)
		return chime_suspend(CHIME_FOREVER);
	players[self].loop->playing--;
	return 0;
}

static void start_players(int count, int loops)
{
	struct chime_config config = { .max_workers = CHIME_ZERO };

	for (int i = 0; i < loops; i++)
		require(!chime_create(&config, &player_loops[i].pool), "cannot create a loop");
	for (intptr_t i = 0; i < count; i++) {
		players[i].loop = &player_loops[i % loops];
		players[i].loop->playing++;
		players[i].id = chime_submit(players[i].loop->pool, play, (void *)i);
		require(players[i].id > 0, "the loop refused a player");
	}
}

static void run_players(intptr_t loop)
{
	while (player_loops[loop].playing)
		require(chime_run(player_loops[loop].pool, CHIME_FOREVER, 0) >= 0,
			"chime_run failed");
}
#endif

static void stop(void)
{
	struct chime_stats stats;

	require(!chime_get_stats(pool, &stats) && !stats.rejected, "the pool refused tasks");
	chime_destroy(pool);
}

const struct peer peer = {
	.timer_size = sizeof(chime_id),
	.start = start,
	.arm = arm,
	.cancel = cancel,
	.rearm = rearm,
	.submit = submit,
	.spawn = spawn,
#ifndef NO_GROUPS
	.open_strands = open_strands,
	.post = post,
#endif
#ifndef NO_FORKS
	.forker = &forker,
#endif
#ifndef NO_SUSPEND
	.start_players = start_players,
	.run_players = run_players,
#endif
	.stop = stop,
};
