/* SPDX-License-Identifier: MIT */
/* As scenarios.c, for groups and for starting, measuring and looking at a pool. */
#include "tally.h"

TestSuite(faults_in_groups, .timeout = TEST_SECONDS, .fini = name_the_fault);

struct outcome {
	chime_id id;		      /* [test] zero if it was refused */
	atomic_int ends, end, result; /* [any] */
};

static void note_outcome(void *arg, chime_id id, enum chime_state end, int result)
{
	struct outcome *outcome = arg;

	(void)id;
	outcome->end = (int)end;
	outcome->result = result;
	outcome->ends++;
}

static chime_id try_group(struct chime_pool *pool, struct outcome *outcome,
			  struct chime_group group)
{
	chime_id id;

	group.done = note_outcome;
	group.arg = outcome;
	id = chime_group_open(pool, &group);
	if (id < 0)
		assert_excused(id, -EAGAIN);
	outcome->id = id < 0 ? 0 : id;
	return outcome->id;
}

#define TRY_GROUP(pool, outcome, ...) try_group(pool, outcome, (struct chime_group){ __VA_ARGS__ })

static void assert_outcome(const struct outcome *outcome, enum chime_state end, int result)
{
	ASSERT_EQ(outcome->ends, outcome->id != 0);
	ASSERT_EQ(outcome->end, outcome->id ? end : 0);
	ASSERT_EQ(outcome->result, outcome->id ? result : 0);
}

/* Each priority has chunks of its own, so each member has its nodes mapped anew. */
static void run_a_batch(struct chime_pool *pool, chime_id group)
{
	int members = 0;
	chime_id id;

	for (int priority = 0; priority < 3; priority++)
		members += !!OFFER(pool, .group = group, .priority = priority, .flags = CHIME_KEEP);
	ASSERT_EQ(chime_group_close(pool, group), 0);
	for (; (id = chime_group_next(pool, group, PATIENCE)) > 0; members--)
		ASSERT_EQ(chime_release(pool, id), 0);
	ASSERT_EQ(id, -ENOENT);
	ASSERT_EQ(members, 0);
	ASSERT_EQ(chime_wait(pool, group, PATIENCE, NULL), CHIME_COMPLETED);
}

/* The second batch needs every place, so it would show one that a refused member had kept. */
static void take_turns(void)
{
	struct chime_pool *pool = TRY_POOL(.max_workers = 1, .queue_capacity = 3, .max_tasks = 3,
					   .flags = CHIME_MEASURE);
	struct outcome batch = { 0 };

	if (!pool)
		return;
	if (TRY_GROUP(pool, &batch, .max_running = 1, .flags = CHIME_KEEP))
		run_a_batch(pool, batch.id);
	assert_outcome(&batch, CHIME_COMPLETED, 0);
	stop_faults();
	ASSERT_THAT(TRY_GROUP(pool, &batch, .max_running = 1, .flags = CHIME_KEEP), >, 0);
	run_a_batch(pool, batch.id);
	settle(pool);
}

Test(faults_in_groups, in_a_serial_batch)
{
	fail_each_request(take_turns);
}

static int count_visit(void *context, chime_id id, const struct chime_task *task,
		       const struct chime_status *status)
{
	(void)id, (void)task, (void)status;
	++*(int *)context;
	return 0;
}

/* Returns how many were accepted. */
static int add_members(struct chime_pool *pool, chime_id group, struct chime_pool *loop)
{
	if (!group)
		return 0;
	return !!OFFER(pool, .group = group, .priority = 1, .done_on = loop) +
	       !!OFFER(pool, .group = group, .priority = 2, .period = 1, .done_on = loop) +
	       !!OFFER(pool, .group = group, .delay = HOUR);
}

