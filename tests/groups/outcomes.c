/* SPDX-License-Identifier: MIT */
/* How a group ends: the table in chime.h, fail-fast, first-wins and chime_group_next(). */
#include "groups.h"

#include <string.h>

SUITE(outcomes);

/* A letter for each thing that happens to a group, in order. */
struct story {
	const char *events;
	uint32_t flags;
	enum chime_state end;
	int result;
};

static void add_member(struct chime_pool *pool, chime_id group, int result)
{
	SCHEDULE(pool, return_int, &result, .group = group);
	advance(pool, 0);
}

static void play_event(struct chime_pool *pool, chime_id group, char event)
{
	if (event == 'w' || event == 'W')
		add_member(pool, group, event == 'w' ? 7 : 8);
	if (event == 'f' || event == 'F')
		add_member(pool, group, event == 'f' ? -EIO : -EPIPE);
	if (event == 'x')
		ASSERT_EQ(chime_cancel(pool, SCHEDULE(pool, do_nothing, .group = group)), 0);
	if (event == 'i')
		GROUP(pool, .group = group, .timeout = 1);
	if (event == 'j')
		ASSERT_EQ(chime_cancel(pool, GROUP(pool, .group = group)), 0);
	if (event == 'c')
		ASSERT_EQ(chime_cancel(pool, group), 0);
	if (event == 't')
		ASSERT_EQ(chime_reset(pool, group, 1), 0);
	if (event == 'd') {
		SCHEDULE(pool, do_nothing, .group = group);
		SCHEDULE(pool, .run = do_nothing);
	}
	if (event == 's')
		ASSERT_EQ(chime_shutdown(pool, 0), 0);
	if (event == 'n')
		ASSERT_EQ(chime_shutdown_now(pool, NULL, NULL), 0);
	if (!strchr("sn", event))
		advance(pool, 1);
}

/*
 * A member: w, W completes; f, F fails; x is cancelled; d is dropped. An inner group: i times out;
 * j is cancelled. The group: c is cancelled; t times out. The pool: s drains; n stops.
 */
static const struct story stories[] = {
	{ "", 0, CHIME_COMPLETED, 0 },
	{ "wxj", 0, CHIME_COMPLETED, 0 },
	{ "ws", 0, CHIME_COMPLETED, 0 },
	{ "wfF", 0, CHIME_FAILED, -EIO },
	{ "if", 0, CHIME_FAILED, -ETIMEDOUT },
	{ "fi", 0, CHIME_FAILED, -EIO },
	{ "dw", 0, CHIME_DROPPED, 0 },
	{ "wn", 0, CHIME_DROPPED, 0 },
	{ "df", 0, CHIME_FAILED, -EIO },
	{ "fn", 0, CHIME_FAILED, -EIO },
	{ "dfc", 0, CHIME_CANCELLED, 0 },
	{ "dft", 0, CHIME_CANCELLED, -ETIMEDOUT },
	{ "wxjw", CHIME_FAIL_FAST, CHIME_COMPLETED, 0 },
	{ "wf", CHIME_FAIL_FAST, CHIME_FAILED, -EIO },
	{ "i", CHIME_FAIL_FAST, CHIME_FAILED, -ETIMEDOUT },
	{ "fc", CHIME_FAIL_FAST, CHIME_FAILED, -EIO },
	{ "ft", CHIME_FAIL_FAST, CHIME_FAILED, -EIO },
	{ "ic", CHIME_FAIL_FAST, CHIME_FAILED, -ETIMEDOUT },
	{ "fn", CHIME_FAIL_FAST, CHIME_FAILED, -EIO },
	{ "", CHIME_FIRST_WINS, CHIME_FAILED, -ENOENT },
	{ "xj", CHIME_FIRST_WINS, CHIME_FAILED, -ENOENT },
	{ "d", CHIME_FIRST_WINS, CHIME_DROPPED, 0 },
	{ "n", CHIME_FIRST_WINS, CHIME_DROPPED, 0 },
	{ "fF", CHIME_FIRST_WINS, CHIME_FAILED, -EIO },
	{ "ft", CHIME_FIRST_WINS, CHIME_CANCELLED, -ETIMEDOUT },
	{ "dfiW", CHIME_FIRST_WINS, CHIME_COMPLETED, 8 },
	{ "wc", CHIME_FIRST_WINS, CHIME_COMPLETED, 7 },
	{ "wt", CHIME_FIRST_WINS, CHIME_COMPLETED, 7 },
	{ "wn", CHIME_FIRST_WINS, CHIME_COMPLETED, 7 },
	{ "w", CHIME_FIRST_WINS | CHIME_FAIL_FAST, CHIME_COMPLETED, 7 },
	{ "f", CHIME_FIRST_WINS | CHIME_FAIL_FAST, CHIME_FAILED, -EIO },
};

