/* SPDX-License-Identifier: MIT */
/* Cancelling and arming in a shard of many chunks, whose slots are used again and again. */
#include "behaviour.h"

#include <sched.h>

SUITE(slot_reuse);

#define CHUNK 4096
#define QUIET (8 * CHUNK) /* the first timers, which churn leaves alone */
#define TIMERS (12 * CHUNK - 128)
#define NEXT_GENERATION CHIME_TASKS_MAX /* the slot's number is the part of an id below this */
#define LEG 128				/* timers that racers take between two meetings */

/* [test] the owner's   [run] read once .runs shows it   [rival] read once it has been joined */
struct timer {
	chime_id id;	  /* [test] */
	int64_t deadline; /* [test] */
	int armed;	  /* [test] its place among all that were armed */
	bool cancelled;	  /* [test] */
	atomic_int runs;  /* [any] */
	int order;	  /* [run] */
	int64_t ran_at;	  /* [run] */
	int rival_got;	  /* [rival] */
};

static struct chime_pool *pool;
static struct timer timers[TIMERS];
static unsigned int seed;
static int arms, cancels;
static atomic_int runs;

static int note_run(void *arg)
{
	struct timer *timer = arg;

	timer->ran_at = chime_now(pool);
	timer->order = runs;
	timer->runs++;
	runs++;
	return 0;
}

static void arm_at(struct timer *timer, int64_t deadline)
{
	timer->deadline = deadline;
	timer->armed = arms++;
	timer->cancelled = false;
	timer->id = accepted(chime_at(pool, deadline, note_run, timer));
}

/* On the manual clock, many deadlines are equal. */
static void arm(struct timer *timer)
{
	arm_at(timer, chime_now(pool) + HOUR + random_below(&seed, CHUNK));
}

static void note_cancelled(struct timer *timer)
{
	timer->cancelled = true;
	cancels++;
}

static void cancel(struct timer *timer)
{
	ASSERT_EQ(chime_cancel(pool, timer->id), 0);
	note_cancelled(timer);
}

/* For a timer that may be due. */
static void try_cancel(struct timer *timer)
{
	const int got = chime_cancel(pool, timer->id);

	if (got)
		ASSERT_EQ(got == -ENOENT || got == -EBUSY, true);
	else
		note_cancelled(timer);
}

static void rearm(struct timer *timer)
{
	cancel(timer);
	arm(timer);
}

static struct timer *any_busy(void)
{
	return &timers[QUIET + random_below(&seed, TIMERS - QUIET)];
}

static void fill(struct chime_pool *empty)
{
	pool = empty;
	seed = 1;
	arms = cancels = 0;
	runs = 0;
	for (int i = 0; i < TIMERS; i++) {
		timers[i] = (struct timer){ 0 };
		arm(&timers[i]);
	}
}

static void rearm_the_busy(void)
{
	for (int i = QUIET; i < TIMERS; i++) {
		const chime_id before = timers[i].id;

		rearm(&timers[i]);
		ASSERT_THAT(timers[i].id, !=, before);
	}
}

static void fill_and_churn(struct chime_pool *empty)
{
	fill(empty);
	rearm_the_busy();
	for (int i = 0; i < 4 * CHUNK; i++)
		rearm(any_busy());
}

static void cancel_about_half(void)
{
	for (int i = 0; i < TIMERS; i++)
		if (random_below(&seed, 2) || i == TIMERS - 1)
			cancel(&timers[i]);
}

static void assert_none_pending(void)
{
	const struct chime_stats stats = stats_of(pool);

	ASSERT_EQ(stats.accepted, arms);
	ASSERT_EQ(stats.cancelled, cancels);
	ASSERT_EQ(stats.completed, arms - cancels);
	ASSERT_EQ(stats.dropped, 0);
	ASSERT_EQ(stats.pending, 0);
}

static void assert_the_uncancelled_ran(void)
{
	for (int i = 0; i < TIMERS; i++) {
		ASSERT_EQ(timers[i].runs, !timers[i].cancelled);
		if (timers[i].runs)
			ASSERT_THAT(timers[i].ran_at, >=, timers[i].deadline);
	}
	assert_none_pending();
}

