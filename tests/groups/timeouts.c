/* SPDX-License-Identifier: MIT */
/* A group's timeout needs no free worker; and what a run can ask about its group. */
#include "groups.h"

#include <sched.h>

SUITE(timeouts);

/* ---- Members that only a stop gets out ----------------------------------- */

enum way {
	HOOKED_AND_BLOCKED,
	HOOKED_AND_COMPUTING,
	SLEEPING,
	POLLING,
	WAYS
};

struct member {
	struct chime_pool *pool; /* [fixed] */
	enum way way;		 /* [fixed] */
	struct gate gate;
	atomic_int hooks;	 /* [any] */
	_Atomic int64_t told_at; /* [any] */
	atomic_int reason;	 /* [any] */
};

static void let_out(void *arg)
{
	struct member *member = arg;

	member->told_at = chime_now(member->pool);
	member->hooks++;
	gate_open(&member->gate);
}

static int stay_until_stopped(void *arg)
{
	struct member *member = arg;

	if (member->way <= HOOKED_AND_COMPUTING) {
		chime_on_stop(let_out, member);
		(member->way == HOOKED_AND_BLOCKED ? gate_task : busy_gate_task)(&member->gate);
	} else {
		member->gate.arrived++;
		if (member->way == SLEEPING)
			chime_sleep(HOUR);
		while (member->way == POLLING && !chime_stop_requested())
			sched_yield();
		member->told_at = chime_now(member->pool);
	}
	member->reason = chime_stop_reason();
	return 0;
}

static void assert_timed_out(struct member *member, int64_t deadline)
{
	ASSERT_EQ(member->reason, -ETIMEDOUT);
	ASSERT_THAT(member->told_at, >=, deadline);
	ASSERT_EQ(member->hooks, member->way <= HOOKED_AND_COMPUTING);
}

/* Two members hold every worker. The timeout, of the outer group, is @first until they do. */
static void time_out_a_full_pool(struct chime_config config, enum way way, int64_t first)
{
	struct chime_pool *pool = make_pool(&config);
	struct member members[] = { { .pool = pool, .way = way }, { .pool = pool, .way = way } };
	const int count = config.max_workers == 1 ? 1 : 2;
	struct record group = { 0 };
	const chime_id outer = GROUP(pool, WATCHED(&group), .timeout = first);
	const chime_id inner = GROUP(pool, .group = outer, .timeout = first ? 2 * HOUR : 0);
	int64_t deadline;

	for (int i = 0; i < count; i++) {
		SCHEDULE(pool, stay_until_stopped, &members[i], .group = inner);
		EVENTUALLY(members[i].gate.arrived);
	}
	if (way == HOOKED_AND_BLOCKED || way == SLEEPING)
		await_quiet();
	SCHEDULE(pool, do_nothing, .priority = CHIME_PRIORITY_MAX);
	deadline = chime_now(pool) + 3 * CHIME_MS;
	ASSERT_EQ(chime_reset_at(pool, outer, deadline), 0);
	AWAIT_OUTCOME(&group, CHIME_CANCELLED, -ETIMEDOUT);
	for (int i = 0; i < count; i++)
		assert_timed_out(&members[i], deadline);
	finish_groups(pool);
}

Test(timeouts, one_that_is_set_or_brought_forward_reaches_members_that_hold_every_worker)
{
	const struct chime_config configs[] = {
		{ .max_workers = 1 },
		{ .max_workers = 2, .core_workers = 2, .slack = CHIME_MS },
		{ .max_workers = 1, .clock = CHIME_CLOCK_REALTIME },
		{ .name = NULL },
	};

	for (int i = 0; i < COUNT_OF(configs); i++)
		for (int way = 0; way < WAYS; way++)
			time_out_a_full_pool(configs[i], way, (i + way) % 2 * HOUR);
}

static void time_out_from_the_start(struct chime_pool *pool, enum way way)
{
	struct member member = { .pool = pool, .way = way };
	struct record group = { 0 };
	const int64_t deadline = chime_now(pool) + 15 * CHIME_MS;
	const chime_id id = GROUP(pool, WATCHED(&group), .timeout = 15 * CHIME_MS);

	/* On a machine that stalls, it is too late to join or to start. */
	TRY_SCHEDULE(pool, stay_until_stopped, &member, .group = id);
	while (!group.ends && config_of(pool).max_workers == CHIME_ZERO)
		chime_run(pool, PATIENCE, 0);
	AWAIT_OUTCOME(&group, CHIME_CANCELLED, -ETIMEDOUT);
	if (member.gate.arrived)
		assert_timed_out(&member, deadline);
	finish_groups(pool);
}

static void ignore_stall(void *context, chime_id id)
{
	(void)context, (void)id;
}

Test(timeouts, so_does_one_that_the_group_was_opened_with)
{
	for (int way = 0; way < WAYS; way++)
		time_out_from_the_start(WORKERS(1), way);
}

