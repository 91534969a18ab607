/* SPDX-License-Identifier: MIT */
/* The rules hold with hundreds of shards, which are found through event trees of several rows. */
#include "behaviour.h"

#include <poll.h>

SUITE(many_shards);

#define THREADS 100
#define PRIORITIES 3
#define EACH 4 /* tasks in a shard */
#define TASKS (THREADS * PRIORITIES * EACH)

/* [test] set while it cannot run   [run] read once .runs shows it */
static struct job {
	chime_id id;	  /* [test] */
	int64_t deadline; /* [test] zero for a queued task */
	int priority;	  /* [test] */
	bool cancelled;	  /* [test] */
	atomic_int runs;  /* [any] */
	int64_t ran_at;	  /* [run] */
} jobs[TASKS];

static struct chime_pool *pool;
static struct job *ran[TASKS]; /* [run] */
static atomic_int runs, threads_begun;
static struct gate all_scheduled;
static unsigned int seed;

static int note_run(void *arg)
{
	struct job *job = arg;

	job->ran_at = chime_now(pool);
	ran[runs++ % TASKS] = job;
	job->runs++;
	return 0;
}

/* It stays until all have been here, or the next would get its number and its shards. */
static void *schedule_share(void *unused)
{
	struct job *share = &jobs[(size_t)threads_begun++ * PRIORITIES * EACH];

	for (struct job *job = share; job < &share[PRIORITIES * (size_t)EACH]; job++)
		job->id = TRY_SCHEDULE(pool, .run = note_run, .arg = job, .delay = job->deadline,
				       .priority = job->priority,
				       .flags = job->deadline ? CHIME_ABSOLUTE : 0);
	gate_pass(&all_scheduled);
	return unused;
}

/*
 * The deadlines are on @steps times a @step apart, so many are equal. With no step, none has one.
 */
static void fill(struct chime_config config, int steps, int64_t step)
{
	pthread_t threads[THREADS];
	int64_t start;

	config.shards = 128;
	pool = make_pool(&config);
	start = step ? chime_now(pool) + step : 0;
	runs = threads_begun = 0;
	all_scheduled = (struct gate){ 0 };
	for (int i = 0; i < TASKS; i++)
		jobs[i] = (struct job){ .deadline = start + random_below(&seed, steps) * step,
					.priority = (i % PRIORITIES - 1) * CHIME_PRIORITY_MAX };
	for (int i = 0; i < THREADS; i++)
		threads[i] = start_thread(schedule_share, NULL);
	EVENTUALLY(all_scheduled.arrived == THREADS);
	gate_open(&all_scheduled);
	for (int i = 0; i < THREADS; i++)
		join_thread(threads[i]);
	ASSERT_EQ(stats_of(pool).accepted, TASKS);
}

static struct chime_config manual_with(int workers)
{
	return (struct chime_config){ .clock = CHIME_CLOCK_MANUAL, .max_workers = workers };
}

static bool share_a_thread(const struct job *a, const struct job *b)
{
	return (a - jobs) / (TASKS / THREADS) == (b - jobs) / (TASKS / THREADS);
}

static bool must_precede(const struct job *a, const struct job *b)
{
	if (a->deadline != b->deadline)
		return a->deadline < b->deadline;
	if (a->priority != b->priority)
		return a->priority > b->priority;
	return share_a_thread(a, b) && a < b;
}

static void assert_order(void)
{
	int wrong = 0;

	for (int i = 0, count = runs; i < count; i++)
		for (int j = i + 1; j < count; j++)
			wrong += must_precede(ran[j], ran[i]);
	ASSERT_EQ(wrong, 0);
}

static void finish(bool on_time)
{
	finish_pool(pool);
	for (int i = 0; i < TASKS; i++) {
		ASSERT_EQ(jobs[i].runs, !jobs[i].cancelled);
		if (jobs[i].runs)
			ASSERT_THAT(jobs[i].ran_at, >=, jobs[i].deadline);
		if (jobs[i].runs && on_time)
			ASSERT_EQ(jobs[i].ran_at, jobs[i].deadline);
	}
}

