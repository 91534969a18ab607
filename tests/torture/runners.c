/* SPDX-License-Identifier: MIT */
/* The threads that serve the round's pool, if it has no workers. */
#include "scene.h"

/* [main] */
static pthread_t runners[MAX_RUNNERS];
static int runner_count;
static bool all_blocking;

static void on_wake(void *context)
{
	struct round *round = context;

	loop_wake(&round->loop);
}

void runners_pick(struct chime_config *config)
{
	if (!has_workers() && one_in(3))
		config->wake = on_wake;
}

void runners_start(void)
{
	const struct chime_config *config = &this_round.config;

	runner_count = has_workers() ? 0 : 1 + (int)below(config->wake ? 1 : MAX_RUNNERS);
	/* Callers of chime_advance() run tasks too. */
	this_round.has_one_runner = has_workers() ? config->max_workers == 1 && !this_round.resizes
						  : runner_count == 1 && !clock_is_manual();
	this_round.loop.pool = this_round.pool;
	this_round.loop.shut = &this_round.shut;
	all_blocking = true;
	for (int i = 0; i < runner_count; i++) {
		void *(*serve)(void *) = one_in(2) ? loop_serve_blocking : loop_serve_polling;

		if (config->wake)
			serve = loop_serve_woken;
		all_blocking &= serve == loop_serve_blocking;
		runners[i] = spawn(serve, &this_round.loop);
	}
}

int runners_count(void)
{
	return runner_count;
}

/* How many tasks the runners are sure to run side by side. */
int runners_blocking(void)
{
	return all_blocking ? runner_count : 1;
}

/* Leaves the pool with nobody to run it. Each returns after its next task. */
void runners_dismiss(void)
{
	poke(this_round.loop.quit, true);
	for (; runner_count; runner_count--)
		while (pthread_tryjoin_np(runners[runner_count - 1], NULL)) {
			SCHEDULE(do_nothing, .delay = 1);
			nap(50 * CHIME_US);
		}
}

void runners_join(void)
{
	for (int i = 0; i < runner_count; i++)
		join(runners[i]);
}
