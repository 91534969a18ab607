/* SPDX-License-Identifier: MIT */
/*
 * How runners share their time. The slow tasks here end one at a time, when the test lets them,
 * so the counts of who passed whom do not depend on the machine.
 */
#include "behaviour.h"

#include <semaphore.h>

SUITE(fairness);

#define BACKLOG 300

/* No less than a runner's credit can swing, so that one slow task makes up for any lost CPU. */
#define SLOW (16 * CHIME_MS)

struct setup {
	int runners;
	bool has_loops;	 /* threads in chime_run(), rather than workers */
	bool is_resized; /* from one worker */
	int32_t priority;
	int64_t queue_capacity;
	uint32_t shards;
};

static const struct setup sole[] = {
	{ .runners = 1 },
	{ .runners = 1, .priority = -2, .queue_capacity = 10000 },
	{ .runners = 1, .has_loops = true },
};

static const struct setup several[] = {
	{ .runners = 2 },
	{ .runners = 2, .priority = 3, .shards = 100 },
	{ .runners = 2, .queue_capacity = 10000 },
	{ .runners = 2, .is_resized = true },
};

static struct setup setup;
static struct chime_pool *pool;
static struct gate start_line, aside;
static pthread_t loop;
static sem_t permits;
static atomic_int slow_starts; /* [any] */
static atomic_int quick_runs;  /* [any] */

static int run_slowly(void *unused)
{
	(void)unused;
	slow_starts++;
	while (sem_wait(&permits))
		continue;
	return 0;
}

static void *serve(void *unused)
{
	while (chime_run(pool, CHIME_FOREVER, 1) >= 0)
		continue;
	return unused;
}

/* Leaves every runner held at the start line. */
static void begin(struct setup chosen)
{
	const int workers = chosen.is_resized ? 1 : chosen.runners;

	setup = chosen;
	start_line = aside = (struct gate){ 0 };
	slow_starts = quick_runs = 0;
	ASSERT_EQ(sem_init(&permits, 0, 0), 0);
	pool = POOL(.core_workers = setup.has_loops ? CHIME_ZERO : workers,
		    .max_workers = setup.has_loops ? CHIME_ZERO : workers,
		    .queue_capacity = setup.queue_capacity, .shards = setup.shards);
	if (setup.is_resized)
		ASSERT_EQ(chime_resize(pool, setup.runners, setup.runners), 0);
	if (setup.has_loops)
		loop = start_thread(serve, NULL);
	occupy_workers(pool, &start_line, setup.runners);
}

static void end(void)
{
	ASSERT_THAT(chime_shutdown_now(pool, NULL, NULL), >=, 0);
	gate_open(&aside);
	for (int i = 0; i < setup.runners; i++)
		sem_post(&permits);
	if (setup.has_loops)
		join_thread(loop);
	finish_pool(pool);
	sem_destroy(&permits);
}

static void add(int count, struct chime_task task)
{
	task.priority = setup.priority;
	for (int i = 0; i < count; i++)
		accepted(chime_schedule(pool, &task));
}

#define SLOW_TASK(...) TASK(.run = run_slowly, __VA_ARGS__)
#define QUICK_TASK(...) TASK(.run = count_run, .arg = &quick_runs, __VA_ARGS__)

static void start(void)
{
	gate_open(&start_line);
	EVENTUALLY(slow_starts == setup.runners);
}

/* Asserts that @count quick tasks have run before more than @most slow ones have ended. */
static void assert_quick_ones_run(int count, int most)
{
	const int before = slow_starts;

	for (int ended = 1; quick_runs < count; ended++) {
		ASSERT_THAT(ended, <=, most);
		pause_for(SLOW);
		sem_post(&permits);
		EVENTUALLY(slow_starts == before + ended);
	}
}

static void on_each(const struct setup *setups, int count, void (*scene)(void))
{
	for (int i = 0; i < count; i++) {
		begin(setups[i]);
		scene();
		end();
	}
}