Test(many_shards, timers_run_by_deadline_then_by_priority_then_in_each_thread_s_order)
{
	for (int workers = CHIME_ZERO; workers <= 1; workers += 2) {
		fill(manual_with(workers), 50, CHIME_SEC);
		advance(pool, HOUR);
		assert_order();
		finish(true);
	}
}

Test(many_shards, queued_tasks_run_by_priority_then_in_each_thread_s_order)
{
	fill(manual_with(CHIME_ZERO), 1, 0);
	for (int done = 0; done < TASKS / 2; done += 6)
		ASSERT_EQ(chime_run(pool, 0, 6), 6);
	ASSERT_EQ(chime_run(pool, 0, 0), TASKS / 2);
	ASSERT_EQ(chime_next_deadline(pool), CHIME_FOREVER);
	assert_order();
	finish(true);
}

static bool is_pending(const struct job *job)
{
	return !job->runs && !job->cancelled;
}

static int64_t earliest_pending(void)
{
	int64_t earliest = CHIME_FOREVER;

	for (int i = 0; i < TASKS; i++)
		if (is_pending(&jobs[i]) && jobs[i].deadline < earliest)
			earliest = jobs[i].deadline;
	return earliest;
}

static void change_one(void)
{
	struct job *job = &jobs[random_below(&seed, TASKS)];

	if (!is_pending(job))
		return;
	job->cancelled = !random_below(&seed, 4);
	job->deadline = chime_now(pool) + 1 + random_below(&seed, CHIME_SEC);
	ASSERT_EQ(job->cancelled ? chime_cancel(pool, job->id)
				 : chime_reset_at(pool, job->id, job->deadline),
		  0);
}

Test(many_shards, a_loop_that_goes_by_the_next_deadline_is_never_late_and_comes_to_an_end)
{
	fill(manual_with(CHIME_ZERO), 1000, CHIME_MS);
	for (int turns = 0; earliest_pending() != CHIME_FOREVER; turns++) {
		const int64_t next = chime_next_deadline(pool), now = chime_now(pool);

		ASSERT_THAT(turns, <, 4 * TASKS);
		ASSERT_THAT(next, <=, earliest_pending());
		advance(pool, next > now ? next - now : 0);
		change_one();
		ASSERT_EQ(chime_run(pool, 0, 0), 0);
	}
	ASSERT_EQ(chime_next_deadline(pool), CHIME_FOREVER);
	finish(true);
}

static int submit_again(void *arg)
{
	chime_submit(pool, submit_again, arg);
	return 0;
}

Test(many_shards, a_turn_runs_all_that_is_due_in_every_shard_and_nothing_newer)
{
	fill((struct chime_config){ .max_workers = CHIME_ZERO }, 10, CHIME_US);
	pause_for(CHIME_MS);
	accepted(chime_submit(pool, submit_again, NULL));
	ASSERT_EQ(chime_run(pool, 0, 0), TASKS + 1);
	ASSERT_EQ(chime_run(pool, 0, 0), 1);
	for (int i = 1; i < TASKS; i++) {
		ASSERT_THAT(ran[i - 1]->priority, >=, ran[i]->priority);
		if (ran[i - 1]->priority == ran[i]->priority)
			ASSERT_THAT(ran[i - 1]->deadline, <=, ran[i]->deadline);
	}
	finish(false);
}

Test(many_shards, the_descriptor_fires_for_every_timer)
{
	fill((struct chime_config){ .max_workers = CHIME_ZERO }, 100, CHIME_MS);
	while (runs < TASKS) {
		struct pollfd fd = { .fd = chime_fd(pool), .events = POLLIN };

		ASSERT_EQ(poll(&fd, 1, PATIENCE / CHIME_MS), 1);
		ASSERT_THAT(chime_run(pool, 0, 0), >=, 0);
	}
	finish(false);
}

Test(many_shards, several_workers_run_everything_and_then_sleep)
{
	for (int64_t step = 0; step <= CHIME_MS; step += CHIME_MS) {
		fill((struct chime_config){ .core_workers = 3, .max_workers = 3 }, 100, step);
		await_rest(pool);
		finish(false);
	}
}