Test(outcomes, the_first_that_fits)
{
	for (int i = 0; i < COUNT_OF(stories); i++) {
		const struct story *story = &stories[i];
		struct chime_pool *pool =
			MANUAL_POOL(.queue_capacity = 1, .on_full = CHIME_FULL_DROP_OLDEST);
		struct record group = { 0 };
		const chime_id id = GROUP(pool, WATCHED(&group), .flags = story->flags);

		for (const char *event = story->events; *event; event++)
			play_event(pool, id, *event);
		if (!strpbrk(story->events, "ctsn")) {
			ASSERT_EQ(group.ends, 0);
			close_group(pool, id);
		}
		cr_expect(group.ends == 1 && group.end == story->end &&
				  group.result == story->result,
			  "story %d, \"%s\": %d ends, as %d with %d", i, story->events,
			  (int)group.ends, group.end, group.result);
		finish_groups(pool);
	}
}

static void assert_first_cancels_the_rest(struct chime_pool *pool, uint32_t flag, int result)
{
	struct record group = { 0 }, inner = { 0 }, nested = { 0 }, timer = { 0 };
	struct record running = { .action = sleep_until_stopped };
	const chime_id id = GROUP(pool, WATCHED(&group), .flags = flag);

	SCHEDULE(pool, RECORDED(&nested), .delay = HOUR,
		 .group = GROUP(pool, WATCHED(&inner), .group = id));
	SCHEDULE(pool, RECORDED(&timer), .delay = HOUR, .group = id);
	SCHEDULE(pool, RECORDED(&running), .group = id);
	EVENTUALLY(running.runs);
	SCHEDULE(pool, return_int, &result, .group = id);
	AWAIT_OUTCOME(&running, CHIME_FAILED, -ECANCELED);
	AWAIT_END(&timer, CHIME_CANCELLED, 0);
	AWAIT_END(&nested, CHIME_CANCELLED, 0);
	AWAIT_OUTCOME(&inner, CHIME_CANCELLED, 0);
	ASSERT_EQ(TRY_SCHEDULE(pool, do_nothing, .group = id), -ECANCELED);
	ASSERT_EQ(TRY_GROUP(pool, .group = id), -ECANCELED);
	await_rest(pool);
	ASSERT_EQ(group.ends, 0);
	close_group(pool, id);
	ASSERT_OUTCOME(&group, result < 0 ? CHIME_FAILED : CHIME_COMPLETED, result);
}

Test(outcomes, a_failure_or_a_winner_cancels_the_others_and_does_not_close)
{
	struct chime_pool *pool = WORKERS(2);

	assert_first_cancels_the_rest(pool, CHIME_FAIL_FAST, -EIO);
	assert_first_cancels_the_rest(pool, CHIME_FIRST_WINS, 42);
	finish_groups(pool);
}

MANUAL_TEST(outcomes, no_member_gets_the_turn_of_one_that_fails_fast)
{
	struct record group = { 0 }, failing = { .returns = -EIO }, next = { 0 };
	const chime_id id =
		GROUP(pool, WATCHED(&group), .max_running = 1, .flags = CHIME_FAIL_FAST);

	SCHEDULE(pool, RECORDED(&failing), .delay = 1, .group = id);
	SCHEDULE(pool, RECORDED(&next), .delay = 1, .group = id);
	close_group(pool, id);
	advance(pool, 1);
	ASSERT_ENDED(&next, CHIME_CANCELLED, 0);
	ASSERT_OUTCOME(&group, CHIME_FAILED, -EIO);
	finish_groups(pool);
}

/* The member is held on the only worker, so no runner is there to fire the timeout. */
static void end_a_member_after_the_stop(uint32_t flags, int returns, bool times_out)
{
	struct chime_pool *pool = WORKERS(1);
	struct gate gate = { 0 };
	struct record group = { 0 }, member = { .run_gate = &gate, .returns = returns };
	const chime_id id = GROUP(pool, WATCHED(&group), .flags = flags);

	HOLD_RUN(pool, &member, .group = id);
	if (times_out)
		ASSERT_EQ(chime_reset(pool, id, 0), 0);
	else
		ASSERT_EQ(chime_cancel(pool, id), -EBUSY);
	gate_open(&gate);
	AWAIT_OUTCOME(&group, CHIME_CANCELLED, times_out ? -ETIMEDOUT : 0);
	ASSERT_OUTCOME(&member, returns < 0 ? CHIME_FAILED : CHIME_COMPLETED, returns);
	finish_groups(pool);
}

Test(outcomes, a_member_that_ends_after_the_stop_neither_wins_nor_fails_the_group)
{
	for (int times_out = 0; times_out < 2; times_out++) {
		end_a_member_after_the_stop(CHIME_FIRST_WINS, 5, times_out);
		end_a_member_after_the_stop(CHIME_FAIL_FAST, -EIO, times_out);
		end_a_member_after_the_stop(0, 0, times_out);
	}
}

