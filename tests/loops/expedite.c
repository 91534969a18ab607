/* SPDX-License-Identifier: MIT */
/* chime_expedite() and chime_set_period(). */
#include "loops.h"

SUITE(expedite);

static struct chime_pool *pool;
static struct record record;

static void open_pool(void)
{
	record = (struct record){ .pool = pool = MANUAL_POOL(0) };
}

Test(expedite, it_brings_a_run_forward_and_never_puts_one_off)
{
	chime_id id;

	open_pool();
	id = SCHEDULE(pool, RECORDED(&record), .delay = 100);
	ASSERT_EQ(chime_expedite(pool, id, 101), 0);
	ASSERT_EQ(chime_expedite(pool, id, CHIME_FOREVER), 0);
	ASSERT_EQ(status_of(pool, id).deadline, 100);
	ASSERT_EQ(chime_expedite(pool, id, 30), 0);
	advance(pool, HOUR);
	ASSERT_ENDED(&record, CHIME_COMPLETED, 1);
	ASSERT_EQ(record.ran_at[0], 30);
	finish_pool(pool);
}

Test(expedite, a_reusable_task_runs_within_that_long_however_often_it_is_said)
{
	chime_id id;

	open_pool();
	id = SCHEDULE(pool, RECORDED(&record), .delay = CHIME_FOREVER, .flags = CHIME_REUSABLE);
	for (int i = 0; i < 30; i++) {
		ASSERT_EQ(chime_expedite(pool, id, 10), 0);
		advance(pool, 1);
	}
	ASSERT_EQ(record.runs, 3);
	for (int i = 0; i < 3; i++)
		ASSERT_EQ(record.ran_at[i], 10 * (i + 1));
	finish_pool(pool);
}

Test(expedite, during_a_run_it_is_about_the_next_one)
{
	struct gate gate = { 0 };
	chime_id id;

	pool = POOL(.max_workers = 1);
	record.run_gate = &gate;
	id = SCHEDULE(pool, RECORDED(&record), .flags = CHIME_REUSABLE);
	EVENTUALLY(gate.arrived);
	ASSERT_EQ(chime_expedite(pool, id, HOUR), 0);
	ASSERT_EQ(chime_expedite(pool, id, CHIME_MS), 0);
	ASSERT_EQ(chime_expedite(pool, id, HOUR), 0);
	gate_open(&gate);
	EVENTUALLY(record.runs == 2);
	finish_pool(pool);
}

static int expedite_self(struct record *self)
{
	if (self->runs == 1)
		chime_expedite(pool, chime_self(), *(int64_t *)self->context);
	return self->returns;
}

/* A task with a period of 10, due at 10, whose first run is at 35 and expedites it. */
static int64_t deadline_after_a_late_run(uint32_t flags, int64_t delay, int result)
{
	int64_t deadline;
	chime_id id;

	open_pool();
	record.action = expedite_self;
	record.context = &delay;
	record.returns = result;
	advance(pool, 35);
	id = SCHEDULE(pool, RECORDED(&record), .delay = 10, .period = 10,
		      .flags = flags | CHIME_ABSOLUTE);
	ASSERT_EQ(chime_run(pool, 0, 1), 1);
	deadline = status_of(pool, id).deadline;
	finish_pool(pool);
	return deadline;
}

/* To expedite itself is to reset itself, so a failure does not end it. */
Test(expedite, a_periodic_task_gets_the_sooner_of_that_and_its_next_period)
{
	for (int result = -1; result <= 0; result++) {
		ASSERT_EQ(deadline_after_a_late_run(0, 2, result), 20);
		ASSERT_EQ(deadline_after_a_late_run(CHIME_SKIP_MISSED, 2, result), 37);
		ASSERT_EQ(deadline_after_a_late_run(CHIME_SKIP_MISSED, 7, result), 40);
		ASSERT_EQ(deadline_after_a_late_run(CHIME_FIXED_DELAY, 7, result), 42);
		ASSERT_EQ(deadline_after_a_late_run(CHIME_FIXED_DELAY, 20, result), 45);
	}
}

