/* SPDX-License-Identifier: MIT */
/*
 * The two back ends side by side. They differ by less than a machine drifts in a second, so a pool
 * of each takes short turns in one process. A back end that cannot be had has no figures.
 */
#include <errno.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

#include "patterns.h"

#define TURN 50	       /* tasks */
#define GAP (400 * US) /* between tasks: long enough for every worker to be asleep */

struct side {
	const char *name;
	enum chime_backend backend;
	struct chime_pool *pool;
	int64_t cpu;
	int64_t *delays; /* each is minus the time at which its task is due, until that runs */
};

static sem_t ran; /* hands a task's delay back to the main thread */

static int note_delay(void *delay)
{
	*(int64_t *)delay += now_ns();
	return sem_post(&ran);
}

/* Timers so far apart that each takes a sleep of its own. */
static void sleep_turn(struct chime_pool *on, int64_t *delays)
{
	int64_t deadline = now_ns() + GAP;

	for (int i = 0; i < TURN; i++, deadline += GAP) {
		delays[i] = -deadline;
		accepted(chime_at(on, deadline, note_delay, &delays[i]));
	}
	sleep_ns(deadline - now_ns());
}

/* Tasks that each have to wake a worker. */
static void wake_turn(struct chime_pool *on, int64_t *delays)
{
	for (int i = 0; i < TURN; i++) {
		delays[i] = -now_ns();
		accepted(chime_submit(on, note_delay, &delays[i]));
		sleep_ns(GAP);
	}
}

static void side_start(struct side *side, int count)
{
	struct chime_config config = { .core_workers = workers_wanted(),
				       .flags = CHIME_PRESTART,
				       .backend = side->backend };
	int err = chime_create(&config, &side->pool);

	if (err == -EOPNOTSUPP)
		return;
	require(!err, "cannot create the pool");
	side->delays = allocate(count, sizeof(*side->delays));
}

static void side_report(const struct side *side, const char *figure, double ns)
{
	char metric[32];

	snprintf(metric, sizeof(metric), "%s_%s", side->name, figure);
	report(metric, ns);
}

static void side_finish(struct side *side, int count)
{
	if (!side->delays)
		return;
	require(quantile_of(side->delays, count, 0) >= 0, "a timer ran early");
	side_report(side, "cpu_ns", (double)side->cpu / count);
	side_report(side, "p50_ns", quantile_of(side->delays, count, 500));
	side_report(side, "p99_ns", quantile_of(side->delays, count, 990));
	chime_destroy(side->pool);
	free(side->delays);
}

static void side_take_turn(struct side *side, void (*turn)(struct chime_pool *, int64_t *),
			   int first)
{
	int64_t cpu = cpu_ns();

	if (!side->delays)
		return;
	turn(side->pool, &side->delays[first]);
	for (int i = 0; i < TURN; i++)
		require(!sem_wait(&ran), "cannot wait for a task");
	side->cpu += cpu_ns() - cpu;
}

static void compare(void (*turn)(struct chime_pool *, int64_t *), int count)
{
	struct side sides[] = { { .name = "uring", .backend = CHIME_BACKEND_URING },
				{ .name = "futex", .backend = CHIME_BACKEND_FUTEX } };

	require(count % TURN == 0, "the count is not a multiple of 50");
	sem_init(&ran, 0, 0);
	for (int i = 0; i < 2; i++) {
		side_start(&sides[i], count);
		side_take_turn(&sides[i], turn, 0); /* to warm up */
		sides[i].cpu = 0;
	}
	for (int first = 0; first < count; first += TURN)
		for (int i = 0; i < 2; i++)
			side_take_turn(&sides[i], turn, first);
	for (int i = 0; i < 2; i++)
		side_finish(&sides[i], count);
}

void sleeps(int count)
{
	compare(sleep_turn, count);
}

void wakeups(int count)
{
	compare(wake_turn, count);
}