Test(outcomes, a_cancel_does_not_mask_a_timeout_that_has_passed_unseen)
{
	struct chime_pool *pool = POOL(.max_workers = CHIME_ZERO);
	struct record group = { 0 };
	const chime_id id = GROUP(pool, WATCHED(&group), .timeout = CHIME_MS);

	pause_for(CHIME_MS);
	ASSERT_EQ(chime_cancel(pool, id), 0);
	ASSERT_OUTCOME(&group, CHIME_CANCELLED, -ETIMEDOUT);
	finish_groups(pool);
}

MANUAL_TEST(outcomes, next_gives_each_kept_member_once_in_the_order_of_ending)
{
	const chime_id id = GROUP(pool, .flags = CHIME_KEEP);
	const int delays[] = { 4, 2, 5, 1, 3, 6 };
	chime_id by_delay[7], inner;

	ASSERT_EQ(chime_group_next(pool, id, CHIME_FOREVER), -ENOENT);
	SCHEDULE(pool, do_nothing, .delay = 1, .group = id);
	for (int i = 0; i < COUNT_OF(delays); i++)
		by_delay[delays[i]] = SCHEDULE(pool, do_nothing, .delay = delays[i], .group = id,
					       .flags = CHIME_KEEP);
	inner = GROUP(pool, .group = id, .flags = CHIME_KEEP, .timeout = 7);
	ASSERT_EQ(chime_group_next(pool, id, 0), -ETIMEDOUT);
	ASSERT_EQ(chime_group_next(pool, id, CHIME_MS), -ETIMEDOUT);
	ASSERT_EQ(chime_cancel(pool, by_delay[5]), 0);
	ASSERT_EQ(chime_release(pool, by_delay[2]), 0);
	close_group(pool, id);
	advance(pool, 7);
	ASSERT_EQ(chime_release(pool, by_delay[4]), 0);
	ASSERT_EQ(chime_group_next(pool, id, 0), by_delay[5]);
	ASSERT_EQ(chime_group_next(pool, id, 0), by_delay[1]);
	ASSERT_EQ(chime_group_next(pool, id, 0), by_delay[3]);
	ASSERT_EQ(chime_group_next(pool, id, 0), by_delay[6]);
	ASSERT_EQ(chime_group_next(pool, id, 0), inner);
	ASSERT_EQ(chime_group_next(pool, id, CHIME_FOREVER), -ENOENT);
	ASSERT_EQ(chime_wait(pool, by_delay[5], 0, NULL), CHIME_CANCELLED);
	finish_groups(pool);
}

MANUAL_TEST(outcomes, a_kept_member_outlives_its_group)
{
	const chime_id id = GROUP(pool, .flags = CHIME_KEEP);
	int value = 9, result = 0;
	const chime_id member =
		SCHEDULE(pool, return_int, &value, .group = id, .flags = CHIME_KEEP);

	advance(pool, 0);
	ASSERT_EQ(close_and_wait(pool, id), CHIME_COMPLETED);
	ASSERT_EQ(chime_group_next(pool, id, 0), -ENOENT);
	GROUP(pool, .flags = CHIME_KEEP);
	ASSERT_EQ(chime_wait(pool, member, 0, &result), CHIME_COMPLETED);
	ASSERT_EQ(result, 9);
	ASSERT_EQ(chime_release(pool, member), 0);
	finish_groups(pool);
}

struct taker {
	struct chime_pool *pool; /* [fixed] */
	chime_id group;		 /* [fixed] */
	_Atomic chime_id taken;	 /* [any] */
};

static void *take_next(void *arg)
{
	struct taker *taker = arg;

	taker->taken = chime_group_next(taker->pool, taker->group, CHIME_FOREVER);
	return NULL;
}

/* @end is what is done to the only member, while two threads wait for it. */
static void wake_two_takers(int (*end)(struct chime_pool *pool, chime_id id))
{
	struct chime_pool *pool = bare_pool();
	const chime_id id = GROUP(pool, .flags = CHIME_KEEP);
	const chime_id member = SCHEDULE(pool, do_nothing, .group = id, .flags = CHIME_KEEP);
	struct taker one = { .pool = pool, .group = id }, two = { .pool = pool, .group = id };
	const pthread_t threads[] = { start_thread(take_next, &one),
				      start_thread(take_next, &two) };

	await_quiet();
	ASSERT_EQ(one.taken | two.taken, 0);
	ASSERT_EQ(end(pool, member), 0);
	advance(pool, 0);
	EVENTUALLY(one.taken && two.taken);
	ASSERT_EQ(one.taken + two.taken, (end == chime_cancel ? member : -ENOENT) - ENOENT);
	join_thread(threads[0]);
	join_thread(threads[1]);
	finish_groups(pool);
}

Test(outcomes, waiters_in_next_learn_that_none_is_left)
{
	wake_two_takers(chime_cancel);
	wake_two_takers(chime_release);
}
