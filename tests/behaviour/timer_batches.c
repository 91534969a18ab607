/* SPDX-License-Identifier: MIT */
/* Many timers that are due together, as a worker takes them: each is pending until it starts. */
#include "behaviour.h"

SUITE(timer_batches);

#define TIMERS 600

struct timer {
	struct record record;
	chime_id id;
	int64_t deadline;
	int answer; /* of the call that its run made */
};

static struct timer timers[TIMERS];
static struct chime_pool *pool;

/* Two at each deadline. The one worker finds all of them overdue when the @gate is opened. */
static void arm_behind(struct gate *gate, int (*action)(struct record *record))
{
	int64_t start;

	occupy_workers(pool, gate, 1);
	start = chime_now(pool) + 1;
	for (int i = 0; i < TIMERS; i++) {
		struct timer *timer = &timers[i];

		*timer = (struct timer){ { pool, .action = action }, .deadline = start + i / 2 };
		timer->id = SCHEDULE(pool, RECORDED(&timer->record), .delay = timer->deadline,
				     .flags = CHIME_ABSOLUTE);
	}
	EVENTUALLY(chime_now(pool) > start + TIMERS);
}

static void run_all(int (*action)(struct record *record))
{
	struct gate gate = { 0 };

	pool = POOL(.max_workers = 1);
	arm_behind(&gate, action);
	gate_open(&gate);
	ASSERT_EQ(chime_wait_idle(pool, PATIENCE), 0);
}

static int index_of(struct record *record)
{
	return (int)((struct timer *)record - timers);
}

/* Those that have run did so in their order, and none early. */
static void assert_in_order(void)
{
	int last = 0;

	for (int i = 0; i < TIMERS; i++) {
		if (!timers[i].record.runs)
			continue;
		ASSERT_THAT(timers[i].record.order, >, last);
		ASSERT_THAT(timers[i].record.ran_at[0], >=, timers[i].deadline);
		last = timers[i].record.order;
	}
}

static int look_at_next(struct record *record)
{
	struct timer *timer = (struct timer *)record, *next = timer + 1;
	struct chime_status status = { 0 };
	struct chime_stats stats = { 0 };

	if (next == timers + TIMERS)
		return 0;
	chime_query(pool, next->id, &status);
	chime_get_stats(pool, &stats);
	timer->answer = status.state != CHIME_PENDING || status.deadline != next->deadline ||
			chime_next_deadline(pool) > next->deadline ||
			stats.pending != (uint64_t)(timers + TIMERS - next);
	return 0;
}

Test(timer_batches, they_run_in_order_and_the_next_is_still_pending)
{
	uint64_t counted = 0;

	run_all(look_at_next);
	for (int i = 0; i < TIMERS; i++) {
		ASSERT_ENDED(&timers[i].record, CHIME_COMPLETED, 1);
		ASSERT_EQ(timers[i].answer, 0);
	}
	assert_in_order();
	for (int i = 0; i < CHIME_LATENESS_BUCKETS; i++)
		counted += stats_of(pool).lateness[i];
	ASSERT_EQ(counted, TIMERS);
	finish_pool(pool);
}

/* Far enough apart for a batch to grow between them. */
#define STRIDE 100
#define IS_ACTOR(i) ((i) % STRIDE == 90)

static atomic_int strays; /* [any] runs of timers that are an hour off */

/* The new timers may take the slots of the cancelled ones. */
static int cancel_ahead(struct record *record)
{
	const int i = index_of(record);

	for (int ahead = 1; IS_ACTOR(i) && ahead <= 3; ahead += 2) {
		timers[i].answer |= chime_cancel(pool, timers[i + ahead].id);
		chime_after(pool, HOUR, count_run, &strays);
	}
	return 0;
}

Test(timer_batches, a_run_can_cancel_those_that_follow_it)
{
	run_all(cancel_ahead);
	for (int i = 0; i < TIMERS; i++) {
		const bool is_victim = IS_ACTOR(i - 1) || IS_ACTOR(i - 3);

		ASSERT_ENDED(&timers[i].record, is_victim ? CHIME_CANCELLED : CHIME_COMPLETED,
			     !is_victim);
		ASSERT_EQ(timers[i].answer, 0);
	}
	assert_in_order();
	ASSERT_EQ(strays, 0);
	finish_pool(pool);
}

static int postpone_ahead(struct record *record)
{
	const int i = index_of(record);

	if (!IS_ACTOR(i))
		return 0;
	timers[i + 2].deadline = chime_now(pool) + 2 * CHIME_MS;
	timers[i].answer = chime_reset(pool, timers[i + 1].id, HOUR) |
			   chime_reset_at(pool, timers[i + 2].id, timers[i + 2].deadline);
	return 0;
}

Test(timer_batches, or_put_them_off)
{
	run_all(postpone_ahead);
	for (int i = 0; i < TIMERS; i++) {
		ASSERT_EQ(timers[i].answer, 0);
		if (IS_ACTOR(i - 1)) {
			ASSERT_EQ(timers[i].record.runs, 0);
			ASSERT_EQ(chime_reset(pool, timers[i].id, 0), 0);
		}
		AWAIT_END(&timers[i].record, CHIME_COMPLETED, 1);
		ASSERT_THAT(timers[i].record.ran_at[0], >=, timers[i].deadline);
	}
	finish_pool(pool);
}