Test(expedite, both_calls_refuse_what_they_cannot_change)
{
	struct gate gate = { 0 };
	chime_id running, queued, ended, periodic;

	pool = POOL(.max_workers = 1);
	running = accepted(chime_after(pool, 0, gate_task, &gate));
	EVENTUALLY(gate.arrived);
	queued = accepted(chime_submit(pool, do_nothing, NULL));
	periodic = accepted(chime_every(pool, HOUR, do_nothing, NULL));
	ended = SCHEDULE(pool, .run = do_nothing, .period = HOUR, .flags = CHIME_KEEP);
	ASSERT_EQ(chime_cancel(pool, ended), 0);

	ASSERT_EQ(chime_expedite(NULL, periodic, 0), -EINVAL);
	ASSERT_EQ(chime_expedite(pool, running, 0), -EBUSY);
	ASSERT_EQ(chime_expedite(pool, queued, 0), -EINVAL);
	ASSERT_EQ(chime_expedite(pool, ended, 0), -ENOENT);
	ASSERT_EQ(chime_expedite(pool, 0, 0), -ENOENT);

	ASSERT_EQ(chime_set_period(NULL, periodic, 1), -EINVAL);
	ASSERT_EQ(chime_set_period(pool, periodic, 0), -EINVAL);
	ASSERT_EQ(chime_set_period(pool, periodic, -1), -EINVAL);
	ASSERT_EQ(chime_set_period(pool, running, 1), -EINVAL);
	ASSERT_EQ(chime_set_period(pool, queued, 1), -EINVAL);
	ASSERT_EQ(chime_set_period(pool, ended, 1), -ENOENT);
	ASSERT_EQ(chime_set_period(pool, -1, 1), -ENOENT);
	gate_open(&gate);
	finish_pool(pool);
}

static int shorten_third_period(struct record *self)
{
	return self->runs == 3 ? chime_set_period(pool, chime_self(), 1) : 0;
}

Test(expedite, a_new_period_counts_from_the_next_deadline_or_from_the_run_in_progress)
{
	const uint32_t pacings[] = { 0, CHIME_FIXED_DELAY, CHIME_SKIP_MISSED };
	const int64_t times[] = { 10, 20, 120, 121, 122 };

	for (int i = 0; i < COUNT_OF(pacings); i++) {
		chime_id id;

		open_pool();
		record.action = shorten_third_period;
		id = SCHEDULE(pool, RECORDED(&record), .delay = 10, .period = 10,
			      .flags = pacings[i]);
		advance(pool, 15);
		ASSERT_EQ(chime_set_period(pool, id, 100), 0);
		advance(pool, 107);
		ASSERT_EQ(record.runs, COUNT_OF(times));
		for (int run = 0; run < COUNT_OF(times); run++)
			ASSERT_EQ(record.ran_at[run], times[run]);
		finish_pool(pool);
	}
}

/* ---- Against the reuse of the slot --------------------------------------- */

#define REUSES 20000

static _Atomic chime_id victim; /* [any] negative: stop */
static atomic_int hits, bad_answers;

static void *meddle(void *unused)
{
	for (chime_id id; (id = victim) >= 0;) {
		const int answers[] = { chime_expedite(pool, id, 5),
					chime_set_period(pool, id, 1) };

		for (int i = 0; i < COUNT_OF(answers); i++) {
			hits += !answers[i];
			bad_answers += answers[i] && answers[i] != -ENOENT && answers[i] != -EBUSY;
		}
	}
	return unused;
}

/* One thread's next task takes the slot that it has just freed. A run shows its period. */
static void reuse_the_slot(void)
{
	chime_id id = SCHEDULE(pool, .run = do_nothing, .delay = HOUR, .period = HOUR);

	victim = id;
	ASSERT_EQ(chime_run(pool, 0, 0), 0);
	ASSERT_EQ(chime_cancel(pool, id), 0);
	id = SCHEDULE(pool, .run = do_nothing, .period = HOUR);
	ASSERT_EQ(chime_run(pool, 0, 0), 1);
	ASSERT_EQ(status_of(pool, id).deadline, HOUR);
	ASSERT_EQ(chime_cancel(pool, id), 0);
}

Test(expedite, neither_call_touches_the_next_task_in_the_slot)
{
	pthread_t thread;

	open_pool();
	thread = start_thread(meddle, NULL);
	for (int i = 0; i < REUSES || hits < 10; i++)
		reuse_the_slot();
	victim = -1;
	join_thread(thread);
	ASSERT_EQ(bad_answers, 0);
	finish_pool(pool);
}