static void end_three_ways(struct chime_pool *pool, struct chime_pool *loop)
{
	struct outcome outer = { 0 }, timed = { 0 }, cancelled = { 0 };
	int members = 0, visits = 0, requests;

	if (TRY_GROUP(pool, &outer, .max_running = 2, .done_on = loop)) {
		TRY_GROUP(pool, &timed, .group = outer.id, .timeout = 3, .max_running = 1,
			  .done_on = loop);
		TRY_GROUP(pool, &cancelled, .group = outer.id, .done_on = loop);
		members = add_members(pool, timed.id, loop) + add_members(pool, cancelled.id, loop);
	}
	requests = count_requests();
	ASSERT_EQ(chime_for_each(pool, count_visit, &visits), 0);
	ASSERT_EQ(visits, members);
	ASSERT_EQ(chime_cancel(pool, cancelled.id), cancelled.id ? 0 : -ENOENT);
	ASSERT_EQ(count_requests(), requests);
	advance(pool, 3);
	ASSERT_EQ(chime_wait_idle(pool, 0), 0);
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	ASSERT_EQ(chime_await_termination(pool, 0), 0);

	/* It cannot terminate if a refused group or member has kept its room there. */
	ASSERT_EQ(chime_shutdown(loop, 0), 0);
	ASSERT_THAT(chime_run(loop, 0, 0), !=, 0);
	ASSERT_EQ(chime_await_termination(loop, 0), 0);
	assert_outcome(&cancelled, CHIME_CANCELLED, 0);
	assert_outcome(&timed, CHIME_CANCELLED, -ETIMEDOUT);
	assert_outcome(&outer, timed.id ? CHIME_FAILED : CHIME_COMPLETED,
		       timed.id ? -ETIMEDOUT : 0);
}

/* A cancel, a timeout and a shutdown must each go through in any shortage. */
static void end_nested_groups(void)
{
	struct chime_pool *loop = TRY_POOL(.max_workers = CHIME_ZERO);
	struct chime_pool *pool =
		loop ? TRY_POOL(.max_workers = CHIME_ZERO, .clock = CHIME_CLOCK_MANUAL) : NULL;

	if (pool) {
		end_three_ways(pool, loop);
		settle(pool);
	}
	ASSERT_EQ(chime_destroy(loop), 0);
}

Test(faults_in_groups, that_nest_and_end_on_a_loop)
{
	fail_each_request(end_nested_groups);
}

static atomic_bool is_blocked; /* [any] */

static void open_gate(void *gate)
{
	gate_open(gate);
}

/* Joins a child by running it, and then blocks until it is stopped. */
static int fork_and_block(void *pool)
{
	const struct tally *child = OFFER(pool, .priority = 1, .flags = CHIME_KEEP);
	struct gate gate = { 0 };

	if (child)
		ASSERT_EQ(chime_wait(pool, child->id, CHIME_FOREVER, NULL), CHIME_COMPLETED);
	ASSERT_EQ(chime_on_stop(open_gate, &gate), 0);
	is_blocked = true;
	gate_pass(&gate);
	return chime_on_stop(NULL, NULL);
}

static void stop_a_parent(struct chime_pool *pool)
{
	const chime_id id = chime_submit(pool, fork_and_block, pool);
	struct tally *parent;

	if (id > 0) {
		EVENTUALLY(is_blocked);
		ASSERT_THAT(chime_cancel_sync(pool, id), ==, 1);
	} else {
		assert_excused(id, -EAGAIN);
	}
	/* For settle(), which compares the pool's counts with ours. */
	parent = &tallies[offered++];
	parent->id = id;
	parent->ends = id > 0;
}

static void prestart_and_stop(void)
{
	struct chime_pool *pool = TRY_POOL(.core_workers = 2);
	int started;

	if (!pool)
		return;
	started = chime_prestart(pool, 3);
	if (started != 2)
		assert_excused(started == 1 ? -EAGAIN : started, -EAGAIN);
	started = started < 0 ? 0 : started;
	ASSERT_EQ(stats_of(pool).workers, started);
	stop_a_parent(pool);
	stop_faults();
	ASSERT_THAT(chime_prestart(pool, 3), <=, 2 - started);
	ASSERT_EQ(stats_of(pool).workers, 2);
	settle(pool);
}

Test(faults_in_groups, while_workers_prestart_and_help)
{
	fail_each_request(prestart_and_stop);
}