static void run_the_rest_and_finish(void)
{
	advance(pool, 3 * HOUR);
	assert_the_uncancelled_ran();
	finish_pool(pool);
}

/* For any clock. */
static void cancel_the_rest_and_finish(void)
{
	for (int i = 0; i < TIMERS; i++)
		if (!timers[i].cancelled && !timers[i].runs)
			cancel(&timers[i]);
	await_rest(pool);
	assert_the_uncancelled_ran();
	finish_pool(pool);
}

/* ---- Ids ----------------------------------------------------------------- */

/* An id also has bits above its generation. */
static void cancel_other_generations(chime_id id)
{
	for (int step = 1; step <= 16; step++) {
		ASSERT_EQ(chime_cancel(pool, id - step * NEXT_GENERATION), -ENOENT);
		ASSERT_EQ(chime_cancel(pool, id + step * NEXT_GENERATION), -ENOENT);
	}
	ASSERT_EQ(chime_cancel(pool, id + (NEXT_GENERATION << 32)), -ENOENT);
	ASSERT_EQ(chime_cancel(pool, id + INT64_MIN), -ENOENT);
}

Test(slot_reuse, stale_and_forged_ids_touch_nothing)
{
	fill_and_churn(bare_pool());
	for (int i = 0; i < CHUNK; i++) {
		struct timer *timer = any_busy();
		const chime_id forged = timer->id + (i % 33 - 16) * NEXT_GENERATION;

		if (forged != timer->id)
			ASSERT_EQ(chime_cancel(pool, forged), -ENOENT);
		rearm(timer);
	}
	for (int i = QUIET; i < TIMERS; i += 7) {
		ASSERT_EQ(chime_cancel(pool, timers[i].id + (NEXT_GENERATION << 32)), -ENOENT);
		if (i % 2)
			cancel(&timers[i]);
		cancel_other_generations(timers[i].id);
	}
	run_the_rest_and_finish();
}

/* ---- Expiry -------------------------------------------------------------- */

static void assert_order(void)
{
	static const struct timer *ran[TIMERS];

	for (int i = 0; i < TIMERS; i++)
		if (timers[i].runs)
			ran[timers[i].order] = &timers[i];
	for (int i = 1; i < runs; i++) {
		ASSERT_EQ(ran[i]->ran_at, ran[i]->deadline);
		ASSERT_THAT(ran[i - 1]->deadline, <=, ran[i]->deadline);
		if (ran[i - 1]->deadline == ran[i]->deadline)
			ASSERT_THAT(ran[i - 1]->armed, <, ran[i]->armed);
	}
}

static void expire_on(struct chime_pool *empty)
{
	fill_and_churn(empty);
	cancel_about_half();
	advance(pool, 2 * HOUR);
	assert_the_uncancelled_ran();
	assert_order();
	for (int i = QUIET; i < TIMERS; i++)
		ASSERT_EQ(chime_cancel(pool, timers[i].id), -ENOENT);
	finish_pool(pool);
}

Test(slot_reuse, exactly_the_uncancelled_timers_run_in_order_and_on_time)
{
	expire_on(bare_pool());
	expire_on(POOL(.clock = CHIME_CLOCK_MANUAL, .max_workers = 1));
}

/* ---- Races; internal/ holds threads in the narrowest windows ------------- */

static atomic_int arrivals;

/* Spins, because a sleeper would wake too late for the race. */
static void meet_before(int leg)
{
	const int64_t until = real_now() + PATIENCE;

	arrivals++;
	while (arrivals < 2 * ((leg - QUIET) / LEG + 1) && real_now() < until)
		sched_yield();
}

/* Takes each leg from its far end, so that the two are sure to cross. */
static void cancel_against(void *(*rival)(void *))
{
	const pthread_t thread = start_thread(rival, NULL);

	for (int leg = QUIET; leg < TIMERS; leg += LEG) {
		meet_before(leg);
		for (int i = leg + LEG - 1; i >= leg; i--)
			try_cancel(&timers[i]);
	}
	join_thread(thread);
}

