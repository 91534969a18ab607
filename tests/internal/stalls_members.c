/* SPDX-License-Identifier: MIT */
/* A runner is held at each point of its way through a group's member. */
#include "groups/groups.h"
#include "stalls.h"

SUITE(members);

static int has_id(void *wanted, chime_id id, const struct chime_task *task,
		  const struct chime_status *status)
{
	(void)task;
	(void)status;
	return id == *(chime_id *)wanted;
}

STALL_TEST(members, one_that_is_running_to_a_query_is_visited_too)
{
	struct chime_pool *pool = bare_pool();
	chime_id id = SCHEDULE(pool, do_nothing, .group = GROUP(pool, .name = "any"));
	struct call runner = CALL(CALL_RUN, .pool = pool);
	struct chime_status status;

	start_stalled(&runner, point);
	if (!chime_query(pool, id, &status) && status.state <= CHIME_RUNNING)
		ASSERT_EQ(chime_for_each(pool, has_id, &id), 1);
	ASSERT_EQ(finish_stalled(&runner), 1);
	finish_pool(pool);
}

STALL_TEST(members, one_that_is_cancelled_at_its_gate_never_makes_room_or_a_backlog)
{
	struct chime_pool *pool = MANUAL_POOL(.queue_capacity = 1);
	struct call cancel = CALL(
		CALL_CANCEL, .pool = pool,
		.id = SCHEDULE(pool, do_nothing, .group = GROUP(pool, .max_active = CHIME_ZERO)));

	start_stalled(&cancel, point);
	ASSERT_EQ(chime_wait_idle(pool, 0), 0);
	SCHEDULE(pool, .run = do_nothing);
	ASSERT_EQ(chime_submit(pool, do_nothing, NULL), -EAGAIN);
	ASSERT_EQ(finish_stalled(&cancel), 0);
	ASSERT_EQ(chime_submit(pool, do_nothing, NULL), -EAGAIN);
	finish_pool(pool);
}

/* A second runner, which takes the first one's member through a run and a resume. */
static struct rival {
	struct chime_pool *pool;
	chime_id member, bystander;
	int points_left; /* of its last chime_run(), until it is held */
	struct gate gate;
} rival;
static _Thread_local bool is_rival;

static void hold_rival(void)
{
	if (is_rival && --rival.points_left == 0)
		gate_pass(&rival.gate);
}

static void *play_rival(void *unused)
{
	/* After this .done, a member that a runner has claimed and not started is queued again. */
	chime_cancel(rival.pool, rival.bystander);
	chime_run(rival.pool, 0, 1);
	chime_resume(rival.pool, rival.member);
	is_rival = true;
	chime_run(rival.pool, 0, 1);
	return unused;
}

static int suspend_once(void *runs)
{
	return (*(atomic_int *)runs)++ ? 0 : chime_suspend(CHIME_FOREVER);
}

/* Returns whether the rival was held. */
static bool race_two_runners(int point, int rival_point)
{
	struct chime_pool *pool = bare_pool();
	const chime_id group = GROUP(pool, .max_running = 1);
	struct call runner = CALL(CALL_RUN, .pool = pool, .number = 1);
	struct record bystander = { 0 };
	atomic_int runs = 0;
	pthread_t thread;

	rival = (struct rival){ pool, SCHEDULE(pool, suspend_once, &runs, .group = group),
				.points_left = rival_point };
	rival.bystander = SCHEDULE(pool, RECORDED(&bystander), .delay = HOUR, .group = group);
	start_stalled(&runner, point);
	ASSERT_EQ(pthread_create(&thread, NULL, play_rival, NULL), 0);
	resume();
	await_quiet();
	gate_open(&rival.gate);
	finish_call(&runner);
	pthread_join(thread, NULL);
	advance(pool, 0);
	chime_resume(pool, rival.member); /* The rival's may have come before the first run. */
	advance(pool, 0);
	ASSERT_EQ(runs, 2);
	ASSERT_EQ(chime_wait_idle(pool, 0), 0);
	finish_pool(pool);
	return rival.points_left <= 0;
}

STALL_TEST(members, a_queued_one_that_has_become_a_timer_leaves_no_backlog)
{
	watch_points(hold_rival);
	for (int rival_point = 1; race_two_runners(point, rival_point); rival_point++)
		;
}