static int bring_forward(struct record *record)
{
	const int i = index_of(record);

	if (IS_ACTOR(i))
		timers[i].answer = chime_reset_at(pool, timers[i + 5].id, timers[0].deadline);
	return 0;
}

Test(timer_batches, or_bring_one_forward)
{
	run_all(bring_forward);
	for (int i = 0; i < TIMERS; i++) {
		ASSERT_ENDED(&timers[i].record, CHIME_COMPLETED, 1);
		if (IS_ACTOR(i))
			ASSERT_EQ(timers[i + 5].record.order, timers[i].record.order + 1);
	}
	finish_pool(pool);
}

static struct record newcomers[TIMERS / STRIDE];

/* An earlier timer, a queued task of higher priority, or a timer of higher priority. */
static int add_a_newcomer(struct record *record)
{
	const int i = index_of(record), kind = i / STRIDE % 3;

	if (IS_ACTOR(i))
		TRY_SCHEDULE(pool, RECORDED(&newcomers[i / STRIDE]), .priority = kind > 0,
			     .flags = kind == 1 ? 0 : CHIME_ABSOLUTE,
			     .delay = kind == 1 ? 0 : timers[kind ? TIMERS - 1 : 0].deadline);
	return 0;
}

Test(timer_batches, one_that_is_earlier_or_more_urgent_goes_next)
{
	run_all(add_a_newcomer);
	assert_in_order();
	for (int i = 0; i < TIMERS; i++)
		if (IS_ACTOR(i))
			ASSERT_EQ(newcomers[i / STRIDE].order, timers[i].record.order + 1);
	finish_pool(pool);
}

static void run_taken(void *unused, const struct chime_task *task)
{
	(void)unused;
	task->run(task->arg);
}

static int stop_halfway(struct record *record)
{
	if (index_of(record) == TIMERS / 2)
		timers[0].answer = (int)chime_shutdown_now(pool, run_taken, NULL);
	return 0;
}

Test(timer_batches, a_shutdown_takes_back_the_rest_in_order)
{
	run_all(stop_halfway);
	ASSERT_EQ(chime_await_termination(pool, PATIENCE), 0);
	ASSERT_EQ(timers[0].answer, TIMERS / 2 - 1);
	for (int i = 0; i < TIMERS; i++) {
		ASSERT_EQ(timers[i].record.runs, 1);
		ASSERT_EQ(timers[i].record.ends, i <= TIMERS / 2);
	}
	assert_in_order();
	finish_pool(pool);
}

Test(timer_batches, one_that_blocks_holds_up_none_of_the_others)
{
	struct gate start = { 0 }, stuck = { 0 };

	pool = POOL(.max_workers = 1);
	arm_behind(&start, NULL);
	timers[TIMERS - 5].record.run_gate = &stuck;
	gate_open(&start);
	EVENTUALLY(stuck.arrived);
	ASSERT_EQ(chime_resize(pool, 2, 2), 0);
	for (int i = TIMERS - 4; i < TIMERS; i++)
		AWAIT_END(&timers[i].record, CHIME_COMPLETED, 1);
	open_and_finish(&stuck, pool);
}

Test(timer_batches, each_runs_once_or_is_cancelled_when_workers_and_a_canceller_race)
{
	pool = POOL(.core_workers = 3, .max_workers = 3);
	for (int round = 0; round < 20; round++) {
		const int64_t deadline = chime_now(pool) + 300 * CHIME_US;

		for (int i = 0; i < TIMERS; i++) {
			timers[i] = (struct timer){ .record.pool = pool };
			timers[i].id = SCHEDULE(pool, RECORDED(&timers[i].record),
						.delay = deadline, .flags = CHIME_ABSOLUTE);
		}
		spin_for(deadline - chime_now(pool) + round * 10 * CHIME_US);
		for (int i = 0; i < TIMERS; i++)
			timers[i].answer = i % 8 ? -ENOENT : chime_cancel(pool, timers[i].id);
		for (int i = 0; i < TIMERS; i++) {
			AWAIT_END(&timers[i].record,
				  timers[i].answer ? CHIME_COMPLETED : CHIME_CANCELLED,
				  timers[i].answer != 0);
			if (timers[i].answer)
				ASSERT_THAT(timers[i].record.ran_at[0], >=, deadline);
		}
	}
	finish_pool(pool);
}

Test(timer_batches, periodic_ones_stay_exact_on_the_manual_clock)
{
	pool = POOL(.max_workers = 1, .clock = CHIME_CLOCK_MANUAL);
	for (int i = 0; i < TIMERS; i++) {
		timers[i].record.pool = pool;
		SCHEDULE(pool, RECORDED(&timers[i].record), .delay = 10 + i / 200, .period = 10);
	}
	advance(pool, 45);
	for (int i = 0; i < TIMERS; i++) {
		ASSERT_EQ(timers[i].record.runs, 4);
		for (int run = 0; run < 4; run++)
			ASSERT_EQ(timers[i].record.ran_at[run], 10 * (run + 1) + i / 200);
	}
	assert_in_order();
	finish_pool(pool);
}