static void *cancel_each_leg(void *unused)
{
	for (int leg = QUIET; leg < TIMERS; leg += LEG) {
		meet_before(leg);
		for (int i = leg; i < leg + LEG; i++)
			timers[i].rival_got = chime_cancel(pool, timers[i].id);
	}
	return unused;
}

Test(slot_reuse, one_of_two_racing_cancels_wins)
{
	fill(bare_pool());
	rearm_the_busy();
	cancel_against(cancel_each_leg);
	for (int i = QUIET; i < TIMERS; i++) {
		ASSERT_EQ(timers[i].rival_got == 0, !timers[i].cancelled);
		if (!timers[i].cancelled)
			note_cancelled(&timers[i]);
	}
	run_the_rest_and_finish();
}

static void *expire_each_leg(void *unused)
{
	for (int leg = QUIET; leg < TIMERS; leg += LEG) {
		meet_before(leg);
		chime_advance(pool, LEG);
	}
	return unused;
}

Test(slot_reuse, a_timer_that_is_cancelled_as_it_expires_runs_or_is_cancelled)
{
	fill(bare_pool());
	for (int i = QUIET; i < TIMERS; i++) {
		cancel(&timers[i]);
		arm_at(&timers[i], 1 + i - QUIET);
	}
	cancel_against(expire_each_leg);
	run_the_rest_and_finish();
}

Test(slot_reuse, so_does_one_that_workers_take_on_a_real_clock)
{
	fill(POOL(.max_workers = 2));
	for (int i = QUIET; i < TIMERS; i++) {
		cancel(&timers[i]);
		arm_at(&timers[i], chime_now(pool) + random_below(&seed, 200 * CHIME_US));
		if (i % 4 && i >= QUIET + LEG)
			try_cancel(&timers[i - LEG]);
	}
	EVENTUALLY(runs == arms - cancels - QUIET);
	cancel_the_rest_and_finish();
}

/* ---- Memory -------------------------------------------------------------- */

Test(slot_reuse, churn_takes_no_memory)
{
	uint64_t before;

	fill(bare_pool());
	before = stats_of(pool).bytes;
	rearm_the_busy();
	for (int i = 0; i < 4 * CHUNK; i++)
		rearm(any_busy());
	ASSERT_THAT(stats_of(pool).bytes, <, before + CHUNK);
	finish_pool(pool);
}

/* The owner's cached slots could each keep a chunk. */
static uint64_t bytes_left(bool churned, int stride)
{
	uint64_t peak, left;

	fill(bare_pool());
	if (churned)
		rearm_the_busy();
	peak = stats_of(pool).bytes;
	for (int i = 0; i < TIMERS; i++)
		cancel(&timers[TIMERS - 1 - (int64_t)i * stride % TIMERS]);
	left = stats_of(pool).bytes;
	ASSERT_THAT(left, <, peak / 2);
	finish_pool(pool);
	return left;
}

Test(slot_reuse, as_much_memory_goes_back_after_churn_and_in_any_order)
{
	const uint64_t plain = bytes_left(false, 1);

	ASSERT_THAT(bytes_left(true, 1), <, plain + CHUNK);
	ASSERT_THAT(bytes_left(true, CHUNK + 3), <, plain + CHUNK);
}

/* The cancelled timer's slot goes to the owner's cache. */
static uint64_t bytes_after_expiry(bool cancels_one)
{
	uint64_t left;

	fill(bare_pool());
	if (cancels_one) {
		rearm(&timers[QUIET + CHUNK]);
		cancel(&timers[QUIET + CHUNK]);
	}
	advance(pool, 2 * HOUR);
	for (int i = 0; i < 4 * CHUNK; i++) {
		accepted(chime_after(pool, 1, do_nothing, NULL));
		advance(pool, 1);
	}
	left = stats_of(pool).bytes;
	finish_pool(pool);
	return left;
}

Test(slot_reuse, one_cancelled_timer_does_not_keep_its_chunk_for_ever)
{
	ASSERT_THAT(bytes_after_expiry(true), <, bytes_after_expiry(false) + CHUNK);
}
