/* SPDX-License-Identifier: MIT */
/* Bounded races between the calls on a group. */
#include "groups.h"

SUITE(races);

#define ROUNDS 100

Test(races, a_join_against_the_end)
{
	struct chime_pool *pool = WORKERS(2);

	for (int round = 0; round < ROUNDS; round++) {
		struct record group = { 0 }, member = { 0 };
		const chime_id id = GROUP(pool, WATCHED(&group), .max_running = round % 2);
		const chime_id last = SCHEDULE(pool, do_nothing, .delay = HOUR, .group = id);
		struct call calls[] = {
			CALL(CALL_SCHEDULE, .pool = pool,
			     .task = { RECORDED(&member), .group = id }),
			CALL(CALL_CANCEL, .pool = pool, .id = round % 4 < 2 ? last : id),
		};

		close_group(pool, id);
		race_calls(calls, COUNT_OF(calls), round);
		EVENTUALLY(group.ends);
		ASSERT_EQ(member.ends, calls[0].result > 0);
		if (calls[0].result < 0 && calls[0].result != -ECANCELED)
			ASSERT_EQ(calls[0].result, -ENOENT);
	}
	finish_groups(pool);
}

Test(races, a_cancel_against_the_timeout_against_the_last_member)
{
	struct chime_pool *pool = WORKERS(2);

	for (int round = 0; round < ROUNDS; round++) {
		struct record group = { 0 }, member = { 0 };
		const chime_id id = GROUP(pool, WATCHED(&group), .max_running = round % 2);
		const chime_id last = SCHEDULE(pool, RECORDED(&member), .delay = HOUR, .group = id);
		struct call calls[] = {
			CALL(CALL_CANCEL_SYNC, .pool = pool, .id = id),
			CALL(CALL_RESET, .pool = pool, .id = id),
			CALL(CALL_RESET, .pool = pool, .id = last),
		};

		close_group(pool, id);
		race_calls(calls, COUNT_OF(calls), round);
		ASSERT_EQ(group.ends, 1);
		ASSERT_EQ(member.ends, 1);
		if (!member.runs)
			ASSERT_EQ(group.end, CHIME_CANCELLED);
	}
	finish_groups(pool);
}

/* A serial group and a group of two, in a group of two, under calls from several threads. */
struct storm {
	struct chime_pool *pool;      /* [fixed] */
	chime_id outer, serial, pair; /* [fixed] */
	struct overlap all, in_serial;
	int plain;			  /* [turn of .serial] callbacks */
	atomic_int seeds, accepted, ends; /* [any] */
	atomic_int ends_at_close; /* [any] .ends as the outer group's .done saw it, plus 1 */
};

static void touch_serial(struct storm *storm)
{
	overlap_enter(&storm->in_serial);
	storm->plain++;
	spin_for(CHIME_US);
	overlap_leave(&storm->in_serial);
}

static int run_in_pair(void *arg)
{
	struct storm *storm = arg;

	overlap_enter(&storm->all);
	spin_for(CHIME_US);
	overlap_leave(&storm->all);
	return 0;
}

static int run_in_serial(void *arg)
{
	touch_serial(arg);
	return run_in_pair(arg);
}

static void end_in_pair(void *arg, chime_id id, enum chime_state end, int result)
{
	(void)id;
	(void)end;
	(void)result;
	((struct storm *)arg)->ends++;
}

static void end_in_serial(void *arg, chime_id id, enum chime_state end, int result)
{
	touch_serial(arg);
	end_in_pair(arg, id, end, result);
}

static void end_storm(void *arg, chime_id id, enum chime_state end, int result)
{
	struct storm *storm = arg;

	(void)id;
	(void)end;
	(void)result;
	storm->ends_at_close += storm->ends + 1;
}

static chime_id join_storm(struct storm *storm, unsigned int *seed)
{
	const bool serial = random_below(seed, 2);
	const chime_id id = TRY_SCHEDULE(
		storm->pool, serial ? run_in_serial : run_in_pair, storm,
		serial ? end_in_serial : end_in_pair, .group = serial ? storm->serial : storm->pair,
		.delay = random_below(seed, 2) * random_below(seed, 50 * CHIME_US),
		.rank = random_below(seed, 4));

	storm->accepted += id > 0;
	return id;
}

static void *blow(void *arg)
{
	struct storm *storm = arg;
	unsigned int seed = ++storm->seeds;
	chime_id ids[8] = { 0 };

	for (int i = 0; i < 400; i++) {
		chime_id *id = &ids[random_below(&seed, COUNT_OF(ids))];
		const int64_t choice = random_below(&seed, 8);

		if (choice == 0)
			chime_cancel(storm->pool, *id);
		else if (choice == 1)
			chime_try_cancel(storm->pool, *id);
		else if (choice == 2)
			chime_reset(storm->pool, *id, random_below(&seed, 50 * CHIME_US));
		else
			*id = join_storm(storm, &seed);
	}
	return NULL;
}

enum ending {
	BY_CLOSING,
	BY_CANCEL,
	BY_TIMEOUT,
	BY_SHUTDOWN,
	BY_SHUTDOWN_NOW,
	ENDINGS
};

static void interrupt_storm(struct storm *storm, enum ending ending)
{
	if (ending == BY_CANCEL)
		chime_cancel(storm->pool, storm->outer);
	if (ending == BY_TIMEOUT)
		ASSERT_EQ(chime_reset(storm->pool, storm->outer, 0), 0);
	if (ending == BY_SHUTDOWN)
		ASSERT_EQ(chime_shutdown(storm->pool, 0), 0);
	if (ending == BY_SHUTDOWN_NOW)
		ASSERT_THAT(chime_shutdown_now(storm->pool, NULL, NULL), >=, 0);
}

static void play_storm(int round)
{
	struct chime_pool *pool = WORKERS(4);
	struct storm storm = { .pool = pool, .seeds = round * 3 };
	struct call wait = CALL(CALL_WAIT, .pool = pool, .time = CHIME_FOREVER);
	struct record helper = { CALLS_IN_RUN(&wait) };
	pthread_t threads[3];

	wait.id = storm.outer =
		GROUP(pool, end_storm, &storm, .max_running = 2, .flags = CHIME_KEEP);
	storm.serial = GROUP(pool, .group = storm.outer, .max_running = 1);
	storm.pair = GROUP(pool, .group = storm.outer, .max_running = 2);
	if (round % 2)
		SCHEDULE(pool, RECORDED(&helper));
	for (int i = 0; i < COUNT_OF(threads); i++)
		threads[i] = start_thread(blow, &storm);
	EVENTUALLY(storm.accepted > 100);
	interrupt_storm(&storm, round % ENDINGS);
	for (int i = 0; i < COUNT_OF(threads); i++)
		join_thread(threads[i]);
	if (round % ENDINGS == BY_CLOSING) {
		close_group(pool, storm.serial);
		close_group(pool, storm.pair);
		close_group(pool, storm.outer);
	}
	ASSERT_THAT(chime_wait(pool, storm.outer, PATIENCE, NULL), >=, CHIME_COMPLETED);
	finish_groups(pool);
	ASSERT_EQ(storm.ends_at_close, storm.accepted + 1);
	ASSERT_THAT(storm.all.peak, <=, 2);
	ASSERT_THAT(storm.in_serial.peak, <=, 1);
	ASSERT_EQ(storm.plain, storm.in_serial.entries);
}

Test(races, nested_limits_hold_under_a_storm_however_it_ends)
{
	for (int round = 0; round < 6 * ENDINGS; round++)
		play_storm(round);
}