Test(timeouts, on_a_loop_only_a_hook_needs_on_stall)
{
	for (int way = 0; way < WAYS; way++)
		time_out_from_the_start(
			POOL(.max_workers = CHIME_ZERO,
			     .on_stall = way <= HOOKED_AND_COMPUTING ? ignore_stall : NULL),
			way);
}

Test(timeouts, the_manual_clock_alone_decides)
{
	for (int way = 0; way < WAYS; way++) {
		struct chime_pool *pool = POOL(.max_workers = 2, .clock = CHIME_CLOCK_MANUAL);
		struct member member = { .pool = pool, .way = way };
		const chime_id id = GROUP(pool, .timeout = 5);

		SCHEDULE(pool, stay_until_stopped, &member, .group = id);
		EVENTUALLY(member.gate.arrived);
		linger();
		ASSERT_EQ(member.told_at + member.reason + member.hooks, 0);
		ASSERT_EQ(chime_reset(pool, id, 0), 0);
		advance(pool, 0);
		assert_timed_out(&member, 0);
		finish_groups(pool);
	}
}

Test(timeouts, one_that_is_put_off_stops_nobody)
{
	for (int way = 0; way < WAYS; way++) {
		struct chime_pool *pool = WORKERS(1);
		struct member member = { .pool = pool, .way = way };
		const chime_id id = GROUP(pool, .flags = CHIME_KEEP);
		bool in_time;

		SCHEDULE(pool, stay_until_stopped, &member, .group = id);
		EVENTUALLY(member.gate.arrived);
		ASSERT_EQ(chime_reset(pool, id, 20 * CHIME_MS), 0);
		pause_for(2 * CHIME_MS);
		in_time = chime_reset(pool, id, HOUR) == 0;
		pause_for(40 * CHIME_MS);
		chime_cancel(pool, id);
		ASSERT_EQ(close_and_wait(pool, id), CHIME_CANCELLED);
		ASSERT_EQ(member.reason, in_time ? -ECANCELED : -ETIMEDOUT);
		finish_groups(pool);
	}
}

/* ---- Members that have not started --------------------------------------- */

/* They outrank the group's own timer, which has had no runner. */
Test(timeouts, no_member_starts_after_it)
{
	for (int max_running = 0; max_running < 3; max_running++) {
		struct chime_pool *pool = WORKERS(1);
		struct gate gate = { 0 };
		struct record group = { 0 }, members[8] = { 0 };
		const chime_id outer = GROUP(pool, WATCHED(&group), .max_running = max_running);
		const chime_id inner = GROUP(pool, .group = outer);

		occupy_workers(pool, &gate, 1);
		for (int i = 0; i < COUNT_OF(members); i++)
			SCHEDULE(pool, RECORDED(&members[i]), .group = i & 1 ? inner : outer,
				 .delay = !!(i & 2), .period = i & 4 ? CHIME_MS : 0,
				 .priority = CHIME_PRIORITY_MAX);
		close_group(pool, inner);
		close_group(pool, outer);
		ASSERT_EQ(chime_reset(pool, outer, CHIME_MS), 0);
		pause_for(CHIME_MS);
		gate_open(&gate);
		AWAIT_OUTCOME(&group, CHIME_CANCELLED, -ETIMEDOUT);
		for (int i = 0; i < COUNT_OF(members); i++)
			ASSERT_ENDED(&members[i], CHIME_CANCELLED, 0);
		finish_groups(pool);
	}
}

Test(timeouts, nor_on_the_caller_when_the_queue_is_full)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .queue_capacity = CHIME_ZERO,
				       .on_full = CHIME_FULL_RUN_HERE);
	struct gate gate = { 0 };
	struct record member = { 0 };
	chime_id group, id;

	occupy_workers(pool, &gate, 1);
	group = GROUP(pool, .timeout = CHIME_MS);
	pause_for(CHIME_MS);
	id = TRY_SCHEDULE(pool, RECORDED(&member), .group = group);
	gate_open(&gate);
	finish_groups(pool);
	ASSERT_EQ(member.runs, 0);
	ASSERT_EQ(member.ends, id > 0);
}

struct tree {
	struct chime_pool *pool;
	int depth;
};

/* Far too large to finish. */
static int grow_tree(void *arg)
{
	const struct tree *tree = arg;
	struct tree branch = { tree->pool, tree->depth - 1 };
	chime_id ids[2];

	for (int i = 0; tree->depth && i < 2; i++)
		ids[i] = TRY_SCHEDULE(tree->pool, grow_tree, &branch, .flags = CHIME_KEEP,
				      .group = chime_self_group());
	for (int i = 0; tree->depth && i < 2; i++) {
		chime_wait(tree->pool, ids[i], CHIME_FOREVER, NULL);
		chime_release(tree->pool, ids[i]);
	}
	return 0;
}

