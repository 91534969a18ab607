/* SPDX-License-Identifier: MIT */
/* Testing a day of schedules in about a millisecond: the test moves the clock itself. */
#include <chime.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "check.h"

#define MINUTE (60 * CHIME_SEC)
#define HOUR (60 * MINUTE)

struct job {
	const char *name;
	int64_t delay, period;
	struct chime_pool *pool;
	int runs;
	int64_t last_run;
};

static int run_job(void *arg)
{
	struct job *job = arg;

	job->runs++;
	job->last_run = chime_now(job->pool); /* exactly its deadline */
	return 0;
}

/* The code under test takes a pool, and does not know which clock that has. */
static chime_id start_job(struct chime_pool *pool, struct job *job)
{
	struct chime_task task = {
		.run = run_job,
		.arg = job,
		.delay = job->delay,
		.period = job->period,
	};

	job->pool = pool;
	return check(chime_schedule(pool, &task), "chime_schedule");
}

static void expect(const struct job *job, int runs, int64_t last_run)
{
	if (job->runs != runs || job->last_run != last_run)
		errx(1, "%s: %d runs, the last at %" PRId64 " ns", job->name, job->runs,
		     job->last_run);
	printf("%s: %d runs, the last at %02d:%02d\n", job->name, job->runs,
	       (int)(job->last_run / HOUR), (int)(job->last_run % HOUR / MINUTE));
}

int main(void)
{
	/* With no workers, chime_advance() runs the tasks on this thread. */
	struct chime_config config = { .clock = CHIME_CLOCK_MANUAL, .max_workers = CHIME_ZERO };
	struct job heartbeat = { .name = "heartbeat", .delay = MINUTE, .period = MINUTE };
	struct job rotation = { .name = "log rotation", .delay = 15 * MINUTE, .period = HOUR };
	struct job backup = { .name = "backup", .delay = 3 * HOUR, .period = 24 * HOUR };
	struct job logout = { .name = "idle logout", .delay = 30 * MINUTE };
	struct chime_pool *pool;
	chime_id idle_timer;
	clock_t began = clock();

	check(chime_create(&config, &pool), "chime_create");
	start_job(pool, &heartbeat);
	start_job(pool, &rotation);
	start_job(pool, &backup);
	idle_timer = start_job(pool, &logout);

	/* The user does something at 00:20, and is then idle for the rest of the day. */
	check(chime_advance(pool, 20 * MINUTE), "chime_advance");
	check(chime_reset(pool, idle_timer, logout.delay), "chime_reset");
	check(chime_advance(pool, 24 * HOUR - chime_now(pool)), "chime_advance");
	chime_destroy(pool);

	double took = (double)(clock() - began) / CLOCKS_PER_SEC;

	expect(&heartbeat, 24 * 60, 24 * HOUR);
	expect(&rotation, 24, 23 * HOUR + 15 * MINUTE);
	expect(&backup, 1, 3 * HOUR);
	expect(&logout, 1, 50 * MINUTE);
	printf("The day took %.2f ms of CPU time.\n", took * 1000);
	return 0;
}