#define ON_EACH(setups, scene) on_each(setups, COUNT_OF(setups), scene)

/* ---- A timer with no delay ----------------------------------------------- */

static void arm_behind_a_backlog(void)
{
	add(BACKLOG, SLOW_TASK(.delay = 0));
	add(1, QUICK_TASK(.flags = CHIME_TIMER));
	add(1, QUICK_TASK(.delay = 1));
	start();
	assert_quick_ones_run(2, 8);
}

Test(fairness, with_several_workers_a_timer_with_no_delay_holds_up_no_other)
{
	ON_EACH(several, arm_behind_a_backlog);
}

static void reset_behind_a_backlog(void)
{
	const chime_id id = SCHEDULE(pool, .run = count_run, .arg = &quick_runs, .delay = HOUR,
				     .priority = setup.priority);

	add(BACKLOG, SLOW_TASK(.delay = 0));
	start();
	ASSERT_EQ(chime_reset(pool, id, 0), 0);
	add(1, QUICK_TASK(.delay = 1));
	assert_quick_ones_run(2, 8);
}

Test(fairness, nor_does_one_that_is_reset_to_no_delay)
{
	ON_EACH(several, reset_behind_a_backlog);
}

/* ---- Timers and queued tasks --------------------------------------------- */

static void arm_behind_slow_tasks(void)
{
	add(BACKLOG, SLOW_TASK(.delay = 0));
	start();
	add(1000, QUICK_TASK(.delay = 1));
	assert_quick_ones_run(1000, 50);
}

Test(fairness, many_cheap_timers_run_for_each_slow_queued_task)
{
	ON_EACH(sole, arm_behind_slow_tasks);
	ON_EACH(several, arm_behind_slow_tasks);
}

static void submit_behind_slow_timers(void)
{
	add(BACKLOG, SLOW_TASK(.delay = 1));
	start();
	add(1000, QUICK_TASK(.delay = 0));
	assert_quick_ones_run(1000, 50);
}

Test(fairness, many_cheap_queued_tasks_run_for_each_slow_timer)
{
	ON_EACH(sole, submit_behind_slow_timers);
	ON_EACH(several, submit_behind_slow_timers);
}

static int run_a_while(struct record *record)
{
	(void)record;
	pause_for(CHIME_MS);
	return 0;
}

Test(fairness, on_the_manual_clock_they_alternate_whatever_they_cost)
{
	struct record records[12] = { 0 };

	pool = bare_pool();
	advance(pool, 10);
	for (int i = 0; i < COUNT_OF(records); i += 2) {
		records[i + 1].action = run_a_while;
		SCHEDULE(pool, RECORDED(&records[i]), .delay = 5, .flags = CHIME_ABSOLUTE);
		SCHEDULE(pool, RECORDED(&records[i + 1]));
	}
	advance(pool, 0);
	assert_ran_in_order(records, COUNT_OF(records));
	finish_pool(pool);
}

/* ---- One thread's flood -------------------------------------------------- */

static void *add_a_quick_task(void *unused)
{
	TRY_SCHEDULE(pool, .run = count_run, .arg = &quick_runs, .priority = setup.priority);
	return unused;
}

/* Empty tasks come first, and only one worker has them, so that its batches grow to the full. */
static void submit_beside_a_flood(void)
{
	SCHEDULE(pool, .run = gate_task, .arg = &aside, .priority = CHIME_PRIORITY_MAX);
	add(2000, TASK(.run = do_nothing));
	add(BACKLOG, SLOW_TASK(.delay = 0));
	gate_open(&start_line);
	EVENTUALLY(slow_starts && aside.arrived);
	join_thread(start_thread(add_a_quick_task, NULL));
	assert_quick_ones_run(1, 8);
}

Test(fairness, only_a_few_slow_tasks_of_a_flood_pass_another_thread_s_task)
{
	ON_EACH(several, submit_beside_a_flood);
}