Test(timeouts, a_tree_of_forks_starves_neither_its_timeout_nor_a_default_pools_timers)
{
	for (int workers = 0; workers <= 2; workers++) {
		struct tree tree = { POOL(.max_workers = workers), 50 };
		struct record group = { 0 };
		const chime_id id = GROUP(tree.pool, WATCHED(&group));
		atomic_int beats = 0;

		SCHEDULE(tree.pool, grow_tree, &tree, .group = id);
		accepted(chime_every(tree.pool, 5 * CHIME_MS, count_run, &beats));
		EVENTUALLY(workers ? stats_of(tree.pool).runs > 100 : beats >= 4);
		ASSERT_EQ(chime_reset(tree.pool, id, CHIME_MS), 0);
		AWAIT_OUTCOME(&group, CHIME_CANCELLED, -ETIMEDOUT);
		finish_groups(tree.pool);
	}
}

/* ---- What a run can ask -------------------------------------------------- */

struct answers {
	chime_id group;
	int64_t time_left;
	int reason;
};

static int ask(void *answers)
{
	*(struct answers *)answers =
		(struct answers){ chime_self_group(), chime_time_left(), chime_stop_reason() };
	return 0;
}

static void ask_in_done(void *answers, chime_id id, enum chime_state end, int result)
{
	(void)id, (void)end, (void)result;
	ask(answers);
}

static void assert_answers(struct answers answers, chime_id group, int64_t time_left)
{
	ASSERT_EQ(answers.group, group);
	ASSERT_EQ(answers.time_left, time_left);
	ASSERT_EQ(answers.reason, 0);
}

MANUAL_TEST(timeouts, a_run_knows_its_group_and_the_first_timeout_around_it)
{
	const chime_id outer = GROUP(pool, .timeout = 100), plain = GROUP(pool, .flags = 0);
	const chime_id later = GROUP(pool, .group = outer, .timeout = 200);
	const chime_id sooner = GROUP(pool, .group = later, .timeout = 50);
	const chime_id groups[] = { 0, plain, outer, later, sooner };
	const int64_t left[] = { CHIME_FOREVER, CHIME_FOREVER, 90, 90, 40 };
	struct answers answers[COUNT_OF(groups)], outside;

	for (int i = 0; i < COUNT_OF(groups); i++)
		SCHEDULE(pool, ask, &answers[i], .delay = 10, .group = groups[i]);
	SCHEDULE(pool, do_nothing, &outside, ask_in_done, .group = sooner);
	advance(pool, 10);
	for (int i = 0; i < COUNT_OF(groups); i++)
		assert_answers(answers[i], groups[i], left[i]);
	assert_answers(outside, 0, CHIME_FOREVER);
	ask(&outside);
	assert_answers(outside, 0, CHIME_FOREVER);

	ASSERT_EQ(chime_reset(pool, outer, 7), 0);
	SCHEDULE(pool, ask, answers, .group = sooner);
	advance(pool, 0);
	assert_answers(answers[0], sooner, 7);
	finish_groups(pool);
}

static int ask_when_let_go(struct record *record)
{
	return ask(record->context);
}

/* c cancels the task, g its group and o the outer one; t times that out; f fails it; n stops. */
static struct answers answers_after(const char *events)
{
	struct chime_pool *pool = WORKERS(2);
	struct gate gate = { 0 };
	struct answers answers;
	struct record member = { .run_gate = &gate,
				 .action = ask_when_let_go,
				 .context = &answers };
	const chime_id outer = GROUP(pool, .flags = CHIME_FAIL_FAST);
	const chime_id inner = GROUP(pool, .group = outer);
	const chime_id id = HOLD_RUN(pool, &member, .group = inner);
	int failure = -EIO;

	for (; *events; events++) {
		if (*events == 'c' || *events == 'g' || *events == 'o')
			chime_cancel(pool, *events == 'c' ? id : *events == 'g' ? inner : outer);
		if (*events == 't')
			chime_reset(pool, outer, 0);
		if (*events == 'f')
			SCHEDULE(pool, return_int, &failure, .group = outer);
		if (*events == 'n')
			chime_shutdown_now(pool, NULL, NULL);
		await_quiet();
	}
	gate_open(&gate);
	finish_groups(pool);
	return answers;
}

Test(timeouts, a_run_is_told_the_first_reason_for_its_stop)
{
	const struct {
		const char *events;
		int reason;
	} stories[] = {
		{ "c", -ECANCELED },  { "g", -ECANCELED },  { "o", -ECANCELED },
		{ "f", -ECANCELED },  { "t", -ETIMEDOUT },  { "n", -ESHUTDOWN },
		{ "tc", -ETIMEDOUT }, { "tg", -ETIMEDOUT }, { "tn", -ETIMEDOUT },
		{ "gt", -ECANCELED }, { "ft", -ECANCELED }, { "nt", -ESHUTDOWN },
		{ "on", -ECANCELED },
	};

	for (int i = 0; i < COUNT_OF(stories); i++) {
		const int reason = answers_after(stories[i].events).reason;

		cr_expect(reason == stories[i].reason, "after \"%s\": %d", stories[i].events,
			  reason);
	}
	ASSERT_EQ(answers_after("t").time_left, 0);
}
